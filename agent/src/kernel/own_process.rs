//! What the kernel knows about the agent's own process.

use std::{fs, os::fd::RawFd, time::Duration};

use nix::{
    sys::resource::{RLIM_INFINITY, Resource, getrlimit},
    time::{ClockId, clock_gettime},
    unistd::Pid,
};
use snugfit_proto::Bytes;

use super::{
    file::{from_kib, numbered_entries, read_field},
    root::Kernel,
};

impl Kernel {
    /// Returns whether the agent sees processes under the ids that the host gives them.
    pub(crate) fn is_in_first_pid_namespace(&self) -> bool {
        /// The kernel always gives its first namespace this number.
        const FIRST_NAMESPACE: &str = "pid:[4026531836]";
        std::fs::read_link(self.path("/proc/self/ns/pid"))
            .is_ok_and(|name| name.as_os_str() == FIRST_NAMESPACE)
    }

    /// Returns the children of the agent's main thread, or `None` if the kernel was built without
    /// lists of children.
    pub(crate) fn own_children(&self) -> Option<Vec<Pid>> {
        self.process(Pid::this()).children(Pid::this())
    }

    /// Returns the size of the agent's resident anonymous memory, which is mostly its heap.
    pub(crate) fn own_anonymous_memory(&self) -> Option<Bytes> {
        read_field(self.path("/proc/self/status"), "RssAnon").map(from_kib)
    }

    /// Returns the file descriptors that the agent has open.
    pub(crate) fn own_descriptors(&self) -> Vec<RawFd> {
        let folder = self.path("/proc/self/fd");
        let mut descriptors: Vec<RawFd> = numbered_entries(&folder).collect();
        // The listing includes the descriptor that was used to read it, which is closed again.
        descriptors.retain(|fd| folder.join(fd.to_string()).is_symlink());
        descriptors
    }

    /// Asks the out-of-memory killer never to choose the agent. Without privileges the request has
    /// no effect.
    pub(crate) fn exempt_from_oom_killer(&self) {
        let _ = fs::write(self.path("/proc/self/oom_score_adj"), "-1000");
    }

    /// Returns the soft limit on the agent's address space, which its children inherit, or `None`
    /// if there is no limit.
    pub(crate) fn own_address_space_limit(&self) -> Option<Bytes> {
        let (soft, _hard) = getrlimit(Resource::RLIMIT_AS).ok()?;
        (soft != RLIM_INFINITY).then_some(Bytes(soft))
    }

    /// Returns the soft limit on the agent's CPU time, or `None` if there is no limit.
    pub(crate) fn own_cpu_time_limit(&self) -> Option<Duration> {
        let (soft, _hard) = getrlimit(Resource::RLIMIT_CPU).ok()?;
        (soft != RLIM_INFINITY).then(|| Duration::from_secs(soft.min(u32::MAX.into())))
    }

    /// Returns the CPU time that all the agent's threads have used.
    pub(crate) fn own_cpu_time(&self) -> Option<Duration> {
        Some(
            clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)
                .ok()?
                .into(),
        )
    }

    /// Returns the CPU time that the calling thread has used.
    pub(crate) fn own_thread_cpu_time(&self) -> Option<Duration> {
        Some(clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok()?.into())
    }
}
