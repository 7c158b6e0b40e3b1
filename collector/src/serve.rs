//! The server's life: listen, serve, and stop on a signal or a failed write.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use snugfit_proto::{
    Store, StoreError,
    v1::{self, collector_server::CollectorServer},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    task::JoinHandle,
};
use tonic::transport::{Server, server::TcpIncoming};

use crate::{service::Service, writer::Writer};

/// How long calls in flight may take to finish. A silent client must not hold up a restart.
const DRAIN_TIME: Duration = Duration::from_secs(3);

#[tokio::main]
pub(crate) async fn serve(address: SocketAddr, store: impl Store + 'static) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let incoming = TcpIncoming::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))?
        .with_nodelay(Some(true));

    let store: Arc<dyn Store> = Arc::new(store);
    let (writer, writer_thread) = Writer::start(store.clone());
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<CollectorServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };

    tracing::info!("listening on http://{}", incoming.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    let server = Server::builder()
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(CollectorServer::new(Service::new(store, writer)))
        .serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap_or_default() });
    let mut server = tokio::spawn(server);

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        outcome = write_failure(writer_thread) => outcome,
        ended = &mut server => return Ok(ended??),
    };
    tracing::info!("stopping");
    drop(stop);
    let _ = tokio::time::timeout(DRAIN_TIME, server).await;
    outcome
}

/// After one failed write sled fails them all, so only a restart helps.
async fn write_failure(writer: JoinHandle<Result<(), StoreError>>) -> anyhow::Result<()> {
    writer.await?.context("a write failed; agents keep what was not acknowledged")
}
