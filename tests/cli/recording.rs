//! These tests check that a profile says what really happened, and to which job.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::ffi::OsStrExt,
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Method, Name, Outcome, Profile};

use crate::support::{
    CommandExt, Sandbox,
    jobs::{definition, memory_mib},
    limited_run, mib, run_of,
};

/// Returns Slurm's accounting of job 7, `job.sh`. Each row has a user, a cluster, a day and a peak.
fn sacct(rows: &[(&str, &str, &str, u32)]) -> String {
    let mut text = String::from("JobID|User|Cluster|State|ExitCode|Start|End|MaxRSS|JobName\n");
    for (user, cluster, day, peak) in rows {
        let times = format!("{day}T10:00:00|{day}T11:00:00");
        text += &format!("7|{user}|{cluster}|COMPLETED|0:0|{times}||job.sh\n");
        text += &format!("7.batch||{cluster}|COMPLETED|0:0|{times}|{peak}M|batch\n");
    }
    text
}

fn peaks(sandbox: &Sandbox) -> Vec<u64> {
    let peak = |run: &Value| mib(&run["peak_memory_bytes"]) as u64;
    let mut peaks: Vec<u64> = sandbox.export("").iter().map(peak).collect();
    peaks.sort_unstable();
    peaks
}

#[test]
fn jobs_with_one_number_stay_apart_by_user_cluster_and_time() {
    let jobs = [
        ("alice", "north", "2026-01-05", 100),
        ("bob", "north", "2026-01-05", 200),
        ("alice", "south", "2026-01-05", 300),
        ("alice", "north", "2026-11-05", 400),
    ];
    let sandbox = Sandbox::new();
    for (index, job) in jobs.into_iter().enumerate() {
        sandbox.write(&format!("part{index}"), sacct(&[job]));
        sandbox.recommend(&format!("import part{index}")).exits(0);
    }
    assert_eq!(peaks(&sandbox), [100, 200, 300, 400]);
    assert_eq!(
        sandbox
            .recommend("import part3 part2 part1 part0")
            .exits(0)
            .stdout,
        "Profiles imported: 0. Known already: 4. Problems: 0.\n"
    );

    // Another store may have given the same jobs other suffixes.
    let other = Sandbox::new().with("last", sacct(&jobs[3..]));
    other.write("all.jsonl", sandbox.recommend("export").stdout);
    other.recommend("import last").exits(0);
    other.recommend("import all.jsonl").exits(0);
    assert_eq!(peaks(&other), [100, 200, 300, 400]);

    // One file may hold them all, as `sacct --duplicates --allclusters` prints them.
    let together = Sandbox::new().with("all", sacct(&jobs));
    together.recommend("import all").exits(0);
    assert_eq!(peaks(&together), [100, 200, 300, 400]);
}

#[test]
fn a_profile_without_a_user_or_cluster_still_meets_its_own_job() {
    let history = sacct(&[("alice", "north", "2026-01-05", 100)]);
    let current = Sandbox::new().with("history", &history);
    current.recommend("import history").exits(0);
    let mut older = current.export("").remove(0);
    for field in ["user", "cluster"] {
        older.as_object_mut().unwrap().remove(field).unwrap();
    }
    let sandbox = Sandbox::new()
        .with("older.json", older)
        .with("history", history);
    sandbox.recommend("import older.json").exits(0);
    sandbox.recommend("import history").exits(0);
    assert_eq!(peaks(&sandbox), [100]);
}

/// Runs a script under the agent as Slurm's job 7, and returns its profile.
fn run_in_slurm(sandbox: &Sandbox, variables: &str, script: &str) -> Value {
    sandbox.shell(&format!(
        "PATH=$PWD:$PATH SLURM_JOB_ID=7 SLURM_JOB_NAME=job.sh SLURM_JOB_USER=alice \
         SLURM_CLUSTER_NAME=north {variables} $AGENT run --json profile.json -- sh -c '{script}'"
    ));
    sandbox.json("profile.json")
}

#[test]
fn the_schedulers_time_limit_explains_a_wrapped_jobs_failure() {
    let sandbox = Sandbox::new();
    let run = run_in_slurm(&sandbox, "", "kill -TERM $$");
    assert_eq!(run["outcome"], "failed");
    let today = &run["started_at"].as_str().unwrap()[..10];
    let history = sacct(&[("alice", "north", today, 1)]).replacen("COMPLETED", "TIMEOUT", 1);
    sandbox.write("history", history);
    sandbox.recommend("import history").exits(0);
    let outcomes: Vec<Value> = sandbox
        .export("")
        .iter()
        .map(|run| run["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["timed_out"]);
}

#[test]
fn a_job_that_only_inherited_an_arrays_variables_has_its_own_id() {
    let inherited = "SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_JOB_ID=5";
    for (answer, expected) in [("7", json!(["7", null])), ("5_3", json!(["5", "3"]))] {
        let sandbox = Sandbox::new().with("squeue", format!("#!/bin/sh\necho {answer}\n"));
        sandbox.shell("chmod +x squeue").exits(0);
        let run = run_in_slurm(&sandbox, inherited, "true");
        assert_eq!(json!([run["job_id"], run["task_id"]]), expected);
    }
}

#[test]
fn a_limit_that_the_peak_was_nowhere_near_is_not_doubled() {
    let advised = |peak_mib, limit_mib| {
        let mut killed = Profile {
            outcome: Outcome::OutOfMemory,
            exit_code: Some(137),
            method: Method::CgroupV2,
            ..limited_run(0, peak_mib, 8192)
        };
        killed.allowance.limit_memory = Some(Bytes::mib(limit_mib));
        let sandbox = Sandbox::new()
            .with("job.json", definition(1.0, 8192))
            .with_runs(vec![killed]);
        let result = sandbox.recommend("job.json --format json").result();
        result["recommended"]["memory_mib"].as_u64().unwrap_or(8192)
    };
    assert!(advised(418, 8192) < 9000);
    assert!(advised(8100, 8192) >= 16384);
    // A job over four hosts has a quarter of its request on each.
    assert!(advised(2040, 2048) >= 16384);
}

/// Returns one part of an AWS Batch job, which ends `delay_s` seconds after an hour.
fn part(workload: &str, job: u32, node: u32, exit_code: i32, delay_s: u64) -> Profile {
    let mut run = run_of(workload, 500, 1);
    run.platform = Name::fit("aws-batch");
    run.job_id = Some(Name::fit(&format!("job{job}")));
    run.task_id = Some(Name::fit(&node.to_string()));
    run.attempt = Some(1);
    run.started_at += Duration::from_hours(job.into()) + Duration::from_secs(delay_s);
    run.exit_code = Some(exit_code);
    if exit_code != 0 {
        run.outcome = Outcome::Failed;
        run.memory.peak_is_lower_bound = true;
    }
    run
}

#[test]
fn a_part_that_was_stopped_because_the_main_part_had_succeeded_is_a_success() {
    let container = definition(1.0, 4096)["containerProperties"].clone();
    let named = |name: &str, is_essential: bool| {
        let requirements = &container["resourceRequirements"];
        json!({"name": name, "essential": is_essential, "resourceRequirements": requirements})
    };
    let sidecar = json!({
        "jobDefinitionName": "w",
        "type": "container",
        "ecsProperties": {"taskProperties": [{"containers": [named("proxy", false), named("main", true)]}]},
    });
    let nodes = json!({
        "jobDefinitionName": "w",
        "type": "multinode",
        "nodeProperties": {
            "numNodes": 2,
            "mainNode": 0,
            "nodeRangeProperties": [{"targetNodes": "0:", "container": container}],
        },
    });
    for (job, main, other, other_node) in [(sidecar, "w/main", "w/proxy", 0), (nodes, "w", "w", 1)]
    {
        let advice = |main_code| {
            let mut runs = Vec::new();
            for (job, stop_code, delay_s) in [(1, 143, 1), (2, 137, 31), (3, 143, 1), (4, 137, 31)]
            {
                runs.push(part(main, job, 0, main_code, 0));
                runs.push(part(other, job, other_node, stop_code, delay_s));
            }
            let sandbox = Sandbox::new().with("job.json", &job).with_runs(runs);
            sandbox.recommend("job.json --format json").result()
        };
        let after_successes = advice(0);
        assert_eq!(
            after_successes["evidence"]["succeeded"],
            after_successes["evidence"]["runs"]
        );
        assert!(memory_mib(&after_successes) < 4096, "{after_successes}");
        assert_eq!(advice(1)["evidence"]["succeeded"], 0);
    }
}

#[test]
fn a_wrapped_task_on_ecs_learns_its_request_and_its_containers_name() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v4/id", listener.local_addr().unwrap());
    let description = json!({
        "Labels": {
            "com.amazonaws.ecs.task-definition-family": "pair",
            "com.amazonaws.ecs.container-name": "main",
        },
        "Limits": {"CPU": 2048, "Memory": 4096},
    });
    thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let mut request = BufReader::new(&stream).lines().map_while(Result::ok);
        request.find(String::is_empty);
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{description}"
        )
        .unwrap();
    });
    let sandbox = Sandbox::new();
    sandbox
        .agent("run --json profile.json -- true")
        .envs([
            ("AWS_BATCH_JOB_ID", "j1"),
            ("ECS_CONTAINER_METADATA_URI_V4", &url),
        ])
        .ran()
        .exits(0);
    let run = sandbox.json("profile.json");
    assert_eq!(
        json!([
            run["id"],
            run["workload"],
            mib(&run["requested_memory_bytes"]),
            run["requested_cpus"]
        ]),
        json!(["aws-batch//j1/0/main/0", "pair/main", 4096.0, 2.0])
    );
}

#[test]
fn a_variable_that_is_not_text_costs_a_warning_and_not_the_task() {
    for name in ["SNUGFIT_COLLECTOR", "SNUGFIT_TOKEN_FILE", "SNUGFIT_TLS_CA"] {
        let sandbox = Sandbox::new();
        sandbox
            .agent("run -- sh -c")
            .arg("exit 7")
            .env(name, OsStr::from_bytes(b"\xff"))
            .ran()
            .exits(7)
            .says(name);
        assert_eq!(sandbox.spooled(), 1);
    }
}

#[test]
fn a_profile_that_an_agent_left_as_a_temporary_file_is_imported() {
    let sandbox = Sandbox::new().with("left/spool/a.tmp", run_of("w", 100, 1).to_json_line());
    sandbox.recommend("import left").exits(0);
    assert_eq!(peaks(&sandbox), [100]);
}

#[test]
fn doctor_checks_the_settings_that_the_service_would_use() {
    let sandbox = Sandbox::new().with("tokens", "write secret\n");
    let collector = sandbox.collector_with("store", "--tokens tokens");
    let doctor = |settings: &str| {
        let common = format!(
            "SNUGFIT_HOME=service\nSNUGFIT_COLLECTOR={}\n",
            collector.url
        );
        sandbox.write("agent.env", common + settings);
        // The service would not see the token in the caller's environment.
        sandbox
            .agent("doctor --dmi none --settings agent.env")
            .env("SNUGFIT_TOKEN", "secret")
            .ran()
    };
    let report = doctor("SNUGFIT_TOKEN=\"secret\"").exits(0).stdout;
    for words in [
        "from agent.env",
        "service/spool",
        "takes reports",
        "Slurm",
        "Grid Engine",
    ] {
        assert!(report.contains(words), "{report}");
    }
    sandbox
        .agent("doctor --dmi none --settings missing")
        .ran()
        .exits(3);
    assert!(doctor("").exits(3).stdout.contains("FAILED"));
    let refused = doctor("SNUGFIT_OPTIONS=--include owner=bob")
        .exits(3)
        .says("owner");
    assert!(refused.stdout.contains("the service would not start"));
}
