//! The order in which a workload's tasks started and ended, and the advice that each would have
//! got.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    num::NonZero,
    sync::{Arc, LazyLock, mpsc},
    thread,
};

use jiff::Timestamp;
use snugfit_proto::{Bytes, Millis, RUNS_CONSIDERED};

use super::{Task, TaskAdvice};
use crate::{
    advice::memory_attempts,
    resource::Resources,
    sizing::{Fit, Goal, MemoryModel, Model, TimeModel},
};

/// The threads take turns to advise on this many tasks.
const BLOCK: usize = 1024;
/// Every thread has to feed its own model with all the runs, so more threads would gain little.
const MAX_THREADS: usize = 8;

/// In a history that is longer than advice considers, a fit is used for up to this many tasks. By
/// then it rests on hundreds of runs, of which only these few differ.
const TASKS_PER_FIT: usize = 32;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub(super) struct Schedule {
    /// The indexes of the tasks, in the order in which they ended.
    ends: Vec<usize>,
    /// The number of tasks that had ended when each task started.
    ended_counts: Vec<usize>,
    /// The time for which the oldest running task had run when each task started.
    longest_running: Vec<Millis>,
}

impl Schedule {
    /// Sorts the tasks by their start. If any lacks a start time, each is taken to have ended
    /// before the next one in the list started.
    pub(super) fn new(tasks: &mut [Task]) -> Self {
        let start = |task: &Task| task.observation.started_at;
        let is_dated = tasks
            .iter()
            .all(|task| start(task) != Timestamp::UNIX_EPOCH);
        if is_dated && !tasks.is_sorted_by_key(start) {
            tasks.sort_by_cached_key(start);
        }
        let (mut ends, mut ended_counts, mut longest_running) =
            (Vec::new(), Vec::new(), Vec::new());
        let (mut has_ended, mut oldest_running) = (vec![false; tasks.len()], 0);
        // Each running task is held as its end time in nanoseconds and its index, earliest end
        // first.
        let mut running = BinaryHeap::<Reverse<(i128, usize)>>::new();
        for (index, task) in tasks.iter().enumerate() {
            let now = start(task).as_nanosecond();
            while let Some(&Reverse((end, ended))) = running.peek()
                && (end <= now || !is_dated)
            {
                running.pop();
                ends.push(ended);
                has_ended[ended] = true;
            }
            while has_ended[oldest_running] {
                oldest_running += 1;
            }
            let age = start(task).duration_since(start(&tasks[oldest_running]));
            longest_running.push(Millis::from(age.as_secs_f64()));
            ended_counts.push(ends.len());
            let duration = i128::from(task.observation.duration.0) * 1_000_000;
            running.push(Reverse((now + duration, index)));
        }
        Self {
            ends,
            ended_counts,
            longest_running,
        }
    }

    /// Returns the tasks that ended between the starts of the task before `index` and of that task.
    pub(super) fn ended_just_before(&self, index: usize) -> &[usize] {
        let earlier = index
            .checked_sub(1)
            .map_or(0, |last| self.ended_counts[last]);
        &self.ends[earlier..self.ended_counts[index]]
    }

    /// Gives the index and the advice of each task to `take`, in order. Advice does not
    /// change what a past task did, so several threads can work it out.
    pub(super) fn advise<E>(
        &self,
        tasks: &[Task],
        goal: Goal,
        mut take: impl FnMut(usize, TaskAdvice) -> Result<(), E>,
    ) -> Result<(), E> {
        let blocks = tasks.len().div_ceil(BLOCK);
        let threads = blocks.min(*CORES).min(MAX_THREADS);
        thread::scope(|scope| {
            let mut queues = Vec::new();
            for turn in 0..threads {
                let (sender, queue) = mpsc::sync_channel(2);
                queues.push(queue);
                scope.spawn(move || {
                    let mut blocks = self.advised_blocks(tasks, goal, turn, threads);
                    blocks.try_for_each(|block| sender.send(block))
                });
            }
            let in_order = queues
                .iter()
                .cycle()
                .take(blocks)
                .flat_map(mpsc::Receiver::recv);
            let mut all_advice = in_order.flatten().enumerate();
            all_advice.try_for_each(|(index, advice)| take(index, advice))
        })
    }

    /// Returns the advice on the tasks in block number `turn`, and in every `step`th block after
    /// it.
    fn advised_blocks(
        &self,
        tasks: &[Task],
        goal: Goal,
        turn: usize,
        step: usize,
    ) -> impl Iterator<Item = Vec<TaskAdvice>> {
        let (mut memory, mut time) = (MemoryModel::default(), TimeModel::default());
        let mut observed = 0;
        let mut last_fit = None;
        let mut advise = move |index: usize| {
            let ended = self.ended_counts[index];
            for &earlier in &self.ends[observed..ended] {
                memory.add(&tasks[earlier].observation);
                time.add(&tasks[earlier].observation);
            }
            observed = ended;
            let task = &tasks[index];
            let goal = Goal {
                input: task.observation.input,
                running_tasks: index - ended,
                longest_running: self.longest_running[index],
                peers: task.peers,
                ..goal
            };
            let age = if ended > RUNS_CONSIDERED {
                index - index % TASKS_PER_FIT
            } else {
                ended
            };
            let state = (age, goal.input.is_some(), memory.landmarks());
            last_fit.take_if(|(fitted_in, _)| *fitted_in != state);
            let (_, fit) = last_fit.get_or_insert_with(|| (state, memory.fit(&goal)));
            advise_task(&memory, fit.clone(), &time, &goal, task.observation.request)
        };
        let starts = (turn * BLOCK..tasks.len()).step_by(step * BLOCK);
        starts.map(move |start| {
            (start..tasks.len().min(start + BLOCK))
                .map(&mut advise)
                .collect()
        })
    }
}

/// A task with no known request has to start at some size, so it is taken to request the estimate,
/// even if that is only a lower bound.
fn advise_task(
    memory: &MemoryModel,
    fit: Arc<Fit>,
    time: &TimeModel,
    goal: &Goal,
    request: Option<Bytes>,
) -> TaskAdvice {
    let sizing = memory.estimate_from(fit, goal);
    let estimated = sizing
        .as_ref()
        .and_then(|sizing| sizing.estimate.recommended.bytes());
    let attempts = memory_attempts(request.or(estimated), sizing.as_ref()).unwrap_or_default();
    let explanation = sizing
        .as_ref()
        .and_then(|sizing| sizing.explanation.memory());
    let risk = explanation.zip(attempts.first());
    let time = time.estimate(goal, &Resources::default());
    TaskAdvice {
        risk: risk.map(|(memory, &first)| memory.risk_at(first, goal).of_task),
        attempts,
        time_limit: time.and_then(|time| time.estimate.recommended.time()),
    }
}
