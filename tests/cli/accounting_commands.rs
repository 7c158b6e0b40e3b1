//! These tests cover `recommend import --from`, and the JSON that `sacct` prints.

use serde_json::{Value, json};

use crate::support::{Sandbox, jobs::cluster_sample};

#[test]
fn an_import_resumes_shortly_before_the_newest_job_that_it_has_seen() {
    let script = "echo \"$*\" >asked; cat sacct.txt; exit $(cat status)";
    let accounting = cluster_sample("slurm-sacct-users.txt").replace("2026-", "2025-");
    let sandbox = Sandbox::new()
        .with("sacct.txt", accounting)
        .with("status", 1)
        .with_command("sacct", script);
    let import = |flags: &str| sandbox.recommend(&format!("import --from sacct {flags}"));
    import("--all-users").exits(3).says("sacct failed");
    assert!(sandbox.export("").is_empty());

    sandbox.write("status", "0");
    assert!(
        import("--all-users --since 2025-01-01")
            .exits(0)
            .stdout
            .contains("imported: 4.")
    );
    assert!(
        sandbox
            .read("asked")
            .ends_with("--starttime=2025-01-01T00:00:00 --allusers\n")
    );
    // The newest job ended at 02:00, and a later start leaves a gap that the next import fills.
    for flags in [
        "--all-users",
        "--all-users --since 2025-12-25",
        "--all-users",
    ] {
        assert!(import(flags).exits(0).stdout.contains("imported: 0."));
    }
    assert!(
        sandbox
            .read("asked")
            .contains("--starttime=2025-12-20T00:00:00")
    );
    import("").exits(0);
    let asked = sandbox.read("asked");
    assert!(
        asked.ends_with("--user=alice\n") && !asked.contains("2025-12-20"),
        "{asked}"
    );
}

#[test]
fn a_time_without_jobs_is_no_failure() {
    let summary = "echo 'Total System Usage'; echo '  WALLCLOCK  UTIME'";
    let sandbox = Sandbox::new().with_command("qacct", summary);
    sandbox
        .recommend("import --from grid-engine")
        .exits(0)
        .says("--all-users");
}

fn figures(run: &Value) -> Value {
    let keys = [
        "job_id",
        "task_id",
        "outcome",
        "peak_memory_bytes",
        "requested_memory_bytes",
        "requested_time_s",
        "partition",
    ];
    keys.iter().map(|key| run[key].clone()).collect()
}

#[test]
fn the_json_of_slurm_22_05_is_read() {
    let sample = cluster_sample("slurm-sacct.json");
    let sandbox = Sandbox::new().with("sacct.json", &sample);
    sandbox
        .recommend("import sacct.json")
        .exits(0)
        .says("no User")
        .says("have not ended: 1");
    let runs = Value::from_iter(sandbox.export("").iter().map(figures));
    let killed = |task| {
        json!([
            "2",
            task,
            "out_of_memory",
            160_174_080,
            100 << 20,
            300.0,
            "batch"
        ])
    };
    let succeeded = json!([
        "3",
        null,
        "succeeded",
        212_291_584 + 3_264_512,
        500 << 20,
        300.0,
        "batch"
    ]);
    assert_eq!(runs, json!([succeeded, killed("2"), killed("1")]));
    sandbox.write("cut.json", &sample[..sample.len() / 2]);
    sandbox
        .recommend("import cut.json")
        .exits(2)
        .says("not the whole output");
}

#[test]
fn the_json_of_later_releases_is_read() {
    let set = |number: u64| json!({"set": true, "infinite": false, "number": number});
    let unset = json!({"set": false, "infinite": false, "number": 0});
    let tres = |kind, name, count: i64| json!({"type": kind, "name": name, "count": count});
    let exit = json!({"status": ["SUCCESS"], "return_code": set(0), "signal": {"id": unset}});
    let memory = json!([tres("mem", "", 1 << 30)]);
    let job = json!({
        "account": "bio", "allocation_nodes": 1, "job_id": 41, "name": "w", "user": "bob", "partition": "gpu",
        "array": {"job_id": 40, "task_id": set(0)},
        "state": {"current": ["COMPLETED"]},
        "exit_code": exit,
        "time": {"elapsed": 100, "start": 1_790_000_000, "limit": set(60), "total": {"seconds": 150}},
        "tres": {"allocated": [tres("cpu", "", 4), tres("mem", "", 6144), tres("energy", "", -2), tres("gres", "gpu", 2)]},
        "steps": [{
            "step": {"id": "41.batch"}, "state": ["COMPLETED"], "exit_code": exit,
            "time": {"elapsed": 100, "start": set(1_790_000_000)},
            "tres": {"requested": {"max": memory, "total": memory}},
        }],
    });
    let sandbox = Sandbox::new().with("sacct.json", format!("{:#}", json!({"jobs": [job]})));
    sandbox.recommend("import sacct.json").exits(0);
    let run = &sandbox.export("")[0];
    assert_eq!(
        figures(run),
        json!(["40", "0", "succeeded", 1 << 30, 6_u64 << 30, 3600.0, "gpu"])
    );
    assert_eq!(
        json!([run["account"], run["requested_gpus"], run["cpu_cores_mean"]]),
        json!(["bio", 2, 1.5])
    );
}
