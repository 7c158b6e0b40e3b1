//! One command, from its start to its profile.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::ExitStatusExt,
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitStatus,
    time::Duration,
};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use snugfit_proto::{Bytes, Outcome, Profile, Source};

use crate::{
    MethodChoice, Streams, Task,
    cadence::Cadence,
    cluster::Mark,
    courier::Courier,
    discover::Steps,
    launch::{Child, HeldSignals, StartError, shell_code},
    measure::{self, Cgroup, Measurement, Meter, Surroundings},
    warn,
};

/// A command to run and measure.
pub struct Run<'a> {
    pub program: &'a OsStr,
    pub arguments: &'a [OsString],
    pub task: Task,
    pub input: Option<Bytes>,
    pub method: MethodChoice,
    pub streams: Streams,
}

/// Signals stay blocked for as long as this lives, so that a late one cannot cost the profile.
pub struct Finished {
    pub status: ExitStatus,
    /// `None` if measuring broke down.
    pub profile: Option<Profile>,
    /// What they go on to use is not in the profile.
    pub left_processes_running: bool,
    _signals: HeldSignals,
}

/// The command did not run.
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
    /// As `env` would give it.
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Start(_, error) if error.kind() == io::ErrorKind::NotFound => 127,
            Self::Start(..) => 126,
            Self::NoCgroup(_) | Self::Supervision(_) => 125,
        }
    }
}

impl Run<'_> {
    /// Returns when the command does. Call it on the main thread, with no other child to wait for.
    pub fn measure(self) -> Result<Finished, RunError> {
        self.measure_with(None)
    }

    pub(crate) fn measure_with(
        self,
        mut courier: Option<&mut Courier>,
    ) -> Result<Finished, RunError> {
        let signals = HeldSignals::hold()?;
        let surroundings = Surroundings::observe();
        let started_at = now();
        let (mut child, cgroup) = self.start(&signals, &surroundings)?;
        let meter = Meter::start(
            child.started(),
            surroundings,
            cgroup,
            self.slurm_job().map(Steps::of),
        );
        let mut cadence = Cadence::default();
        let (status, measurement) = follow(&mut child, meter, |meter| {
            let due = courier.as_mut().and_then(|courier| {
                Some((cadence.claim(meter.age(), meter.highest_sample())?, courier))
            });
            if let Some((revision, courier)) = due {
                courier.post_checkpoint(Profile {
                    revision,
                    ..self.profile(started_at, None, meter.so_far())
                });
            }
        })?;
        let left_processes_running = child.has_orphans();
        drop(child);
        let profile = measurement.map(|measured| {
            self.profile(started_at, Some(status), measured)
                .as_read_at(now())
        });
        Ok(Finished {
            status,
            profile,
            left_processes_running,
            _signals: signals,
        })
    }

    fn slurm_job(&self) -> Option<Mark> {
        self.task
            .cluster_mark()
            .filter(|mark| matches!(mark, Mark::SlurmJob(_)))
    }

    fn start<'s>(
        &self,
        signals: &'s HeldSignals,
        surroundings: &Surroundings,
    ) -> Result<(Child<'s>, Option<Cgroup>), RunError> {
        let mut cgroup = match self.method {
            MethodChoice::Proc => None,
            // A cgroup of our own would miss the job's steps, and Slurm's is not ours to change.
            MethodChoice::Auto if self.slurm_job().is_some() => None,
            MethodChoice::Auto => surroundings.cgroup_for_task().ok(),
            MethodChoice::Cgroup => Some(
                surroundings
                    .cgroup_for_task()
                    .map_err(|why| RunError::NoCgroup(format!("{why:#}")))?,
            ),
        };
        loop {
            let entrance = cgroup.as_ref().and_then(Cgroup::entrance);
            match Child::start(
                self.program,
                self.arguments,
                &self.streams,
                entrance,
                signals,
            ) {
                Ok(child) => return Ok((child, cgroup)),
                // The cgroup itself may be the trouble, if only by its open files.
                Err(_) if cgroup.is_some() && self.method == MethodChoice::Auto => cgroup = None,
                Err(StartError::Exec(why)) => {
                    return Err(RunError::Start(self.program.into(), why));
                }
                Err(StartError::CgroupRefused) => {
                    return Err(RunError::NoCgroup(
                        "the kernel refused to move the task".into(),
                    ));
                }
            }
        }
    }

    /// With no `status`, a checkpoint.
    fn profile(
        &self,
        started_at: Timestamp,
        status: Option<ExitStatus>,
        measured: Measurement,
    ) -> Profile {
        let was_killed = status.and_then(|status| status.signal()) == Some(Signal::SIGKILL as i32);
        let story = Profile {
            source: Source::Run,
            revision: 1,
            updated_at: now(),
            started_at,
            outcome: match status {
                None => Outcome::Running,
                Some(status) if status.success() => Outcome::Succeeded,
                Some(_) => Outcome::Failed,
            },
            exit_code: status.map(shell_code),
            input: self.input,
            machine: measure::machine(),
            ..self.task.blank_profile()
        };
        measured.complete(story, was_killed)
    }
}

/// Samples until the command ends. A fault in measuring costs the profile, never the command.
fn follow(
    child: &mut Child<'_>,
    mut meter: Meter,
    mut after_sample: impl FnMut(&mut Meter),
) -> io::Result<(ExitStatus, Option<Measurement>)> {
    let measured = catch_unwind(AssertUnwindSafe(|| {
        loop {
            // A child that has ended can be read until it is reaped.
            if child.relay_signals(meter.until_next_sample())?
                || meter.until_next_sample().is_zero()
            {
                meter.sample(child.outsiders());
            }
            if let Some(status) = child.reap(|usage| meter.add_reaped(usage))? {
                return Ok((status, Some(meter.finish(child.outsiders()))));
            }
            after_sample(&mut meter);
        }
    }));
    measured.unwrap_or_else(|_| {
        warn("measuring broke down; the command goes on, and will have no profile");
        loop {
            if let Some(status) = child.reap(|_| ())? {
                return Ok((status, None));
            }
            child.relay_signals(Duration::from_secs(1))?;
        }
    })
}

/// In whole milliseconds, as stores keep it.
pub(crate) fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}
