//! These helpers simulate agents that keep reporting, and that send a profile again until it is
//! acknowledged.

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

/// Returns a profile with every part that an agent fills in, which takes about 2 KB.
pub(crate) fn full_profile(workload: &str, job: u64, task: u64) -> Profile {
    let mut run = run_of(workload, 3000 + task % 500, 2);
    let job = format!("nightly-{job:08}");
    let index = task.to_string();
    run.id = ProfileId::scheduled(ScheduledTask {
        platform: "gcp-batch",
        job: &job,
        task: &index,
        ..ScheduledTask::default()
    });
    run.platform = Name::fit("gcp-batch");
    run.job_id = Some(Name::fit(&job));
    run.task_id = Some(Name::fit(&index));
    run.started_at += Duration::from_secs(1_790_000_000 + task);
    run.updated_at = run.started_at;
    run.exit_code = Some(0);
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
    run.machine.machine_type = Some(Name::fit("n2-standard-8"));
    run.machine.memory_total = Some(Bytes::mib(32_000));
    run.machine.arch = Some(Name::fit("x86_64"));
    run.machine.kernel = Some(Name::fit("6.12.0-1-cloud-amd64"));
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
        let acknowledged = Arc::new(AtomicU64::new(0));
        let is_over = Arc::new(AtomicBool::new(false));
        let agent = |job| {
            let client = Client::new(urls).unwrap();
            let acknowledged = acknowledged.clone();
            let is_over = is_over.clone();
            thread::spawn(move || {
                let mut ids = Vec::new();
                while !is_over.load(Relaxed) {
                    let finals = Vec::from_iter(
                        (0..10).map(|task| full_profile("load", job, ids.len() as u64 + task)),
                    );
                    // This checkpoint arrives after its final profile, and must not replace it.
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

    /// Waits until `profiles` more profiles have been acknowledged.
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

/// Asserts that the store holds exactly the acknowledged profiles, each once and in its final form.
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
