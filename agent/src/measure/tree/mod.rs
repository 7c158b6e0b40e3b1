//! Follows the processes of a task. Under every method they give the CPU time and the per-process
//! measures of memory. Where there is no cgroup, they give the task's need as well.

mod member;

use std::{
    collections::{HashSet, VecDeque},
    mem,
    path::PathBuf,
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, MemoryUse};

use self::member::Change;
pub(super) use self::member::Member;
use super::rate_limit::{Priority, RateLimit};
use crate::kernel::{Kernel, cgroup::member_pids, sys::ChildUsage};

/// Where the search for a task's processes starts. All their descendants belong to the task too.
pub(crate) enum Roots {
    /// The task consists of the agent's children, apart from those that are excluded.
    AgentChildren { excluded: Vec<Pid> },
    /// The task consists of the processes in the cgroup at this folder.
    Cgroup(PathBuf),
    /// The task consists only of the processes that were given to [`ProcessTree::adopt`].
    Adopted,
}

pub(super) struct ProcessTree {
    kernel: Kernel,
    /// The processes that the next search will add.
    adopted: Vec<Pid>,
    /// The known processes. Parents are read before their children, so that the CPU time of a child
    /// that is reaped during a sample is never counted in both.
    members: Vec<Member>,
    /// Whether any process ran, appeared or vanished between the last two samples.
    has_run: bool,
    /// Whether a process may have been started since the last search.
    needs_search: bool,
    search_limit: RateLimit,
    /// The members that were reaped between the last two samples.
    departed: Vec<Pid>,
    /// The search adds no member beyond this number.
    max_members: usize,
    /// Whether the search has ever left out a process because of `max_members`.
    is_truncated: bool,
    /// The most memory that children which ended between the last two samples can have allocated
    /// without being seen.
    unseen_allocations: Bytes,
    cpu: CpuTotals,
    peaks: MemoryUse,
    largest_process_need: Bytes,
    peak_mapped_files: Bytes,
}

#[derive(Default)]
struct CpuTotals {
    reaped_by_agent: Duration,
    /// The CPU time that the members which have gone had used when they were last seen.
    departed: Duration,
    total: Duration,
    waited: Option<Duration>,
}

impl ProcessTree {
    pub(super) fn new(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            adopted: Vec::new(),
            members: Vec::new(),
            has_run: false,
            needs_search: false,
            search_limit: RateLimit::default(),
            departed: Vec::new(),
            max_members: usize::MAX,
            is_truncated: false,
            unseen_allocations: Bytes(0),
            cpu: CpuTotals::default(),
            peaks: MemoryUse::default(),
            largest_process_need: Bytes(0),
            peak_mapped_files: Bytes(0),
        }
    }

    pub(super) fn adopt(&mut self, pid: Pid) {
        self.adopted.push(pid);
        self.request_search();
    }

    pub(super) fn limit_members(&mut self, max_members: usize) {
        self.max_members = max_members;
    }

    /// Makes the next sample search for new processes, even if no known process has run.
    pub(super) fn request_search(&mut self) {
        self.needs_search = true;
    }

    /// Reads the known processes again, and searches for new ones if that is due.
    pub(super) fn sample(&mut self, roots: &Roots) {
        self.refresh_members();
        self.needs_search |= self.has_run;
        let may_search = self.search_limit.allows(Priority::Normal) || !self.adopted.is_empty();
        if self.needs_search && may_search {
            let kernel = self.kernel.clone();
            self.search_limit = RateLimit::after_running(&kernel, || self.search(roots));
        }
        if self.has_run {
            self.update_cpu_total();
            self.update_peaks();
        }
    }

    fn refresh_members(&mut self) {
        self.has_run = self.members.is_empty();
        self.departed.clear();
        let mut faulted_by_reaped = Bytes(0);
        let mut already_seen = Bytes(0);
        self.members.retain_mut(|member| {
            let before = member.activity;
            let change = member.refresh(&self.kernel);
            self.has_run |= change != Change::Idle;
            faulted_by_reaped =
                faulted_by_reaped + (member.activity.reaped_faulted - before.reaped_faulted);
            if change == Change::Gone {
                self.departed.push(member.pid);
                self.cpu.departed += member.cpu_time();
                already_seen = already_seen + before.faulted + before.reaped_faulted;
            }
            change != Change::Gone
        });
        self.unseen_allocations = faulted_by_reaped - already_seen;
    }

    fn search(&mut self, roots: &Roots) {
        let mut known: HashSet<Pid> = self.members.iter().map(|member| member.pid).collect();
        let mut candidates = VecDeque::from(mem::take(&mut self.adopted));
        for member in &mut self.members {
            member.scan_threads(&self.kernel, &mut candidates, &mut self.cpu.waited);
        }
        // The roots are listed last, because a process whose parent has just exited moves from that
        // parent's list of children to the agent's list.
        match roots {
            Roots::AgentChildren { excluded } => {
                known.extend(excluded);
                candidates.extend(self.kernel.own_children().unwrap_or_default());
            }
            Roots::Cgroup(folder) => candidates.extend(member_pids(folder)),
            Roots::Adopted => {}
        }
        self.needs_search = false;
        while let Some(pid) = candidates.pop_front() {
            if !known.insert(pid) {
                continue;
            }
            if self.members.len() >= self.max_members {
                self.is_truncated = true;
                break;
            }
            // Even a process that has already gone may have left an orphan for the next search.
            self.has_run = true;
            self.needs_search = true;
            if let Some(mut member) = Member::read(&self.kernel, pid) {
                member.scan_threads(&self.kernel, &mut candidates, &mut self.cpu.waited);
                self.members.push(member);
            }
        }
    }

    fn update_cpu_total(&mut self) {
        let mut alive = Duration::ZERO;
        let mut reaped = self.cpu.reaped_by_agent;
        for member in &self.members {
            alive += member.cpu_time();
            reaped += member.activity.reaped_cpu_time;
        }
        // Both totals for the ended processes can be too low, so the larger is used. `reaped` lacks
        // children that nobody waits for, and `departed` lacks those that no sample saw.
        let ended = reaped.max(self.cpu.departed);
        self.cpu.total = self.cpu.total.max(alive + ended);
    }

    fn update_peaks(&mut self) {
        let mut rss_sum = Bytes(0);
        let mut address_space_sum = Bytes(0);
        for member in &self.members {
            rss_sum = rss_sum + member.memory.rss;
            address_space_sum = address_space_sum + member.memory.address_space;
            raise_peak(&mut self.peaks.rss, member.memory.peak_rss);
            raise_peak(
                &mut self.peaks.address_space,
                member.memory.peak_address_space,
            );
            self.largest_process_need = self.largest_process_need.max(member.peak_need());
            self.peak_mapped_files = self.peak_mapped_files.max(member.peak_mapped_files);
        }
        raise_peak(&mut self.peaks.rss_sum, rss_sum);
        raise_peak(&mut self.peaks.address_space_sum, address_space_sum);
    }

    /// Adds the usage of a child that the agent has reaped.
    pub(super) fn add_reaped(&mut self, usage: ChildUsage) {
        self.cpu.reaped_by_agent += usage.cpu_time;
        self.peaks.rss = self.peaks.rss.max(Some(usage.largest_rss));
        let need = usage.largest_rss - self.peak_mapped_files;
        self.largest_process_need = self.largest_process_need.max(need);
    }

    pub(super) fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn members_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }

    /// Returns the members, without those that have exited and wait to be reaped.
    pub(super) fn living(&self) -> impl Iterator<Item = Pid> {
        self.members
            .iter()
            .filter(|member| member.memory.rss > Bytes(0))
            .map(|member| member.pid)
    }

    pub(super) fn has_run(&self) -> bool {
        self.has_run
    }

    /// Returns whether the task's memory cannot have grown, because no process has run between the
    /// last two samples and none is waiting to be found.
    pub(super) fn is_idle(&self) -> bool {
        !self.has_run && !self.needs_search
    }

    pub(super) fn unseen_allocations(&self) -> Bytes {
        self.unseen_allocations
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.cpu.total
    }

    /// Returns the time for which the task's threads were ready to run while no CPU was free.
    pub(super) fn time_waited(&self) -> Option<Duration> {
        self.cpu.waited
    }

    pub(super) fn reset_time_waited(&mut self) {
        self.cpu.waited = None;
    }

    pub(super) fn departed(&self) -> &[Pid] {
        &self.departed
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// Returns the peak need of the largest single process.
    pub(super) fn largest_process_need(&self) -> Bytes {
        self.largest_process_need
    }

    /// Returns the size of all members' page tables. They can be large, because a hundred forks
    /// that share one heap still have a hundred sets of tables.
    pub(super) fn page_tables(&self) -> Bytes {
        self.members
            .iter()
            .map(|member| member.memory.page_tables)
            .sum()
    }

    /// Returns the peaks of resident size and address space. A sum over processes is known only at
    /// the samples, so it is raised to the high-water mark of the largest process.
    pub(super) fn peaks(&self) -> MemoryUse {
        MemoryUse {
            rss_sum: self.peaks.rss_sum.max(self.peaks.rss),
            address_space_sum: self.peaks.address_space_sum.max(self.peaks.address_space),
            ..self.peaks
        }
    }
}

/// Raises `peak` to `size`. A size of zero comes from a process that has exited, so it is ignored.
fn raise_peak(peak: &mut Option<Bytes>, size: Bytes) {
    if size > peak.unwrap_or_default() {
        *peak = Some(size);
    }
}
