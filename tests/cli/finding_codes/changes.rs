//! These cases cover the findings about what a change of size has done.

use snugfit_proto::Outcome;

use super::job::slurm;
use crate::verify::History;

fn cut_with_every_other_run_failing() -> History {
    let mut history = History::before_cut();
    for _ in 0..5 {
        history = history.add(1, 2000, 60).ending(2000, Outcome::Failed);
    }
    history
}

cases! {
    slower_after_change: warning, "tasks take 3.0 times as long",
        slurm("--mem=2000M", "work").with_runs(History::before_cut().add(5, 2000, 180).0).verify();
    more_failures: warning, "5 of 10 runs went wrong with 2000 MiB",
        slurm("--mem=2000M", "work").with_runs(cut_with_every_other_run_failing().0).verify();
    past_time_limit: warning, "20 runs passed the job's time limit of 30m00s",
        slurm("--mem=8000M --time=30", "work").with_runs(History::before_cut().0).verify();
}
