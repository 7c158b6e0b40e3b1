//! The gRPC calls, translated to the store's.

use std::{fmt::Display, sync::Arc};

use jiff::Timestamp;
use prost::Message;
use snugfit_proto::{
    Cursor, MAX_BATCH, MAX_SENT_PROFILE, Profile, ProfileId, Receipt, Selector, Source, StoreError,
    Timelines, Workload,
    served::{EncodedReport, collector_server::Collector},
    v1,
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use super::{gate::Pass, metrics::Metrics, writer::Writer};
use crate::store::Backend;

/// Each takes a thread, and a connection to a database.
const READS_AT_ONCE: usize = 8;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service {
    store: Arc<dyn Backend>,
    writer: Writer,
    reads: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Service {
    pub(super) fn new(store: Arc<dyn Backend>, writer: Writer, metrics: Arc<Metrics>) -> Self {
        Self {
            store,
            writer,
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            metrics,
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        query: impl FnOnce(&dyn Backend) -> Result<T, StoreError> + Send + 'static,
    ) -> Reply<T> {
        let (store, turn) = (self.store.clone(), self.reads.clone().acquire_owned().await);
        let answer = tokio::task::spawn_blocking(move || (query(&*store), turn).0).await;
        answer
            .unwrap_or_else(|panic| Err(StoreError(panic.to_string())))
            .map(Response::new)
            .map_err(|error| {
                tracing::error!(%error, "a call failed");
                Status::internal(error.to_string())
            })
    }

    async fn take_in(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        let pass = request
            .extensions()
            .get::<Pass>()
            .cloned()
            .ok_or_else(|| Status::internal("the call has no pass"))?;
        let messages = request.into_inner().profiles;
        if messages.len() > MAX_BATCH {
            return Err(invalid(format!(
                "send at most {MAX_BATCH} profiles in one report"
            )));
        }
        let mut readable = Vec::new();
        let rejections: Vec<Option<Receipt>> = messages
            .into_iter()
            .map(|message| {
                read(&message, pass.is_admin)
                    .map(|profile| readable.push(profile))
                    .err()
                    .map(Receipt::Rejected)
            })
            .collect();
        let mut written = self
            .writer
            .write(readable, pass)
            .await
            .unwrap_or_default()
            .into_iter();
        let receipts = rejections.into_iter().map(|rejection| {
            let receipt = rejection
                .or_else(|| written.next())
                .unwrap_or_else(|| Receipt::Retry("the store has failed".into()));
            self.metrics.judged(&receipt);
            receipt.into()
        });
        Ok(Response::new(v1::ReportResponse {
            receipts: receipts.collect(),
        }))
    }
}

fn read(message: &[u8], may_import: bool) -> Result<Profile, String> {
    if message.len() > MAX_SENT_PROFILE {
        return Err(format!("the profile takes over {MAX_SENT_PROFILE} bytes"));
    }
    let message = v1::Profile::decode(message).map_err(|error| error.to_string())?;
    match Profile::try_from(message).map_err(|problem| problem.to_string())? {
        Profile {
            source: Source::Import,
            ..
        } if !may_import => Err("an import needs a token with the role admin".into()),
        profile => Ok(profile),
    }
}

fn invalid(problem: impl Display) -> Status {
    Status::invalid_argument(problem.to_string())
}

fn cursor(page: Option<v1::PageRequest>) -> Cursor {
    page.unwrap_or_default().into()
}

fn messages<T: Into<M>, M>(items: Vec<T>) -> Vec<M> {
    items.into_iter().map(Into::into).collect()
}

#[tonic::async_trait]
impl Collector for Service {
    async fn report(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        self.take_in(request).await
    }

    async fn import(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        self.take_in(request).await
    }

    async fn get_profile(
        &self,
        request: Request<v1::GetProfileRequest>,
    ) -> Reply<v1::GetProfileResponse> {
        let id = ProfileId::try_from(request.into_inner().id)
            .map_err(|problem| invalid(format!("id {problem}")))?;
        let profile = self
            .ask(move |store| store.profile(&id))
            .await?
            .into_inner();
        let profile = profile.ok_or_else(|| Status::not_found("no profile has this id"))?;
        Ok(Response::new(v1::GetProfileResponse {
            profile: Some(profile.into()),
        }))
    }

    async fn list_profiles(
        &self,
        request: Request<v1::ListProfilesRequest>,
    ) -> Reply<v1::ListProfilesResponse> {
        let request = request.into_inner();
        let selector = Selector::try_from(request.selector).map_err(invalid)?;
        let timelines = if request.with_timelines {
            Timelines::Include
        } else {
            Timelines::Omit
        };
        self.ask(move |store| {
            let page = store.profiles(&selector, timelines, &cursor(request.page))?;
            Ok(v1::ListProfilesResponse {
                profiles: messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn list_workloads(
        &self,
        request: Request<v1::ListWorkloadsRequest>,
    ) -> Reply<v1::ListWorkloadsResponse> {
        self.ask(move |store| {
            let page = store.workloads(&cursor(request.into_inner().page))?;
            Ok(v1::ListWorkloadsResponse {
                workloads: messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn list_machines(
        &self,
        request: Request<v1::ListMachinesRequest>,
    ) -> Reply<v1::ListMachinesResponse> {
        self.ask(move |store| {
            let page = store.machines(&cursor(request.into_inner().page))?;
            Ok(v1::ListMachinesResponse {
                machines: messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn forget(&self, request: Request<v1::ForgetRequest>) -> Reply<v1::ForgetResponse> {
        let v1::ForgetRequest {
            workload,
            before_ms,
        } = request.into_inner();
        let workload = Workload::try_from(workload.unwrap_or_default()).map_err(invalid)?;
        let before = before_ms
            .map(Timestamp::from_millisecond)
            .transpose()
            .map_err(invalid)?;
        self.ask(move |store| {
            Ok(v1::ForgetResponse {
                dropped: store.forget(&workload, before)?,
            })
        })
        .await
    }

    async fn dump(&self, request: Request<v1::DumpRequest>) -> Reply<v1::DumpResponse> {
        self.ask(move |store| {
            let page = store.dump(&cursor(request.into_inner().page))?;
            Ok(v1::DumpResponse {
                profiles: messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn verify(&self, _: Request<v1::VerifyRequest>) -> Reply<v1::VerifyResponse> {
        self.ask(|store| {
            store.verify().map(|result| v1::VerifyResponse {
                profiles: result.profiles,
                faults: result.faults,
            })
        })
        .await
    }

    async fn compact(&self, _: Request<v1::CompactRequest>) -> Reply<v1::CompactResponse> {
        self.ask(|store| store.compact().map(|()| v1::CompactResponse {}))
            .await
    }
}
