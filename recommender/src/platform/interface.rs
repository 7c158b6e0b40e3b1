//! What a platform implements.
//!
//! A job file is understood in two steps. [`Platform::parse`] needs nothing but the files, and
//! gives [`Unit`]s. [`Unit::resolve`] then adds the prices and the site's settings, and gives a
//! [`ResolvedUnit`] whose request the engine can advise on.

use std::rc::Rc;

use snugfit_engine::{
    catalog::Tariff,
    finding::Finding,
    placement::Candidates,
    request::{Change, Request},
    resource::Measure,
    sizing::Sizing,
};
use snugfit_proto::Bytes;
use snugfit_proto::{Millis, Profile, ShortName, workflow_engine::WorkflowEngine};

use super::{
    accounting::Accounting, context::Context, file::File, launch::InstrumentOptions,
    main_part::MainPart, options::PlacementOptions, rewrite::Rewrite, site_commands::SiteCommands,
};
use crate::{
    document::{Node, Problem},
    import::HistoryFormat,
    prices::PriceList,
};

/// A system that runs batch jobs. Every method but the first has a default for platforms that lack
/// the feature.
pub(crate) trait Platform: Sync {
    /// Returns the platform's name in profiles and in JSON output.
    fn name(&self) -> &'static str;

    /// Returns the signs by which the platform's job files are found in a folder.
    fn markers(&self) -> Option<&'static Markers> {
        None
    }

    /// Returns whether this YAML or JSON is one of the platform's jobs, or something that they use.
    fn claims(&self, _root: &Node) -> bool {
        false
    }

    /// Returns whether this text, which is not YAML or JSON, is a job or something that jobs use.
    fn claims_text(&self, _text: &str) -> bool {
        false
    }

    /// Returns the units of each of the claimed `files`, in the same order. The files are parsed
    /// together, because one of them may decide where the job in another one runs.
    fn parse(&self, _files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        Vec::new()
    }

    /// Returns the formats in which the platform keeps its own record of past jobs.
    fn history_formats(&self) -> &'static [HistoryFormat] {
        &[]
    }

    /// Returns the command that prints the platform's own records, if it is a cluster's scheduler.
    fn accounting(&self) -> Option<&'static dyn Accounting> {
        None
    }

    /// Returns whether the peaks in the accounting of this machine's site include the page cache.
    fn accounting_includes_cache(&self, _site: &SiteCommands) -> bool {
        false
    }

    /// Returns the largest memory figure that the platform might enforce. A request that is sized
    /// by it cannot get a job killed, whatever the site's settings are.
    fn safest_measure(&self) -> Measure {
        Measure::Need
    }

    /// Returns the formats of which the platform leaves one small file for each task, so that they
    /// are looked for in folders.
    fn formats_in_folders(&self) -> &'static [HistoryFormat] {
        &[]
    }

    /// Returns the workflow engine that the platform is, if it is one.
    fn engine(&self) -> Option<WorkflowEngine> {
        None
    }

    /// Returns the settings that make a workflow engine record its tasks, if a file with this name
    /// belongs to that engine.
    fn recording_settings(&self, _file_name: &str) -> Option<&'static str> {
        None
    }

    /// Returns the id of the job that a run belongs to, if its own job id does not show that.
    fn infer_job(&self, _run: &Profile) -> Option<ShortName> {
        None
    }

    /// Returns the function that lists the platform's machines for a task that has no job file.
    fn machine_lister(&self) -> Option<MachineLister> {
        None
    }
}

/// The signs of a platform's job files. They select the files of a folder that are worth parsing,
/// and they reveal a job file that is too broken to parse, which a gate must not pass over.
pub(crate) struct Markers {
    /// The platform's name in messages.
    pub(crate) title: &'static str,
    /// The extensions of its YAML and JSON files, in lower case.
    pub(crate) data_extensions: &'static [&'static str],
    /// The keys, or the ends of keys, that only its YAML and JSON files have.
    pub(crate) keys: &'static [&'static str],
    /// The extensions of its scripts, in lower case. A script may also have no extension.
    pub(crate) script_extensions: &'static [&'static str],
    /// The start of a directive line in its scripts.
    pub(crate) directive: Option<&'static str>,
}

impl Markers {
    /// Returns the markers of a platform whose jobs are YAML or JSON.
    pub(super) const fn for_data(title: &'static str, keys: &'static [&'static str]) -> Self {
        Self {
            title,
            data_extensions: &["json", "yaml", "yml", "template"],
            keys,
            script_extensions: &[],
            directive: None,
        }
    }

    /// Returns the markers of a platform whose jobs are shell scripts.
    pub(super) const fn for_scripts(
        title: &'static str,
        directive: &'static str,
        extensions: &'static [&'static str],
    ) -> Self {
        Self {
            title,
            data_extensions: &[],
            keys: &[],
            script_extensions: extensions,
            directive: Some(directive),
        }
    }
}

pub(super) type Units = Vec<Box<dyn Unit>>;

/// The part of a job file that holds one request, such as a task group, a container or a script.
pub(crate) trait Unit {
    fn info(&self) -> &UnitInfo;

    /// Returns the memory figures that the unit's requests are enforced by. On a cluster they
    /// depend on the site's settings.
    fn measures(&self, _site: &SiteCommands) -> Vec<Measure> {
        vec![Measure::Need]
    }

    /// Returns whether the peaks in the site's accounting include the page cache.
    fn accounting_includes_cache(&self, _site: &SiteCommands) -> bool {
        false
    }

    /// Returns the edits that name the unit's workload or put its command under the agent, and any
    /// findings about them.
    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>);

    /// Works out what the unit requests and what it can run on.
    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_>;
}

/// What is needed to select a unit and to find and size its runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnitInfo {
    pub(crate) name: String,
    /// Other names that `--unit` accepts for it.
    pub(crate) aliases: Vec<String>,
    /// The workload's name, from `SNUGFIT_WORKLOAD` in the file or from the platform's own stable
    /// name.
    pub(crate) workload: Option<String>,
    /// The number of tasks in the whole job.
    pub(crate) tasks: Option<u32>,
    /// The time after which the platform ends a task.
    pub(crate) time_limit: Option<Millis>,
    /// Whether another given file replaces the unit's numbers.
    pub(crate) is_overridden: bool,
    /// Whether the unit runs on a cluster, where each user's workloads have their own scope.
    pub(crate) is_on_cluster: bool,
    /// The part of the job whose end makes the platform stop this unit, if there is one.
    pub(crate) main_part: Option<MainPart>,
    /// Whether the unit is a node whose workers run functions that are recorded one by one.
    pub(crate) runs_functions: bool,
    /// The calls of a workflow's task, whose runs all count. It is `None` for any other unit.
    pub(crate) calls: Option<Vec<Call>>,
}

/// One use of a task in a workflow.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// The names under which the engines record the call, starting with the full one.
    pub(crate) workloads: Vec<String>,
}

impl UnitInfo {
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }
}

/// A unit whose machines or cluster are known.
pub(crate) trait ResolvedUnit {
    fn request(&self) -> &Request;

    /// Returns the reason, if the unit is of a kind that can be checked but not sized.
    fn unsized_kind(&self) -> Option<Finding> {
        None
    }

    /// Returns what only this platform knows to be wrong with the unit as it stands.
    fn check(&self) -> Vec<Finding>;

    /// Returns the edits that make `change`.
    fn rewrite(&self, change: &Change) -> Rewrite;

    /// Returns the edits that set the time limit. It is called only if the request has that
    /// resource.
    fn rewrite_time_limit(&self, _limit: Millis) -> Rewrite {
        Rewrite::default()
    }

    /// Returns the edits that give the disk of the request's constraints this size.
    fn rewrite_disk(&self, _size: Bytes) -> Rewrite {
        Rewrite::default()
    }

    /// Returns what the unit would gain from this time limit, whether or not that is written.
    fn review_time_limit(&self, _limit: Millis) -> Option<Finding> {
        None
    }

    /// Returns what the user should know about the unit once `change` is made. The change may be
    /// one that alters nothing.
    fn review(&self, change: &Change) -> Vec<Finding>;

    /// Returns advice on one function of a unit that [runs functions](UnitInfo::runs_functions).
    fn advise_on_function(
        &self,
        _name: &str,
        _sizing: &Sizing,
        _keeps_machine: bool,
    ) -> Option<Finding> {
        None
    }
}

/// A function that lists a platform's machines at the given tariff.
pub(crate) type MachineLister = fn(Tariff, Context<'_>) -> MachineList;

/// A platform's machines, for a task that has no job file.
pub(crate) struct MachineList {
    pub(crate) prices: Rc<PriceList>,
    pub(crate) candidates: Candidates,
    pub(crate) findings: Vec<Finding>,
}
