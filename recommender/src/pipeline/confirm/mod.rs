//! `--confirm` runs the user's command again under the advised memory and CPUs. Such a run is
//! called a trial. The engine judges each trial, and `docs/explanation/confirming.md` describes the whole
//! procedure.

mod cache;
mod cgroup;
mod error;
mod interrupts;
mod outcome;
mod processes;
mod stdin;
mod supervisor;
mod worker;

use std::{ffi::OsString, os::unix::process::ExitStatusExt, time::Duration};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use snugfit_engine::{
    advice::{Baseline, MAX_TRIALS, Overrides, TrialHarm},
    resource::{Allocation, Resource},
    sizing::is_complete,
};
use snugfit_proto::{Bytes, Millis, Outcome, Profile, ProfileId, ShortName, Workload};

pub(crate) use self::worker::run_worker;
use self::{
    error::LimitError,
    outcome::{Confirmation, Obstacle, Verdict},
    stdin::Input,
    supervisor::{Limiter, Limits, Supervisor},
    worker::Reply,
};
use super::{error::Error, proposal::Proposal};
use crate::{history::History, terminal};

/// A command whose first run has ended, and whose trials are still to come.
pub(super) struct FirstRun<'a> {
    /// The means to run trials, or the reason why there can be none.
    trials: Result<Trials<'a>, Obstacle>,
}

struct Trials<'a> {
    command: &'a [OsString],
    history: &'a History,
    supervisor: Supervisor,
    limiter: Limiter,
    input: Input,
    baseline: Baseline,
}

impl<'a> FirstRun<'a> {
    /// Finds a way to set limits, says how often the command may run, runs it once without limits,
    /// and records that run.
    pub(super) fn measure(
        command: &'a [OsString],
        workload: Workload,
        history: &'a History,
    ) -> Result<Self, Error> {
        let mut supervisor = Supervisor::new(workload).map_err(Error::CannotSupervise)?;
        let input = Input::inspect().map_err(Error::CannotSupervise)?;
        let limiter = find_limiter(&mut supervisor);
        announce(&limiter, &input);

        let stdin = input.for_first_run().map_err(Error::CannotSupervise)?;
        let ending = supervisor
            .run(command, stdin, None)
            .map_err(|error| Error::CannotRunCommand(error.into()))?;
        let Some(Reply::Ended(Some(mut run))) = ending.reply else {
            return Err(Error::CannotRunCommand(ending.into_error().into()));
        };
        // All the runs have the same input, so they are recorded as attempts at one task.
        let job = format!("confirm-{}", run.started_at.as_millisecond());
        run.job_id = Some(ShortName::fit(&job));
        run.task_id = Some(ShortName::fit("0"));
        run.attempt = Some(0);
        history.record(&run)?;
        supervisor.used_files.add_arguments(&command[1..]);

        let trials = match limiter {
            _ if !is_complete(&run) => Err(Obstacle::FirstRunFailed),
            Err(obstacle) => Err(obstacle),
            Ok(_) if input.is_used_up() => Err(Obstacle::InputUsedUp),
            Ok(limiter) => Ok(Trials {
                command,
                history,
                supervisor,
                limiter,
                input,
                baseline: Baseline {
                    run: *run,
                    evicted: Bytes(0),
                },
            }),
        };
        Ok(Self { trials })
    }

    /// Tries the size that `propose` advises for the `stated` overrides, and then larger sizes
    /// until one passes. Every size comes from `propose`, so a trial has just what the job file
    /// would get.
    pub(super) fn confirm(
        self,
        stated: Overrides,
        propose: impl Fn(Overrides) -> Option<Proposal>,
    ) -> Result<Confirmation, Error> {
        let mut confirmation = Confirmation {
            overrides: stated,
            harms: Vec::new(),
            verdict: Verdict::OutOfTrials,
        };
        confirmation.verdict = match self.trials {
            Ok(mut trials) => {
                let mut unrecorded = Vec::new();
                let verdict = trials.search(&mut confirmation, &mut unrecorded, propose)?;
                // A search that was cut short has not ruled out memory as the cause.
                if let (Verdict::Blocked(_), Some(failure)) = (&verdict, unrecorded.first()) {
                    trials.history.record(failure)?;
                }
                verdict
            }
            Err(obstacle) => Verdict::Blocked(obstacle),
        };
        Ok(confirmation)
    }
}

impl Trials<'_> {
    /// Runs the trials. Each one that comes to harm adds a finding to `progress` and raises its
    /// overrides. The failures that have not been recorded are left in `unrecorded`.
    fn search(
        &mut self,
        progress: &mut Confirmation,
        unrecorded: &mut Vec<Profile>,
        propose: impl Fn(Overrides) -> Option<Proposal>,
    ) -> Result<Verdict, Error> {
        let mut harmful_memory = None;
        for number in 1..=MAX_TRIALS {
            let proposal = propose(progress.overrides);
            let size = match self.size_to_try(proposal.as_ref(), harmful_memory) {
                Ok(size) => size,
                Err(obstacle) => return Ok(Verdict::Blocked(obstacle)),
            };
            terminal::print_to_stderr(format_args!(
                "trial {number} of at most {MAX_TRIALS}, under {size}"
            ));
            let trial = match self.run(size, number) {
                Ok(trial) => trial,
                Err(error) => return Ok(Verdict::Blocked(Obstacle::TrialNotRun(size, error))),
            };
            let harm = self.baseline.judge(&trial, size.cpu);

            // A command that cannot run twice fails at every size, and the engine would answer
            // repeated failures with a large raise. So a failure with no sign of its cause is
            // recorded only once a later trial shows that the size matters.
            unrecorded.push(as_evidence(trial.clone(), harm));
            if harm.is_none_or(TrialHarm::is_due_to_memory) {
                for profile in unrecorded.drain(..) {
                    self.history.record(&profile)?;
                }
            }

            let Some(harm) = harm else {
                let finding = outcome::passed(size, &trial, &self.baseline);
                return Ok(Verdict::Passed(size, finding));
            };
            let finding = outcome::harmed(size, &trial, harm, &self.baseline);
            terminal::print_to_stderr(&finding.message);
            progress.harms.push(finding);
            harmful_memory = Some(size.memory);

            let estimate = proposal.as_ref().and_then(Proposal::estimated_memory);
            let next = self.baseline.next_size(size, &trial, harm, estimate);
            let raised = &mut progress.overrides.resources;
            raised.set(Resource::Memory, Some(next.memory.into()));
            if next.cpu != size.cpu {
                raised.set(Resource::Cpu, Some(next.cpu.into()));
            }
        }
        Ok(Verdict::OutOfTrials)
    }

    fn size_to_try(
        &self,
        proposal: Option<&Proposal>,
        harmful_memory: Option<Bytes>,
    ) -> Result<Allocation, Obstacle> {
        let size = match (proposal.and_then(Proposal::size), harmful_memory) {
            (Some(size), None) => size,
            (Some(size), Some(harmful)) if size.memory > harmful => size,
            (_, Some(_)) => return Err(Obstacle::NoLargerSize),
            (None, None) => return Err(Obstacle::NoSize),
        };
        if !self.baseline.has_room_for(size) {
            return Err(Obstacle::MachineTooSmall {
                size,
                memory: self.baseline.available_memory(),
                cpus: self.baseline.available_cpus(),
            });
        }
        Ok(size)
    }

    /// Runs the command once under `size`, and returns its profile. Trials are numbered from one.
    fn run(&mut self, size: Allocation, number: u32) -> Result<Profile, LimitError> {
        self.baseline.evicted = self.supervisor.used_files.evict();
        let limits = Limits {
            limiter: self.limiter,
            size,
            time: Duration::from_millis(self.baseline.time_limit(size.cpu).0),
        };
        let stdin = self.input.for_trial().map_err(LimitError::CannotStart)?;
        let started_at = Timestamp::now();
        let ending = self.supervisor.run(self.command, stdin, Some(limits))?;
        let was_worker_killed = ending
            .status
            .is_some_and(|status| status.signal() == Some(Signal::SIGKILL as i32));
        let mut trial = match ending.reply {
            Some(Reply::Ended(Some(profile))) => *profile,
            // The kernel may choose the worker as its victim, and nothing is measured then.
            None if was_worker_killed => self.unmeasured_kill(started_at, ending.duration.into()),
            _ => return Err(ending.into_error()),
        };
        if ending.was_stopped && trial.outcome != Outcome::Succeeded {
            trial.outcome = Outcome::TimedOut;
            // The engine would take the exit code of SIGKILL for a kill by a scheduler.
            trial.exit_code = None;
        }
        trial.allowance.limit_memory = Some(size.memory);
        trial.allowance.requested_memory = Some(size.memory);
        trial.job_id.clone_from(&self.baseline.run.job_id);
        trial.task_id.clone_from(&self.baseline.run.task_id);
        trial.attempt = Some(number);
        Ok(trial)
    }

    fn unmeasured_kill(&self, started_at: Timestamp, duration: Millis) -> Profile {
        let first = &self.baseline.run;
        Profile {
            id: ProfileId::unscheduled(),
            source: first.source,
            revision: 1,
            updated_at: Timestamp::now(),
            workload: first.workload.clone(),
            platform: first.platform.clone(),
            started_at,
            duration,
            outcome: Outcome::OutOfMemory,
            machine: first.machine.clone(),
            ..Profile::default()
        }
    }
}

/// Returns the profile to record for a trial. One that was too slow is recorded as timed out,
/// because the engine would take a success as proof that its limit is enough.
fn as_evidence(mut trial: Profile, harm: Option<TrialHarm>) -> Profile {
    if harm == Some(TrialHarm::Slower) {
        trial.outcome = Outcome::TimedOut;
    }
    trial.memory.peak_is_lower_bound |= trial.outcome != Outcome::Succeeded;
    trial
}

fn find_limiter(supervisor: &mut Supervisor) -> Result<Limiter, Obstacle> {
    let Err(cgroup) = supervisor.probe(Limiter::Cgroup) else {
        return Ok(Limiter::Cgroup);
    };
    let Err(systemd) = supervisor.probe(Limiter::SystemdScope) else {
        return Ok(Limiter::SystemdScope);
    };
    Err(Obstacle::NoLimiter { cgroup, systemd })
}

fn announce(limiter: &Result<Limiter, Obstacle>, input: &Input) {
    if let Err(obstacle) = limiter {
        terminal::print_to_stderr(format_args!(
            "warning: {obstacle}, so the command will run only once"
        ));
        return;
    }
    terminal::print_to_stderr(format_args!(
        "the command may run more than once, and at most {} times: first to be measured, and then \
         under the advised limits",
        MAX_TRIALS + 1
    ));
    if let Some(notice) = input.notice() {
        terminal::print_to_stderr(notice);
    }
}
