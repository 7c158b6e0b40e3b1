//! The use case of `recommend advise`: advise on each unit, and write the edits that are safe.

use std::{collections::BTreeSet, fs};

use snugfit_engine::{
    advice::Overrides,
    finding::{Code, Finding},
};

use super::{
    confirm::FirstRun,
    discover::{self, Group},
    error::Error,
    inputs::{Inputs, Parsed},
    load_history::{LoadedHistory, load_history, workload_of_unit},
    measure,
    options::{AdviseOptions, JobFiles},
    proposal::{Proposal, propose},
    safety, selection,
    staged_edits::StagedEdits,
    write,
};
use crate::{
    history::History,
    platform::{Context, FileId, ResolvedUnit, SiteCommands},
    prices::Catalog,
    progress,
    report::Report,
};

/// The advice on a group starts again up to this many times if someone changes one of its files.
/// Of several calls that write one file at once, at least one succeeds in each attempt.
const MAX_ATTEMPTS: usize = 32;

/// Returns a report for each unit, and for each file that could not be read.
pub(crate) fn advise(
    options: &AdviseOptions,
    catalog: &mut Catalog,
    history: &History,
) -> Result<Vec<Report>, Error> {
    selection::validate_paths(options)?;
    let site = SiteCommands::from_path();
    let mut reports = Vec::new();
    let mut written = BTreeSet::new();
    let files = JobFiles {
        is_one_module: options.is_about_one_file() || options.unit.is_some(),
        ..options.files.clone()
    };
    let groups = discover::groups(&files, &options.placement)?;
    // A single group may run the user's command, whose output a bar would draw over.
    let progress = (groups.len() > 1).then(|| progress::bar(groups.len()));
    for mut group in groups {
        if let Some(progress) = &progress {
            progress.inc(1);
        }
        // Groups can share a compute environment, and each one has to build on the edits before it.
        if group.inputs.reread_written(&written) {
            group.parsed = group.inputs.parse(&options.placement);
        }
        for report in advise_group(group, options, catalog, &site, history)? {
            let paths = report.written_to.iter();
            written.extend(paths.filter_map(|path| fs::canonicalize(path).ok()));
            reports.push(report);
        }
    }
    Ok(reports)
}

fn advise_group(
    Group { mut inputs, parsed }: Group,
    options: &AdviseOptions,
    catalog: &mut Catalog,
    site: &SiteCommands,
    history: &History,
) -> Result<Vec<Report>, Error> {
    let mut parsed = selection::select(parsed, options)?;
    let mut first_run = None;
    if let (Some(found), Some((program, arguments))) =
        (parsed.units.first(), options.command.split_first())
    {
        let workload = workload_of_unit(found, &inputs, options);
        if options.confirm {
            first_run = Some(FirstRun::measure(&options.command, workload, history)?);
        } else {
            measure::run_and_record(program, arguments, workload, history)?;
        }
        parsed = parse_again(&mut inputs, options)?;
    }

    // A confirmation takes long and holds for one state of the file, so it is never repeated.
    let mut attempts_left = if first_run.is_some() { 1 } else { MAX_ATTEMPTS };
    loop {
        let group = Group { inputs, parsed };
        let (group, proposals) =
            propose_for_group(group, first_run.take(), options, catalog, site, history)?;
        inputs = group.inputs;
        let staged = StagedEdits::new(&inputs, &proposals);
        let written = write::write(staged, proposals, &inputs, &options.destination);
        attempts_left -= 1;
        if !written.is_stale || attempts_left == 0 {
            return Ok(inputs.in_file_order(written.reports, group.parsed.unreadable));
        }
        parsed = parse_again(&mut inputs, options)?;
    }
}

/// Returns the proposals, and the group in the state on which they rest.
fn propose_for_group(
    Group {
        mut inputs,
        mut parsed,
    }: Group,
    first_run: Option<FirstRun<'_>>,
    options: &AdviseOptions,
    catalog: &mut Catalog,
    site: &SiteCommands,
    history: &History,
) -> Result<(Group, Vec<Proposal>), Error> {
    let loaded = load_history(&parsed.units, &inputs, options, site, history)?;
    catalog.record_observed_memory(&loaded.machines);
    let mut context = Context::new(&options.placement, catalog, site);
    context.memory_counting = loaded.memory_counting();
    if options.destination.is_output() {
        context.only_writable = parsed.units.first().map(|found| found.file);
    }

    let proposals = match first_run {
        None => propose_all(&parsed, &inputs, options.overrides, &loaded, context),
        // A command belongs to a single unit, so there is at most one proposal.
        Some(first_run) => {
            // An interrupt during a trial ends the program without any further cleaning up.
            history.release();
            let confirmation = first_run.confirm(options.overrides, |overrides| {
                propose_all(&parsed, &inputs, overrides, &loaded, context).pop()
            })?;
            parsed = parse_again(&mut inputs, options)?;
            let mut proposals =
                propose_all(&parsed, &inputs, confirmation.overrides, &loaded, context);
            if let Some(proposal) = proposals.first_mut() {
                confirmation.apply(proposal, options.overrides);
            }
            proposals
        }
    };
    Ok((Group { inputs, parsed }, proposals))
}

/// Reads the files again, because they may have been edited while a command ran for hours.
fn parse_again(inputs: &mut Inputs, options: &AdviseOptions) -> Result<Parsed, Error> {
    inputs.reread();
    selection::select(inputs.parse(&options.placement).require_job(), options)
}

/// Returns a proposal for each unit, without the edits that would break a job.
fn propose_all(
    parsed: &Parsed,
    inputs: &Inputs,
    overrides: Overrides,
    loaded: &LoadedHistory,
    context: Context<'_>,
) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for (found, unit_history) in parsed.units.iter().zip(&loaded.units) {
        let unit = found.unit.resolve(context);
        let known = &loaded.known_workloads;
        let mut proposal = propose(found, &*unit, inputs, overrides, unit_history, known);
        if let Some(&(unreadable, _)) = parsed.unreadable.first() {
            block_if_environment_is_missing(&mut proposal, &*unit, inputs, unreadable);
        }
        proposals.push(proposal);
    }
    safety::withhold_harmful_edits(&mut proposals, inputs, context);
    proposals
}

/// Blocks the edits of a job whose compute environment was not given, because the file that could
/// not be read may be that environment.
fn block_if_environment_is_missing(
    proposal: &mut Proposal,
    unit: &dyn ResolvedUnit,
    inputs: &Inputs,
    unreadable: FileId,
) {
    let options = unit.request().machine_options();
    if options.is_some_and(|options| options.is_assumed) && proposal.has_edits() {
        let message = format!(
            "nothing is edited, since {} may be this job's environment",
            inputs.name(unreadable)
        );
        proposal.rewrite.obstacle = Some(Finding::new(Code::EnvironmentNeeded, message));
    }
}
