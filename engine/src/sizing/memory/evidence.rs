//! What the memory model remembers of a workload's runs. Its size is bounded, however many runs it
//! has seen.

use std::collections::{BTreeSet, VecDeque};

use snugfit_proto::{Bytes, Heap, Millis, Outcome, RUNS_CONSIDERED};

use super::{
    input::log_input,
    observation::{Kill, Observation},
    tail::log_size,
};
use crate::sizing::{HarmKind, Squeeze, harm::HarmTracker};

/// This many of the newest successes are kept in full. Of older ones, only the highest peak counts.
const RECENT_SUCCESSES: usize = 400;
/// A new level of peaks has to last for this many runs before it counts as a change of the
/// workload.
const CHANGE_MIN_RUNS: usize = 20;
/// A new level also has to span this many jobs, because one job's tasks may come sorted by size.
const CHANGE_MIN_JOBS: usize = 3;
/// A change needs this many earlier runs to be compared with.
const CHANGE_MIN_EARLIER_RUNS: usize = 5;
/// After a change, the new peaks all differ by this factor from nine in ten of the earlier ones.
const CHANGE_FACTOR: f64 = 1.25;

/// The peak of one run, in the forms that the forecast uses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// The run's position among all the runs that were seen, counted from one.
    position: usize,
    /// The run's job or, if it has no job id, the group of runs that it overlaps with.
    job: u64,
    pub(super) job_id: Option<u64>,
    pub(super) peak: Bytes,
    pub(super) log_peak: f64,
    pub(super) input: Option<Bytes>,
    pub(super) log_input: Option<f64>,
    pub(super) seconds: f64,
    pub(super) cpus: f64,
    /// The part of the peak that is the working set.
    pub(super) cache: Bytes,
    includes_cache: bool,
    pub(super) hidden_cache: Option<Bytes>,
    pub(super) heap: Option<Heap>,
    /// The run's limit, or else the memory of its machine.
    pub(super) limit: Option<Bytes>,
}

/// A run that showed signs of too little memory.
#[derive(Clone, Copy)]
pub(super) struct SqueezedRun {
    pub(super) kind: Squeeze,
    job: u64,
    pub(super) limit: Option<Bytes>,
}

/// The highest sample within a sliding window of runs.
#[derive(Default)]
struct SlidingMaximum(VecDeque<Sample>);

impl SlidingMaximum {
    fn push(&mut self, sample: Sample) {
        // An older sample that is no higher than the new one can never be the maximum again.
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

    fn get(&self) -> Option<&Sample> {
        self.0.front()
    }
}

/// Runs that have no job id count as one job if they overlap in time. This is the newest such
/// group.
#[derive(Default)]
struct OverlappingRuns {
    /// The number that stands for the group's job id.
    job: u64,
    /// When the first run of the group ended, in milliseconds since 1970.
    first_ends_at: i64,
}

#[derive(Default)]
pub(super) struct Evidence {
    runs_seen: usize,
    /// The newest runs that show all that their task needed, oldest first.
    pub(super) recent_successes: VecDeque<Sample>,
    /// The backtest asks for an estimate after every run, so these facts about the recent successes
    /// are kept up to date and not searched for.
    highest_recent: SlidingMaximum,
    newest_without_working_set: Option<usize>,
    newest_with_hidden_cache: Option<usize>,
    has_seen_working_set: bool,
    older_successes: SlidingMaximum,
    /// The runs that were cut short, whose peaks are lower bounds.
    incomplete_runs: SlidingMaximum,
    /// The number of successes since the workload last changed.
    pub(super) complete_runs: usize,
    /// The jobs that those successes belong to. Only so many are counted as advice considers runs.
    job_ids: BTreeSet<u64>,
    runs_without_job: usize,
    pub(super) has_changed: bool,
    /// The longest run that a time limit has ended, with its peak, unless a later success has taken
    /// longer or peaked as high.
    pub(super) timeout: Option<(Millis, Option<Bytes>)>,
    /// The kills that no later success has got past.
    unresolved_kills: Vec<Kill>,
    /// The tasks that were killed at an unknown size and have not succeeded since.
    tasks_killed_at_unknown_size: BTreeSet<Option<u64>>,
    overlapping: OverlappingRuns,
    /// Whether a run was killed for memory after the newest success.
    pub(super) ends_with_kill: bool,
    pub(super) peak_may_be_missed: bool,
    pub(super) newest_successful_request: Option<Bytes>,
    pub(super) harm: HarmTracker,
    /// The newest squeezed run, unless another job or another limit has gone well since.
    pub(super) squeeze: Option<SqueezedRun>,
    /// The heap of the newest run that had one and was not cut short by something else.
    newest_heap: Option<Heap>,
}

impl Evidence {
    /// Takes in the next run. Runs must arrive oldest first.
    pub(super) fn add(&mut self, run: &Observation) {
        self.runs_seen += 1;
        self.has_seen_working_set |= run.cache.is_some();
        self.peak_may_be_missed |= run.peak_may_be_missed;
        let start = run.started_at.as_millisecond();
        let is_undated = start == 0;
        if is_undated || start >= self.overlapping.first_ends_at {
            self.overlapping = OverlappingRuns {
                job: self.runs_seen as u64,
                first_ends_at: start.saturating_add_unsigned(run.duration.0),
            };
        }
        if run.is_kill_at_unknown_size {
            self.tasks_killed_at_unknown_size.insert(run.task);
        }
        if let Some(kill) = run.kill {
            self.add_kill(kill);
        }
        if run.outcome == Outcome::TimedOut {
            self.timeout = self.timeout.max(Some((run.duration, run.peak)));
        }
        self.add_outcome(run);
        if let Some(heap) = run.heap
            && (run.went_well || heap.was_full)
        {
            self.newest_heap = Some(heap);
        }
        match run.peak {
            Some(peak) if run.is_complete => self.add_success(run, peak),
            Some(peak) => self.incomplete_runs.push(self.sample(run, peak)),
            None => {}
        }
        self.forget_before(self.runs_seen.saturating_sub(RUNS_CONSIDERED - 1));
    }

    pub(super) fn highest_older_success(&self) -> Option<&Sample> {
        self.older_successes.get()
    }

    pub(super) fn highest_incomplete_run(&self) -> Option<&Sample> {
        self.incomplete_runs.get()
    }

    /// Returns the highest peak among the runs that show all that their task needed.
    pub(super) fn highest_complete_peak(&self) -> Option<Bytes> {
        let successes = self
            .highest_recent
            .get()
            .into_iter()
            .chain(self.highest_older_success());
        successes.map(|sample| sample.peak).max()
    }

    /// Returns the highest peak of any run, complete or not.
    pub(super) fn highest_peak(&self) -> Option<Bytes> {
        let incomplete = self.highest_incomplete_run().map(|sample| sample.peak);
        self.highest_complete_peak()
            .into_iter()
            .chain(incomplete)
            .max()
    }

    /// Returns the highest peak of any run without its working set.
    pub(super) fn highest_peak_without_cache(&self) -> Option<Bytes> {
        if !self.has_seen_working_set {
            return self.highest_peak();
        }
        let others = self
            .highest_older_success()
            .into_iter()
            .chain(self.highest_incomplete_run());
        self.recent_successes
            .iter()
            .chain(others)
            .map(|sample| sample.peak - sample.cache)
            .max()
    }

    /// Returns whether there are successes, and all the recent ones measured their working set.
    pub(super) fn has_working_sets(&self) -> bool {
        !self.recent_successes.is_empty() && !self.is_recent(self.newest_without_working_set)
    }

    pub(super) fn has_hidden_cache(&self) -> bool {
        self.is_recent(self.newest_with_hidden_cache)
    }

    fn is_recent(&self, position: Option<usize>) -> bool {
        let oldest = self.recent_successes.front();
        position
            .zip(oldest)
            .is_some_and(|(position, oldest)| position >= oldest.position)
    }

    /// Returns whether the highest recent success has a peak that includes all of the page cache.
    pub(super) fn highest_includes_cache(&self) -> bool {
        let highest = self.highest_recent.get();
        highest.is_some_and(|sample| sample.includes_cache)
    }

    pub(super) fn newest_heap(&self) -> Option<Heap> {
        self.newest_heap
    }

    /// Returns the most memory at which a run was killed, unless a later success has got further.
    pub(super) fn killed_at(&self) -> Option<Bytes> {
        self.unresolved_kills
            .iter()
            .filter_map(|kill| kill.killed_at)
            .max()
    }

    pub(super) fn has_unresolved_kill(&self) -> bool {
        !self.unresolved_kills.is_empty()
    }

    pub(super) fn has_kill_at_unknown_size(&self) -> bool {
        !self.tasks_killed_at_unknown_size.is_empty()
    }

    fn add_outcome(&mut self, run: &Observation) {
        let (job, limit) = (self.job_of(run), run.limit);
        if run.went_well || run.harm.is_some() {
            self.harm.add(job, limit, run.peak, run.harm);
        }
        if let Some(HarmKind::Squeezed(kind)) = run.harm {
            self.squeeze = Some(SqueezedRun { kind, job, limit });
        } else if run.went_well {
            // A task of the same job that went well may simply have been a smaller one.
            self.squeeze
                .take_if(|squeezed| (squeezed.job, squeezed.limit) != (job, limit));
        }
    }

    fn job_of(&self, run: &Observation) -> u64 {
        run.job.unwrap_or(self.overlapping.job)
    }

    fn sample(&self, run: &Observation, peak: Bytes) -> Sample {
        Sample {
            position: self.runs_seen,
            job: self.job_of(run),
            peak,
            job_id: run.job,
            log_peak: log_size(peak),
            input: run.input,
            log_input: run.input.map(log_input),
            seconds: run.duration.into(),
            cpus: run.cpus.into(),
            cache: run.cache.unwrap_or_default(),
            includes_cache: run.includes_cache,
            hidden_cache: run.hidden_cache,
            heap: run.heap,
            limit: run.available,
        }
    }

    fn add_kill(&mut self, kill: Kill) {
        self.ends_with_kill |= kill.killed_at.is_some();
        if !self
            .unresolved_kills
            .iter()
            .any(|known| known.covers(&kill))
        {
            self.unresolved_kills.retain(|known| !kill.covers(known));
            self.unresolved_kills.push(kill);
        }
    }

    fn add_success(&mut self, run: &Observation, peak: Bytes) {
        self.unresolved_kills
            .retain(|kill| !kill.is_resolved_by(peak));
        self.tasks_killed_at_unknown_size.remove(&run.task);
        self.timeout.take_if(|&mut (duration, reached)| {
            run.duration > duration || reached.is_some_and(|reached| peak >= reached)
        });
        self.newest_successful_request = run.request;
        self.ends_with_kill = false;
        let sample = self.sample(run, peak);
        // Only whole jobs are compared, so that the order of a job's tasks does not matter.
        if self
            .recent_successes
            .back()
            .is_some_and(|last| last.job != sample.job)
            && let Some(start) = self.start_of_change()
        {
            self.start_new_level(start);
        }
        self.complete_runs = RUNS_CONSIDERED.min(self.complete_runs + 1);
        self.count_job(sample.job_id);
        self.recent_successes.push_back(sample);
        self.highest_recent.push(sample);
        if run.cache.is_none() {
            self.newest_without_working_set = Some(sample.position);
        }
        if run.hidden_cache.is_some() {
            self.newest_with_hidden_cache = Some(sample.position);
        }
        if self.recent_successes.len() > RECENT_SUCCESSES
            && let Some(oldest) = self.recent_successes.pop_front()
        {
            self.older_successes.push(oldest);
        }
        self.highest_recent
            .forget_before(self.recent_successes[0].position);
    }

    /// Forgets the usual peaks from before the recent success at `start`. A rare task that was far
    /// above those peaks may come again at any level, so the highest such task is remembered.
    fn start_new_level(&mut self, start: usize) {
        let earlier: Vec<_> = self.recent_successes.drain(..start).collect();
        let mut peaks: Vec<_> = earlier.iter().map(|sample| sample.peak).collect();
        peaks.sort();
        let usual_top = peaks[(peaks.len() - 1) * 9 / 10].scaled(CHANGE_FACTOR);
        for sample in earlier {
            self.older_successes.push(sample);
        }
        let level_start = self.recent_successes[0].position;
        let highest = self.older_successes.get().copied();
        let new_top = self.recent_successes.iter().map(|sample| sample.peak).max();
        let has_risen = new_top.is_some_and(|top| top > usual_top);
        self.forget_before(level_start);
        if let Some(highest) = highest
            && (has_risen || highest.peak > usual_top)
        {
            self.older_successes.push(highest);
        }
        self.complete_runs = self.recent_successes.len();
        (self.job_ids, self.runs_without_job) = Default::default();
        for index in 0..self.complete_runs {
            self.count_job(self.recent_successes[index].job_id);
        }
        self.has_changed = true;
    }

    fn count_job(&mut self, job_id: Option<u64>) {
        match job_id {
            _ if self.jobs() == RUNS_CONSIDERED => {}
            Some(job_id) => drop(self.job_ids.insert(job_id)),
            None => self.runs_without_job += 1,
        }
    }

    /// Returns the number of jobs that have had a success since the workload last changed.
    pub(super) fn jobs(&self) -> usize {
        self.job_ids.len() + self.runs_without_job
    }

    fn forget_before(&mut self, position: usize) {
        self.older_successes.forget_before(position);
        self.incomplete_runs.forget_before(position);
    }

    /// Returns the index among the recent successes from which the peaks are at another level.
    fn start_of_change(&self) -> Option<usize> {
        let start = self.start_of_newest_jobs()?;
        if start < CHANGE_MIN_EARLIER_RUNS {
            return None;
        }
        let earlier = self.recent_successes.range(..start);
        let newest = self.recent_successes.range(start..);
        let lowest_new = newest.clone().map(|sample| sample.peak).min()?;
        let highest_new = newest.clone().map(|sample| sample.peak).max()?;
        let near_low = lowest_new.scaled(1.0 / CHANGE_FACTOR);
        let near_high = highest_new.scaled(CHANGE_FACTOR);

        let are_under_a_tenth = |is_near: &dyn Fn(&&Sample) -> bool| {
            earlier
                .clone()
                .filter(is_near)
                .nth(start.div_ceil(10) - 1)
                .is_none()
        };
        let has_risen = are_under_a_tenth(&|old| old.peak >= near_low);
        let has_fallen = are_under_a_tenth(&|old| old.peak <= near_high);
        if !has_risen && !has_fallen {
            return None;
        }
        // If the inputs have changed too, the program has not, and the old inputs may come back.
        let largest_old_input = earlier.filter_map(|sample| sample.input).max();
        let largest_new_input = newest.filter_map(|sample| sample.input).max();
        match (largest_old_input, largest_new_input) {
            (Some(old), Some(new)) if old.max(new) > old.min(new).scaled(CHANGE_FACTOR) => None,
            _ => Some(start),
        }
    }

    /// Returns where the shortest stretch of newest successes starts that has enough runs and
    /// enough jobs to show a change.
    fn start_of_newest_jobs(&self) -> Option<usize> {
        let mut jobs = BTreeSet::new();
        for (index, sample) in self.recent_successes.iter().enumerate().rev() {
            if jobs.len() < CHANGE_MIN_JOBS {
                jobs.insert(sample.job);
            }
            let runs = self.recent_successes.len() - index;
            let starts_job = index == 0 || self.recent_successes[index - 1].job != sample.job;
            if runs >= CHANGE_MIN_RUNS && jobs.len() == CHANGE_MIN_JOBS && starts_job {
                return Some(index);
            }
        }
        None
    }
}
