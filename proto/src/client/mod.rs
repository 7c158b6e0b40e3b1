//! The gRPC client, which presents one or more collectors with a shared store as a [`Store`].

mod error;

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use prost::Message;
use tokio::runtime::{self, Runtime};
use tonic::{
    Code, Request, Response, Status,
    transport::{Channel, Uri},
};

use self::error::ClientError;
use crate::{
    connection::{Connection, ConnectionError},
    error::Invalid,
    identity::{Name, ProfileId, ShortName, Workload},
    profile::Profile,
    sample::Sample,
    store::{
        Cursor, MAX_SENT_PROFILE, MachineSummary, Page, Receipt, Removed, Selector, Store,
        StoreError, Timelines, Upkeep, Verification, sample_from_listing,
    },
    summary::WorkloadSummary,
    unique::fresh_uuid,
    v1::{self, collector_client::CollectorClient},
};

struct Timeouts {
    connect: Duration,
    call: Duration,
}

const SINGLE_COLLECTOR_TIMEOUTS: Timeouts = Timeouts {
    connect: Duration::from_secs(5),
    call: Duration::from_secs(30),
};
/// The timeouts with several collectors. They are short, because another collector can be tried.
const FAILOVER_TIMEOUTS: Timeouts = Timeouts {
    connect: Duration::from_millis(700),
    call: Duration::from_secs(10),
};
/// The timeout of the calls that may read the whole store.
const MAINTENANCE_TIMEOUT: Duration = Duration::from_hours(24);
/// A sample of the largest profiles is beyond gRPC's usual limit of 4 MiB.
const MAX_SAMPLE_BYTES: usize = 16 << 20;

/// A blocking client of one or more collectors. When a call fails, it tries the next collector.
pub struct Client {
    connection: Connection,
    collectors: Vec<Collector>,
    /// The index of the collector to try first, modulo the number of collectors.
    current: AtomicUsize,
    /// Whether the last call succeeded. Nothing watches a connection between calls, so that call's
    /// connection may have closed since, and the next call gets one extra attempt to reconnect.
    last_call_succeeded: AtomicBool,
    timeout: Duration,
    runtime: Runtime,
}

struct Collector {
    uri: Uri,
    channel: Channel,
}

type Rpc = CollectorClient<Channel>;

impl Client {
    /// Creates a client of the collector at `url`, which is `http://HOST:PORT` or `HOST:PORT`.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        Self::to(&Connection {
            collector: Some(url.into()),
            ..Connection::default()
        })
    }

    /// Creates a client with the given settings. It does not connect until the first call.
    pub fn to(connection: &Connection) -> Result<Self, StoreError> {
        Ok(Self::from_connection(connection)?)
    }

    fn from_connection(connection: &Connection) -> Result<Self, ClientError> {
        let endpoints = connection.endpoints()?;
        // Read the token once here, so that a bad token is reported before any work is done.
        let token = connection.token()?;
        for endpoint in &endpoints {
            token
                .for_collector(endpoint.uri())
                .map_err(ConnectionError::from)?;
        }
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(ClientError::Runtime)?;
        let timeouts = if endpoints.len() > 1 {
            FAILOVER_TIMEOUTS
        } else {
            SINGLE_COLLECTOR_TIMEOUTS
        };
        let mut collectors = Vec::new();
        for endpoint in endpoints {
            // Creating a channel spawns a task, which needs a current runtime.
            let _context = runtime.enter();
            collectors.push(Collector {
                uri: endpoint.uri().clone(),
                channel: endpoint.connect_timeout(timeouts.connect).connect_lazy(),
            });
        }
        // Each client starts at a random collector, so that a fleet spreads its load over them.
        let random_byte = fresh_uuid().as_bytes()[15];
        Ok(Self {
            connection: connection.clone(),
            collectors,
            current: AtomicUsize::new(random_byte.into()),
            last_call_succeeded: AtomicBool::new(false),
            timeout: timeouts.call,
            runtime,
        })
    }

    /// Shortens the call timeout for a caller that has only a second or two, so that a collector
    /// that hangs leaves time to try the next. It has no effect when there is only one collector.
    #[must_use]
    pub fn hurried(mut self) -> Self {
        if self.collectors.len() > 1 {
            self.timeout = FAILOVER_TIMEOUTS.connect;
        }
        self
    }

    /// Makes one call, and repeats it on the next collector if it fails. Every call of the API is
    /// safe to repeat.
    fn call<M: Clone, T>(
        &self,
        message: M,
        timeout: Duration,
        rpc: impl AsyncFn(Rpc, Request<M>) -> Result<Response<T>, Status>,
    ) -> Result<T, ClientError> {
        let token = self.connection.token()?;
        let mut attempts_left = self.collectors.len();
        if self.last_call_succeeded.swap(false, Relaxed) {
            attempts_left += 1;
        }
        loop {
            let collector = &self.collectors[self.current.load(Relaxed) % self.collectors.len()];
            let mut request = Request::new(message.clone());
            let header = token.for_collector(&collector.uri);
            if let Some(header) = header.map_err(ConnectionError::from)? {
                request.metadata_mut().insert("authorization", header);
            }
            let result = self.runtime.block_on(async {
                let stub = Rpc::new(collector.channel.clone());
                tokio::time::timeout(timeout, rpc(stub, request)).await
            });
            let status = match result {
                Ok(Ok(response)) => {
                    self.last_call_succeeded.store(true, Relaxed);
                    return Ok(response.into_inner());
                }
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded(format!("no answer in {timeout:?}")),
            };
            attempts_left -= 1;
            if attempts_left == 0 || !self.is_retryable(status.code()) {
                let has_certificate = self.connection.has_client_certificate();
                return Err(ClientError::from_status(
                    collector.uri.to_string().trim_end_matches('/'),
                    status,
                    has_certificate,
                ));
            }
            self.switch_to_next_collector();
        }
    }

    /// Returns whether an immediate second attempt could succeed where the first got `code`.
    fn is_retryable(&self, code: Code) -> bool {
        match code {
            Code::NotFound
            | Code::InvalidArgument
            | Code::PermissionDenied
            | Code::Unimplemented => false,
            Code::DeadlineExceeded | Code::ResourceExhausted => self.collectors.len() > 1,
            _ => true,
        }
    }

    fn switch_to_next_collector(&self) {
        self.current.fetch_add(1, Relaxed);
    }

    /// Sends profiles with the `Report` or `Import` call, and returns a receipt for each in order.
    fn send(
        &self,
        profiles: &[Profile],
        rpc: impl AsyncFn(
            Rpc,
            Request<v1::ReportRequest>,
        ) -> Result<Response<v1::ReportResponse>, Status>,
    ) -> Result<Vec<Receipt>, ClientError> {
        // An oversized profile is rejected here, because it could get the whole message refused.
        let mut request = v1::ReportRequest::default();
        let mut sent_flags = Vec::new();
        for profile in profiles {
            let message = v1::Profile::from(profile.clone());
            let fits = message.encoded_len() <= MAX_SENT_PROFILE;
            if fits {
                request.profiles.push(message);
            }
            sent_flags.push(fits);
        }

        // A collector may answer and yet ask for a retry, in which case the next one is tried.
        let mut untried_collectors = self.collectors.len() - 1;
        let mut received = loop {
            let response = self.call(request.clone(), self.timeout, &rpc)?;
            let received: Vec<_> = response.receipts.into_iter().map(Receipt::from).collect();
            let needs_retry = received
                .iter()
                .any(|receipt| matches!(receipt, Receipt::Retry(_)));
            if !needs_retry || untried_collectors == 0 {
                break received.into_iter();
            }
            untried_collectors -= 1;
            self.switch_to_next_collector();
        };

        let mut receipts = Vec::new();
        for was_sent in sent_flags {
            receipts.push(if !was_sent {
                Receipt::Rejected(format!("the profile takes over {MAX_SENT_PROFILE} bytes"))
            } else if let Some(receipt) = received.next() {
                receipt
            } else {
                Receipt::Retry("the collector did not answer every profile".into())
            });
        }
        Ok(receipts)
    }
}

fn decode<M, T: TryFrom<M, Error = Invalid>>(message: M) -> Result<T, ClientError> {
    Ok(T::try_from(message)?)
}

fn decode_page<M, T: TryFrom<M, Error = Invalid>>(
    messages: Vec<M>,
    next_token: Vec<u8>,
) -> Result<Page<T>, ClientError> {
    let items = messages.into_iter().map(decode).collect::<Result<_, _>>()?;
    Ok(Page { items, next_token })
}

impl Store for Client {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        Ok(self.send(&profiles, async |mut rpc, request| {
            rpc.report(request).await
        })?)
    }

    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        let result = self.send(&profiles, async |mut rpc, request| {
            rpc.import(request).await
        });
        match result {
            // A collector from a release without roles has no `Import` call, and accepts imported
            // profiles through `Report`.
            Err(error) if error.has_code(Code::Unimplemented) => self.report(profiles),
            result => Ok(result?),
        }
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let request = v1::GetProfileRequest { id: id.to_string() };
        let result = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.get_profile(request).await
        });
        let response = match result {
            Err(error) if error.has_code(Code::NotFound) => return Ok(None),
            result => result?,
        };
        match response.profile {
            Some(message) => Ok(Some(decode(message)?)),
            None => Ok(None),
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
        Ok(decode_page(response.profiles, response.next_page_token)?)
    }

    fn sample(&self, workload: &Workload) -> Result<Sample, StoreError> {
        let request = v1::GetSampleRequest {
            workload: Some(workload.clone().into()),
        };
        let result = self.call(request, self.timeout, async |rpc, request| {
            let mut rpc = rpc.max_decoding_message_size(MAX_SAMPLE_BYTES);
            rpc.get_sample(request).await
        });
        match result {
            // An older collector does not know this call. If it has tokens, it takes every call
            // that it does not know for an administrator's.
            Err(error)
                if error.has_code(Code::Unimplemented)
                    || error.has_code(Code::PermissionDenied) =>
            {
                sample_from_listing(self, workload)
            }
            result => Ok(decode(result?)?),
        }
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        let request = v1::ListWorkloadsRequest {
            page: Some(cursor.clone().into()),
            scope: None,
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_workloads(request).await
        })?;
        Ok(decode_page(response.workloads, response.next_page_token)?)
    }

    fn workloads_in(&self, scope: &Name) -> Result<Vec<WorkloadSummary>, StoreError> {
        let request = v1::ListWorkloadsRequest {
            page: None,
            scope: Some(scope.to_string()),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_workloads(request).await
        })?;
        let mut summaries: Vec<WorkloadSummary> =
            decode_page(response.workloads, Vec::new())?.items;
        // An older collector ignores the scope, and answers with the first page of all workloads.
        summaries.retain(|summary| summary.workload.scope == *scope);
        Ok(summaries)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        let request = v1::ListMachinesRequest {
            page: Some(cursor.clone().into()),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.list_machines(request).await
        })?;
        Ok(decode_page(response.machines, response.next_page_token)?)
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        let request = v1::ForgetRequest {
            workload: Some(workload.clone().into()),
            before_ms: before.map(Timestamp::as_millisecond),
        };
        let response = self.call(request, self.timeout, async |mut rpc, request| {
            rpc.forget(request).await
        })?;
        Ok(response.dropped)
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
        Ok(decode_page(response.profiles, response.next_page_token)?)
    }

    fn verify(&self) -> Result<Verification, StoreError> {
        let v1::VerifyResponse { profiles, faults } = self.call(
            v1::VerifyRequest {},
            MAINTENANCE_TIMEOUT,
            async |mut rpc, request| rpc.verify(request).await,
        )?;
        Ok(Verification { profiles, faults })
    }

    fn compact(&self) -> Result<(), StoreError> {
        self.call(
            v1::CompactRequest {},
            MAINTENANCE_TIMEOUT,
            async |mut rpc, request| rpc.compact(request).await,
        )?;
        Ok(())
    }

    fn remove(
        &self,
        ids: &[ProfileId],
        machine_types: &[ShortName],
    ) -> Result<Removed, StoreError> {
        let request = v1::RemoveRequest {
            ids: ids.iter().map(ToString::to_string).collect(),
            machine_types: machine_types.iter().map(ToString::to_string).collect(),
        };
        let response = self.call(request, MAINTENANCE_TIMEOUT, async |mut rpc, request| {
            rpc.remove(request).await
        })?;
        Ok(Removed {
            profiles: response.profiles,
            machine_types: response.machine_types,
        })
    }
}
