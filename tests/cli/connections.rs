//! These tests check that clients without a token cannot keep agents out.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

use snugfit_proto::{Cursor, Store};

use crate::support::{CommandExt, Sandbox, eventually, in_parallel, run_of};

const SERVE: &str = "--tokens tokens --max-connections 8 --metrics 127.0.0.1:0";
const TLS: &str = "--tls-cert server.pem --tls-key server.key";
/// A connection that has sent this much of HTTP/2 is well-formed, and has made no call.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const START_OF_TLS: &[u8] = b"\x16";

fn sandbox() -> Sandbox {
    Sandbox::new()
        .with_certificates()
        .with("tokens", "admin secret")
}

fn hold(address: &str, greeting: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    let _ = stream.write_all(greeting);
    stream
}

/// Waits until the collector closes a connection. The limit is far below that for idle agents.
fn await_close(mut stream: TcpStream) {
    stream
        .set_read_timeout(Some(Duration::from_secs(90)))
        .unwrap();
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn anonymous_connections_make_room_for_an_agent_and_are_soon_closed() {
    let cases = [
        ("", "", &b"P"[..]),
        ("", "", PREFACE),
        (TLS, "--tls-ca ca.pem", START_OF_TLS),
    ];
    in_parallel(cases, |(tls, ca, greeting)| {
        let sandbox = sandbox();
        let collector = sandbox.collector_with("store", &format!("{SERVE} {tls}"));
        let (_, address) = collector.url.split_once("://").unwrap();
        let held = Vec::from_iter((0..30).map(|_| hold(address, greeting)));
        sandbox.spool([run_of("w", 1, 1)]);
        let mut flush = sandbox.agent(&format!("flush {} {ca}", collector.flag()));
        flush
            .env("SNUGFIT_TOKEN", "secret")
            .ran()
            .exits(0)
            .says("delivered: 1");
        held.into_iter().for_each(await_close);
    });
}

#[test]
fn an_admitted_connection_outlasts_anonymous_ones_and_the_metrics_port_is_capped() {
    let sandbox = sandbox();
    let collector = sandbox.collector_with("store", SERVE);
    let client = collector.client_with("secret");
    client.workloads(&Cursor::default()).unwrap();
    let address = collector.url.trim_start_matches("http://");
    let mut held = Vec::from_iter((0..30).map(|_| hold(address, PREFACE)));
    held.extend((0..300).map(|_| hold(&collector.metrics_address(), b"GET")));
    assert!(collector.get("healthz").contains("200 OK"));
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", collector.process.pid()));
    assert!(descriptors.unwrap().count() < 100);

    held.into_iter().for_each(await_close);
    eventually("only the client is left", || {
        collector.get("metrics").contains("snugfit_connections 1\n")
    });
}
