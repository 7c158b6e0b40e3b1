//! What each kind of job file asks for, what it may run on, and how advice is written into it.
//! A platform is one folder and one line in [`PLATFORMS`].

mod aws_batch;
mod cluster;
mod compute_engine;
mod ec2;
mod field;
mod gcp_batch;
mod grid_engine;
mod launch;
mod market;
mod ray;
mod request;
mod sizes;
mod slurm;
mod spot;
mod wishes;

use std::rc::Rc;

use snugfit_proto::Bytes;

pub(crate) use self::{
    cluster::{Amount, Booking, Per, Spread},
    grid_engine::{Consumable, all_settings as grid_engine_settings, memory_resources},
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

const PLATFORMS: &[&dyn Platform] = &[
    &aws_batch::AwsBatch,
    &gcp_batch::GcpBatch,
    &ray::Ray,
    &grid_engine::GridEngine,
    &slurm::Slurm,
];

trait Platform {
    /// As in JSON output and in profiles.
    fn name(&self) -> &'static str;

    /// Whether this is one of its jobs, or something that its jobs depend on.
    fn claims(&self, _root: &Node) -> bool {
        false
    }

    /// The same, for what is not YAML or JSON.
    fn claims_text(&self, _text: &str) -> bool {
        false
    }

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

/// One file's units, each with its platform. An environment or a list of reservations has none.
type Job = Vec<(&'static str, Box<dyn Unit>)>;

/// What a unit should become.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) request: Demand,
    /// `None` leaves the machine alone.
    pub(crate) layout: Option<Layout>,
    /// The memory is all that a task needs, so a limit inside the job may come down to it.
    pub(crate) memory_is_known: bool,
    pub(crate) cpu_is_stated: bool,
    /// For a cluster's script: the new value of each of its amounts, and its new number of slots.
    pub(crate) amounts: Vec<Option<Bytes>>,
    pub(crate) slots: Option<u32>,
}

impl Change {
    pub(crate) fn none(request: Demand) -> Self {
        Self {
            request,
            layout: None,
            memory_is_known: false,
            cpu_is_stated: false,
            amounts: Vec::new(),
            slots: None,
        }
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
        Self {
            edits: edits.map(|edit| (file, edit)).collect(),
            obstacle: None,
        }
    }

    fn blocked_by_placeholder(mut self, line: Option<usize>) -> Self {
        let message = "this is a placeholder, so nothing is edited";
        self.obstacle = self
            .obstacle
            .or(line.map(|line| Finding::warning("placeholder", message).at(line)));
        self
    }
}

/// A script of comments is valid YAML too, and a YAML file may have a comment like a directive.
pub(crate) fn parse(text: String) -> Result<Document, Problem> {
    let tree = Document::parse(text.clone());
    let is_claimed =
        |root: &Node| root.is_mapping() && PLATFORMS.iter().any(|platform| platform.claims(root));
    if tree.as_ref().is_ok_and(|tree| is_claimed(tree.root())) {
        tree
    } else if PLATFORMS.iter().any(|platform| platform.claims_text(&text)) {
        Ok(Document::plain(text))
    } else if text.starts_with("#!") {
        Err(Problem::at(
            1,
            "no job found; this script has no line that starts with #$ or #SBATCH",
        ))
    } else {
        tree
    }
}

/// Whether it is a job, or goes with one.
pub(crate) fn is_claimed(document: &Document) -> bool {
    document.is_plain()
        || PLATFORMS
            .iter()
            .any(|platform| platform.claims(document.root()))
}

/// The job in each of `files`, in their order. A script may be written for two schedulers.
pub(crate) fn read(files: &[File], situation: Situation<'_>) -> Vec<Result<Job, Problem>> {
    let mut jobs: Vec<Option<Result<Job, Problem>>> = files.iter().map(|_| None).collect();
    for platform in PLATFORMS {
        let claimed = files
            .iter()
            .enumerate()
            .filter(|(position, File { document, .. })| {
                if document.is_plain() {
                    platform.claims_text(document.text())
                } else {
                    jobs[*position].is_none() && platform.claims(document.root())
                }
            });
        let (positions, own): (Vec<_>, Vec<_>) = claimed.unzip();
        let read = if own.is_empty() {
            Vec::new()
        } else {
            platform.read(&own, situation)
        };
        for (position, units) in positions.into_iter().zip(read) {
            let earlier = jobs[position].take().unwrap_or(Ok(Vec::new()));
            jobs[position] = Some(earlier.and_then(|mut job| {
                job.extend(units?.into_iter().map(|unit| (platform.name(), unit)));
                Ok(job)
            }));
        }
    }
    let unknown = |file: &File| {
        let message = "no job found; this is no GCP Batch job, AWS Batch job definition or submission, \
                       Ray cluster, Grid Engine or Slurm script, or output that goes with one";
        Err(Problem::at(file.document.root().line, message))
    };
    jobs.into_iter()
        .zip(files)
        .map(|(job, file)| job.unwrap_or_else(|| unknown(file)))
        .collect()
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
