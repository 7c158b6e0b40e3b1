//! Whose runs go with a unit, and what they say.

use std::path::Path;

use snugfit_proto::{MachineSummary, Workload, WorkloadSummary, read_all};

use crate::{
    cli::{
        Failure,
        args::AdviseArgs,
        inputs::{Inputs, Subject},
    },
    history::{self, History},
    render,
    sizing::{Goal, Sizing},
};

#[derive(Default)]
pub(super) struct Recalled {
    pub(super) sizings: Vec<Sizing>,
    /// Only if some workload has no runs.
    pub(super) known: Vec<WorkloadSummary>,
    pub(super) machines: Vec<MachineSummary>,
}

impl AdviseArgs {
    pub(super) fn workload_of(
        &self,
        subject: &Subject,
        inputs: &Inputs,
        scope: Option<&str>,
    ) -> Workload {
        let user = subject
            .unit
            .request()
            .booking()
            .and_then(|_| history::user_name());
        let scope = scope.or(user.as_deref());
        if let Some(name) = self
            .workload
            .as_ref()
            .or(subject.unit.request().workload.as_ref())
        {
            return Workload::named(scope, name);
        }
        let path = inputs.path(subject.file);
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Workload::guessed(scope, &stem, folder.unwrap_or(Path::new(".")))
    }

    /// A request that is wholly stated needs no runs, and so is answered even if the store fails.
    pub(super) fn recall(
        &self,
        subjects: &[Subject],
        workloads: &mut [Workload],
        is_scope_open: bool,
        history: &History,
    ) -> Result<Recalled, Failure> {
        if workloads.is_empty() {
            return Ok(Recalled::default());
        }
        let needs_runs = self.asks_for_runs() || self.memory.is_none() || self.cpus.is_none();
        let recalled = history.read(|store| {
            let mut sizings = Vec::new();
            for (subject, workload) in subjects.iter().zip(workloads).filter(|_| needs_runs) {
                let request = subject.unit.request();
                let mut runs = history::runs_for_sizing(store, workload)?;
                // A script's workload is its owner's, but one that was measured by hand has no scope.
                if runs.is_empty() && is_scope_open && request.booking().is_some() {
                    let unscoped = Workload::named(None, workload.name.as_str());
                    runs = history::runs_for_sizing(store, &unscoped)?;
                    if !runs.is_empty() {
                        *workload = unscoped;
                    }
                }
                let goal = Goal {
                    policy: self.policy.unwrap_or_default(),
                    input: self.input_bytes,
                    tasks: request.rules.tasks.unwrap_or(1),
                    max_slowdown: self.max_slowdown.unwrap_or(Goal::default().max_slowdown),
                };
                sizings.push(Sizing::of(&runs, &request.measures(), goal));
            }
            let lacks_runs = sizings.iter().any(|sizing| sizing.runs == 0);
            let known = if lacks_runs {
                history::workloads(store)?
            } else {
                Vec::new()
            };
            Ok(Recalled {
                sizings,
                known,
                machines: read_all(usize::MAX, |cursor| store.machines(cursor))?,
            })
        });
        recalled.or_else(|error| {
            if needs_runs {
                return Err(error.into());
            }
            render::say(format_args!(
                "warning: {error}; going on without the memory that agents saw"
            ));
            Ok(Recalled::default())
        })
    }
}

/// `job` may be a GCP job's full name, or the id of an AWS array's child.
pub(super) fn workload_of_job(
    job: &str,
    scope: Option<&str>,
    history: &History,
) -> Result<Workload, Failure> {
    let id = job
        .rsplit('/')
        .next()
        .and_then(|id| id.split([':', '#']).next())
        .unwrap_or(job);
    let mut found = history.read(|store| history::workloads_of_job(store, id))?;
    found.retain(|workload| scope.is_none_or(|scope| workload.scope.as_str() == scope));
    match &Vec::from_iter(found)[..] {
        [only] => Ok(only.clone()),
        [] => Err(Failure::NotRecorded(format!(
            "no runs of job {id:?} are recorded; `recommend import` takes in a folder of them"
        ))),
        several => {
            let names: Vec<_> = several.iter().map(Workload::to_string).collect();
            Err(Failure::Usage(format!(
                "job {id:?} ran several workloads; give one with --workload: {}",
                names.join(", ")
            )))
        }
    }
}
