//! The task's processes. They give CPU time and the per-process measures
//! under every method, and the need too where there is no cgroup.

mod member;
mod pace;
mod process;
mod shares;
mod tmpfs;

use std::{
    collections::{HashSet, VecDeque},
    path::PathBuf,
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, MemoryUse};

pub(super) use self::shares::Shares;
use self::{member::Member, pace::Pace, process::Memory};

/// What the kernel tells of a child that we reap, the children that it reaped included.
pub(crate) struct Reaped {
    pub(crate) cpu_time: Duration,
    pub(crate) largest_rss: Bytes,
}

/// `None` on a kernel that was built without lists of children.
pub(crate) fn own_children() -> Option<Vec<Pid>> {
    process::children(Pid::this(), Pid::this())
}

/// Where a task's processes come from. Their descendants belong to it too.
pub(crate) enum Roots {
    /// All but these.
    OurChildren {
        outsiders: Vec<Pid>,
    },
    Cgroup(PathBuf),
    /// Only those given to [`Tree::adopt`].
    Adopted,
}

#[derive(Default)]
pub(super) struct Tree {
    adopted: Vec<Pid>,
    /// Parents before their children, so that CPU time is never seen in both.
    members: Vec<Member>,
    has_run: bool,
    /// Something has run since the last search for new processes.
    may_have_grown: bool,
    searches: Pace,
    processes_seen: usize,
    has_reaped: bool,
    /// The most that children can have allocated, unseen, just before they ended in the last sample.
    unseen: Bytes,
    cpu: CpuTotals,
    peaks: MemoryUse,
    largest_need: Bytes,
    most_mapped_files: Bytes,
}

#[derive(Default)]
struct CpuTotals {
    reaped_by_us: Duration,
    /// What the members that have gone had used when they were last seen.
    departed: Duration,
    total: Duration,
    waited: Option<Duration>,
}

impl Tree {
    pub(super) fn adopt(&mut self, pid: Pid) {
        self.adopted.push(pid);
        self.suspect_growth();
    }

    /// Has the next sample look for new processes, though no known one has run.
    pub(super) fn suspect_growth(&mut self) {
        self.may_have_grown = true;
    }

    /// Without those that have ended and wait to be reaped.
    pub(super) fn living(&self) -> impl Iterator<Item = Pid> {
        self.members
            .iter()
            .filter(|member| member.memory.rss > Bytes(0))
            .map(|member| member.pid)
    }

    /// Each process's own memory, and the largest shared mapping once.
    pub(super) fn private_and_shared(&self) -> (Bytes, Bytes) {
        let memories = || self.members.iter().map(|member| member.memory);
        (
            memories().map(|own| own.anon + own.page_tables).sum(),
            memories().map(|own| own.shmem).max().unwrap_or_default(),
        )
    }

    pub(super) fn sample(&mut self, roots: &Roots) {
        self.has_run = self.members.is_empty();
        let (mut reaped, mut accounted_for) = (Bytes(0), Bytes(0));
        self.members.retain_mut(|member| {
            let before = member.activity;
            let ran = member.refresh();
            self.has_run |= ran != Some(false);
            reaped = reaped + (member.activity.reaped_faulted - before.reaped_faulted);
            if ran.is_none() {
                self.cpu.departed += member.cpu_time();
                accounted_for = accounted_for + before.faulted + before.reaped_faulted;
            }
            ran.is_some()
        });
        self.unseen = reaped - accounted_for;
        self.may_have_grown |= self.has_run;
        if self.may_have_grown && (self.searches.is_due(Pace::USUAL) || !self.adopted.is_empty()) {
            let mut searches = std::mem::take(&mut self.searches);
            searches.run(|| self.search(roots));
            self.searches = searches;
        }
        if self.has_run {
            self.add_up_cpu();
            self.note_peaks();
        }
    }

    fn search(&mut self, roots: &Roots) {
        let mut known: HashSet<Pid> = self.members.iter().map(|member| member.pid).collect();
        let mut candidates = VecDeque::from(std::mem::take(&mut self.adopted));
        let mut explore = |member: &mut Member, candidates: &mut VecDeque<Pid>| {
            let explored = member.explore();
            candidates.extend(explored.children);
            if let Some(waited) = explored.waited {
                *self.cpu.waited.get_or_insert_default() += waited;
            }
        };
        self.members
            .iter_mut()
            .for_each(|member| explore(member, &mut candidates));
        // Last, because a child whose parent has just ended moves from that list to ours.
        match roots {
            Roots::OurChildren { outsiders } => {
                known.extend(outsiders);
                candidates.extend(own_children().unwrap_or_default());
            }
            Roots::Cgroup(folder) => {
                candidates.extend(super::kernel_file::read_pids(folder.join("cgroup.procs")))
            }
            Roots::Adopted => {}
        }
        self.may_have_grown = false;
        while let Some(pid) = candidates.pop_front() {
            if !known.insert(pid) {
                continue;
            }
            // Even one that has gone already may have left us an orphan.
            (self.has_run, self.may_have_grown) = (true, true);
            self.processes_seen += 1;
            if let Some(mut member) = Member::find(pid) {
                explore(&mut member, &mut candidates);
                self.members.push(member);
            }
        }
    }

    /// Each sum misses something: the first, children that nobody waits for; the second, those
    /// that live between two samples.
    fn add_up_cpu(&mut self) {
        let alive: Duration = self.members.iter().map(Member::cpu_time).sum();
        let reaped: Duration = self
            .members
            .iter()
            .map(|m| m.activity.reaped_cpu_time)
            .sum();
        let ended = (self.cpu.reaped_by_us + reaped).max(self.cpu.departed);
        self.cpu.total = self.cpu.total.max(alive + ended);
        self.has_reaped |= self
            .members
            .iter()
            .any(|member| member.activity.reaped_faulted > Bytes(0));
    }

    fn note_peaks(&mut self) {
        let raise =
            |peak: &mut Option<Bytes>, size| *peak = (*peak).max((size > Bytes(0)).then_some(size));
        let sum =
            |measure: fn(&Memory) -> Bytes| self.members.iter().map(|m| measure(&m.memory)).sum();
        raise(&mut self.peaks.rss_sum, sum(|memory| memory.rss));
        raise(
            &mut self.peaks.address_space_sum,
            sum(|memory| memory.address_space),
        );
        for member in &self.members {
            raise(&mut self.peaks.rss, member.memory.peak_rss);
            raise(
                &mut self.peaks.address_space,
                member.memory.peak_address_space,
            );
            self.largest_need = self.largest_need.max(member.peak_need());
            self.most_mapped_files = self.most_mapped_files.max(member.most_mapped_files);
        }
    }

    pub(super) fn add_reaped(&mut self, reaped: Reaped) {
        self.cpu.reaped_by_us += reaped.cpu_time;
        self.peaks.rss = self.peaks.rss.max(Some(reaped.largest_rss));
        self.largest_need = self
            .largest_need
            .max(reaped.largest_rss - self.most_mapped_files);
    }

    /// No process has run since the last sample, so the task's memory cannot have grown.
    pub(super) fn is_idle(&self) -> bool {
        !self.has_run && !self.may_have_grown
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.cpu.total
    }

    pub(super) fn forget_waiting(&mut self) {
        self.cpu.waited = None;
    }

    pub(super) fn time_waited(&self) -> Option<Duration> {
        self.cpu.waited
    }

    pub(super) fn had_children(&self) -> bool {
        self.processes_seen > 1 || self.has_reaped
    }

    /// The peak need of the largest single process.
    pub(super) fn largest_need(&self) -> Bytes {
        self.largest_need
    }

    /// A hundred forks of one heap have a hundred sets.
    pub(super) fn page_tables(&self) -> Bytes {
        self.members
            .iter()
            .map(|member| member.memory.page_tables)
            .sum()
    }

    /// The measures other than need. A sum is sampled, but is never less than its largest part.
    pub(super) fn peaks(&self) -> MemoryUse {
        MemoryUse {
            rss_sum: self.peaks.rss_sum.max(self.peaks.rss),
            address_space_sum: self.peaks.address_space_sum.max(self.peaks.address_space),
            ..self.peaks
        }
    }
}
