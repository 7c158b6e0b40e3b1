//! The acceptance of TCP connections. Their number is limited, each has a limit on its rate of
//! reports, and each is closed after a long silence.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, Sleep, sleep},
};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::{Connected, TcpIncoming};

use super::metrics::{Metrics, Refusal};

/// The time that a new connection may take to send its first byte.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);
/// The time that a connection may stay silent after its first byte. A client that waits for a slow
/// call does not reach it, because that client answers the server's pings.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// The pause after a failure to accept a connection. The usual cause is a lack of file descriptors,
/// which an immediate retry would not cure.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Returns the stream of accepted connections. A connection beyond `max_connections` is closed at
/// once, and each other connection may send `max_rate` reports a second.
pub(super) fn accept(
    incoming: TcpIncoming,
    max_connections: usize,
    max_rate: u32,
    metrics: Arc<Metrics>,
) -> impl Stream<Item = io::Result<Connection>> {
    let slots = Arc::new(Semaphore::new(max_connections));
    let accepted = incoming.then(async |result: io::Result<TcpStream>| match result {
        Ok(stream) => Some(stream),
        Err(error) => {
            tracing::warn!(%error, "cannot accept a connection");
            sleep(ACCEPT_RETRY_DELAY).await;
            None
        }
    });
    accepted.filter_map(move |stream| {
        let stream = stream?;
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            metrics.record_refusal(Refusal::Connections);
            return None;
        };
        metrics.connections.inc();
        Some(Ok(Connection {
            stream,
            rate_limiter: RateLimiter::new(max_rate),
            read_deadline: Box::pin(sleep(FIRST_BYTE_TIMEOUT)),
            metrics: metrics.clone(),
            _slot: slot,
        }))
    })
}

/// The limit on one connection's rate of reports. It allows a burst of one second's reports.
#[derive(Clone)]
pub(super) struct RateLimiter {
    /// The time between two reports at the maximum rate.
    interval: Duration,
    /// The time by which the reports so far would have been sent at the maximum rate.
    busy_until: Arc<Mutex<Instant>>,
}

impl RateLimiter {
    fn new(reports_per_second: u32) -> Self {
        Self {
            interval: Duration::from_secs(1) / reports_per_second,
            busy_until: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// Counts one report and returns `true`, unless that report would exceed the limit.
    pub(super) fn try_acquire(&self) -> bool {
        let now = Instant::now();
        let mut busy_until = self
            .busy_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let next = now.max(*busy_until) + self.interval;
        if next > now + Duration::from_secs(1) {
            return false;
        }
        *busy_until = next;
        true
    }
}

/// A TCP stream that counts towards the connection limit, and whose reads time out.
pub(super) struct Connection {
    stream: TcpStream,
    rate_limiter: RateLimiter,
    read_deadline: Pin<Box<Sleep>>,
    metrics: Arc<Metrics>,
    _slot: OwnedSemaphorePermit,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.metrics.connections.dec();
    }
}

impl Connected for Connection {
    type ConnectInfo = RateLimiter;

    fn connect_info(&self) -> RateLimiter {
        self.rate_limiter.clone()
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
