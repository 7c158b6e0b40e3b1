//! The rate of sled alone, which the collector's rates are compared with.

use std::{fs::File, time::Instant};

use prost::Message;
use snugfit_proto::{MAX_BATCH, WorkloadSummary, v1};

use crate::{TIMED, fleet::profile, support::Sandbox};

/// Returns how many profiles a second sled alone stores, with each whole profile and its index
/// entries as values, and with a sync after each batch. The batches are built before the timing starts.
pub(crate) fn bare_rate(sandbox: &Sandbox) -> f64 {
    let numbers = Vec::from_iter(0..TIMED);
    let batches = numbers.chunks(MAX_BATCH).map(|numbers| {
        let mut batch = sled::Batch::default();
        for run in numbers.iter().copied().map(profile) {
            let tail = [
                &run.started_at.as_millisecond().to_be_bytes(),
                run.id.as_str().as_bytes(),
            ]
            .concat();
            let name = &run.workload.name;
            let job = run.job_id.as_ref().unwrap();
            let mut summary = WorkloadSummary::default();
            let whole = v1::Profile::from(run.clone());
            summary.add(&run);
            batch.insert(format!("p{}", run.id).as_str(), whole.encode_to_vec());
            batch.insert(
                [format!("w\0{name}\0").as_bytes(), &tail].concat(),
                v1::Profile {
                    timeline: None,
                    ..whole
                }
                .encode_to_vec(),
            );
            batch.insert(
                [format!("j{job}\0").as_bytes(), &tail].concat(),
                run.id.as_str(),
            );
            batch.insert(
                format!("s\0{name}\0").as_str(),
                v1::WorkloadSummary::from(summary).encode_to_vec(),
            );
        }
        batch
    });
    let batches: Vec<_> = batches.collect();
    let tree = sled::Config::new()
        .path(sandbox.path("bare"))
        .cache_capacity(16 << 20)
        .open()
        .unwrap();
    let log = File::open(sandbox.path("bare/db")).unwrap();
    let start = Instant::now();
    for batch in batches {
        tree.apply_batch(batch).unwrap();
        tree.flush().unwrap();
        log.sync_data().unwrap();
    }
    TIMED as f64 / start.elapsed().as_secs_f64()
}
