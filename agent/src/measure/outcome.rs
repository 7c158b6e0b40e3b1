//! The one rule for how a task ended, which `run` and `watch` share.

use snugfit_proto::{Bytes, Outcome};

use super::kills::KillEvidence;
use crate::kernel::exits::{KILLED, TERMINATED};

/// All that is known about a task's end, apart from the kernel's counts of kills.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ending {
    pub(crate) has_ended: bool,
    pub(crate) exit_code: Option<i32>,
    /// What the container engine or the platform says of the task, if it says anything.
    pub(crate) reported: Option<Outcome>,
    /// Whether the cloud is taking the machine away.
    pub(crate) is_preempted: bool,
    /// Whether the platform may have stopped the task because another part of its job had ended.
    pub(crate) may_have_been_stopped: bool,
    /// The size above which a scheduler that polls memory kills the task, unseen by the kernel.
    pub(crate) polled_limit: Option<Bytes>,
}

/// How a task ended.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub(super) outcome: Outcome,
    pub(super) oom_kills: Option<u32>,
}

/// Judges a task. `rss_sum` is its peak as a scheduler that polls memory would have seen it.
pub(super) fn judge(ending: Ending, kills: KillEvidence, rss_sum: Option<Bytes>) -> Verdict {
    let oom_kills = if shows_uncounted_kill(ending, kills, rss_sum) {
        kills.certain.max(Some(1))
    } else {
        kills.certain
    };
    let outcome = match (ending.exit_code, ending.reported) {
        (Some(0), None) | (Some(0) | None, Some(Outcome::Succeeded)) if kills.has_suspect => {
            Outcome::Unknown
        }
        (Some(0), None) | (Some(0) | None, Some(Outcome::Succeeded)) => Outcome::Succeeded,
        _ if ending.is_preempted => Outcome::Preempted,
        (_, Some(Outcome::Failed)) => Outcome::Failed,
        (Some(KILLED | TERMINATED), _) if ending.may_have_been_stopped => Outcome::Unknown,
        (Some(code), _) if code != 0 => Outcome::Failed,
        _ if ending.has_ended => Outcome::Unknown,
        _ => Outcome::Running,
    };
    // Readers see any profile that has a kill as out of memory, whatever its outcome says.
    Verdict { outcome, oom_kills }
}

/// Returns whether the task lost a process for lack of memory, even if its own count shows none.
fn shows_uncounted_kill(ending: Ending, kills: KillEvidence, rss_sum: Option<Bytes>) -> bool {
    if ending.reported == Some(Outcome::OutOfMemory) {
        return true;
    }
    if ending.exit_code == Some(KILLED) {
        let has_passed_polled_limit =
            ending.polled_limit.is_some() && rss_sum > ending.polled_limit;
        return kills.is_shared_kill_recent || kills.has_suspect || has_passed_polled_limit;
    }
    kills.has_suspect && kills.was_near_limit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exited(code: i32) -> Ending {
        Ending {
            has_ended: true,
            exit_code: Some(code),
            ..Ending::default()
        }
    }

    /// Returns the outcome that readers see, for a task whose resident sizes added up to 100 bytes.
    fn outcome(ending: Ending, kills: KillEvidence) -> Outcome {
        match judge(ending, kills, Some(Bytes(100))) {
            Verdict {
                oom_kills: Some(1..),
                ..
            } => Outcome::OutOfMemory,
            verdict => verdict.outcome,
        }
    }

    #[test]
    fn a_shared_count_needs_a_death_in_the_task() {
        let nearby = KillEvidence {
            certain: Some(0),
            is_shared_kill_recent: true,
            ..KillEvidence::default()
        };
        let suspect = KillEvidence {
            has_suspect: true,
            ..nearby
        };
        let near_limit = |kills| KillEvidence {
            was_near_limit: true,
            ..kills
        };
        for (code, kills, expected) in [
            (0, nearby, Outcome::Succeeded),
            (0, near_limit(nearby), Outcome::Succeeded),
            (1, nearby, Outcome::Failed),
            (KILLED, nearby, Outcome::OutOfMemory),
            (KILLED, KillEvidence::default(), Outcome::Failed),
            (0, suspect, Outcome::Unknown),
            (1, suspect, Outcome::Failed),
            (0, near_limit(suspect), Outcome::OutOfMemory),
        ] {
            assert_eq!(outcome(exited(code), kills), expected, "{code} {kills:?}");
        }
    }

    #[test]
    fn a_platforms_word_can_overrule_a_success_but_not_a_failure() {
        use Outcome::{Failed, OutOfMemory, Succeeded, Unknown};
        for (exit_code, reported, expected) in [
            (Some(0), Some(OutOfMemory), OutOfMemory),
            (Some(0), Some(Failed), Failed),
            (Some(0), Some(Unknown), Unknown),
            (Some(1), Some(Succeeded), Failed),
            (None, Some(Succeeded), Succeeded),
            (None, None, Unknown),
        ] {
            let ending = Ending {
                exit_code,
                reported,
                ..exited(0)
            };
            let found = outcome(ending, KillEvidence::default());
            assert_eq!(found, expected, "{exit_code:?} {reported:?}");
        }
    }

    #[test]
    fn a_signal_is_read_by_who_may_have_sent_it() {
        let stopped = |code| Ending {
            may_have_been_stopped: true,
            ..exited(code)
        };
        let polled = |limit| Ending {
            polled_limit: Some(Bytes(limit)),
            ..exited(KILLED)
        };
        let preempted = |code| Ending {
            is_preempted: true,
            ..exited(code)
        };
        for (ending, expected) in [
            (stopped(TERMINATED), Outcome::Unknown),
            (stopped(KILLED), Outcome::Unknown),
            (stopped(1), Outcome::Failed),
            (polled(99), Outcome::OutOfMemory),
            (polled(100), Outcome::Failed),
            (preempted(TERMINATED), Outcome::Preempted),
            (preempted(0), Outcome::Succeeded),
        ] {
            assert_eq!(
                outcome(ending, KillEvidence::default()),
                expected,
                "{ending:?}"
            );
        }
    }
}
