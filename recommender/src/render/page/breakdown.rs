//! This module renders the page's totals for each user, account or partition.

use std::collections::BTreeMap;

use maud::{Markup, html};
use snugfit_engine::evaluate::{Breakdown, Totals};

use super::numbers::{UNKNOWN, usd};
use crate::{render::values::percent, report::WorkloadReport};

/// Renders a table with the most wasteful first, or nothing if no run has recorded such a name.
pub(super) fn table<'a>(
    by: Breakdown,
    reports: impl Iterator<Item = &'a WorkloadReport<'a>>,
) -> Markup {
    let mut by_name = BTreeMap::<Option<&str>, Totals>::new();
    for ((breakdown, name), &share) in reports.flat_map(|report| &report.spending.shares) {
        if *breakdown == by {
            let totals = by_name.entry(name.as_deref()).or_default();
            *totals = *totals + share;
        }
    }
    if by_name.keys().all(Option::is_none) {
        return html! {};
    }
    let mut rows = Vec::from_iter(by_name);
    rows.sort_by(|(_, a), (_, b)| b.waste().total_cmp(&a.waste()));
    let share =
        |used, requested| percent(used, requested).map_or(UNKNOWN.into(), |it| format!("{it:.0}%"));
    html! {
        h2 { "Waste by " (by.name()) }
        table {
            thead { tr {
                th { "Name" }
                th.wide { "Runs" }
                th.wide { "Requested" }
                th.wide { "Memory used" }
                th.wide { "CPUs used" }
                th { "Waste" }
                th { "To save" }
            } }
            @for (name, totals) in rows {
                tr {
                    td { bdi { (name.unwrap_or("(not recorded)")) } }
                    td.wide { (totals.runs) }
                    td.wide { (usd(totals.requested.usd)) }
                    td.wide { (share(totals.used.gib_hours, totals.requested.gib_hours)) }
                    td.wide { (share(totals.used.cpu_hours, totals.requested.cpu_hours)) }
                    td { (usd(totals.waste())) }
                    td { (usd(totals.saving())) }
                }
            }
        }
    }
}
