//! A job's one task group: its request, and how a change is written into it.

use snugfit_engine::{
    catalog::Prepaid,
    finding::{Code, Finding},
    placement::Placement,
    request::{Change, Constraints, Request},
    resource::{Allocation, Resource, Resources},
};
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{
    Fields,
    capacity::{Asked, Survey},
    check, container,
    context_files::ContextFiles,
    failure,
    reservation::Reservation,
};
use crate::{
    document::{Edit, Problem},
    platform::{
        Context, FileId, InstrumentOptions, Rewrite, UnitInfo,
        edit_target::{EditTarget, List},
        field::Field,
        launch::Launch,
        legacy::Unit,
        sizes::java_heap,
    },
};

const DEFAULT_MEMORY: Bytes = Bytes::mib(2000);
const DEFAULT_CPU: MilliCpu = MilliCpu(2000);
/// Without it, Batch counts reserved VMs against quota a second time, and may hold the job back.
const SKIP_QUOTA_LABEL: &str = "goog-batch-skip-quota-check";

pub(super) struct TaskGroup {
    file: FileId,
    request: Request,
    info: UnitInfo,
    survey: Survey,
    limits: Vec<container::Limits>,
    memory: EditTarget,
    cpu: EditTarget,
    machine: EditTarget,
    tasks: EditTarget,
    reservation: EditTarget,
    min_cpu_platform: EditTarget,
    quota_label: EditTarget,
    locations: List,
    launch: Launch,
}

impl TaskGroup {
    pub(super) fn read(
        file: FileId,
        fields: &Fields<'_>,
        context_files: &ContextFiles,
        context: Context<'_>,
    ) -> Result<Self, Problem> {
        let Fields {
            job,
            group,
            spec,
            resource,
            policy,
            ..
        } = fields;
        let (memory_field, cpu_field) = (resource.at("memoryMib")?, resource.at("cpuMilli")?);
        let (machine_field, tasks_field) =
            (policy.at("machineType")?, group.at("taskCountPerNode")?);
        let memory = memory_field
            .count()?
            .map(|mib| Bytes::mib(mib.into()))
            .or_default(DEFAULT_MEMORY);
        let cpu = cpu_field.count()?.map(MilliCpu).or_default(DEFAULT_CPU);
        let tasks_per_machine = tasks_field.count()?;
        let runnables = spec.at("runnables")?;
        let limits = container::Limits::of_foreground(&runnables);
        let asked = Asked {
            fields,
            binds_ports: container::binds_ports(&runnables),
            fewest_vcpus: container::fewest_vcpus(&runnables),
            allocation: memory
                .get()
                .zip(cpu.get())
                .map(|(memory, cpu)| Allocation { memory, cpu }),
            tasks_per_machine: &tasks_per_machine,
            is_one_group: group.at("requireHostsFile")?.may_be_true()
                || group.at("permissiveSsh")?.may_be_true()
                || runnables
                    .items()
                    .iter()
                    .any(|runnable| runnable.peek("barrier").is_set()),
        };
        let mut survey = Survey::default();
        let capacity = asked.capacity(context_files, context, &mut survey)?;
        let sizes = || limits.iter().filter_map(container::Limits::memory);
        let constraints = Constraints {
            time_limit: super::schedule::time_limit(spec),
            cpu_is_fixed: asked.is_one_group,
            inner_limits: sizes()
                .min()
                .zip(sizes().max())
                .map(|(lowest, highest)| lowest..=highest),
            memory_floor: limits
                .iter()
                .filter_map(container::Limits::floor)
                .chain(java_heap(commands(spec)))
                .max_by_key(|floor| (floor.size.is_none(), floor.needed())),
            ..Constraints::default()
        };
        let mut findings = [
            std::mem::take(&mut survey.assumptions),
            failure::explain(job),
        ]
        .concat();
        let in_template = survey
            .template
            .as_ref()
            .and_then(|name| context_files.template(name)?.machine.get());
        let info = UnitInfo {
            name: "taskGroups[0]".into(),
            aliases: Vec::new(),
            workload: workload(fields, &mut findings)?,
            tasks: super::schedule::task_count(group)?.get(),
            ..UnitInfo::default()
        };
        let request = Request {
            platform: "gcp-batch",
            resources: Resources::default()
                .with_setting(Resource::Memory, memory)
                .with_setting(Resource::Cpu, cpu),
            machine: machine_field.name()?.or_default(in_template),
            tasks_per_machine,
            capacity,
            constraints,
            assumptions: findings,
        };
        survey.faults.extend(check::settings(fields)?);
        survey.faults.extend(
            check::admission(&request)
                .into_iter()
                .chain(check::totals(&request, fields)),
        );
        Ok(Self {
            file,
            info,
            request,
            survey,
            limits,
            memory: memory_field.edit_target(),
            cpu: cpu_field.edit_target(),
            machine: machine_field.edit_target(),
            tasks: tasks_field.edit_target(),
            launch: container::launch(spec),
            reservation: policy.at("reservation")?.edit_target(),
            min_cpu_platform: policy.at("minCpuPlatform")?.edit_target(),
            quota_label: job.at("labels")?.entry(SKIP_QUOTA_LABEL).edit_target(),
            locations: job.at("allocationPolicy.location.allowedLocations")?.list(),
        })
    }

    fn reserved_now(&self) -> Option<&Prepaid> {
        self.request
            .machine_options()?
            .current_machine()?
            .prepaid
            .as_deref()
    }

    fn move_onto(&self, prepaid: &Prepaid) -> Vec<Edit> {
        let mut usable = self
            .survey
            .reservations
            .iter()
            .filter(|(_, why_not)| why_not.is_none());
        let target = usable
            .find(|(found, _)| found.name == prepaid.reservation && found.zone == prepaid.zone);
        let platform = target.and_then(|(found, _)| found.vm.min_cpu_platform.as_ref());
        let edits = [
            platform.map(|name| self.min_cpu_platform.text(name)),
            target
                .filter(|_| prepaid.is_named)
                .map(|(found, _)| self.reservation.text(&found.path())),
            Some(self.locations.only(&format!("zones/{}", prepaid.zone))),
            Some(self.quota_label.text("true")),
        ];
        edits.into_iter().flatten().collect()
    }

    /// `chosen` is the reservation that the job uses, or will.
    fn unused_reservations(&self, chosen: Option<&Prepaid>, otherwise: &str) -> Vec<Finding> {
        let others = self.survey.reservations.iter();
        let others =
            others.filter(|(found, _)| chosen.is_none_or(|paid| paid.reservation != found.name));
        let note = |(found, why_not): &(Reservation, Option<String>)| {
            let message = format!(
                "reservation {} is not used: {}",
                found.name,
                why_not.as_deref().unwrap_or(otherwise)
            );
            let note = Finding::new(Code::ReservationUnused, message).at(self.request.machine.line);
            note.fix(if why_not.is_some() {
                "nothing, unless the job was meant to use it"
            } else {
                "`recommend FILE --context` moves a job onto a reservation if that saves money"
            })
        };
        others.map(note).collect()
    }

    fn review_layout(&self, placement: &Placement) -> Vec<Finding> {
        let Some(machine_options) = self.request.machine_options() else {
            return Vec::new();
        };
        let (machine, named) = (&placement.machine, self.request.machine.get());
        let note =
            |applies: bool, code, message: String| applies.then(|| Finding::new(code, message));
        let was_e2 = named.as_ref().is_some_and(|name| name.starts_with("e2-"));
        let is_denser = machine_options
            .current
            .as_ref()
            .is_some_and(|now| placement.tasks_per_machine > now.max_tasks_per_machine);
        let findings = [
            note(machine.family == "e2" && !was_e2, Code::SlowProcessor,
                "E2 is the slowest class of processor; for CPU-bound work, --families n2,n2d may cost less per run".into()),
            machine_options.review_move(machine).filter(|finding| named.is_some() || finding.code != Code::FamilyChanges),
            note(is_denser, Code::DenserPacking, format!("{} tasks will share each machine's disk, ports and /tmp", placement.tasks_per_machine)),
            note(machine.name.ends_with("-ext") && named.as_ref() != Some(&machine.name), Code::ExtendedMemory,
                "Batch takes custom types, but is not known to take extended memory; submit a short job first".into()),
            note(self.quota_label.now.is_some() && self.reserved_now().is_some() && machine.prepaid.is_none(), Code::ReservationLeft,
                format!("the job no longer uses a reservation, so remove the label {SKIP_QUOTA_LABEL}")),
        ];
        findings.into_iter().flatten().collect()
    }
}

/// Scripts, commands and environment variables.
fn commands<'a>(spec: &Field<'a>) -> impl Iterator<Item = Field<'a>> {
    spec.peek("runnables")
        .items()
        .into_iter()
        .chain([spec.clone()])
        .flat_map(|owner| {
            let variables = owner
                .peek("environment.variables")
                .entries()
                .into_iter()
                .map(|(_, value)| value);
            let texts = [
                "script.text",
                "container.entrypoint",
                "container.commands",
                "container.options",
            ]
            .map(|keys| owner.peek(keys).items());
            variables.chain(texts.into_iter().flatten())
        })
}

/// A job that was submitted has a name, as `projects/P/locations/L/jobs/ID`. A file usually has none.
fn workload(fields: &Fields<'_>, findings: &mut Vec<Finding>) -> Result<Option<String>, Problem> {
    let runnables = fields.spec.at("runnables")?.items();
    let environments = runnables
        .iter()
        .chain([&fields.spec])
        .map(|owner| owner.at("environment.variables"));
    let variables = environments
        .flatten()
        .map(|variables| variables.entry(Workload::VARIABLE));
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
    findings.push(Finding::new(Code::WorkloadUnnamed, doubt).at(name.line));
    Ok(None)
}

impl Unit for TaskGroup {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn request(&self) -> &Request {
        &self.request
    }

    fn instrument(&self, wish: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        self.launch
            .instrument(self.file, self.info.workload.as_deref(), wish)
    }

    fn check(&self) -> Vec<Finding> {
        let as_it_is = self
            .request
            .allocation()
            .map(|_| Change::none(&self.request));
        let limits = as_it_is.iter().flat_map(|same| {
            self.limits
                .iter()
                .flat_map(|limits| limits.review(Some(same.allocation().unwrap_or_default()), same))
        });
        let unused = self.unused_reservations(
            self.reserved_now(),
            "the job is not aimed at its machine type and zone",
        );
        let machine = self
            .request
            .machine_options()
            .and_then(|machine_options| machine_options.current_machine());
        let limits = limits.chain(
            self.limits
                .iter()
                .filter_map(|limits| limits.check(machine?)),
        );
        self.survey
            .faults
            .iter()
            .cloned()
            .chain(limits)
            .chain(unused)
            .collect()
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let (memory, cpu) = (self.request.memory(), self.request.cpu());
        let Request {
            machine,
            tasks_per_machine,
            ..
        } = &self.request;
        let mut edits = Vec::new();
        if cpu.get() != Some(change.allocation().unwrap_or_default().cpu) {
            edits.push(
                self.cpu
                    .number(change.allocation().unwrap_or_default().cpu.0),
            );
        }
        if memory.get() != Some(change.allocation().unwrap_or_default().memory) {
            edits.push(
                self.memory
                    .number(change.allocation().unwrap_or_default().memory.whole_mib()),
            );
        }
        edits.extend(
            self.limits
                .iter()
                .flat_map(|limits| limits.edits(self.request.allocation(), change)),
        );
        let Some(placement) = &change.placement else {
            return Rewrite::in_file(self.file, edits)
                .blocked_by_placeholder(self.request.placeholder_line());
        };
        // Both are always spelt out: left to itself, Batch may pack by CPU alone and overfill memory.
        edits.push(self.tasks.number(placement.tasks_per_machine));
        let (name, mut obstacle) = (&placement.machine.name, None);
        match &self.survey.template {
            None => edits.push(self.machine.text(name)),
            Some(_) if machine.get().as_ref() == Some(name) => {}
            Some(template) => {
                let message = format!(
                    "nothing is edited until instanceTemplate names a copy of {template} with machineType {name}"
                );
                obstacle = Some(Finding::new(Code::TemplateNeeded, message).at(machine.line));
            }
        }
        let moves = |paid: &&Prepaid| {
            self.reserved_now()
                .is_none_or(|now| (&now.reservation, &now.zone) != (&paid.reservation, &paid.zone))
        };
        edits.extend(
            placement
                .machine
                .prepaid
                .as_deref()
                .filter(moves)
                .into_iter()
                .flat_map(|paid| self.move_onto(paid)),
        );
        let placeholder = self
            .request
            .placeholder_line()
            .or(tasks_per_machine.placeholder_line());
        Rewrite {
            obstacle,
            ..Rewrite::in_file(self.file, edits)
        }
        .blocked_by_placeholder(placeholder)
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let limits = self
            .limits
            .iter()
            .flat_map(|limits| limits.review(self.request.allocation(), change));
        let placement = change
            .placement
            .iter()
            .flat_map(|placement| self.review_layout(placement));
        let chosen = change
            .placement
            .as_ref()
            .map_or(self.reserved_now(), |placement| {
                placement.machine.prepaid.as_deref()
            });
        limits
            .chain(placement)
            .chain(self.unused_reservations(
                chosen,
                "its free VMs are too small or too few for the tasks, or save nothing",
            ))
            .collect()
    }
}
