//! The acceptance of TCP connections, in such a way that clients without a token cannot keep the
//! others out.
//!
//! A connection is *anonymous* until one of its calls has been admitted. It is closed if it stays so
//! for ten seconds, and the oldest anonymous connection is closed when a new one needs its slot.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    os::fd::{AsRawFd, RawFd},
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use nix::sys::socket::{Shutdown, shutdown};
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, Interval, Sleep, interval, sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Extensions,
    transport::server::{Connected, TlsConnectInfo},
};

use super::{
    metrics::{Metrics, Refusal},
    rate::RateLimiter,
};

const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(10);
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);
/// The time that a closed connection gets to give up its slot.
const EVICTION_TIMEOUT: Duration = Duration::from_millis(250);
/// The time that a connection may stay silent. A client that waits for a slow call does not reach
/// it, because that client answers the server's pings.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// The pause after a failure to accept a connection. The usual cause is a lack of file descriptors,
/// which an immediate retry would not cure.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The anonymous connections by their serial numbers, and so with the oldest first.
#[derive(Clone, Default)]
struct AnonymousList(Arc<Mutex<BTreeMap<u64, Anonymous>>>);

struct Anonymous {
    /// A connection leaves the list before it closes its socket, so this descriptor is valid.
    socket: RawFd,
    /// The time at which the connection is closed, which is `None` for a health checker.
    deadline: Option<Instant>,
}

impl AnonymousList {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Anonymous>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes the oldest connection, and returns whether there was one.
    fn evict_oldest(&self) -> bool {
        let mut list = self.lock();
        let oldest = list.pop_first();
        oldest
            .inspect(|(_, connection)| connection.close())
            .is_some()
    }

    fn close_expired(&self) {
        let now = Instant::now();
        self.lock().retain(|_, connection| {
            let has_expired = connection.deadline.is_some_and(|deadline| deadline <= now);
            if has_expired {
                connection.close();
            }
            !has_expired
        });
    }
}

impl Anonymous {
    /// Fails the socket's reads and writes, which ends its task in whatever state that is.
    fn close(&self) {
        let _ = shutdown(self.socket, Shutdown::Both);
    }
}

/// What a call knows of its connection.
#[derive(Clone)]
pub(super) struct Peer {
    serial: u64,
    anonymous: AnonymousList,
    is_admitted: Arc<AtomicBool>,
    pub(super) rate_limiter: Arc<RateLimiter>,
}

impl Peer {
    /// Returns the peer of a call, which tonic wraps if the connection has TLS.
    pub(super) fn from_extensions(extensions: &Extensions) -> Option<&Self> {
        match extensions.get::<TlsConnectInfo<Self>>() {
            Some(tls) => Some(tls.get_ref()),
            None => extensions.get(),
        }
    }

    /// Records that a call has been admitted, so that the connection is no longer anonymous.
    pub(super) fn admit(&self) {
        if !self.is_admitted.swap(true, Relaxed) {
            self.anonymous.lock().remove(&self.serial);
        }
    }

    /// Lets an anonymous connection stay open until its slot is needed.
    pub(super) fn lift_deadline(&self) {
        if let Some(connection) = self.anonymous.lock().get_mut(&self.serial) {
            connection.deadline = None;
        }
    }
}

/// The limits on the connections of one port.
pub(super) struct Limits {
    pub(super) connections: usize,
    pub(super) reports_per_second: u32,
}

pub(super) struct Listener {
    socket: TcpListener,
    slots: Arc<Semaphore>,
    reports_per_second: u32,
    anonymous: AnonymousList,
    expiry: Interval,
    accepted: u64,
    open: Gauge,
    metrics: Arc<Metrics>,
}

impl Listener {
    /// Creates a listener that counts its connections in `open`.
    pub(super) fn new(
        socket: TcpListener,
        limits: Limits,
        open: Gauge,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            socket,
            slots: Arc::new(Semaphore::new(limits.connections)),
            reports_per_second: limits.reports_per_second,
            anonymous: AnonymousList::default(),
            expiry: interval(EXPIRY_INTERVAL),
            accepted: 0,
            open,
            metrics,
        }
    }

    /// Accepts connections in a background task, for as long as the returned stream lives.
    pub(super) fn into_stream(mut self) -> ReceiverStream<io::Result<Connection>> {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    (connection, _) = self.next() => drop(sender.send(Ok(connection)).await),
                    () = sender.closed() => return,
                }
            }
        });
        ReceiverStream::new(receiver)
    }

    async fn next(&mut self) -> (Connection, SocketAddr) {
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                _ = self.expiry.tick() => {
                    self.anonymous.close_expired();
                    continue;
                }
            };
            match accepted {
                Ok((stream, address)) => {
                    if let Some(slot) = self.take_slot().await {
                        return (self.register(stream, slot), address);
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    /// Returns `None` if every slot belongs to a connection that has been admitted.
    async fn take_slot(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return Some(slot);
        }
        self.metrics.record_refusal(Refusal::Connections);
        if !self.anonymous.evict_oldest() {
            return None;
        }
        let slot = timeout(EVICTION_TIMEOUT, self.slots.clone().acquire_owned()).await;
        slot.ok()?.ok()
    }

    fn register(&mut self, stream: TcpStream, slot: OwnedSemaphorePermit) -> Connection {
        // This fails only for a connection that is broken already.
        let _ = stream.set_nodelay(true);
        self.accepted += 1;
        self.open.inc();
        let anonymous = Anonymous {
            socket: stream.as_raw_fd(),
            deadline: Some(Instant::now() + ANONYMOUS_TIMEOUT),
        };
        self.anonymous.lock().insert(self.accepted, anonymous);
        Connection {
            stream,
            peer: Peer {
                serial: self.accepted,
                anonymous: self.anonymous.clone(),
                is_admitted: Arc::default(),
                rate_limiter: Arc::new(RateLimiter::new(self.reports_per_second)),
            },
            read_deadline: Box::pin(sleep(IDLE_TIMEOUT)),
            open: self.open.clone(),
            _slot: slot,
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        self.next().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// A TCP stream that counts towards the connection limit, and whose reads time out.
pub(super) struct Connection {
    stream: TcpStream,
    peer: Peer,
    read_deadline: Pin<Box<Sleep>>,
    open: Gauge,
    _slot: OwnedSemaphorePermit,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.anonymous.lock().remove(&self.peer.serial);
        self.open.dec();
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.read_deadline
                .as_mut()
                .reset(Instant::now() + IDLE_TIMEOUT);
            read
        } else if self.read_deadline.as_mut().poll(context).is_ready() {
            Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
        } else {
            Poll::Pending
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
