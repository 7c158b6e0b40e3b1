//! The gRPC calls, translated to the store's.

use std::sync::Arc;

use snugfit_proto::{
    Cursor, Invalid, MAX_BATCH, Profile, ProfileId, Receipt, Selector, Store, StoreError,
    Timelines, v1,
};
use tonic::{Request, Response, Status};

use crate::writer::Writer;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    store: Arc<dyn Store>,
    writer: Writer,
}

impl Service {
    pub(crate) fn new(store: Arc<dyn Store>, writer: Writer) -> Self {
        Self { store, writer }
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&dyn Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Status> {
        let store = self.store.clone();
        let answer = tokio::task::spawn_blocking(move || query(&*store)).await;
        answer.unwrap_or_else(|panic| Err(StoreError(panic.to_string()))).map_err(|error| {
            tracing::error!("{error}");
            Status::internal(error.to_string())
        })
    }
}

#[tonic::async_trait]
impl v1::collector_server::Collector for Service {
    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        let messages = request.into_inner().profiles;
        if messages.len() > MAX_BATCH {
            let advice = format!("send at most {MAX_BATCH} profiles in one report");
            return Err(Status::invalid_argument(advice));
        }
        let mut readable = Vec::new();
        let rejections: Vec<Option<Receipt>> = messages
            .into_iter()
            .map(|message| Profile::try_from(message).map(|profile| readable.push(profile)).err())
            .map(|problem| problem.map(|problem| Receipt::Rejected(problem.to_string())))
            .collect();

        let mut written = self.writer.write(readable).await.unwrap_or_default().into_iter();
        let receipts = rejections.into_iter().map(|rejection| {
            let receipt = rejection.or_else(|| written.next());
            receipt.unwrap_or_else(|| Receipt::Retry("the store has failed".into())).into()
        });
        Ok(Response::new(v1::ReportResponse { receipts: receipts.collect() }))
    }

    async fn get_profile(
        &self,
        request: Request<v1::GetProfileRequest>,
    ) -> Reply<v1::GetProfileResponse> {
        let id = ProfileId::try_from(request.into_inner().id)
            .map_err(|problem| Status::invalid_argument(format!("id {problem}")))?;
        let profile = self.read(move |store| store.profile(&id)).await?;
        let profile = profile.ok_or_else(|| Status::not_found("no profile has this id"))?;
        Ok(Response::new(v1::GetProfileResponse { profile: Some(profile.into()) }))
    }

    async fn list_profiles(
        &self,
        request: Request<v1::ListProfilesRequest>,
    ) -> Reply<v1::ListProfilesResponse> {
        let request = request.into_inner();
        let selector = Selector::try_from(request.selector)
            .map_err(|problem: Invalid| Status::invalid_argument(problem.to_string()))?;
        let timelines = if request.with_timelines { Timelines::Include } else { Timelines::Omit };
        let cursor = cursor(request.page);
        let page = self.read(move |store| store.profiles(&selector, timelines, &cursor)).await?;
        Ok(Response::new(v1::ListProfilesResponse {
            profiles: page.items.into_iter().map(Into::into).collect(),
            next_page_token: page.next_token,
        }))
    }

    async fn list_workloads(
        &self,
        request: Request<v1::ListWorkloadsRequest>,
    ) -> Reply<v1::ListWorkloadsResponse> {
        let cursor = cursor(request.into_inner().page);
        let page = self.read(move |store| store.workloads(&cursor)).await?;
        Ok(Response::new(v1::ListWorkloadsResponse {
            workloads: page.items.into_iter().map(Into::into).collect(),
            next_page_token: page.next_token,
        }))
    }

    async fn forget(&self, request: Request<v1::ForgetRequest>) -> Reply<v1::ForgetResponse> {
        let v1::ForgetRequest { workload, before_ms } = request.into_inner();
        let workload = workload
            .unwrap_or_default()
            .try_into()
            .map_err(|problem: Invalid| Status::invalid_argument(problem.to_string()))?;
        let before = before_ms
            .map(jiff::Timestamp::from_millisecond)
            .transpose()
            .map_err(|problem| Status::invalid_argument(problem.to_string()))?;
        let dropped = self.read(move |store| store.forget(&workload, before)).await?;
        Ok(Response::new(v1::ForgetResponse { dropped }))
    }

    async fn list_machines(
        &self,
        request: Request<v1::ListMachinesRequest>,
    ) -> Reply<v1::ListMachinesResponse> {
        let cursor = cursor(request.into_inner().page);
        let page = self.read(move |store| store.machines(&cursor)).await?;
        Ok(Response::new(v1::ListMachinesResponse {
            machines: page.items.into_iter().map(Into::into).collect(),
            next_page_token: page.next_token,
        }))
    }
}

fn cursor(page: Option<v1::PageRequest>) -> Cursor {
    page.unwrap_or_default().into()
}
