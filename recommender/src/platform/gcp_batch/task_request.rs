//! This module reads what each task of a job asks for, and how the tasks share a VM.

use snugfit_engine::resource::{Allocation, Setting};
use snugfit_proto::{Bytes, MilliCpu};

use super::{fields::JobFields, runnables};
use crate::{document::Problem, platform::field::Field};

const DEFAULT_MEMORY: Bytes = Bytes::mib(2000);
const DEFAULT_CPU: MilliCpu = MilliCpu(2000);

/// The resources that one task requests, and the limits on sharing a VM with other tasks.
pub(super) struct TaskRequest {
    pub(super) memory: Setting<Bytes>,
    pub(super) cpu: Setting<MilliCpu>,
    pub(super) tasks_per_machine: Setting<u32>,
    /// Whether the tasks work together, as those of an MPI job do. The script of such a job counts
    /// its ranks and hosts, so neither the CPUs nor the tasks per VM may change.
    pub(super) is_coupled: bool,
    /// Whether a task listens on a port of the VM, which only one task on that VM can do.
    pub(super) binds_host_port: bool,
    /// The line of `computeResource`.
    pub(super) line: usize,
}

impl TaskRequest {
    pub(super) fn parse(fields: &JobFields<'_>) -> Result<Self, Problem> {
        let memory_mib = fields.compute_resource.at("memoryMib")?;
        let cpu_milli = fields.compute_resource.at("cpuMilli")?;
        let tasks_per_machine = fields.group.at("taskCountPerNode")?;
        let memory = memory_mib.count()?.map(|mib| Bytes::mib(mib.into()));
        let cpu = cpu_milli.count()?.map(MilliCpu);
        let tasks_per_machine = tasks_per_machine.count()?;
        let runnables = fields.task_spec.at("runnables")?.items();
        Ok(Self {
            memory: memory.or_default(DEFAULT_MEMORY),
            cpu: cpu.or_default(DEFAULT_CPU),
            tasks_per_machine,
            is_coupled: is_coupled(&fields.group, &runnables)?,
            binds_host_port: runnables.iter().any(runnables::binds_host_port),
            line: fields.compute_resource.line,
        })
    }

    /// Returns the memory and the CPUs of one task, unless a placeholder hides either.
    pub(super) fn allocation(&self) -> Option<Allocation> {
        Some(Allocation {
            memory: self.memory.get()?,
            cpu: self.cpu.get()?,
        })
    }
}

fn is_coupled(group: &Field<'_>, runnables: &[Field<'_>]) -> Result<bool, Problem> {
    Ok(group.at("requireHostsFile")?.may_be_true()
        || group.at("permissiveSsh")?.may_be_true()
        || runnables.iter().any(runnables::is_barrier))
}
