//! Every kind of store must pass these cases, which use it through a real collector. Each case gets
//! an empty store.

use std::{collections::BTreeSet, thread};

use snugfit_proto::{
    Bytes, Cursor, Name, Outcome, Profile, Receipt, Removed, Sample, Selector, Store, Timelines,
    Upkeep, Workload, read_all,
};

use super::{
    Collector, Sandbox, eventually, in_repository,
    load::{Load, assert_kept, full_profile},
    run_of,
};

pub(crate) const CASES: [fn(&Sandbox, &str); 11] = [
    a_sample_is_the_one_that_the_listing_gives,
    a_removal_renews_the_summaries,
    a_report_is_stored_once_and_outlives_a_kill,
    reports_that_race_are_each_stored_exactly_once,
    a_final_profile_replaces_its_checkpoint_in_every_index,
    pages_come_newest_first_and_hold_one_workload,
    a_machine_type_is_summed_up_by_its_lowest_memory,
    every_listing_goes_on_past_a_page,
    retention_and_forget_drop_the_oldest,
    maintenance_beside_reports_loses_nothing,
    a_backup_moves_everything_from_sled_and_back,
];

fn a_report_is_stored_once_and_outlives_a_kill(sandbox: &Sandbox, store: &str) {
    let run = run_of("etl", 100, 1);
    let receipts = sandbox
        .collector(store)
        .client()
        .report(vec![run.clone(), run.clone()]);
    assert_eq!(receipts.unwrap(), [Receipt::Stored, Receipt::Duplicate]);

    let collector = sandbox.collector(store);
    let client = collector.client();
    assert_eq!(
        client.report(vec![run.clone()]).unwrap(),
        [Receipt::Duplicate]
    );
    assert_eq!(client.profile(&run.id).unwrap(), Some(run));
    assert_eq!(client.profile(&Name::fit("other")).unwrap(), None);
    assert_eq!(
        client.workloads(&Cursor::default()).unwrap().items[0].runs,
        1
    );
}

fn reports_that_race_are_each_stored_exactly_once(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let runs: Vec<Profile> = (0..600).map(|_| run_of("etl", 1, 1)).collect();
    let send_all = || {
        let client = collector.client();
        let receipts = runs
            .chunks(200)
            .flat_map(|batch| client.report(batch.to_vec()).unwrap());
        receipts
            .filter(|receipt| *receipt == Receipt::Stored)
            .count()
    };
    let stored: usize = thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(send_all))
            .map(|sender| sender.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!(
        (stored, sandbox.export(&collector.flag()).len()),
        (600, 600)
    );
}

fn a_final_profile_replaces_its_checkpoint_in_every_index(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    let checkpoint = Profile {
        outcome: Outcome::Running,
        job_id: Some(Name::fit("j")),
        ..run_of("first", 300, 1)
    };
    let job_profiles = || {
        client
            .profiles(
                &Selector::Job(Name::fit("j")),
                Timelines::Omit,
                &Cursor::default(),
            )
            .unwrap()
            .items
    };
    client.report(vec![checkpoint.clone()]).unwrap();
    assert_eq!(job_profiles()[0].outcome, Outcome::Lost);

    let started_at = "2026-01-01T00:00:00Z".parse().unwrap();
    let last = Profile {
        id: checkpoint.id.clone(),
        job_id: checkpoint.job_id.clone(),
        started_at,
        ..run_of("second", 200, 1)
    };
    assert_eq!(
        client.report(vec![last, checkpoint]).unwrap(),
        [Receipt::Merged, Receipt::Duplicate]
    );
    let [merged] = &job_profiles()[..] else {
        panic!("{:?}", job_profiles())
    };
    assert_eq!(
        (merged.outcome, merged.memory.peak),
        (Outcome::Succeeded, Some(Bytes::mib(300)))
    );
    let summaries = client.workloads(&Cursor::default()).unwrap().items;
    assert_eq!(
        summaries
            .iter()
            .map(|s| (s.workload.name.as_str(), s.runs))
            .collect::<Vec<_>>(),
        [("second", 1)]
    );
    assert_eq!(sandbox.export(&collector.flag()).len(), 1);
}

fn pages_come_newest_first_and_hold_one_workload(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    let on_day = |name, day: u64| Profile {
        started_at: format!("2026-01-{day:02}T00:00:00Z").parse().unwrap(),
        ..run_of(name, day, 1)
    };
    let runs = [3, 1, 5, 2, 4]
        .into_iter()
        .flat_map(|day| [on_day("etl", day), on_day("etl2", day + 10)]);
    client.report(runs.collect()).unwrap();

    let selector = Selector::Workload(Workload::named(None, "etl"));
    let mut pages = Vec::new();
    let mut next = Some(Cursor::first(2));
    while let Some(cursor) = next {
        let page = client
            .profiles(&selector, Timelines::Omit, &cursor)
            .unwrap();
        pages.push(
            page.items
                .iter()
                .map(|run| run.memory.peak.unwrap().whole_mib())
                .collect::<Vec<_>>(),
        );
        next = cursor.after(&page);
    }
    assert_eq!(pages, [vec![5, 4], vec![3, 2], vec![1]]);
}

fn a_machine_type_is_summed_up_by_its_lowest_memory(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    for mib in [7950, 7939, 7960] {
        let mut run = run_of("etl", 1, 1);
        run.machine.machine_type = Some(Name::fit("e2-standard-2"));
        run.machine.memory_total = Some(Bytes::mib(mib));
        client.report(vec![run]).unwrap();
    }
    let machines = read_all(10, |cursor| client.machines(cursor)).unwrap();
    assert_eq!(
        machines
            .iter()
            .map(|m| m.lowest_memory_total)
            .collect::<Vec<_>>(),
        [Bytes::mib(7939)]
    );
}

fn every_listing_goes_on_past_a_page(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    let runs =
        Vec::from_iter((0..1100).map(|task| full_profile(&format!("wé{}", task % 550), 7, task)));
    let with_types = runs.iter().cloned().map(|mut run| {
        run.machine.machine_type = Some(Name::fit(run.workload.name.as_str()));
        run
    });
    for batch in Vec::from_iter(with_types).chunks(500) {
        client.report(batch.to_vec()).unwrap();
    }
    assert_eq!(client.workloads_in(&Name::default()).unwrap().len(), 500);
    assert_eq!(client.workloads_in(&Name::fit("w")).unwrap(), []);
    let listed = |selector, timelines| {
        read_all(usize::MAX, |cursor| {
            client.profiles(&selector, timelines, cursor)
        })
        .unwrap()
    };
    for selector in [
        Selector::All,
        Selector::Job(runs[0].job_id.clone().unwrap()),
    ] {
        let whole = listed(selector.clone(), Timelines::Include);
        let brief = listed(selector, Timelines::Omit);
        assert_eq!(
            (
                whole.len(),
                BTreeSet::from_iter(brief.iter().map(|run| &run.id)).len()
            ),
            (1100, 1100)
        );
        assert!(
            whole.iter().all(|run| run.timeline == runs[0].timeline)
                && brief.iter().all(|run| run.timeline.is_none())
        );
    }
    assert_eq!(
        read_all(usize::MAX, |cursor| client.workloads(cursor))
            .unwrap()
            .len(),
        550
    );
    assert_eq!(
        read_all(usize::MAX, |cursor| client.machines(cursor))
            .unwrap()
            .len(),
        550
    );
}

fn retention_and_forget_drop_the_oldest(sandbox: &Sandbox, store: &str) {
    let at = |name, year, peak| Profile {
        started_at: format!("{year}-01-01T00:00:00Z").parse().unwrap(),
        ..run_of(name, peak, 1)
    };
    let runs = vec![
        at("old", 2001, 1),
        at("w", 2001, 900),
        at("w", 2901, 800),
        at("w", 2902, 20),
        at("w", 2903, 10),
    ];
    // Only an import keeps times that lie in the future, and so never grow too old for this case.
    sandbox.collector(store).client().import(runs).unwrap();
    let left = |collector: &Collector| {
        let summaries = collector
            .client()
            .workloads(&Cursor::default())
            .unwrap()
            .items;
        Vec::from_iter(
            summaries
                .iter()
                .map(|summary| (summary.runs, summary.peak_memory.unwrap().whole_mib())),
        )
    };
    for (flags, expected) in [
        ("", vec![(4, 900), (1, 1)]),
        ("--keep-days 30", vec![(3, 800)]),
        ("--keep-runs 2", vec![(2, 20)]),
    ] {
        let collector = sandbox.collector_with(store, flags);
        eventually(flags, || left(&collector) == expected);
    }
    let collector = sandbox.collector(store);
    sandbox
        .recommend(&format!(
            "forget w --before 2903-01-01 {}",
            collector.flag()
        ))
        .exits(0);
    assert_eq!(left(&collector), [(1, 10)]);
}

fn maintenance_beside_reports_loses_nothing(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let load = Load::start(&collector.url, 2);
    load.wait_for(600);
    for task in ["backup live.backup", "verify", "compact", "verify"] {
        sandbox
            .run_collector(&format!("{task} {}", collector.flag()))
            .exits(0);
    }
    load.wait_for(100);
    assert_kept(&collector.client(), &load.finish());
    let backed_up = sandbox.read("live.backup").lines().count() - 2;
    assert!(backed_up >= 600);
    drop(collector);
    assert!(
        sandbox
            .run_collector(&format!("verify --store {store}"))
            .exits(0)
            .stdout
            .contains("sound")
    );
}

fn a_backup_moves_everything_from_sled_and_back(sandbox: &Sandbox, store: &str) {
    let sample = in_repository("tests/fixtures/format-1/profiles.backup");
    for (from, to, file) in [
        (sample.to_str().unwrap(), store, "first"),
        ("first", store, "again"),
        ("again", "other", "last"),
    ] {
        sandbox
            .run_collector(&format!("restore {from} --store {to}"))
            .exits(0);
        sandbox
            .run_collector(&format!("backup {file} --store {to}"))
            .exits(0);
        assert_eq!(
            sandbox.read(file),
            std::fs::read_to_string(&sample).unwrap()
        );
    }
}

fn a_sample_is_the_one_that_the_listing_gives(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    let mut runs = Vec::from_iter((0..1500).map(|task| full_profile("w", 1, task)));
    runs[3].memory.peak = Some(Bytes::mib(9000));
    // Of these checkpoints, the first hundred are of tasks that are running, and the rest are lost.
    for (index, run) in runs[100..300].iter_mut().enumerate() {
        run.outcome = Outcome::Running;
        if index < 100 {
            run.updated_at = jiff::Timestamp::now();
        }
    }
    for batch in runs.chunks(500) {
        client.report(batch.to_vec()).unwrap();
    }
    let workload = Workload::named(None, "w");
    let selector = Selector::Workload(workload.clone());
    let listed = read_all(usize::MAX, |cursor| {
        client.profiles(&selector, Timelines::Omit, cursor)
    });
    let sample = client.sample(&workload).unwrap();
    assert_eq!(sample, Sample::from_runs(&listed.unwrap()));
    let running = sample
        .runs
        .iter()
        .filter(|run| run.outcome == Outcome::Running);
    assert_eq!(running.count() + sample.omitted.running, 100);
    assert!(sample.omitted.successes > 200 && sample.runs.iter().any(|run| run.id == runs[3].id));
}

fn a_removal_renews_the_summaries(sandbox: &Sandbox, store: &str) {
    let collector = sandbox.collector(store);
    let client = collector.client();
    let mut runs = Vec::from_iter((0..4).map(|task| full_profile("w", 1, task)));
    runs[3].machine.memory_total = Some(Bytes::mib(1024));
    runs[0].machine.machine_type = Some(Name::fit("other"));
    client.report(runs.clone()).unwrap();
    let ids = [runs[3].id.clone(), runs[3].id.clone(), Name::fit("unknown")];
    let one_of_each = Removed {
        profiles: 1,
        machine_types: 1,
    };
    assert_eq!(client.remove(&ids, &[]).unwrap(), one_of_each);
    assert_eq!(
        client
            .remove(&[runs[1].id.clone()], &[Name::fit("other")])
            .unwrap(),
        one_of_each
    );

    client.compact().unwrap();
    let summary = &client.workloads(&Cursor::default()).unwrap().items[0];
    assert_eq!(
        (summary.runs, summary.peak_memory, summary.last_started_at),
        (2, runs[2].memory.peak, runs[2].started_at)
    );
    assert_eq!(client.machines(&Cursor::default()).unwrap().items, []);
    assert_eq!(client.verify().unwrap().faults, [""; 0]);
}
