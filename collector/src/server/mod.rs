//! The life cycle of the server, which listens and serves until a signal or a failed write.

mod auth;
mod connections;
mod health;
mod metrics;
mod rate;
mod retention;
mod scopes;
mod service;
mod settings;
mod tokens;
mod workload_metrics;
mod writer;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use prometheus_client::metrics::gauge::Gauge;
use sd_notify::NotifyState;
use snugfit_proto::{StoreError, served::collector_server::CollectorServer, v1};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    task::{JoinError, spawn_blocking},
    time::{sleep, timeout},
};
use tonic::{Request, Status, service::interceptor::InterceptedService, transport};

use self::{
    auth::Auth,
    connections::{Limits, Listener, Peer},
    health::{Health, Unhealthy},
    metrics::Metrics,
    retention::Retention,
    service::Service,
    settings::SettingsError,
    tokens::Tokens,
    writer::Writer,
};
pub(crate) use self::{
    settings::Settings,
    tokens::{TOKEN_ID_DIGITS, describe_file as describe_token_file},
};
use crate::{error::describe, store::Backend};

/// The time that calls in flight get to finish when the server stops. It is limited, because a
/// silent client must not hold up a restart.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const SWEEP_INTERVAL: Duration = Duration::from_mins(10);
/// The interval between HTTP/2 pings, which check that a client waiting for an answer is alive.
const PING_INTERVAL: Duration = Duration::from_mins(4);
/// The maximum size of a request to the health and reflection services, which need no token.
const MAX_UNAUTHENTICATED_MESSAGE: usize = 1024;
const MAX_CALLS_PER_CONNECTION: u32 = 64;
/// The number of file descriptors that connections must leave for the store and the metrics port.
const RESERVED_DESCRIPTORS: u64 = 128;
const MAX_METRICS_CONNECTIONS: usize = 32;
/// The length of the queue of unaccepted connections, which allows a fleet to connect all at once.
const LISTEN_BACKLOG: u32 = 4096;

/// The reason why the server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("cannot listen on {address}; choose another with --listen")]
    Listen {
        address: SocketAddr,
        source: io::Error,
    },
    #[error("cannot listen on {address}; choose another with --metrics")]
    ListenForMetrics {
        address: SocketAddr,
        source: io::Error,
    },
    #[error("a write failed; agents keep what was not acknowledged")]
    Write(#[source] StoreError),
    #[error(transparent)]
    DescriptorLimit(#[from] nix::Error),
    #[error(transparent)]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error(transparent)]
    Panicked(#[from] JoinError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A server that is ready to start: its settings are checked, and the files they name are read.
pub(crate) struct Server {
    settings: Settings,
    transport: transport::Server,
    tokens: Option<Arc<Tokens>>,
    scheme: &'static str,
}

impl Server {
    pub(crate) fn new(settings: Settings) -> Result<Self, SettingsError> {
        settings.check_exposure()?;
        let mut transport = transport::Server::builder()
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .http2_keepalive_interval(Some(PING_INTERVAL));
        let mut scheme = "http";
        if let Some(tls) = settings.tls_config()? {
            transport = transport.tls_config(tls).map_err(SettingsError::Tls)?;
            scheme = "https";
        }
        let tokens = match &settings.tokens {
            Some(path) => Some(Arc::new(Tokens::load(path)?)),
            None => None,
        };
        Ok(Self {
            settings,
            transport,
            tokens,
            scheme,
        })
    }

    /// Serves `store` until a signal or a failed write. The store is borrowed so that the caller
    /// drops it last, because it must not be closed on an async thread.
    pub(crate) fn serve(self, store: &Arc<dyn Backend>) -> Result<(), ServerError> {
        let runtime = Runtime::new()?;
        let outcome = runtime.block_on(self.run(store));
        // The wait is short, because a sweep or a compaction is safe to interrupt at any point.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }

    async fn run(mut self, store: &Arc<dyn Backend>) -> Result<(), ServerError> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let hangups = signal(SignalKind::hangup())?;
        let Settings {
            listen,
            max_connections,
            max_rate,
            retention,
            metrics_workloads,
            ..
        } = self.settings;
        let has_metrics = self.settings.metrics.is_some();
        let listener = bind(listen).map_err(|source| ServerError::Listen {
            address: listen,
            source,
        })?;
        let address = listener.local_addr()?;
        let metrics = Arc::new(Metrics::new());
        if let Some(address) = self.settings.metrics {
            serve_metrics(address, metrics.clone())?;
        }

        let (writer, mut writer_threads) = Writer::start(store);
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let health = Health::new(reporter, metrics.clone());
        health.set(health::probe(store).await).await;
        let collector = CollectorServer::new(Service::new(store.clone(), writer, metrics.clone()));
        let limits = Limits {
            connections: connection_limit(max_connections)?,
            reports_per_second: max_rate,
        };
        let open = metrics.connections.clone();
        let incoming = Listener::new(listener, limits, open, metrics.clone()).into_stream();
        let health_service = InterceptedService::new(
            health_service.max_decoding_message_size(MAX_UNAUTHENTICATED_MESSAGE),
            keep_connection_open,
        );
        let reflection_v1 = reflection().build_v1()?;
        let reflection_v1alpha = reflection().build_v1alpha()?;
        let (stop, stopped) = oneshot::channel::<()>();
        let server = self
            .transport
            .add_service(health_service)
            .add_service(reflection_v1.max_decoding_message_size(MAX_UNAUTHENTICATED_MESSAGE))
            .add_service(reflection_v1alpha.max_decoding_message_size(MAX_UNAUTHENTICATED_MESSAGE))
            .add_service(Auth::new(collector, self.tokens.clone(), metrics.clone()))
            .serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap_or_default() });
        let mut server = tokio::spawn(server);
        tracing::info!("listening on {}://{address}", self.scheme);
        let _ = sd_notify::notify(&[NotifyState::Ready]);

        let outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            // After one failed write, sled fails every later write, so only a restart helps.
            Some(written) = writer_threads.join_next() => written?.map_err(ServerError::Write),
            ended = &mut server => return Ok(ended??),
            never = health.monitor(store) => match never {},
            never = sweep_periodically(retention, store, &metrics) => match never {},
            never = metrics.workloads.refresh_periodically(store, metrics_workloads.into()),
                if has_metrics => match never {},
            never = reload_on_hangup(self.tokens.as_deref(), hangups) => match never {},
        };
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        health.set(Err(Unhealthy::Stopping)).await;
        drop(stop);
        let _ = timeout(DRAIN_TIMEOUT, server).await;
        outcome
    }
}

/// A load balancer has no token, and may keep one connection for all of its health checks.
fn keep_connection_open(request: Request<()>) -> Result<Request<()>, Status> {
    if let Some(peer) = Peer::from_extensions(request.extensions()) {
        peer.lift_deadline();
    }
    Ok(request)
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

/// Starts serving `/metrics` and `/healthz` in a background task.
fn serve_metrics(address: SocketAddr, metrics: Arc<Metrics>) -> Result<(), ServerError> {
    let listener =
        bind(address).map_err(|source| ServerError::ListenForMetrics { address, source })?;
    tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
    let limits = Limits {
        connections: MAX_METRICS_CONNECTIONS,
        reports_per_second: 1,
    };
    let listener = Listener::new(listener, limits, Gauge::default(), metrics.clone());
    tokio::spawn(axum::serve(listener, metrics.routes()).into_future());
    Ok(())
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Raises the process's limit on open files as far as possible, and returns how many of the
/// `requested` connections fit within that limit.
fn connection_limit(requested: u32) -> nix::Result<usize> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    let possible = hard_limit
        .saturating_sub(RESERVED_DESCRIPTORS)
        .clamp(1, requested.into());
    if possible < requested.into() {
        tracing::warn!(
            connections = possible,
            "the limit on open files allows no more"
        );
    }
    Ok(possible as usize)
}

async fn sweep_periodically(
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
        sleep(SWEEP_INTERVAL).await;
    }
}

async fn reload_on_hangup(tokens: Option<&Tokens>, mut hangups: Signal) -> Infallible {
    loop {
        hangups.recv().await;
        let Some(tokens) = tokens else { continue };
        match tokens.reload() {
            Ok(count) => tracing::info!(count, "read the tokens again"),
            Err(error) => tracing::error!(error = describe(&error), "the old tokens stay"),
        }
    }
}
