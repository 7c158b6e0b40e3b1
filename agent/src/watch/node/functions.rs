//! Records the peak of each function and actor class that a node's workers run.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, MemoryUse, Name, Outcome, PeakBasis, Profile};

use crate::{measure::ProcessUse, platform::Occupation};

/// A busy period keeps this many names, which are those with the highest peaks. Some libraries give
/// every task a name of its own.
const MAX_FUNCTIONS: usize = 32;
/// A function that was seen for less than this has had too few samples to show its peak.
const ENOUGH_TIME: Duration = Duration::from_secs(1);
/// A process counts towards a worker that is at most this many generations above it.
const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct FunctionPeaks {
    functions: BTreeMap<String, FunctionUse>,
    /// The function that each worker was running at the previous sample.
    previous: HashMap<Pid, String>,
}

#[derive(Clone, Copy, Default)]
struct FunctionUse {
    /// The most memory that one worker held, together with the processes that it had started.
    peak: Bytes,
    /// The time for which any worker had the function.
    time: Duration,
}

impl FunctionPeaks {
    pub(super) fn sample(
        &mut self,
        occupations: &[(Pid, Occupation)],
        processes: &[ProcessUse],
        elapsed: Duration,
    ) {
        let current: HashMap<Pid, String> = occupations
            .iter()
            .map(|(pid, occupation)| (*pid, occupation.name().into()))
            .collect();
        let parents: HashMap<Pid, Pid> = processes
            .iter()
            .map(|process| (process.pid, process.parent))
            .collect();
        let mut held = HashMap::<Pid, Bytes>::new();
        for process in processes {
            let size = process.memory + process.spike;
            if let Some(worker) = owning_worker(process.pid, &parents, &current) {
                let total = held.entry(worker).or_default();
                *total = *total + size;
            }
            // A spike may have come just before the worker finished its previous function.
            if process.spike > Bytes(0)
                && let Some(name) = self.previous.get(&process.pid)
                && let Some(function) = self.functions.get_mut(name)
            {
                function.peak = function.peak.max(size);
            }
        }
        let mut largest = BTreeMap::<&String, Bytes>::new();
        for (worker, size) in held {
            let peak = largest.entry(&current[&worker]).or_default();
            *peak = size.max(*peak);
        }
        for (name, size) in largest {
            let function = self.functions.entry(name.clone()).or_default();
            function.peak = function.peak.max(size);
            function.time += elapsed;
        }
        self.forget_smallest();
        self.previous = current;
    }

    fn forget_smallest(&mut self) {
        if self.functions.len() > MAX_FUNCTIONS {
            let mut functions = Vec::from_iter(std::mem::take(&mut self.functions));
            functions.sort_by_key(|(_, function)| std::cmp::Reverse(function.peak));
            self.functions = functions.into_iter().take(MAX_FUNCTIONS).collect();
        }
    }

    /// Returns a profile for each function, given the final profile of the busy period.
    pub(super) fn profiles(&self, period: &Profile) -> Vec<Profile> {
        // When a period has gone wrong, it is not known which function was to blame or was cut short.
        let is_whole = period.outcome == Outcome::Succeeded && !period.memory.peak_is_lower_bound;
        let profile = |(name, function): (&String, &FunctionUse)| Profile {
            id: Name::fit(&format!("{}/{name}", period.id)),
            workload: period.workload.for_function(name),
            source: period.source,
            revision: period.revision,
            platform: period.platform.clone(),
            started_at: period.started_at,
            updated_at: period.updated_at,
            duration: function.time.into(),
            outcome: if is_whole {
                Outcome::Succeeded
            } else {
                Outcome::Unknown
            },
            method: period.method,
            memory: MemoryUse {
                peak: Some(function.peak),
                peak_basis: PeakBasis::Need,
                peak_is_lower_bound: !is_whole || function.time < ENOUGH_TIME,
                peak_may_be_missed: period.memory.peak_may_be_missed,
                ..MemoryUse::default()
            },
            ..Profile::default()
        };
        self.functions.iter().map(profile).collect()
    }
}

/// Returns the topmost worker among a process and its ancestors. A fork keeps its parent's title, so
/// it looks like a worker itself.
fn owning_worker(
    mut pid: Pid,
    parents: &HashMap<Pid, Pid>,
    workers: &HashMap<Pid, String>,
) -> Option<Pid> {
    let mut owner = None;
    for _ in 0..MAX_DEPTH {
        if workers.contains_key(&pid) {
            owner = Some(pid);
        }
        match parents.get(&pid) {
            Some(&parent) => pid = parent,
            None => break,
        }
    }
    owner
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, memory: u64, spike: u64) -> ProcessUse {
        ProcessUse {
            pid: Pid::from_raw(pid),
            parent: Pid::from_raw(parent),
            memory: Bytes(memory),
            spike: Bytes(spike),
            cpu_time: Duration::ZERO,
        }
    }

    #[test]
    fn a_function_has_its_largest_worker_with_that_workers_children_and_last_spike() {
        let running = |pid, name: &str| (Pid::from_raw(pid), Occupation::Function(name.into()));
        let mut peaks = FunctionPeaks::default();
        peaks.sample(
            &[
                running(2, "f"),
                running(3, "f"),
                running(4, "f"),
                running(5, "g"),
            ],
            &[
                process(2, 1, 100, 0),
                process(3, 1, 80, 0),
                process(4, 3, 50, 0),
                process(5, 1, 10, 0),
            ],
            Duration::ZERO,
        );
        peaks.sample(
            &[],
            &[process(2, 1, 999, 0), process(5, 1, 10, 60)],
            Duration::ZERO,
        );
        let found: Vec<_> = peaks
            .functions
            .values()
            .map(|function| function.peak.0)
            .collect();
        assert_eq!(found, [130, 70]);
    }
}
