//! The backtest. It replays a workload's runs through the code that gives advice, and scores the
//! result beside the rules of other tools.

mod peers;
mod ponder;
mod rules;
mod schedule;

use serde::Serialize;
use snugfit_proto::{Bytes, Millis, Profile, ShortName};

pub use self::peers::introduce_peers;
use self::{
    rules::{PUBLISHED, PastPeaks},
    schedule::Schedule,
};
use crate::{
    catalog::MEMORY_PRICED_AS_ONE_CPU,
    resource::Measure,
    sizing::{Goal, Observation, Peers},
};

/// One past task, reduced to what a replay needs, so that a million of them fit in memory.
pub struct Task {
    /// The id of the task, or that of its job if the job has only one task.
    pub id: Option<ShortName>,
    /// The task's position among all the tasks that were read.
    row: usize,
    observation: Observation,
    peers: Peers,
}

impl Task {
    pub fn new(run: &Profile, row: usize) -> Self {
        Self {
            id: run.task_id.clone().or(run.job_id.clone()),
            row,
            observation: Observation::from_run(run, Measure::Need, Bytes(0)),
            peers: Peers::default(),
        }
    }
}

/// What the advice would have given a task.
#[derive(Default)]
pub struct TaskAdvice {
    /// The memory of each attempt.
    pub attempts: Vec<Bytes>,
    /// The probability that the task needs more than its first attempt.
    pub risk: Option<f64>,
    pub time_limit: Option<Millis>,
}

/// How well one rule has sized the replayed tasks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Score {
    pub rule: &'static str,
    pub description: &'static str,
    pub tasks: u64,
    pub waste_gib_hours: f64,
    pub failed_first_attempts: u64,
}

impl Score {
    fn new(rule: &'static str, description: &'static str) -> Self {
        Self {
            rule,
            description,
            ..Self::default()
        }
    }

    /// Adds a task that needs `peak` and is given `attempts`. An attempt below the peak fails at
    /// its very end, and wastes its memory and its CPUs. After the last attempt, the size is
    /// doubled.
    fn add(&mut self, task: &Observation, peak: Bytes, attempts: impl IntoIterator<Item = Bytes>) {
        let mut attempts = attempts.into_iter();
        let granted = |size: Bytes| Bytes::mib(size.whole_mib().max(1));
        let mut size = granted(attempts.next().unwrap_or(Bytes::mib(1)));
        let mut failed_gib = 0.0;
        while size < peak {
            failed_gib += size.gib() + f64::from(task.cpus) * MEMORY_PRICED_AS_ONE_CPU.gib();
            size = granted(attempts.find(|&next| next > size).unwrap_or(size * 2));
        }
        let wasted_gib = failed_gib + (size - peak).gib();
        self.tasks += 1;
        self.waste_gib_hours += wasted_gib * f64::from(task.duration) / 3600.0;
        self.failed_first_attempts += u64::from(failed_gib > 0.0);
    }
}

pub struct Backtest {
    goal: Goal,
    /// The number of tasks that were replayed, including those that could not be scored.
    pub tasks: usize,
    /// The score of snugfit's own advice.
    pub ours: Score,
    /// The score of the tasks' own requests.
    pub request: Score,
    pub published: Vec<Score>,
}

impl Backtest {
    /// Prepares a replay with the policy, risk and calibration of `goal`.
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            tasks: 0,
            ours: Score::new("snugfit", goal.policy.name()),
            request: Score::new("request", "what the tasks asked for"),
            published: PUBLISHED
                .iter()
                .map(|rule| Score::new(rule.name, rule.description))
                .collect(),
        }
    }

    /// Iterates over the scores that can be compared. The tasks' own requests are among them only
    /// if every scored task had one.
    pub fn scores(&self) -> impl Iterator<Item = &Score> {
        let request = (self.request.tasks == self.ours.tasks).then_some(&self.request);
        [&self.ours]
            .into_iter()
            .chain(request)
            .chain(&self.published)
    }

    /// Replays the tasks of one workload, and gives each task's advice to `on_decision`.
    ///
    /// Each task is sized as a job of one, from the tasks that had ended when it started. If any
    /// task lacks a start time, each task is sized from those before it in `tasks`.
    pub fn replay<E>(
        &mut self,
        mut tasks: Vec<Task>,
        mut on_decision: impl FnMut(&Task, &TaskAdvice) -> Result<(), E>,
    ) -> Result<(), E> {
        let schedule = Schedule::new(&mut tasks);
        self.tasks += tasks.len();
        let mut past = PastPeaks::default();
        schedule.advise(&tasks, self.goal, |index, advice| {
            for &ended in schedule.ended_just_before(index) {
                past.add(&tasks[ended].observation);
            }
            on_decision(&tasks[index], &advice)?;
            self.score(&tasks[index].observation, advice.attempts, &past);
            Ok(())
        })
    }

    /// A task is scored only if its true need is known, and only once the other rules have a past
    /// success to work from.
    fn score(&mut self, task: &Observation, attempts: Vec<Bytes>, past: &PastPeaks) {
        let Some(peak) = task.peak else { return };
        if !task.is_complete || past.is_empty() {
            return;
        }
        self.ours.add(task, peak, attempts);
        if let Some(request) = task.request {
            self.request.add(task, peak, [request]);
        }
        for (score, rule) in self.published.iter_mut().zip(&PUBLISHED) {
            let attempts = (rule.attempts)(past, task.input);
            score.add(
                task,
                peak,
                attempts.into_iter().map(|size| Bytes(size.ceil() as u64)),
            );
        }
    }
}
