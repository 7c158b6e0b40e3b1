//! What runs have shown about a memory limit that was too low.

use snugfit_proto::{Bytes, Outcome, Profile};

use super::Squeeze;

/// This many failures with no other sign of a cause show that the lower limit is to blame.
const FAILURES_TO_CONFIRM: u32 = 2;
/// A task whose peak is this many times that of the runs under some limit is not like those runs.
const OUTGROWN_FACTOR: u32 = 2;

/// What went wrong in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarmKind {
    Killed,
    Squeezed(Squeeze),
    /// The run failed, timed out or was lost, and nothing shows whether memory was the cause.
    Failed,
}

impl HarmKind {
    /// Returns what went wrong in a run. One that was preempted, is still running or ended in an
    /// unknown way says nothing about its size.
    pub(crate) fn in_run(run: &Profile) -> Option<Self> {
        if run.ran_out_of_memory() {
            return Some(Self::Killed);
        }
        if let Some(squeeze) = Squeeze::in_run(run) {
            return Some(Self::Squeezed(squeeze));
        }
        match run.outcome {
            Outcome::Failed | Outcome::TimedOut | Outcome::Lost => Some(Self::Failed),
            _ => None,
        }
    }
}

/// Runs went wrong under a lower memory limit than any successful run has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Harm {
    /// The highest limit under which that happened.
    pub limit: Bytes,
    /// The clearest sign among those runs.
    pub kind: HarmKind,
    pub runs: u32,
    /// The limit of the newest run that went well, or `None` if that run had no limit.
    pub last_good_limit: Option<Bytes>,
    /// Whether a run has gone well under a higher limit since.
    pub has_recovered: bool,
}

impl Harm {
    /// Returns whether the limit is known to be the cause. One failure alone may have had any
    /// cause.
    pub fn is_confirmed(&self) -> bool {
        self.kind != HarmKind::Failed || self.runs >= FAILURES_TO_CONFIRM
    }

    /// Returns the size to go back to. If the good runs had no limit, the harmful one is doubled.
    pub fn way_back(&self) -> Bytes {
        self.last_good_limit.unwrap_or(self.limit * 2)
    }
}

/// How the tasks of one job have ended under one limit.
///
/// A job is judged as a whole, because the success of its smallest task proves nothing about the
/// others.
#[derive(Clone, Copy, Default)]
pub(crate) struct JobOutcome {
    good_runs: u32,
    bad_runs: u32,
    /// The clearest sign among the bad runs.
    kind: Option<HarmKind>,
}

impl JobOutcome {
    /// Adds a run that came to `harm`, or that went well if there was none.
    pub(crate) fn add(&mut self, harm: Option<HarmKind>) {
        let Some(kind) = harm else {
            self.good_runs += 1;
            return;
        };
        self.bad_runs += 1;
        if self.kind.is_none() || kind != HarmKind::Failed {
            self.kind = Some(kind);
        }
    }

    /// Returns the job's harm. One sign of a lack of memory is enough for that, but failures with no
    /// such sign have to outnumber the successes.
    pub(crate) fn harm(self) -> Option<HarmKind> {
        self.kind
            .filter(|&kind| kind != HarmKind::Failed || self.bad_runs > self.good_runs)
    }
}

/// Follows a workload's runs, oldest first, and remembers harm until a success disproves it.
#[derive(Default)]
pub(super) struct HarmTracker {
    earlier_jobs: Lessons,
    /// More tasks of this job may follow, so it is not part of the lessons yet.
    newest_job: Option<Job>,
}

#[derive(Clone, Copy)]
struct Job {
    id: u64,
    limit: Option<Bytes>,
    outcome: JobOutcome,
    highest_good_peak: Option<Bytes>,
}

impl HarmTracker {
    pub(super) fn harm(&self) -> Option<Harm> {
        let mut lessons = self.earlier_jobs;
        if let Some(job) = self.newest_job {
            lessons.add(job);
        }
        lessons.harm
    }

    /// Adds a run of the job `id` that came to `harm`, or that went well if there was none.
    pub(super) fn add(
        &mut self,
        id: u64,
        limit: Option<Bytes>,
        peak: Option<Bytes>,
        harm: Option<HarmKind>,
    ) {
        if let Some(job) = self
            .newest_job
            .take_if(|job| (job.id, job.limit) != (id, limit))
        {
            self.earlier_jobs.add(job);
        }
        let job = self.newest_job.get_or_insert(Job {
            id,
            limit,
            outcome: JobOutcome::default(),
            highest_good_peak: None,
        });
        job.outcome.add(harm);
        if harm.is_none() {
            job.highest_good_peak = job.highest_good_peak.max(peak);
        }
    }
}

/// What some jobs have shown about the limits that work.
#[derive(Clone, Copy, Default)]
struct Lessons {
    has_good_run: bool,
    lowest_good: Option<GoodLimit>,
    last_good_limit: Option<Bytes>,
    harm: Option<Harm>,
}

/// A limit under which runs went well, with the highest peak among them.
#[derive(Clone, Copy)]
struct GoodLimit {
    limit: Bytes,
    peak: Option<Bytes>,
}

impl GoodLimit {
    /// A limit that was enough for a small test says nothing about a much larger task.
    fn is_outgrown_by(self, peak: Bytes) -> bool {
        peak > self.limit
            || self
                .peak
                .is_some_and(|known| peak > known * OUTGROWN_FACTOR)
    }
}

impl Lessons {
    fn add(&mut self, job: Job) {
        match (job.outcome.harm(), job.limit) {
            (Some(kind), Some(limit)) if self.is_below_every_success(limit) => {
                self.add_harm(limit, kind, job.outcome.bad_runs);
            }
            _ if job.outcome.good_runs > 0 => self.add_success(job.limit, job.highest_good_peak),
            _ => {}
        }
    }

    fn is_below_every_success(&self, limit: Bytes) -> bool {
        self.has_good_run && self.lowest_good.is_none_or(|lowest| limit < lowest.limit)
    }

    fn add_success(&mut self, limit: Option<Bytes>, peak: Option<Bytes>) {
        self.has_good_run = true;
        self.last_good_limit = limit.or(self.last_good_limit);
        self.lowest_good = match (self.lowest_good, limit) {
            (Some(lowest), Some(limit)) if limit == lowest.limit => Some(GoodLimit {
                limit,
                peak: peak.max(lowest.peak),
            }),
            (Some(lowest), _)
                if limit.is_none_or(|limit| limit > lowest.limit)
                    && !peak.is_some_and(|peak| lowest.is_outgrown_by(peak)) =>
            {
                Some(lowest)
            }
            _ => limit.map(|limit| GoodLimit { limit, peak }),
        };

        let Some(harm) = &mut self.harm else { return };
        if limit.is_some_and(|limit| limit <= harm.limit) {
            self.harm = None;
        } else {
            harm.has_recovered = true;
            harm.last_good_limit = limit.or(harm.last_good_limit);
        }
    }

    fn add_harm(&mut self, limit: Bytes, kind: HarmKind, runs: u32) {
        let harm = self.harm.get_or_insert(Harm {
            limit,
            kind,
            runs: 0,
            last_good_limit: self.last_good_limit,
            has_recovered: false,
        });
        harm.limit = harm.limit.max(limit);
        harm.runs += runs;
        harm.has_recovered = false;
        if kind != HarmKind::Failed {
            harm.kind = kind;
        }
    }
}
