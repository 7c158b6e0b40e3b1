//! These tests cover what `snugfit-agent watch` finds without privileges: scripts and Ray nodes.
//! Reading a task's outcome needs root, so the system tests cover that.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::process::CommandExt as _,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{CommandExt, Running, Sandbox, eventually, in_parallel, mib};

/// Returns a script that holds `mib` MiB until the FIFO `gate` is written to.
fn holding(mib: u32, gate: &str) -> String {
    format!("dd if=/dev/zero bs={mib}M count=1 2>/dev/null | (read -r _ <{gate}; cat >/dev/null)")
}

/// Starts a command with its output discarded, so that a process left by a failed test cannot hold
/// the test's own output open.
fn quietly(command: &mut Command) -> Running {
    Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()))
}

fn runnable(sandbox: &Sandbox, job: &str, script: &str) -> Running {
    sandbox.shell("mkfifo gate gate2");
    let variables = [
        ("BATCH_JOB_ID", job),
        ("BATCH_TASK_INDEX", "3"),
        ("SECRET", "hunter2"),
    ];
    quietly(sandbox.command("sh").args(["-c", script]).envs(variables))
}

fn holds(least: f64) -> impl Fn(&Value) -> bool {
    move |run| mib(&run["peak_memory_bytes"]) >= least
}

fn has_ended(run: &Value) -> bool {
    run["outcome"] != "running"
}

#[test]
fn a_tasks_runnables_make_one_profile_even_if_it_began_before_the_agent() {
    let sandbox = Sandbox::new();
    let mut background = runnable(&sandbox, "two-steps", &holding(30, "gate2"));
    let _agent = sandbox.watch("");
    sandbox.run_where("two-steps", "", holds(27.0));
    let mut first = runnable(&sandbox, "two-steps", &holding(60, "gate"));
    sandbox.run_where("two-steps", "", holds(81.0));
    for (gate, step) in [("gate", &mut first), ("gate2", &mut background)] {
        sandbox.write(gate, "\n");
        step.wait();
    }
    let run = sandbox.run_where("two-steps", "", has_ended);
    assert!(
        (88.0..100.0).contains(&mib(&run["peak_memory_bytes"])),
        "{run}"
    );
    assert_eq!(
        json!([run["source"], run["platform"], run["task_id"]]),
        json!(["watch", "gcp-batch", "3"])
    );
    assert!(!run.to_string().contains("hunter2"));

    // Until the next runnable has ended too, the task has not shown all that it needs.
    let mut last = runnable(&sandbox, "two-steps", &holding(130, "gate"));
    assert_eq!(
        sandbox.run_where("two-steps", "", holds(117.0))["peak_is_lower_bound"],
        true
    );
    sandbox.write("gate", "\n");
    last.wait();
}

#[test]
fn a_task_under_both_watch_and_run_is_counted_once() {
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    for (job, flag, workload) in [
        ("both", "", "both"),
        ("both-named", "--workload named", "named"),
    ] {
        let mut task = runnable(
            &sandbox,
            job,
            &format!("$AGENT run {flag} -- sh -c '{}'", holding(40, "gate")),
        );
        sandbox.run_where(workload, "", holds(36.0));
        // By the time that a later task is reported, this one has been seen.
        let mut later = runnable(&sandbox, &format!("after-{job}"), "read -r _ <gate2");
        sandbox.run_where(&format!("after-{job}"), "", |_| true);
        for (gate, step) in [("gate", &mut task), ("gate2", &mut later)] {
            sandbox.write(gate, "\n");
            step.wait();
        }
        assert_eq!(sandbox.finished(workload, "")["source"], "run");
        assert_eq!(
            sandbox
                .export("")
                .iter()
                .filter(|run| run["job_id"] == job)
                .count(),
            1
        );
    }
}

#[test]
fn a_task_that_goes_on_after_a_wrapped_step_is_recorded() {
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    let script = format!(
        "$AGENT run --workload prepare -- sleep 1; {}",
        holding(40, "gate")
    );
    let mut task = runnable(&sandbox, "longer", &script);
    sandbox.finished("prepare", "");
    sandbox.shell("sleep 2; echo >gate").exits(0);
    task.wait();
    sandbox.run_where("longer", "", holds(36.0));
}

#[test]
fn a_stopped_agent_flushes_and_a_restarted_one_goes_on_with_the_same_profile() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let flag = collector.flag();
    let mut task = runnable(&sandbox, "restart", &holding(40, "gate"));
    let mut agent = sandbox.watch(&flag);
    let before = sandbox.run_where("restart", &flag, holds(36.0));
    agent.signal(Signal::SIGTERM);
    assert!(agent.wait().success());
    let flushed = sandbox.runs_of("restart", &flag).remove(0);
    assert!(
        flushed["revision"].as_u64() > before["revision"].as_u64()
            && flushed["outcome"] == "running"
    );

    let _agent = sandbox.watch(&flag);
    sandbox.run_where("restart", &flag, |run| {
        run["revision"].as_u64() >= flushed["revision"].as_u64()
    });
    let mut later = runnable(&sandbox, "after-restart", "read -r _ <gate2");
    sandbox.run_where("after-restart", &flag, |_| true);
    for (gate, step) in [("gate", &mut task), ("gate2", &mut later)] {
        sandbox.write(gate, "\n");
        step.wait();
    }
    assert!(holds(36.0)(&sandbox.finished("restart", &flag)));
}

/// Starts a mock metadata server, and returns its URL. It answers a request that has `header` and
/// whose path ends in a key of `answers`.
fn metadata_server(
    header: &'static str,
    answers: Arc<Mutex<Vec<(&'static str, &'static str)>>>,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let has_header = lines
                .iter()
                .any(|line| line.to_lowercase().starts_with(header));
            let is_asked = |key: &str| has_header && lines[0].contains(&format!("/{key} "));
            let answer = answers
                .lock()
                .unwrap()
                .iter()
                .find(|(key, _)| is_asked(key))
                .map(|(_, text)| *text);
            let (status, text) = answer.map_or((404, ""), |text| (200, text));
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
                text.len()
            );
        }
    });
    url
}

#[test]
fn the_cloud_gives_the_machine_type_and_a_notice_of_preemption() {
    let cases = [
        (
            "on-gcp",
            "Google",
            "Google Compute Engine",
            "metadata-flavor: google",
            ("machine-type", "projects/1/machineTypes/n2-standard-4"),
            ("preempted", "TRUE"),
            "n2-standard-4",
        ),
        (
            "on-aws",
            "Amazon EC2",
            "m6a.large",
            "x-aws-ec2-metadata-token",
            ("token", "t"),
            ("instance-action", "{}"),
            "m6a.large",
        ),
    ];
    in_parallel(
        cases,
        |(job, vendor, product, header, answer, notice, machine_type)| {
            let sandbox = Sandbox::new()
                .with("dmi/sys_vendor", vendor)
                .with("dmi/product_name", format!("{product}\n"));
            let answers = Arc::new(Mutex::new(vec![answer]));
            let flag = format!("--metadata {}", metadata_server(header, answers.clone()));
            let report = sandbox
                .agent(&format!("doctor --dmi dmi {flag}"))
                .ran()
                .exits(0)
                .stdout;
            assert!(
                report.contains(&format!("ok: {machine_type} on")),
                "{report}"
            );
            let _agent = sandbox.watch(&flag);
            let mut task = runnable(&sandbox, job, "read -r _ <gate");
            sandbox.run_where(job, "", |run| run["outcome"] == "running");
            answers.lock().unwrap().push(notice);
            let run = sandbox.run_where(job, "", |run| run["outcome"] == "preempted");
            assert_eq!(
                json!([run["machine"]["type"], run["peak_is_lower_bound"]]),
                json!([machine_type, true])
            );
            sandbox.write("gate", "\n");
            task.wait();
        },
    );
}

#[test]
fn doctor_asks_no_metadata_server_off_the_clouds_and_fails_without_its_collector() {
    let sandbox = Sandbox::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = sandbox.collector("store");
    let words = format!(
        "doctor --dmi dmi --metadata http://{} {}",
        silent.local_addr().unwrap(),
        collector.flag()
    );
    assert!(
        sandbox
            .agent(&words)
            .ran()
            .exits(0)
            .stdout
            .contains("takes reports")
    );
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err());
    drop(collector);
    assert!(
        sandbox
            .agent(&words)
            .ran()
            .exits(3)
            .stdout
            .contains("FAILED: the collector")
    );
}

/// The system tests run the real Ray. These processes only bear its names, so nothing says how their
/// work ends. All cases are in one test, because the agent assumes that a machine has one Ray node.
#[test]
fn a_ray_node_has_a_profile_for_each_busy_period() {
    let sandbox = Sandbox::new().with(
        "ray_bootstrap_config.yaml",
        r#"{"cluster_name": "rl", "max_workers": 2}"#,
    );
    let store = tempfile::Builder::new()
        .prefix("plasma")
        .tempfile_in("/dev/shm")
        .unwrap();
    fs::write(&store, vec![1; 50 << 20]).unwrap();
    sandbox
        .shell("cp /bin/sh raylet && mkfifo gate gate2")
        .exits(0);
    let _agent = sandbox.watch("--ray-idle 1");
    let worker =
        |title: &str, script: &str| quietly(sandbox.command("sh").arg0(title).args(["-c", script]));

    for node_type in ["first", "restarted"] {
        let mut raylet = sandbox.command("./raylet");
        raylet
            .args([
                "-c",
                &format!("exec 3<'{}'; read -r _ <gate2", store.path().display()),
            ])
            .env("HOME", sandbox.path(""));
        raylet.envs([
            ("RAY_NODE_TYPE_NAME", node_type),
            ("RAY_OVERRIDE_RESOURCES", r#"{"CPU": 6}"#),
        ]);
        let raylet = Running::start(&mut raylet);
        let idle = worker("ray::IDLE", "read -r _ <gate2");
        let workload = format!("rl/{node_type}");
        for period in 1..=2 {
            let mut busy = worker("ray::train", &holding(40, "gate"));
            let runs = || sandbox.runs_of(&workload, "");
            eventually("the period has its peak", || {
                runs().len() == period && holds(81.0)(&runs()[0])
            });
            sandbox.write("gate", "\n");
            busy.wait();
            eventually("the period ends", || has_ended(&runs()[0]));
            let run = &runs()[0];
            assert!(!holds(100.0)(run), "{run}");
            assert_eq!(
                json!([
                    run["outcome"],
                    run["peak_is_lower_bound"],
                    run["requested_cpus"]
                ]),
                json!(["unknown", true, 6.0])
            );
        }
        drop((raylet, idle));
    }

    // This case cannot be a separate test, which would start a second Ray node at the same time.
    let wait = ["-c", "read -r _ <gate"];
    let raylet = quietly(
        sandbox
            .command("./raylet")
            .args(wait)
            .env("SNUGFIT_WORKLOAD", "killed"),
    );
    let worker = quietly(sandbox.command("sh").arg0("ray::train").args(wait));
    sandbox.run_where("killed", "", |_| true);
    drop((raylet, worker));
    assert_eq!(
        sandbox.run_where("killed", "", has_ended)["peak_is_lower_bound"],
        true
    );
}
