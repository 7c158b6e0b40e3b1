//! `snugfit-collector serve`, through gRPC.

use std::thread;

use nix::sys::signal::Signal;
use snugfit_proto::{
    Bytes, Cursor, Name, Outcome, Profile, Receipt, Selector, Store, Timelines, Workload, read_all,
    v1::{self, Verdict, collector_client::CollectorClient},
};
use tokio_stream::StreamExt;
use tonic::transport::Channel;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::support::{COLLECTOR, Collector, CommandExt, Sandbox, run_of};

async fn connect(collector: &Collector) -> Channel {
    Channel::from_shared(collector.url.clone()).unwrap().connect().await.unwrap()
}

#[test]
fn a_report_is_stored_once_and_outlives_a_kill() {
    let (sandbox, run) = (Sandbox::new(), run_of("etl", 100, 1));
    let receipts = sandbox.collector("store").client().report(vec![run.clone(), run.clone()]);
    assert_eq!(receipts.unwrap(), [Receipt::Stored, Receipt::Duplicate]);

    let collector = sandbox.collector("store");
    let client = collector.client();
    assert_eq!(client.report(vec![run.clone()]).unwrap(), [Receipt::Duplicate]);
    assert_eq!(client.profile(&run.id).unwrap(), Some(run));
    assert_eq!(client.profile(&Name::fit("other")).unwrap(), None);
    assert_eq!(client.workloads(&Cursor::default()).unwrap().items[0].runs, 1);
}

#[test]
fn reports_that_race_are_each_stored_exactly_once() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let runs: Vec<Profile> = (0..600).map(|_| run_of("etl", 1, 1)).collect();
    let send_all = || {
        let client = collector.client();
        let receipts = runs.chunks(200).flat_map(|batch| client.report(batch.to_vec()).unwrap());
        receipts.filter(|receipt| *receipt == Receipt::Stored).count()
    };
    let stored: usize = thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(send_all)).map(|sender| sender.join().unwrap()).iter().sum()
    });
    assert_eq!((stored, sandbox.export(&collector.flag()).len()), (600, 600));
}

#[test]
fn a_final_profile_replaces_its_checkpoint_in_every_index() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let client = collector.client();
    let checkpoint = Profile {
        outcome: Outcome::Running,
        job_id: Some(Name::fit("j")),
        ..run_of("first", 300, 1)
    };
    let of_job = || {
        client
            .profiles(&Selector::Job(Name::fit("j")), Timelines::Omit, &Cursor::default())
            .unwrap()
            .items
    };
    client.report(vec![checkpoint.clone()]).unwrap();
    assert_eq!(of_job()[0].outcome, Outcome::Lost);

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
    let [merged] = &of_job()[..] else { panic!("{:?}", of_job()) };
    assert_eq!((merged.outcome, merged.memory.peak), (Outcome::Succeeded, Some(Bytes::mib(300))));
    let summaries = client.workloads(&Cursor::default()).unwrap().items;
    assert_eq!(
        summaries.iter().map(|s| (s.workload.name.as_str(), s.runs)).collect::<Vec<_>>(),
        [("second", 1)]
    );
    assert_eq!(sandbox.export(&collector.flag()).len(), 1);
}

#[test]
fn pages_come_newest_first_and_hold_one_workload() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let client = collector.client();
    let on_day = |name, day: u64| Profile {
        started_at: format!("2026-01-{day:02}T00:00:00Z").parse().unwrap(),
        ..run_of(name, day, 1)
    };
    let runs =
        [3, 1, 5, 2, 4].into_iter().flat_map(|day| [on_day("etl", day), on_day("etl2", day + 10)]);
    client.report(runs.collect()).unwrap();

    let selector = Selector::Workload(Workload::named(None, "etl"));
    let (mut pages, mut next) = (Vec::new(), Some(Cursor::first(2)));
    while let Some(cursor) = next {
        let page = client.profiles(&selector, Timelines::Omit, &cursor).unwrap();
        pages.push(
            page.items.iter().map(|run| run.memory.peak.unwrap().whole_mib()).collect::<Vec<_>>(),
        );
        next = cursor.after(&page);
    }
    assert_eq!(pages, [vec![5, 4], vec![3, 2], vec![1]]);
}

#[test]
fn a_machine_type_is_summed_up_by_its_lowest_memory() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let client = collector.client();
    for mib in [7950, 7939, 7960] {
        let mut run = run_of("etl", 1, 1);
        (run.machine.machine_type, run.machine.memory_total) =
            (Some(Name::fit("e2-standard-2")), Some(Bytes::mib(mib)));
        client.report(vec![run]).unwrap();
    }
    let machines = read_all(10, |cursor| client.machines(cursor)).unwrap();
    assert_eq!(
        machines.iter().map(|m| m.lowest_memory_total).collect::<Vec<_>>(),
        [Bytes::mib(7939)]
    );
}

#[tokio::test]
async fn a_bad_profile_is_rejected_alone() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let mut client = CollectorClient::new(connect(&collector).await);
    let good = || v1::Profile::from(run_of("etl", 1, 1));
    let timeline =
        Some(v1::Timeline { step_ms: 1, memory_bytes: vec![1; 3000], cpu_milli: vec![1; 3000] });
    let profiles = vec![
        v1::Profile { workload: "a\0b".into(), ..good() },
        good(),
        v1::Profile { id: String::new(), ..good() },
        v1::Profile { started_at_ms: -1, ..good() },
        v1::Profile { timeline, ..good() },
        v1::Profile { outcome: 99, duration_ms: u64::MAX, ..good() },
    ];
    let receipts =
        client.report(v1::ReportRequest { profiles }).await.unwrap().into_inner().receipts;
    let verdicts: Vec<_> = receipts.iter().map(v1::Receipt::verdict).collect();
    let (no, yes) = (Verdict::Rejected, Verdict::Stored);
    assert_eq!(verdicts, [no, yes, no, no, no, yes]);
    assert_eq!(receipts[0].reason, "workload holds a control character");

    let too_many = client.report(v1::ReportRequest { profiles: vec![good(); 501] }).await;
    assert_eq!(too_many.unwrap_err().code(), tonic::Code::InvalidArgument);
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let channel = connect(&collector).await;
    for service in ["", "snugfit.v1.Collector"] {
        let health = HealthClient::new(channel.clone())
            .check(HealthCheckRequest { service: service.into() })
            .await;
        assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    }
    let message_request = Some(MessageRequest::FileContainingSymbol("snugfit.v1.Collector".into()));
    let request =
        tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
    let replies = ServerReflectionClient::new(channel).server_reflection_info(request).await;
    let reply = replies.unwrap().into_inner().next().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::FileDescriptorResponse(files)) = reply else { panic!("{reply:?}") };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("ListWorkloads"));
}

#[test]
fn it_refuses_what_is_unsafe_and_stops_cleanly() {
    let sandbox = Sandbox::new();
    let serve = |words: &str| sandbox.command(COLLECTOR).arg("serve").args(words.split(' ')).ran();
    serve("--listen 0.0.0.0:0").exits(2).says("--insecure");
    serve("--store postgres://localhost/db").exits(2).says("not a URL");
    sandbox.write("damaged/conf", "not a configuration");
    serve("--listen 127.0.0.1:0 --store damaged").exits(3).says("cannot open the store in damaged");

    let mut collector = sandbox.collector("store");
    serve("--listen 127.0.0.1:0 --store store").exits(3).says("another process has it open");
    let idle_client = collector.client();
    idle_client.workloads(&Cursor::default()).unwrap();
    collector.process.signal(Signal::SIGTERM);
    assert!(collector.process.wait().success());
}
