//! This module renders the totals of workloads, users, accounts or partitions, for `recommend list`.

use serde_json::{Value, json};
use snugfit_engine::evaluate::{Breakdown, UnitPrices};
use snugfit_proto::{Bytes, MilliCpu, Millis, WorkloadSummary};

use super::{
    layout::{join_sections, paragraph, table},
    page::numbers::usd,
    values::{cores, json_document, or_dash, percent, start_day},
    verify,
};
use crate::{
    history::SuggestedGroup,
    report::{Listing, Verification},
};

const GROUPS_SUGGESTED: usize = 3;
const UNUSED_LEGEND: &str =
    "GIB-H and CPU-H are the GiB-hours and the CPU-hours that were requested and not used.";

/// Renders the regressions among the workloads, and then a table of all of them.
pub(crate) fn workloads_text(listing: &Listing, prices: Option<UnitPrices>) -> String {
    let verifications = listing
        .rows
        .iter()
        .filter_map(|row| row.verification.as_ref());
    let mut sections = Vec::from_iter(verifications.map(verify::regression_notice));
    let checked = sections.len();
    sections.push(workloads_table(listing, prices));
    let mut legend = format!(
        "{UNUSED_LEGEND} MEMORY is the highest peak and CPUS is the mean use, each followed by the \
         request of the last run."
    );
    if checked < listing.rows.len() {
        legend += &format!(
            " Only the {checked} that ran last were checked for regressions; `recommend verify` \
             checks all."
        );
    }
    sections.extend([paragraph(&legend), suggestions(&listing.suggested_groups)]);
    join_sections(sections)
}

/// The table has a column for the scope only if some workload has a scope.
fn workloads_table(listing: &Listing, prices: Option<UnitPrices>) -> String {
    let summaries = listing.rows.iter().map(|row| &row.summary);
    let has_scopes = summaries
        .clone()
        .any(|summary| !summary.workload.scope.is_empty());
    let mut titles = waste_titles("WORKLOAD", prices);
    titles.extend(["MEMORY", "CPUS"]);
    // Both of these columns would leave the names no room.
    titles.push(if has_scopes { "SCOPE" } else { "LAST RUN" });
    let row = |summary: &WorkloadSummary| {
        let mean = mean_cpu(summary).filter(|_| summary.cpu_time > Millis(0));
        let mut row = waste_cells(summary.workload.name.as_str(), summary, prices);
        row.push(memory_beside_request(
            summary.peak_memory,
            summary.last_requested_memory,
        ));
        row.push(cpus_beside_request(mean, summary.last_requested_cpus));
        row.push(if has_scopes {
            summary.workload.scope.to_string()
        } else {
            or_dash(start_day(summary.last_started_at))
        });
        row
    };
    table(&titles, summaries.map(row))
}

pub(crate) fn groups_text(
    listing: &Listing,
    breakdown: Breakdown,
    prices: Option<UnitPrices>,
) -> String {
    let title = breakdown.name().to_uppercase();
    let mut titles = waste_titles(&title, prices);
    titles.extend(["MEMORY USED", "CPUS USED"]);
    let row = |summary: &WorkloadSummary| {
        let name = group_name(summary).unwrap_or("(not recorded)");
        let mut row = waste_cells(name, summary, prices);
        row.extend(percent_used(summary).map(|share| or_dash(share.map(|it| format!("{it:.0}%")))));
        row
    };
    let legend = format!(
        "{UNUSED_LEGEND} The percentages compare each run's peak memory and mean CPU use with its \
         request, and weigh the runs by their size and duration."
    );
    join_sections([
        table(&titles, listing.rows.iter().map(|it| row(&it.summary))),
        paragraph(&legend),
    ])
}

fn waste_titles(name: &str, prices: Option<UnitPrices>) -> Vec<&str> {
    let mut titles = vec![name];
    titles.extend(prices.map(|_| "WASTE"));
    titles.extend(["GIB-H", "CPU-H", "RUNS", "KILLED"]);
    titles
}

fn waste_cells(name: &str, summary: &WorkloadSummary, prices: Option<UnitPrices>) -> Vec<String> {
    let mut cells = vec![name.to_owned()];
    cells.extend(prices.map(|prices| usd(prices.waste(summary))));
    cells.extend([
        hours(summary.unused_gib_hours()),
        hours(summary.unused_cpu_hours()),
        summary.runs.to_string(),
        summary.out_of_memory_runs.to_string(),
    ]);
    cells
}

fn suggestions(groups: &[SuggestedGroup]) -> String {
    if groups.is_empty() {
        return String::new();
    }
    let mut text = paragraph(
        "Some names differ only in a number. If they do the same work, these lines in snugfit.toml \
         make each group one workload, whose runs are sized together:",
    );
    text += "\n  [groups]\n";
    for group in groups.iter().take(GROUPS_SUGGESTED) {
        text += &format!("  {}  # {} names\n", group.to_toml(), group.members);
    }
    text
}

pub(crate) fn workloads_json(listing: &Listing, prices: Option<UnitPrices>) -> String {
    let rows = listing.rows.iter();
    let workloads = rows.map(|row| summary_json(&row.summary, row.verification.as_ref(), prices));
    let suggestions = listing.suggested_groups.iter().map(
        |group| json!({"name": group.name, "pattern": group.pattern, "workloads": group.members}),
    );
    json_document(&json!({
        "schema": 1,
        "workloads": Vec::from_iter(workloads),
        "suggested_groups": Vec::from_iter(suggestions),
    }))
}

pub(crate) fn groups_json(listing: &Listing, prices: Option<UnitPrices>) -> String {
    let groups = listing.rows.iter().map(|row| {
        let mut group = totals_json(&row.summary, prices);
        group["name"] = json!(group_name(&row.summary));
        group
    });
    json_document(&json!({"schema": 1, "groups": Vec::from_iter(groups)}))
}

pub(super) fn summary_json(
    summary: &WorkloadSummary,
    verification: Option<&Verification>,
    prices: Option<UnitPrices>,
) -> Value {
    let mut workload = totals_json(summary, prices);
    workload["scope"] = json!(summary.workload.scope);
    workload["workload"] = json!(summary.workload.name);
    workload["requested_memory_bytes"] = json!(summary.last_requested_memory);
    workload["requested_cpus"] = json!(summary.last_requested_cpus);
    workload["last_change"] = json!(verification.map(verify::last_change_json));
    workload
}

fn totals_json(summary: &WorkloadSummary, prices: Option<UnitPrices>) -> Value {
    let [memory_percent, cpu_percent] = percent_used(summary);
    json!({
        "runs": summary.runs,
        "out_of_memory_runs": summary.out_of_memory_runs,
        "peak_memory_bytes": summary.peak_memory,
        "cpu_cores_mean": mean_cpu(summary),
        "last_started_at": summary.last_started_at,
        "requested_gib_hours": summary.requested_gib_hours(),
        "unused_gib_hours": summary.unused_gib_hours(),
        "requested_cpu_hours": summary.requested_cpu_hours(),
        "unused_cpu_hours": summary.unused_cpu_hours(),
        "memory_used_percent": memory_percent,
        "cpu_used_percent": cpu_percent,
        "waste_usd": prices.map(|prices| prices.waste(summary)),
    })
}

fn group_name(summary: &WorkloadSummary) -> Option<&str> {
    Some(summary.workload.name.as_str()).filter(|name| !name.is_empty())
}

/// Returns how much of the requested memory was used, and how much of the requested CPU time.
fn percent_used(summary: &WorkloadSummary) -> [Option<f64>; 2] {
    [
        (summary.requested_gib_hours(), summary.unused_gib_hours()),
        (summary.requested_cpu_hours(), summary.unused_cpu_hours()),
    ]
    .map(|(requested, unused)| percent(requested - unused, requested))
}

fn hours(hours: f64) -> String {
    if hours >= 100.0 {
        format!("{hours:.0}")
    } else if hours > 0.0 {
        format!("{hours:.1}")
    } else {
        "-".into()
    }
}

fn mean_cpu(summary: &WorkloadSummary) -> Option<MilliCpu> {
    let has_run = summary.duration > Millis(0);
    has_run.then(|| MilliCpu::from(f64::from(summary.cpu_time) / f64::from(summary.duration)))
}

pub(super) fn memory_beside_request(peak: Option<Bytes>, request: Option<Bytes>) -> String {
    match request {
        Some(request) => format!("{}/{request}", or_dash(peak.map(Bytes::whole_mib))),
        None => or_dash(peak),
    }
}

pub(super) fn cpus_beside_request(mean: Option<MilliCpu>, request: Option<MilliCpu>) -> String {
    match request {
        Some(request) => format!("{}/{}", cores(mean), f64::from(request)),
        None => cores(mean),
    }
}
