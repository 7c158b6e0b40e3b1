//! The findings that tell a user what a change has done, and how to undo it.

use snugfit_proto::{Millis, Outcome, Profile};

use super::{Comparison, Regression, Setup};
use crate::{
    finding::{Code, Finding},
    sizing::{Harm, HarmKind, Squeeze},
    wording::counted,
};

/// Returns a warning if the newest change among `runs`, which are ordered newest first, has made
/// tasks slower by more than the share `max_slowdown`.
pub fn slowdown_warning(runs: &[Profile], max_slowdown: f64) -> Option<Finding> {
    let findings = Comparison::from_runs(runs, max_slowdown)?.findings(None);
    findings
        .into_iter()
        .find(|finding| finding.code == Code::SlowerAfterChange)
}

/// Returns a warning if runs since the `change`, or any runs if there was none, have taken longer
/// than a job file's time `limit`.
pub fn time_limit_warning(
    runs: &[Profile],
    change: Option<&Comparison>,
    limit: Millis,
) -> Option<Finding> {
    let mut durations = Vec::new();
    for run in runs {
        let is_current = change.is_none_or(|change| run.started_at >= change.changed_at);
        let was_stopped_at_limit = run.outcome == Outcome::TimedOut && run.duration == limit;
        if is_current && (run.duration > limit || was_stopped_at_limit) {
            durations.push(run.duration);
        }
    }
    let longest = durations.iter().max()?;
    let message = format!(
        "{} passed the job's time limit of {limit}; the longest took {longest}",
        counted(durations.len() as u64, "run")
    );
    Some(Finding::new(Code::PastTimeLimit, message))
}

/// Returns a warning if the newest run that has ended, or any since the `change`, has filled its disk.
pub fn full_disk_warning(runs: &[Profile], change: Option<&Comparison>) -> Option<Finding> {
    let ended = runs
        .iter()
        .filter(|run| run.outcome != Outcome::Running)
        .enumerate();
    let current = ended
        .filter(|(age, run)| *age == 0 || change.is_some_and(|it| run.started_at >= it.changed_at));
    let sizes = Vec::from_iter(current.filter_map(|(_, run)| run.disk.filled));
    let message = format!(
        "{} filled a disk of {}",
        counted(sizes.len() as u64, "run"),
        sizes.iter().max()?
    );
    Some(
        Finding::new(Code::DiskFull, message)
            .fix("run `recommend` on the job, which raises its disk"),
    )
}

impl Comparison {
    /// Describes each regression. The way back is a command if the job's `file` is given, and
    /// otherwise the values to set.
    pub fn findings(&self, file: Option<&str>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for &regression in &self.regressions {
            let finding = match regression {
                Regression::Harmed(harm) => Finding::new(Code::HarmedByCut, describe_harm(harm)),
                Regression::MoreFailures => self.about_failures(),
                Regression::Slower { ratio } => self.about_slowdown(ratio),
            };
            findings.push(finding.fix(self.describe_way_back(file)));
        }
        if let Some(harm) = self.unconfirmed_harm {
            let message = format!(
                "{}, and nothing shows whether memory was the cause",
                describe_harm(harm)
            );
            let fix = format!(
                "if its log speaks of memory, go back to {}",
                self.memory_that_undoes(harm)
            );
            findings.push(Finding::new(Code::FailedAfterCut, message).fix(fix));
        }
        findings
    }

    fn about_failures(&self) -> Finding {
        let Self { before, after, .. } = self;
        let message = format!(
            "{} of {} runs went wrong with {}, against {} of {} with {}",
            after.bad_runs, after.runs, after.setup, before.bad_runs, before.runs, before.setup
        );
        Finding::new(Code::MoreFailures, message)
    }

    fn about_slowdown(&self, ratio: f64) -> Finding {
        let mut message = format!(
            "tasks take {ratio:.1} times as long with {} as they did with {}",
            self.after.setup, self.before.setup
        );
        if let (Some(before), Some(after)) = (self.before.mean_refaults, self.after.mean_refaults)
            && after.whole_mib() > 2 * before.whole_mib().max(1)
        {
            message += &format!(", and each reads {after} from disk again, up from {before}");
        }
        Finding::new(Code::SlowerAfterChange, message)
    }

    fn describe_way_back(&self, file: Option<&str>) -> String {
        let way_back = self.way_back();
        let flags = flags_for(&way_back);
        if flags.is_empty() {
            return "remove the new limit, since the earlier runs had none".into();
        }
        match file {
            Some(file) => format!("recommend advise {} {flags} --write", shell_word(file)),
            None => format!("go back with {flags}"),
        }
    }
}

fn flags_for(setup: &Setup) -> String {
    let mut flags = Vec::new();
    if let Some(memory) = setup.memory {
        flags.push(format!("--memory {}MiB", memory.whole_mib()));
    }
    if let Some(cpus) = setup.cpus {
        flags.push(format!("--cpus {}", f64::from(cpus)));
    }
    if let Some(machine) = &setup.machine {
        flags.push(format!("--machine {}", shell_word(machine.as_str())));
    }
    flags.join(" ")
}

/// Quotes a word if a shell would not take it literally, so that the command is safe to paste.
fn shell_word(word: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-+:,".contains(character);
    if word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

fn describe_harm(harm: Harm) -> String {
    let event = match harm.kind {
        HarmKind::Killed => "a run was killed for memory".into(),
        HarmKind::Squeezed(Squeeze::Thrashed) => {
            "a run kept reading the same files from disk".into()
        }
        HarmKind::Squeezed(Squeeze::HeapFull) => "a run's heap was full".into(),
        HarmKind::Failed => format!("{} failed", counted(harm.runs, "run")),
    };
    format!("{event} under the lower limit of {}", harm.limit)
}
