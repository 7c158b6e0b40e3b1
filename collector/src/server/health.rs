//! The collector's health, which is published through gRPC's health service and the metrics.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use snugfit_proto::{StoreError, served::collector_server::SERVICE_NAME};
use tokio::{
    task::{JoinError, spawn_blocking},
    time::{sleep, timeout},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::metrics::Metrics;
use crate::store::Backend;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// The reason why the collector accepts no reports.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unhealthy {
    #[error("stopping")]
    Stopping,
    #[error("the store does not answer")]
    ProbeTimedOut,
    #[error(transparent)]
    ProbePanicked(#[from] JoinError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) struct Health {
    reporter: HealthReporter,
    metrics: Arc<Metrics>,
}

impl Health {
    pub(super) fn new(reporter: HealthReporter, metrics: Arc<Metrics>) -> Self {
        Self { reporter, metrics }
    }

    /// Probes the store at regular intervals and publishes each result.
    pub(super) async fn monitor(&self, store: &Arc<dyn Backend>) -> Infallible {
        loop {
            sleep(PROBE_INTERVAL).await;
            let mut pending_probe = pin!(probe(store));
            let state = match timeout(PROBE_TIMEOUT, &mut pending_probe).await {
                Ok(state) => state,
                Err(_) => {
                    self.set(Err(Unhealthy::ProbeTimedOut)).await;
                    // No second probe starts while one is stuck, because each takes a thread.
                    pending_probe.await
                }
            };
            self.set(state).await;
        }
    }

    /// Publishes a state, and logs it if it differs from the previous one.
    pub(super) async fn set(&self, state: Result<(), Unhealthy>) {
        let was_healthy = self.metrics.is_healthy.set(state.is_ok().into()) == 1;
        match &state {
            Ok(()) if was_healthy => return,
            Ok(()) => tracing::info!("taking reports"),
            Err(reason) if was_healthy => tracing::warn!(%reason, "taking no reports"),
            Err(_) => {}
        }
        let status = match state {
            Ok(()) => ServingStatus::Serving,
            Err(_) => ServingStatus::NotServing,
        };
        // The empty name stands for the server as a whole.
        for service in ["", SERVICE_NAME] {
            self.reporter.set_service_status(service, status).await;
        }
    }
}

/// Asks the store once whether it is able to accept a report.
pub(super) async fn probe(store: &Arc<dyn Backend>) -> Result<(), Unhealthy> {
    let store = store.clone();
    Ok(spawn_blocking(move || store.health()).await??)
}
