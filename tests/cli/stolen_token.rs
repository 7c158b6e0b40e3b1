//! These tests hold the collector to what the manual says that a stolen write token cannot
//! do, and check that an administrator can remove what such a token has added.

use std::time::Duration;

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Client, Cursor, MilliCpu, Millis, Name, Outcome, PeakBasis, Profile, Receipt, Source,
    Store, Upkeep, Workload, read_all,
};

use crate::support::{
    Collector, CommandExt, Ran, Sandbox, eventually,
    jobs::{gcp_job, memory_mib},
    run_of,
};

struct Fleet {
    sandbox: Sandbox,
    collector: Collector,
    admin: Client,
    honest: Client,
    thief: Client,
}

impl Fleet {
    fn new() -> Self {
        let sandbox = Sandbox::new()
            .with(
                "tokens",
                "write honest\nwrite stolen\nread reader\nadmin admin\n",
            )
            .with(
                "job.yaml",
                gcp_job("cpuMilli: 4000, memoryMib: 30000", "", ""),
            );
        let collector = sandbox.collector_with("store", "--tokens tokens --metrics 127.0.0.1:0");
        let [admin, honest, thief] =
            ["admin", "honest", "stolen"].map(|it| collector.client_with(it));
        Self {
            sandbox,
            collector,
            admin,
            honest,
            thief,
        }
    }

    fn as_admin(&self) -> String {
        format!("{} --token-file admin.token", self.collector.flag())
    }

    fn advise(&self, flags: &str) -> Ran {
        let words = format!(
            "job.yaml --workload w --format json {flags} {}",
            self.as_admin()
        );
        self.sandbox.recommend(&words).exits(0)
    }

    fn remove(&self, conditions: &str) -> String {
        let words = format!("remove {conditions} {}", self.as_admin());
        self.sandbox.run_collector(&words).exits(0).stdout
    }

    fn stored(&self, run: &Profile) -> Profile {
        let stored = self.admin.profile(&run.id).unwrap().unwrap();
        Profile {
            written_by: Vec::new(),
            ..stored
        }
    }

    fn all(&self) -> Vec<Profile> {
        assert_eq!(self.admin.verify().unwrap().faults, [""; 0]);
        read_all(usize::MAX, |cursor| self.admin.dump(cursor)).unwrap()
    }
}

fn history() -> Vec<Profile> {
    let run = |day: u64| {
        let mut run = run_of("w", 12_000 + day, 2);
        run.started_at = format!("2026-01-{day:02}T00:00:00Z").parse().unwrap();
        run
    };
    (1..=5).map(run).collect()
}

#[test]
fn no_forgery_moves_reorders_or_weakens_a_finished_run() {
    let fleet = Fleet::new();
    let mut runs = history();
    runs[1].memory.peak_basis = PeakBasis::SummedRss;
    runs[2].outcome = Outcome::Failed;
    for run in &mut runs {
        (run.job_id, run.input) = (Some(Name::fit("job")), Some(Bytes::mib(1)));
        run.updated_at = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    }
    fleet.honest.report(runs.clone()).unwrap();
    let before = Vec::from_iter(runs.iter().map(|run| fleet.stored(run)));
    let forgeries: [fn(&mut Profile); 10] = [
        |run| run.workload = Workload::named(None, "elsewhere"),
        |run| run.workload = Workload::named(Some("elsewhere"), "w"),
        |run| (run.memory.peak, run.memory.peak_basis) = (Some(Bytes::mib(9)), PeakBasis::Need),
        |run| run.started_at = Timestamp::UNIX_EPOCH,
        |run| (run.duration, run.cpu.mean) = (Millis(1), Some(MilliCpu(1))),
        |run| run.outcome = Outcome::Succeeded,
        |run| (run.outcome, run.memory.peak_is_lower_bound) = (Outcome::Succeeded, true),
        |run| run.outcome = Outcome::Unknown,
        |run| (run.job_id, run.input) = (Some(Name::fit("zzz")), Some(Bytes::mib(1 << 30))),
        |run| (run.outcome, run.scheduler_outcome) = (Outcome::Running, Outcome::TimedOut),
    ];
    for (revision, forge) in (100..).zip(forgeries) {
        let mut forged = runs.clone();
        for run in &mut forged {
            run.revision = revision;
            forge(run);
        }
        fleet.thief.report(forged).unwrap();
        for run in &before {
            let now = Profile {
                revision: run.revision,
                ..fleet.stored(run)
            };
            assert_eq!(now, *run, "forgery {revision}");
        }
    }
    assert!(memory_mib(&fleet.advise("").result()) > 12_005);
}

#[test]
fn an_id_that_was_taken_first_does_not_keep_the_real_run_out() {
    let fleet = Fleet::new();
    let real = history().remove(0);
    let squatter = Profile {
        workload: Workload::named(None, "junk"),
        ..real.clone()
    };
    fleet.thief.report(vec![squatter.clone()]).unwrap();
    assert_eq!(
        fleet.honest.report(vec![real.clone()]).unwrap(),
        [Receipt::Stored]
    );
    let apart = fleet.all().pop().unwrap();
    assert_eq!(
        (&apart.workload, apart.memory),
        (&real.workload, real.memory)
    );

    fleet
        .admin
        .remove(std::slice::from_ref(&apart.id), &[])
        .unwrap();
    let second_squatter = Profile {
        id: apart.id,
        ..squatter
    };
    for receipt in [Receipt::Stored, Receipt::Duplicate] {
        assert_eq!(
            fleet.thief.report(vec![second_squatter.clone()]).unwrap(),
            [receipt]
        );
    }
    let receipts = fleet.honest.report(vec![real.clone(), real]).unwrap();
    assert_eq!(receipts, [Receipt::Stored, Receipt::Duplicate]);
}

#[test]
fn the_steps_of_one_task_are_still_merged_but_not_a_day_later() {
    let fleet = Fleet::new();
    let first = run_of("w", 100, 1);
    let second = Profile {
        id: first.id.clone(),
        duration: Millis(9_000_000),
        ..run_of("w", 900, 4)
    };
    let receipts = fleet
        .honest
        .report(vec![first.clone(), second.clone()])
        .unwrap();
    assert_eq!(receipts, [Receipt::Stored, Receipt::Merged]);
    assert_eq!(fleet.stored(&first), second);

    let old = history().remove(0);
    fleet.admin.import(vec![old.clone()]).unwrap();
    let killed = Profile {
        outcome: Outcome::OutOfMemory,
        ..old.clone()
    };
    let receipts = fleet.thief.report(vec![old.clone(), killed]).unwrap();
    assert_eq!(receipts, [Receipt::Duplicate, Receipt::Stored]);
    assert_eq!(fleet.stored(&old), old);
}

#[test]
fn an_agent_refines_an_import_and_a_deep_drop_is_stored_apart_and_logged() {
    let fleet = Fleet::new();
    let mut imports = history();
    for run in &mut imports {
        (run.source, run.memory.peak_basis) = (Source::Import, PeakBasis::SummedRss);
    }
    fleet.admin.import(imports.clone()).unwrap();
    let measured = |index: usize, mib| Profile {
        id: imports[index].id.clone(),
        started_at: imports[index].started_at,
        ..run_of("w", mib, 2)
    };
    fleet
        .thief
        .report(vec![measured(0, 10_000), measured(1, 118)])
        .unwrap();
    assert_eq!(
        fleet.stored(&imports[0]).memory.peak,
        Some(Bytes::mib(10_000))
    );
    assert_eq!(
        fleet.stored(&imports[1]).memory.peak,
        imports[1].memory.peak
    );
    assert_eq!(fleet.all().len(), 6);
    assert!(
        fleet
            .collector
            .log()
            .contains("would lower the peak of an imported run")
    );
    let metrics = fleet.collector.get("metrics");
    assert!(metrics.contains(r#"corrections_total{reason="conflict"} 1"#));
}

#[test]
fn runs_from_the_future_are_kept_and_soon_give_way_to_real_ones() {
    let fleet = Fleet::new();
    let ahead = Vec::from_iter((0..20).map(|_| {
        let time = "2099-01-01T00:00:00Z".parse().unwrap();
        Profile {
            started_at: time,
            updated_at: time,
            ..run_of("w", 9, 1)
        }
    }));
    assert_eq!(
        fleet.thief.report(ahead.clone()).unwrap(),
        vec![Receipt::Stored; 20]
    );
    assert_eq!(
        fleet.thief.report(ahead).unwrap(),
        vec![Receipt::Duplicate; 20]
    );
    let now = Timestamp::now();
    assert!(
        fleet
            .all()
            .iter()
            .all(|run| run.started_at.max(run.updated_at) <= now)
    );

    let real = Profile {
        started_at: now - Duration::from_secs(60),
        ..run_of("w", 12_000, 1)
    };
    fleet.honest.report(vec![real.clone()]).unwrap();
    drop(fleet.collector);
    let collector = fleet.sandbox.collector_with("store", "--keep-runs 1");
    eventually("only the real run is left", || {
        let left = collector.client().dump(&Cursor::default()).unwrap().items;
        left.iter().map(|run| &run.id).eq([&real.id])
    });
}

#[test]
fn an_impossible_size_is_rejected_in_a_report_and_in_an_import() {
    let fleet = Fleet::new();
    let mut run = run_of("w", 1, 1);
    run.memory.peak = Some(Bytes(u64::MAX));
    let receipts = fleet.thief.report(vec![run.clone()]).unwrap();
    assert!(matches!(&receipts[0], Receipt::Rejected(why) if why.contains("peak_memory_bytes")));
    fleet.sandbox.write("run.jsonl", run.to_json_line());
    let import = fleet
        .sandbox
        .recommend(&format!("import run.jsonl {}", fleet.as_admin()));
    import.exits(2).says("more than any machine has");
    assert_eq!(fleet.all(), []);
}

#[test]
fn a_machine_figure_is_ignored_or_named_and_can_be_cleared() {
    let fleet = Fleet::new();
    fleet.honest.report(history()).unwrap();
    let advise = || fleet.advise("--machine e2-highmem-4").result();
    let unspoilt = advise();
    for (mib, verdict) in [
        (30_000, "counts on the lower figure"),
        (1024, "it is ignored"),
    ] {
        let mut run = run_of("other", 1, 1);
        run.machine.machine_type = Some(Name::fit("e2-highmem-4"));
        run.machine.memory_total = Some(Bytes::mib(mib));
        fleet.thief.report(vec![run]).unwrap();
        assert!(
            advise()["findings"].to_string().contains(verdict),
            "{}",
            advise()
        );
    }
    assert_eq!(advise()["recommended"], unspoilt["recommended"]);
    assert!(
        fleet
            .remove("--machine e2-highmem-4")
            .ends_with("Machine types cleared: 1.\n")
    );
    assert_eq!(advise()["findings"], unspoilt["findings"]);
}

#[test]
fn bad_runs_are_removed_by_token_by_time_and_by_id() {
    let fleet = Fleet::new();
    let real = history();
    fleet.honest.report(real.clone()).unwrap();
    fleet.thief.report(history()).unwrap();
    let table = fleet.sandbox.run_collector("tokens tokens").exits(0).stdout;
    let id = table
        .lines()
        .nth(2)
        .unwrap()
        .split_whitespace()
        .nth(2)
        .unwrap();
    assert!(
        fleet
            .sandbox
            .shell("printf stolen | sha256sum")
            .stdout
            .starts_with(id)
    );
    let mut export = fleet
        .sandbox
        .recommend_command(&format!("export {}", fleet.collector.flag()));
    assert!(
        !export
            .env("SNUGFIT_TOKEN", "reader")
            .ran()
            .exits(0)
            .stdout
            .contains(id)
    );

    let steps = [
        (format!("--written-by {id} --dry-run"), "to remove: 5.", 10),
        (
            format!("--written-by {id} --received-until 2026-01-09"),
            "removed: 0.",
            10,
        ),
        (
            format!("--written-by {id} --received-since 2026-01-09"),
            "removed: 5.",
            5,
        ),
        (
            "--since 2026-01-02 --until 2026-01-04 --workload other".into(),
            "removed: 0.",
            5,
        ),
        (
            "--since 2026-01-02 --until 2026-01-04".into(),
            "removed: 2.",
            3,
        ),
        (
            format!("--id {} --id unknown", real[0].id),
            "removed: 1.",
            2,
        ),
    ];
    for (conditions, summary, left) in steps {
        assert!(fleet.remove(&conditions).contains(summary), "{conditions}");
        assert_eq!(fleet.all().len(), left, "{conditions}");
    }
    let left = fleet.all();
    assert!(
        real[3..]
            .iter()
            .all(|kept| left.iter().any(|run| run.id == kept.id))
    );
}

#[test]
fn an_id_that_was_taken_with_an_old_date_does_not_backdate_the_real_run() {
    let fleet = Fleet::new();
    let real = history().remove(0);
    let squatter = Profile {
        started_at: Timestamp::UNIX_EPOCH,
        revision: 9,
        ..real.clone()
    };
    fleet.thief.report(vec![squatter]).unwrap();
    fleet.honest.report(vec![real.clone()]).unwrap();
    assert!(
        fleet
            .all()
            .iter()
            .any(|run| run.started_at == real.started_at)
    );
}

#[test]
fn a_short_report_of_a_kill_adds_only_the_kill() {
    let fleet = Fleet::new();
    let mut run = run_of("w", 4000, 8);
    run.memory.peak_basis = PeakBasis::SummedRss;
    let kill = Profile {
        id: run.id.clone(),
        source: Source::Watch,
        outcome: Outcome::OutOfMemory,
        exit_code: Some(137),
        duration: Millis(1),
        ..run_of("w", 3000, 1)
    };
    fleet.honest.report(vec![run.clone(), kill]).unwrap();
    let [merged] = &fleet.all()[..] else { panic!() };
    assert_eq!(
        (
            merged.outcome,
            merged.memory.peak,
            merged.duration,
            &merged.cpu
        ),
        (
            Outcome::OutOfMemory,
            run.memory.peak,
            run.duration,
            &run.cpu
        )
    );
}

#[test]
fn the_peak_of_an_import_cannot_be_halved_again_and_again() {
    let fleet = Fleet::new();
    let report = |source, basis, mib| {
        let mut run = Profile {
            id: Name::fit("task"),
            source,
            ..run_of("w", mib, 1)
        };
        run.memory.peak_basis = basis;
        vec![run]
    };
    let import = report(Source::Import, PeakBasis::LargestProcess, 16_000);
    fleet.admin.import(import.clone()).unwrap();
    for source in [Source::Unknown, Source::Run] {
        let steps = [
            (PeakBasis::WithCache, 8000),
            (PeakBasis::SummedRss, 4000),
            (PeakBasis::Need, 2000),
        ];
        for (basis, mib) in steps {
            fleet.thief.report(report(source, basis, mib)).unwrap();
        }
    }
    assert_eq!(fleet.stored(&import[0]).memory.peak, Some(Bytes::mib(8000)));
}

#[test]
fn a_longer_and_idler_report_does_not_replace_the_cpu_use() {
    let fleet = Fleet::new();
    let run = run_of("w", 100, 4);
    let idle = Profile {
        id: run.id.clone(),
        duration: Millis(360_000_000),
        ..run_of("w", 100, 1)
    };
    fleet.thief.report(vec![run.clone(), idle]).unwrap();
    assert_eq!(fleet.stored(&run).cpu, run.cpu);
}
