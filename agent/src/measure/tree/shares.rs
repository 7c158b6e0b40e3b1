//! A task's need without a cgroup: the sum over its processes, with shared pages counted once.
//!
//! Only `smaps_rollup` tells what is shared, and it is slow. So it is read seldom, and in between
//! each process's share follows its anonymous memory, whose growth is never shared.

use snugfit_proto::Bytes;

use super::{
    Tree,
    member::Member,
    pace::Pace,
    process::{self, Memory},
    tmpfs::Tmpfs,
};
use crate::measure::{MemoryPeak, clearly_exceeds};

/// A smaller change is noise.
const MOVEMENT: Bytes = Bytes::mib(1);

pub(in crate::measure) struct Shares {
    tmpfs: Tmpfs,
    pace: Pace,
    /// Some process has run since the shares were last read.
    stale: bool,
    peak: Bytes,
    /// The most that the need can have been, had all that one sample missed coincided.
    ceiling: Bytes,
    is_moving: bool,
}

impl Shares {
    pub(in crate::measure) fn new() -> Self {
        let (tmpfs, pace) = (Tmpfs::new(), Pace::default());
        Self {
            tmpfs,
            pace,
            stale: false,
            peak: Bytes(0),
            ceiling: Bytes(0),
            is_moving: false,
        }
    }

    /// The peak need since the last sample.
    pub(in crate::measure) fn sample(&mut self, tree: &mut Tree) -> Bytes {
        self.stale |= tree.has_run;
        let (beside, unseen) = (tree.page_tables() + self.tmpfs.sample(tree), tree.unseen);
        let members = &mut tree.members[..];
        let before: Vec<Bytes> = members.iter().map(|member| member.share).collect();
        self.update(members, self.peak - beside);
        self.is_moving = unseen > MOVEMENT || members.iter().any(has_moved);

        let now: Bytes = members.iter().map(|member| member.share).sum();
        let held = |(member, before): (&Member, &Bytes)| member.share.min(*before);
        let held_throughout: Bytes = members.iter().zip(&before).map(held).sum();
        // One process's spike came on top of what the others held throughout.
        let with_spike = members
            .iter()
            .zip(&before)
            .map(|pair @ (member, _)| held_throughout - held(pair) + member.share + spike(member));
        let largest = members.iter().map(|member| member.memory.need());
        let need = with_spike.chain(largest).fold(now, Bytes::max) + beside;

        self.peak = self.peak.max(need);
        let hidden = members
            .iter()
            .map(|member| spike(member) + maybe_copied(member));
        self.ceiling = self.ceiling.max(now + beside + hidden.sum() + unseen);
        need
    }

    /// `record` is the sum of shares that would equal the peak so far.
    fn update(&mut self, members: &mut [Member], record: Bytes) {
        let unshared = || members.iter().map(|member| member.memory.need());
        let sum: Bytes = unshared().sum();
        let could_be_shared = sum - unshared().max().unwrap_or_default();
        let with_copies = members
            .iter()
            .map(|member| member.share + maybe_copied(member))
            .sum();
        let has_copies = members.iter().map(maybe_copied).sum::<Bytes>() > MOVEMENT;
        let is_urgent = has_copies && clearly_exceeds(with_copies, record);
        let rest = if is_urgent { Pace::URGENT } else { Pace::USUAL };
        if could_be_shared <= MOVEMENT.max(sum.scaled(0.005)) {
            return members
                .iter_mut()
                .for_each(|member| member.share = member.memory.need());
        }
        members.iter_mut().for_each(follow_growth);
        if self.stale && sum > record && self.pace.is_due(rest) {
            self.pace.run(|| read_shares(members));
            self.stale = false;
        }
    }

    pub(in crate::measure) fn is_moving(&self) -> bool {
        self.is_moving
    }

    pub(in crate::measure) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        let need = self.peak.max(largest_process);
        let possible = self.ceiling.max(need + self.tmpfs.unexplained());
        MemoryPeak {
            need,
            may_be_missed: clearly_exceeds(possible, need),
        }
    }
}

fn read_shares(members: &mut [Member]) {
    let read =
        |member: &Member| process::proportional_need(member.pid).unwrap_or(member.memory.need());
    let mut shares: Vec<Bytes> = members.iter().map(read).collect();
    for (member, share) in members.iter_mut().zip(&mut shares) {
        // The pass is no snapshot. A page that was freed or newly mapped during it may have been
        // counted twice, and what grew during it is added by the next sample.
        let (before, after) = (member.memory, Memory::of(member.pid));
        let moved = (before.need() - after.need())
            + (after.shmem - before.shmem)
            + (after.anon - before.anon);
        *share = *share - moved;
        member.faulted_at_share = member.activity.faulted;
    }
    // Following growth errs low already. A lower sum means that forks we have not found yet took
    // a part of the shared pages.
    if shares.iter().copied().sum::<Bytes>() > members.iter().map(|member| member.share).sum() {
        members
            .iter_mut()
            .zip(shares)
            .for_each(|(member, share)| member.share = share);
    }
}

fn follow_growth(member: &mut Member) {
    member.share = match member.memory_before {
        Some(before) => member.share + member.memory.anon - before.anon,
        // A fork starts with its parent's pages. Only those that it faulted in are its own.
        None => member.memory.anon.min(member.activity.faulted),
    };
}

/// Writing to a shared page copies it, which takes a fault and moves no counter in `status`.
fn maybe_copied(member: &Member) -> Bytes {
    (member.activity.faulted - member.faulted_at_share).min(member.memory.need() - member.share)
}

/// How far above its present need the process went since the last sample.
fn spike(member: &Member) -> Bytes {
    let rose = member
        .memory_before
        .is_none_or(|before| member.memory.peak_rss > before.peak_rss);
    if rose {
        member.peak_need() - member.memory.need()
    } else {
        Bytes(0)
    }
}

fn has_moved(member: &Member) -> bool {
    let (before, now) = (
        member.memory_before.unwrap_or_default().need(),
        member.memory.need(),
    );
    (now - before).max(before - now) > MOVEMENT || spike(member) > MOVEMENT
}
