//! Takes one command from its start to its profile.

use std::{
    ffi::{OsStr, OsString},
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitStatus,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use snugfit_proto::{Bytes, Profile, Source};

use super::{
    cpu_limit::CpuLimit,
    launch::{BlockedSignals, Child, StartError, Streams},
    sampler::CommandSampler,
};
use crate::{
    kernel::{Kernel, cgroup::CgroupError, exits::shell_exit_code, machine},
    log,
    measure::{
        CgroupSampler, DiskSampler, Ending, GpuMonitor, GpuRecorder, InheritedLimits, Measurement,
        Probe, timestamp_now,
    },
    platform::{StepFinder, Task},
    upload::{CheckpointSchedule, Report, Uploader},
};

// `run` uses the same exit codes as `env`, which keep its own failures apart from the command's.
pub(crate) const EXIT_AGENT_FAILED: u8 = 125;
const EXIT_CANNOT_START: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

/// Where to take memory readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum MethodChoice {
    /// A cgroup where one can be had, otherwise the process tree
    #[default]
    Auto,
    /// A cgroup, or fail without running the command
    Cgroup,
    /// The process tree, which needs no privileges
    Proc,
}

/// A command to run and measure.
pub struct Run<'a> {
    pub program: &'a OsStr,
    pub arguments: &'a [OsString],
    pub task: Task,
    /// The size of the command's input, which is recorded in the profile.
    pub input: Option<Bytes>,
    pub method: MethodChoice,
    pub streams: Streams,
}

/// A command that has ended. Signals stay blocked for as long as this value lives, so that a late
/// signal cannot kill the caller before it has saved the profile.
pub struct Finished {
    pub status: ExitStatus,
    /// The command's profile, or `None` if measuring broke down.
    pub profile: Option<Profile>,
    /// Whether the command left processes running, whose further use is not in the profile.
    pub left_processes_running: bool,
    _signals: BlockedSignals,
}

/// The reason why a command did not run.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot run {0:?}: {1}")]
    Start(OsString, io::Error),
    #[error("cannot measure with a cgroup: {0}; --method auto falls back to /proc")]
    NoCgroup(String),
    #[error("cannot supervise the command: {0}")]
    Supervision(#[from] io::Error),
}

impl RunError {
    fn from_cgroup_error(error: CgroupError) -> Self {
        Self::NoCgroup(error.to_string())
    }

    pub(super) fn exit_code(&self) -> u8 {
        match self {
            Self::Start(_, error) if error.kind() == io::ErrorKind::NotFound => EXIT_NOT_FOUND,
            Self::Start(..) => EXIT_CANNOT_START,
            Self::NoCgroup(_) | Self::Supervision(_) => EXIT_AGENT_FAILED,
        }
    }
}

impl Run<'_> {
    /// Runs the command, and returns when it has ended. The caller must be the main thread, and
    /// must have no other child that it intends to wait for.
    pub fn measure(self) -> Result<Finished, RunError> {
        self.measure_with(&Kernel::host(), None)
    }

    /// Does the same as [`Self::measure`], and submits checkpoints to `uploader` meanwhile.
    pub(super) fn measure_with(
        self,
        kernel: &Kernel,
        mut uploader: Option<&mut Uploader>,
    ) -> Result<Finished, RunError> {
        let signals = BlockedSignals::new()?;
        let limits = InheritedLimits::for_child(kernel);
        let started_at = timestamp_now();
        let cgroup = self
            .choose_cgroup(&limits)
            .map_err(RunError::from_cgroup_error)?;
        // The GPUs' tool starts after the choice of a cgroup, which it would disturb, and before the
        // command, so that it does not count as one of the task's processes.
        let gpu = GpuMonitor::shared(kernel).map(|monitor| GpuRecorder::new(kernel, monitor));
        let disk = DiskSampler::for_child(kernel);
        let (mut child, cgroup) = self.start(kernel, &signals, cgroup)?;
        let steps = StepFinder::for_task(kernel, &self.task);
        let sampler = CommandSampler::new(
            child.started(),
            Probe::new(limits, cgroup, disk),
            steps,
            CpuLimit::find(kernel),
            gpu,
        );
        let mut checkpoints = CheckpointSchedule::default();
        let (status, measurement) = sample_until_exit(&mut child, sampler, |sampler| {
            if let Some(uploader) = &mut uploader
                && !sampler.has_gaps()
                && let Some(revision) =
                    checkpoints.take_due(sampler.age(), sampler.highest_sample())
            {
                let profile = self.profile(started_at, None, sampler.measurement(Instant::now()));
                uploader.submit(vec![Report::Checkpoint(Profile {
                    revision,
                    ..profile
                })]);
            }
        })?;
        let left_processes_running = child.has_orphans();
        drop(child);
        let profile = measurement.map(|measurement| {
            self.profile(started_at, Some(status), measurement)
                .as_read_at(timestamp_now())
        });
        Ok(Finished {
            status,
            profile,
            left_processes_running,
            _signals: signals,
        })
    }

    fn choose_cgroup(
        &self,
        limits: &InheritedLimits,
    ) -> Result<Option<CgroupSampler>, CgroupError> {
        match self.method {
            MethodChoice::Proc => Ok(None),
            // A cgroup of the agent's would not contain the job's steps, and the agent must not
            // change the scheduler's cgroup.
            MethodChoice::Auto if self.task.has_separate_steps() => Ok(None),
            MethodChoice::Auto => Ok(CgroupSampler::for_child(limits).ok()),
            MethodChoice::Cgroup => CgroupSampler::for_child(limits).map(Some),
        }
    }

    fn start<'s>(
        &self,
        kernel: &Kernel,
        signals: &'s BlockedSignals,
        mut cgroup: Option<CgroupSampler>,
    ) -> Result<(Child<'s>, Option<CgroupSampler>), RunError> {
        loop {
            let join_file = cgroup.as_ref().and_then(CgroupSampler::join_file);
            let started = Child::start(
                kernel,
                self.program,
                self.arguments,
                &self.streams,
                join_file,
                signals,
            );
            match started {
                Ok(child) => return Ok((child, cgroup)),
                // The cgroup may have caused the failure, if only by using up file descriptors, so
                // the command is tried again without it.
                Err(_) if cgroup.is_some() && self.method == MethodChoice::Auto => cgroup = None,
                Err(StartError::Exec(error)) => {
                    return Err(RunError::Start(self.program.into(), error));
                }
                Err(StartError::CgroupRefused) => {
                    return Err(RunError::from_cgroup_error(CgroupError::JoinRefused));
                }
            }
        }
    }

    /// Returns the command's profile. `status` is `None` while the command is still running.
    fn profile(
        &self,
        started_at: Timestamp,
        status: Option<ExitStatus>,
        measurement: Measurement,
    ) -> Profile {
        let ending = Ending {
            has_ended: status.is_some(),
            exit_code: status.map(shell_exit_code),
            may_have_been_stopped: self.task.is_stopped_by_platform(),
            polled_limit: self.task.polled_limit(),
            ..Ending::default()
        };
        let base = Profile {
            source: Source::Run,
            revision: 1,
            updated_at: timestamp_now(),
            started_at,
            input: self.input,
            machine: machine::describe(),
            ..self.task.blank_profile()
        };
        measurement.into_profile(base, ending)
    }
}

/// Samples the command until it ends. A panic while measuring loses the measurement, but the
/// command keeps running and its status is still returned.
fn sample_until_exit(
    child: &mut Child<'_>,
    mut sampler: CommandSampler,
    mut after_sample: impl FnMut(&mut CommandSampler),
) -> io::Result<(ExitStatus, Option<Measurement>)> {
    let measured = catch_unwind(AssertUnwindSafe(|| {
        loop {
            let has_child_changed = child.relay_signals(sampler.until_next_sample())?;
            // A child that has exited is sampled at once, because reaping removes it from /proc.
            if has_child_changed || sampler.until_next_sample().is_zero() {
                sampler.sample_if_affordable(child.unrelated_children());
                if sampler.is_short_of_cpu_time() {
                    Child::stop_adopting_orphans();
                }
            }
            if let Some(status) = child.reap(|usage| sampler.add_reaped(usage))? {
                return Ok((status, Some(sampler.finish(child.unrelated_children()))));
            }
            after_sample(&mut sampler);
        }
    }));
    if let Ok(result) = measured {
        return result;
    }
    log::warn("measuring broke down; the command goes on, and will have no profile");
    loop {
        if let Some(status) = child.reap(drop)? {
            return Ok((status, None));
        }
        child.relay_signals(Duration::from_secs(1))?;
    }
}
