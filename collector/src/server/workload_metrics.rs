//! The figures of the stored workloads, as Prometheus metrics.
//!
//! Only a fixed number of workloads get series of their own, and all others are added up under empty
//! labels. The sum over a metric's series is therefore always the total of the store.

use std::{
    convert::Infallible,
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use snugfit_proto::{WorkloadSummary, read_all};
use tokio::{task::spawn_blocking, time::sleep};

use crate::store::Backend;

const REFRESH_INTERVAL: Duration = Duration::from_mins(1);

/// A metric's name, its description, and the function that gives its value if that is known.
type Figure = (
    &'static str,
    &'static str,
    fn(&WorkloadSummary) -> Option<f64>,
);

/// These are gauges, because they fall when old runs are deleted.
const FIGURES: [Figure; 8] = [
    ("workload_runs", "Stored runs", |it| Some(it.runs as f64)),
    (
        "workload_out_of_memory_runs",
        "Stored runs that were killed for memory",
        |it| Some(it.out_of_memory_runs as f64),
    ),
    (
        "workload_requested_gib_hours",
        "Memory that the stored runs requested",
        |it| it.has_all_requests().then(|| it.requested_gib_hours()),
    ),
    (
        "workload_unused_gib_hours",
        "Memory that they requested and did not use",
        |it| Some(it.unused_gib_hours()),
    ),
    (
        "workload_requested_cpu_hours",
        "CPU time that the stored runs requested",
        |it| it.has_all_requests().then(|| it.requested_cpu_hours()),
    ),
    (
        "workload_unused_cpu_hours",
        "CPU time that they requested and did not use",
        |it| Some(it.unused_cpu_hours()),
    ),
    (
        "workload_peak_memory_bytes",
        "The highest peak of any stored run",
        |it| Some(it.peak_memory?.0 as f64),
    ),
    (
        "workload_requested_memory_bytes",
        "The request of the last run",
        |it| Some(it.last_requested_memory?.0 as f64),
    ),
];

/// The summaries that were read last. A scrape never waits for the store.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkloadMetrics(Arc<Mutex<Vec<WorkloadSummary>>>);

impl WorkloadMetrics {
    pub(super) async fn refresh_periodically(
        &self,
        store: &Arc<dyn Backend>,
        named: usize,
    ) -> Infallible {
        loop {
            self.refresh(store, named).await;
            sleep(REFRESH_INTERVAL).await;
        }
    }

    async fn refresh(&self, store: &Arc<dyn Backend>, named: usize) {
        let store = store.clone();
        let read = move || {
            read_all(usize::MAX, |cursor| store.workloads(cursor)).map(|all| condense(all, named))
        };
        match spawn_blocking(read).await {
            Ok(Ok(series)) => *self.0.lock().unwrap_or_else(PoisonError::into_inner) = series,
            Ok(Err(error)) => tracing::warn!(%error, "cannot read the workloads for the metrics"),
            Err(_) => {}
        }
    }
}

/// Keeps the `named` workloads with the largest shares of the unused memory and CPU time, and adds
/// up the rest.
fn condense(mut summaries: Vec<WorkloadSummary>, named: usize) -> Vec<WorkloadSummary> {
    let total = |figure: fn(&WorkloadSummary) -> f64| {
        summaries
            .iter()
            .map(figure)
            .sum::<f64>()
            .max(f64::MIN_POSITIVE)
    };
    let memory = total(WorkloadSummary::unused_gib_hours);
    let cpu = total(WorkloadSummary::unused_cpu_hours);
    let share = |it: &WorkloadSummary| it.unused_gib_hours() / memory + it.unused_cpu_hours() / cpu;
    summaries.sort_by(|a, b| share(b).total_cmp(&share(a)).then(b.runs.cmp(&a.runs)));
    let mut rest = WorkloadSummary::default();
    for summary in summaries.split_off(named.min(summaries.len())) {
        rest.add_summary(&summary);
    }
    (rest.peak_memory, rest.last_requested_memory) = (None, None);
    summaries.push(rest);
    summaries
}

impl Collector for WorkloadMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let series = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, help, value_of) in FIGURES {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for summary in series.iter() {
                let Some(value) = value_of(summary) else {
                    continue;
                };
                let workload = &summary.workload;
                let labels = [
                    ("scope", workload.scope.as_str()),
                    ("workload", workload.name.as_str()),
                ];
                metric.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
