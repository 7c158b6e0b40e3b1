//! Finds the garbage-collected runtimes among a task's processes. Such a runtime may size its heap
//! from the memory limit, so its peak under one limit does not show what it needs under another.

mod jvm;
mod perf_data;
mod process;
mod readings;
mod settings;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, mem};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use self::process::RuntimeProcess;
pub(super) use self::readings::HeapReadings;
use super::{limits::InheritedLimits, tree::ProcessTree};

/// A process is first examined at this resident size, which every runtime passes as it starts.
const SIZEABLE: Bytes = Bytes::mib(24);

/// A process that is large enough to hold a runtime.
struct Candidate {
    /// The resident size at which the process is examined next, since it may load a runtime late.
    next_examination: Bytes,
    runtime: Option<RuntimeProcess>,
}

#[derive(Default)]
pub(super) struct HeapSampler {
    candidates: HashMap<Pid, Candidate>,
    ended: HeapReadings,
    /// The memory limit, or else the machine's memory, when the latest runtime was found.
    available: Option<Bytes>,
}

impl HeapSampler {
    /// Takes in a sample of the processes.
    pub(super) fn sample(&mut self, tree: &ProcessTree, limits: &InheritedLimits) {
        let mut departed = mem::take(&mut self.candidates);
        for member in tree.members() {
            let mut candidate = match departed.remove(&member.pid) {
                Some(candidate) => candidate,
                None if member.memory.rss >= SIZEABLE => Candidate {
                    next_examination: SIZEABLE,
                    runtime: None,
                },
                None => continue,
            };
            let known = candidate.runtime.as_ref();
            if member.memory.rss >= candidate.next_examination
                && known.is_none_or(RuntimeProcess::lacks_counters)
            {
                candidate.next_examination = member.memory.rss * 2;
                if let Some(mut runtime) = RuntimeProcess::recognise(tree.kernel(), member.pid) {
                    runtime.read_counters();
                    candidate.runtime = Some(runtime);
                    self.available = available_memory(limits).or(self.available);
                }
            }
            if let Some(runtime) = &mut candidate.runtime {
                runtime.record_need(member);
            }
            self.candidates.insert(member.pid, candidate);
        }
        for mut runtime in departed.into_values().filter_map(|gone| gone.runtime) {
            runtime.read_counters();
            self.ended = self.ended.join(runtime.readings(self.available));
        }
    }

    /// Reads the counters of every JVM, which costs more than [`Self::sample`].
    pub(super) fn read_counters(&mut self) {
        for candidate in self.candidates.values_mut() {
            if let Some(runtime) = &mut candidate.runtime {
                runtime.read_counters();
            }
        }
    }

    pub(super) fn readings(&self) -> HeapReadings {
        let mut readings = self.ended;
        for candidate in self.candidates.values() {
            if let Some(runtime) = &candidate.runtime {
                readings = readings.join(runtime.readings(self.available));
            }
        }
        readings
    }
}

fn available_memory(limits: &InheritedLimits) -> Option<Bytes> {
    match limits.allowance().limit_memory {
        Some(limit) => Some(limit),
        None => Some(limits.kernel().machine_memory()?.total),
    }
}
