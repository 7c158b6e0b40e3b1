//! These tests run collectors on Debian's PostgreSQL.

use snugfit_proto::{Bytes, Receipt, Store, Upkeep, read_all};

use crate::support::{
    Sandbox, conformance, eventually, in_parallel, in_repository,
    load::{Load, assert_kept, full_profile},
    postgres::Server,
    run_of,
};

#[test]
#[ignore = "system test"]
fn postgres_conforms() {
    let server = Server::start();
    for (index, case) in conformance::CASES.iter().enumerate() {
        case(
            &Sandbox::new(),
            &server.new_database(&format!("case{index}")),
        );
    }
}

#[test]
#[ignore = "system test"]
fn two_collectors_outlive_a_kill_and_a_crash_of_their_database() {
    let server = Server::start();
    let sandbox = Sandbox::new();
    let store = server.new_database("fleet");
    let [first, second] = [(); 2].map(|()| sandbox.collector_with(&store, "--metrics 127.0.0.1:0"));
    let load = Load::start(&format!("{},{}", first.url, second.url), 12);
    load.wait_for(2000);
    assert!(
        [&first, &second]
            .iter()
            .all(|collector| collector.get("metrics").contains("verdict=\"stored\""))
    );
    drop(first);
    load.wait_for(1000);
    server.run("pg_ctl -D data -m immediate stop");
    eventually("the health check fails", || {
        second.get("healthz").contains("503")
    });
    server.run("pg_ctl -D data -l log start");
    load.wait_for(1000);
    eventually("the health check passes", || {
        second.get("healthz").contains("200 OK")
    });
    assert_kept(&second.client(), &load.finish());
    assert!(!second.log().contains("secret"));
}

#[test]
#[ignore = "system test"]
fn a_database_of_format_1_opens_whole_and_a_newer_or_unproven_one_is_refused() {
    let server = Server::start();
    let sandbox = Sandbox::new().with_certificates();
    let store = server.new_database("old");
    let samples = in_repository("tests/fixtures/format-1");
    server.sandbox.write(
        "dump.sql",
        std::fs::read(samples.join("postgres.sql")).unwrap(),
    );
    server.run("psql -q -v ON_ERROR_STOP=1 -U snugfit -f dump.sql old");
    sandbox
        .run_collector(&format!("verify --store {store}"))
        .exits(0);
    sandbox
        .run_collector(&format!("backup copy --store {store}"))
        .exits(0);
    assert_eq!(
        sandbox.read("copy"),
        std::fs::read_to_string(samples.join("profiles.backup")).unwrap()
    );

    sandbox
        .run_collector(&format!(
            "backup copy --store {}",
            server.new_database("other")
        ))
        .exits(3)
        .says("no store");
    let (address, _) = store.split_once("sslrootcert").unwrap();
    sandbox
        .run_collector(&format!("verify --store {address}sslrootcert=ca.pem"))
        .exits(3)
        .says("sslrootcert=FILE");
    server.run("psql -c 'UPDATE snugfit_format SET version = 2' old");
    sandbox
        .run_collector(&format!("verify --store {store}"))
        .exits(3)
        .says("upgrade snugfit");
}

#[test]
#[ignore = "system test"]
fn four_writers_overlap_in_the_database() {
    let server = Server::start();
    let sandbox = Sandbox::new();
    let store = server.new_database("busy");
    let collectors = [(); 4].map(|()| sandbox.collector(&store));
    // This trigger holds each write just before its commit, when it has all of its locks, until four
    // writes have got that far. A sequence counts them, because it ignores transactions.
    server.sandbox.write(
        "meet.sql",
        "CREATE SEQUENCE arrivals;
         CREATE FUNCTION meet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           PERFORM nextval('arrivals');
           FOR attempt IN 1..500 LOOP
             IF (SELECT last_value FROM arrivals) >= 4 THEN RETURN NEW; END IF;
             PERFORM pg_sleep(0.01);
           END LOOP;
           RAISE 'the writes took turns';
         END $$;
         CREATE TRIGGER meet AFTER INSERT ON snugfit_workloads
           FOR EACH ROW EXECUTE FUNCTION meet();",
    );
    server.run("psql -q -v ON_ERROR_STOP=1 -U snugfit -f meet.sql busy");
    let receipts = in_parallel(
        collectors.iter().zip(["a", "b", "c", "d"]),
        |(collector, name)| collector.client().report(vec![run_of(name, 1, 1)]).unwrap(),
    );
    assert_eq!(receipts, [(); 4].map(|()| [Receipt::Stored]));
    assert_eq!(
        server.run("psql -Atc 'SELECT last_value FROM arrivals' busy"),
        "4\n"
    );
}

#[test]
#[ignore = "system test"]
fn collectors_that_merge_the_same_tasks_at_once_lose_no_report() {
    let server = Server::start();
    let sandbox = Sandbox::new();
    let store = server.new_database("shared");
    let collectors = [(); 4].map(|()| sandbox.collector(&store));
    in_parallel((0..).zip(&collectors), |(sender, collector)| {
        let client = collector.client();
        for job in 0..40 {
            // Each task gets its highest peak from another of the senders.
            let runs = (0..8).map(|task| {
                let mut run = full_profile(&format!("w{}", task % 3), job, task);
                run.memory.peak = Some(Bytes::mib(100 + (task + sender) % 4));
                run
            });
            let receipts = client.report(runs.collect()).unwrap();
            assert!(
                !receipts.iter().any(|it| matches!(it, Receipt::Retry(_))),
                "{receipts:?}"
            );
        }
    });
    let client = collectors[0].client();
    let stored = read_all(usize::MAX, |cursor| client.dump(cursor)).unwrap();
    assert_eq!(stored.len(), 320);
    assert!(
        stored
            .iter()
            .all(|run| run.memory.peak == Some(Bytes::mib(103)))
    );
    assert_eq!(client.verify().unwrap().faults, [""; 0]);
}
