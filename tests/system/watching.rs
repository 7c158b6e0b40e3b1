//! These tests run `snugfit-agent watch` beside the real Docker engine and containerd.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    Running, Sandbox, docker::Image, eventually, jobs::definition, json_lines, mib, shapes::Rig,
};

fn ecs(family: &str, job: &str) -> String {
    format!(
        "-l com.amazonaws.ecs.task-definition-family={family} -l \
         com.amazonaws.ecs.container-name=default -e AWS_BATCH_JOB_ID={job}"
    )
}

fn outcome_summary(run: &Value) -> Value {
    json!([run["outcome"], run["exit_code"]])
}

#[test]
#[ignore = "system test"]
fn a_killed_job_is_raised_an_oversized_one_is_shrunk_and_both_then_finish() {
    let image = Image::build();
    for (mib, first) in [
        (150, json!(["out_of_memory", 137])),
        (4000, json!(["succeeded", 0])),
    ] {
        let sandbox = Sandbox::new().with("job.json", definition(1.0, mib));
        let _agent = sandbox.watch("");
        let submit = |job: &str| {
            let request = sandbox.check("job.json")["current"]["memory_mib"].clone();
            image.run(
                &format!(
                    "{} --memory {request}m --memory-swap {request}m",
                    ecs("w", job)
                ),
                "/shapes steady",
            )
        };
        submit("first");
        let run = sandbox.run_where("w", "", |run| !run["exit_code"].is_null());
        assert_eq!(
            json!([
                outcome_summary(&run),
                run["limit_memory_bytes"],
                run["platform"]
            ]),
            json!([first, mib << 20, "aws-batch"])
        );
        let advised = sandbox.advise("job.json --cpus 1")["recommended"]["memory_mib"]
            .as_u64()
            .unwrap();
        assert!((250..800).contains(&advised), "{advised}");
        submit("second").exits(0);
        assert!(
            sandbox
                .read("watch.log")
                .contains("assuming that the ECS family \"w\" is the job definition's name")
        );
    }
}

#[test]
#[ignore = "system test"]
fn every_shape_is_measured_in_a_real_container() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    let names: Vec<_> = image
        .rig
        .shapes
        .iter()
        .map(|shape| shape.name.as_str())
        .collect();
    assert_eq!(
        image.rig.misses(&image.watch_shapes(&sandbox, &names, "")),
        []
    );
    for run in image.watch_shapes(
        &sandbox,
        &["cachespike", "cachecospike"],
        "--memory 300m --memory-swap 300m",
    ) {
        assert!(
            (mib(&run["peak_memory_bytes"]) - 240.0).abs() <= 9.2
                || run["peak_may_be_missed"] == true,
            "{run}"
        );
    }
}

#[test]
#[ignore = "system test"]
fn only_marked_containers_are_recorded_with_their_limits_and_outcomes() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    image.run("", "/sleep 0.5").exits(0);
    image
        .run(
            "-e SNUGFIT_WORKLOAD=wrapped -e SNUGFIT_HOME=/home",
            "/usr/local/bin/snugfit-agent run -- /sleep 0.5",
        )
        .exits(0);
    image
        .run(
            "-e SNUGFIT_WORKLOAD=slow --cpus 0.5",
            "/sh -c '(ulimit -t 1; while :; do :; done); exit 3'",
        )
        .exits(3);
    let slow = sandbox.finished("slow", "");
    assert_eq!(
        json!([outcome_summary(&slow), slow["limit_cpus"]]),
        json!([["failed", 3], 0.5])
    );
    assert!(
        slow["cpu_throttled_s"].as_f64().unwrap() > 0.0
            && slow["cpu_cores_mean"].as_f64().unwrap() > 0.1,
        "{slow}"
    );

    image
        .run(
            "-e SNUGFIT_WORKLOAD=child --memory 100m --memory-swap 100m",
            "/sh -c '/shapes steady; true'",
        )
        .exits(0);
    assert_eq!(
        outcome_summary(&sandbox.finished("child", "")),
        json!(["out_of_memory", 0])
    );
    assert_eq!(sandbox.export("").len(), 2);
}

#[test]
#[ignore = "system test"]
fn scripts_and_containers_of_one_task_make_one_profile() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    let script = |text: &str| {
        Running::start(
            sandbox
                .command("sh")
                .args(["-c", text])
                .envs([("BATCH_JOB_ID", "mixed"), ("BATCH_TASK_INDEX", "0")]),
        )
    };
    let mut background = script("exec sleep 600");
    script("sleep 1").wait();
    image
        .run(
            "-e BATCH_JOB_ID=mixed -e BATCH_TASK_INDEX=0",
            "/shapes steady",
        )
        .exits(0);
    background.signal(Signal::SIGTERM);
    background.wait();
    let run = sandbox.finished("mixed", "");
    assert!(
        outcome_summary(&run) == json!(["succeeded", 0])
            && (194.0..208.0).contains(&mib(&run["peak_memory_bytes"])),
        "{run}"
    );
    script("sleep 1; exit 4").wait();
    sandbox.run_where("mixed", "", |run| {
        outcome_summary(run) == json!(["failed", 4])
    });

    for (job, text) in [
        ("left", "(sleep 3 &); sleep 1.5".into()),
        (
            "half",
            format!(
                "{0} -e BATCH_JOB_ID -e BATCH_TASK_INDEX {1} /sleep 2; {0} {1} /sleep 2",
                "docker run --rm --network none", image.name
            ),
        ),
    ] {
        sandbox
            .shell(&format!(
                "BATCH_JOB_ID={job} BATCH_TASK_INDEX=0 sh -c '{text}'; true"
            ))
            .exits(0);
        assert_eq!(
            sandbox.finished(job, "")["peak_is_lower_bound"],
            true,
            "{job}"
        );
    }

    let mut killed = Running::start(
        sandbox
            .command("sleep")
            .arg("600")
            .envs([("BATCH_JOB_ID", "late"), ("BATCH_TASK_INDEX", "0")]),
    );
    sandbox
        .shell("BATCH_JOB_ID=late BATCH_TASK_INDEX=0 sleep 1; sleep 3")
        .exits(0);
    killed.signal(Signal::SIGKILL);
    killed.wait();
    assert_eq!(sandbox.finished("late", "")["outcome"], "unknown");

    let wrapper = crate::support::AGENT;
    sandbox
        .shell(&format!(
            "BATCH_JOB_ID=after BATCH_TASK_INDEX=0 sh -c '\"{wrapper}\" run -- \
        true; sleep 1; exit 5'; true"
        ))
        .exits(0);
    sandbox.run_where("after", "", |run| {
        outcome_summary(run) == json!(["failed", 5])
    });

    let hidden = format!(
        "BATCH_JOB_ID=hidden BATCH_TASK_INDEX=0 docker run --rm --network none {} /sleep 2",
        image.name
    );
    sandbox.shell(&hidden).exits(0);
    assert_eq!(sandbox.finished("hidden", "")["peak_is_lower_bound"], true);
}

#[test]
#[ignore = "system test"]
fn a_container_of_containerd_alone_is_found() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    let ctr = format!(
        r#"socket=$(ls /run/docker/containerd/containerd.sock \
            /run/containerd/containerd.sock 2>/dev/null | head -1)
        parent=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
        ctr --address "$socket" --namespace {0} run --rm --cgroup "$parent/{0}" \
            --env SNUGFIT_WORKLOAD=streamed --rootfs "$PWD/root" {0} /shapes spike; status=$?
        ctr --address "$socket" namespaces rm {0}; exit $status"#,
        image.name
    );
    image.rig.sandbox.shell(&ctr).exits(0);
    let run = sandbox.finished("streamed", "");
    assert!(
        outcome_summary(&run) == json!(["succeeded", 0])
            && (289.0..311.0).contains(&mib(&run["peak_memory_bytes"])),
        "{run}"
    );
}

#[test]
#[ignore = "system test"]
fn nothing_is_lost_or_doubled_by_an_outage_or_a_restart() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let flag = format!("--collector {address}");
    let collector = sandbox.collector_at(&address, "store");
    let agent = sandbox.watch(&flag);
    image.rig.sandbox.shell("mkfifo gate").exits(0);
    image
        .run(
            "-d -e SNUGFIT_WORKLOAD=long",
            "/sh -c '/shapes spike; read -r _ </disk/gate'",
        )
        .exits(0);
    sandbox.run_where("long", &flag, |run| mib(&run["peak_memory_bytes"]) > 250.0);

    drop(collector);
    for _ in 0..5 {
        image
            .run("-e SNUGFIT_WORKLOAD=brief", "/sleep 0.2")
            .exits(0);
    }
    let succeeded = |flag: &str| {
        sandbox
            .runs_of("brief", flag)
            .iter()
            .filter(|run| run["outcome"] == "succeeded")
            .count()
    };
    eventually("all are in the spool", || succeeded("") == 5);
    drop(agent);
    let _agent = sandbox.watch(&flag);
    let _collector = sandbox.collector_at(&address, "store");
    eventually("all are delivered", || succeeded(&flag) == 5);
    image.rig.sandbox.write("gate", "\n");
    let long = sandbox.finished("long", &flag);
    assert!(
        outcome_summary(&long) == json!(["succeeded", 0])
            && (289.0..311.0).contains(&mib(&long["peak_memory_bytes"])),
        "{long}"
    );
    assert_eq!(sandbox.export(&flag).len(), 6);
}

#[test]
#[ignore = "system test"]
fn an_agent_that_is_killed_for_good_leaves_a_lost_profile() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let agent = sandbox.watch("");
    image
        .run(
            "-d -e SNUGFIT_WORKLOAD=doomed",
            "/sh -c '/shapes steady; /sleep 600'",
        )
        .exits(0);
    sandbox.run_where("doomed", "", |run| mib(&run["peak_memory_bytes"]) > 170.0);
    drop(agent);
    let later = sandbox
        .shell(&format!(
            "'{}' export | sed -E 's/(updated_at\":\")[0-9]+/\\12020/'",
            crate::support::RECOMMEND
        ))
        .stdout;
    let later = Sandbox::new().with("left.jsonl", later);
    later.recommend("import left.jsonl").exits(0);
    assert_eq!(later.finished("doomed", "")["outcome"], "lost");
}

/// No engine runs in the VM, so the script does to the cgroups what an engine does.
#[test]
#[ignore = "system test"]
fn every_v2_layout_is_found_and_measured() {
    const SCRIPT: &str = r#"export SNUGFIT_HOME=/disk/home
        ./snugfit-agent watch --dmi none 2>/disk/log &
        until grep -qs watching /disk/log; do sleep 0.1; done
        contain() { # PARENT NAME LIMIT SHAPE
            parent=/sys/fs/cgroup; for step in $1; do
                parent=$parent/$step; mkdir -p $parent
                echo '+memory +cpu' >$parent/cgroup.subtree_control
            done
            group=$parent/$2; mkdir $group; echo $3 >$group/memory.max; mkfifo /tmp/go
            SNUGFIT_WORKLOAD=$4 sh -c "read -r _ </tmp/go; exec ./shapes $4 /disk" >/dev/null &
            echo $! >$group/cgroup.procs; sleep 1; echo >/tmp/go
            wait $! 2>/dev/null; sleep 0.2; rmdir $group; rm /tmp/go
        }
        id() { printf '%064x' $1; }
        contain docker $(id 1) max cospike
        contain system.slice docker-$(id 2).scope max cachespike
        contain 'ecstasks.slice ecstasks-a.slice' docker-$(id 3).scope 100M steady
        sleep 3; kill %1; wait; cat $SNUGFIT_HOME/spool/*.json"#;
    let rig = Rig::build();
    for kernel in ["6.12", "6.1"] {
        let runs = json_lines(&rig.in_vm(kernel, SCRIPT, &[]));
        let seen: Vec<_> = runs
            .iter()
            .map(|run| json!([run["workload"], run["method"], run["outcome"]]))
            .collect();
        let expected = [
            ("cospike", "succeeded"),
            ("cachespike", "succeeded"),
            ("steady", "out_of_memory"),
        ];
        assert_eq!(
            seen,
            expected.map(|(name, outcome)| json!([name, "cgroup_v2", outcome])),
            "{kernel}"
        );
        for run in &runs[..2] {
            let shape = rig
                .shapes
                .iter()
                .find(|shape| run["workload"] == *shape.name)
                .unwrap();
            assert!(
                shape.is_matched_by(mib(&run["peak_memory_bytes"])),
                "{kernel}: {run}"
            );
        }
    }
}
