//! What every call passes before it is decoded: its token, its rate, and room for its bytes.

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
        http::{Request, Response, header::AUTHORIZATION},
    },
    server::NamedService,
    transport::server::TlsConnectInfo,
};

use super::{
    connections::Pace,
    metrics::{Metrics, Refusal},
    tokens::{Role, Tokens},
};

const MAX_MESSAGE: usize = 4 << 20;
/// A flag, then the length.
const PREFIX: usize = 5;
/// The bytes of all reports under way, and as many again for other calls.
const ROOM: usize = 32 << 20;
/// What a report takes besides its message, and what another call's answer may take.
const OVERHEAD: [usize; 2] = [8 << 10, 256 << 10];
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(20);

/// Any other call needs an administrator.
const CALLS: [(&str, Role); 5] = [
    ("Report", Role::Write),
    ("GetProfile", Role::Read),
    ("ListProfiles", Role::Read),
    ("ListWorkloads", Role::Read),
    ("ListMachines", Role::Read),
];

/// Goes with an admitted request, and holds its room for as long as a copy lives.
#[derive(Clone)]
pub(super) struct Pass {
    pub(super) is_admin: bool,
    _room: Arc<OwnedSemaphorePermit>,
}

struct Rules {
    tokens: Option<Arc<Tokens>>,
    /// Apart, so that a flood of reports cannot keep readers out.
    rooms: [Arc<Semaphore>; 2],
    metrics: Arc<Metrics>,
}

#[derive(Clone)]
pub(super) struct Gate<S> {
    service: S,
    rules: Arc<Rules>,
}

impl<S> Gate<S> {
    pub(super) fn new(service: S, tokens: Option<Arc<Tokens>>, metrics: Arc<Metrics>) -> Self {
        let rooms = [(); 2].map(|()| Arc::new(Semaphore::new(ROOM)));
        Self {
            service,
            rules: Arc::new(Rules {
                tokens,
                rooms,
                metrics,
            }),
        }
    }
}

impl<S: NamedService> NamedService for Gate<S> {
    const NAME: &str = S::NAME;
}

impl<S> Service<Request<Body>> for Gate<S>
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
        let (Self { mut service, rules }, start) = (self.clone(), Instant::now());
        let method = request.uri().path().rsplit('/').next();
        let (name, role) = CALLS
            .into_iter()
            .find(|(name, _)| Some(*name) == method)
            .unwrap_or(("Admin", Role::Admin));
        Box::pin(async move {
            match rules.admit(request, role).await {
                Ok((request, _pass)) => service
                    .call(request)
                    .await
                    .inspect(|_| rules.metrics.answered(name, start.elapsed())),
                Err((refusal, status)) => {
                    rules.metrics.refused(refusal);
                    Ok(status.into_http())
                }
            }
        })
    }
}

type Refused = (Refusal, Status);

impl Rules {
    async fn admit(
        &self,
        request: Request<Body>,
        role: Role,
    ) -> Result<(Request<Body>, Pass), Refused> {
        let (mut head, body) = request.into_parts();
        let authorization = head
            .headers
            .get(AUTHORIZATION)
            .map_or(&[][..], |value| value.as_bytes());
        let admitted = self
            .tokens
            .as_ref()
            .map_or(Ok(true), |tokens| tokens.admit(authorization, role));
        let is_admin = admitted.map_err(|status| (Refusal::Token, status))?;
        let pace = head
            .extensions
            .get::<TlsConnectInfo<Pace>>()
            .map(TlsConnectInfo::get_ref)
            .or(head.extensions.get());
        if role == Role::Write && pace.is_some_and(|pace| !pace.allows_another()) {
            return Err((
                Refusal::Rate,
                Status::resource_exhausted("too many reports a second; send them in batches"),
            ));
        }
        let late = |_| {
            (
                Refusal::Message,
                Status::deadline_exceeded("the message did not come in time"),
            )
        };
        let (message, room) = timeout(
            MESSAGE_TIMEOUT,
            self.receive(body, usize::from(role != Role::Write)),
        )
        .await
        .map_err(late)??;
        let pass = Pass {
            is_admin,
            _room: room.into(),
        };
        head.extensions.insert(pass.clone());
        Ok((
            Request::from_parts(head, Body::new(Full::new(message.into()))),
            pass,
        ))
    }

    async fn receive(
        &self,
        mut body: Body,
        kind: usize,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refused> {
        let take = |bytes: usize| {
            let room = self.rooms[kind]
                .clone()
                .try_acquire_many_owned(bytes as u32);
            room.map_err(|_| {
                (
                    Refusal::Overload,
                    Status::resource_exhausted("it is overloaded; try again later"),
                )
            })
        };
        let (mut message, mut room) = (Vec::new(), take(OVERHEAD[kind])?);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|status| (Refusal::Message, status))?;
            let data = frame.data_ref().map_or(&[][..], |data| data);
            room.merge(take(data.len())?);
            message.extend_from_slice(data);
            let Some(&[_, a, b, c, d]) = message.first_chunk() else {
                continue;
            };
            let announced = u32::from_be_bytes([a, b, c, d]) as usize;
            if announced > MAX_MESSAGE {
                return Err((
                    Refusal::Message,
                    Status::out_of_range("a message may take at most 4 MiB"),
                ));
            } else if message.len() > PREFIX + announced {
                return Err((
                    Refusal::Message,
                    Status::invalid_argument("a call takes one message"),
                ));
            }
        }
        Ok((message, room))
    }
}
