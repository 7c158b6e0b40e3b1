use proptest::prelude::*;
use snugfit_proto::{
    Bytes, CpuLevel, MilliCpu, Millis,
    Outcome::{self, Failed, Lost, OutOfMemory, Preempted, Running, Succeeded, TimedOut, Unknown},
    PeakBasis, Profile,
};

use super::{Measure, Sizing};

fn peaked(outcome: Outcome, mib: u64) -> Profile {
    let mut run = Profile { outcome, ..Profile::default() };
    (run.memory.peak, run.memory.peak_basis) = (Some(Bytes::mib(mib)), PeakBasis::Need);
    run
}

/// The request in MiB, and whether it may lower the present one.
fn memory(runs: &[Profile]) -> (u64, bool) {
    let target = Sizing::safe(runs, &[Measure::Need]).memory.unwrap().target;
    (target.ample.whole_mib(), target.may_lower)
}

/// Each phase is cores and seconds.
fn busy(limit: u32, phases: &[(f64, f64)]) -> Profile {
    let mut run = peaked(Succeeded, 1);
    let level =
        |&(cores, seconds): &(f64, f64)| CpuLevel { cores: cores.into(), duration: seconds.into() };
    run.cpu.levels = phases.iter().map(level).collect();
    run.duration = run.cpu.levels.iter().map(|level| level.duration).sum();
    let work: f64 = phases.iter().map(|(cores, seconds)| cores * seconds).sum();
    run.cpu.mean = Some((work / f64::from(run.duration)).into());
    run.allowance.limit_cpus = Some(MilliCpu::cpus(limit));
    run
}

fn cpus(runs: &[Profile]) -> (u32, bool) {
    let target = Sizing::safe(runs, &[Measure::Need]).cpu.unwrap().target;
    (target.ample.0 / 1000, target.may_lower)
}

#[test]
fn headroom_shrinks_as_runs_agree() {
    let same = |count| memory(&vec![peaked(Succeeded, 1000); count]);
    assert_eq!([same(1), same(4), same(100)], [(1464, true), (1314, true), (1194, true)]);
}

#[test]
fn varied_peaks_and_blind_sampling_add_headroom() {
    assert_eq!(
        memory(&[100, 400, 700, 1000].map(|mib| peaked(Succeeded, mib))),
        (1314 + 225, true)
    );
    let mut blind = peaked(Succeeded, 1000);
    blind.memory.peak_may_be_missed = true;
    assert_eq!(memory(&[blind]), (1564, true));
}

#[test]
fn a_kill_doubles_the_limit_until_a_later_success_gets_further() {
    let mut killed = peaked(OutOfMemory, 990);
    killed.allowance.limit_memory = Some(Bytes::mib(1000));
    assert_eq!(memory(&[killed.clone()]), (2000, false));
    assert_eq!(memory(&[peaked(Succeeded, 950), killed.clone()]), (2000, false));
    assert_eq!(memory(&[killed.clone(), peaked(Succeeded, 1100)]), (2000, false));
    assert_eq!(memory(&[peaked(Succeeded, 1100), killed]), (1604, true));
}

#[test]
fn a_small_success_does_not_settle_a_kill_whose_peak_was_missed() {
    let mut killed = peaked(OutOfMemory, 900);
    (killed.allowance.limit_memory, killed.memory.peak_may_be_missed) =
        (Some(Bytes::mib(16000)), true);
    assert_eq!(memory(&[peaked(Succeeded, 1000), killed]), (32000, false));
}

#[test]
fn a_run_that_was_lost_or_got_sigkill_blocks_lowering_until_one_gets_further() {
    for dead in [peaked(Lost, 900), Profile { exit_code: Some(137), ..peaked(Failed, 900) }] {
        assert_eq!(memory(&[dead.clone(), peaked(Succeeded, 1000)]), (1464, false));
        assert_eq!(memory(&[peaked(Succeeded, 1000), dead]), (1464, true));
    }
}

#[test]
fn a_failure_blocks_lowering_only_if_it_outgrew_the_successes() {
    assert_eq!(memory(&[peaked(Failed, 10), peaked(Succeeded, 1000)]), (1464, true));
    assert_eq!(memory(&[peaked(Failed, 2000), peaked(Succeeded, 1000)]), (2864, false));
}

#[test]
fn the_peak_of_one_process_never_lowers_a_request() {
    let mut run = peaked(Succeeded, 1000);
    run.memory.peak_basis = PeakBasis::LargestProcess;
    assert_eq!(memory(&[run]), (1464, false));
}

#[test]
fn phases_count_and_the_mean_does_not() {
    assert_eq!(cpus(&[busy(16, &[(1.02, 100.0)])]), (1, true));
    assert_eq!(cpus(&[busy(16, &[(0.0, 100.0)])]), (1, true));
    // 20 s at 8 cores take 22.9 s on 7, and 26.7 s on 6.
    assert_eq!(cpus(&[busy(16, &[(1.0, 80.0), (8.0, 20.0)])]), (7, true));
}

#[test]
fn a_task_that_sat_at_its_limit_is_not_lowered_until_it_has_had_more() {
    let capped = busy(2, &[(1.98, 100.0)]);
    assert_eq!(cpus(std::slice::from_ref(&capped)), (2, false));
    assert_eq!(cpus(&[busy(2, &[(1.0, 100.0)]), capped.clone()]), (2, false));
    assert_eq!(cpus(&[busy(8, &[(3.0, 70.0)]), capped]), (3, true));
}

#[test]
fn a_task_starved_by_its_neighbours_is_sized_by_what_it_wanted() {
    let starved = |limit, waited| {
        let mut run = busy(limit, &[(0.6, 100.0)]);
        run.cpu.waited = Some(Millis::from(waited));
        cpus(&[run])
    };
    assert_eq!(starved(8, 40.0), (1, true));
    assert_eq!(starved(8, 340.0), (4, true));
    assert_eq!(starved(2, 340.0), (2, false));
}

fn any_run(outcomes: &'static [Outcome]) -> impl Strategy<Value = Profile> {
    (prop::sample::select(outcomes), 0..100_000u64, 0.0..16.0, 1.0..1e4).prop_map(
        |(outcome, mib, cores, seconds)| Profile {
            outcome,
            memory: peaked(outcome, mib).memory,
            ..busy(16, &[(cores, seconds)])
        },
    )
}

const CUT_SHORT: &[Outcome] = &[Failed, OutOfMemory, Preempted, TimedOut, Running, Lost, Unknown];

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn runs_that_were_cut_short_never_allow_lowering(runs in prop::collection::vec(any_run(CUT_SHORT), 1..9)) {
        prop_assert!(!memory(&runs).1 && !cpus(&runs).1);
    }

    #[test]
    fn a_run_that_was_cut_short_never_shrinks_the_memory(
        mut runs in prop::collection::vec(any_run(&[Succeeded]), 1..9),
        extra in any_run(CUT_SHORT),
    ) {
        let before = memory(&runs).0;
        let peak = extra.memory.peak.unwrap().whole_mib();
        runs.insert(0, extra);
        prop_assert!(memory(&runs).0 >= before.max(peak + peak / 10));
    }
}
