//! The order in which a workload's tasks started and ended, and the advice that each would have got.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    num::NonZero,
    sync::{LazyLock, mpsc},
    thread,
};

use jiff::Timestamp;
use snugfit_proto::Bytes;

use super::Task;
use crate::{
    advice::memory_attempts,
    resource::Resources,
    sizing::{Goal, MemoryModel, Model, Policy},
};

/// The threads take turns to advise on this many tasks.
const BLOCK: usize = 1024;
/// Every thread has to feed its own model with all the runs, so more threads would gain little.
const MAX_THREADS: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub(super) struct Schedule {
    /// The indexes of the tasks, in the order in which they ended.
    ends: Vec<usize>,
    /// The number of tasks that had ended when each task started.
    ended_counts: Vec<usize>,
}

impl Schedule {
    /// Sorts the tasks by their start. If any lacks a start time, each is taken to have ended before
    /// the next one in the list started.
    pub(super) fn new(tasks: &mut [Task]) -> Self {
        let start = |task: &Task| task.observation.started_at;
        let is_dated = tasks
            .iter()
            .all(|task| start(task) != Timestamp::UNIX_EPOCH);
        if is_dated && !tasks.is_sorted_by_key(start) {
            tasks.sort_by_cached_key(start);
        }
        let (mut ends, mut ended_counts) = (Vec::new(), Vec::new());
        // Each running task is held as its end time in nanoseconds and its index, earliest end first.
        let mut running = BinaryHeap::<Reverse<(i128, usize)>>::new();
        for (index, task) in tasks.iter().enumerate() {
            let now = start(task).as_nanosecond();
            while let Some(&Reverse((end, ended))) = running.peek()
                && (end <= now || !is_dated)
            {
                running.pop();
                ends.push(ended);
            }
            ended_counts.push(ends.len());
            let duration = i128::from(task.observation.duration.0) * 1_000_000;
            running.push(Reverse((now + duration, index)));
        }
        Self { ends, ended_counts }
    }

    /// Returns the tasks that ended between the starts of the task before `index` and of that task.
    pub(super) fn ended_just_before(&self, index: usize) -> &[usize] {
        let earlier = index
            .checked_sub(1)
            .map_or(0, |last| self.ended_counts[last]);
        &self.ends[earlier..self.ended_counts[index]]
    }

    /// Gives the index and the advised attempts of each task to `take`, in order. Advice does not
    /// change what a past task did, so several threads can work it out.
    pub(super) fn advise<E>(
        &self,
        tasks: &[Task],
        policy: Policy,
        mut take: impl FnMut(usize, Vec<Bytes>) -> Result<(), E>,
    ) -> Result<(), E> {
        let blocks = tasks.len().div_ceil(BLOCK);
        let threads = blocks.min(*CORES).min(MAX_THREADS);
        thread::scope(|scope| {
            let mut queues = Vec::new();
            for turn in 0..threads {
                let (sender, queue) = mpsc::sync_channel(2);
                queues.push(queue);
                scope.spawn(move || {
                    let mut blocks = self.advised_blocks(tasks, policy, turn, threads);
                    blocks.try_for_each(|block| sender.send(block))
                });
            }
            let in_order = queues
                .iter()
                .cycle()
                .take(blocks)
                .flat_map(mpsc::Receiver::recv);
            let mut all_attempts = in_order.flatten().enumerate();
            all_attempts.try_for_each(|(index, attempts)| take(index, attempts))
        })
    }

    /// Returns the attempts of the tasks in block number `turn`, and in every `step`th block after it.
    fn advised_blocks(
        &self,
        tasks: &[Task],
        policy: Policy,
        turn: usize,
        step: usize,
    ) -> impl Iterator<Item = Vec<Vec<Bytes>>> {
        let mut model = MemoryModel::default();
        let mut observed = 0;
        let mut advise = move |index: usize| {
            let ended = self.ended_counts[index];
            for &earlier in &self.ends[observed..ended] {
                model.add(&tasks[earlier].observation);
            }
            observed = ended;
            let run = &tasks[index].observation;
            let goal = Goal {
                policy,
                input: run.input,
                running_tasks: index - ended,
                ..Goal::default()
            };
            advised_attempts(&model, &goal, run.request)
        };
        let starts = (turn * BLOCK..tasks.len()).step_by(step * BLOCK);
        starts.map(move |start| {
            (start..tasks.len().min(start + BLOCK))
                .map(&mut advise)
                .collect()
        })
    }
}

/// Returns the attempts that the advice gives a task. A task with no known request has to start at
/// some size, so it is taken to request the estimate, even if that is only a lower bound.
fn advised_attempts(model: &MemoryModel, goal: &Goal, request: Option<Bytes>) -> Vec<Bytes> {
    let sizing = model.estimate(goal, &Resources::default());
    let estimated = sizing
        .as_ref()
        .and_then(|sizing| sizing.estimate.recommended.bytes());
    memory_attempts(request.or(estimated), sizing.as_ref()).unwrap_or_default()
}
