//! Agents that keep reporting, and send again whatever was not acknowledged.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use snugfit_proto::{
    Bytes, Client, CpuLevel, MilliCpu, Millis, Name, Outcome, Profile, ProfileId, Receipt,
    ScheduledTask, Store, Timeline, Upkeep, read_all,
};

use super::{eventually, run_of};

/// As large as an agent makes them, at about 2 KB.
pub(crate) fn full_profile(workload: &str, job: u64, task: u64) -> Profile {
    let (mut run, job, index) = (
        run_of(workload, 3000 + task % 500, 2),
        format!("nightly-{job:08}"),
        task.to_string(),
    );
    run.id = ProfileId::scheduled(ScheduledTask {
        platform: "gcp-batch",
        job: &job,
        task: &index,
        ..ScheduledTask::default()
    });
    (run.platform, run.job_id, run.task_id) = (
        Name::fit("gcp-batch"),
        Some(Name::fit(&job)),
        Some(Name::fit(&index)),
    );
    run.started_at += Duration::from_secs(1_790_000_000 + task);
    (run.updated_at, run.exit_code) = (run.started_at, Some(0));
    let memory = &mut run.memory;
    [
        memory.rss,
        memory.rss_sum,
        memory.with_cache,
        memory.address_space,
        memory.address_space_sum,
    ] = [memory.peak; 5];
    run.cpu.levels = (1..=8)
        .map(|step| CpuLevel {
            cores: MilliCpu(250 * step),
            duration: Millis(450_000),
        })
        .collect();
    (run.machine.machine_type, run.machine.memory_total) =
        (Some(Name::fit("n2-standard-8")), Some(Bytes::mib(32_000)));
    (run.machine.arch, run.machine.kernel) = (
        Some(Name::fit("x86_64")),
        Some(Name::fit("6.12.0-1-cloud-amd64")),
    );
    let (memory, cpu) = (0..240)
        .map(|step| {
            (
                Bytes::mib(2000 + step * 7 % 900),
                MilliCpu(1000 + step as u32),
            )
        })
        .unzip();
    Profile {
        timeline: Some(Timeline {
            step: Millis(15_000),
            memory,
            cpu,
        }),
        ..run
    }
}

pub(crate) struct Load {
    acknowledged: Arc<AtomicU64>,
    is_over: Arc<AtomicBool>,
    agents: Vec<JoinHandle<Vec<ProfileId>>>,
}

impl Load {
    pub(crate) fn start(urls: &str, agents: u64) -> Self {
        let (acknowledged, is_over) = (
            Arc::new(AtomicU64::new(0)),
            Arc::new(AtomicBool::new(false)),
        );
        let agent = |job| {
            let (client, acknowledged, is_over) = (
                Client::new(urls).unwrap(),
                acknowledged.clone(),
                is_over.clone(),
            );
            thread::spawn(move || {
                let mut ids = Vec::new();
                while !is_over.load(Relaxed) {
                    let finals = Vec::from_iter(
                        (0..10).map(|task| full_profile("load", job, ids.len() as u64 + task)),
                    );
                    // A checkpoint that comes after its final profile.
                    let late = Profile {
                        outcome: Outcome::Running,
                        revision: 9,
                        ..finals[0].clone()
                    };
                    let is_taken = |receipt: &Receipt| {
                        !matches!(receipt, Receipt::Retry(_) | Receipt::Rejected(_))
                    };
                    for batch in [finals.clone(), vec![late]] {
                        eventually("a report is acknowledged", || {
                            client
                                .report(batch.clone())
                                .is_ok_and(|receipts| receipts.iter().all(is_taken))
                        });
                    }
                    ids.extend(finals.into_iter().map(|run| run.id));
                    acknowledged.fetch_add(10, Relaxed);
                }
                ids
            })
        };
        Self {
            agents: (0..agents).map(agent).collect(),
            acknowledged,
            is_over,
        }
    }

    /// Until that many more are acknowledged.
    pub(crate) fn wait_for(&self, profiles: u64) {
        let goal = self.acknowledged.load(Relaxed) + profiles;
        eventually("reports are acknowledged", || {
            self.acknowledged.load(Relaxed) >= goal
        });
    }

    pub(crate) fn finish(self) -> BTreeSet<ProfileId> {
        self.is_over.store(true, Relaxed);
        self.agents
            .into_iter()
            .flat_map(|agent| agent.join().unwrap())
            .collect()
    }
}

/// The store has these and no others, each once and final.
#[track_caller]
pub(crate) fn assert_kept(store: &Client, acknowledged: &BTreeSet<ProfileId>) {
    let stored = read_all(usize::MAX, |cursor| store.dump(cursor)).unwrap();
    assert!(
        stored.iter().map(|run| &run.id).eq(acknowledged),
        "{} of {}",
        stored.len(),
        acknowledged.len()
    );
    assert!(stored.iter().all(|run| run.outcome == Outcome::Succeeded));
    assert_eq!(
        read_all(9, |cursor| store.workloads(cursor)).unwrap()[0].runs,
        stored.len() as u64
    );
    assert_eq!(store.verify().unwrap().faults, Vec::<String>::new());
}
