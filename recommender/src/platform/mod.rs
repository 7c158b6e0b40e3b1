//! What each kind of job file asks for, what it may run on, and how advice is written into it.
//! A platform is one folder and one line in [`PLATFORMS`].

mod gcp_batch;

use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    document::{Document, Edit, Problem},
    finding::Finding,
    placement::{Choices, Demand, Layout},
};

const PLATFORMS: &[&dyn Platform] = &[&gcp_batch::GcpBatch];

trait Platform {
    /// As in JSON output and in profiles.
    fn name(&self) -> &'static str;

    /// `None` if the document is not one of this platform's.
    fn read(&self, document: &Document, wishes: &Wishes) -> Result<Option<Units>, Problem>;
}

type Units = Vec<Box<dyn Unit>>;

/// The thing in a file that holds a request.
pub(crate) trait Unit {
    fn request(&self) -> &Request;

    fn edits(&self, change: &Change) -> Vec<Edit>;

    /// What the user should know about the unit with `change` made, which may change nothing.
    fn review(&self, change: &Change) -> Vec<Finding>;
}

pub(crate) struct Job {
    pub(crate) platform: &'static str,
    pub(crate) units: Units,
}

pub(crate) fn read(document: &Document, wishes: &Wishes) -> Result<Job, Problem> {
    for platform in PLATFORMS {
        if let Some(units) = platform.read(document, wishes)? {
            return Ok(Job { platform: platform.name(), units });
        }
    }
    let message = "no job found; a GCP Batch job has taskGroups at its top level";
    Err(Problem::at(document.root().line, message))
}

/// What the command line says about where a job may run.
#[derive(Debug)]
pub(crate) struct Wishes {
    pub(crate) region: Option<String>,
    pub(crate) families: Families,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Families {
    /// The general-purpose ones that are no slower than the job's own.
    #[default]
    Usual,
    Any,
    Only(Vec<String>),
}

pub(crate) struct Request {
    pub(crate) unit: String,
    /// From `SNUGFIT_WORKLOAD` in the file, or the platform's own stable name.
    pub(crate) workload: Option<String>,
    pub(crate) memory: Setting<Bytes>,
    pub(crate) cpu: Setting<MilliCpu>,
    pub(crate) machine: Setting<String>,
    pub(crate) tasks_per_machine: Setting<u32>,
    pub(crate) hosting: Hosting,
    /// The tasks' CPUs are part of the job's shape, so history does not change them.
    pub(crate) cpu_is_fixed: bool,
    /// Assumptions made in reading it.
    pub(crate) findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub(crate) struct Setting<T> {
    pub(crate) value: Value<T>,
    /// Of the value, or of the nearest thing around it.
    pub(crate) line: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value<T> {
    Written(T),
    /// The platform's default applies.
    Default(T),
    Unset,
    /// Some other tool fills it in.
    Placeholder,
}

impl<T: Clone> Setting<T> {
    /// The value in force.
    pub(crate) fn get(&self) -> Option<T> {
        match &self.value {
            Value::Written(value) | Value::Default(value) => Some(value.clone()),
            Value::Unset | Value::Placeholder => None,
        }
    }

    pub(crate) fn written(&self) -> Option<T> {
        self.get().filter(|_| matches!(self.value, Value::Written(_)))
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        matches!(self.value, Value::Placeholder)
    }

    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Setting<U> {
        let value = match self.value {
            Value::Written(value) => Value::Written(convert(value)),
            Value::Default(value) => Value::Default(convert(value)),
            Value::Unset => Value::Unset,
            Value::Placeholder => Value::Placeholder,
        };
        Setting { value, line: self.line }
    }

    fn or_default(self, default: T) -> Self {
        match self.value {
            Value::Unset => Self { value: Value::Default(default), ..self },
            _ => self,
        }
    }
}

pub(crate) enum Hosting {
    Known(Box<Market>),
    /// The machine is decided outside the file, or is not in the catalog.
    Unknown {
        reason: String,
        line: usize,
    },
}

/// Where a unit runs now, and where it could.
pub(crate) struct Market {
    pub(crate) current: Option<Current>,
    pub(crate) choices: Choices,
    /// Why the choices are no wider, as the end of a sentence.
    pub(crate) restriction: String,
    /// Which prices these are, with their region and date.
    pub(crate) prices: String,
}

pub(crate) struct Current {
    pub(crate) layout: Layout,
    /// The most tasks that the platform might put on one machine, if the file leaves that open.
    pub(crate) densest: u32,
    /// False if the platform would refuse the request on this machine.
    pub(crate) is_admitted: bool,
    /// False if the user's wishes rule this machine out.
    pub(crate) is_wished: bool,
}

/// What a unit should become.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) request: Demand,
    /// `None` leaves the machine alone.
    pub(crate) layout: Option<Layout>,
}
