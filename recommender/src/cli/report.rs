//! `recommend report`.

use std::path::PathBuf;

use snugfit_engine::{sizing::Goal, wording::counted};

use super::{Exit, Failure, args::ReportArgs, catalog, results};
use crate::{
    history::History,
    pipeline::{self, AdviseOptions, spending},
    platform::PlacementOptions,
    prices::Catalog,
    render::page::{self, Page},
    report::Status,
    terminal,
};

pub(super) fn run(
    args: ReportArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let output = &args.output;
    pipeline::refuse_overwriting(&[&args.paths[..], &args.place.context].concat(), output)?;
    let mut catalog = Catalog::load()?;
    let rate = spending::default_rate(&args.place.options(), &catalog)?;
    catalog::warn_of_age([&rate.origin].into_iter());

    let options = AdviseOptions {
        files: args.place.files(args.paths),
        placement: PlacementOptions {
            families: args.families.unwrap_or_default(),
            ..args.place.options()
        },
        goal: Goal {
            policy: args.policy.unwrap_or_default(),
            ..Goal::default()
        },
        scope: scope.map(String::from),
        workload: args.workload,
        ..AdviseOptions::default()
    };
    let mut jobs = Vec::new();
    if !options.files.paths.is_empty() {
        jobs = pipeline::advise(&options, &mut catalog, history)?;
    }
    // The jobs that were found in folders are inputs too.
    let job_paths: Vec<_> = jobs.iter().map(|job| PathBuf::from(&job.file)).collect();
    pipeline::refuse_overwriting(&job_paths, output)?;

    let page = Page {
        today: catalog::today(),
        rate: &rate,
        workloads: spending::by_workload(
            &jobs,
            scope,
            options.goal,
            &rate,
            history,
            page::details,
        )?,
        unreadable: jobs
            .iter()
            .filter(|job| job.status == Status::Unreadable)
            .collect(),
    };
    for job in &page.unreadable {
        results::warn_of_failure(job);
    }
    pipeline::write_file(output, &page.render())?;
    let workloads = counted(page.workloads.len() as u64, "workload");
    terminal::warn(format_args!("wrote {}, with {workloads}", output.display()));
    Ok(if page.unreadable.is_empty() {
        Exit::Done
    } else {
        Exit::BadInput
    })
}
