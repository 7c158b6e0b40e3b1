//! The gRPC service, which translates each call to a call of the store.

use std::{fmt::Display, sync::Arc};

use jiff::Timestamp;
use prost::Message;
use snugfit_proto::{
    Cursor, Invalid, MAX_BATCH, MAX_SENT_PROFILE, Name, Profile, ProfileId, Receipt, Sample,
    Selector, Source, StoreError, Timelines, Workload, WorkloadSummary,
    served::{EncodedReport, collector_server::Collector},
    v1,
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use super::{auth::Permit, metrics::Metrics, tokens::Grant, writer::Writer};
use crate::store::{Answer, Backend, Sender, Submission, Trust};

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
    #[error(
        "the token may not write to the scope \"{0}\"; measure tasks with --scope and one of its scopes"
    )]
    OutOfScope(Name),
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
    async fn store_reports(
        &self,
        request: Request<EncodedReport>,
        is_import: bool,
    ) -> Reply<v1::ReportResponse> {
        let permit = permit(&request)?.clone();
        let grant = permit.grant.clone();
        let (trust, token_id) = match (is_import, grant.is_admin) {
            // A restore has to keep the writers that its profiles name, and to add none.
            (true, true) => (Trust::Exact, None),
            (false, true) => (Trust::Full, grant.token_id.clone()),
            (_, false) => (Trust::AddOnly, grant.token_id.clone()),
        };
        let sender = Sender { trust, token_id };
        let messages = request.into_inner().profiles;
        if messages.len() > MAX_BATCH {
            return Err(invalid_argument(format!(
                "send at most {MAX_BATCH} profiles in one report"
            )));
        }
        let mut submissions = Vec::new();
        // This list has one entry for each message, which is `None` if it goes to the store.
        let mut rejections = Vec::new();
        for message in messages {
            match decode_profile(&message, &grant) {
                Ok(profile) => {
                    let sender = sender.clone();
                    submissions.push(Submission { profile, sender });
                    rejections.push(None);
                }
                Err(error) => rejections.push(Some(error)),
            }
        }
        let written = self.writer.write(submissions, permit).await;
        let mut answers = written.unwrap_or_default().into_iter();
        let mut receipts = Vec::new();
        for rejection in rejections {
            let answer = if let Some(error) = rejection {
                Receipt::Rejected(error.to_string()).into()
            } else if let Some(answer) = answers.next() {
                answer
            } else {
                Receipt::Retry("the store has failed".into()).into()
            };
            receipts.push(self.record_answer(answer, &grant));
        }
        Ok(Response::new(v1::ReportResponse { receipts }))
    }

    /// Counts an answer in the metrics, and returns it in the form in which it is sent.
    fn record_answer(&self, answer: Answer, grant: &Grant) -> v1::Receipt {
        self.metrics.record_receipt(&answer.receipt);
        let mut receipt = v1::Receipt::from(answer.receipt);
        if let Some(correction) = answer.correction {
            self.metrics
                .record_correction(&correction, grant.token_id.as_ref());
            receipt.reason = correction.to_string();
        }
        receipt
    }
}

fn permit<T>(request: &Request<T>) -> Result<&Permit, Status> {
    let permit = request.extensions().get();
    permit.ok_or_else(|| Status::internal("the call was not admitted"))
}

/// Splits a request into its message and what its token grants.
fn with_grant<T>(request: Request<T>) -> Result<(T, Arc<Grant>), Status> {
    let grant = permit(&request)?.grant.clone();
    Ok((request.into_inner(), grant))
}

/// Removes from a profile what only an administrator may see. A token's id would let a reader test
/// guesses of that token.
fn redact(profile: &mut Profile, grant: &Grant) {
    if !grant.is_admin {
        profile.written_by.clear();
    }
}

fn decode_profile(message: &[u8], grant: &Grant) -> Result<Profile, ProfileError> {
    if message.len() > MAX_SENT_PROFILE {
        return Err(ProfileError::TooLarge);
    }
    let profile = Profile::try_from(v1::Profile::decode(message)?)?;
    if profile.source == Source::Import && !grant.is_admin {
        return Err(ProfileError::ImportNeedsAdmin);
    }
    if !grant.scopes.contains(&profile.workload) {
        return Err(ProfileError::OutOfScope(profile.workload.scope));
    }
    Ok(profile)
}

fn decode_names<const MAX: usize>(
    field: &str,
    names: Vec<String>,
) -> Result<Vec<Name<MAX>>, Status> {
    if names.len() > MAX_BATCH {
        return Err(invalid_argument(format!(
            "send at most {MAX_BATCH} {field}"
        )));
    }
    let names: Result<_, _> = names.into_iter().map(Name::try_from).collect();
    names.map_err(|problem| invalid_argument(format!("one of the {field} {problem}")))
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
        self.store_reports(request, false).await
    }

    async fn import(&self, request: Request<EncodedReport>) -> Reply<v1::ReportResponse> {
        self.store_reports(request, true).await
    }

    async fn get_profile(
        &self,
        request: Request<v1::GetProfileRequest>,
    ) -> Reply<v1::GetProfileResponse> {
        let (request, grant) = with_grant(request)?;
        let id = ProfileId::try_from(request.id)
            .map_err(|problem| invalid_argument(format!("id {problem}")))?;
        let response = self.call_store(move |store| store.profile(&id)).await?;
        let mut profile = match response.into_inner() {
            Some(profile) if grant.scopes.contains(&profile.workload) => profile,
            _ => return Err(Status::not_found("no profile has this id")),
        };
        redact(&mut profile, &grant);
        Ok(Response::new(v1::GetProfileResponse {
            profile: Some(profile.into()),
        }))
    }

    async fn list_profiles(
        &self,
        request: Request<v1::ListProfilesRequest>,
    ) -> Reply<v1::ListProfilesResponse> {
        let (request, grant) = with_grant(request)?;
        let selector = Selector::try_from(request.selector).map_err(invalid_argument)?;
        if matches!(&selector, Selector::Workload(workload) if !grant.scopes.contains(workload)) {
            return Ok(Response::new(v1::ListProfilesResponse::default()));
        }
        let timelines = if request.with_timelines {
            Timelines::Include
        } else {
            Timelines::Omit
        };
        self.call_store(move |store| {
            let mut page = grant.scopes.visible_page(
                cursor(request.page),
                |profile: &Profile| &profile.workload,
                |cursor| store.profiles(&selector, timelines, cursor),
            )?;
            page.items.iter_mut().for_each(|run| redact(run, &grant));
            Ok(v1::ListProfilesResponse {
                profiles: to_messages(page.items),
                next_page_token: page.next_token,
            })
        })
        .await
    }

    async fn get_sample(
        &self,
        request: Request<v1::GetSampleRequest>,
    ) -> Reply<v1::GetSampleResponse> {
        let (request, grant) = with_grant(request)?;
        let workload =
            Workload::try_from(request.workload.unwrap_or_default()).map_err(invalid_argument)?;
        if !grant.scopes.contains(&workload) {
            return Ok(Response::new(Sample::default().into()));
        }
        self.call_store(move |store| {
            let mut sample = store.sample(&workload)?;
            sample.runs.iter_mut().for_each(|run| redact(run, &grant));
            Ok(sample.into())
        })
        .await
    }

    async fn list_workloads(
        &self,
        request: Request<v1::ListWorkloadsRequest>,
    ) -> Reply<v1::ListWorkloadsResponse> {
        let (request, grant) = with_grant(request)?;
        if let Some(scope) = request.scope {
            let scope = Name::try_from(scope)
                .map_err(|problem| invalid_argument(format!("scope {problem}")))?;
            let list = move |store: &dyn Backend| {
                let mut summaries = store.workloads_in(&scope)?;
                summaries.retain(|summary| grant.scopes.contains(&summary.workload));
                Ok(v1::ListWorkloadsResponse {
                    workloads: to_messages(summaries),
                    next_page_token: Vec::new(),
                })
            };
            return self.call_store(list).await;
        }
        self.call_store(move |store| {
            let page = grant.scopes.visible_page(
                cursor(request.page),
                |summary: &WorkloadSummary| &summary.workload,
                |cursor| store.workloads(cursor),
            )?;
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

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<v1::RemoveResponse> {
        let request = request.into_inner();
        let ids = decode_names("ids", request.ids)?;
        let machine_types = decode_names("machine types", request.machine_types)?;
        self.call_store(move |store| {
            let removed = store.remove(&ids, &machine_types)?;
            tracing::info!(
                removed.profiles,
                removed.machine_types,
                "removed data on request"
            );
            Ok(v1::RemoveResponse {
                profiles: removed.profiles,
                machine_types: removed.machine_types,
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
