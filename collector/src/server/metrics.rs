//! Counters for Prometheus, and the plain HTTP port that serves them. No label holds a user's text.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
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
use snugfit_proto::Receipt;

type Label = [(&'static str, &'static str); 1];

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
    calls: Family<Label, Histogram>,
    pub(super) expired: Counter,
    pub(super) connections: Gauge,
    pub(super) is_healthy: Gauge,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut own = Self {
            registry: Registry::with_prefix("snugfit"),
            profiles: Family::default(),
            refusals: Family::default(),
            calls: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 8))
            }),
            expired: Counter::default(),
            connections: Gauge::default(),
            is_healthy: Gauge::default(),
        };
        own.registry.register(
            "profiles",
            "Profiles reported, by their verdict",
            own.profiles.clone(),
        );
        own.registry.register(
            "refusals",
            "Connections and calls turned away",
            own.refusals.clone(),
        );
        own.registry
            .register("call_seconds", "Time to answer a call", own.calls.clone());
        own.registry.register(
            "expired_profiles",
            "Profiles dropped by retention",
            own.expired.clone(),
        );
        own.registry
            .register("connections", "Open connections", own.connections.clone());
        own.registry.register(
            "healthy",
            "Whether the store takes reports",
            own.is_healthy.clone(),
        );
        own
    }

    pub(super) fn judged(&self, receipt: &Receipt) {
        let verdict = match receipt {
            Receipt::Stored => "stored",
            Receipt::Merged => "merged",
            Receipt::Duplicate => "duplicate",
            Receipt::Rejected(_) => "rejected",
            Receipt::Retry(_) => "retry",
        };
        self.profiles.get_or_create(&[("verdict", verdict)]).inc();
    }

    pub(super) fn refused(&self, refusal: Refusal) {
        let reason = match refusal {
            Refusal::Connections => "connections",
            Refusal::Token => "token",
            Refusal::Rate => "rate",
            Refusal::Message => "message",
            Refusal::Overload => "overload",
        };
        // The log tells of the first, and then ever more seldom.
        let count = self.refusals.get_or_create(&[("reason", reason)]).inc() + 1;
        if count.is_power_of_two() {
            tracing::warn!(reason, count, "refused a client");
        }
    }

    pub(super) fn answered(&self, method: &'static str, time: Duration) {
        self.calls
            .get_or_create(&[("method", method)])
            .observe(time.as_secs_f64());
    }

    pub(super) fn routes(self: Arc<Self>) -> Router {
        let metrics = async |State(own): State<Arc<Self>>| {
            let mut text = String::new();
            let status = encode(&mut text, &own.registry)
                .map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
            (
                status,
                [(
                    CONTENT_TYPE,
                    "application/openmetrics-text; version=1.0.0; charset=utf-8",
                )],
                text,
            )
        };
        let health = async |State(own): State<Arc<Self>>| match own.is_healthy.get() {
            1 => (StatusCode::OK, "ok\n"),
            _ => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the store takes no reports\n",
            ),
        };
        Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(health))
            .with_state(self)
    }
}
