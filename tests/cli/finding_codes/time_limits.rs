//! These cases cover the findings about a job's time limit. Each run takes an hour.

use snugfit_proto::Outcome;

use super::job::{Job, slurm};
use crate::support::jobs::runs;

fn job(limit: &str, outcome: Outcome) -> Job {
    let mut runs = runs(1000, 1);
    runs.iter_mut().for_each(|run| run.outcome = outcome);
    slurm(&format!("--mem=2G --time={limit}"), "work").with_runs(runs)
}

cases! {
    time_limit: warning, "may have been meant in another unit",
        slurm("--mem=2G --time=0:30", "work").check("");
    timed_out: warning, "a run was ended by its time limit after 1h",
        job("60", Outcome::TimedOut).advise("");
    time_limit_tight: warning, "a task may take 1h",
        job("65", Outcome::Succeeded).advise("");
    time_limit_generous: note, "backfill",
        job("2-0", Outcome::Succeeded).advise("");
}
