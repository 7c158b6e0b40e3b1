//! `recommend list`, `show`, `export` and `forget`.

use std::{cmp::Reverse, path::Path};

use jiff::Timestamp;
use snugfit_engine::wording::counted;
use snugfit_proto::{Cursor, Profile, Selector, Timelines, Workload, WorkloadSummary};

use super::{
    Exit, Failure,
    args::{ExportFormat, Format, ListArgs, Order},
};
use crate::{
    history::{self, History},
    render, terminal,
};

const RUNS_SHOWN: usize = 20;

pub(super) fn list(
    args: &ListArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let mut summaries = history.read(history::workloads)?;
    let (has_any, text) = (
        !summaries.is_empty(),
        args.matching.as_deref().unwrap_or_default().to_lowercase(),
    );
    summaries.retain(|summary| {
        history::is_meant(&summary.workload, scope, None)
            && summary
                .workload
                .name
                .as_str()
                .to_lowercase()
                .contains(&text)
            && (!args.killed || summary.out_of_memory_runs > 0)
            && args.since <= Some(summary.last_started_at)
    });
    summaries.sort_by_key(|summary| Reverse(summary.last_started_at));
    summaries.sort_by(|a, b| match args.sort {
        Order::Waste => b.unused_mib_seconds.cmp(&a.unused_mib_seconds),
        Order::Name => a.workload.name.cmp(&b.workload.name),
        Order::Runs => b.runs.cmp(&a.runs),
        Order::Kills => b.out_of_memory_runs.cmp(&a.out_of_memory_runs),
        Order::Peak => b.peak_memory.cmp(&a.peak_memory),
        Order::Recent => b.last_started_at.cmp(&a.last_started_at),
    });
    summaries.truncate(args.limit.unwrap_or(usize::MAX));
    match args.format {
        Format::Json => terminal::print(&render::history::list_json(&summaries))?,
        Format::Text if summaries.is_empty() && has_any => {
            terminal::warn("no workload matches; leave out a filter")
        }
        Format::Text if summaries.is_empty() => {
            let place = match history {
                History::Collector(_) => "at the collector".into(),
                History::Local(home) => format!("in {}", home.path().display()),
            };
            terminal::warn(format_args!(
                "no runs are recorded {place}; try `snugfit-agent run --workload NAME -- COMMAND`"
            ));
        }
        Format::Text => terminal::print(&render::history::list_text(&summaries))?,
    }
    Ok(Exit::Done)
}

pub(super) fn show(
    name: &str,
    format: Format,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let (known, found) = history.read(|store| {
        let known = history::workloads(store)?;
        let Some(summary) = choose(&known, scope, name).cloned() else {
            return Ok((known, None));
        };
        let newest = history::runs(store, &summary.workload, RUNS_SHOWN)?;
        let measured = newest
            .iter()
            .find(|run| run.source != snugfit_proto::Source::Import);
        let latest = measured
            .map(|run| store.profile(&run.id))
            .transpose()?
            .flatten();
        Ok((known, Some((summary, newest, latest))))
    })?;
    let Some((summary, newest, latest)) = found else {
        return Ok(missing(scope, name, &known));
    };
    terminal::print(&match format {
        Format::Text => render::history::show_text(&summary, &newest, latest.as_ref()),
        Format::Json => render::history::show_json(&summary, &newest),
    })?;
    Ok(Exit::Done)
}

pub(super) fn forget(
    name: &str,
    before: Option<Timestamp>,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let known = history.read(history::workloads)?;
    // Unlike `show`, it never takes a stranger's workload just because no other has the name.
    let own = [
        Workload::named(scope, name),
        Workload::guessed(scope, name, Path::new(".")),
        Workload::named(scope.or(history::user_name().as_deref()), name),
    ];
    let Some(summary) = own
        .iter()
        .find_map(|own| known.iter().find(|summary| summary.workload == *own))
    else {
        return Ok(missing(scope, name, &known));
    };
    if before.is_some_and(|time| time.as_second() > 86_400) {
        let runs = history.read(|store| history::runs(store, &summary.workload, usize::MAX))?;
        if runs
            .last()
            .is_some_and(|oldest| oldest.started_at == Timestamp::UNIX_EPOCH)
        {
            return Err(Failure::Usage("some of its runs have no date, and would go too; `--before 1970-01-02` drops just those".into()));
        }
    }
    let dropped = history.forget(&summary.workload, before)?;
    let (runs, left) = (
        counted(dropped, "run"),
        summary.runs.saturating_sub(dropped),
    );
    terminal::print(&format!(
        "Forgot {runs} of {}, and kept {left}.\n",
        summary.workload
    ))?;
    Ok(Exit::Done)
}

/// With no scope given: the name as someone chose it, as guessed in this folder, or its only use.
fn choose<'a>(
    known: &'a [WorkloadSummary],
    scope: Option<&str>,
    name: &str,
) -> Option<&'a WorkloadSummary> {
    let namesakes: Vec<_> = known
        .iter()
        .filter(|summary| history::is_meant(&summary.workload, scope, Some(name)))
        .collect();
    let exactly = |workload| {
        namesakes
            .iter()
            .copied()
            .find(|summary| summary.workload == workload)
    };
    exactly(Workload::named(scope, name))
        .or_else(|| exactly(Workload::guessed(scope, name, Path::new("."))))
        .or(namesakes.first().copied().filter(|_| namesakes.len() == 1))
}

pub(super) fn export(
    name: Option<&str>,
    format: ExportFormat,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let mut selectors = vec![Selector::All];
    if scope.or(name).is_some() {
        let known = history.read(history::workloads)?;
        let wanted = known
            .iter()
            .filter(|summary| history::is_meant(&summary.workload, scope, name));
        selectors = wanted
            .map(|summary| Selector::Workload(summary.workload.clone()))
            .collect();
        if let Some(name) = name.filter(|_| selectors.is_empty()) {
            return Ok(missing(scope, name, &known));
        }
    }
    if format == ExportFormat::Csv {
        terminal::print(render::trace::HEADER)?;
    }
    for selector in &selectors {
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            // One page at a time, so that a slow reader never holds the store.
            let page = history.read(|store| {
                store
                    .profiles(selector, Timelines::Include, &cursor)
                    .map(Some)
            })?;
            let Some(page) = page else { break };
            terminal::print(&match format {
                ExportFormat::Jsonl => page.items.iter().map(Profile::to_json_line).collect(),
                ExportFormat::Csv => render::trace::rows(&page.items)?,
            })?;
            next = cursor.after(&page);
        }
    }
    Ok(Exit::Done)
}

fn missing(scope: Option<&str>, name: &str, known: &[WorkloadSummary]) -> Exit {
    let problem = history::not_found(&Workload::named(scope, name), known);
    terminal::warn(format_args!(
        "{problem}; `recommend list` gives the names, and --scope picks a scope"
    ));
    Exit::NoAdvice
}
