//! These tests cover the import of Nextflow traces, and the sizes in the config that is made from
//! them.

use serde_json::json;

use crate::support::{Sandbox, mib};

const RAW: &str = "\
    task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tcpus\tmemory\n\
    1\t3d/6b0823\tA:ALIGN (s1)\tCOMPLETED\t0\t1774447500000\t\
        3783000\t3723000\t222.0\t1610612736\t8\t38654705664\n\
    2\t81/555cff\tA:ALIGN (s2 (b))\tFAILED\t1\t1774447501000\t\
        2000\t931\t-\t-\t8\t38654705664\n";
const WITH_UNITS: &str = "\
    task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tcpus\tmemory\n\
    1\t3d/6b0823\tA:ALIGN (s1)\tCOMPLETED\t0\t2026-03-25 14:05:00.000\t\
        1h 3m 3s\t1h 2m 3s\t222.0%\t1.5 GB\t8\t36 GB\n\
    2\t81/555cff\tA:ALIGN (s2 (b))\tFAILED\t1\t2026-03-25 14:05:01.000\t\
        2s\t931ms\t-\t-\t8\t36 GB\n";

fn config(rows: &str, flags: &str) -> String {
    let sandbox = Sandbox::new().with(
        "trace.txt",
        format!("process\tstatus\texit\trealtime\tpeak_rss\tmemory\n{rows}"),
    );
    sandbox
        .recommend(&format!("nextflow trace.txt {flags}"))
        .exits(0)
        .stdout
}

fn attempt_sizes(config: &str) -> Vec<u64> {
    let list = config
        .split("memory = { [")
        .nth(1)
        .unwrap()
        .split(']')
        .next()
        .unwrap();
    list.split(", ")
        .map(|size| size.trim_end_matches(".MB").parse().unwrap())
        .collect()
}

#[test]
fn both_forms_give_the_same_runs_and_a_cached_row_adds_none() {
    let export = |text: &str| {
        let sandbox = Sandbox::new()
            .with("trace.txt", text)
            .with("resumed.txt", text.replace("COMPLETED", "CACHED"));
        sandbox.recommend("import trace.txt resumed.txt").exits(0);
        sandbox.export("")
    };
    let runs = export(RAW);
    assert_eq!(export(WITH_UNITS), runs);
    assert_eq!(
        export(&WITH_UNITS.replace('\t', ",").replace('\n', "\r\n")),
        runs
    );
    let run = runs
        .iter()
        .find(|run| run["outcome"] == "succeeded")
        .unwrap();
    let read = json!([
        runs.len(),
        run["workload"],
        run["started_at"],
        run["duration_s"],
        mib(&run["peak_memory_bytes"]),
        run["cpu_cores_mean"]
    ]);
    assert_eq!(
        read,
        json!([2, "A:ALIGN", "2026-03-25T14:06:00Z", 3723.0, 1536.0, 2.22])
    );
}

#[test]
fn the_config_is_the_same_from_the_file_and_from_the_store() {
    let sandbox = Sandbox::new().with("trace.txt", RAW);
    sandbox.recommend("nextflow").exits(1).says("no process");
    let printed = sandbox.recommend("nextflow trace.txt").exits(0).stdout;
    assert_eq!(printed, include_str!("../fixtures/nextflow.config"));
    sandbox.recommend("import trace.txt").exits(0);
    sandbox.recommend("nextflow --output out.config").exits(0);
    assert_eq!(sandbox.read("out.config"), printed);
}

#[test]
fn no_size_just_misses_a_machine_or_the_peak() {
    for (peak, policy) in (7000..8600)
        .step_by(400)
        .flat_map(|peak| [(peak, "safe"), (peak, "thrifty")])
    {
        let rows = format!("P\tCOMPLETED\t0\t1h\t{peak} MB\t12 GB\n").repeat(30);
        let sizes = attempt_sizes(&config(&rows, &format!("--policy {policy}")));
        assert!(
            sizes[0] > peak && sizes.len() >= 3 && sizes.is_sorted_by(|a, b| a < b),
            "{sizes:?}"
        );
        let misses = |size: &u64| {
            [8192, 16384, 32768]
                .iter()
                .any(|whole| (whole * 93 / 100..=whole * 104 / 100).contains(size))
        };
        assert!(!sizes.iter().any(misses), "{sizes:?}");
    }
}

#[test]
fn a_kill_is_outgrown_and_a_name_stays_text() {
    let config = config("!a'b.*\tFAILED\t137\t1h\t-\t6 GB\n", "");
    assert_eq!(attempt_sizes(&config)[0], 12_288);
    assert!(
        config.contains(r"withName: '\\x{21}a\\x{27}b\\x{2e}\\x{2a}' {"),
        "{config}"
    );
}

#[test]
fn a_kill_of_unknown_size_stands_until_that_task_succeeds() {
    for (retried, status) in [("other", 1), ("big", 0)] {
        let trace = format!(
            "name,status,exit,submit,realtime,peak_rss\nA (big),FAILED,137,2026-01-01,1m,-\n\
             A ({retried}),COMPLETED,0,2026-01-02,1m,1 GB\n"
        );
        let sandbox = Sandbox::new().with("trace.txt", trace);
        sandbox.recommend("nextflow trace.txt").exits(status);
        sandbox
            .recommend("nextflow trace.txt --output trace.txt")
            .exits(2);
    }
}
