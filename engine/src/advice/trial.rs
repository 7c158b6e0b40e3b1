//! Judges a trial, and chooses the size of the next one. A trial is a run of a command under the
//! advised memory and CPUs, which is compared with a first run that had no such limits.

use snugfit_proto::{Bytes, MilliCpu, Millis, Outcome, Profile};

use crate::{
    resource::{Allocation, whole_mib},
    sizing::{Goal, Sizing, Squeeze},
};

/// One confirmation makes at most this many trials.
pub const MAX_TRIALS: u32 = 4;
/// Two runs of one command can differ in time by this factor through noise alone.
const NOISE_FACTOR: f64 = 1.3;
/// Short runs can differ by this much time, whatever their length.
const NOISE_TIME: Millis = Millis(1000);
/// A trial is stopped once it has taken this multiple of its predicted time.
const STOP_FACTOR: f64 = 4.0;
/// A trial gets this much further time before it is stopped, so that a short one survives a stall.
const STOP_GRACE: Millis = Millis(10_000);
/// Files that were evicted from the page cache are assumed to load at this many bytes a second.
const SLOW_DISK_RATE: f64 = (50 << 20) as f64;
/// A trial that its CPU quota held back for more than this share of its time may lack CPUs.
const NOTABLE_THROTTLING: f64 = 0.25;

/// What went wrong in a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialHarm {
    Killed,
    Squeezed(Squeeze),
    /// The trial was stopped because it reached its time limit.
    Stopped,
    Failed,
    /// The trial succeeded, but took clearly longer than noise and fewer CPUs explain.
    Slower,
}

impl TrialHarm {
    /// Returns whether the harm shows by itself that memory was short.
    pub fn is_due_to_memory(self) -> bool {
        matches!(self, Self::Killed | Self::Squeezed(_))
    }
}

/// The first run of a command, against which its trials are judged.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub run: Profile,
    /// The size of the files that are evicted from the page cache before a trial. The first run may
    /// have found them cached, so a trial is allowed the time to read them once.
    pub evicted: Bytes,
}

impl Baseline {
    /// Returns how long the first run is predicted to take on `cpus`.
    pub fn predicted_time(&self, cpus: MilliCpu) -> Millis {
        let cpus = cpus.max(MilliCpu(1));
        let sizing = Sizing::from_runs(std::slice::from_ref(&self.run), &[], Goal::default());
        let by_levels = sizing.slowest_time_on(cpus).unwrap_or(self.run.duration);
        let by_total_work = Millis::from(f64::from(self.run.cpu_time()) / f64::from(cpus));
        by_levels.max(by_total_work)
    }

    /// Returns the time after which a trial on `cpus` is stopped, because a program that thrashes
    /// may never end.
    pub fn time_limit(&self, cpus: MilliCpu) -> Millis {
        scaled(self.predicted_time(cpus), STOP_FACTOR) + self.time_to_load_files() + STOP_GRACE
    }

    /// Returns what went wrong in a trial on `cpus`, or `None` if the trial passed.
    pub fn judge(&self, trial: &Profile, cpus: MilliCpu) -> Option<TrialHarm> {
        if trial.ran_out_of_memory() {
            return Some(TrialHarm::Killed);
        }
        if let Some(squeeze) = Squeeze::in_run(trial) {
            return Some(TrialHarm::Squeezed(squeeze));
        }
        match trial.outcome {
            Outcome::Succeeded => self.is_slower(trial, cpus).then_some(TrialHarm::Slower),
            Outcome::TimedOut => Some(TrialHarm::Stopped),
            _ => Some(TrialHarm::Failed),
        }
    }

    /// Returns whether the machine of the first run has all of `size` to give.
    pub fn has_room_for(&self, size: Allocation) -> bool {
        self.available_memory()
            .is_none_or(|memory| size.memory <= memory)
            && self.available_cpus().is_none_or(|cpus| size.cpu <= cpus)
    }

    /// Returns the most memory that the first run could have used.
    pub fn available_memory(&self) -> Option<Bytes> {
        let total = self.run.machine.memory_total;
        match (self.run.allowance.limit_memory, total) {
            (Some(limit), Some(total)) => Some(limit.min(total)),
            (only, None) | (None, only) => only,
        }
    }

    /// Returns the most CPUs that the first run could have used.
    pub fn available_cpus(&self) -> Option<MilliCpu> {
        let all = self.run.machine.cpus.map(MilliCpu::cpus);
        self.run.allowance.limit_cpus.or(all)
    }

    /// Returns the size to try after `trial` came to `harm` under `size`.
    ///
    /// Harm does not say how much memory was missing, so the memory is doubled. If the user stated
    /// far less than the runs call for, it goes straight to that `estimate`. The CPUs are doubled
    /// too if the trial was slow while its quota held it back.
    pub fn next_size(
        &self,
        size: Allocation,
        trial: &Profile,
        harm: TrialHarm,
        estimate: Option<Bytes>,
    ) -> Allocation {
        let mut next = size;
        next.memory = whole_mib(size.memory * 2);
        if let Some(estimate) = estimate {
            next.memory = next.memory.max(estimate);
        }
        let was_throttled = trial
            .cpu
            .throttled
            .is_some_and(|time| time > scaled(trial.duration, NOTABLE_THROTTLING));
        if was_throttled && matches!(harm, TrialHarm::Slower | TrialHarm::Stopped) {
            next.cpu = size.cpu * 2;
            if let Some(available) = self.available_cpus() {
                next.cpu = next.cpu.min(available).max(size.cpu);
            }
        }
        next
    }

    fn is_slower(&self, trial: &Profile, cpus: MilliCpu) -> bool {
        let allowed = with_noise(self.predicted_time(cpus)) + self.time_to_load_files();
        if trial.duration <= allowed {
            return false;
        }
        // Waiting for CPUs that other programs hold is no fault of the size. That excuses only a
        // trial that did no more work, because extra work makes a program's own threads wait.
        let waited = trial.cpu.waited.unwrap_or_default();
        let waited_for_others = waited - trial.cpu.throttled.unwrap_or_default();
        let did_more_work = trial.cpu_time() > with_noise(self.run.cpu_time());
        did_more_work || trial.duration > allowed + waited_for_others
    }

    fn time_to_load_files(&self) -> Millis {
        Millis::from(self.evicted.0 as f64 / SLOW_DISK_RATE)
    }
}

fn with_noise(time: Millis) -> Millis {
    scaled(time, NOISE_FACTOR) + NOISE_TIME
}

fn scaled(time: Millis, factor: f64) -> Millis {
    Millis::from(f64::from(time) * factor)
}

#[cfg(test)]
mod tests {
    use snugfit_proto::{CpuLevel, Heap};

    use super::{TrialHarm::*, *};

    /// Returns a successful run on a machine with 8 GiB and 4 CPUs.
    fn run(seconds: u64, milli_cpus: u32) -> Profile {
        let (duration, cores) = (Millis(seconds * 1000), MilliCpu(milli_cpus));
        let mut run = Profile {
            outcome: Outcome::Succeeded,
            duration,
            ..Profile::default()
        };
        run.cpu.mean = Some(cores);
        run.cpu.levels = vec![CpuLevel { cores, duration }];
        run.machine.memory_total = Some(Bytes::mib(8192));
        run.machine.cpus = Some(4);
        run
    }

    fn altered(mut run: Profile, alter: impl Fn(&mut Profile)) -> Profile {
        alter(&mut run);
        run
    }

    /// Returns a first run that kept 2 CPUs busy for 100 seconds.
    fn baseline(evicted_mib: u64) -> Baseline {
        Baseline {
            run: run(100, 2000),
            evicted: Bytes::mib(evicted_mib),
        }
    }

    fn size(mib: u64, cpus: u32) -> Allocation {
        Allocation {
            memory: Bytes::mib(mib),
            cpu: MilliCpu::cpus(cpus),
        }
    }

    #[test]
    fn a_trial_is_judged_by_its_clearest_sign() {
        type Alteration = fn(&mut Profile);
        fn thrash(run: &mut Profile) {
            run.allowance.limit_memory = Some(Bytes::mib(100));
            run.memory.refaults = Some(Bytes::mib(5000));
        }
        let cases: [(Alteration, _); 7] = [
            (|_| {}, None),
            (|run| run.outcome = Outcome::Failed, Some(Failed)),
            (|run| run.outcome = Outcome::TimedOut, Some(Stopped)),
            (|run| run.oom_kills = Some(1), Some(Killed)),
            (thrash, Some(Squeezed(Squeeze::Thrashed))),
            (
                |run| {
                    thrash(run);
                    run.outcome = Outcome::TimedOut;
                },
                Some(Squeezed(Squeeze::Thrashed)),
            ),
            (
                |run| {
                    run.memory.heap = Some(Heap {
                        limit_percent: Some(25),
                        was_full: true,
                        ..Heap::default()
                    });
                },
                Some(Squeezed(Squeeze::HeapFull)),
            ),
        ];
        for (index, (alter, expected)) in cases.into_iter().enumerate() {
            let trial = altered(run(100, 2000), alter);
            let harm = baseline(0).judge(&trial, MilliCpu::cpus(2));
            assert_eq!(harm, expected, "case {index}");
        }
    }

    #[test]
    fn a_trial_is_slower_only_beyond_what_has_another_cause() {
        // The columns are the trial's CPUs, seconds, mean use, seconds waited and seconds
        // throttled, then the MiB evicted, and whether the trial counts as slower.
        let cases = [
            (2, 130, 1500, 0, 0, 0, false),
            (2, 135, 1500, 0, 0, 0, true),
            (1, 255, 800, 0, 0, 0, false),
            (1, 270, 800, 0, 0, 0, true),
            (2, 150, 1300, 0, 0, 1000, false),
            (2, 155, 1300, 0, 0, 1000, true),
            (2, 200, 1000, 100, 0, 0, false),
            (2, 200, 1000, 100, 100, 0, true),
            (2, 200, 2000, 100, 0, 0, true),
        ];
        for case @ (cpus, seconds, mean, waited, throttled, evicted, is_slower) in cases {
            let mut trial = run(seconds, mean);
            trial.cpu.waited = Some(Millis(waited * 1000));
            trial.cpu.throttled = Some(Millis(throttled * 1000));
            let harm = baseline(evicted).judge(&trial, MilliCpu::cpus(cpus));
            assert_eq!(harm, is_slower.then_some(Slower), "{case:?}");
        }
    }

    #[test]
    fn the_time_limit_allows_for_fewer_cpus_and_a_cold_cache() {
        for (cpus, evicted, seconds) in [(4, 0, 410), (2, 0, 410), (1, 0, 810), (2, 500, 420)] {
            let limit = baseline(evicted).time_limit(MilliCpu::cpus(cpus));
            assert_eq!(limit, Millis(seconds * 1000));
        }
    }

    #[test]
    fn the_next_size_has_more_memory_and_more_cpus_only_after_throttling() {
        let cases = [
            (size(500, 1), Killed, 0, None, size(1000, 1)),
            (size(500, 1), Killed, 90, Some(600), size(1000, 1)),
            (size(100, 1), Failed, 0, Some(600), size(600, 1)),
            (size(500, 1), Slower, 10, None, size(1000, 1)),
            (size(500, 1), Slower, 90, None, size(1000, 2)),
            (size(500, 3), Stopped, 90, None, size(1000, 4)),
        ];
        for case @ (tried, harm, throttled, estimate, expected) in cases {
            let mut trial = run(100, 1000);
            trial.cpu.throttled = Some(Millis(throttled * 1000));
            let next = baseline(0).next_size(tried, &trial, harm, estimate.map(Bytes::mib));
            assert_eq!(next, expected, "{case:?}");
        }
    }

    #[test]
    fn a_size_has_to_fit_the_machine_and_the_limits_of_the_first_run() {
        let mut baseline = baseline(0);
        assert!(baseline.has_room_for(size(8192, 4)));
        assert!(!baseline.has_room_for(size(8193, 4)));
        assert!(!baseline.has_room_for(size(8192, 5)));
        baseline.run.allowance.limit_memory = Some(Bytes::mib(1000));
        baseline.run.allowance.limit_cpus = Some(MilliCpu::cpus(2));
        assert!(baseline.has_room_for(size(1000, 2)));
        assert!(!baseline.has_room_for(size(1001, 2)));
        assert!(!baseline.has_room_for(size(1000, 3)));
    }
}
