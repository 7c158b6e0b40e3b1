//! This module renders the result of `recommend report` as one HTML page. The page loads no other
//! file and runs no script, so it can be mailed or opened offline.

mod breakdown;
mod chart;
pub(super) mod numbers;
mod workload;

use std::collections::BTreeSet;

use jiff::civil::Date;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use snugfit_engine::{
    evaluate::{Breakdown, Rate, TimeSpan, Totals, Usage},
    wording::counted,
};

use self::numbers::{HALF_CENT, UNKNOWN, rounded, size_or_dash, usd};
pub(crate) use self::workload::details;
use super::values::{or_dash, start_minute};
use crate::{
    report::{Report, WorkloadReport, price_origin},
    terminal,
};

/// The sections of this many workloads start unfolded, as do those of workloads with a job file.
/// The others are folded, which also leaves them out when the page is printed.
const UNFOLDED_SECTIONS: usize = 10;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(crate) struct Page<'a> {
    pub(crate) today: Date,
    pub(crate) period: TimeSpan,
    /// The only user whose runs the page covers, if there is one.
    pub(crate) user: Option<&'a str>,
    /// The ways in which the totals are divided, as far as the runs have recorded them.
    pub(crate) breakdowns: &'a [Breakdown],
    /// The rate at which runs are priced if no job file names their machine.
    pub(crate) rate: &'a Rate,
    /// The workloads, the most wasteful first, each with the markup that [`details`] gave for it.
    pub(crate) workloads: Vec<(WorkloadReport<'a>, Markup)>,
    /// The reports of the job files that could not be read.
    pub(crate) unreadable: Vec<&'a Report>,
}

impl Page<'_> {
    pub(crate) fn render(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    title { "Where the batch money goes" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Where the batch money goes" }
                    @if self.workloads.is_empty() && !self.period.is_all_time() {
                        p { "There are no runs" (self.coverage()) "." }
                    } @else if self.workloads.is_empty() {
                        p {
                            "No runs are recorded yet. Measure some with "
                            code { "snugfit-agent run" }
                            ", or bring history with " code { "recommend import" } "."
                        }
                    } @else {
                        (self.regressions())
                        (self.overview())
                        (self.risks())
                        @for &by in self.breakdowns { (breakdown::table(by, self.reports())) }
                        (self.ranking())
                        (self.sections())
                    }
                    @for job in &self.unreadable {
                        p.danger {
                            (job.file) " was left out: "
                            @if let Some(failure) = &job.failure { (failure.message) }
                        }
                    }
                }
            }
        };
        terminal::escape_controls(&page.into_string())
    }

    fn reports(&self) -> impl Iterator<Item = &WorkloadReport<'_>> {
        self.workloads.iter().map(|(report, _)| report)
    }

    /// Says whose runs the page covers and of which period, in words that follow "runs".
    fn coverage(&self) -> Markup {
        html! {
            @if let Some(user) = self.user { ", submitted by " bdi { (user) } }
            @if let Some(since) = self.period.since { ", from " (or_dash(start_minute(since))) " UTC" }
            @if let Some(until) = self.period.until { ", until " (or_dash(start_minute(until))) " UTC" }
        }
    }

    /// Lists the workloads whose newest change has regressed, or renders nothing if none has.
    fn regressions(&self) -> Markup {
        let mut items = Vec::new();
        for (index, report) in self.reports().enumerate() {
            if report.verification.has_regressed() {
                items.push(html! {
                    li {
                        (link_to_section(index, report)) ": "
                        (workload::change_findings(&report.verification))
                    }
                });
            }
        }
        html! {
            @if !items.is_empty() {
                h2 { "Worse since a change" }
                ul { @for item in items { (item) } }
            }
        }
    }

    /// Renders the totals over all workloads, and says how they were estimated.
    fn overview(&self) -> Markup {
        let mut totals = Totals::default();
        let mut runs = 0;
        let mut saved = None;
        for report in self.reports() {
            if let Some(usd) = report.spending.saved {
                *saved.get_or_insert(0.0) += usd;
            }
            totals = totals + report.spending.totals;
            runs += report.runs;
        }
        html! {
            p.faint {
                (counted(runs as u64, "run")) " of "
                (counted(self.workloads.len() as u64, "workload")) (self.coverage())
                ". Made by snugfit on " (self.today) "."
            }
            @if totals.runs > 0 { (cards(&totals, saved)) }
            p { small {
                "Estimates for these runs, from " (self.rate) ". "
                @for origin in self.job_price_origins() {
                    "Job files are priced on their own machines, at the " (origin) ". "
                }
                "Used is each run's peak memory and mean CPU; the advice adds headroom."
                @if totals.runs < runs {
                    " Runs left out of the sums, since their request is unknown: "
                    (runs - totals.runs) ". Give their job files, under the same workload names."
                }
            } }
        }
    }

    /// Describes where the prices of the job files' current machines come from.
    fn job_price_origins(&self) -> BTreeSet<String> {
        let mut origins = BTreeSet::new();
        for job in self.reports().flat_map(|report| &report.jobs) {
            if let Some(origin) = job.current.as_ref().and_then(price_origin) {
                origins.insert(origin.to_string());
            }
        }
        origins
    }

    /// Lists the workloads whose runs are at risk of being killed for memory.
    fn risks(&self) -> Markup {
        let mut items = Vec::new();
        for (index, report) in self.reports().enumerate() {
            if let Some(reason) = report.spending.risk() {
                items.push(html! {
                    li {
                        (link_to_section(index, report)) ": " span.danger { (reason) }
                        ". Ask for " (size_or_dash(report.spending.advised)) "."
                    }
                });
            }
        }
        html! {
            h2 { "At risk of a kill" }
            @if items.is_empty() { p.faint { "No recorded run is near a known request." } }
            ul { @for item in items { (item) } }
        }
    }

    fn ranking(&self) -> Markup {
        html! {
            h2 { "Workloads by waste" }
            table {
                thead { tr {
                    th { "Workload" }
                    th.wide { "Runs" }
                    th.wide { "Request" }
                    th.wide { "Peak" }
                    th.wide { "Advice" }
                    th { "Waste" }
                    th.wide { "Saved" }
                    th { "To save" }
                } }
                @for (index, report) in self.reports().enumerate() { (ranking_row(index, report)) }
            }
        }
    }

    fn sections(&self) -> Markup {
        html! {
            h2 { "Each workload" }
            @for (index, (report, details)) in self.workloads.iter().enumerate() {
                details open[index < UNFOLDED_SECTIONS || !report.jobs.is_empty()] {
                    summary {
                        b { (name(report)) }
                        @if let Some(confidence) = report.spending.sizing.confidence(None) {
                            " " small { (confidence) " confidence" }
                        }
                    }
                    // The id is inside the section, because a browser unfolds a section only when
                    // a link leads into it.
                    div id={ "w" (index) } { (details) }
                }
            }
        }
    }
}

/// Renders what was requested, what was used, what past changes have `saved`, and what the advice
/// would still change.
fn cards(totals: &Totals, saved: Option<f64>) -> Markup {
    let hours = |usage: Usage| {
        format!(
            "{} GiB-hours, {} CPU-hours",
            rounded(usage.gib_hours),
            rounded(usage.cpu_hours)
        )
    };
    let change = totals.saving().abs();
    // The lower bound avoids a division by zero when the requests cost nothing.
    let percent = change / totals.current.usd.max(1e-9) * 100.0;
    html! {
        .cards {
            .card {
                "Requested" b { (usd(totals.requested.usd)) } small { (hours(totals.requested)) }
            }
            .card { "Used" b.used { (usd(totals.used.usd)) } small { (hours(totals.used)) } }
            @if let Some(saved) = saved {
                .card {
                    @if saved > -HALF_CENT { "Saved so far" } @else { "Added so far" }
                    b { (usd(saved.abs())) }
                    small { "by the last change to each workload" }
                }
            }
            .card {
                @if totals.saving() >= HALF_CENT {
                    "From here, the advice would save"
                } @else if totals.saving() > -HALF_CENT {
                    "Still to save"
                } @else {
                    "The advice would add, for more headroom"
                }
                b.advised { (usd(change)) }
                @if change >= HALF_CENT {
                    small { (format!("{percent:.0}")) "% of the cost at the present requests" }
                }
            }
        }
    }
}

fn ranking_row(index: usize, report: &WorkloadReport<'_>) -> Markup {
    let spending = &report.spending;
    let peak = spending.sizing.memory().map(|memory| memory.peak);
    html! {
        tr {
            td { (link_to_section(index, report)) }
            td.wide { (report.runs) }
            td.wide { (size_or_dash(spending.request)) }
            td.wide { (size_or_dash(peak)) }
            td.wide { (size_or_dash(spending.advised)) }
            @if spending.totals.runs > 0 {
                td { (usd(spending.totals.waste())) }
                td.wide { (spending.saved.map_or(UNKNOWN.into(), usd)) }
                td { (usd(spending.totals.saving())) }
            } @else {
                td { (UNKNOWN) }
                td.wide { (UNKNOWN) }
                td { (UNKNOWN) }
            }
        }
    }
}

fn link_to_section(index: usize, report: &WorkloadReport<'_>) -> Markup {
    html! { a href={ "#w" (index) } { (name(report)) } }
}

/// Renders a workload's name and scope. Each is in a `bdi` element, so that right-to-left
/// characters in it cannot reverse the text around it.
fn name(report: &WorkloadReport<'_>) -> Markup {
    let workload = &report.workload;
    html! {
        bdi { (workload.name) }
        @if !workload.scope.is_empty() { " " small { bdi { (workload.scope) } } }
    }
}
