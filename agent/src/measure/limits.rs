//! The limits that a task inherits from its cgroups and its parent, and how often they have hit it.

use std::time::Duration;

use nix::unistd::Pid;
use snugfit_proto::{Allowance, MilliCpu};

use crate::kernel::{
    Kernel,
    cgroup::{CpuQuota, Location, Membership, OomCounter, memory_limit},
};

/// Reads the limits around a task. Kills and throttling are counted from the moment at which this
/// value is made, so it should be made just before the task starts.
pub(crate) struct InheritedLimits {
    kernel: Kernel,
    subject: Subject,
    memory_cgroup: Option<Location>,
    quota: Option<CpuQuota>,
    /// The kill counter of the nearest memory cgroup that has one.
    cgroup_oom: Option<OomCounter>,
    machine_oom: Option<OomCounter>,
}

/// The process whose limits are read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    /// The task is the agent's child, and inherits the agent's limits.
    Agent,
    Process(Pid),
}

impl InheritedLimits {
    /// Returns the limits that a child of the agent inherits.
    pub(crate) fn for_child(kernel: &Kernel) -> Self {
        Self::new(kernel, Subject::Agent, &Membership::for_agent(kernel))
    }

    /// Returns the limits of a process that may share its cgroups with other work.
    pub(crate) fn for_process(kernel: &Kernel, pid: Pid) -> Self {
        let membership = Membership::for_process(kernel, pid);
        Self::new(kernel, Subject::Process(pid), &membership)
    }

    /// Returns the limits of a container's process. The container's cgroups have held only its
    /// task, so throttling is counted from their creation.
    pub(super) fn for_container(kernel: &Kernel, pid: Pid, membership: &Membership<'_>) -> Self {
        let mut limits = Self::new(kernel, Subject::Process(pid), membership);
        if let Some(quota) = &mut limits.quota {
            quota.count_since_creation();
        }
        limits
    }

    fn new(kernel: &Kernel, subject: Subject, membership: &Membership<'_>) -> Self {
        let memory_cgroup = membership.locate("memory");
        let cgroup_oom = match &memory_cgroup {
            Some(cgroup) => cgroup.ancestors().find_map(OomCounter::for_cgroup),
            None => None,
        };
        Self {
            kernel: kernel.clone(),
            subject,
            memory_cgroup,
            quota: membership
                .locate("cpu")
                .as_ref()
                .and_then(CpuQuota::tightest),
            cgroup_oom,
            machine_oom: OomCounter::for_machine(kernel),
        }
    }

    pub(super) fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub(super) fn memory_cgroup(&self) -> Option<&Location> {
        self.memory_cgroup.as_ref()
    }

    /// Returns whether the task is the agent's child.
    pub(super) fn is_for_child(&self) -> bool {
        self.subject == Subject::Agent
    }

    /// Returns the number of CPUs that the task may be scheduled on.
    pub(super) fn usable_cpus(&self) -> Option<MilliCpu> {
        let pid = match self.subject {
            Subject::Agent => Pid::this(),
            Subject::Process(pid) => pid,
        };
        self.kernel.process(pid).usable_cpus()
    }

    /// Returns the limits that are in force at this moment.
    pub(super) fn allowance(&self) -> Allowance {
        let quota = self.quota.as_ref().map(|quota| quota.cpus);
        Allowance {
            limit_memory: self.memory_cgroup.as_ref().and_then(memory_limit),
            limit_address_space: match self.subject {
                Subject::Agent => self.kernel.own_address_space_limit(),
                Subject::Process(_) => None,
            },
            limit_cpus: tighter_limit(quota, self.usable_cpus()),
            ..Allowance::default()
        }
    }

    pub(super) fn throttled_time(&self) -> Option<Duration> {
        self.quota.as_ref()?.throttled_time()
    }

    /// Returns the out-of-memory kills in the enclosing cgroup, or on the machine if no cgroup
    /// counts them. Other work shares both, so some of the victims may not belong to the task.
    pub(super) fn oom_kills(&self) -> Option<u32> {
        match &self.cgroup_oom {
            Some(counter) => counter.kills(),
            None => self.machine_oom_kills(),
        }
    }

    pub(super) fn machine_oom_kills(&self) -> Option<u32> {
        self.machine_oom.as_ref()?.kills()
    }
}

/// Returns the smaller of two limits, either of which may be unset.
pub(super) fn tighter_limit<T: Ord>(first: Option<T>, second: Option<T>) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.min(second)),
        (only, None) | (None, only) => only,
    }
}
