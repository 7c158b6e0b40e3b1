//! The server's life: listen, serve, and stop on a signal or a failed write.

mod connections;
mod gate;
mod metrics;
mod retention;
mod service;
mod settings;
mod tokens;
mod writer;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use snugfit_proto::{
    StoreError,
    served::collector_server::{CollectorServer, SERVICE_NAME},
    v1,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tonic::transport::{Server, server::TcpIncoming};
use tonic_health::{ServingStatus, server::HealthReporter};

pub(crate) use self::settings::Settings;
use self::{
    gate::Gate, metrics::Metrics, retention::Retention, service::Service, tokens::Tokens,
    writer::Writer,
};
use crate::store::Backend;

/// How long calls in flight may take to finish. A silent client must not hold up a restart.
const DRAIN_TIME: Duration = Duration::from_secs(3);
const HEALTH_TICK: Duration = Duration::from_secs(1);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const SWEEP_TICK: Duration = Duration::from_mins(10);
/// A client that waits for an answer is asked this often whether it is still there.
const PING: Duration = Duration::from_mins(4);
/// For health and reflection, which need no token.
const OPEN_MESSAGE: usize = 1024;
const CALLS_PER_CONNECTION: u32 = 64;
/// For the store and the metrics.
const SPARE_DESCRIPTORS: u64 = 128;

/// Settings whose files have been read.
pub(crate) struct Plan {
    settings: Settings,
    server: Server,
    tokens: Option<Arc<Tokens>>,
    scheme: &'static str,
}

impl Plan {
    pub(crate) fn of(settings: Settings) -> anyhow::Result<Self> {
        settings.refuse_exposure()?;
        let server = Server::builder()
            .max_concurrent_streams(CALLS_PER_CONNECTION)
            .http2_keepalive_interval(Some(PING));
        let (server, scheme) = match settings.tls()? {
            Some(tls) => (
                server
                    .tls_config(tls)
                    .context("cannot use --tls-cert, --tls-key or --tls-client-ca")?,
                "https",
            ),
            None => (server, "http"),
        };
        let tokens = settings
            .tokens
            .as_deref()
            .map(Tokens::load)
            .transpose()?
            .map(Arc::new);
        Ok(Self {
            settings,
            server,
            tokens,
            scheme,
        })
    }

    /// The caller keeps `store`, which must not be closed on an async thread.
    pub(crate) fn serve(self, store: &Arc<dyn Backend>) -> anyhow::Result<()> {
        let runtime = Runtime::new()?;
        let outcome = runtime.block_on(self.run(store));
        // A sweep or a compaction can be cut off at any point.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }

    async fn run(mut self, store: &Arc<dyn Backend>) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let hang_ups = signal(SignalKind::hangup())?;
        let Settings {
            listen,
            max_connections,
            max_rate,
            retention,
            ..
        } = self.settings;
        let listener = bind(listen)
            .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
        let (address, metrics) = (listener.local_addr()?, Arc::new(Metrics::new()));
        if let Some(address) = self.settings.metrics {
            let listener = bind(address).with_context(|| {
                format!("cannot listen on {address}; choose another with --metrics")
            })?;
            tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
            tokio::spawn(axum::serve(listener, metrics.clone().routes()).into_future());
        }
        let (writer, mut writer_thread) = Writer::start(store.clone());
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let health = Health {
            reporter,
            metrics: metrics.clone(),
        };
        health.set(probe(store).await).await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let collector = CollectorServer::new(Service::new(store.clone(), writer, metrics.clone()));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let incoming = connections::accept(
            incoming,
            within_descriptors(max_connections)?,
            max_rate,
            metrics.clone(),
        );
        let (stop, stopped) = oneshot::channel::<()>();
        let server = self
            .server
            .add_service(health_service.max_decoding_message_size(OPEN_MESSAGE))
            .add_service(
                reflection()
                    .build_v1()?
                    .max_decoding_message_size(OPEN_MESSAGE),
            )
            .add_service(
                reflection()
                    .build_v1alpha()?
                    .max_decoding_message_size(OPEN_MESSAGE),
            )
            .add_service(Gate::new(collector, self.tokens.clone(), metrics.clone()))
            .serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap_or_default() });
        let mut server = tokio::spawn(server);
        tracing::info!("listening on {}://{address}", self.scheme);
        let _ = sd_notify::notify(&[NotifyState::Ready]);

        let outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            // After one failed write sled fails them all, so only a restart helps.
            written = &mut writer_thread => written?.context("a write failed; agents keep what was not acknowledged"),
            ended = &mut server => return Ok(ended??),
            never = health.follow(store) => match never {},
            never = keep_sweeping(retention, store, &metrics) => match never {},
            never = keep_reloading(self.tokens.as_deref(), hang_ups) => match never {},
        };
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        health.set(Err(StoreError("stopping".into()))).await;
        drop(stop);
        let _ = timeout(DRAIN_TIME, server).await;
        outcome
    }
}

/// With room for a fleet that connects all at once.
fn bind(address: std::net::SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

fn within_descriptors(connections: u32) -> anyhow::Result<usize> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let possible = most
        .saturating_sub(SPARE_DESCRIPTORS)
        .clamp(1, connections.into());
    if possible < connections.into() {
        tracing::warn!(
            connections = possible,
            "the limit on open files allows no more"
        );
    }
    Ok(possible as usize)
}

struct Health {
    reporter: HealthReporter,
    metrics: Arc<Metrics>,
}

impl Health {
    async fn follow(&self, store: &Arc<dyn Backend>) -> Infallible {
        loop {
            sleep(HEALTH_TICK).await;
            let mut answer = std::pin::pin!(probe(store));
            let state = match timeout(HEALTH_TIMEOUT, &mut answer).await {
                Ok(state) => state,
                Err(_) => {
                    self.set(Err(StoreError("the store does not answer".into())))
                        .await;
                    answer.await
                }
            };
            self.set(state).await;
        }
    }

    async fn set(&self, state: Result<(), StoreError>) {
        let was_healthy = self.metrics.is_healthy.set(state.is_ok().into()) == 1;
        match &state {
            Ok(()) if was_healthy => return,
            Ok(()) => tracing::info!("taking reports"),
            Err(reason) if was_healthy => tracing::warn!(%reason, "taking no reports"),
            Err(_) => {}
        }
        let status = if state.is_ok() {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        for service in ["", SERVICE_NAME] {
            self.reporter.set_service_status(service, status).await;
        }
    }
}

async fn probe(store: &Arc<dyn Backend>) -> Result<(), StoreError> {
    let store = store.clone();
    spawn_blocking(move || store.health())
        .await
        .unwrap_or_else(|panic| Err(StoreError(panic.to_string())))
}

async fn keep_sweeping(
    retention: Retention,
    store: &Arc<dyn Backend>,
    metrics: &Metrics,
) -> Infallible {
    loop {
        let store = store.clone();
        match spawn_blocking(move || retention.sweep(&*store)).await {
            Ok(Ok(dropped @ 1..)) => {
                metrics.expired.inc_by(dropped);
                tracing::info!(dropped, "dropped old profiles");
            }
            Ok(Err(error)) => tracing::warn!(%error, "cannot drop old profiles"),
            Ok(Ok(0)) | Err(_) => {}
        }
        sleep(SWEEP_TICK).await;
    }
}

async fn keep_reloading(tokens: Option<&Tokens>, mut hang_ups: Signal) -> Infallible {
    loop {
        hang_ups.recv().await;
        match tokens.map(Tokens::reload) {
            Some(Ok(count)) => tracing::info!(count, "read the tokens again"),
            Some(Err(error)) => {
                tracing::error!(error = format!("{error:#}"), "the old tokens stay")
            }
            None => {}
        }
    }
}
