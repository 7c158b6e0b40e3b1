//! How a task's run time depends on its CPUs.

use snugfit_proto::{CpuLevel, MilliCpu, Millis, Profile};

/// Returns the share by which time spent at these levels of CPU use would grow on `cpus`. Time at a
/// level above `cpus` stretches in proportion to the excess.
pub(super) fn slowdown(levels: &[CpuLevel], cpus: MilliCpu) -> f64 {
    let (mut time, mut added) = (0.0, 0.0);
    for level in levels {
        let stretch = f64::from(level.cores - cpus) / f64::from(cpus);
        time += f64::from(level.duration);
        added += f64::from(level.duration) * stretch;
    }
    if time > 0.0 { added / time } else { 0.0 }
}

/// The longest run of a workload and its busiest run. One of the two takes longest on fewer CPUs.
#[derive(Clone, Debug, Default)]
pub(super) struct SlowestRuns(Vec<RunTime>);

/// One run's duration, and the levels of CPU use at which that time was spent.
#[derive(Clone, Debug)]
struct RunTime {
    duration: Millis,
    levels: Vec<CpuLevel>,
}

impl SlowestRuns {
    pub(super) fn from_runs(runs: &[Profile]) -> Self {
        let longest = runs.iter().max_by_key(|run| run.duration);
        let busiest = runs.iter().max_by_key(|run| run.cpu_time());
        Self(
            longest
                .into_iter()
                .chain(busiest)
                .map(RunTime::from_run)
                .collect(),
        )
    }

    /// Returns how long the slower of the two runs would take on `cpus`.
    pub(super) fn duration_on(&self, cpus: MilliCpu) -> Option<Millis> {
        let cpus = cpus.max(MilliCpu(1));
        let duration =
            |run: &RunTime| f64::from(run.duration) * (1.0 + slowdown(&run.levels, cpus));
        self.0.iter().map(duration).map(Millis::from).max()
    }
}

impl RunTime {
    /// A run that recorded only its mean CPU use is taken to have used that much throughout.
    fn from_run(run: &Profile) -> Self {
        let duration = run.duration;
        let levels = match run.cpu.mean {
            Some(cores) if run.cpu.levels.is_empty() => vec![CpuLevel { cores, duration }],
            _ => run.cpu.levels.clone(),
        };
        Self { duration, levels }
    }
}
