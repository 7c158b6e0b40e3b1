//! The gRPC service, which translates each call to a call of the store.

use std::{fmt::Display, sync::Arc};

use jiff::Timestamp;
use prost::Message;
use snugfit_proto::{
    Cursor, Invalid, MAX_BATCH, MAX_SENT_PROFILE, Profile, ProfileId, Receipt, Selector, Source,
    StoreError, Timelines, Workload,
    served::{EncodedReport, collector_server::Collector},
    v1,
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use super::{auth::Permit, metrics::Metrics, writer::Writer};
use crate::store::Backend;

/// The maximum number of store calls that run at once, not counting reports. It is limited because
/// each call takes a thread and a database connection.
const MAX_CONCURRENT_CALLS: usize = 8;

type Reply<T> = Result<Response<T>, Status>;

/// The reason why one profile of a report is rejected before it reaches the store.
#[derive(Debug, thiserror::Error)]
enum ProfileError {
    #[error("the profile takes over {MAX_SENT_PROFILE} bytes")]
    TooLarge,
    #[error("an import needs a token with the role admin")]
    ImportNeedsAdmin,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

pub(super) struct Service {
    store: Arc<dyn Backend>,
    writer: Writer,
    call_slots: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Service {
    pub(super) fn new(store: Arc<dyn Backend>, writer: Writer, metrics: Arc<Metrics>) -> Self {
        Self {
            store,
            writer,
            call_slots: Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS)),
            metrics,
        }
    }

    /// Runs a blocking call of the store on another thread, and logs it if it fails.
    async fn call_store<T: Send + 'static>(
        &self,
        query: impl FnOnce(&dyn Backend) -> Result<T, StoreError> + Send + 'static,
    ) -> Reply<T> {
        let store = self.store.clone();
        let slot = self.call_slots.clone().acquire_owned().await;
        let result = tokio::task::spawn_blocking(move || {
            // The thread holds the slot, because it runs on even if the client hangs up.
            let _slot = slot;
            query(&*store)
        });
        match result.await {
            Ok(Ok(response)) => Ok(Response::new(response)),
            Ok(Err(error)) => Err(internal_error(error)),
            Err(panic) => Err(internal_error(panic)),
        }
    }

    /// Stores the profiles of a `Report` or `Import` call, and returns a receipt for each.
    async fn store_reports(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        let Some(permit) = request.extensions().get::<Permit>().cloned() else {
            return Err(Status::internal("the call has no pass"));
        };
        let messages = request.into_inner().profiles;
        if messages.len() > MAX_BATCH {
            return Err(invalid_argument(format!(
                "send at most {MAX_BATCH} profiles in one report"
            )));
        }
        let mut profiles = Vec::new();
        // This list has one entry for each message, which is `None` if it goes to the store.
        let mut rejections = Vec::new();
        for message in messages {
            match decode_profile(&message, permit.is_admin) {
                Ok(profile) => {
                    profiles.push(profile);
                    rejections.push(None);
                }
                Err(error) => rejections.push(Some(error)),
            }
        }
        let written = self.writer.write(profiles, permit).await;
        let mut store_receipts = written.unwrap_or_default().into_iter();
        let mut receipts = Vec::new();
        for rejection in rejections {
            let receipt = if let Some(error) = rejection {
                Receipt::Rejected(error.to_string())
            } else if let Some(receipt) = store_receipts.next() {
                receipt
            } else {
                Receipt::Retry("the store has failed".into())
            };
            self.metrics.record_receipt(&receipt);
            receipts.push(receipt.into());
        }
        Ok(Response::new(v1::ReportResponse { receipts }))
    }
}

fn decode_profile(message: &[u8], may_import: bool) -> Result<Profile, ProfileError> {
    if message.len() > MAX_SENT_PROFILE {
        return Err(ProfileError::TooLarge);
    }
    let profile = Profile::try_from(v1::Profile::decode(message)?)?;
    if profile.source == Source::Import && !may_import {
        return Err(ProfileError::ImportNeedsAdmin);
    }
    Ok(profile)
}

/// Logs a failure of the store, and returns the status that reports it to the client.
fn internal_error(error: impl Display) -> Status {
    tracing::error!(%error, "a call failed");
    Status::internal(error.to_string())
}

fn invalid_argument(problem: impl Display) -> Status {
    Status::invalid_argument(problem.to_string())
}

fn cursor(page: Option<v1::PageRequest>) -> Cursor {
    page.unwrap_or_default().into()
}

fn to_messages<T: Into<M>, M>(items: Vec<T>) -> Vec<M> {
    items.into_iter().map(Into::into).collect()
}

#[tonic::async_trait]
impl Collector for Service {
    async fn report(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        self.store_reports(request).await
    }

    async fn import(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        self.store_reports(request).await
    }

    async fn get_profile(
        &self,
        request: Request<v1::GetProfileRequest>,
    ) -> Reply<v1::GetProfileResponse> {
        let id = ProfileId::try_from(request.into_inner().id)
            .map_err(|problem| invalid_argument(format!("id {problem}")))?;
        let response = self.call_store(move |store| store.profile(&id)).await?;
        let Some(profile) = response.into_inner() else {
            return Err(Status::not_found("no profile has this id"));
        };
        Ok(Response::new(v1::GetProfileResponse {
            profile: Some(profile.into()),
        }))
    }

    async fn list_profiles(
        &self,
        request: Request<v1::ListProfilesRequest>,
    ) -> Reply<v1::ListProfilesResponse> {
        let request = request.into_inner();
        let selector = Selector::try_from(request.selector).map_err(invalid_argument)?;
        let timelines = if request.with_timelines {
            Timelines::Include
        } else {
            Timelines::Omit
        };
        self.call_store(move |store| {
            let page = store.profiles(&selector, timelines, &cursor(request.page))?;
            Ok(v1::ListProfilesResponse {
                profiles: to_messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn list_workloads(
        &self,
        request: Request<v1::ListWorkloadsRequest>,
    ) -> Reply<v1::ListWorkloadsResponse> {
        self.call_store(move |store| {
            let page = store.workloads(&cursor(request.into_inner().page))?;
            Ok(v1::ListWorkloadsResponse {
                workloads: to_messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn list_machines(
        &self,
        request: Request<v1::ListMachinesRequest>,
    ) -> Reply<v1::ListMachinesResponse> {
        self.call_store(move |store| {
            let page = store.machines(&cursor(request.into_inner().page))?;
            Ok(v1::ListMachinesResponse {
                machines: to_messages(page.items),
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
        let workload =
            Workload::try_from(workload.unwrap_or_default()).map_err(invalid_argument)?;
        let before = match before_ms {
            Some(millis) => Some(Timestamp::from_millisecond(millis).map_err(invalid_argument)?),
            None => None,
        };
        self.call_store(move |store| {
            Ok(v1::ForgetResponse {
                dropped: store.forget(&workload, before)?,
            })
        })
        .await
    }

    async fn dump(&self, request: Request<v1::DumpRequest>) -> Reply<v1::DumpResponse> {
        self.call_store(move |store| {
            let page = store.dump(&cursor(request.into_inner().page))?;
            Ok(v1::DumpResponse {
                profiles: to_messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn verify(&self, _: Request<v1::VerifyRequest>) -> Reply<v1::VerifyResponse> {
        self.call_store(|store| {
            let result = store.verify()?;
            Ok(v1::VerifyResponse {
                profiles: result.profiles,
                faults: result.faults,
            })
        })
        .await
    }

    async fn compact(&self, _: Request<v1::CompactRequest>) -> Reply<v1::CompactResponse> {
        self.call_store(|store| {
            store.compact()?;
            Ok(v1::CompactResponse {})
        })
        .await
    }
}
