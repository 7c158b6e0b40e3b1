//! From a workload's runs to what one task should ask for. Pure: values in, values out.
//!
//! Sizing never sees the file's present request, so the same history always gives the same answer.

mod circumstances;
mod cpu;
mod measure;
mod memory;
#[cfg(test)]
mod tests;

use snugfit_proto::{Method, Millis, Outcome, Profile};

pub(crate) use self::{
    circumstances::Circumstances,
    cpu::{CpuSizing, MAX_SLOWDOWN},
    measure::Measure,
    memory::{MemorySizing, PAD},
};

/// What history says about one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target<T> {
    /// A request below this has to be raised.
    pub(crate) least: T,
    /// The request to write.
    pub(crate) ample: T,
    /// False if the task may need more than any run has shown.
    pub(crate) may_lower: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sizing {
    pub(crate) runs: usize,
    pub(crate) succeeded: usize,
    pub(crate) out_of_memory: usize,
    pub(crate) measured_without_cgroup: usize,
    pub(crate) longest: Millis,
    /// By the first measure that was asked for.
    pub(crate) memory: Option<MemorySizing>,
    pub(crate) other_memory: Vec<MemorySizing>,
    pub(crate) may_have_been_refused: bool,
    /// The newest run is running, or lost.
    pub(crate) ends_in_silence: bool,
    pub(crate) cpu: Option<CpuSizing>,
    pub(crate) circumstances: Circumstances,
}

impl Sizing {
    /// The `safe` policy, for platforms whose retry gets no more memory. `runs` are newest first.
    pub(crate) fn safe(runs: &[Profile], measures: &[Measure]) -> Self {
        let may_have_been_refused = measure::may_have_been_refused(runs, measures);
        let mut memory = measures
            .iter()
            .filter_map(|&measure| MemorySizing::from_runs(runs, measure))
            .map(|mut memory| {
                memory.target.may_lower &= !may_have_been_refused;
                memory
            });
        let mut cpu = CpuSizing::from_runs(runs);
        cpu.iter_mut().for_each(|cpu| cpu.target.may_lower &= !may_have_been_refused);
        let count = |wanted: fn(&Profile) -> bool| runs.iter().filter(|run| wanted(run)).count();
        Self {
            runs: runs.len(),
            succeeded: count(is_complete),
            out_of_memory: count(Profile::ran_out_of_memory),
            measured_without_cgroup: count(|run| run.method == Method::Proc),
            longest: runs.iter().map(|run| run.duration).max().unwrap_or_default(),
            memory: memory.next(),
            other_memory: memory.collect(),
            may_have_been_refused,
            ends_in_silence: runs
                .first()
                .is_some_and(|run| matches!(run.outcome, Outcome::Running | Outcome::Lost)),
            cpu,
            circumstances: Circumstances::of(runs),
        }
    }
}

/// Any other run was cut short, and may have gone on to need more.
pub(crate) fn is_complete(run: &Profile) -> bool {
    run.outcome == Outcome::Succeeded && !run.ran_out_of_memory() && !run.memory.peak_is_lower_bound
}
