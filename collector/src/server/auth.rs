//! The middleware that admits a call before its message is decoded. It checks the call's token, the
//! connection's rate of reports, and the memory that the message takes.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http_body_util::{BodyExt, Full};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};
use tonic::{
    Status,
    body::Body,
    codegen::{
        BoxFuture, Service,
        http::{Request, Response, header::AUTHORIZATION, request::Parts},
    },
    server::NamedService,
};

use super::{
    connections::Peer,
    metrics::{Metrics, Refusal},
    tokens::{Grant, Role, Tokens},
};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The size of the prefix of a gRPC message, which is a compression flag and a 4-byte length.
const PREFIX_BYTES: usize = 5;
/// The memory that all reports in flight may take. All other calls together may take as much again.
const BUDGET_BYTES: usize = 32 << 20;
/// The memory that a report is assumed to take besides its message.
const REPORT_OVERHEAD_BYTES: usize = 8 << 10;
/// The memory that the response to any other call is assumed to take.
const RESPONSE_OVERHEAD_BYTES: usize = 256 << 10;
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the label of a call in the metrics, and the role that the call requires.
fn classify(path: &str) -> (&'static str, Role) {
    match path.rsplit('/').next() {
        Some("Report") => ("Report", Role::Write),
        Some("GetProfile") => ("GetProfile", Role::Read),
        Some("ListProfiles") => ("ListProfiles", Role::Read),
        Some("GetSample") => ("GetSample", Role::Read),
        Some("ListWorkloads") => ("ListWorkloads", Role::Read),
        Some("ListMachines") => ("ListMachines", Role::Read),
        _ => ("Admin", Role::Admin),
    }
}

/// The proof that a call was admitted, which travels in the request's extensions. The call's memory
/// stays reserved for as long as any clone of its permit lives.
#[derive(Clone)]
pub(super) struct Permit {
    pub(super) grant: Arc<Grant>,
    _memory: Arc<OwnedSemaphorePermit>,
}

/// The state that all calls share for their admission.
struct Admission {
    tokens: Option<Arc<Tokens>>,
    /// The bytes that are free for reports. Reports have a separate budget, so that a flood of them
    /// cannot keep readers out.
    report_budget: Arc<Semaphore>,
    /// The bytes that are free for all other calls.
    other_budget: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

/// A wrapper that passes only admitted calls to a gRPC service.
#[derive(Clone)]
pub(super) struct Auth<S> {
    service: S,
    admission: Arc<Admission>,
}

impl<S> Auth<S> {
    pub(super) fn new(service: S, tokens: Option<Arc<Tokens>>, metrics: Arc<Metrics>) -> Self {
        let admission = Arc::new(Admission {
            tokens,
            report_budget: Arc::new(Semaphore::new(BUDGET_BYTES)),
            other_budget: Arc::new(Semaphore::new(BUDGET_BYTES)),
            metrics,
        });
        Self { service, admission }
    }
}

impl<S: NamedService> NamedService for Auth<S> {
    const NAME: &str = S::NAME;
}

impl<S> Service<Request<Body>> for Auth<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self {
            mut service,
            admission,
        } = self.clone();
        let start = Instant::now();
        let (label, role) = classify(request.uri().path());
        Box::pin(async move {
            match admission.admit(request, role).await {
                // The permit is held until the response is ready.
                Ok((request, _permit)) => {
                    let response = service.call(request).await?;
                    admission.metrics.record_call(label, start.elapsed());
                    Ok(response)
                }
                Err(Rejection { reason, status }) => {
                    admission.metrics.record_refusal(reason);
                    Ok(status.into_http())
                }
            }
        })
    }
}

/// A refused call, with the reason for the metrics and the status for the client.
struct Rejection {
    reason: Refusal,
    status: Status,
}

impl Rejection {
    fn new(reason: Refusal, status: Status) -> Self {
        Self { reason, status }
    }
}

impl Admission {
    /// Checks a call that requires `role`, and returns its request with the whole message buffered.
    async fn admit(
        &self,
        request: Request<Body>,
        role: Role,
    ) -> Result<(Request<Body>, Permit), Rejection> {
        let (mut head, body) = request.into_parts();
        let grant = self.authorize(&head, role)?;
        let peer = Peer::from_extensions(&head.extensions);
        if let Some(peer) = peer {
            peer.admit();
        }
        if role == Role::Write && peer.is_some_and(|peer| !peer.rate_limiter.try_acquire()) {
            let status =
                Status::resource_exhausted("too many reports a second; send them in batches");
            return Err(Rejection::new(Refusal::Rate, status));
        }
        let Ok(received) = timeout(MESSAGE_TIMEOUT, self.receive(body, role)).await else {
            let status = Status::deadline_exceeded("the message did not come in time");
            return Err(Rejection::new(Refusal::Message, status));
        };
        let (message, memory) = received?;
        let permit = Permit {
            grant,
            _memory: Arc::new(memory),
        };
        head.extensions.insert(permit.clone());
        let body = Body::new(Full::new(message.into()));
        Ok((Request::from_parts(head, body), permit))
    }

    fn authorize(&self, head: &Parts, required: Role) -> Result<Arc<Grant>, Rejection> {
        let Some(tokens) = &self.tokens else {
            return Ok(Arc::new(Grant::without_tokens()));
        };
        let header = match head.headers.get(AUTHORIZATION) {
            Some(value) => value.as_bytes(),
            None => &[],
        };
        tokens
            .authorize(header, required)
            .map_err(|error| Rejection::new(Refusal::Token, error.into()))
    }

    /// Reads a call's one message, reserving memory for each part as it arrives.
    async fn receive(
        &self,
        mut body: Body,
        role: Role,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), Rejection> {
        let (budget, overhead) = match role {
            Role::Write => (&self.report_budget, REPORT_OVERHEAD_BYTES),
            Role::Read | Role::Admin => (&self.other_budget, RESPONSE_OVERHEAD_BYTES),
        };
        let mut memory = reserve(budget, overhead)?;
        let mut message = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|status| Rejection::new(Refusal::Message, status))?;
            if let Some(data) = frame.data_ref() {
                memory.merge(reserve(budget, data.len())?);
                message.extend_from_slice(data);
                check_length(&message)
                    .map_err(|status| Rejection::new(Refusal::Message, status))?;
            }
        }
        Ok((message, memory))
    }
}

fn reserve(budget: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Rejection> {
    budget
        .clone()
        .try_acquire_many_owned(bytes as u32)
        .map_err(|_| {
            let status = Status::resource_exhausted("it is overloaded; try again later");
            Rejection::new(Refusal::Overload, status)
        })
}

/// Checks the bytes received so far against the length that their prefix announces.
fn check_length(received: &[u8]) -> Result<(), Status> {
    let Some(&[_flag, length @ ..]) = received.first_chunk::<PREFIX_BYTES>() else {
        return Ok(());
    };
    let announced = u32::from_be_bytes(length) as usize;
    if announced > MAX_MESSAGE_BYTES {
        Err(Status::out_of_range("a message may take at most 4 MiB"))
    } else if received.len() > PREFIX_BYTES + announced {
        Err(Status::invalid_argument("a call takes one message"))
    } else {
        Ok(())
    }
}
