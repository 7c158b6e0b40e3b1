//! Google Cloud Batch jobs, as `gcloud batch jobs submit --config` reads them.

mod container;
mod family;
mod field;
mod market;
mod needs;
mod review;

use snugfit_proto::{Bytes, MilliCpu, Workload};

use self::{field::Field, market::Asked, needs::Needs};
use super::{Change, Platform, Request, Unit, Units, Wishes};
use crate::{
    document::{Document, Edit, Path, Problem, Scalar},
    finding::Finding,
};

const DEFAULT_MEMORY: Bytes = Bytes::mib(2000);
const DEFAULT_CPU: MilliCpu = MilliCpu(2000);

pub(super) struct GcpBatch;

impl Platform for GcpBatch {
    fn name(&self) -> &'static str {
        "gcp-batch"
    }

    fn read(&self, document: &Document, wishes: &Wishes) -> Result<Option<Units>, Problem> {
        let root = document.root();
        let Some(key) = root.find_key(&|key| field::is_spelling_of("taskGroups", key)) else {
            return Ok(None);
        };
        if key.text().and_then(|key| root.get(key)).is_none() {
            let message = "this job is embedded in another file; put it in a file of its own";
            return Err(Problem::at(key.line, message));
        }
        Ok(Some(vec![Box::new(TaskGroup::read(&Fields::of(Field::root(root))?, wishes)?)]))
    }
}

/// The parts of a job that its settings hang from.
struct Fields<'a> {
    job: Field<'a>,
    group: Field<'a>,
    spec: Field<'a>,
    resource: Field<'a>,
    /// Only the first of `instances` counts.
    instance: Field<'a>,
    policy: Field<'a>,
}

impl<'a> Fields<'a> {
    fn of(job: Field<'a>) -> Result<Self, Problem> {
        let groups = job.at("taskGroups")?;
        if let Some(second) = groups.items().get(1) {
            return Err(Problem::at(
                second.line,
                "Batch takes one task group; split the job in two",
            ));
        }
        let group = groups.first();
        let spec = group.at("taskSpec")?;
        if !spec.is_set() {
            return Err(Problem::at(group.line, "taskGroups needs a task group with a taskSpec"));
        }
        let instance = job.at("allocationPolicy.instances")?.first();
        let allocation = job.at("allocationPolicy")?;
        let strays = [
            ("computeResource", "taskSpec", [&group, &job]),
            ("memoryMib", "computeResource", [&spec, &group]),
            ("cpuMilli", "computeResource", [&spec, &group]),
            ("taskCountPerNode", "the task group", [&spec, &job]),
            ("machineType", "instances[0].policy", [&instance, &allocation]),
        ];
        for (key, home, wrong_places) in strays {
            for place in wrong_places {
                if let Some(stray) = Some(place.at(key)?).filter(Field::is_set) {
                    return Err(Problem::at(
                        stray.line,
                        format!("{key} belongs in {home}; move it there"),
                    ));
                }
            }
        }
        Ok(Self {
            resource: spec.at("computeResource")?,
            policy: instance.at("policy")?,
            job,
            group,
            spec,
            instance,
        })
    }
}

struct TaskGroup {
    request: Request,
    memory_path: Path,
    cpu_path: Path,
    machine_path: Path,
    tasks_path: Path,
    container_limits: Vec<container::Limits>,
}

impl TaskGroup {
    fn read(fields: &Fields<'_>, wishes: &Wishes) -> Result<Self, Problem> {
        let memory_field = fields.resource.at("memoryMib")?;
        let cpu_field = fields.resource.at("cpuMilli")?;
        let machine_field = fields.policy.at("machineType")?;
        let tasks_field = fields.group.at("taskCountPerNode")?;

        let memory =
            memory_field.count()?.map(|mib| Bytes::mib(mib.into())).or_default(DEFAULT_MEMORY);
        let cpu = cpu_field.count()?.map(MilliCpu).or_default(DEFAULT_CPU);
        let (machine, tasks_per_machine) = (machine_field.name()?, tasks_field.count()?);
        let asked = Asked {
            memory: &memory,
            cpu: &cpu,
            machine: &machine,
            tasks_per_machine: &tasks_per_machine,
        };

        let mut findings = Vec::new();
        let needs = Needs::read(fields)?;
        let cpu_is_fixed = needs.same_shape;
        let hosting = market::hosting(fields, &asked, needs, wishes, &mut findings)?;
        let workload = workload(fields, &mut findings)?;
        let unit = "taskGroups[0]".into();
        Ok(Self {
            request: Request {
                unit,
                workload,
                memory,
                cpu,
                machine,
                tasks_per_machine,
                hosting,
                cpu_is_fixed,
                findings,
            },
            memory_path: memory_field.path,
            cpu_path: cpu_field.path,
            machine_path: machine_field.path,
            tasks_path: tasks_field.path,
            container_limits: container::Limits::of_foreground(&fields.spec.at("runnables")?),
        })
    }
}

/// A job that was submitted has a name, as `projects/P/locations/L/jobs/ID`. A file usually has none.
fn workload(fields: &Fields<'_>, findings: &mut Vec<Finding>) -> Result<Option<String>, Problem> {
    let runnables = fields.spec.at("runnables")?.items();
    let environments =
        runnables.iter().chain([&fields.spec]).map(|owner| owner.at("environment.variables"));
    let variables = environments.flatten().map(|variables| variables.entry(Workload::VARIABLE));
    let names: Vec<_> = variables.filter(Field::is_set).collect();
    let job_name = fields.job.at("name")?;
    let name = names.first().unwrap_or(&job_name);
    let doubt = if name.is_placeholder() {
        "the workload's name is a placeholder here; --workload gives it"
    } else if names.iter().any(|other| other.text() != name.text()) {
        "the runnables name different workloads, and the task must hold them all; \
         measure it under one name, and give that with --workload"
    } else {
        let job_id = job_name.text().and_then(|path| path.rsplit('/').next());
        return Ok(names.first().map_or(job_id, Field::text).map(String::from));
    };
    findings.push(Finding::warning("workload-unnamed", doubt).at(name.line));
    Ok(None)
}

impl Unit for TaskGroup {
    fn request(&self) -> &Request {
        &self.request
    }

    fn edits(&self, change: &Change) -> Vec<Edit> {
        let Request { memory, cpu, machine, tasks_per_machine, .. } = &self.request;
        let mib = |size: Bytes| Scalar::Number(size.whole_mib());
        let number = |count: u32| Scalar::Number(count.into());
        let edit = |path: &Path, from, to| Edit { path: path.clone(), from, to };

        let mut edits = Vec::new();
        if cpu.get() != Some(change.request.cpu) {
            edits.push(edit(
                &self.cpu_path,
                cpu.written().map(|cpu| number(cpu.0)),
                number(change.request.cpu.0),
            ));
        }
        if memory.get() != Some(change.request.memory) {
            edits.push(edit(
                &self.memory_path,
                memory.written().map(mib),
                mib(change.request.memory),
            ));
        }
        // Both are always spelt out: left to itself, Batch may pack by CPU alone and overfill memory.
        if let Some(layout) = &change.layout {
            edits.push(edit(
                &self.tasks_path,
                tasks_per_machine.written().map(number),
                number(layout.tasks_per_machine),
            ));
            let name = Scalar::Text(layout.machine.name.clone());
            edits.push(edit(&self.machine_path, machine.written().map(Scalar::Text), name));
        }
        edits.retain(|edit| edit.from.as_ref() != Some(&edit.to));
        edits
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let limits = self.container_limits.iter().flat_map(|limits| limits.review(change.request));
        limits.chain(review::new_layout(&self.request, change)).collect()
    }
}
