//! From a workload's runs to what one task should ask for. Pure: values in, values out.
//!
//! Sizing never sees the file's present request, so the same history always gives the same answer.

mod circumstances;
mod cpu;
mod evidence;
mod forecast;
mod input;
mod ladder;
mod measure;
mod memory;
#[cfg(test)]
mod tests;

use snugfit_proto::{Bytes, CpuLevel, Method, MilliCpu, Millis, Outcome, Profile};

pub(crate) use self::{
    circumstances::Circumstances,
    cpu::CpuSizing,
    evidence::Evidence,
    measure::{Measure, Reading},
    memory::{Confidence, MemorySizing, PAD},
};

/// Advice rests on this many of a workload's newest runs.
pub(crate) const RUNS_CONSIDERED: usize = 10_000;
/// One CPU costs about as much as this, at both clouds.
pub(crate) const CPU_AS_MEMORY: Bytes = Bytes::mib(7680);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Policy {
    /// One size, for platforms whose retry gets no more memory
    #[default]
    Safe,
    /// A series of attempts, for engines that retry with more
    Thrifty,
}

impl Policy {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Safe {
            "safe"
        } else {
            "thrifty"
        }
    }
}

/// What is being sized, and how.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) policy: Policy,
    /// Of each task of the next run.
    pub(crate) input: Option<Bytes>,
    /// In the job.
    pub(crate) tasks: u32,
    /// The share by which fewer CPUs may lengthen a task.
    pub(crate) max_slowdown: f64,
}

impl Default for Goal {
    fn default() -> Self {
        Self {
            policy: Policy::Safe,
            input: None,
            tasks: 1,
            max_slowdown: 0.05,
        }
    }
}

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
    pub(crate) goal: Goal,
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
    /// The highest need, whatever the measure.
    pub(crate) need: Bytes,
    pub(crate) has_inputs: bool,
    paces: Vec<cpu::Pace>,
    levels: Vec<CpuLevel>,
    pub(crate) circumstances: Circumstances,
}

impl Sizing {
    /// `runs` are newest first.
    pub(crate) fn of(runs: &[Profile], measures: &[Measure], goal: Goal) -> Self {
        let may_have_been_refused = measure::may_have_been_refused(runs, measures);
        let running = runs
            .iter()
            .filter(|run| run.outcome == Outcome::Running)
            .count();
        let mut memory = measures.iter().filter_map(|&measure| {
            let mut evidence = Evidence::default();
            measure
                .readings(runs)
                .iter()
                .rev()
                .for_each(|run| evidence.observe(run));
            let mut memory = MemorySizing::of(&evidence, measure, goal, running)?;
            memory.target.may_lower &= !may_have_been_refused;
            Some(memory)
        });
        let first = memory.next();
        let booked = first
            .as_ref()
            .map_or(Bytes(0), |memory| memory.target.ample);
        let levels = cpu::all_levels(runs);
        let mut cpu = CpuSizing::from_runs(runs, &levels, goal.max_slowdown, booked);
        cpu.iter_mut()
            .for_each(|cpu| cpu.target.may_lower &= !may_have_been_refused);
        let count = |wanted: fn(&Profile) -> bool| runs.iter().filter(|run| wanted(run)).count();
        Self {
            runs: runs.len(),
            succeeded: count(is_complete),
            out_of_memory: count(Profile::ran_out_of_memory),
            measured_without_cgroup: count(|run| run.method == Method::Proc),
            longest: runs
                .iter()
                .map(|run| run.duration)
                .max()
                .unwrap_or_default(),
            goal,
            memory: first,
            need: runs
                .iter()
                .filter_map(|run| run.memory.peak)
                .max()
                .unwrap_or_default(),
            has_inputs: runs.iter().any(|run| run.input.is_some()),
            paces: cpu::Pace::of_slowest(runs),
            levels,
            other_memory: memory.collect(),
            may_have_been_refused,
            ends_in_silence: runs
                .first()
                .is_some_and(|run| matches!(run.outcome, Outcome::Running | Outcome::Lost)),
            cpu,
            circumstances: Circumstances::of(runs),
        }
    }

    /// The share by which all the runs together are predicted to take longer.
    pub(crate) fn slowdown_on(&self, cpus: MilliCpu) -> Option<f64> {
        (self.cpu.is_some() && cpus > MilliCpu(0)).then(|| cpu::slowdown(&self.levels, cpus))
    }

    /// How long the slowest task is predicted to take, if that is longer than any has.
    pub(crate) fn slowed_to(&self, cpus: MilliCpu) -> Option<Millis> {
        self.paces
            .iter()
            .map(|pace| pace.duration_on(cpus))
            .max()
            .filter(|&time| time > self.longest)
    }
}

/// Whether the inputs explain most of how the peaks vary.
pub(crate) fn input_predicts_peak(runs: &[Profile]) -> bool {
    let pairs = runs
        .iter()
        .filter(|run| is_complete(run))
        .filter_map(|run| run.input.zip(run.memory.peak));
    input::explains(pairs)
}

/// Any other run was cut short, and may have gone on to need more.
pub(crate) fn is_complete(run: &Profile) -> bool {
    run.outcome == Outcome::Succeeded && !run.ran_out_of_memory() && !run.memory.peak_is_lower_bound
}
