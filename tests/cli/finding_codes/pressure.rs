//! These cases cover the findings about programs that adapt to their limit, and about runs that had
//! too little.

use snugfit_proto::{Bytes, Heap, Millis, Outcome, PeakBasis, Profile, Runtime};

use super::{
    history::{job, job_with_runs},
    job::Job,
};
use crate::support::limited_run;

/// Returns a job that succeeded under 8000 MiB, and then ended with `outcome` under 1200 MiB.
fn job_after_cut(outcome: Outcome) -> Job {
    let mut after = limited_run(1, 1000, 1200);
    after.outcome = outcome;
    job().with_runs(vec![limited_run(0, 1000, 8000), after])
}

fn thrash(run: &mut Profile) {
    run.allowance.limit_memory = Some(Bytes::mib(8000));
    run.memory.refaults = Some(Bytes::mib(80_000));
}

fn default_heap(was_full: bool) -> impl Fn(&mut Profile) {
    move |run| {
        run.allowance.limit_memory = Some(Bytes::mib(8000));
        run.memory.heap = Some(Heap {
            runtime: Runtime::Jvm,
            limit_percent: Some(25),
            max: Some(Bytes::mib(2000)),
            live: Some(Bytes::mib(400)),
            was_full,
        });
    }
}

cases! {
    harmed_by_cut: warning, "the last size that worked was 8000 MiB",
        job_after_cut(Outcome::OutOfMemory).advise("");
    failed_after_cut: warning, "1 run failed under 1200 MiB",
        job_after_cut(Outcome::Failed).advise("");
    thrashed: warning, "its cache did not fit",
        job_with_runs(thrash).advise("");
    heap_full: warning, "its runtime sizes the heap from the memory limit",
        job_with_runs(default_heap(true)).advise("");
    heap_follows_limit: note, "with -Xmx",
        job_with_runs(default_heap(false)).advise("");
    warm_cache: warning, "already in the cache",
        job_with_runs(|run| run.memory.hidden_cache = Some(Bytes::mib(2000))).advise("");
    peak_includes_cache: warning, "include the page cache",
        job_with_runs(|run| run.memory.peak_basis = PeakBasis::WithCache).advise("");
    host_overloaded: warning, "4 runs waited for CPUs",
        job_with_runs(|run| run.cpu.waited = Some(Millis(20_000_000))).advise("");
}
