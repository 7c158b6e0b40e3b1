//! The choice of the runs that advice rests on.
//!
//! Reading and sizing ten thousand profiles takes too long for an interactive command, and most of
//! them say nothing new. A sample therefore holds all of the newest runs, and of the older ones only
//! these:
//!
//! - One run in [`ONE_IN`], chosen by its id. These runs show what was usual.
//! - The runs that hold a record, which means that no later run of the same kind reached one of
//!   their figures. These runs keep a rare large task from being forgotten.
//! - The newest runs that went wrong.
//!
//! A sample of a sample is the same sample. A store and a client can therefore both apply the rule,
//! and every command sizes from the same runs however it has loaded them.

use jiff::{SignedDuration, Timestamp};
use prost::Message;

use crate::{
    profile::{LOST_AFTER, Outcome, Profile},
    v1,
};

/// Advice rests on at most this many of a workload's newest runs.
pub const RUNS_CONSIDERED: usize = 10_000;
/// A sample holds all of this many newest runs.
const NEWEST_RUNS: usize = 1000;
const ONE_IN: u32 = 32;
/// A sample holds this many of the highest records of each figure and kind of run.
const RECORDS_KEPT: usize = 16;
/// A sample holds this many older runs that were killed, and as many that went wrong otherwise.
const FAILURES_KEPT: usize = 50;
const FIGURES: usize = 8;

/// The runs that advice on a workload rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The chosen runs, newest first.
    pub runs: Vec<Profile>,
    pub omitted: Omitted,
}

/// The numbers of runs that a sample leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Omitted {
    pub successes: usize,
    pub out_of_memory: usize,
    pub others: usize,
    /// The number of the `others` that are still running.
    pub running: usize,
}

impl Sample {
    /// Takes the sample of `runs`, which are ordered newest first.
    pub fn from_runs(runs: &[Profile]) -> Self {
        let mut sampler = Sampler::default();
        for run in runs {
            sampler.offer(&Outline::from(run), run);
        }
        let (runs, omitted) = sampler.finish();
        let runs = runs.into_iter().cloned().collect();
        Self { runs, omitted }
    }
}

/// The fields of a profile that decide whether it belongs in a sample. The tags are those of
/// [`v1::Profile`], so a store can decode this from a profile's bytes and skip the other fields.
#[derive(Message)]
pub struct Outline {
    #[prost(bytes = "vec", tag = "1")]
    id: Vec<u8>,
    #[prost(int64, tag = "4")]
    updated_at_ms: i64,
    #[prost(uint64, tag = "12")]
    duration_ms: u64,
    #[prost(int32, tag = "13")]
    outcome: i32,
    #[prost(uint32, tag = "15")]
    oom_kills: u32,
    #[prost(message, required, tag = "17")]
    memory: v1::MemoryUse,
    #[prost(message, required, tag = "19")]
    allowance: v1::Allowance,
    #[prost(int32, tag = "25")]
    scheduler_outcome: i32,
    #[prost(message, required, tag = "30")]
    disk: v1::DiskUse,
    #[prost(message, required, tag = "31")]
    gpu: GpuOutline,
}

#[derive(Message)]
struct GpuOutline {
    #[prost(uint64, tag = "1")]
    peak_gpu_memory_bytes: u64,
}

impl From<&Profile> for Outline {
    fn from(run: &Profile) -> Self {
        Self {
            id: run.id.as_str().into(),
            updated_at_ms: run.updated_at.as_millisecond(),
            duration_ms: run.duration.0,
            outcome: run.outcome.into(),
            oom_kills: run.oom_kills.unwrap_or_default(),
            memory: run.memory.into(),
            allowance: run.allowance.into(),
            scheduler_outcome: run.scheduler_outcome.into(),
            disk: run.disk.into(),
            gpu: GpuOutline {
                peak_gpu_memory_bytes: run.gpu.peak_memory.unwrap_or_default().0,
            },
        }
    }
}

/// Runs compete for records only within their kind, because a success and a failure at the same
/// size lead to different advice.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Success,
    /// The run succeeded, with signs that it may have been short of memory.
    Strained,
    OutOfMemory,
    Running,
    Other,
}

impl Kind {
    const COUNT: usize = 5;
}

impl Outline {
    /// Does for an outline of a stored profile what [`Profile::as_read_at`] does for the profile.
    pub fn read_at(&mut self, now: Timestamp) {
        let silence = now.as_millisecond().saturating_sub(self.updated_at_ms);
        let has_ended = SignedDuration::from_millis(silence) >= LOST_AFTER
            || Outcome::from(self.scheduler_outcome) != Outcome::Unknown;
        if Outcome::from(self.outcome) == Outcome::Running && has_ended {
            self.outcome = Outcome::Lost.into();
        }
    }

    fn kind(&self) -> Kind {
        let outcome = Outcome::from(self.outcome);
        let was_stopped = matches!(
            Outcome::from(self.scheduler_outcome),
            Outcome::Failed | Outcome::Preempted | Outcome::TimedOut
        );
        let memory = &self.memory;
        if outcome == Outcome::OutOfMemory || self.oom_kills > 0 {
            Kind::OutOfMemory
        } else if outcome == Outcome::Running {
            Kind::Running
        } else if outcome != Outcome::Succeeded || was_stopped || memory.peak_is_lower_bound {
            Kind::Other
        } else if memory.heap.is_some_and(|heap| heap.was_full)
            || memory.refault_bytes() > memory.peak_memory_bytes()
        {
            Kind::Strained
        } else {
            Kind::Success
        }
    }

    fn figures(&self) -> [u64; FIGURES] {
        let memory = &self.memory;
        let peak = memory.peak_memory_bytes();
        let allowance = &self.allowance;
        [
            peak.saturating_add(memory.working_set_bytes()),
            peak.max(memory.peak_rss_sum_bytes()),
            memory.peak_address_space_bytes(),
            memory.peak_address_space_sum_bytes(),
            allowance
                .limit_memory_bytes()
                .max(allowance.requested_memory_bytes()),
            self.duration_ms,
            self.disk
                .peak_disk_bytes()
                .max(self.disk.peak_disk_at_most_bytes()),
            self.gpu.peak_gpu_memory_bytes,
        ]
    }
}

/// Chooses the sample among runs that are offered newest first. Each run is represented by an item.
pub struct Sampler<T> {
    /// Each item, with its run's kind and whether it has been chosen.
    offers: Vec<(T, Kind, bool)>,
    older_runs: [usize; Kind::COUNT],
    /// Each list holds the index and the value of every record so far, lowest first.
    records: [[Vec<(usize, u64)>; FIGURES]; Kind::COUNT],
}

impl<T> Default for Sampler<T> {
    fn default() -> Self {
        Self {
            offers: Vec::new(),
            older_runs: Default::default(),
            records: Default::default(),
        }
    }
}

impl<T> Sampler<T> {
    pub fn offer(&mut self, run: &Outline, item: T) {
        let (index, kind) = (self.offers.len(), run.kind());
        for (holders, value) in self.records[kind as usize].iter_mut().zip(run.figures()) {
            if holders.last().is_none_or(|&(_, record)| value > record) {
                holders.push((index, value));
            }
        }
        let mut is_chosen = index < NEWEST_RUNS;
        if !is_chosen {
            let older_runs = &mut self.older_runs[kind as usize];
            *older_runs += 1;
            let is_recent_failure = kind != Kind::Success && *older_runs <= FAILURES_KEPT;
            is_chosen = is_recent_failure || crc32fast::hash(&run.id).is_multiple_of(ONE_IN);
        }
        self.offers.push((item, kind, is_chosen));
    }

    /// Returns the items whose runs belong in the sample, and counts the rest.
    pub fn finish(mut self) -> (Vec<T>, Omitted) {
        for holders in self.records.iter().flatten() {
            for &(index, _) in holders.iter().rev().take(RECORDS_KEPT) {
                self.offers[index].2 = true;
            }
        }
        let mut chosen = Vec::new();
        let mut omitted = Omitted::default();
        for (item, kind, is_chosen) in self.offers {
            match kind {
                _ if is_chosen => chosen.push(item),
                Kind::Success | Kind::Strained => omitted.successes += 1,
                Kind::OutOfMemory => omitted.out_of_memory += 1,
                Kind::Running | Kind::Other => {
                    omitted.others += 1;
                    omitted.running += usize::from(kind == Kind::Running);
                }
            }
        }
        (chosen, omitted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Bytes, Name};

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 12,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_sample_is_small_and_stable_and_holds_the_highest_peak_of_each_outcome(
            draws in prop::collection::vec((0..1_000_000_u64, 0..20_u8), 900..4000),
            rise_with_age in 0..2000_u64,
        ) {
            let runs = Vec::from_iter((0..).zip(draws).map(|(age, (peak, draw))| {
                let mut run = Profile { id: Name::fit(&format!("job/{age}")), ..Profile::default() };
                run.memory.peak = Some(Bytes(peak + age * rise_with_age));
                run.outcome = match draw {
                    0 => Outcome::OutOfMemory,
                    1 => Outcome::Failed,
                    _ => Outcome::Succeeded,
                };
                run
            }));
            let sample = Sample::from_runs(&runs);
            let Omitted { successes, out_of_memory, others, .. } = sample.omitted;
            prop_assert_eq!(sample.runs.len() + successes + out_of_memory + others, runs.len());
            prop_assert!(sample.runs.len() < 1300);
            prop_assert!(sample.runs.starts_with(&runs[..runs.len().min(NEWEST_RUNS)]));
            for outcome in [Outcome::Succeeded, Outcome::Failed, Outcome::OutOfMemory] {
                let highest = |runs: &[Profile]| {
                    let alike = runs.iter().filter(|run| run.outcome == outcome);
                    alike.filter_map(|run| run.memory.peak).max()
                };
                prop_assert_eq!(highest(&sample.runs), highest(&runs));
            }
            prop_assert_eq!(&Sample::from_runs(&sample.runs).runs, &sample.runs);

            let mut sampler = Sampler::default();
            for run in runs {
                let bytes = v1::Profile::from(run.clone()).encode_to_vec();
                sampler.offer(&Outline::decode(&*bytes).unwrap(), run);
            }
            prop_assert_eq!(sampler.finish(), (sample.runs, sample.omitted));
        }
    }
}
