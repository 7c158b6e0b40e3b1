//! Which runs go with each unit, and what they say.

use std::{collections::BTreeSet, path::Path};

use snugfit_engine::{
    evaluate::slowdown_warning,
    finding::Finding,
    resource::{Allocation, Measure},
    sizing::{Goal, LowerBoundReason, Sizing, name_timeouts, tasks_in_largest_job},
};
use snugfit_proto::{
    Booked, MachineSummary, Millis, Store, StoreError, Timelines, Workload, WorkloadSummary,
    read_all,
};

use super::{
    calls::CallRuns,
    error::Error,
    inputs::{FoundUnit, Inputs},
    options::AdviseOptions,
    peers::PeerFinder,
    runs,
};
use crate::{
    history::{self, History, JobId},
    platform::{Call, MainPart, SiteCommands},
    terminal,
};

/// A unit's workload, and the sizing of that workload's runs.
pub(super) struct UnitHistory {
    pub(super) workload: Workload,
    pub(super) sizing: Sizing,
    /// What the user should know about the runs, such as that a change of size has made them
    /// slower.
    pub(super) warnings: Vec<Finding>,
    /// The name and the sizing of each function that the unit's workers have run.
    pub(super) functions: Vec<(String, Sizing)>,
}

/// All that the store says about a group of units.
pub(super) struct LoadedHistory {
    /// The history of each unit, in the order of the units.
    pub(super) units: Vec<UnitHistory>,
    /// Every recorded workload, so that a near miss can be suggested. It is loaded only if some
    /// unit has no runs.
    pub(super) known_workloads: Vec<WorkloadSummary>,
    /// The memory that agents have really seen on each machine type.
    pub(super) machines: Vec<MachineSummary>,
}

impl LoadedHistory {
    /// Returns how the scheduler was seen to count memory. If the workloads disagree, the answer is
    /// that it counts for the job, because a request that is sized for that cannot kill the job.
    pub(super) fn memory_counting(&self) -> Booked {
        let seen = self.units.iter().map(|unit| unit.sizing.conditions.booked);
        seen.min().unwrap_or_default()
    }
}

/// What has to be asked of the store for one unit.
struct Query {
    workload: Workload,
    /// The workload to use if the first has no runs.
    fallback: Option<Workload>,
    main_part: Option<MainPart>,
    /// The name and the calls of a workflow's task, unless the options name the runs.
    task: Option<(String, Vec<Call>)>,
    runs_functions: bool,
    time_limit: Option<Millis>,
    measures: Vec<Measure>,
    goal: Goal,
}

/// Loads and sizes the runs of each unit.
pub(super) fn load_history(
    units: &[FoundUnit],
    inputs: &Inputs,
    options: &AdviseOptions,
    site: &SiteCommands,
    history: &History,
) -> Result<LoadedHistory, Error> {
    let mut loaded = LoadedHistory {
        units: Vec::new(),
        known_workloads: Vec::new(),
        machines: Vec::new(),
    };
    if units.is_empty() {
        return Ok(loaded);
    }
    let of_job = match &options.job {
        Some(job) => Some(workload_of_job(job, options.scope.as_deref(), history)?),
        None => None,
    };
    // The queries are made first, because finding the measures may run a slow command, and a local
    // store is locked while it is read.
    let queries: Vec<_> = units
        .iter()
        .map(|found| Query::new(found, inputs, options, site, history, of_job.clone()))
        .collect();
    loaded.units.extend(queries.iter().map(|query| UnitHistory {
        workload: query.workload.clone(),
        sizing: Sizing::default(),
        warnings: Vec::new(),
        functions: Vec::new(),
    }));

    // A request that is stated in full needs no runs, so it is answered even if the store fails.
    let stated = &options.overrides.resources;
    let is_stated_in_full = Allocation::RESOURCES
        .iter()
        .all(|&each| stated.contains(each));
    let needs_runs = options.names_runs() || !is_stated_in_full;
    let result = history.read(|store| {
        if needs_runs {
            let mut peers = PeerFinder::new(store);
            loaded.units = queries
                .iter()
                .map(|query| query.run(store, &mut peers))
                .collect::<Result<_, _>>()?;
            if loaded
                .units
                .iter()
                .any(|unit| unit.sizing.summary.runs == 0)
            {
                loaded.known_workloads = history::workloads(store)?;
            }
        }
        loaded.machines = read_all(usize::MAX, |cursor| store.machines(cursor))?;
        Ok(())
    });
    match result {
        Ok(()) => {}
        Err(error) if needs_runs => return Err(error.into()),
        Err(error) => {
            terminal::print_to_stderr(format_args!(
                "warning: {error}; going on without the memory that agents saw"
            ));
        }
    }
    Ok(loaded)
}

impl Query {
    fn new(
        found: &FoundUnit,
        inputs: &Inputs,
        options: &AdviseOptions,
        site: &SiteCommands,
        history: &History,
        of_job: Option<Workload>,
    ) -> Self {
        let info = found.unit.info();
        let is_scope_assumed = info.is_on_cluster && options.scope.is_none() && of_job.is_none();
        let is_named = of_job.is_some() || options.workload.is_some();
        let calls = info.calls.clone().filter(|_| !is_named);
        let workload = of_job.unwrap_or_else(|| workload_of_unit(found, inputs, options));
        let workload = history.groups().workload_for(&workload);
        Self {
            // A script's workload belongs to its owner, but runs that were measured by hand have no
            // scope.
            fallback: is_scope_assumed.then(|| Workload::named(None, workload.name.as_str())),
            workload,
            main_part: info.main_part.clone(),
            task: calls.map(|calls| (info.name.clone(), calls)),
            runs_functions: info.runs_functions,
            time_limit: info.time_limit,
            measures: found.unit.measures(site),
            goal: Goal {
                tasks: info.tasks.unwrap_or(1),
                accounting_includes_cache: found.unit.accounting_includes_cache(site),
                ..options.goal
            },
        }
    }

    fn run(
        &self,
        store: &dyn Store,
        peers: &mut PeerFinder<'_>,
    ) -> Result<UnitHistory, StoreError> {
        if let Some((task, calls)) = &self.task {
            return self.run_for_calls(store, peers, task, calls);
        }
        let mut workload = &self.workload;
        let mut sample = runs::sample(store, workload, self.main_part.as_ref())?;
        if sample.runs.is_empty()
            && let Some(fallback) = &self.fallback
        {
            sample = runs::sample(store, fallback, None)?;
            if !sample.runs.is_empty() {
                workload = fallback;
            }
        }
        if let Some(limit) = self.time_limit {
            name_timeouts(&mut sample.runs, limit);
        }
        let goal = Goal {
            peers: peers.peers_of(workload)?,
            ..self.goal
        };
        Ok(UnitHistory {
            workload: workload.clone(),
            sizing: Sizing::from_sample(&sample, &self.measures, goal),
            warnings: Vec::from_iter(slowdown_warning(&sample.runs, self.goal.max_slowdown)),
            functions: self.size_functions(store)?,
        })
    }

    fn run_for_calls(
        &self,
        store: &dyn Store,
        peers: &mut PeerFinder<'_>,
        task: &str,
        calls: &[Call],
    ) -> Result<UnitHistory, StoreError> {
        // A task that ran on a cluster is recorded in the scope of its owner.
        let user = history::user_name();
        let scopes = match self.workload.scope.as_str() {
            "" => vec![None, user.as_deref()],
            scope => vec![Some(scope)],
        };
        let found = CallRuns::load(store, task, calls, &scopes)?;
        let workload = found.workload.unwrap_or_else(|| self.workload.clone());
        let goal = Goal {
            peers: peers.peers_of(&workload)?,
            tasks: tasks_in_largest_job(&found.runs),
            ..self.goal
        };
        let mut sizing = Sizing::from_runs(&found.runs, &self.measures, goal);
        if found.has_unmeasured_call {
            sizing.forbid_lowering(LowerBoundReason::NoCompleteRun);
        }
        Ok(UnitHistory {
            workload,
            sizing,
            warnings: Vec::from_iter(found.warning),
            functions: Vec::new(),
        })
    }

    fn size_functions(&self, store: &dyn Store) -> Result<Vec<(String, Sizing)>, StoreError> {
        let mut functions = Vec::new();
        if !self.runs_functions {
            return Ok(functions);
        }
        for WorkloadSummary { workload, .. } in history::workloads(store)? {
            if let Some(name) = workload.function_on(&self.workload) {
                let sample = runs::sample(store, &workload, None)?;
                let sizing = Sizing::from_sample(&sample, &self.measures, self.goal);
                functions.push((name.to_owned(), sizing));
            }
        }
        Ok(functions)
    }
}

/// Returns the workload that the options name, or else the one that the job file names. With
/// neither, the workload is named after the file.
pub(super) fn workload_of_unit(
    found: &FoundUnit,
    inputs: &Inputs,
    options: &AdviseOptions,
) -> Workload {
    let info = found.unit.info();
    let owner = if info.is_on_cluster {
        history::user_name()
    } else {
        None
    };
    let scope = options.scope.as_deref().or(owner.as_deref());
    if let Some(name) = options.workload.as_ref().or(info.workload.as_ref()) {
        return Workload::named(scope, name);
    }
    let path = inputs.path(found.file);
    let folder = match path.parent() {
        Some(folder) if folder != Path::new("") => folder,
        _ => Path::new("."),
    };
    Workload::guessed(
        scope,
        &path.file_stem().unwrap_or_default().to_string_lossy(),
        folder,
    )
}

/// Returns the workload that a job's tasks were recorded under. `job` may be a full name that ends
/// in the job's id, or the id of one task of an array.
fn workload_of_job(job: &str, scope: Option<&str>, history: &History) -> Result<Workload, Error> {
    let id = JobId::parse(job).job;
    let runs = history.read(|store| history::runs_of_job(store, id, Timelines::Omit))?;
    let mut workloads = BTreeSet::from_iter(runs.into_iter().map(|run| run.workload));
    workloads.retain(|workload| scope.is_none_or(|scope| workload.scope.as_str() == scope));
    if workloads.len() > 1 {
        return Err(Error::JobHasSeveralWorkloads {
            job: id.into(),
            workloads: workloads.iter().map(Workload::to_string).collect(),
        });
    }
    workloads
        .pop_first()
        .ok_or_else(|| Error::JobNotRecorded(id.into()))
}
