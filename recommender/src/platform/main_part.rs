//! The main part of a job that has several, such as containers or nodes. When the main part ends,
//! the platform stops the others with a signal, and that is no failure of theirs.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{Outcome, Profile, ShortName};

/// A shell reports these exit codes for a process that SIGKILL or SIGTERM has ended.
const EXIT_CODES_OF_A_STOP: [i32; 2] = [128 + 9, 128 + 15];
/// The clocks of two nodes may differ by this much.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// Where the runs of a job's main part are recorded.
#[derive(Clone, Debug)]
pub(crate) struct MainPart {
    pub(crate) workloads: Vec<String>,
    /// The main node's index, which is its task id, if the job has several nodes.
    pub(crate) node: Option<u64>,
}

/// A job's id, a task's id and an attempt's number.
type Attempt = (ShortName, Option<ShortName>, Option<u32>);

impl MainPart {
    /// Marks as successes those `runs` that were stopped after the same attempt's main part had
    /// succeeded. `candidates` are the runs of [`Self::workloads`].
    pub(crate) fn excuse_stops(&self, runs: &mut [Profile], candidates: &[Profile]) {
        // An attempt whose main part did not succeed throughout has no time.
        let mut succeeded_at = BTreeMap::<Attempt, Option<Timestamp>>::new();
        for main in candidates.iter().filter(|run| self.is_on_main_node(run)) {
            let end = (main.outcome == Outcome::Succeeded).then(|| main.ended_at());
            if let Some(attempt) = self.attempt_of(main) {
                let earliest = succeeded_at.entry(attempt).or_insert(end);
                *earliest = end.min(*earliest);
            }
        }
        for run in runs.iter_mut().filter(|run| was_stopped(run)) {
            if let Some(attempt) = self.attempt_of(run)
                && let Some(&Some(main_end)) = succeeded_at.get(&attempt)
                && main_end.duration_since(run.ended_at()) <= CLOCK_TOLERANCE
            {
                run.outcome = Outcome::Succeeded;
                run.exit_code = None;
                run.memory.peak_is_lower_bound = false;
            }
        }
    }

    fn is_on_main_node(&self, run: &Profile) -> bool {
        self.node
            .is_none_or(|node| run.task_id == Some(ShortName::fit(&node.to_string())))
    }

    /// All the nodes of a job make one attempt, whereas each task of an array makes its own.
    fn attempt_of(&self, run: &Profile) -> Option<Attempt> {
        let task = run.task_id.clone().filter(|_| self.node.is_none());
        Some((run.job_id.clone()?, task, run.attempt))
    }
}

fn was_stopped(run: &Profile) -> bool {
    matches!(run.outcome, Outcome::Failed | Outcome::Unknown)
        && run
            .exit_code
            .is_some_and(|code| EXIT_CODES_OF_A_STOP.contains(&code))
}
