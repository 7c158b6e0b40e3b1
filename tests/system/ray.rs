//! These tests run the real Ray, in a network namespace that has only loopback.
//!
//! Two kinds of agent watch the node. One runs on the host, where it sees the drivers but cannot
//! reach Ray's head. The other runs in the node's namespaces, where it can ask the head but sees no
//! driver, as on a worker node.
#![allow(clippy::print_stdout)]

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{
    AGENT, Running, Sandbox, current_v1_cgroup, eventually, in_repository, jobs::finding, mib,
};

const WORKLOAD: &str = "rl/default";
/// Ray takes the cgroup that is mounted at the usual place for its container, and so for its memory.
const START: &str = r#"ip link set lo up
    unshare --mount sh -ec '
        echo $$ >"$0/cgroup.procs"; mount --bind "$0" /sys/fs/cgroup/memory
        ray start --head --disable-usage-stats --temp-dir "$PWD/t" --num-cpus 3 \
            --object-store-memory 300000000' "$0" && touch started && exec sleep infinity"#;

/// A Ray head, whose processes and drivers are all in one cgroup.
struct Head {
    sandbox: Sandbox,
    cgroup: String,
    namespaces: Option<Running>,
}

impl Head {
    fn start() -> Self {
        // Ray's sockets need a short path, and without the launcher's file it would look for a cloud.
        let sandbox = Sandbox::in_folder("/tmp")
            .with("ray_bootstrap_config.yaml", r#"{"cluster_name": "rl"}"#)
            .with(".ray/auth_token", "test-token");
        let cgroup = format!("{}/ray-test-{}", current_v1_cgroup(), std::process::id());
        fs::create_dir(&cgroup).unwrap();
        fs::write(format!("{cgroup}/memory.limit_in_bytes"), "5G").unwrap();
        let mut head = Self {
            sandbox,
            cgroup,
            namespaces: None,
        };
        let mut command = head.command("unshare");
        command.args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-c", START, &head.cgroup]);
        head.namespaces = Some(Running::start(&mut command));
        eventually("Ray has started", || head.sandbox.path("started").exists());
        head
    }

    fn command(&self, program: &str) -> Command {
        let programs = in_repository("target/ray/bin");
        assert!(programs.join("ray").exists(), "`.ci/run` installs Ray");
        let mut command = self.sandbox.command(program);
        command
            .env(
                "PATH",
                format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", programs.display()),
            )
            .env("HOME", self.sandbox.path(""))
            .envs([
                ("RAY_USAGE_STATS_ENABLED", "0"),
                ("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9/"),
                ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
                ("RAY_memory_usage_threshold", "0.7"),
            ])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    /// Returns the id of the first process in the node's namespaces.
    fn init(&self) -> String {
        let pid = self.namespaces.as_ref().unwrap().pid();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        children.unwrap().trim().into()
    }

    /// Starts an agent in the node's namespaces, which ends with them.
    fn watch_from_inside(&self, idle_s: u32) -> (Sandbox, Running) {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command("nsenter");
        command
            .args(["--target", &self.init(), "--net", "--pid", "--mount", AGENT])
            .args(["watch", "--dmi", "none", "--ray-idle", &idle_s.to_string()])
            .arg("--ray-token-file")
            .arg(self.sandbox.path(".ray/auth_token"))
            .stderr(File::create(sandbox.path("watch.log")).unwrap());
        let agent = Running::start(&mut command);
        eventually("the agent watches", || {
            sandbox.read("watch.log").contains("watching;")
        });
        (sandbox, agent)
    }

    /// Runs one driver of `ray_jobs.py`, and returns the highest need in MiB that the cgroup showed.
    fn run(&self, job: &str) -> f64 {
        let script =
            r#"echo $$ >"$0/cgroup.procs"; exec nsenter --target "$1" --net python "$2" "$3""#;
        let mut command = self.command("sh");
        command.args(["-c", script, &self.cgroup, &self.init()]);
        let mut driver = Running::start(
            command
                .arg(in_repository("tests/tools/ray_jobs.py"))
                .arg(job),
        );
        let mut peak: f64 = 0.0;
        while driver.0.try_wait().unwrap().is_none() {
            peak = peak.max(self.need_mib());
            thread::sleep(Duration::from_millis(20));
        }
        peak
    }

    fn need_mib(&self) -> f64 {
        let stat = fs::read_to_string(format!("{}/memory.stat", self.cgroup)).unwrap();
        let mut need = 0.0;
        for (name, bytes) in stat.lines().filter_map(|line| line.split_once(' ')) {
            if name == "total_rss" || name == "total_shmem" {
                need += mib(&bytes.parse().unwrap());
            }
        }
        need
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        self.namespaces = None;
        eventually("Ray's cgroup is empty", || {
            fs::remove_dir(&self.cgroup).is_ok()
        });
    }
}

/// Waits until the agent in `sandbox` has ended a busy period that is not in `seen`, and returns it.
#[track_caller]
fn next_period(sandbox: &Sandbox, seen: &mut Vec<Value>) -> Value {
    let mut new = Vec::new();
    eventually("a busy period ends", || {
        new = sandbox.runs_of(WORKLOAD, "");
        new.retain(|run| !seen.contains(&run["id"]));
        // A checkpoint may say that a worker was killed, but only the last report has the functions.
        let has_functions = |period: &Value| {
            let prefix = format!("{}/", period["id"].as_str().unwrap());
            sandbox
                .export("")
                .iter()
                .any(|run| run["id"].as_str().unwrap().starts_with(&prefix))
        };
        !new.is_empty()
            && new
                .iter()
                .all(|run| run["outcome"] != "running" && has_functions(run))
    });
    seen.extend(new.iter().map(|run| run["id"].clone()));
    new.remove(0)
}

#[test]
#[ignore = "system test"]
fn a_real_node_has_its_true_peak_and_outcome_and_each_functions_peak() {
    let head = Head::start();
    let host = Sandbox::new();
    let _on_host = host.watch("--ray-idle 3");
    let (inside, _inside_agent) = head.watch_from_inside(4);
    let (mut seen_on_host, mut seen_inside) = (Vec::new(), Vec::new());
    // The actor of the first job and those of Ray Data live on, and must not keep the node busy.
    for (job, on_host, from_head) in [
        ("tasks_and_actors", "succeeded", "succeeded"),
        ("data", "succeeded", "succeeded"),
        ("uncaught", "failed", "failed"),
        ("caught", "succeeded", "failed"),
        ("exhausted", "out_of_memory", "out_of_memory"),
    ] {
        let true_peak = head.run(job);
        let period = next_period(&host, &mut seen_on_host);
        let peak = mib(&period["peak_memory_bytes"]);
        assert!(
            (peak / true_peak - 1.0).abs() <= 0.05,
            "{job}: {peak} MiB for {true_peak}"
        );
        println!("{job}: the agent read {peak:.0} MiB, and the kernel {true_peak:.0}");
        let outcome_inside = next_period(&inside, &mut seen_inside)["outcome"].clone();
        assert_eq!(
            json!([period["outcome"], outcome_inside, period["requested_cpus"]]),
            json!([on_host, from_head, 3.0]),
            "{job}"
        );
    }
    assert_eq!(seen_on_host.len(), 5);

    // A worker's own Python and libraries take up to 120 MiB.
    for (name, held) in [("hold", 300.0), ("Model", 150.0)] {
        let runs = host.runs_of(&format!("{WORKLOAD}::{name}"), "");
        let peak = mib(&runs.last().unwrap()["peak_memory_bytes"]);
        assert!((held..held + 120.0).contains(&peak), "{name}: {peak}");
    }
    let node = json!({"resources": {"CPU": 3}, "node_config": {"machineType": "n2-standard-4"}});
    let cluster = json!({
        "cluster_name": "rl",
        "provider": {"type": "gcp"},
        "head_node_type": "default",
        "available_node_types": {"default": node},
    });
    host.write("cluster.yaml", cluster.to_string());
    let advice = host.recommend("cluster.yaml --format json").result();
    finding(&advice, "remote-memory");
    assert!(
        advice.to_string().contains("* 1024 * 1024) for hold"),
        "{advice}"
    );

    // The head takes several seconds to notice that a driver has been killed.
    let (patient, _patient_agent) = head.watch_from_inside(30);
    head.run("killed");
    let period = next_period(&host, &mut seen_on_host);
    assert_eq!(
        json!([period["outcome"], period["exit_code"]]),
        json!(["failed", 137])
    );
    assert_eq!(next_period(&patient, &mut Vec::new())["outcome"], "unknown");
}
