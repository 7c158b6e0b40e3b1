//! A collector, reached over gRPC, as a [`Store`].

use std::{error::Error, iter, time::Duration};

use tokio::runtime::{self, Runtime};
use tonic::{
    Code, Response, Status,
    transport::{Channel, Endpoint},
};

use crate::{
    Cursor, Invalid, MachineSummary, Page, Profile, ProfileId, Receipt, Selector, Store,
    StoreError, Timelines, Workload, WorkloadSummary,
    v1::{self, collector_client::CollectorClient},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    url: String,
    channel: Channel,
    runtime: Runtime,
}

impl Client {
    /// `url` is `http://HOST:PORT`, or just `HOST:PORT`. Connects on the first call.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let endpoint = Endpoint::from_shared(url.clone())
            .ok()
            .filter(|endpoint| endpoint.uri().scheme_str() == Some("http"))
            .ok_or_else(|| {
                StoreError(format!("cannot use {url:?} as a collector; write http://HOST:PORT"))
            })?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| StoreError(format!("cannot start the gRPC client: {error}")))?;
        let channel =
            runtime.block_on(async { endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy() });
        Ok(Self { url, channel, runtime })
    }

    fn call<T>(
        &self,
        rpc: impl AsyncFnOnce(CollectorClient<Channel>) -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        self.runtime.block_on(async {
            let client = CollectorClient::new(self.channel.clone());
            match tokio::time::timeout(CALL_TIMEOUT, rpc(client)).await {
                Ok(response) => response.map(Response::into_inner),
                Err(_) => Err(Status::deadline_exceeded(format!("no answer in {CALL_TIMEOUT:?}"))),
            }
        })
    }

    fn failure(&self, status: &Status) -> StoreError {
        // The outer errors only say "transport error"; the innermost says what happened.
        let root_cause = iter::successors(status.source(), |&error| error.source()).last();
        let cause = root_cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        StoreError(format!("the collector at {} failed: {cause}", self.url))
    }

    fn decode<M, T: TryFrom<M, Error = Invalid>>(&self, message: M) -> Result<T, StoreError> {
        T::try_from(message).map_err(|problem| {
            StoreError(format!("the collector at {} sent a record whose {problem}", self.url))
        })
    }

    fn page<M, T: TryFrom<M, Error = Invalid>>(
        &self,
        messages: Vec<M>,
        next_token: Vec<u8>,
    ) -> Result<Page<T>, StoreError> {
        let items = messages.into_iter().map(|message| self.decode(message));
        Ok(Page { items: items.collect::<Result<_, _>>()?, next_token })
    }
}

impl Store for Client {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        let sent = profiles.len();
        let request =
            v1::ReportRequest { profiles: profiles.into_iter().map(Into::into).collect() };
        let response = self
            .call(async |mut client| client.report(request).await)
            .map_err(|status| self.failure(&status))?;
        if response.receipts.len() != sent {
            return Err(self.failure(&Status::internal("it did not answer every profile")));
        }
        Ok(response.receipts.into_iter().map(Into::into).collect())
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let request = v1::GetProfileRequest { id: id.to_string() };
        match self.call(async |mut client| client.get_profile(request).await) {
            Ok(response) => response.profile.map(|message| self.decode(message)).transpose(),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(self.failure(&status)),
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
        let response = self
            .call(async |mut client| client.list_profiles(request).await)
            .map_err(|status| self.failure(&status))?;
        self.page(response.profiles, response.next_page_token)
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        let request = v1::ListWorkloadsRequest { page: Some(cursor.clone().into()) };
        let response = self
            .call(async |mut client| client.list_workloads(request).await)
            .map_err(|status| self.failure(&status))?;
        self.page(response.workloads, response.next_page_token)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        let request = v1::ListMachinesRequest { page: Some(cursor.clone().into()) };
        let response = self
            .call(async |mut client| client.list_machines(request).await)
            .map_err(|status| self.failure(&status))?;
        self.page(response.machines, response.next_page_token)
    }

    fn forget(
        &self,
        workload: &Workload,
        before: Option<jiff::Timestamp>,
    ) -> Result<u64, StoreError> {
        let request = v1::ForgetRequest {
            workload: Some(workload.clone().into()),
            before_ms: before.map(jiff::Timestamp::as_millisecond),
        };
        let response = self.call(async |mut client| client.forget(request).await);
        Ok(response.map_err(|status| self.failure(&status))?.dropped)
    }
}
