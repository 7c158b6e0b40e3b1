//! What the trials have shown, and what that means for a unit's report and its edits.

use snugfit_engine::{
    advice::{Baseline, Overrides, TrialHarm},
    finding::{Code, Finding},
    resource::Allocation,
    sizing::Squeeze,
};
use snugfit_proto::{Bytes, MilliCpu, Millis, Profile};

use super::error::LimitError;
use crate::{pipeline::proposal::Proposal, platform::Rewrite};

/// The reason why a size was not tried.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error(
        "no limit on memory and CPUs can be set here (cgroup: {cgroup}; systemd-run: {systemd})"
    )]
    NoLimiter {
        cgroup: LimitError,
        systemd: LimitError,
    },
    #[error("the first run failed or was short of memory")]
    FirstRunFailed,
    #[error("the standard input is a pipe that held data, and it cannot be read again")]
    InputUsedUp,
    #[error("there is no advice with both memory and CPUs to try")]
    NoSize,
    #[error("no larger size can be advised for this job")]
    NoLargerSize,
    #[error("this machine gives a run less than {size}{}", describe_room(*.memory, *.cpus))]
    MachineTooSmall {
        size: Allocation,
        memory: Option<Bytes>,
        cpus: Option<MilliCpu>,
    },
    #[error("the trial under {0} could not be run: {1}")]
    TrialNotRun(Allocation, LimitError),
}

impl Obstacle {
    fn fix(&self) -> Option<&'static str> {
        match self {
            Self::NoLimiter { .. } => Some(
                "run it with the right to create cgroups, or in a login session to which systemd \
                 delegates the memory and cpu controllers",
            ),
            Self::InputUsedUp => Some("save the input, and redirect it from that file with <"),
            Self::MachineTooSmall { .. } => {
                Some("use a larger machine, or state a smaller size with --memory and --cpus")
            }
            _ => None,
        }
    }
}

fn describe_room(memory: Option<Bytes>, cpus: Option<MilliCpu>) -> String {
    match (memory, cpus) {
        (Some(memory), Some(cpu)) => format!(" (it has {})", Allocation { memory, cpu }),
        _ => String::new(),
    }
}

/// How a confirmation ended.
pub(super) enum Verdict {
    /// A trial passed under this size. The finding says how it compared with the first run.
    Passed(Allocation, Finding),
    /// The next size was not tried.
    Blocked(Obstacle),
    /// Every trial that was allowed came to harm.
    OutOfTrials,
}

/// The result of `--confirm` for one unit.
pub(in crate::pipeline) struct Confirmation {
    /// The overrides that lead to the last size that was tried.
    pub(in crate::pipeline) overrides: Overrides,
    /// One finding for each trial that came to harm.
    pub(super) harms: Vec<Finding>,
    pub(super) verdict: Verdict,
}

impl Confirmation {
    /// Adds the result to a proposal that was made with [`Self::overrides`], and takes back edits
    /// that the trials do not support. `stated` holds the overrides that the user gave.
    pub(in crate::pipeline) fn apply(self, proposal: &mut Proposal, stated: Overrides) {
        let report = &mut proposal.report;
        if self.overrides.resources != stated.resources {
            // The larger size comes from the trials, so the report must not call it the user's.
            report.overrides = stated;
            report
                .findings
                .retain(|finding| finding.code != Code::NoHeadroom);
        }
        match self.verdict {
            Verdict::Passed(size, mut finding) if proposal.size() == Some(size) => {
                if !self.harms.is_empty() {
                    finding.message += "; this larger size is therefore advised";
                }
                proposal.report.findings.push(finding);
            }
            Verdict::Passed(size, _) => {
                let message = format!(
                    "nothing is changed: a trial passed under {size}, but the files were edited \
                     meanwhile and lead to other advice"
                );
                withdraw(proposal, Finding::new(Code::NoSizePassed, message));
            }
            Verdict::Blocked(obstacle) if self.harms.is_empty() => {
                let mut finding = Finding::new(
                    Code::NotConfirmed,
                    format!("nothing was confirmed: {obstacle}"),
                );
                finding.fix = obstacle.fix().map(String::from);
                if matches!(obstacle, Obstacle::FirstRunFailed) && proposal.has_edits() {
                    finding.message += ", so nothing is edited";
                    proposal.rewrite.obstacle = Some(finding);
                } else {
                    proposal.report.findings.push(finding);
                }
            }
            Verdict::Blocked(obstacle) => {
                let message = format!("nothing is changed: no trial passed, and {obstacle}");
                withdraw(proposal, Finding::new(Code::NoSizePassed, message));
            }
            Verdict::OutOfTrials => {
                let count = self.harms.len();
                let message = format!("nothing is changed: none of the {count} trials passed");
                let fix = "check that the command can run twice in a row, or start from a larger \
                           size with --memory";
                withdraw(proposal, Finding::new(Code::NoSizePassed, message).fix(fix));
            }
        }
        proposal.report.findings.extend(self.harms);
    }
}

fn withdraw(proposal: &mut Proposal, reason: Finding) {
    proposal.rewrite = Rewrite::default();
    proposal.report.withdraw(reason);
}

pub(super) fn passed(size: Allocation, trial: &Profile, baseline: &Baseline) -> Finding {
    let times = compare_times(size, trial, baseline);
    Finding::new(
        Code::Confirmed,
        format!("the command succeeded under {size}, and {times}"),
    )
}

pub(super) fn harmed(
    size: Allocation,
    trial: &Profile,
    harm: TrialHarm,
    baseline: &Baseline,
) -> Finding {
    let event = match (harm, trial.exit_code) {
        (TrialHarm::Killed, _) => "was killed for memory".into(),
        (TrialHarm::Squeezed(Squeeze::Thrashed), _) => {
            "kept reading the same files from disk".into()
        }
        (TrialHarm::Squeezed(Squeeze::HeapFull), _) => "filled its heap".into(),
        (TrialHarm::Stopped, _) => format!(
            "was stopped after {}, where the first run took {}",
            trial.duration, baseline.run.duration
        ),
        (TrialHarm::Failed, Some(code)) => format!("failed with exit code {code}"),
        (TrialHarm::Failed, None) => "failed".into(),
        (TrialHarm::Slower, _) => compare_times(size, trial, baseline),
    };
    Finding::new(
        Code::TrialHarmed,
        format!("under {size}, the command {event}"),
    )
}

/// Describes a trial's run time beside that of the first run.
fn compare_times(size: Allocation, trial: &Profile, baseline: &Baseline) -> String {
    /// A predicted slow-down of less than this many percent is not worth a mention.
    const NOTABLE_PERCENT: f64 = 5.0;
    let first = baseline.run.duration.max(Millis(1));
    let percent_longer =
        |time: Millis| ((f64::from(time) / f64::from(first) - 1.0) * 100.0).round();
    let slowdown = percent_longer(trial.duration);
    let mut text = if slowdown > 0.0 {
        format!(
            "took {}, {slowdown}% slower than the first run's {first}",
            trial.duration
        )
    } else {
        format!(
            "took {}, no slower than the first run's {first}",
            trial.duration
        )
    };
    let predicted = percent_longer(baseline.predicted_time(size.cpu));
    if predicted >= NOTABLE_PERCENT {
        text += &format!(" (fewer CPUs were predicted to cost {predicted}%)");
    }
    text
}
