//! Samples a task's need without a cgroup, as the sum over its processes with each shared page
//! counted once. The part of that sum that belongs to one process is its *share*.
//!
//! Only `smaps_rollup` shows which pages are shared, and it is slow, so it is read rarely. Between
//! those reads each share follows the process's anonymous memory, whose growth is never shared.

use snugfit_proto::Bytes;

use super::{
    peak::{MemoryPeak, clearly_exceeds},
    tmpfs::TmpfsSampler,
};
use crate::{
    kernel::Kernel,
    measure::{
        rate_limit::{Priority, RateLimit},
        tree::{Member, ProcessTree},
    },
};

/// A change in memory up to this size is treated as noise.
const NOISE: Bytes = Bytes::mib(1);
/// Sharing is ignored if it could affect no more than this fraction of the task's memory.
const NEGLIGIBLE_SHARING: f64 = 0.005;

pub(in crate::measure) struct ProcSampler {
    kernel: Kernel,
    tmpfs: TmpfsSampler,
    read_limit: RateLimit,
    /// Whether any process has run since the shares were last read from `smaps_rollup`.
    are_shares_stale: bool,
    peak: Bytes,
    /// The peak that the task would have had if everything that a sample missed had coincided.
    upper_bound: Bytes,
    is_changing: bool,
}

impl ProcSampler {
    pub(super) fn new(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            tmpfs: TmpfsSampler::new(kernel),
            read_limit: RateLimit::default(),
            are_shares_stale: false,
            peak: Bytes(0),
            upper_bound: Bytes(0),
            is_changing: false,
        }
    }

    /// Returns the peak need since the previous sample.
    pub(super) fn sample(&mut self, tree: &mut ProcessTree) -> Bytes {
        self.are_shares_stale |= tree.has_run();
        let outside_shares = tree.page_tables() + self.tmpfs.sample(tree);
        let unseen = tree.unseen_allocations();
        let members = tree.members_mut();
        let previous_shares: Vec<Bytes> = members.iter().map(|member| member.share).collect();
        self.update_shares(members, self.peak - outside_shares);
        self.is_changing = unseen > NOISE || members.iter().any(has_changed);

        let need = peak_of_shares(members, &previous_shares) + outside_shares;
        self.peak = self.peak.max(need);

        let mut possible = outside_shares + unseen;
        for member in members.iter() {
            possible = possible + member.share + member.spike() + possibly_copied(member);
        }
        self.upper_bound = self.upper_bound.max(possible);
        need
    }

    /// Brings every member's share up to date. `smaps_rollup` is read only if the sum of the shares
    /// could exceed `sum_at_peak`, which is the sum that would equal the task's peak so far.
    fn update_shares(&mut self, members: &mut [Member], sum_at_peak: Bytes) {
        let mut unshared_sum = Bytes(0);
        let mut largest = Bytes(0);
        let mut copied = Bytes(0);
        for member in members.iter() {
            unshared_sum = unshared_sum + member.memory.need();
            largest = largest.max(member.memory.need());
            copied = copied + possibly_copied(member);
        }
        let could_be_shared = unshared_sum - largest;
        if could_be_shared <= NOISE.max(unshared_sum.scaled(NEGLIGIBLE_SHARING)) {
            for member in members {
                member.share = member.memory.need();
            }
            return;
        }

        let copies_may_set_new_peak =
            copied > NOISE && clearly_exceeds(sum_of_shares(members) + copied, sum_at_peak);
        let priority = if copies_may_set_new_peak {
            Priority::Urgent
        } else {
            Priority::Normal
        };
        for member in members.iter_mut() {
            member.share = estimate_share(member);
        }
        if self.are_shares_stale && unshared_sum > sum_at_peak && self.read_limit.allows(priority) {
            let kernel = &self.kernel;
            self.read_limit = RateLimit::after_running(kernel, || read_shares(kernel, members));
            self.are_shares_stale = false;
        }
    }

    /// Returns whether the task's memory changed between the last two samples.
    pub(super) fn is_changing(&self) -> bool {
        self.is_changing
    }

    pub(super) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        let need = self.peak.max(largest_process);
        let possible = self.upper_bound.max(need + self.tmpfs.unexplained());
        MemoryPeak::new(need, possible)
    }
}

fn sum_of_shares(members: &[Member]) -> Bytes {
    members.iter().map(|member| member.share).sum()
}

/// Returns the highest total that the members are known to have held since the previous sample.
fn peak_of_shares(members: &[Member], previous_shares: &[Bytes]) -> Bytes {
    let mut held_by_all = Bytes(0);
    for (member, &previous) in members.iter().zip(previous_shares) {
        held_by_all = held_by_all + member.share.min(previous);
    }
    let mut peak = sum_of_shares(members);
    for (member, &previous) in members.iter().zip(previous_shares) {
        // A spike in one process came on top of what the others held for the whole interval.
        let held_by_others = held_by_all - member.share.min(previous);
        let with_spike = held_by_others + member.share + member.spike();
        peak = peak.max(with_spike).max(member.memory.need());
    }
    peak
}

/// Reads every member's share from `smaps_rollup`.
fn read_shares(kernel: &Kernel, members: &mut [Member]) {
    let mut shares = Vec::with_capacity(members.len());
    for member in members.iter() {
        let share = kernel.process(member.pid).proportional_need();
        shares.push(share.unwrap_or(member.memory.need()));
    }
    for (member, share) in members.iter_mut().zip(&mut shares) {
        // The processes keep running while they are read. A page that was freed or newly mapped in
        // that time may have been counted twice, and the next sample will add any growth, so all
        // three changes are taken off.
        let before = member.memory;
        let after = kernel.process(member.pid).memory().unwrap_or_default();
        let freed = before.need() - after.need();
        let mapped = after.shmem - before.shmem;
        let grown = after.anon - before.anon;
        *share = *share - (freed + mapped + grown);
        member.faulted_at_share = member.activity.faulted;
    }
    // The estimated shares already err on the low side. An even lower sum means that forks which
    // have not been found yet took a part of the shared pages, so that sum is discarded.
    if shares.iter().copied().sum::<Bytes>() > sum_of_shares(members) {
        for (member, share) in members.iter_mut().zip(shares) {
            member.share = share;
        }
    }
}

/// Returns a member's share, estimated from the change in its anonymous memory.
fn estimate_share(member: &Member) -> Bytes {
    match member.previous_memory {
        Some(previous) => member.share + member.memory.anon - previous.anon,
        // A fork starts with its parent's pages, and owns only the pages that it has faulted in.
        None => member.memory.anon.min(member.activity.faulted),
    }
}

/// Returns how much shared memory the process may have copied since its share was read. Writing to
/// a copy-on-write page takes a page fault, but changes no counter in the `status` file.
fn possibly_copied(member: &Member) -> Bytes {
    let faulted = member.activity.faulted - member.faulted_at_share;
    faulted.min(member.memory.need() - member.share)
}

fn has_changed(member: &Member) -> bool {
    let previous = member.previous_memory.unwrap_or_default().need();
    let difference = Bytes(member.memory.need().0.abs_diff(previous.0));
    difference > NOISE || member.spike() > NOISE
}
