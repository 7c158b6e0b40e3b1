//! The results for a unit of a job file and for a workload. The pipeline fills them in, and `render`
//! prints them.

use serde::Serialize;
use snugfit_engine::{
    advice::{Overrides, Plan},
    evaluate::Spending,
    finding::Finding,
    sizing::Sizing,
};
use snugfit_proto::Workload;

use crate::document::Edit;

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
    pub(crate) status: Status,
    pub(crate) overrides: Overrides,
    pub(crate) sizing: Sizing,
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
            status,
            overrides: Overrides::default(),
            sizing: Sizing::default(),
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
}

/// What one workload has cost, and the reports of the job files that belong to it.
pub(crate) struct WorkloadReport<'a> {
    pub(crate) workload: Workload,
    pub(crate) spending: Spending,
    pub(crate) jobs: Vec<&'a Report>,
}
