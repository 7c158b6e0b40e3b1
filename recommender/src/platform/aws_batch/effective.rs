//! A container as it will run, once its definition and its submissions are taken into account.

use std::ptr;

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::{Capacity, Constraints, Request},
    resource::{Allocation, MemoryFloor, Resource, Resources, Setting},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    container::{Container, NodeRange, ResourceFields},
    environment::{Environment, LaunchType},
    inventory::Inventory,
    job::{Job, PLATFORM_NAME},
    time_limit,
};
use crate::platform::{MainPart, PlacementOptions, UnitInfo};

/// A container together with what the other given files say about it.
pub(super) struct EffectiveContainer<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) job: &'a Job,
    /// The container as the job's own file states it.
    pub(super) stated: &'a Container,
    /// The definition that the job submits, if that was given, and otherwise the job itself.
    pub(super) definition: &'a Job,
    /// The definition's container that `stated` overrides, or else `stated` itself.
    pub(super) defined: &'a Container,
    /// The places to write to, in the form that Batch honours for this definition.
    pub(super) fields: ResourceFields,
    pub(super) memory: Setting<Bytes>,
    cpu: Setting<MilliCpu>,
    /// What each of the other containers in the same task asks for.
    sidecars: Vec<Allocation>,
    ignored_overrides: Vec<Finding>,
}

impl<'a> EffectiveContainer<'a> {
    pub(super) fn new(inventory: &'a Inventory, job: &'a Job, stated: &'a Container) -> Self {
        let mut container = Self {
            inventory,
            job,
            stated,
            definition: job,
            defined: stated,
            fields: stated.fields.clone(),
            memory: stated.amounts.memory,
            cpu: stated.amounts.cpu,
            sidecars: Vec::new(),
            ignored_overrides: Vec::new(),
        };
        let mut task = &job.containers;
        if let Some(definition) = inventory.definition_of(job) {
            container.definition = definition;
            if let Some(defined) = definition.counterpart(stated) {
                container.inherit(defined);
                task = &definition.containers;
            }
        }
        for other in task {
            if !ptr::eq(other, container.defined) && other.range() == container.defined.range() {
                container.sidecars.push(sidecar_allocation(other, job));
            }
        }
        container
    }

    /// Takes from the definition's container whatever the submission does not validly override.
    fn inherit(&mut self, defined: &'a Container) {
        if let ResourceFields::Ecs(fields) = &mut self.fields
            && let ResourceFields::Ecs(base) = &defined.fields
        {
            let ignored = &mut self.ignored_overrides;
            ignored.extend(fields.memory.apply_override(&base.memory, &mut self.memory));
            ignored.extend(fields.cpu.apply_override(&base.cpu, &mut self.cpu));
        }
        self.memory = self.memory.or_default(defined.amounts.memory.get());
        self.cpu = self.cpu.or_default(defined.amounts.cpu.get());
        self.defined = defined;
    }

    pub(super) fn has_sidecars(&self) -> bool {
        !self.sidecars.is_empty()
    }

    fn sidecar_total(&self) -> Allocation {
        let sidecars = self.sidecars.iter();
        sidecars.fold(Allocation::EMPTY, |total, &sidecar| total + sidecar)
    }

    /// Returns what all the task's containers ask for, if this one's memory and CPUs are known.
    pub(super) fn task_allocation(&self) -> Option<Allocation> {
        let allocation = Allocation {
            memory: self.memory.get()?,
            cpu: self.cpu.get()?,
        };
        Some(allocation + self.sidecar_total())
    }

    /// Returns the GPUs of all the task's containers, or `None` if a placeholder hides them.
    pub(super) fn task_gpus(&self) -> Option<u32> {
        let range = self.stated.range();
        match self.job.gpus_in_range(range)? {
            0 => self.definition.gpus_in_range(range),
            gpus => Some(gpus),
        }
    }

    /// Returns the job's array size, or else that of its first submission that has one.
    pub(super) fn array_size(&self) -> Option<u32> {
        let submitted = || self.submissions().find_map(|job| job.array_size);
        self.job.array_size.or_else(submitted)
    }

    /// Returns the container's node range. Of a submission's and a definition's, the one that names
    /// an instance type counts, and after that the one with more nodes.
    pub(super) fn node_range(&self) -> Option<&'a NodeRange> {
        let ranges = self.stated.node_range.iter();
        ranges
            .chain(&self.defined.node_range)
            .max_by_key(|range| (range.instance_type.get().is_some(), range.nodes_in_job))
    }

    /// Returns the most memory and the most CPUs that any container of another node range asks for.
    pub(super) fn largest_in_other_ranges(&self) -> Allocation {
        let mut largest = Allocation::EMPTY;
        for other in &self.job.containers {
            if other.range() == self.stated.range() {
                continue;
            }
            if let Some(memory) = other.amounts.memory.get() {
                largest.memory = largest.memory.max(memory);
            }
            if let Some(cpu) = other.amounts.cpu.get() {
                largest.cpu = largest.cpu.max(cpu);
            }
        }
        largest
    }

    pub(super) fn submissions(&self) -> impl Iterator<Item = &'a Job> {
        self.inventory.submissions_of(self.job)
    }

    fn job_and_submissions(&self) -> impl Iterator<Item = &'a Job> {
        self.submissions().chain([self.job])
    }

    /// Returns the first given submission that replaces the container's memory or CPUs.
    fn overriding_submission(&self) -> Option<&'a Job> {
        self.submissions().find(|submission| {
            let counterpart = submission.counterpart(self.stated);
            counterpart.is_some_and(|container| container.amounts.sets_memory_or_cpu())
        })
    }

    /// Returns the job's id in CloudFormation or Terraform, or else the name of its definition.
    fn job_title(&self) -> Option<&'a str> {
        let resource_id = self.job.source.resource_id.as_deref();
        resource_id.or(self.job.definition_name.as_deref())
    }

    pub(super) fn info(&self) -> UnitInfo {
        let mut aliases = Vec::new();
        aliases.extend(self.job_title());
        aliases.extend(self.job.definition_name.as_deref());
        aliases.extend(self.stated.name.as_deref());
        aliases.extend(self.stated.range());
        aliases.push(&self.stated.path);
        let array_sizes = self.job_and_submissions().filter_map(|job| job.array_size);
        UnitInfo {
            name: self.unit_name(),
            aliases: aliases.into_iter().map(String::from).collect(),
            workload: self.workload(),
            tasks: array_sizes.max(),
            time_limit: self.time_limit().get(),
            is_overridden: self.overriding_submission().is_some(),
            main_part: self.main_part(),
            ..UnitInfo::default()
        }
    }

    /// Returns the essential containers of the job, on its main node, if their end may stop this
    /// container.
    fn main_part(&self) -> Option<MainPart> {
        let range = self.defined.node_range.as_ref();
        if self.defined.is_essential && range.is_none() {
            return None;
        }
        let mut workloads = Vec::new();
        for container in &self.definition.containers {
            if container.is_essential {
                let main = match self.job.counterpart(container) {
                    Some(stated) => Self::new(self.inventory, self.job, stated),
                    None => Self::new(self.inventory, self.definition, container),
                };
                workloads.extend(main.workload());
            }
        }
        workloads.dedup();
        Some(MainPart {
            workloads,
            node: range.map(|range| range.main_node),
        })
    }

    /// Returns the unit's name. It includes the node range and the container's name only where they
    /// are needed to tell the job's containers apart.
    pub(super) fn unit_name(&self) -> String {
        let mut parts = Vec::new();
        if self.job.is_submission() {
            parts.push("submit");
        }
        parts.extend(self.job_title());
        let range = self.stated.range();
        if self
            .job
            .containers
            .iter()
            .any(|other| other.range() != range)
        {
            parts.extend(range);
        }
        if self.has_sidecars() {
            parts.extend(self.stated.name.as_deref());
        }
        join_name(&parts).unwrap_or_else(|| self.stated.path.clone())
    }

    /// Returns the value of `SNUGFIT_WORKLOAD`, or else a name made from the definition's.
    fn workload(&self) -> Option<String> {
        let explicit = self.stated.workload.as_ref();
        if let Some(name) = explicit.or(self.defined.workload.as_ref()) {
            return Some(name.clone());
        }
        if self.job.source.is_computed && self.job.definition_name.is_none() {
            return None;
        }
        let mut parts = Vec::new();
        parts.extend(self.job.definition_name.as_deref().or(self.job_title()));
        if self.has_sidecars() || !self.stated.is_in_pod() {
            parts.extend(self.stated.name.as_deref());
        }
        join_name(&parts)
    }

    /// Returns the container's request, with a capacity that is still unknown.
    pub(super) fn request(&self) -> Request {
        let line = self.memory.line;
        let machine = match &self.stated.node_range {
            Some(range) => range.instance_type.clone(),
            None => Setting::unset(line),
        };
        let overriding = self.overriding_submission();
        Request {
            platform: PLATFORM_NAME,
            resources: Resources::default()
                .with_setting(Resource::Memory, self.memory)
                .with_setting(Resource::Cpu, self.cpu)
                .with_setting(Resource::Time, self.time_limit()),
            machine,
            tasks_per_machine: Setting::unset(line),
            capacity: Capacity::unknown(line, "the machine is not known"),
            constraints: Constraints {
                shortest_time_limit: Some(time_limit::SHORTEST),
                longest_time_limit: self.longest_time_limit(),
                cpu_is_fixed: self.node_range().is_some(),
                cpu_step: Some(MilliCpu::cpus(1)),
                memory_is_limit: true,
                disk: self.disk(),
                memory_floor: self.memory_floor(),
                sidecars: self.sidecar_total(),
                may_be_overridden: !self.job.is_submission(),
                overridden_by: overriding.map(|job| job.source.file_name.clone()),
                ..Constraints::default()
            },
            assumptions: self.ignored_overrides.clone(),
        }
    }

    /// Returns the largest floor that the container, its definition or any submission sets.
    fn memory_floor(&self) -> Option<MemoryFloor> {
        let mut versions = vec![self.stated, self.defined];
        for submission in self.submissions() {
            versions.extend(submission.counterpart(self.stated));
        }
        let floors = versions.iter().flat_map(|version| &version.memory_floor);
        MemoryFloor::largest(floors.cloned())
    }

    /// Returns the environments of the given launch type in which the job may run, with the likeliest
    /// one first. `--environment` overrules the job's queues.
    pub(super) fn environments(
        &self,
        launch_type: LaunchType,
        options: &PlacementOptions,
    ) -> Vec<&'a Environment> {
        let mut environments = match options.environment {
            Some(_) => Vec::from_iter(&self.inventory.environments),
            None => self.inventory.environments_of(self.job),
        };
        environments
            .retain(|it| it.launch_type != Some(launch_type.other()) && it.is_selected(options));
        environments
    }

    /// Returns a warning if environments were given, but none has the launch type of the job.
    pub(super) fn launch_type_mismatch(
        &self,
        launch_type: LaunchType,
        options: &PlacementOptions,
    ) -> Option<Finding> {
        if !self.environments(launch_type, options).is_empty() {
            return None;
        }
        let other_type = launch_type.other();
        let given = *self.environments(other_type, options).first()?;
        let message = format!(
            "this job is for {launch_type} and cannot run in {given}, which is for {other_type}"
        );
        let warning = Finding::with_severity(Code::EnvironmentAssumed, Severity::Warning, message);
        Some(warning.fix("give the environment that it does run in"))
    }
}

/// Returns what `sidecar` asks for after any overrides in `job`. An amount that neither of them
/// states adds nothing to the task.
fn sidecar_allocation(sidecar: &Container, job: &Job) -> Allocation {
    let overrides = job.containers.iter().filter(|one| one.is_same_as(sidecar));
    let versions: Vec<_> = overrides.chain([sidecar]).collect();
    let memory = versions.iter().find_map(|one| one.amounts.memory.get());
    let cpu = versions.iter().find_map(|one| one.amounts.cpu.get());
    Allocation {
        memory: memory.unwrap_or(Allocation::EMPTY.memory),
        cpu: cpu.unwrap_or(Allocation::EMPTY.cpu),
    }
}

fn join_name(parts: &[&str]) -> Option<String> {
    let name = parts.join("/");
    if name.is_empty() { None } else { Some(name) }
}
