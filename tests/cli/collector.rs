//! These tests cover `snugfit-collector` and its gRPC API.

use nix::sys::signal::Signal;
use snugfit_proto::{
    Cursor, Store,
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

use crate::support::{
    COLLECTOR, Collector, CommandExt, Sandbox, conformance, in_repository, run_of,
};

async fn connect(collector: &Collector) -> Channel {
    Channel::from_shared(collector.url.clone())
        .unwrap()
        .connect()
        .await
        .unwrap()
}

#[test]
fn sled_conforms() {
    conformance::CASES
        .iter()
        .for_each(|case| case(&Sandbox::new(), "store"));
}

#[test]
fn a_store_that_has_lost_part_of_its_log_is_refused() {
    for damage in ["truncate -s 0", "truncate -s 300", "shred -n 1"] {
        let sandbox = Sandbox::new();
        let collector = sandbox.collector("store");
        for _ in 0..9 {
            collector.client().report(vec![run_of("w", 1, 1)]).unwrap();
        }
        drop(collector);
        sandbox.shell(&format!("{damage} store/db")).exits(0);
        sandbox
            .run_collector("verify --store store")
            .exits(3)
            .says("snugfit-collector restore");
    }
    Sandbox::new()
        .run_collector("verify --store typo")
        .exits(3)
        .says("no store in typo");
}

#[test]
fn a_backup_that_is_not_whole_is_refused_before_anything_is_restored() {
    let faults = [
        ("$d", "cut short"),
        ("2d", "damaged"),
        ("2s/succeeded/failed/;2s/1/2/", "damaged"),
        ("1s/1/2/", "upgrade"),
        ("1d", "no backup"),
    ];
    for (edit, why) in faults {
        let sandbox = Sandbox::new();
        let sample = in_repository("tests/fixtures/format-1/profiles.backup");
        sandbox
            .shell(&format!("sed '{edit}' {} >bad", sample.display()))
            .exits(0);
        sandbox
            .run_collector("restore bad --store store")
            .exits(3)
            .says(why);
        assert!(!sandbox.path("store").exists());
    }
}

#[test]
fn an_operators_mistakes_lose_nothing_in_silence() {
    let sandbox = Sandbox::new().with("notes", "keep");
    let mut collector = sandbox.collector("store");
    sandbox
        .run_collector(&format!("backup notes {}", collector.flag()))
        .exits(3)
        .says("no backup");
    sandbox.shell("rm -r store").exits(0);
    let receipts = collector
        .client()
        .report(vec![run_of("w", 1, 1)])
        .unwrap_or_default();
    assert!(!receipts.contains(&snugfit_proto::Receipt::Stored));
    assert_eq!(collector.process.wait().code(), Some(3));
}

#[test]
fn a_store_of_format_2_or_3_opens_whole_and_is_whole_after_a_compaction() {
    let fixtures = in_repository("tests/fixtures");
    let expected = std::fs::read_to_string(fixtures.join("format-1/profiles.backup")).unwrap();
    for format in ["format-2", "format-3"] {
        let sandbox = Sandbox::new();
        sandbox
            .shell(&format!("cp -r {}/{format}/store .", fixtures.display()))
            .exits(0);
        for task in ["verify", "compact", "verify"] {
            sandbox
                .run_collector(&format!("{task} --store store"))
                .exits(0);
            sandbox.run_collector("backup copy --store store").exits(0);
            assert_eq!(sandbox.read("copy"), expected);
        }
    }
}

#[test]
fn a_record_file_that_is_missing_or_changed_is_found_and_its_profiles_are_saved() {
    for damage in ["rm", "truncate -s 20", "shred -n 1"] {
        let sandbox = Sandbox::new();
        let collector = sandbox.collector("store");
        let (client, run) = (collector.client(), run_of("w", 1, 1));
        client.report(vec![run.clone()]).unwrap();
        sandbox.shell(&format!("{damage} store/records/*")).exits(0);
        let maintain = |task: &str| sandbox.run_collector(&format!("{task} {}", collector.flag()));
        maintain("verify").exits(3).says(run.id.as_str());
        maintain("backup copy").exits(3).says("records/00000001");
        let receipts = client.report(vec![run.clone()]).unwrap();
        assert!(matches!(receipts[..], [snugfit_proto::Receipt::Retry(_)]));
        maintain("compact").exits(0);
        maintain("verify").exits(0);
        assert_eq!(client.profile(&run.id).unwrap(), Some(run));
    }
}

#[tokio::test]
async fn a_bad_profile_is_rejected_alone() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let mut client = CollectorClient::new(connect(&collector).await);
    let good = || v1::Profile::from(run_of("etl", 1, 1));
    let timeline = Some(v1::Timeline {
        step_ms: 1,
        memory_bytes: vec![1; 3000],
        cpu_milli: vec![1; 3000],
    });
    let profiles = vec![
        v1::Profile {
            workload: "a\0b".into(),
            ..good()
        },
        good(),
        v1::Profile {
            id: String::new(),
            ..good()
        },
        v1::Profile {
            started_at_ms: -1,
            ..good()
        },
        v1::Profile { timeline, ..good() },
        v1::Profile {
            outcome: 99,
            duration_ms: u64::MAX,
            ..good()
        },
    ];
    let receipts = client
        .report(v1::ReportRequest { profiles })
        .await
        .unwrap()
        .into_inner()
        .receipts;
    let verdicts: Vec<_> = receipts.iter().map(v1::Receipt::verdict).collect();
    let no = Verdict::Rejected;
    let yes = Verdict::Stored;
    assert_eq!(verdicts, [no, yes, no, no, no, yes]);
    assert_eq!(receipts[0].reason, "workload holds a control character");

    let too_many = client
        .report(v1::ReportRequest {
            profiles: vec![good(); 501],
        })
        .await;
    assert_eq!(too_many.unwrap_err().code(), tonic::Code::InvalidArgument);
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let channel = connect(&collector).await;
    for service in ["", "snugfit.v1.Collector"] {
        let health = HealthClient::new(channel.clone())
            .check(HealthCheckRequest {
                service: service.into(),
            })
            .await;
        assert_eq!(
            health.unwrap().into_inner().status(),
            ServingStatus::Serving
        );
    }
    let message_request = Some(MessageRequest::FileContainingSymbol(
        "snugfit.v1.Collector".into(),
    ));
    let request = tokio_stream::once(ServerReflectionRequest {
        host: String::new(),
        message_request,
    });
    let replies = ServerReflectionClient::new(channel)
        .server_reflection_info(request)
        .await;
    let reply = replies
        .unwrap()
        .into_inner()
        .next()
        .await
        .unwrap()
        .unwrap()
        .message_response;
    let Some(MessageResponse::FileDescriptorResponse(files)) = reply else {
        panic!("{reply:?}")
    };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("ListWorkloads"));
}

#[test]
fn it_refuses_what_is_unsafe_and_stops_cleanly() {
    let sandbox = Sandbox::new();
    let serve = |words: &str| {
        sandbox
            .command(COLLECTOR)
            .arg("serve")
            .args(words.split(' '))
            .ran()
    };
    serve("--listen 0.0.0.0:0").exits(2).says("--insecure");
    serve("--store http://localhost/db")
        .exits(2)
        .says("a folder or a postgres:// URL");
    sandbox.write("damaged/conf", "not a configuration");
    serve("--listen 127.0.0.1:0 --store damaged")
        .exits(3)
        .says("cannot open the store in damaged");

    let mut collector = sandbox.collector("store");
    serve("--listen 127.0.0.1:0 --store store")
        .exits(3)
        .says("another process has it open");
    let idle_client = collector.client();
    idle_client.workloads(&Cursor::default()).unwrap();
    collector.process.signal(Signal::SIGTERM);
    assert!(collector.process.wait().success());
}

#[test]
fn a_store_whose_creation_was_cut_short_opens() {
    let sandbox = Sandbox::new();
    drop(sandbox.collector("whole"));
    let cut = "mkdir -p store/blobs && head -c -4 whole/conf >store/conf";
    sandbox.shell(cut).exits(0);
    let collector = sandbox.collector("store");
    let run = crate::support::run_of("w", 1, 1);
    assert_eq!(collector.client().report(vec![run]).unwrap().len(), 1);
}
