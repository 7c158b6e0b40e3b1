//! A simulated fleet of agents. They speak gRPC over bare HTTP/2, so that they take little of the CPU
//! that they share with the collector.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use h2::client::SendRequest;
use prost::{Message, bytes::Bytes as Buffer};
use snugfit_proto::{
    Bytes, MilliCpu, Profile,
    v1::{self, Verdict},
};
use tokio::{net::TcpStream, task::JoinSet};
use tonic::codegen::http::Request;

use crate::support::{Collector, load::full_profile, noise};

pub(crate) const AGENTS: usize = 1000;
/// The size of the prefix of a gRPC message, which is a compression flag and a 4-byte length.
const PREFIX_BYTES: usize = 5;

/// Returns one profile of a fleet in which a hundred jobs run at once, with a thousand tasks each.
/// A tenth of the profiles belong to the workload `large`, and a hundredth to `medium`. The oldest
/// run that advice on `large` considers in a store of a million is its largest.
pub(crate) fn profile(number: u64) -> Profile {
    let lane = number % 100;
    let task = number / 100;
    let workload = match lane {
        0..10 => "large".into(),
        10 => "medium".into(),
        _ => format!("w{}", lane + task / 1000 % 10 * 100),
    };
    let mut run = full_profile(&workload, task / 1000 * 100 + lane, task);
    if lane == 0 && task % 1000 == 1 {
        run.memory.peak = Some(Bytes::mib(9000));
    }
    // Real timelines are irregular, and a regular one would take too little room in the store.
    let timeline = run.timeline.as_mut().unwrap();
    let steps = timeline.memory.iter_mut().zip(&mut timeline.cpu);
    for (step, (memory, cpu)) in (0..).zip(steps) {
        let draw = noise(number * 1000 + step);
        *memory = Bytes::mib(2000) + Bytes(draw % 25_000 * 4096);
        *cpu = MilliCpu(1000 + (draw >> 40) as u32 % 1000);
    }
    run
}

/// Returns the bytes of a `Report` call.
pub(crate) fn report(profiles: impl IntoIterator<Item = Profile>) -> Buffer {
    let profiles = profiles.into_iter().map(Into::into).collect();
    let message = v1::ReportRequest { profiles }.encode_to_vec();
    let length = (message.len() as u32).to_be_bytes();
    [&[0][..], &length, &message].concat().into()
}

/// Sends the reports, and returns how many profiles were stored a second. Each agent has its own
/// connection to one of the collectors, and sends one report at a time.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn ingest(
    collectors: &[&Collector],
    reports: impl Iterator<Item = Buffer> + Send + 'static,
) -> f64 {
    let mut connections = Vec::new();
    for collector in collectors.iter().cycle().take(AGENTS) {
        let address = collector.url.trim_start_matches("http://");
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (calls, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        connections.push(calls);
    }
    let reports = Arc::new(Mutex::new(reports));
    let start = Instant::now();
    let agent = |calls: SendRequest<Buffer>| {
        let reports = reports.clone();
        async move {
            let next = || reports.lock().unwrap().next();
            let mut stored = 0;
            while let Some(report) = next() {
                stored += send(calls.clone(), report).await;
            }
            stored
        }
    };
    let counts = JoinSet::from_iter(connections.into_iter().map(agent));
    let stored: usize = counts.join_all().await.into_iter().sum();
    stored as f64 / start.elapsed().as_secs_f64()
}

/// Makes one call, and returns its number of profiles, all of which must have been stored.
async fn send(calls: SendRequest<Buffer>, report: Buffer) -> usize {
    let request = Request::post("http://collector/snugfit.v1.Collector/Report")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(());
    let mut calls = calls.ready().await.unwrap();
    let (response, mut body) = calls.send_request(request.unwrap(), false).unwrap();
    body.send_data(report, true).unwrap();
    let (head, mut body) = response.await.unwrap().into_parts();
    assert_eq!(head.headers.get("grpc-message"), None);
    let mut message = Vec::new();
    while let Some(data) = body.data().await {
        let data = data.unwrap();
        body.flow_control().release_capacity(data.len()).unwrap();
        message.extend(data);
    }
    body.trailers().await.unwrap();
    let receipts = v1::ReportResponse::decode(&message[PREFIX_BYTES..])
        .unwrap()
        .receipts;
    assert!(
        receipts
            .iter()
            .all(|receipt| receipt.verdict() == Verdict::Stored)
    );
    receipts.len()
}
