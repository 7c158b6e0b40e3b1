//! Tests of discovery and reporting against a fake /proc and fake cgroups, with a simulated clock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use clap::Parser;
use jiff::Timestamp;
use snugfit_proto::{Bytes, Machine, Method, MilliCpu, Outcome, Profile};

use super::{reporter::Reporter, selection::Selection, watcher::Watcher};
use crate::{
    kernel::{
        cgroup::{CgroupMonitor, Version},
        fake::{FakeCgroup, FakeKernel, FakeProcess, fake_pid},
    },
    platform::{PlatformFlags, Platforms},
    upload::Report,
};

const CONTAINER_ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const GCP_TASK: &[&str] = &["BATCH_JOB_ID=etl", "BATCH_JOB_UID=u1", "BATCH_TASK_INDEX=3"];
const CGROUP: FakeCgroup = FakeCgroup {
    name: CONTAINER_ID,
    member: 1,
    anon: 100,
    cache: 300,
    peak: 400,
    faulted: 100,
    limit: 1000,
    cpu_seconds: 2,
    oom_kills: 0,
    refaults: 0,
};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    platforms: PlatformFlags,
}

/// A watcher on a fake machine.
struct Host {
    fake: FakeKernel,
    watcher: Watcher,
    now: Instant,
}

impl Host {
    fn new(version: Version) -> Self {
        Self::with_flags(version, "")
    }

    fn with_flags(version: Version, flags: &str) -> Self {
        let words = ["watch"].into_iter().chain(flags.split_whitespace());
        let flags = Flags::parse_from(words);
        let fake = FakeKernel::new(version);
        let watcher = Watcher::new(
            &fake.kernel,
            Platforms::new(&fake.kernel, None, &flags.platforms),
            flags.selection,
            Some(CgroupMonitor::new(&fake.kernel).unwrap()),
            &fake.path("docker"),
            Reporter::new(Machine::default(), Arc::default()),
        );
        // The simulated clock runs ahead, so that the real clock never decides what is due.
        let now = Instant::now() + Duration::from_secs(3600);
        Self { fake, watcher, now }
    }

    /// Lets the watcher work for four simulated seconds, and returns its reports.
    fn advance(&mut self) -> Vec<Report> {
        for _ in 0..4 {
            self.now += Duration::from_secs(1);
            self.watcher.work(self.now);
        }
        self.watcher.take_reports()
    }

    fn start_container(&self, environment: &'static [&'static str]) {
        self.fake.set_process(&FakeProcess {
            cgroup: CONTAINER_ID,
            environment,
            ..process(1, 100)
        });
        self.fake.set_cgroup(CGROUP);
    }

    /// Ends a process, and returns the final profile that follows.
    fn end(&mut self, number: i32, exit_code: Option<i32>) -> Profile {
        self.fake.remove_process(number);
        self.watcher.note_ended(fake_pid(number), self.now);
        if let Some(code) = exit_code {
            self.watcher
                .note_exit_code(fake_pid(number), code, self.now);
        }
        match self.advance().as_slice() {
            [Report::Final(profile)] => profile.clone(),
            reports => panic!("expected one final report among {}", reports.len()),
        }
    }
}

fn process(number: i32, anon: u64) -> FakeProcess {
    FakeProcess {
        number,
        name: "work",
        anon,
        ..FakeProcess::default()
    }
}

#[test]
fn a_container_is_discovered_sampled_and_ended() {
    for (version, method) in [
        (Version::V1, Method::CgroupV1),
        (Version::V2, Method::CgroupV2),
    ] {
        let mut host = Host::new(version);
        host.start_container(GCP_TASK);
        let reports = host.advance();
        let [Report::Checkpoint(checkpoint)] = reports.as_slice() else {
            panic!("expected one checkpoint among {}", reports.len());
        };
        assert_eq!(checkpoint.outcome, Outcome::Running);
        assert_eq!(checkpoint.memory.peak, Some(Bytes::mib(100)));

        host.fake.set_cgroup(FakeCgroup {
            peak: 550,
            faulted: 250,
            ..CGROUP
        });
        let profile = host.end(1, Some(0));
        assert_eq!(profile.id.to_string(), "gcp-batch//u1/3//0");
        assert_eq!(profile.workload.name.to_string(), "etl");
        assert_eq!(profile.outcome, Outcome::Succeeded);
        assert_eq!(profile.method, method);
        assert_eq!(profile.memory.peak, Some(Bytes::mib(250)));
        assert!(!profile.memory.peak_is_lower_bound);
        assert_eq!(profile.allowance.limit_memory, Some(Bytes::mib(1000)));
        assert!(profile.revision > checkpoint.revision);
    }
}

#[test]
fn a_container_that_is_not_a_task_is_left_alone() {
    let mut host = Host::new(Version::V2);
    host.start_container(&["PATH=/bin"]);
    assert!(host.advance().is_empty());
}

#[test]
fn a_killed_container_ran_out_of_memory() {
    let mut host = Host::new(Version::V2);
    host.start_container(GCP_TASK);
    host.advance();
    host.fake.set_cgroup(FakeCgroup {
        oom_kills: 1,
        ..CGROUP
    });
    let profile = host.end(1, Some(137));
    assert_eq!(profile.outcome, Outcome::OutOfMemory);
    assert_eq!(profile.exit_code, Some(137));
    assert!(profile.memory.peak_is_lower_bound);
}

#[test]
fn a_container_that_vanishes_without_an_exit_code_keeps_its_peak_as_a_lower_bound() {
    let mut host = Host::new(Version::V1);
    host.start_container(GCP_TASK);
    host.advance();
    host.fake.remove_cgroup(CONTAINER_ID);
    let profile = host.end(1, None);
    assert_eq!(profile.outcome, Outcome::Unknown);
    assert_eq!(profile.exit_code, None);
    assert_eq!(profile.memory.peak, Some(Bytes::mib(100)));
    assert!(profile.memory.peak_is_lower_bound);
}

#[test]
fn dockers_record_names_an_ecs_container_and_gives_its_exit_code() {
    let mut host = Host::new(Version::V2);
    let record = r#"{
        "Config": {
            "Env": ["AWS_BATCH_JOB_ID=j1:4", "AWS_BATCH_JOB_ARRAY_INDEX=4"],
            "Labels": {
                "com.amazonaws.ecs.task-definition-family": "align",
                "com.amazonaws.ecs.container-name": "main"
            }
        },
        "State": {"ExitCode": 3, "StartedAt": "2026-01-01", "FinishedAt": "2026-01-02"}
    }"#;
    host.fake.write(
        format!("docker/containers/{CONTAINER_ID}/config.v2.json"),
        record,
    );
    host.start_container(&["PATH=/bin"]);
    host.advance();
    let profile = host.end(1, None);
    assert_eq!(profile.id.to_string(), "aws-batch//j1/4/main/0");
    assert_eq!(profile.workload.name.to_string(), "align/main");
    assert_eq!(
        (profile.outcome, profile.exit_code),
        (Outcome::Failed, Some(3))
    );
}

#[test]
fn the_scripts_of_one_task_make_one_profile() {
    let mut host = Host::new(Version::V2);
    host.fake.set_process(&FakeProcess {
        environment: GCP_TASK,
        ..process(1, 80)
    });
    host.advance();
    let first = host.end(1, Some(0));
    assert_eq!(
        (first.outcome, first.method),
        (Outcome::Succeeded, Method::Proc)
    );

    host.fake.set_process(&FakeProcess {
        environment: GCP_TASK,
        ..process(2, 30)
    });
    host.advance();
    let second = host.end(2, Some(1));
    assert_eq!(second.id, first.id);
    assert_eq!(second.outcome, Outcome::Failed);
    assert_eq!(second.memory.peak, Some(Bytes::mib(80)));
}

#[test]
fn a_slurm_job_has_its_request_and_its_detached_processes() {
    let mut host = Host::new(Version::V2);
    let environment = &[
        "SLURM_JOB_ID=42",
        "SLURM_JOB_NAME=fit",
        "SLURM_JOB_CPUS_PER_NODE=4",
        "SLURM_MEM_PER_CPU=100",
    ];
    host.fake.set_process(&FakeProcess {
        name: "slurmstepd",
        ..process(1, 5)
    });
    host.fake.set_process(&FakeProcess {
        parent: 1,
        environment,
        ..process(2, 60)
    });
    host.fake.set_process(&FakeProcess {
        environment,
        ..process(3, 40)
    });
    host.advance();
    let profile = host.end(2, Some(0));
    assert_eq!(profile.workload.name.to_string(), "fit");
    assert_eq!(profile.outcome, Outcome::Succeeded);
    assert_eq!(profile.memory.peak, Some(Bytes::mib(100)));
    assert_eq!(profile.allowance.requested_memory, Some(Bytes::mib(400)));
    assert_eq!(profile.allowance.requested_cpus, Some(MilliCpu::cpus(4)));
}

#[test]
fn flags_choose_which_tasks_are_recorded() {
    for mistake in ["", "user=", "uid=root", "name=etl"] {
        assert!(Flags::try_parse_from(["watch", "--include", mistake]).is_err());
    }
    for (flags, is_recorded) in [
        ("--include et?", true),
        ("--include other --include platform=gcp-*", true),
        ("--include other", false),
        ("--include etl --exclude uid=0", false),
        ("--exclude user=*", true),
    ] {
        let mut host = Host::with_flags(Version::V2, flags);
        host.start_container(GCP_TASK);
        assert_eq!(!host.advance().is_empty(), is_recorded, "{flags}");
    }
}

#[test]
fn docker_tells_of_a_kill_whose_cgroup_has_gone_and_of_the_jobs_request() {
    let mut host = Host::new(Version::V2);
    let record = r#"{
        "Config": {
            "Env": ["AWS_BATCH_JOB_ID=j1"],
            "Labels": {"com.amazonaws.ecs.task-definition-family": "align"}
        },
        "State": {
            "ExitCode": 137, "OOMKilled": true,
            "StartedAt": "2026-01-01", "FinishedAt": "2026-01-02"
        }
    }"#;
    let folder = format!("docker/containers/{CONTAINER_ID}");
    host.fake.write(format!("{folder}/config.v2.json"), record);
    let resources = r#"{"Memory": 1048576000, "CpuShares": 2048}"#;
    host.fake
        .write(format!("{folder}/hostconfig.json"), resources);
    host.start_container(&["PATH=/bin"]);
    host.advance();
    host.fake.remove_cgroup(CONTAINER_ID);
    let profile = host.end(1, Some(137));
    assert_eq!(profile.outcome, Outcome::OutOfMemory);
    assert_eq!(profile.allowance.requested_memory, Some(Bytes::mib(1000)));
    assert_eq!(profile.allowance.requested_cpus, Some(MilliCpu::cpus(2)));
}

#[test]
fn a_slurm_job_is_found_in_a_cgroup_that_is_named_after_its_unique_id() {
    let mut host = Host::new(Version::V2);
    host.fake.set_process(&FakeProcess {
        name: "slurmstepd",
        cgroup: "system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_batch/slurm",
        ..process(1, 5)
    });
    let cgroup = "system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_batch/user/task_0";
    host.fake.set_process(&FakeProcess {
        parent: 1,
        environment: &["SLURM_JOB_ID=42", "SLURM_JOB_NAME=fit"],
        cgroup,
        ..process(2, 60)
    });
    // These two have cleared their environment, and only the first is in the job's cgroup.
    host.fake.set_process(&FakeProcess {
        cgroup,
        ..process(3, 40)
    });
    host.fake.set_process(&FakeProcess {
        cgroup: "system.slice/slurmstepd.scope/s5K1KKYAYG5E00/step_batch/user/task_0",
        ..process(4, 999)
    });
    host.advance();
    // The step's daemon is in the job's cgroup too, so the job is charged for it.
    assert_eq!(host.end(2, Some(0)).memory.peak, Some(Bytes::mib(105)));
}

#[test]
fn a_ray_node_in_a_watched_container_makes_one_profile() {
    let from_job: &[&str] = &["SNUGFIT_WORKLOAD=rl"];
    let from_launcher: &[&str] = &["SNUGFIT_WORKLOAD=rl", "RAY_NODE_TYPE_NAME=worker"];
    for (environment, platform) in [(from_job, "container"), (from_launcher, "ray")] {
        let mut host = Host::new(Version::V2);
        // The container has to be younger than the agent, which the fake start times are not.
        host.watcher.started_at = Timestamp::UNIX_EPOCH;
        host.start_container(from_job);
        let mut reports = host.advance();
        for (number, name) in [(2, "raylet"), (3, "ray::train")] {
            host.fake.set_process(&FakeProcess {
                name,
                environment,
                cgroup: CONTAINER_ID,
                ..process(number, 50)
            });
        }
        let members = [1, 2, 3].map(|number| format!("{}\n", fake_pid(number)));
        let list = host.fake.memory_folder(CONTAINER_ID).join("cgroup.procs");
        host.fake.write(list, members.concat());
        reports.extend(host.advance());
        host.watcher.report_all();
        reports.extend(host.watcher.take_reports());
        let profiles: Vec<Profile> = reports
            .into_iter()
            .map(|(Report::Checkpoint(profile) | Report::Final(profile))| profile)
            .collect();
        assert!(profiles.iter().all(|profile| profile.id == profiles[0].id));
        assert_eq!(profiles.last().unwrap().platform.as_str(), platform);
    }
}
