//! Accepting connections: only so many, each with its own rate, and none silent for ever.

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

/// Before a connection's first byte, and afterwards. A client with a call under way answers our pings.
const SILENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(300)];
/// After a failure to accept, which is mostly a lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn accept(
    incoming: TcpIncoming,
    most: usize,
    rate: u32,
    metrics: Arc<Metrics>,
) -> impl Stream<Item = io::Result<Connection>> {
    let places = Arc::new(Semaphore::new(most));
    let paced = incoming.then(async |accepted: io::Result<TcpStream>| {
        if let Err(error) = &accepted {
            tracing::warn!(%error, "cannot accept a connection");
            sleep(ACCEPT_PAUSE).await;
        }
        accepted.ok()
    });
    paced.filter_map(move |stream| {
        let stream = stream?;
        let place = places
            .clone()
            .try_acquire_owned()
            .inspect_err(|_| metrics.refused(Refusal::Connections))
            .ok()?;
        metrics.connections.inc();
        let pace = Pace {
            interval: Duration::from_secs(1) / rate,
            paid_until: Arc::new(Instant::now().into()),
        };
        Some(Ok(Connection {
            stream,
            pace,
            silence: Box::pin(sleep(SILENCE[0])),
            metrics: metrics.clone(),
            _place: place,
        }))
    })
}

/// A connection's allowance of reports. A second's worth may come at once.
#[derive(Clone)]
pub(super) struct Pace {
    interval: Duration,
    paid_until: Arc<Mutex<Instant>>,
}

impl Pace {
    pub(super) fn allows_another(&self) -> bool {
        let (now, mut paid_until) = (
            Instant::now(),
            self.paid_until
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        let next = now.max(*paid_until) + self.interval;
        let is_allowed = next <= now + Duration::from_secs(1);
        *paid_until = if is_allowed { next } else { *paid_until };
        is_allowed
    }
}

pub(super) struct Connection {
    stream: TcpStream,
    pace: Pace,
    silence: Pin<Box<Sleep>>,
    metrics: Arc<Metrics>,
    _place: OwnedSemaphorePermit,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.metrics.connections.dec();
    }
}

impl Connected for Connection {
    type ConnectInfo = Pace;

    fn connect_info(&self) -> Pace {
        self.pace.clone()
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
            self.silence.as_mut().reset(Instant::now() + SILENCE[1]);
        }
        match read {
            Poll::Pending => self
                .silence
                .as_mut()
                .poll(context)
                .map(|()| Err(io::ErrorKind::TimedOut.into())),
            ready => ready,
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
