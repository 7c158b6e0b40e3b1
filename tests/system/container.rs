//! These tests run the agent as a container's entry point, under Docker's limits.

use serde_json::{Value, json};

use crate::support::{docker::Image, mib};

fn measure(image: &Image, options: &str, script: &str, exit_code: i32) -> Value {
    let command =
        format!("/usr/local/bin/snugfit-agent run --json /dev/stderr -- /sh -c '{script}'");
    let stderr = image
        .run(&format!("-e SNUGFIT_HOME=/home {options}"), &command)
        .exits(exit_code)
        .stderr;
    serde_json::from_str(stderr.lines().last().unwrap()).unwrap()
}

#[test]
#[ignore = "system test"]
fn the_containers_own_cgroup_gives_the_need_the_kill_and_the_quota() {
    let image = Image::build();
    let roomy = measure(&image, "--memory 400m ", "/shapes shmfile", 0);
    assert!(
        (194.0..208.0).contains(&mib(&roomy["peak_memory_bytes"])),
        "{roomy}"
    );

    let killed = measure(
        &image,
        "--memory 100m --memory-swap 100m",
        "exec /shapes steady",
        137,
    );
    assert_eq!(
        json!([killed["outcome"], killed["limit_memory_bytes"]]),
        json!(["out_of_memory", 100 << 20])
    );

    let throttled = measure(
        &image,
        "--cpus 0.5",
        "ulimit -t 1; while :; do :; done",
        137,
    );
    assert_eq!(
        json!([throttled["outcome"], throttled["limit_cpus"]]),
        json!(["failed", 0.5])
    );
    assert!(
        throttled["cpu_throttled_s"].as_f64().unwrap() > 0.0,
        "{throttled}"
    );
}
