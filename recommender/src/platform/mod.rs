//! The platforms: what each kind of job file asks for, what it may run on, and how advice is
//! written into it. A platform is one folder here and one line in [`PLATFORMS`].

mod accounting;
mod aws_batch;
mod cluster;
mod compute_engine;
mod context;
mod disk_setting;
mod ec2;
mod edit_target;
mod field;
mod file;
mod gcp_batch;
pub(crate) mod grid_engine;
mod interface;
mod launch;
mod main_part;
mod memory_settings;
pub(crate) mod nextflow;
mod options;
mod ray;
mod rewrite;
mod site_commands;
mod sizes;
mod slurm;
pub(crate) mod snakemake;
mod step_code;
pub(crate) mod terraform;
mod terraform_names;
mod wdl;
mod workflow_step;

use snugfit_engine::resource::Measure;
use snugfit_proto::Profile;

use self::interface::Markers;
pub(crate) use self::{
    accounting::{Accounting, AccountingError, JobQuery},
    context::Context,
    file::{File, FileId},
    interface::{Call, MachineList, MachineLister, Platform, ResolvedUnit, Unit, UnitInfo},
    launch::{InstrumentOptions, Wrap},
    main_part::MainPart,
    options::{Consumable, Families, PlacementOptions},
    rewrite::Rewrite,
    site_commands::SiteCommands,
    slurm::SACCT_COLUMNS,
    workflow_step::{Saving, Step},
};
use crate::{
    document::{Document, Node, Problem},
    import::HistoryFormat,
};

/// Every platform. If two of them claim the same YAML or JSON file, the earlier one gets it.
pub(crate) const PLATFORMS: &[&dyn Platform] = &[
    &aws_batch::AwsBatch,
    &gcp_batch::GcpBatch,
    &ray::Ray,
    &nextflow::Nextflow,
    &grid_engine::GridEngine,
    &slurm::Slurm,
    &snakemake::Snakemake,
    &wdl::Wdl,
];

/// Returns the platform that has this name in profiles and in JSON output.
pub(crate) fn named(name: &str) -> Option<&'static dyn Platform> {
    PLATFORMS
        .iter()
        .copied()
        .find(|platform| platform.name() == name)
}

/// Returns the formats in which the platforms keep their own histories.
pub(crate) fn history_formats() -> Vec<&'static HistoryFormat> {
    PLATFORMS
        .iter()
        .flat_map(|platform| platform.history_formats())
        .collect()
}

/// Returns the signs by which each platform's job files are recognised.
pub(crate) fn markers() -> impl Iterator<Item = &'static Markers> {
    PLATFORMS.iter().filter_map(|platform| platform.markers())
}

/// Names the platforms that have job files, as a list that ends with "or".
pub(crate) fn titles() -> String {
    let titles: Vec<_> = markers().map(|markers| markers.title).collect();
    match titles.split_last() {
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
        None => String::new(),
    }
}

/// Returns the measure by which a workload is sized when no job file tells which one is enforced.
pub(crate) fn safest_measure(runs: &[Profile]) -> Measure {
    let platform = runs
        .first()
        .and_then(|newest| named(newest.platform.as_str()));
    platform.map_or(Measure::Need, |platform| platform.safest_measure())
}

/// Returns whether the accounting of the site on which a run took place counts the page cache.
pub(crate) fn accounting_includes_cache(run: &Profile) -> bool {
    let platform = named(run.platform.as_str());
    platform.is_some_and(|platform| platform.accounting_includes_cache(&SiteCommands::from_path()))
}

/// Gives a run the id of its job, if its platform knows better which tasks belong together.
pub(crate) fn infer_job(run: &mut Profile) {
    if let Some(job) = named(run.platform.as_str()).and_then(|platform| platform.infer_job(run)) {
        run.job_id = Some(job);
    }
}

/// Returns whether a run is a task of a workflow engine.
pub(crate) fn is_engine_task(run: &Profile) -> bool {
    named(run.platform.as_str()).is_some_and(|platform| platform.engine().is_some())
}

/// Returns the history formats that are looked for in folders.
pub(crate) fn formats_in_folders() -> Vec<&'static HistoryFormat> {
    let formats = PLATFORMS
        .iter()
        .map(|platform| platform.formats_in_folders());
    formats.flatten().collect()
}

/// Returns the settings that make a workflow engine record its tasks, if the file is an engine's.
pub(crate) fn recording_settings(file_name: &str) -> Option<&'static str> {
    let mut platforms = PLATFORMS.iter();
    platforms.find_map(|platform| platform.recording_settings(file_name))
}

/// Parses text as YAML or JSON, or else keeps it as the lines of a script or a listing.
///
/// A script that has only comments is valid YAML too, and a YAML file can have a comment that looks
/// like a directive. A mapping that some platform claims therefore counts before anything else.
pub(crate) fn parse_document(text: String) -> Result<Document, Problem> {
    let tree = Document::parse(text.clone());
    if let Ok(document) = &tree
        && document.root().is_mapping()
        && is_claimed_tree(document.root())
    {
        return tree;
    }
    if PLATFORMS.iter().any(|platform| platform.claims_text(&text)) {
        return Ok(Document::plain(text));
    }
    if text.starts_with("#!") {
        let directives: Vec<_> = markers().filter_map(|markers| markers.directive).collect();
        let message = format!(
            "no job found; this script has no line that starts with {}",
            directives.join(" or ")
        );
        return Err(Problem::at(1, message));
    }
    tree
}

/// Returns whether the document is a job, or something that goes with a job.
pub(crate) fn is_claimed(document: &Document) -> bool {
    document.is_plain() || is_claimed_tree(document.root())
}

fn is_claimed_tree(root: &Node) -> bool {
    PLATFORMS.iter().any(|platform| platform.claims(root))
}

/// A unit, together with the platform that parsed it.
pub(crate) type PlatformUnit = (&'static dyn Platform, Box<dyn Unit>);

/// Returns the units of each of `files`, in the same order. A file that only describes where jobs
/// run has none, and a script that is written for two schedulers has one for each.
pub(crate) fn parse_units(
    files: &[File],
    options: &PlacementOptions,
) -> Vec<Result<Vec<PlatformUnit>, Problem>> {
    let mut results: Vec<Option<Result<Vec<PlatformUnit>, Problem>>> =
        files.iter().map(|_| None).collect();
    for &platform in PLATFORMS {
        let is_claimed = |&(position, file): &(usize, &File)| {
            if file.document.is_plain() {
                platform.claims_text(file.document.text())
            } else {
                results[position].is_none() && platform.claims(file.document.root())
            }
        };
        let (positions, claimed): (Vec<_>, Vec<_>) =
            files.iter().enumerate().filter(is_claimed).unzip();
        if claimed.is_empty() {
            continue;
        }
        for (position, parsed) in positions.into_iter().zip(platform.parse(&claimed, options)) {
            let result = results[position].get_or_insert(Ok(Vec::new()));
            match (&mut *result, parsed) {
                (Ok(units), Ok(new)) => units.extend(new.into_iter().map(|unit| (platform, unit))),
                (Ok(_), Err(problem)) => *result = Err(problem),
                (Err(_), _) => {}
            }
        }
    }
    let unclaimed = |file: &File| {
        let message = format!(
            "no job found; this is no {} job, and no output that goes with one",
            titles()
        );
        Err(Problem::at(file.document.root().line, message))
    };
    results
        .into_iter()
        .zip(files)
        .map(|(result, file)| result.unwrap_or_else(|| unclaimed(file)))
        .collect()
}
