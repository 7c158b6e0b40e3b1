//! These tests cover `recommend verify`, and the regressions that `list` and `show` lead with.

use std::time::Duration;

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Heap, MilliCpu, Millis, Name, Outcome, Profile, Workload};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition},
    run_of,
};

/// Daily runs of the workload `w`, oldest first.
pub(crate) struct History(pub(crate) Vec<Profile>);

impl History {
    /// Returns twenty successful runs of an hour under 8000 MiB.
    pub(crate) fn before_cut() -> Self {
        Self(Vec::new()).add(20, 8000, 60)
    }

    /// Adds successful runs that request `mib` and take `minutes`, give or take 2%.
    pub(crate) fn add(mut self, count: usize, mib: u64, minutes: u64) -> Self {
        for _ in 0..count {
            let day = self.0.len() as u64;
            let mut run = run_of("w", 1000, 1);
            run.started_at += Duration::from_hours(24 * (20_000 + day));
            run.duration = Millis(minutes * 600 * (98 + day % 5));
            run.allowance.requested_memory = Some(Bytes::mib(mib));
            run.allowance.requested_cpus = Some(MilliCpu::cpus(2));
            self.0.push(run);
        }
        self
    }

    /// Adds one run that requests `mib` and has this outcome.
    pub(crate) fn ending(self, mib: u64, outcome: Outcome) -> Self {
        self.add(1, mib, 60)
            .alter_last(1, |run| run.outcome = outcome)
    }

    fn alter_last(mut self, count: usize, alter: impl FnMut(&mut Profile)) -> Self {
        self.0.iter_mut().rev().take(count).for_each(alter);
        self
    }

    fn in_job(self, count: usize, job: &str) -> Self {
        self.alter_last(count, |run| run.job_id = Some(Name::fit(job)))
    }

    fn sandbox(self) -> Sandbox {
        Sandbox::new().with_runs(self.0)
    }

    /// Asserts the status and the exit status that goes with it, and returns the result.
    #[track_caller]
    fn is(self, status: &str) -> Value {
        let ran = self.sandbox().recommend("verify --format json");
        let result = ran.result();
        assert_eq!(result["status"], status, "{result}");
        ran.exits(i32::from(status == "regressed"));
        result
    }
}

/// Imports a trace in which run time tripled when the request fell from 32 GiB and 8 CPUs to that
/// of `job.json`, whose time limit is three hours.
pub(crate) fn slower_after_cut() -> Sandbox {
    let mut trace = String::from(
        "workload,task_id,started_at,duration_s,peak_memory_bytes,cpu_cores_mean,\
         requested_memory_bytes,requested_cpus\n",
    );
    for day in 10..24 {
        let (factor, gib, cpus) = if day < 18 { (1, 32_u64, 8) } else { (3, 6, 2) };
        for task in 0..5 {
            trace += &format!(
                "w,t{day}-{task},2026-03-{day}T0{task}:00:00Z,{},{},{},{},{cpus}\n",
                (3500 + 50 * task) * factor,
                (5000_u64 + 10 * task) << 20,
                1.8 / factor as f64,
                gib << 30
            );
        }
    }
    let mut job = definition(2.0, 6144);
    job["timeout"] = json!({"attemptDurationSeconds": 10_800});
    let sandbox = Sandbox::new()
        .with("trace.csv", trace)
        .with("job.json", job);
    sandbox.recommend("import trace.csv").exits(0);
    sandbox
}

#[test]
fn a_cut_that_holds_gives_the_money_saved() {
    let result = History::before_cut().add(5, 2000, 60).is("held");
    assert_eq!(result["changed_at"], "2024-10-24T00:00:00Z");
    assert_eq!(result["before"]["memory_mib"], 8000);
    assert_eq!(result["after"]["runs"], 5);
    // The machine that sets the rate costs $0.388472 an hour, and counts as 92 GiB.
    let expected = 5.0 * 6000.0 / 1024.0 * 0.388_472 / 92.0;
    assert!((result["saved_usd"].as_f64().unwrap() - expected).abs() < 1e-3);
    History::before_cut().add(2, 2000, 60).is("too_few_runs");
}

#[test]
fn a_slow_down_gives_a_command_that_undoes_it() {
    let sandbox = slower_after_cut();
    let text = sandbox.recommend("verify job.json").exits(1).stdout;
    assert!(text.starts_with("Workload \"w\": regressed\n"), "{text}");
    assert!(
        text.contains("12 runs passed the job's time limit"),
        "{text}"
    );
    let command = "advise job.json --memory 32768MiB --cpus 8 --write";
    assert!(
        text.contains(&format!("fix: recommend {command}\n")),
        "{text}"
    );
    sandbox.recommend(command).exits(0);
    assert_eq!(
        sandbox.json("job.json")["containerProperties"],
        definition(8.0, 32_768)["containerProperties"]
    );
    let markdown = sandbox
        .recommend("verify --format markdown")
        .exits(1)
        .stdout;
    assert!(markdown.contains("| Runs | 40 | 30 |"), "{markdown}");
}

#[test]
fn one_clear_sign_of_harm_regresses_and_the_advice_agrees_on_the_way_back() {
    let harms: [fn(&mut Profile); 3] = [
        |run| run.outcome = Outcome::OutOfMemory,
        |run| run.memory.refaults = Some(Bytes::mib(50_000)),
        |run| {
            run.memory.heap = Some(Heap {
                limit_percent: Some(25),
                was_full: true,
                ..Heap::default()
            });
        },
    ];
    for harm in harms {
        let history = History::before_cut()
            .add(1, 1200, 60)
            .alter_last(1, |run| run.allowance.limit_memory = Some(Bytes::mib(1200)))
            .alter_last(1, harm);
        let sandbox = history.sandbox().with("job.json", definition(2.0, 1200));
        let result = sandbox.recommend("verify --format json").exits(1).result();
        assert_eq!(result["findings"][0]["code"], "harmed-by-cut");
        assert_eq!(result["way_back"]["memory_mib"], 8000);
        let advice = sandbox.recommend("job.json --format json").result();
        assert_eq!(advice["recommended"]["memory_mib"], 8000);
    }
}

#[test]
fn one_unexplained_failure_is_not_enough_but_two_are() {
    let failed = || History::before_cut().ending(2000, Outcome::Failed);
    let result = failed().is("too_few_runs");
    assert_eq!(result["findings"][0]["code"], "failed-after-cut");
    failed().ending(2000, Outcome::Failed).is("regressed");
    History::before_cut()
        .ending(2000, Outcome::Preempted)
        .is("no_change");
}

#[test]
fn a_success_at_the_lower_size_or_after_the_way_back_clears_a_regression() {
    let killed = || History::before_cut().ending(2000, Outcome::OutOfMemory);
    killed().add(1, 2000, 60).is("too_few_runs");
    killed().add(3, 2000, 60).is("held");
    killed().ending(8000, Outcome::Preempted).is("regressed");
    killed().add(1, 8000, 60).is("held");
    let slowed = History::before_cut().add(10, 2000, 180);
    slowed.add(1, 8000, 60).is("held");
}

#[test]
fn a_raise_that_is_still_too_small_points_to_the_last_size_that_worked() {
    let result = History::before_cut()
        .ending(2000, Outcome::OutOfMemory)
        .ending(3000, Outcome::OutOfMemory)
        .is("regressed");
    assert_eq!(result["way_back"]["memory_mib"], 8000);
}

#[test]
fn a_retry_at_a_larger_size_is_no_change_and_hides_no_kill() {
    let retried = |history: History, mib| {
        history
            .ending(mib, Outcome::OutOfMemory)
            .add(1, mib * 2, 60)
            .in_job(2, "retried")
            .alter_last(2, |run| run.task_id = Some(Name::fit("7")))
    };
    retried(History::before_cut(), 8000).is("no_change");
    let result = retried(History::before_cut(), 2000).is("regressed");
    assert_eq!(result["after"]["memory_mib"], 2000);
}

#[test]
fn old_and_new_sizes_may_overlap() {
    let mut history = History::before_cut();
    for _ in 0..4 {
        history = history.add(1, 2000, 180).add(1, 8000, 60);
    }
    let result = history.add(1, 2000, 180).is("regressed");
    assert_eq!(result["changed_at"], "2024-10-24T00:00:00Z");
    assert_eq!(result["before"]["runs"], 24);
    assert_eq!(result["after"]["runs"], 5);

    // A late task of a job from before the cut is no return to the old size.
    History::before_cut()
        .in_job(5, "old")
        .ending(2000, Outcome::OutOfMemory)
        .add(1, 8000, 60)
        .in_job(1, "old")
        .is("regressed");
}

#[test]
fn requests_that_vary_from_task_to_task_are_no_change() {
    for sizes in [[2000, 8000, 8000, 2000], [3100, 7200, 4400, 2500]] {
        let mut history = History(Vec::new());
        for mib in sizes.repeat(5) {
            history = history.add(1, mib, 400_000 / mib);
        }
        history.is("no_change");
    }
    let mut sorted_by_size = History(Vec::new());
    for job in ["a", "b"] {
        sorted_by_size = sorted_by_size
            .add(6, 8000, 20)
            .add(6, 2000, 90)
            .in_job(12, job);
    }
    sorted_by_size.is("no_change");
}

#[test]
fn larger_inputs_and_an_allowed_slow_down_are_no_regression() {
    let with_input = |gib: u64| {
        History::before_cut()
            .alter_last(20, |run| run.input = Some(Bytes::mib(1024)))
            .add(10, 2000, 180)
            .alter_last(10, |run| run.input = Some(Bytes::mib(gib * 1024)))
    };
    with_input(3).is("held");
    with_input(1).is("regressed");
    History::before_cut()
        .add(200, 8000, 63)
        .alter_last(200, |run| {
            run.allowance.requested_cpus = Some(MilliCpu(1000))
        })
        .is("held");
}

#[test]
fn the_tasks_of_one_job_count_as_one_observation() {
    let slower = || History::before_cut().in_job(20, "a").add(20, 2000, 84);
    slower().in_job(20, "b").is("too_few_runs");
    slower().is("regressed");
}

#[test]
fn a_move_to_another_machine_type_is_a_change() {
    let on = |name| move |run: &mut Profile| run.machine.machine_type = Some(Name::fit(name));
    let moved = |minutes| {
        History::before_cut()
            .alter_last(20, on("n2-standard-8"))
            .add(5, 8000, minutes)
            .alter_last(5, on("n2d-standard-8"))
    };
    assert!(moved(60).is("held")["saved_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(
        moved(120).is("regressed")["findings"][0]["fix"],
        "go back with --machine n2-standard-8"
    );
}

#[test]
fn it_is_quiet_about_no_change_unless_asked_by_name() {
    assert_eq!(Sandbox::new().recommend("verify").exits(0).stdout, "");
    let sandbox = History::before_cut().sandbox();
    assert_eq!(sandbox.recommend("verify").exits(0).stdout, "");
    let named = sandbox.recommend("verify --workload w").exits(0).stdout;
    assert!(named.starts_with("Workload \"w\": no change\n"), "{named}");
    sandbox
        .recommend("verify --workload x")
        .exits(2)
        .says("nearest: \"w\"");
    sandbox
        .recommend("verify missing.json")
        .exits(2)
        .says("missing.json");
}

#[test]
fn verify_list_and_show_lead_with_regressions() {
    let held = History::before_cut()
        .add(5, 7000, 60)
        .alter_last(25, |run| run.workload = Workload::named(None, "a"));
    let sandbox = History::before_cut()
        .ending(2000, Outcome::OutOfMemory)
        .sandbox()
        .with_runs(held.0);
    for command in ["verify", "list", "show w"] {
        let text = sandbox.recommend(command).stdout;
        assert!(text.starts_with("Workload \"w\": regressed\n"), "{text}");
        assert!(text.contains("go back with --memory 8000MiB"), "{text}");
    }
    let listed = sandbox.recommend("list --sort name --format json").json();
    assert_eq!(listed["workloads"][0]["last_change"]["status"], "held");
    let shown = sandbox.recommend("show w --format json").exits(0).json();
    assert_eq!(shown["last_change"]["status"], "regressed");
}

#[test]
fn without_input_sizes_only_a_higher_peak_explains_a_longer_run() {
    let with_peak = |mib| {
        History::before_cut()
            .add(10, 4000, 180)
            .alter_last(10, |run| run.memory.peak = Some(Bytes::mib(mib)))
    };
    with_peak(3000).is("held");
    with_peak(1020).is("regressed");
    with_peak(300).is("regressed");
}

#[test]
fn the_advice_warns_of_a_slow_down_too() {
    let result = slower_after_cut()
        .recommend("job.json --format json")
        .result();
    assert_finding(&result, "slower-after-change", "times as long");
}

/// Returns one run with no limit, followed by a kill under 100 MiB.
fn killed_after_no_limit() -> History {
    History(Vec::new())
        .add(1, 0, 60)
        .alter_last(1, |run| run.allowance.requested_memory = None)
        .ending(100, Outcome::OutOfMemory)
        .alter_last(1, |run| run.memory.peak = Some(Bytes::mib(100)))
}

#[test]
fn the_way_back_from_a_first_limit_holds_the_known_peak() {
    let result = killed_after_no_limit().is("regressed");
    assert!(
        result["way_back"]["memory_mib"].as_u64().unwrap() > 1000,
        "{result}"
    );
}

#[test]
fn the_trials_of_one_task_are_no_change() {
    let mut history = killed_after_no_limit()
        .add(1, 2000, 60)
        .in_job(3, "confirm");
    for (attempt, run) in (0..).zip(&mut history.0) {
        run.task_id = Some(Name::fit("0"));
        run.attempt = Some(attempt);
    }
    let ran = history
        .sandbox()
        .recommend("verify --workload w --format json");
    assert_eq!(ran.exits(0).result()["status"], "no_change");
}
