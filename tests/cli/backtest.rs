//! These tests cover `recommend backtest`, which replays a history.

use serde_json::json;

use crate::support::{
    Sandbox,
    jobs::{definition, memory_mib, trace},
};

fn decisions(trace: &str, policy: &str) -> Vec<String> {
    let sandbox = Sandbox::new().with("trace.csv", trace);
    sandbox
        .recommend(&format!(
            "backtest trace.csv --policy {policy} --decisions out.csv"
        ))
        .exits(0);
    sandbox
        .read("out.csv")
        .lines()
        .skip(1)
        .map(String::from)
        .collect()
}

#[test]
fn no_decision_depends_on_a_task_that_had_not_ended() {
    let original = trace(120);
    let (header, rows) = original.split_once('\n').unwrap();
    let rows: Vec<Vec<&str>> = rows.lines().map(|row| row.split(',').collect()).collect();
    let number = |cell: &str| cell.parse::<u64>().unwrap();
    for (policy, last) in [("safe", 30), ("safe", 90), ("thrifty", 30), ("thrifty", 90)] {
        let altered = rows.iter().cloned().map(|mut row| {
            if number(row[2]) + number(row[3]) > number(rows[last][2]) {
                row[3] = "99999";
                row[5] = "99999999999";
            }
            row.join(",") + "\n"
        });
        let altered = format!("{header}\n{}", altered.collect::<String>());
        // The altered tasks end after the cut, so they may change only the decisions that follow
        // it.
        let before = decisions(&original, policy);
        let after = decisions(&altered, policy);
        assert_eq!(before[..=last], after[..=last]);
        assert_ne!(before, after);
    }
}

#[test]
fn its_decision_is_the_advice_for_the_same_history() {
    let row = |task: u64| {
        format!(
            "w,t{task},{},60,{}\n",
            1_790_000_000 + task * 100,
            (9000 + task * 377 % 900) << 20
        )
    };
    let history = |tasks| {
        format!(
            "workload,task_id,started_at,duration_s,peak_memory_bytes\n{}",
            (0..tasks).map(row).collect::<String>()
        )
    };
    for policy in ["safe", "thrifty"] {
        let decided = decisions(&history(13), policy).pop().unwrap();
        let first: u64 = decided.split([',', ' ']).nth(2).unwrap().parse().unwrap();
        let sandbox = Sandbox::new()
            .with("past.csv", history(12))
            .with("job.json", definition(1.0, 60_000));
        sandbox.recommend("import past.csv").exits(0);
        let advice = sandbox
            .recommend(&format!("job.json --policy {policy} --format json"))
            .exits(0)
            .result();
        assert_eq!(memory_mib(&advice), first >> 20);
    }
}

#[test]
fn waste_is_unused_memory_and_failed_attempts_from_a_file_or_the_store() {
    let gib = |count: u64| count << 30;
    let trace = format!(
        "workload,started_at,duration_s,peak_memory_bytes,requested_memory_bytes,requested_cpus\n\
         w,2026-01-01,3600,{},{asked},2\nw,2026-01-02,7200,{},{asked},2\n",
        gib(4),
        gib(5),
        asked = gib(16)
    );
    let sandbox = Sandbox::new().with("trace.csv", trace);
    sandbox
        .recommend("backtest")
        .exits(1)
        .says("nothing to score");
    sandbox
        .recommend("backtest trace.csv --decisions trace.csv")
        .exits(2)
        .says("one of the inputs");
    sandbox.recommend("import trace.csv").exits(0);
    for source in ["trace.csv", ""] {
        let scores = sandbox
            .recommend(&format!("backtest {source} --format json"))
            .exits(0)
            .json();
        let score = |index: usize| {
            ["rule", "waste_gib_hours", "failed_first_attempts"]
                .map(|key| &scores["rules"][index][key])
        };
        // The failed attempt loses 4 GiB and 2 CPUs, and the retry leaves 3 of 8 GiB unused. Each
        // lasts two hours.
        assert_eq!(
            json!([score(1), score(2)]),
            json!([["request", 22.0, 0], ["max", 44.0, 1]])
        );
    }
}
