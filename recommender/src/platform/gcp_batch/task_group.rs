//! This module parses a job's only task group into values that no longer refer to the file.

use snugfit_engine::{
    finding::Finding,
    request::Constraints,
    resource::{MemoryFloor, Setting},
};

use super::{
    check,
    container_limits::ContainerLimits,
    context_files::ContextFiles,
    disk,
    edits::EditTargets,
    fields::JobFields,
    runnables, schedule, status,
    task_request::TaskRequest,
    time_limit::{self, TimeLimit},
    vm_request::VmSource,
};
use crate::{
    document::Problem,
    platform::{FileId, UnitInfo, disk_setting::DiskSetting, launch::Launch},
};

/// All that the files say about a job's task group.
pub(super) struct TaskGroup {
    pub(super) file: FileId,
    pub(super) info: UnitInfo,
    pub(super) task: TaskRequest,
    /// The machine type that the job writes, or else the one in its instance template.
    pub(super) machine_type: Setting<String>,
    pub(super) vm_source: VmSource,
    pub(super) disk: Option<DiskSetting>,
    pub(super) container_limits: Vec<ContainerLimits>,
    program_settings: Option<MemoryFloor>,
    pub(super) time_limit: TimeLimit,
    /// The findings that accompany any advice: why the job failed, and why its workload is unnamed.
    pub(super) notes: Vec<Finding>,
    /// The faults in the job's settings, which `recommend check` reports.
    pub(super) faults: Vec<Finding>,
    pub(super) edit_targets: EditTargets,
    pub(super) launch: Launch,
}

impl TaskGroup {
    pub(super) fn parse(
        file: FileId,
        fields: &JobFields<'_>,
        context_files: &ContextFiles,
    ) -> Result<Self, Problem> {
        let task_spec = &fields.task_spec;
        let machine_field = fields.policy.at("machineType")?;
        let task = TaskRequest::parse(fields)?;
        let vm_source = VmSource::parse(fields, &task, context_files)?;

        let mut notes = status::explain_failures(&fields.job);
        let time_limit = TimeLimit::parse(task_spec);
        let mut info = UnitInfo {
            time_limit: time_limit.setting.get(),
            name: "taskGroups[0]".into(),
            tasks: schedule::task_count(&fields.group)?.get(),
            ..UnitInfo::default()
        };
        match runnables::workload(fields) {
            Ok(workload) => info.workload = workload,
            Err(finding) => notes.push(finding),
        }
        let machine_type = machine_field.name()?;
        Ok(Self {
            file,
            info,
            task,
            machine_type: machine_type.or_default(vm_source.template_machine_type()),
            vm_source,
            disk: disk::read(fields),
            container_limits: ContainerLimits::parse_foreground(task_spec),
            program_settings: runnables::memory_floor(task_spec),
            time_limit,
            notes,
            faults: check::settings(fields)?,
            edit_targets: EditTargets::parse(fields)?,
            launch: runnables::launch(task_spec),
        })
    }

    /// Returns the limits that the job itself puts on a new request.
    pub(super) fn constraints(&self) -> Constraints {
        let mut memory_limits = Vec::new();
        let mut memory_floors = Vec::new();
        for limits in &self.container_limits {
            memory_limits.extend(limits.memory_limit());
            memory_floors.extend(limits.memory_floor());
        }
        memory_floors.extend(self.program_settings.clone());
        let inner_limits = match (memory_limits.iter().min(), memory_limits.iter().max()) {
            (Some(&lowest), Some(&highest)) => Some(lowest..=highest),
            _ => None,
        };
        Constraints {
            longest_time_limit: Some(time_limit::LONGEST),
            inner_time_limits: self.time_limit.runnable_limits.clone(),
            cpu_is_fixed: self.task.is_coupled,
            disk: self.disk.as_ref().map(|setting| setting.disk.clone()),
            inner_limits,
            memory_floor: MemoryFloor::largest(memory_floors),
            ..Constraints::default()
        }
    }
}
