//! What each kind of job file asks for, what it may run on, and how advice is written into it.
//! A platform is one folder and one line in [`PLATFORMS`].

mod aws_batch;
mod compute_engine;
mod ec2;
mod field;
mod gcp_batch;
mod launch;
mod market;
mod ray;
mod request;
mod sizes;
mod spot;
mod wishes;

use std::rc::Rc;

pub(crate) use self::{
    launch::{Instrumenting, Wrap},
    market::{Current, Hosting, Market, Wider},
    request::{Floor, Form, Request, Rules, Setting, Value},
    wishes::{Families, Wishes},
};
use crate::{
    catalog::{Catalog, PriceList, Tariff},
    document::{Document, Edit, Node, Problem},
    finding::Finding,
    placement::{Choices, Demand, Layout},
};

const PLATFORMS: &[&dyn Platform] = &[&aws_batch::AwsBatch, &gcp_batch::GcpBatch, &ray::Ray];

trait Platform {
    /// As in JSON output and in profiles.
    fn name(&self) -> &'static str;

    /// Whether this is one of its jobs, or something that its jobs depend on.
    fn claims(&self, root: &Node) -> bool;

    /// The units of each of `files`, in their order. They are read together, since a job's machine
    /// may be decided in another file.
    fn read(&self, files: &[&File], situation: Situation<'_>) -> Vec<Result<Units, Problem>>;
}

type Units = Vec<Box<dyn Unit>>;

/// The thing in a file that holds a request.
pub(crate) trait Unit {
    fn request(&self) -> &Request;

    /// What only this platform knows to be wrong with the unit as it stands.
    fn check(&self) -> Vec<Finding>;

    fn rewrite(&self, change: &Change) -> Rewrite;

    /// What the user should know about the unit with `change` made, which may change nothing.
    fn review(&self, change: &Change) -> Vec<Finding>;

    fn instrument(&self, wish: &Instrumenting) -> (Rewrite, Vec<Finding>);
}

/// A position among the files of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(pub(crate) usize);

#[derive(Clone)]
pub(crate) struct File {
    pub(crate) id: FileId,
    pub(crate) name: String,
    pub(crate) document: Document,
    /// Given with `--context`, so never edited.
    pub(crate) is_context: bool,
}

/// What reading depends on, besides the files.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) wishes: &'a Wishes,
    pub(crate) catalog: &'a Catalog,
}

/// One file's units. An environment or a list of reservations has none.
pub(crate) struct Job {
    pub(crate) platform: &'static str,
    pub(crate) units: Units,
}

/// What a unit should become.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) request: Demand,
    /// `None` leaves the machine alone.
    pub(crate) layout: Option<Layout>,
    /// The memory is all that a task needs, so a limit inside the job may come down to it.
    pub(crate) memory_is_known: bool,
    pub(crate) cpu_is_stated: bool,
}

impl Change {
    pub(crate) fn none(request: Demand) -> Self {
        Self { request, layout: None, memory_is_known: false, cpu_is_stated: false }
    }
}

#[derive(Default)]
pub(crate) struct Rewrite {
    pub(crate) edits: Vec<(FileId, Edit)>,
    /// Why they have to be made by hand. They fit only together, so then none is written.
    pub(crate) obstacle: Option<Finding>,
}

impl Rewrite {
    fn of(file: FileId, edits: impl IntoIterator<Item = Edit>) -> Self {
        let edits = edits.into_iter().filter(Edit::changes_something);
        Self { edits: edits.map(|edit| (file, edit)).collect(), obstacle: None }
    }

    fn blocked_by_placeholder(mut self, line: Option<usize>) -> Self {
        let message = "this is a placeholder, so nothing is edited";
        self.obstacle =
            self.obstacle.or(line.map(|line| Finding::warning("placeholder", message).at(line)));
        self
    }
}

/// The job in each of `files`, in their order.
pub(crate) fn read(files: &[File], situation: Situation<'_>) -> Vec<Result<Job, Problem>> {
    let unknown = |file: &File| {
        let message = "no job found; this is no GCP Batch job, AWS Batch job definition or submission, \
                       Ray cluster, or provider's output that goes with one";
        Err(Problem::at(file.document.root().line, message))
    };
    let mut jobs: Vec<_> = files.iter().map(unknown).collect();
    let mut unclaimed: Vec<(usize, &File)> = files.iter().enumerate().collect();
    for platform in PLATFORMS {
        let claimed = unclaimed.extract_if(.., |(_, file)| platform.claims(file.document.root()));
        let (positions, own): (Vec<_>, Vec<_>) = claimed.unzip();
        for (position, units) in positions.into_iter().zip(platform.read(&own, situation)) {
            jobs[position] = units.map(|units| Job { platform: platform.name(), units });
        }
    }
    jobs
}

/// A platform's machines, for a task that has no file.
pub(crate) struct Showroom {
    pub(crate) prices: Rc<PriceList>,
    pub(crate) choices: Choices,
    pub(crate) findings: Vec<Finding>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum BatchService {
    GcpBatch,
    AwsBatch,
}

impl BatchService {
    pub(crate) fn showroom(self, tariff: Tariff, situation: Situation<'_>) -> Showroom {
        match self {
            Self::GcpBatch => gcp_batch::showroom(tariff, situation),
            Self::AwsBatch => aws_batch::showroom(tariff, situation),
        }
    }
}
