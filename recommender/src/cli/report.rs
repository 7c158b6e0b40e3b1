//! This module runs `recommend report`.

use snugfit_engine::{sizing::Goal, wording::counted};

use super::{args::ReportArgs, exit::Exit, failure::Failure, families::FamilyList, results};
use crate::{
    history::History,
    pipeline::{
        self, AdviseOptions,
        catalog::{LazyCatalog, today, warn_of_old_prices},
        spending,
    },
    platform::PlacementOptions,
    render::page::{self, Page},
    report::Status,
    terminal,
};

pub(super) fn run(
    args: ReportArgs,
    scope: Option<&str>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    let output = args.output.clone();
    let options = options(args, scope);
    pipeline::refuse_overwriting(&options.files.paths, &output)?;
    pipeline::refuse_overwriting(&options.files.context, &output)?;
    let catalog = catalog.get()?;
    let rate = spending::default_rate(&options.placement.site_only(), catalog)?;
    warn_of_old_prices([&rate.origin]);

    let jobs = spending::advise_on_jobs(&options, &output, catalog, history)?;
    let page = Page {
        today: today(),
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
    pipeline::write_file(&output, &page.render())?;
    let workloads = counted(page.workloads.len() as u64, "workload");
    terminal::print_to_stderr(format_args!("wrote {}, with {workloads}", output.display()));
    if page.unreadable.is_empty() {
        Ok(Exit::Done)
    } else {
        Ok(Exit::BadInput)
    }
}

fn options(args: ReportArgs, scope: Option<&str>) -> AdviseOptions {
    AdviseOptions {
        files: args.placement.files(args.paths),
        placement: PlacementOptions {
            families: FamilyList::or_usual(args.families),
            ..args.placement.options()
        },
        goal: Goal {
            policy: args.policy.unwrap_or_default(),
            ..Goal::default()
        },
        scope: scope.map(String::from),
        workload: args.workload,
        ..AdviseOptions::default()
    }
}
