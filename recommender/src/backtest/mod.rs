//! Replays a history through the sizing that gives advice, and scores it beside other rules. Pure.

mod rules;

use std::{cmp::Reverse, collections::BinaryHeap};

use jiff::Timestamp;
use serde::Serialize;
use snugfit_proto::{Bytes, Profile, ShortName};

use self::rules::{PUBLISHED, Past};
use crate::sizing::{CPU_AS_MEMORY, Evidence, Goal, Measure, MemorySizing, Policy, Reading};

pub(crate) struct Task {
    pub(crate) id: Option<ShortName>,
    reading: Reading,
}

impl From<&Profile> for Task {
    fn from(run: &Profile) -> Self {
        let id = run.task_id.clone().or(run.job_id.clone());
        Self {
            id,
            reading: Measure::Need.reading(run, Bytes(0)),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Score {
    pub(crate) rule: &'static str,
    pub(crate) description: &'static str,
    pub(crate) tasks: u64,
    pub(crate) waste_gib_hours: f64,
    pub(crate) failed_first_attempts: u64,
}

impl Score {
    /// An attempt below the peak fails at its very end. After the last of `attempts` comes doubling.
    fn charge(&mut self, task: &Reading, peak: Bytes, attempts: impl IntoIterator<Item = Bytes>) {
        let (mut attempts, mut size, mut lost) = (attempts.into_iter(), Bytes(0), 0.0);
        while size < peak {
            if size > Bytes(0) {
                lost += size.gib() + f64::from(task.cpus) * CPU_AS_MEMORY.gib();
            }
            let wanted = attempts.find(|&next| next > size).unwrap_or(size * 2);
            size = Bytes::mib(wanted.whole_mib().max(1));
        }
        let gib = lost + (size - peak).gib();
        self.tasks += 1;
        self.waste_gib_hours += gib * f64::from(task.duration) / 3600.0;
        self.failed_first_attempts += u64::from(lost > 0.0);
    }
}

pub(crate) struct Backtest {
    policy: Policy,
    pub(crate) tasks: usize,
    pub(crate) ours: Score,
    /// It counts only if every scored task has one.
    pub(crate) request: Score,
    pub(crate) published: Vec<Score>,
}

impl Backtest {
    pub(crate) fn new(policy: Policy) -> Self {
        let score = |rule, description| Score {
            rule,
            description,
            ..Score::default()
        };
        Self {
            policy,
            tasks: 0,
            ours: score("snugfit", policy.name()),
            request: score("request", "what the tasks asked for"),
            published: PUBLISHED
                .iter()
                .map(|rule| score(rule.name, rule.description))
                .collect(),
        }
    }

    pub(crate) fn scores(&self) -> impl Iterator<Item = &Score> {
        let request = (self.request.tasks == self.ours.tasks).then_some(&self.request);
        [&self.ours]
            .into_iter()
            .chain(request)
            .chain(&self.published)
    }

    /// Takes one workload's tasks, and tells `decided` the attempts for each. A task sees those that
    /// had ended when it started or, if any start is missing, those above it.
    pub(crate) fn replay<E>(
        &mut self,
        mut tasks: Vec<Task>,
        mut decided: impl FnMut(&Task, &[Bytes]) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_timed = tasks
            .iter()
            .all(|task| task.reading.started_at != Timestamp::UNIX_EPOCH);
        if is_timed {
            tasks.sort_by_key(|task| task.reading.started_at);
        }
        self.tasks += tasks.len();
        let (mut evidence, mut past) = (Evidence::default(), Past::default());
        let mut running = BinaryHeap::<Reverse<(i128, usize)>>::new();
        for (index, task) in tasks.iter().enumerate() {
            let now = task.reading.started_at.as_nanosecond();
            while let Some(&Reverse((_, ended))) =
                running.peek().filter(|first| !is_timed || first.0.0 <= now)
            {
                running.pop();
                evidence.observe(&tasks[ended].reading);
                past.add(&tasks[ended].reading);
            }
            let goal = Goal {
                policy: self.policy,
                input: task.reading.input,
                ..Goal::default()
            };
            let attempts = advised(
                MemorySizing::of(&evidence, Measure::Need, goal, running.len()),
                task.reading.request,
            );
            decided(task, &attempts)?;
            self.score(&task.reading, attempts, &past);
            running.push(Reverse((
                now + i128::from(task.reading.duration.0) * 1_000_000,
                index,
            )));
        }
        Ok(())
    }

    /// Only a task whose true need is known can be scored, and only once there is a past.
    fn score(&mut self, task: &Reading, attempts: Vec<Bytes>, past: &Past) {
        let Some(peak) = task.peak.filter(|_| task.is_whole && !past.is_empty()) else {
            return;
        };
        self.ours.charge(task, peak, attempts);
        if let Some(request) = task.request {
            self.request.charge(task, peak, [request]);
        }
        for (score, rule) in self.published.iter_mut().zip(&PUBLISHED) {
            score.charge(
                task,
                peak,
                (rule.attempts)(past, task.input)
                    .into_iter()
                    .map(|size| Bytes(size.ceil() as u64)),
            );
        }
    }
}

/// As in advice, lower bounds alone do not lower a request.
fn advised(sizing: Option<MemorySizing>, request: Option<Bytes>) -> Vec<Bytes> {
    let Some(MemorySizing {
        mut attempts,
        target,
        ..
    }) = sizing
    else {
        return request.into_iter().collect();
    };
    if let Some(request) = request.filter(|&request| !target.may_lower && request > target.ample) {
        attempts.retain(|&size| size > request);
        attempts.insert(0, request);
    }
    attempts
}
