//! This module defines the results that the pipeline fills in and `render` prints.

use std::collections::BTreeSet;

use serde::Serialize;
use snugfit_engine::{
    advice::{Overrides, Plan},
    catalog::{Machine, PriceOrigin, UsdPerHour},
    evaluate::{ChangeCost, ChangeStatus, Comparison, Spending},
    finding::Finding,
    resource::{Allocation, Resource},
    sizing::Sizing,
};
use snugfit_proto::{Bytes, Millis, Profile, Workload, WorkloadSummary};

pub(crate) use crate::{document::Edit, prices::Source as PriceSource};
use crate::{history::SuggestedGroup, platform::MainPart};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Change,
    Keep,
    NoAdvice,
    Unreadable,
}

/// What was found for one unit, or for one file that could not be read.
pub(crate) struct Report {
    pub(crate) file: String,
    pub(crate) platform: Option<&'static str>,
    pub(crate) unit: Option<String>,
    pub(crate) workload: Option<Workload>,
    pub(crate) main_part: Option<MainPart>,
    pub(crate) status: Status,
    pub(crate) overrides: Overrides,
    pub(crate) sizing: Sizing,
    /// The time after which the platform ends a task.
    pub(crate) time_limit: Option<Millis>,
    pub(crate) current: Option<Plan>,
    pub(crate) recommended: Option<Plan>,
    pub(crate) alternatives: Vec<Plan>,
    /// The edits that make the change, each with the name of the file that it applies to.
    pub(crate) edits: Vec<(String, Edit)>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) diff: String,
    pub(crate) written_to: Vec<String>,
    /// The finding that says why the file could not be read, edited or written.
    pub(crate) failure: Option<Finding>,
}

impl Report {
    pub(crate) fn new(file: String, status: Status) -> Self {
        Self {
            file,
            platform: None,
            unit: None,
            workload: None,
            main_part: None,
            status,
            overrides: Overrides::default(),
            sizing: Sizing::default(),
            time_limit: None,
            current: None,
            recommended: None,
            alternatives: Vec::new(),
            edits: Vec::new(),
            findings: Vec::new(),
            diff: String::new(),
            written_to: Vec::new(),
            failure: None,
        }
    }

    /// Takes back advice that turned out to be unsafe, and leaves only the `reason`.
    pub(crate) fn withdraw(&mut self, reason: Finding) {
        self.status = Status::NoAdvice;
        self.recommended = None;
        self.alternatives.clear();
        self.findings = vec![reason];
    }

    pub(crate) fn fail(&mut self, failure: Finding) {
        self.findings.push(failure.clone());
        self.failure = Some(failure);
    }

    /// Returns the recommended plan if it differs from the current one.
    pub(crate) fn changed_plan(&self) -> Option<&Plan> {
        match self.status {
            Status::Change => self.recommended.as_ref(),
            _ => None,
        }
    }

    /// Returns the size whose risk is stated, which is usually the memory that a task gets under the
    /// advice.
    pub(crate) fn size_at_risk(&self) -> Option<Bytes> {
        let plan = self.recommended.as_ref()?;
        let memory = plan.resources.memory()?;
        // A task may be unable to use all of such a request, which can be a limit on address space
        // or be spread over hosts. The risk of the estimate is then an upper bound.
        let estimate = self.sizing.estimate(Resource::Memory)?.recommended.bytes();
        if (plan.is_on_cluster || plan.memory_includes_system) && Some(memory) > estimate {
            return estimate;
        }
        Some(memory)
    }

    /// Returns where the prices of the current and the recommended machine come from.
    pub(crate) fn price_origins(&self) -> impl Iterator<Item = &PriceOrigin> {
        let plans = self.current.iter().chain(&self.recommended);
        plans.filter_map(price_origin)
    }
}

/// Returns where the price of a plan's machine comes from, if the plan has a price.
pub(crate) fn price_origin(plan: &Plan) -> Option<&PriceOrigin> {
    let machine = &plan.pricing.as_ref()?.placement.machine;
    Some(&machine.price.as_ref()?.origin)
}

/// What one workload has cost, and the reports of the job files that belong to it.
pub(crate) struct WorkloadReport<'a> {
    pub(crate) workload: Workload,
    /// The number of runs that the report covers.
    pub(crate) runs: usize,
    pub(crate) spending: Spending,
    pub(crate) jobs: Vec<&'a Report>,
    pub(crate) verification: Verification,
}

/// What has come of the newest change to one workload's size.
pub(crate) struct Verification {
    pub(crate) workload: Workload,
    /// The runs before and after the change, or `None` if nothing has changed.
    pub(crate) comparison: Option<Comparison>,
    pub(crate) cost: Option<ChangeCost>,
    pub(crate) findings: Vec<Finding>,
}

impl Verification {
    pub(crate) fn status(&self) -> ChangeStatus {
        match &self.comparison {
            Some(comparison) => comparison.status,
            None => ChangeStatus::NoChange,
        }
    }

    pub(crate) fn has_regressed(&self) -> bool {
        self.status() == ChangeStatus::Regressed
    }
}

/// One row of `recommend list`.
pub(crate) struct ListedWorkload {
    pub(crate) summary: WorkloadSummary,
    /// The verdict on the newest change, or `None` if the list is too long to check this workload.
    pub(crate) verification: Option<Verification>,
}

impl ListedWorkload {
    pub(crate) fn unchecked(summary: WorkloadSummary) -> Self {
        Self {
            summary,
            verification: None,
        }
    }
}

/// The result of `recommend list`.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) rows: Vec<ListedWorkload>,
    pub(crate) suggested_groups: Vec<SuggestedGroup>,
    /// Whether the history holds any workload, including those that the options leave out.
    pub(crate) has_history: bool,
}

/// The runs of one job that belong to one workload, and the advice for the next such job.
pub(crate) struct JobReport {
    pub(crate) workload: Workload,
    /// Every attempt at every task, in the order of the tasks. There is at least one.
    pub(crate) tasks: Vec<Profile>,
    /// The advice, unless no task has ended yet or the history could not be read.
    pub(crate) next: Option<Report>,
}

/// A workload and its newest runs.
pub(crate) struct RecentRuns {
    pub(crate) summary: WorkloadSummary,
    /// The newest runs without their timelines, newest first.
    pub(crate) runs: Vec<Profile>,
    /// The newest of those runs that an agent measured, with its timeline.
    pub(crate) newest_measured: Option<Profile>,
    /// The advice on the workload's next job.
    pub(crate) next: Report,
    pub(crate) verification: Verification,
}

/// A platform's machines, ranked by what one task costs on them.
pub(crate) struct MachineRanking {
    /// The memory and CPUs of one task.
    pub(crate) task: Allocation,
    /// The machines, starting with the one on which a task is cheapest.
    pub(crate) machines: Vec<RankedMachine>,
    /// The cheapest machine for a task that runs alone. It is given only if the ranking assumes
    /// that there are enough tasks to fill each machine.
    pub(crate) cheapest_for_one_task: Option<Machine>,
}

pub(crate) struct RankedMachine {
    pub(crate) machine: Machine,
    /// The number of tasks on one machine, or `None` if the task does not fit.
    pub(crate) tasks_per_machine: Option<u32>,
    /// The cost of one task, or `None` if the task does not fit or the machine has no price.
    pub(crate) cost_per_task: Option<UsdPerHour>,
}

impl MachineRanking {
    /// Returns where the prices of the ranked machines come from.
    pub(crate) fn price_origins(&self) -> BTreeSet<&PriceOrigin> {
        let mut origins = BTreeSet::new();
        for ranked in &self.machines {
            if let Some(price) = &ranked.machine.price {
                origins.insert(&*price.origin);
            }
        }
        origins
    }
}

/// The numbers of prices, machine types and zones that one file has added to the catalog.
pub(crate) struct ImportedPrices {
    pub(crate) file: String,
    pub(crate) prices: usize,
    pub(crate) new_types: usize,
    pub(crate) zones: usize,
}
