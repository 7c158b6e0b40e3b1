use proptest::prelude::*;
use snugfit_proto::{
    Bytes, CpuLevel, MilliCpu, Millis, Name,
    Outcome::{self, Failed, Lost, OutOfMemory, Preempted, Running, Succeeded, TimedOut, Unknown},
    PeakBasis, Profile,
};

use super::{Goal, LowerBoundReason, Policy, ResourceSizing, Sizing};
use crate::{
    advice::{ResourceRequest, decide},
    resource::{Measure, Quantity, Resource},
};

fn peaked(outcome: Outcome, mib: u64) -> Profile {
    let mut run = Profile {
        outcome,
        ..Profile::default()
    };
    (run.memory.peak, run.memory.peak_basis) = (Some(Bytes::mib(mib)), PeakBasis::Need);
    run
}

fn sized(runs: &[Profile], goal: Goal, resource: Resource) -> ResourceSizing {
    let sizing = Sizing::from_runs(runs, &[Measure::Need], goal);
    sizing.resources.get(resource).unwrap().clone()
}

fn mib(size: Quantity) -> u64 {
    size.bytes().unwrap().whole_mib()
}

/// Returns the recommended memory in MiB, and whether it may lower the present request.
fn memory(runs: &[Profile]) -> (u64, bool) {
    let estimate = sized(runs, Goal::default(), Resource::Memory).estimate;
    (mib(estimate.recommended), estimate.may_lower())
}

/// Makes a successful run under a limit of CPUs. Each phase gives its cores and its seconds.
fn busy(limit: u32, phases: &[(f64, f64)]) -> Profile {
    let mut run = peaked(Succeeded, 1);
    let level = |&(cores, seconds): &(f64, f64)| CpuLevel {
        cores: cores.into(),
        duration: seconds.into(),
    };
    run.cpu.levels = phases.iter().map(level).collect();
    run.duration = run.cpu.levels.iter().map(|level| level.duration).sum();
    let work: f64 = phases.iter().map(|(cores, seconds)| cores * seconds).sum();
    run.cpu.mean = Some((work / f64::from(run.duration)).into());
    run.allowance.limit_cpus = Some(MilliCpu::cpus(limit));
    run
}

/// Returns the recommended number of CPUs, and whether it may lower the present request.
fn cpus(runs: &[Profile]) -> (u32, bool) {
    let estimate = sized(runs, Goal::default(), Resource::Cpu).estimate;
    (
        estimate.recommended.cpus().unwrap().0 / 1000,
        estimate.may_lower(),
    )
}

#[test]
fn headroom_shrinks_as_runs_agree() {
    let same = |count| memory(&vec![peaked(Succeeded, 1000); count]);
    assert_eq!(
        [same(1), same(4), same(100)],
        [(2974, true), (1744, true), (1114, true)]
    );
}

#[test]
fn varied_peaks_and_a_peak_that_may_be_missed_add_headroom() {
    assert_eq!(
        memory(&[100, 400, 700, 1000].map(|mib| peaked(Succeeded, mib))),
        (2194, true)
    );
    let mut blind = peaked(Succeeded, 1000);
    blind.memory.peak_may_be_missed = true;
    assert_eq!(memory(&vec![blind; 100]), (1214, true));
}

#[test]
fn a_kill_doubles_the_limit_until_a_later_success_gets_further() {
    let mut killed = peaked(OutOfMemory, 990);
    killed.allowance.limit_memory = Some(Bytes::mib(1000));
    assert_eq!(memory(&[killed.clone()]), (2000, false));
    assert_eq!(
        memory(&[peaked(Succeeded, 950), killed.clone()]),
        (2945, false)
    );
    assert_eq!(
        memory(&[killed.clone(), peaked(Succeeded, 1100)]),
        (3265, false)
    );
    assert_eq!(memory(&[peaked(Succeeded, 1100), killed]), (3265, true));
}

#[test]
fn a_small_success_does_not_settle_a_kill_whose_peak_was_missed() {
    let mut killed = peaked(OutOfMemory, 900);
    (
        killed.allowance.limit_memory,
        killed.memory.peak_may_be_missed,
    ) = (Some(Bytes::mib(16000)), true);
    assert_eq!(memory(&[peaked(Succeeded, 1000), killed]), (32000, false));
}

#[test]
fn a_run_that_was_lost_or_got_sigkill_blocks_lowering_until_one_gets_further() {
    for dead in [
        peaked(Lost, 900),
        Profile {
            exit_code: Some(137),
            ..peaked(Failed, 900)
        },
    ] {
        assert_eq!(
            memory(&[dead.clone(), peaked(Succeeded, 1000)]),
            (2974, false)
        );
        assert_eq!(memory(&[peaked(Succeeded, 1000), dead]), (2974, true));
    }
}

#[test]
fn a_failure_blocks_lowering_only_if_it_outgrew_the_successes() {
    assert_eq!(
        memory(&[peaked(Failed, 10), peaked(Succeeded, 1000)]),
        (2974, true)
    );
    assert_eq!(
        memory(&[peaked(Failed, 2000), peaked(Succeeded, 1000)]),
        (5884, false)
    );
}

#[test]
fn an_estimate_says_why_it_may_not_lower_a_request() {
    let reason = |runs: &[Profile], measure, resource| {
        let sizing = Sizing::from_runs(runs, &[measure], Goal::default());
        sizing.estimate(resource).unwrap().lower_bound_only
    };
    let success = peaked(Succeeded, 1000);
    let unsized_kill = Profile {
        outcome: OutOfMemory,
        task_id: Some(Name::fit("large")),
        ..Profile::default()
    };
    let cases = [
        (vec![success.clone()], None),
        (
            vec![peaked(Failed, 1000)],
            Some(LowerBoundReason::NoCompleteRun),
        ),
        (
            vec![peaked(Failed, 2000), success.clone()],
            Some(LowerBoundReason::IncompleteRunUsedMore),
        ),
        (
            vec![peaked(OutOfMemory, 900), success.clone()],
            Some(LowerBoundReason::UnresolvedKill),
        ),
        (
            vec![peaked(TimedOut, 900), success.clone()],
            Some(LowerBoundReason::UnresolvedTimeout),
        ),
        (vec![success.clone(), peaked(TimedOut, 900)], None),
        (
            vec![success.clone(), unsized_kill],
            Some(LowerBoundReason::KillAtUnknownSize),
        ),
    ];
    for (runs, expected) in cases {
        assert_eq!(reason(&runs, Measure::Need, Resource::Memory), expected);
    }

    let mut refused = peaked(Failed, 10);
    refused.allowance.limit_address_space = Some(Bytes::mib(2000));
    refused.duration = Millis(1000);
    assert_eq!(
        reason(&[refused, success], Measure::SummedRss, Resource::Memory),
        Some(LowerBoundReason::FailedUnderLimit)
    );
    assert_eq!(
        reason(&[busy(2, &[(2.0, 100.0)])], Measure::Need, Resource::Cpu),
        Some(LowerBoundReason::ReachedLimit)
    );
}

#[test]
fn the_peak_of_one_process_never_lowers_a_request() {
    let mut run = peaked(Succeeded, 1000);
    run.memory.peak_basis = PeakBasis::LargestProcess;
    assert_eq!(memory(&[run]), (2974, false));
}

/// Makes runs, newest first, from pairs of a peak and an input in MiB that are given oldest first.
fn history(runs: impl IntoIterator<Item = (u64, u64)>) -> Vec<Profile> {
    let run = |(peak, input)| Profile {
        input: Some(Bytes::mib(input)),
        ..peaked(Succeeded, peak)
    };
    let mut runs: Vec<_> = runs.into_iter().map(run).collect();
    runs.reverse();
    runs
}

fn attempts(runs: &[Profile], goal: Goal) -> Vec<u64> {
    let memory = sized(runs, goal, Resource::Memory);
    [memory.estimate.recommended]
        .into_iter()
        .chain(memory.retries)
        .map(mib)
        .collect()
}

#[test]
fn a_job_of_many_tasks_gets_more_headroom() {
    let runs = history((0..200).map(|index| (1000 + index * 37 % 200, 1)));
    let [one, some, many] = [1, 50, 5000].map(|tasks| {
        attempts(
            &runs,
            Goal {
                tasks,
                ..Goal::default()
            },
        )[0]
    });
    assert!(
        one < some && some < many && many < 1700,
        "{one} {some} {many}"
    );
}

#[test]
fn input_size_counts_where_it_predicts_the_peak() {
    let inputs = || (0..40).map(|index| 100 + index * 370 % 900);
    let at = |runs: &[Profile], mib| {
        attempts(
            runs,
            Goal {
                input: Some(Bytes::mib(mib)),
                ..Goal::default()
            },
        )[0]
    };
    let linear = history(inputs().map(|input| (500 + 4 * input, input)));
    for input in [100, 500, 1000, 10_000] {
        let need = 500 + 4 * input;
        assert!(
            (need..need * 3 / 2).contains(&at(&linear, input)),
            "{input}: {}",
            at(&linear, input)
        );
    }
    let flat = history(inputs().map(|input| (2000, input)));
    assert_eq!(at(&flat, 100), at(&flat, 900));
    assert!(at(&flat, 2000) < 3000);
    assert!(
        at(&history([(2000, 100); 9]), 300) > 6000,
        "inputs that never varied tell nothing"
    );
}

#[test]
fn a_change_is_followed_and_a_rare_large_task_is_not_forgotten() {
    let levels = |levels: &[(u64, usize)]| {
        history(
            levels
                .iter()
                .flat_map(|&(peak, count)| vec![(peak, 1); count]),
        )
    };
    assert!(memory(&levels(&[(8000, 50), (2000, 25)])).0 < 2400);
    assert!(memory(&levels(&[(8000, 50), (2000, 19)])).0 > 8000);
    assert!(memory(&levels(&[(2000, 50), (8000, 1)])).0 > 8000);
    assert!(memory(&levels(&[(2000, 50), (8000, 1), (2000, 5000)])).0 > 8000);
    let mut one_job = levels(&[(8000, 50), (2000, 50)]);
    one_job
        .iter_mut()
        .for_each(|run| run.job_id = Some(snugfit_proto::Name::fit("sorted")));
    assert!(memory(&one_job).0 > 8000);
}

#[test]
fn an_input_far_beyond_the_runs_is_followed_or_lowers_nothing() {
    let goal = |policy| Goal {
        policy,
        input: Some(Bytes::mib(20_000)),
        ..Goal::default()
    };
    let series = attempts(&history([(1000, 1000); 8]), goal(Policy::Thrifty));
    assert!(
        series[0] > 2000 && series.last() > Some(&20_000),
        "{series:?}"
    );
    let few = history([(1000, 1000), (2000, 2000)]);
    let estimate = sized(&few, goal(Policy::Safe), Resource::Memory).estimate;
    assert_eq!(
        estimate.lower_bound_only,
        Some(LowerBoundReason::InputOutOfRange)
    );
}

#[test]
fn tasks_that_overlap_are_one_job_and_no_change() {
    let mut runs = history((0..60).map(|task| (if task < 30 { 20_000 } else { 1000 }, 1)));
    for (run, minute) in runs.iter_mut().rev().zip(1..) {
        (run.started_at, run.duration) = (
            jiff::Timestamp::from_second(minute * 60).unwrap(),
            Millis(3_600_000),
        );
    }
    assert!(memory(&runs).0 > 20_000);
}

#[test]
fn a_growing_workload_is_sized_for_where_it_is_heading() {
    let peak = |run: i32| (1000.0 * 1.06_f64.powi(run)) as u64;
    let runs = history((0..120).map(|run| (peak(run), 1)));
    assert!(memory(&runs).0 > peak(122));
    assert!(
        attempts(
            &runs,
            Goal {
                policy: Policy::Thrifty,
                ..Goal::default()
            }
        )[0] > peak(119) / 2
    );
}

#[test]
fn uncertainty_does_not_raise_a_request_that_has_been_enough_but_a_thin_margin_does() {
    let asked = |mib| {
        let mut run = peaked(Succeeded, 1000);
        run.allowance.requested_memory = Some(Bytes::mib(mib));
        memory(&[run]).0
    };
    assert_eq!([900, 1010, 1500, 9000].map(asked), [2974, 1114, 1500, 2974]);
}

#[test]
fn thrifty_leaves_a_rare_large_task_to_a_retry() {
    let runs = history((0..300).map(|index| (if index % 50 == 0 { 30_000 } else { 2000 }, 1)));
    let series = attempts(
        &runs,
        Goal {
            policy: Policy::Thrifty,
            ..Goal::default()
        },
    );
    assert!(
        (2000..2200).contains(&series[0]) && series[1] >= 30_000,
        "{series:?}"
    );
}

#[test]
fn the_cheapest_number_of_cpus_within_the_slowdown_is_chosen() {
    let cpus = |mib, max_slowdown| {
        let run = Profile {
            memory: peaked(Succeeded, mib).memory,
            ..busy(16, &[(1.0, 80.0), (8.0, 20.0)])
        };
        let goal = Goal {
            max_slowdown,
            ..Goal::default()
        };
        let estimate = sized(&[run], goal, Resource::Cpu).estimate;
        estimate.recommended.cpus().unwrap().0 / 1000
    };
    assert_eq!(
        [cpus(100, 0.0), cpus(100, 0.25), cpus(200_000, 0.25)],
        [8, 4, 8]
    );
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
    assert_eq!(
        cpus(&[busy(2, &[(1.0, 100.0)]), capped.clone()]),
        (2, false)
    );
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
    (
        prop::sample::select(outcomes),
        0..100_000u64,
        0.0..16.0,
        1.0..1e4,
    )
        .prop_map(|(outcome, mib, cores, seconds)| Profile {
            outcome,
            memory: peaked(outcome, mib).memory,
            ..busy(16, &[(cores, seconds)])
        })
}

/// Generates the successful runs of a few jobs, newest first.
fn any_jobs() -> impl Strategy<Value = Vec<Profile>> {
    let task = (100..20_000u64, 1..10_000u64, 1.0..1e4);
    let jobs = prop::collection::vec(prop::collection::vec(task, 1..9), 1..12);
    jobs.prop_map(|jobs| {
        let mut runs = Vec::new();
        for (job, tasks) in jobs.into_iter().enumerate() {
            runs.extend(tasks.into_iter().map(|(mib, input, seconds)| Profile {
                job_id: Some(Name::fit(&job.to_string())),
                input: Some(Bytes::mib(input)),
                duration: Millis::from(seconds),
                ..peaked(Succeeded, mib)
            }));
        }
        runs
    })
}

const CUT_SHORT: &[Outcome] = &[
    Failed,
    OutOfMemory,
    Preempted,
    TimedOut,
    Running,
    Lost,
    Unknown,
];

proptest! {
    #![proptest_config(crate::test_support::seeded(500))]

    #[test]
    fn runs_that_were_cut_short_never_allow_lowering(
        runs in prop::collection::vec(any_run(CUT_SHORT), 1..9),
    ) {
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
        prop_assert!(memory(&runs).0 >= before.max(peak + peak / 20));
    }

    #[test]
    fn evidence_of_a_higher_need_never_lowers_the_advice(
        mut runs in any_jobs(),
        input in prop::option::of((1..20_000u64).prop_map(Bytes::mib)),
        extra_percent in 1..300u64,
    ) {
        let goal = Goal { input, ..Goal::default() };
        let before = attempts(&runs, goal)[0];
        let highest = runs.iter_mut().max_by_key(|run| run.memory.peak).unwrap();
        let peak = highest.memory.peak.as_mut().unwrap();
        *peak = Bytes(peak.0 + peak.0 * extra_percent / 100);
        let after = attempts(&runs, goal)[0];
        // The margin is a whole percentage, so it can fall by one point in rounding.
        prop_assert!(after * 101 >= before * 100, "{before} fell to {after}");
    }

    #[test]
    fn the_order_within_a_job_does_not_matter(
        mut runs in any_jobs(),
        input in prop::option::of((1..20_000u64).prop_map(Bytes::mib)),
        policy in prop::sample::select(&[Policy::Safe, Policy::Thrifty][..]),
    ) {
        let goal = Goal { input, policy, ..Goal::default() };
        let before = attempts(&runs, goal);
        runs.chunk_by_mut(|a, b| a.job_id == b.job_id).for_each(<[_]>::reverse);
        prop_assert_eq!(attempts(&runs, goal), before);
    }

    #[test]
    fn advice_settles_when_the_same_job_runs_again_under_it(mut runs in any_jobs()) {
        let advise = |runs: &[Profile], request: Quantity| {
            let estimate = sized(runs, Goal::default(), Resource::Memory).estimate;
            let request = ResourceRequest::from_amount(Some(request));
            decide(request, None, Some(estimate)).unwrap().value
        };
        let job = runs.chunk_by(|a, b| a.job_id == b.job_id).next().unwrap().to_vec();
        let mut request = advise(&runs, Bytes::mib(1 << 20).into());
        for round in 0..12 {
            prop_assert_eq!(advise(&runs, request), request);
            for mut run in job.clone() {
                run.job_id = Some(Name::fit(&format!("again {round}")));
                run.allowance.requested_memory = request.bytes();
                runs.insert(0, run);
            }
            let next = advise(&runs, request);
            prop_assert!(next <= request, "{request} rose to {next} in round {round}");
            request = next;
        }
    }

    #[test]
    fn attempts_rise_and_end_above_every_peak(
        runs in prop::collection::vec(
            prop_oneof![4 => any_run(&[Succeeded]), 1 => any_run(CUT_SHORT)],
            1..19,
        ),
        input in prop::option::of(any::<u64>().prop_map(Bytes)),
    ) {
        let series = attempts(&runs, Goal { policy: Policy::Thrifty, input, ..Goal::default() });
        let highest = runs.iter().filter_map(|run| run.memory.peak).max().unwrap().whole_mib();
        prop_assert!(series.is_sorted_by(|a, b| a < b), "{series:?}");
        prop_assert!(*series.last().unwrap() > highest, "{series:?}");
    }
}
