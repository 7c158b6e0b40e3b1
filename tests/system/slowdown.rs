//! These tests compare the predicted slow-down with the one under a real CPU quota. `--nocapture`
//! shows the figures.
#![allow(clippy::print_stdout)]

use crate::support::{CommandExt, Sandbox, in_repository, jobs::gcp_job};

/// The work is counted in CPU time, so the machine's speed plays no part.
const PROGRAMS: [(&str, &str, f64); 3] = [
    ("serial", "1 3", 0.5),
    ("parallel", "2 3", 1.0),
    ("phased", "1 3 2 2", 1.0),
];
const UNDER_QUOTA: &str = r#"
    parent=/sys/fs/cgroup/cpu$(sed -En 's/^[0-9]+:cpu(,cpuacct)?://p' /proc/self/cgroup)
    group=$parent/slowdown-$$
    mkdir "$group" || exit
    trap 'rmdir "$group"' EXIT
    echo "$0" >"$group/cpu.cfs_quota_us"
    sh -c 'echo $$ >"$0/cgroup.procs" &&
        exec "$AGENT" run --workload held --json held.json -- ./phases $1' "$group" "$1""#;

#[test]
#[ignore = "system test"]
fn the_prediction_is_within_a_fifth_of_the_real_time() {
    let sandbox = Sandbox::new().with("job.yaml", gcp_job("cpuMilli: 4000", "", ""));
    sandbox
        .command("cc")
        .args(["-o", "phases"])
        .arg(in_repository("tests/tools/phases.c"))
        .ran()
        .exits(0);
    for (name, phases, cpus) in PROGRAMS {
        let free = sandbox.measure(&format!("--workload {name}"), &format!("./phases {phases}"));
        let advice = sandbox
            .recommend(&format!(
                "job.yaml --workload {name} --cpus {cpus} --format json"
            ))
            .result();
        let slowdown = advice["evidence"]["predicted_slowdown"].as_f64().unwrap();
        let predicted = free["duration_s"].as_f64().unwrap() * (1.0 + slowdown);
        let quota = (cpus * 100_000.0).to_string();
        sandbox
            .command("sh")
            .args(["-c", UNDER_QUOTA, &quota, phases])
            .ran()
            .exits(0);
        let real = sandbox.json("held.json")["duration_s"].as_f64().unwrap();
        println!(
            "| {name} | {cpus} | {} | {predicted:.2} | {real:.2} |",
            free["duration_s"]
        );
        assert!(
            (predicted / real - 1.0).abs() < 0.2,
            "{name}: {predicted} s for {real} s"
        );
    }
}
