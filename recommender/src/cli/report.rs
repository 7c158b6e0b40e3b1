//! This module runs `recommend report`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use snugfit_engine::{
    evaluate::{Breakdown, UnitPrices},
    sizing::Goal,
    wording::counted,
};
use snugfit_proto::Name;

use super::{args::ReportArgs, exit::Exit, failure::Failure, families::FamilyList, results};
use crate::{
    history::History,
    pipeline::{
        self, AdviseOptions,
        catalog::{LazyCatalog, today, warn_of_old_prices},
        spending::{self, Coverage},
    },
    platform::PlacementOptions,
    render::page::{self, Page},
    report::Status,
    terminal,
};

pub(super) fn run(
    args: ReportArgs,
    scope: Option<&str>,
    prices: Option<UnitPrices>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    let (output, period, per_user) = (args.output.clone(), args.period.span()?, args.per_user);
    let breakdowns: Vec<_> = match &args.by[..] {
        [] => Breakdown::ALL.into(),
        chosen => chosen.iter().filter_map(|by| by.breakdown()).collect(),
    };
    let options = options(args, scope);
    pipeline::refuse_overwriting(&options.files.paths, &output)?;
    pipeline::refuse_overwriting(&options.files.context, &output)?;
    let catalog = catalog.get()?;
    let jobs = spending::advise_on_jobs(&options, &output, catalog, history)?;
    let rate = spending::default_rate(prices, &jobs, &options.placement.site_only(), catalog)?;
    warn_of_old_prices(rate.origin());

    let unreadable = Vec::from_iter(jobs.iter().filter(|job| job.status == Status::Unreadable));
    for job in &unreadable {
        results::warn_of_failure(job);
    }
    let page_of = |coverage: &Coverage| -> Result<(String, usize), Failure> {
        let user = coverage.user.as_deref();
        let workloads =
            spending::by_workload(&jobs, coverage, options.goal, &rate, history, page::details)?;
        let mut breakdowns = breakdowns.clone();
        breakdowns.retain(|&by| user.is_none() || by != Breakdown::User);
        let page = Page {
            today: today(),
            period,
            user,
            breakdowns: &breakdowns,
            rate: &rate,
            workloads,
            // A file that could not be read may belong to anyone.
            unreadable: if user.is_some() {
                Vec::new()
            } else {
                unreadable.clone()
            },
        };
        Ok((page.render(), page.workloads.len()))
    };

    let all = Coverage::for_all(scope, period, history)?;
    let contents = if per_user {
        let users = all.split_by_user(history)?;
        if users.is_empty() {
            terminal::print_to_stderr(
                "no run in this time has a user; only a cluster's jobs have one",
            );
            return Ok(Exit::NoAdvice);
        }
        for coverage in &users {
            let path = output.join(file_name(coverage.user.as_deref().unwrap_or_default()));
            pipeline::replace_file(&path, &page_of(coverage)?.0, None)?;
        }
        format!(
            "one page for each of {}",
            counted(users.len() as u64, "user")
        )
    } else {
        let (page, workloads) = page_of(&all)?;
        pipeline::write_file(&output, &page)?;
        counted(workloads as u64, "workload")
    };
    terminal::print_to_stderr(format_args!("wrote {}, with {contents}", output.display()));
    if unreadable.is_empty() {
        Ok(Exit::Done)
    } else {
        Ok(Exit::BadInput)
    }
}

/// Returns the name of a user's page. Any agent can report any user, so the name is escaped.
fn file_name(user: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'.')
        .remove(b'-')
        .remove(b'_')
        .remove(b'@');
    let escaped = utf8_percent_encode(user, ESCAPED).to_string();
    // A leading dot would hide the file, and a leading dash would make an option of its name.
    let start = if escaped.starts_with(['.', '-']) {
        "%"
    } else {
        ""
    };
    format!("{start}{}.html", Name::<200>::fit(&escaped))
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
