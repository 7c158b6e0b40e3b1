//! Collectors that share a store, reached over gRPC, as a [`Store`].

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use prost::Message;
use tokio::runtime::{self, Runtime};
use tonic::{Code, Request, Response, Status, transport::Channel};

use crate::{
    Connection, Cursor, Invalid, MAX_SENT_PROFILE, MachineSummary, Page, Profile, ProfileId,
    Receipt, Selector, Store, StoreError, Timelines, Upkeep, Verification, Workload,
    WorkloadSummary, fresh_uuid,
    v1::{self, collector_client::CollectorClient},
};

/// For one collector, and where there is another to turn to.
const CONNECT_TIMEOUT: [Duration; 2] = [Duration::from_secs(5), Duration::from_millis(700)];
const CALL_TIMEOUT: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(10)];
/// For calls that go through the whole store.
const UPKEEP_TIMEOUT: Duration = Duration::from_hours(24);

pub struct Client {
    connection: Connection,
    /// Each with its URL.
    channels: Vec<(String, Channel)>,
    /// The one to ask first.
    current: AtomicUsize,
    /// Nothing watches a connection between calls, so one that has worked may since have closed.
    has_worked: AtomicBool,
    timeout: Duration,
    runtime: Runtime,
}

type Rpc = CollectorClient<Channel>;

struct Failure {
    code: Code,
    error: StoreError,
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Client {
    /// `url` is `http://HOST:PORT`, or just `HOST:PORT`.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        Self::to(&Connection {
            collector: Some(url.into()),
            ..Connection::default()
        })
    }

    /// Connects on the first call.
    pub fn to(connection: &Connection) -> Result<Self, StoreError> {
        let endpoints = connection.endpoints()?;
        connection.authorization()?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| StoreError(format!("cannot start the gRPC client: {error}")))?;
        let (has_others, context) = (usize::from(endpoints.len() > 1), runtime.enter());
        let channels = endpoints.into_iter().map(|endpoint| {
            let url = endpoint.uri().to_string().trim_end_matches('/').to_owned();
            (
                url,
                endpoint
                    .connect_timeout(CONNECT_TIMEOUT[has_others])
                    .connect_lazy(),
            )
        });
        let channels = channels.collect();
        drop(context);
        Ok(Self {
            connection: connection.clone(),
            channels,
            // A fleet spreads itself over its collectors.
            current: usize::from(fresh_uuid().as_bytes()[15]).into(),
            has_worked: false.into(),
            timeout: CALL_TIMEOUT[has_others],
            runtime,
        })
    }

    /// For a caller with only a second or two, so that one collector that hangs leaves time for the next.
    #[must_use]
    pub fn hurried(self) -> Self {
        Self {
            timeout: if self.channels.len() > 1 {
                CONNECT_TIMEOUT[1]
            } else {
                self.timeout
            },
            ..self
        }
    }

    /// Every call is safe to repeat, so one that fails goes to the next collector.
    fn call<M: Clone, T>(
        &self,
        message: M,
        timeout: Duration,
        rpc: impl AsyncFn(Rpc, Request<M>) -> Result<Response<T>, Status>,
    ) -> Result<T, Failure> {
        let token = self.connection.authorization().map_err(|error| Failure {
            code: Code::Unauthenticated,
            error,
        })?;
        let mut tries_left =
            self.channels.len() + usize::from(self.has_worked.swap(false, Relaxed));
        loop {
            let (url, channel) = &self.channels[self.current.load(Relaxed) % self.channels.len()];
            let mut request = Request::new(message.clone());
            token.iter().for_each(|token| {
                drop(
                    request
                        .metadata_mut()
                        .insert("authorization", token.clone()),
                )
            });
            let answer = self.runtime.block_on(async {
                tokio::time::timeout(timeout, rpc(Rpc::new(channel.clone()), request)).await
            });
            let status = match answer {
                Ok(Ok(response)) => {
                    self.has_worked.store(true, Relaxed);
                    return Ok(response.into_inner());
                }
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded(format!("no answer in {timeout:?}")),
            };
            let is_final = match status.code() {
                Code::NotFound
                | Code::InvalidArgument
                | Code::PermissionDenied
                | Code::Unimplemented => true,
                Code::DeadlineExceeded | Code::ResourceExhausted => self.channels.len() == 1,
                _ => false,
            };
            tries_left -= 1;
            if is_final || tries_left == 0 {
                return Err(Failure {
                    code: status.code(),
                    error: explained(url, &status),
                });
            }
            self.current.fetch_add(1, Relaxed);
        }
    }

    fn send(
        &self,
        profiles: &[Profile],
        rpc: impl AsyncFn(
            Rpc,
            Request<v1::ReportRequest>,
        ) -> Result<Response<v1::ReportResponse>, Status>,
    ) -> Result<Vec<Receipt>, Failure> {
        // One that is far too large would get the whole message refused.
        let messages = profiles.iter().cloned().map(v1::Profile::from);
        let messages: Vec<_> = messages
            .map(|own| Some(own).filter(|own| own.encoded_len() <= MAX_SENT_PROFILE))
            .collect();
        let are_sent: Vec<_> = messages.iter().map(Option::is_some).collect();
        let request = v1::ReportRequest {
            profiles: messages.into_iter().flatten().collect(),
        };
        let mut others = 1..self.channels.len();
        let receipts = loop {
            let receipts = Vec::from_iter(
                self.call(request.clone(), self.timeout, &rpc)?
                    .receipts
                    .into_iter()
                    .map(Receipt::from),
            );
            if !receipts
                .iter()
                .any(|receipt| matches!(receipt, Receipt::Retry(_)))
                || others.next().is_none()
            {
                break receipts;
            }
            self.current.fetch_add(1, Relaxed);
        };
        let mut receipts = receipts.into_iter();
        let receipt = |is_sent: bool| match is_sent {
            true => receipts.next().unwrap_or(Receipt::Retry(
                "the collector did not answer every profile".into(),
            )),
            false => Receipt::Rejected(format!("the profile takes over {MAX_SENT_PROFILE} bytes")),
        };
        Ok(are_sent.into_iter().map(receipt).collect())
    }
}

fn explained(url: &str, status: &Status) -> StoreError {
    // The outer errors only say "transport error"; the innermost says what happened.
    let cause = std::error::Error::source(status)
        .map_or_else(|| status.message().to_owned(), crate::root_cause);
    let remedy = match status.code() {
        Code::Unauthenticated => "; check --token-file or SNUGFIT_TOKEN",
        Code::Unimplemented => " it does not know this call; upgrade it",
        _ if cause.contains("UnknownIssuer") || cause.contains("BadSignature") => {
            "; give its CA with --tls-ca"
        }
        _ if url.starts_with("https:")
            && ["CertificateRequired", "closed", "pipe", "reset"]
                .iter()
                .any(|sign| cause.contains(sign)) =>
        {
            "; if it asks for a client certificate, give --tls-cert and --tls-key"
        }
        Code::Unknown | Code::Internal | Code::Cancelled
            if url.starts_with("http:") && std::error::Error::source(status).is_some() =>
        {
            "; if it has TLS, write https://"
        }
        _ => "",
    };
    StoreError(format!("the collector at {url} failed: {cause}{remedy}"))
}

fn decode<M, T: TryFrom<M, Error = Invalid>>(message: M) -> Result<T, StoreError> {
    T::try_from(message)
        .map_err(|problem| StoreError(format!("the collector sent a record whose {problem}")))
}

fn page<M, T: TryFrom<M, Error = Invalid>>(
    messages: Vec<M>,
    next_token: Vec<u8>,
) -> Result<Page<T>, StoreError> {
    Ok(Page {
        items: messages.into_iter().map(decode).collect::<Result<_, _>>()?,
        next_token,
    })
}

impl Store for Client {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        Ok(self.send(&profiles, async |mut rpc, request| {
            rpc.report(request).await
        })?)
    }

    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        match self.send(&profiles, async |mut rpc, request| {
            rpc.import(request).await
        }) {
            // A collector from before there were roles.
            Err(Failure {
                code: Code::Unimplemented,
                ..
            }) => self.report(profiles),
            receipts => Ok(receipts?),
        }
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let request = v1::GetProfileRequest { id: id.to_string() };
        match self.call(request, self.timeout, async |mut rpc, request| {
            rpc.get_profile(request).await
        }) {
            Err(Failure {
                code: Code::NotFound,
                ..
            }) => Ok(None),
            response => response?.profile.map(decode).transpose(),
        }
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let request = v1::ListProfilesRequest {
            selector: selector.clone().into(),
            page: Some(cursor.clone().into()),
            with_timelines: timelines == Timelines::Include,
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_profiles(request).await
        })?;
        page(response.profiles, response.next_page_token)
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        let request = v1::ListWorkloadsRequest {
            page: Some(cursor.clone().into()),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_workloads(request).await
        })?;
        page(response.workloads, response.next_page_token)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        let request = v1::ListMachinesRequest {
            page: Some(cursor.clone().into()),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_machines(request).await
        })?;
        page(response.machines, response.next_page_token)
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        let request = v1::ForgetRequest {
            workload: Some(workload.clone().into()),
            before_ms: before.map(Timestamp::as_millisecond),
        };
        Ok(self
            .call(request, self.timeout, async |mut rpc, request| {
                rpc.forget(request).await
            })?
            .dropped)
    }
}

impl Upkeep for Client {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        let request = v1::DumpRequest {
            page: Some(cursor.clone().into()),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.dump(request).await
        })?;
        page(response.profiles, response.next_page_token)
    }

    fn verify(&self) -> Result<Verification, StoreError> {
        let v1::VerifyResponse { profiles, faults } = self.call(
            v1::VerifyRequest {},
            UPKEEP_TIMEOUT,
            async |mut rpc, request| rpc.verify(request).await,
        )?;
        Ok(Verification { profiles, faults })
    }

    fn compact(&self) -> Result<(), StoreError> {
        self.call(
            v1::CompactRequest {},
            UPKEEP_TIMEOUT,
            async |mut rpc, request| rpc.compact(request).await,
        )?;
        Ok(())
    }
}
