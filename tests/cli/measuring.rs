//! These tests cover what `snugfit-agent run` records. A system test checks its accuracy on 19
//! workloads whose need is known.

use serde_json::json;

use crate::support::{CommandExt, Sandbox, in_parallel, mib};

/// Returns a script that holds `size` of memory for a second. `dd` keeps its whole block in memory
/// until the pipe has taken it.
fn hold(size: &str) -> String {
    format!("dd if=/dev/zero bs={size} count=1 2>/dev/null | {{ head -c1; sleep 1; }} >/dev/null")
}

const METHODS: [&str; 2] = ["--method auto", "--method proc"];

#[test]
fn the_peak_covers_processes_that_run_together() {
    // Each reader waits for the other's first byte, so both blocks are held at once.
    let together = "dd if=/dev/zero bs=64M count=1 >a & dd if=/dev/zero bs=64M count=1 >b &
        exec 3<a 4<b; head -c1 <&3; head -c1 <&4; sleep 1; exec 3<&- 4<&-; wait";
    in_parallel(METHODS, |method| {
        let sandbox = Sandbox::new();
        sandbox.shell("mkfifo a b").exits(0);
        let both = sandbox.measure(method, together);
        assert!(
            (127.0..150.0).contains(&mib(&both["peak_memory_bytes"])),
            "{both}"
        );
        assert!(
            mib(&both["peak_rss_bytes"]) < 90.0 && mib(&both["peak_rss_sum_bytes"]) > 128.0,
            "{both}"
        );
        assert!(mib(&both["peak_address_space_bytes"]) > 64.0, "{both}");
        assert!(mib(&both["peak_address_space_sum_bytes"]) > 128.0, "{both}");
    });
}

#[test]
fn the_peak_does_not_add_up_processes_that_run_in_turn() {
    let one = hold("64M");
    in_parallel(METHODS, |method| {
        let in_turn = Sandbox::new().measure(method, &format!("{one}; {one}"));
        assert!(
            (63.0..85.0).contains(&mib(&in_turn["peak_memory_bytes"])),
            "{in_turn}"
        );
        let timeline = in_turn["timeline"]["memory_bytes"].as_array().unwrap();
        assert_eq!(
            timeline.iter().map(|step| step.as_u64()).max().unwrap(),
            in_turn["peak_memory_bytes"].as_u64()
        );
    });
}

#[test]
fn cpu_time_is_counted_even_in_an_orphan() {
    let sandbox = Sandbox::new();
    let orphan = "i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done; times >times";
    let profile = sandbox.measure("", &format!("( ({orphan}) & ) | cat; sleep 0.5"));
    // The file holds the shell's own count of its CPU time, in the form `0m0.51s 0m0.01s`.
    let seconds = |word: &str| {
        word.trim_start_matches("0m")
            .trim_end_matches('s')
            .replace(',', ".")
            .parse::<f64>()
            .unwrap()
    };
    let used: f64 = sandbox.read("times").split_whitespace().map(seconds).sum();
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    let total = number(&profile["cpu_cores_mean"]) * number(&profile["duration_s"]);
    assert!(
        used > 0.05 && (used - 0.03..used + 0.2).contains(&total),
        "{used}: {profile}"
    );
    let levels = profile["cpu_levels"].as_array().unwrap();
    let in_levels: f64 = levels
        .iter()
        .map(|level| number(&level["cores"]) * number(&level["duration_s"]))
        .sum();
    assert!((in_levels - total).abs() < 0.1, "{profile}");
}

#[test]
fn a_failed_run_is_a_lower_bound_and_no_argument_is_stored() {
    let sandbox = Sandbox::new();
    let profile = sandbox.measure("--input-bytes 5", "exit 3 # hunter2");
    let fields = [
        "outcome",
        "exit_code",
        "peak_is_lower_bound",
        "input_bytes",
        "requested_memory_bytes",
    ];
    assert_eq!(
        json!(fields.map(|field| &profile[field])),
        json!(["failed", 3, true, 5, null])
    );
    assert!(!profile.to_string().contains("hunter2"));
    assert!(
        profile["machine"]["cpus"].as_u64().unwrap() >= 1
            && mib(&profile["machine"]["memory_total_bytes"]) > 100.0
    );
}

#[test]
fn inputs_are_added_up_before_the_command_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("inputs/deep/a", "12345");
    sandbox.write("b", "123");
    sandbox.shell("ln -s ../b inputs/link").exits(0);
    assert_eq!(
        sandbox.measure("--input inputs --input b", "rm -r inputs")["input_bytes"],
        11
    );
    sandbox
        .agent("run --input missing -- true")
        .ran()
        .exits(0)
        .says("input's size is not recorded");
}

#[test]
fn a_workload_is_named_by_the_first_thing_that_names_it() {
    let sandbox = Sandbox::new();
    let named = |flags: &str, variables: &[(&str, &str)]| {
        let mut agent = sandbox.agent(&format!("{flags} --json profile.json -- /bin/sh -c :"));
        agent.envs(variables.iter().copied()).ran().exits(0);
        let profile = sandbox.json("profile.json");
        json!([profile["scope"], profile["workload"]])
    };
    let variables = [("SNUGFIT_WORKLOAD", "variable"), ("BATCH_JOB_ID", "job")];
    assert_eq!(
        named("--scope team run --workload flag", &variables),
        json!(["team", "flag"])
    );
    assert_eq!(named("run", &variables), json!(["", "variable"]));
    assert_eq!(named("run", &variables[1..]), json!(["", "job"]));
    assert_eq!(
        named("run", &[]),
        json!([sandbox.path("").canonicalize().unwrap(), "sh"])
    );
}

#[test]
fn one_batch_attempt_is_one_profile_unless_its_steps_have_names() {
    let sandbox = Sandbox::new();
    let run = |attempt, flags: &str| {
        let task = [
            ("BATCH_JOB_ID", "etl"),
            ("BATCH_JOB_UID", "etl-1f0c"),
            ("BATCH_TASK_INDEX", "3"),
        ];
        let mut agent = sandbox.agent(&format!("run {flags} -- true"));
        agent
            .envs(task)
            .env("BATCH_TASK_RETRY_ATTEMPT", attempt)
            .ran()
            .exits(0);
    };
    run("0", "");
    run("0", "--workload etl");
    run("1", "");
    run("1", "--workload upload");
    let task = [
        ("BATCH_JOB_UID", "etl-1f0c"),
        ("BATCH_TASK_INDEX", "3"),
        ("BATCH_TASK_RETRY_ATTEMPT", "1"),
    ];
    sandbox
        .agent("run -- true")
        .envs(task)
        .env("SNUGFIT_WORKLOAD", "upload")
        .ran()
        .exits(0);
    let mut ids: Vec<String> = sandbox
        .export("")
        .iter()
        .map(|p| p["id"].as_str().unwrap().into())
        .collect();
    ids.sort();
    assert_eq!(
        ids,
        [
            "gcp-batch//etl-1f0c/3//0",
            "gcp-batch//etl-1f0c/3//1",
            "gcp-batch//etl-1f0c/3/upload/1"
        ]
    );
}

#[test]
fn pipe_traffic_is_neither_working_set_nor_hidden_cache() {
    in_parallel(METHODS, |method| {
        let script = "dd if=/dev/zero bs=64k count=16000 | cat >/dev/null";
        let profile = Sandbox::new().measure(method, script);
        assert!(mib(&profile["working_set_bytes"]) < 16.0, "{profile}");
        assert!(profile["hidden_cache_bytes"].is_null(), "{profile}");
        assert!(profile["heap"].is_null(), "{profile}");
    });
}

#[test]
fn a_file_that_other_work_has_cached_is_hidden_cache() {
    in_parallel(METHODS, |method| {
        let sandbox = Sandbox::new();
        sandbox.write("data", vec![1; 48 << 20]);
        let profile = sandbox.measure(method, "cksum data; cksum data");
        assert!(mib(&profile["hidden_cache_bytes"]) > 40.0, "{profile}");
    });
}
