//! What is remembered of a workload's runs. It takes them one at a time, oldest first, so a replay
//! cannot show it the future.

use std::collections::{BTreeSet, VecDeque};

use snugfit_proto::Bytes;

use super::{
    RUNS_CONSIDERED,
    measure::{Death, Reading},
};

/// So many successes are kept in full. Of older ones, only the highest is.
const WINDOW: usize = 400;
/// A change has to last this long, since one job's tasks may come sorted by size.
const CHANGE_RUNS: usize = 20;
const CHANGE_JOBS: usize = 3;
/// The new peaks are all this far from nine in ten of the old ones.
const CHANGE_FACTOR: f64 = 1.25;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    position: usize,
    /// Runs with no job id count as one job while they overlap.
    job: u64,
    pub(super) peak: Bytes,
    pub(super) log_peak: f64,
    pub(super) input: Option<Bytes>,
    pub(super) log_input: Option<f64>,
    /// A long task costs more, whether it fits or fails.
    pub(super) weight: f64,
    pub(super) cpus: f64,
}

/// The highest of a stretch of samples whose start moves on.
#[derive(Default)]
struct Highest(VecDeque<Sample>);

impl Highest {
    fn push(&mut self, sample: Sample) {
        while self
            .0
            .pop_back_if(|last| last.peak <= sample.peak)
            .is_some()
        {}
        self.0.push_back(sample);
    }

    fn forget_before(&mut self, position: usize) {
        while self
            .0
            .pop_front_if(|first| first.position < position)
            .is_some()
        {}
    }
}

#[derive(Default)]
pub(crate) struct Evidence {
    seen: usize,
    /// Of runs that show all that their task needed.
    pub(super) recent: VecDeque<Sample>,
    older: Highest,
    lower_bounds: Highest,
    /// Since the last change.
    pub(super) whole_runs: usize,
    pub(super) has_changed: bool,
    /// Those that no later success has got further than.
    pub(super) deaths: Vec<Death>,
    /// The tasks that were killed at an unknown size, and have not succeeded since.
    pub(super) unsized_kills: BTreeSet<Option<u64>>,
    /// The newest stretch of runs that overlap its first, and when that one ended.
    wave: (u64, i64),
    pub(super) ends_with_kill: bool,
    pub(super) was_blind: bool,
    /// That of the newest success.
    pub(super) request: Option<Bytes>,
}

impl Evidence {
    pub(crate) fn observe(&mut self, run: &Reading) {
        self.seen += 1;
        self.was_blind |= run.was_blind;
        let start = run.started_at.as_millisecond();
        if start == 0 || start >= self.wave.1 {
            self.wave = (
                self.seen as u64,
                start.saturating_add_unsigned(run.duration.0),
            );
        }
        self.unsized_kills
            .extend(run.is_unsized_kill.then_some(run.task));
        if let Some(death) = run.death {
            self.ends_with_kill |= death.killed_at.is_some();
            let covers =
                |a: &Death, b: &Death| a.reached >= b.reached && a.killed_at >= b.killed_at;
            if !self.deaths.iter().any(|other| covers(other, &death)) {
                self.deaths.retain(|other| !covers(&death, other));
                self.deaths.push(death);
            }
        }
        match run.peak {
            Some(peak) if run.is_whole => self.add_success(run, peak),
            Some(peak) => self.lower_bounds.push(self.sample(run, peak)),
            None => {}
        }
        self.forget_before(self.seen.saturating_sub(RUNS_CONSIDERED - 1));
    }

    pub(super) fn highest_older(&self) -> Option<&Sample> {
        self.older.0.front()
    }

    pub(super) fn highest_lower_bound(&self) -> Option<&Sample> {
        self.lower_bounds.0.front()
    }

    /// The most memory at which a run was killed, unless a later success has got further.
    pub(super) fn killed_at(&self) -> Option<Bytes> {
        self.deaths.iter().filter_map(|death| death.killed_at).max()
    }

    fn sample(&self, run: &Reading, peak: Bytes) -> Sample {
        Sample {
            position: self.seen,
            job: run.job.unwrap_or(self.wave.0),
            peak,
            log_peak: logarithm(peak),
            input: run.input,
            log_input: run.input.map(logarithm),
            weight: (f64::from(run.duration) + 1.0).sqrt(),
            cpus: run.cpus.into(),
        }
    }

    fn add_success(&mut self, run: &Reading, peak: Bytes) {
        // One that got less far may just have had a smaller input.
        self.deaths.retain(|death| Some(peak) <= death.reached);
        self.unsized_kills.remove(&run.task);
        (self.request, self.ends_with_kill) = (run.request, false);
        self.whole_runs = RUNS_CONSIDERED.min(self.whole_runs + 1);
        self.recent.push_back(self.sample(run, peak));
        if self.recent.len() > WINDOW {
            self.recent
                .pop_front()
                .into_iter()
                .for_each(|oldest| self.older.push(oldest));
        }
        if let Some(start) = self.start_of_change() {
            self.recent.drain(..start);
            self.forget_before(self.recent[0].position);
            (self.whole_runs, self.has_changed) = (self.recent.len(), true);
        }
    }

    fn forget_before(&mut self, position: usize) {
        self.older.forget_before(position);
        self.lower_bounds.forget_before(position);
    }

    /// The index in `recent` from which the peaks are at another level.
    fn start_of_change(&self) -> Option<usize> {
        let mut jobs = BTreeSet::new();
        let newest_first = self.recent.iter().rev().zip(1..);
        let (_, length) = { newest_first }.find(|(sample, length)| {
            if jobs.len() < CHANGE_JOBS {
                jobs.insert(sample.job);
            }
            *length >= CHANGE_RUNS && jobs.len() == CHANGE_JOBS
        })?;
        let start = Some(self.recent.len() - length).filter(|&start| start >= 5)?;
        let (old, new) = (|| self.recent.range(..start), || self.recent.range(start..));
        let peaks = || new().map(|sample| sample.peak);
        let near =
            peaks().min()?.scaled(1.0 / CHANGE_FACTOR)..=peaks().max()?.scaled(CHANGE_FACTOR);
        let are_few =
            |wanted: &dyn Fn(&Sample) -> bool| old().filter(|own| wanted(own)).count() * 10 < start;
        let has_risen = are_few(&|sample| sample.peak >= *near.start());
        let has_fallen = are_few(&|sample| sample.peak <= *near.end());
        // Otherwise it is the inputs that have changed, and the old ones may come back.
        let inputs_are_alike = || {
            let [old, new] =
                [old(), new()].map(|samples| samples.filter_map(|own| own.input).max());
            old.zip(new)
                .is_none_or(|(old, new)| old.max(new) <= old.min(new).scaled(CHANGE_FACTOR))
        };
        ((has_risen || has_fallen) && inputs_are_alike()).then_some(start)
    }
}

pub(super) fn logarithm(size: Bytes) -> f64 {
    (size.0.max(1) as f64).ln()
}
