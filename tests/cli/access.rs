//! These tests cover the collector's authentication and limits, and what it reports to its
//! operator.

use std::os::unix::net::UnixDatagram;

use nix::sys::signal::Signal;
use snugfit_proto::{
    Bytes, Cursor, MilliCpu, Millis, Profile, Source, Store, Timeline,
    v1::{self, collector_client::CollectorClient},
};
use tonic::Code;

use crate::support::{CommandExt, Sandbox, eventually, in_parallel, json_lines, run_of};

const TOKENS: &str = "\u{feff}# the fleet\r\nwrite w-secret\r\n\r\nWRITE\tw2-secret # next\r\n\
    read r-secret\r\nadmin a-secret\r\n";
const TLS: &str = "--tls-cert server.pem --tls-key server.key";

#[test]
fn each_role_may_do_only_its_part() {
    let sandbox = Sandbox::new()
        .with("tokens", TOKENS)
        .with("run.jsonl", run_of("w", 1, 1).to_json_line());
    let collector = sandbox.collector_with("store", "--tokens tokens");
    let roles = [
        ("", "     "),
        ("a-secre", "     "),
        ("w-secret", "y    "),
        ("w2-secret", "y    "),
        ("r-secret", " y   "),
        ("a-secret", "yyyyy"),
    ];
    for (token, expected) in roles {
        sandbox.write("token", format!("{token}\r\n"));
        let flags = format!("{} --token-file token", collector.flag());
        let calls = [
            sandbox
                .agent(&format!("doctor --dmi none {}", collector.flag()))
                .env("SNUGFIT_TOKEN", token)
                .ran(),
            sandbox.recommend(&format!("list {flags}")),
            sandbox.recommend(&format!("import run.jsonl {flags}")),
            sandbox.run_collector(&format!("backup copy {flags}")),
            sandbox.recommend(&format!("forget w {flags}")),
        ];
        let allowed: String = calls
            .iter()
            .map(|ran| if ran.status.success() { 'y' } else { ' ' })
            .collect();
        assert_eq!(allowed, expected, "{token}: {calls:?}");
    }
    sandbox
        .recommend(&format!(
            "import run.jsonl {} --token-file token",
            collector.flag()
        ))
        .exits(0);
    sandbox.write("token", "r-secret");
    sandbox
        .recommend(&format!("forget w {} --token-file token", collector.flag()))
        .exits(3)
        .says("role admin");
    sandbox.spool([Profile {
        source: Source::Import,
        ..run_of("w", 1, 1)
    }]);
    sandbox
        .agent(&format!("flush {}", collector.flag()))
        .env("SNUGFIT_TOKEN", "w-secret")
        .ran()
        .says("role admin");
    assert!(!collector.log().contains("secre"));
}

#[test]
fn tokens_are_read_again_on_sighup_unless_the_file_is_broken() {
    let sandbox = Sandbox::new().with("tokens", TOKENS);
    let collector = sandbox.collector_with("store", "--tokens tokens");
    let list = |token| {
        sandbox
            .recommend_command(&format!("list {}", collector.flag()))
            .env("SNUGFIT_TOKEN", token)
            .ran()
    };
    for (file, logged) in [
        ("read new-secret\n", "read the tokens again"),
        ("lost-secret read\n", "line 1 is not"),
    ] {
        sandbox.write("tokens", file);
        collector.process.signal(Signal::SIGHUP);
        eventually(logged, || collector.log().contains(logged));
        list("new-secret").exits(0);
        list("r-secret").exits(3).says("--token-file");
    }
    assert!(!collector.log().contains("secret"));
    sandbox
        .run_collector("serve --listen 127.0.0.1:0 --tokens tokens")
        .exits(2)
        .says("line 1");
}

#[test]
fn tls_takes_a_private_ca_or_the_systems_and_can_ask_for_a_certificate() {
    let sandbox = Sandbox::new().with_certificates().with("tokens", TOKENS);
    for half in ["--tokens tokens", TLS] {
        sandbox
            .run_collector(&format!("serve --listen 0.0.0.0:0 {half}"))
            .exits(2)
            .says("--insecure");
    }
    let other_ca = Sandbox::new().with_certificates();
    let collector = sandbox.collector_with("store", TLS);
    let list = |flags: &str| sandbox.recommend_command(&format!("list {flags}"));
    list(&format!("{} --tls-ca ca.pem", collector.flag()))
        .ran()
        .exits(0);
    list(&collector.flag())
        .env("SSL_CERT_FILE", "ca.pem")
        .ran()
        .exits(0);
    list(&collector.flag())
        .env("SSL_CERT_FILE", other_ca.path("ca.pem"))
        .ran()
        .exits(3)
        .says("--tls-ca");
    list(&collector.flag().replace("https", "http"))
        .ran()
        .exits(3)
        .says("https://");

    let strict = sandbox.collector_with("strict", &format!("{TLS} --tls-client-ca ca.pem"));
    let run = |flags| {
        sandbox
            .agent(&format!(
                "run {} --tls-ca ca.pem {flags} -- true",
                strict.flag()
            ))
            .ran()
    };
    run("").says("waits in the spool");
    let flush = format!(
        "flush {} --tls-ca ca.pem --tls-cert client.pem --tls-key client.key",
        strict.flag()
    );
    sandbox.agent(&flush).ran().exits(0).says("delivered: 1");
}

#[test]
fn an_agent_fails_over_and_huge_profiles_do_not_wedge_its_spool() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let timeline = Some(Timeline {
        step: Millis(1),
        memory: vec![Bytes(1 << 40); 9000],
        cpu: vec![MilliCpu(1); 9000],
    });
    sandbox.spool((0..80).map(|_| Profile {
        timeline: timeline.clone(),
        ..run_of("w", 1, 1)
    }));
    for round in 1..=4 {
        sandbox.spool([run_of("w", 1, 1)]);
        sandbox
            .agent(&format!(
                "flush --collector http://127.0.0.1:0,{},127.0.0.1:0",
                collector.url
            ))
            .ran()
            .says("delivered: 1");
        assert_eq!(
            (sandbox.spooled(), sandbox.export(&collector.flag()).len()),
            (0, round)
        );
    }
}

#[test]
fn a_short_run_gets_past_a_collector_that_hangs() {
    let sandbox = Sandbox::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = sandbox.collector("store");
    let words = format!(
        "run --collector {},{} -- true",
        silent.local_addr().unwrap(),
        collector.url
    );
    // Each run tries a random collector first, so all twelve succeed only if the agent fails
    // over.
    eventually("twelve runs out of twelve deliver", || {
        let warnings = in_parallel(0..12, |_| Sandbox::new().agent(&words).ran().stderr);
        warnings.iter().all(String::is_empty)
    });
}

#[test]
fn connections_and_reports_past_their_limits_are_refused_and_counted() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector_with(
        "store",
        "--max-connections 1 --max-rate 1 --metrics 127.0.0.1:0",
    );
    let holder = collector.client();
    holder.workloads(&Cursor::default()).unwrap();
    sandbox
        .recommend(&format!("list {}", collector.flag()))
        .exits(3);
    drop(holder);
    eventually("its place is free", || {
        collector.get("metrics").contains("snugfit_connections 0")
    });
    let client = collector.client();
    client.report(vec![run_of("w", 1, 1)]).unwrap();
    eventually("a report is too soon", || {
        client
            .report(Vec::new())
            .is_err_and(|error| error.0.contains("a second"))
    });
    let metrics = collector.get("metrics");
    for line in [
        "refusals_total{reason=\"connections\"}",
        "refusals_total{reason=\"rate\"} 1",
        "profiles_total{verdict=\"stored\"} 1",
        "healthy 1",
    ] {
        assert!(metrics.contains(&format!("snugfit_{line}")), "{metrics}");
    }
}

#[tokio::test]
async fn a_message_past_the_limit_and_more_than_there_is_room_for_are_refused() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let channel = tonic::transport::Channel::from_shared(collector.url.clone())
        .unwrap()
        .connect()
        .await
        .unwrap();
    let mut client = CollectorClient::new(channel.clone());
    let request_with_size = |bytes| v1::ReportRequest {
        profiles: vec![v1::Profile {
            workload: "x".repeat(bytes),
            ..run_of("w", 1, 1).into()
        }],
    };
    assert_eq!(
        client
            .report(request_with_size(5 << 20))
            .await
            .unwrap_err()
            .code(),
        Code::OutOfRange
    );

    // Each call sends a whole message and never ends, so the collector has to keep its memory.
    let mut held = tokio::task::JoinSet::new();
    for _ in 0..12 {
        let mut grpc = tonic::client::Grpc::new(channel.clone());
        let endless = tokio_stream::StreamExt::chain(
            tokio_stream::once(request_with_size(3 << 20)),
            tokio_stream::pending(),
        );
        held.spawn(async move {
            grpc.ready().await.unwrap();
            let codec = tonic_prost::ProstCodec::<_, v1::ReportResponse>::default();
            grpc.client_streaming(
                tonic::Request::new(endless),
                "/snugfit.v1.Collector/Report".parse().unwrap(),
                codec,
            )
            .await
        });
    }
    assert_eq!(
        held.join_next().await.unwrap().unwrap().unwrap_err().code(),
        Code::ResourceExhausted
    );
    client
        .list_workloads(v1::ListWorkloadsRequest::default())
        .await
        .unwrap();
}

#[test]
fn it_tells_systemd_and_logs_json() {
    let sandbox = Sandbox::in_folder("/tmp");
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    let next_notification = || {
        let mut buffer = [0; 64];
        let length = systemd.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
    };
    let mut collector = sandbox.collector_with("store", "--log-format json --metrics 127.0.0.1:0");
    assert_eq!(next_notification(), "READY=1");
    assert!(collector.get("healthz").contains("200 OK"));
    collector.process.signal(Signal::SIGTERM);
    assert_eq!(next_notification(), "STOPPING=1");
    assert!(collector.process.wait().success());
    assert_eq!(
        json_lines(&collector.log()).pop().unwrap()["reason"],
        "stopping"
    );
}
