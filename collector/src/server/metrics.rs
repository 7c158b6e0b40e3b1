//! The Prometheus metrics, and the plain HTTP routes that serve them. No label here holds text
//! from a user, so the number of series is bounded and no name leaks.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{
        StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    middleware::map_response,
    response::Response,
    routing::get,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use snugfit_proto::{Receipt, ShortName};

use super::workload_metrics::WorkloadMetrics;
use crate::store::Correction;

const CONTENT_TYPE_OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];

/// The limit or check that caused a connection or a call to be refused.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Connections,
    Token,
    Rate,
    Message,
    Overload,
}

pub(super) struct Metrics {
    registry: Registry,
    profiles: Family<Label, Counter>,
    refusals: Family<Label, Counter>,
    corrections: Family<Label, Counter>,
    calls: Family<Label, Histogram>,
    pub(super) expired: Counter,
    pub(super) connections: Gauge,
    pub(super) is_healthy: Gauge,
    pub(super) workloads: WorkloadMetrics,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("snugfit"),
            profiles: Family::default(),
            refusals: Family::default(),
            corrections: Family::default(),
            calls: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 8))
            }),
            expired: Counter::default(),
            connections: Gauge::default(),
            is_healthy: Gauge::default(),
            workloads: WorkloadMetrics::default(),
        };
        metrics.registry.register(
            "profiles",
            "Profiles reported, by their verdict",
            metrics.profiles.clone(),
        );
        metrics.registry.register(
            "refusals",
            "Connections and calls turned away",
            metrics.refusals.clone(),
        );
        metrics.registry.register(
            "corrections",
            "Reports that were not believed as they were",
            metrics.corrections.clone(),
        );
        metrics.registry.register(
            "call_seconds",
            "Time to answer a call",
            metrics.calls.clone(),
        );
        metrics.registry.register(
            "expired_profiles",
            "Profiles dropped by retention",
            metrics.expired.clone(),
        );
        metrics.registry.register(
            "connections",
            "Open connections",
            metrics.connections.clone(),
        );
        metrics.registry.register(
            "healthy",
            "Whether the store takes reports",
            metrics.is_healthy.clone(),
        );
        metrics
            .registry
            .register_collector(Box::new(metrics.workloads.clone()));
        metrics
    }

    pub(super) fn record_receipt(&self, receipt: &Receipt) {
        let verdict = match receipt {
            Receipt::Stored => "stored",
            Receipt::Merged => "merged",
            Receipt::Duplicate => "duplicate",
            Receipt::Rejected(_) => "rejected",
            Receipt::Retry(_) => "retry",
        };
        self.profiles.get_or_create(&[("verdict", verdict)]).inc();
    }

    pub(super) fn record_refusal(&self, refusal: Refusal) {
        let reason = match refusal {
            Refusal::Connections => "connections",
            Refusal::Token => "token",
            Refusal::Rate => "rate",
            Refusal::Message => "message",
            Refusal::Overload => "overload",
        };
        let count = self.refusals.get_or_create(&[("reason", reason)]).inc() + 1;
        if is_logged(count) {
            tracing::warn!(reason, count, "refused a client");
        }
    }

    pub(super) fn record_correction(&self, correction: &Correction, token_id: Option<&ShortName>) {
        let reason = match correction {
            Correction::Clock => "clock",
            Correction::StoredApart { .. } => "conflict",
        };
        let count = self.corrections.get_or_create(&[("reason", reason)]).inc() + 1;
        if is_logged(count) {
            let token_id = token_id.map(ShortName::as_str);
            tracing::warn!(token_id, count, "did not believe a report: {correction}");
        }
    }

    pub(super) fn record_call(&self, method: &'static str, time: Duration) {
        self.calls
            .get_or_create(&[("method", method)])
            .observe(time.as_secs_f64());
    }

    pub(super) fn routes(self: Arc<Self>) -> Router {
        let render = async |State(metrics): State<Arc<Self>>| {
            let mut text = String::new();
            let status = match encode(&mut text, &metrics.registry) {
                Ok(()) => StatusCode::OK,
                Err(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            (status, [(CONTENT_TYPE, CONTENT_TYPE_OPENMETRICS)], text)
        };
        let health = async |State(metrics): State<Arc<Self>>| match metrics.is_healthy.get() {
            1 => (StatusCode::OK, "ok\n"),
            _ => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the store takes no reports\n",
            ),
        };
        // A connection to this port is closed after ten seconds, so no client should reuse one.
        let close = async |response: Response| ([(CONNECTION, "close")], response);
        Router::new()
            .route("/metrics", get(render))
            .route("/healthz", get(health))
            .layer(map_response(close))
            .with_state(self)
    }
}

/// Only the 1st, 2nd, 4th, 8th and so on of a kind of event are logged, so that a flood cannot fill
/// the log.
fn is_logged(count: u64) -> bool {
    count.is_power_of_two()
}
