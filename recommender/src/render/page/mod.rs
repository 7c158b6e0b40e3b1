//! The report: one HTML page that loads nothing and runs nothing.

mod chart;
mod workload;

use std::collections::BTreeSet;

use jiff::civil::Date;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use snugfit_engine::{
    evaluate::{Rate, Totals, Usage},
    wording::counted,
};
use snugfit_proto::Bytes;

use crate::report::{Report, WorkloadReport};

pub(crate) use self::workload::details;

/// The rest are folded, and so left out of print.
const OPEN_AT_FIRST: usize = 10;

pub(crate) struct Page<'a> {
    pub(crate) today: Date,
    pub(crate) rate: &'a Rate,
    /// Each with its [`details`], the most wasteful first.
    pub(crate) workloads: Vec<(WorkloadReport<'a>, Markup)>,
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
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "Where the batch money goes" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Where the batch money goes" }
                    @if self.workloads.is_empty() {
                        p { "No runs are recorded yet. Measure some with " code { "snugfit-agent run" } ", or bring history with " code { "recommend import" } "." }
                    } @else {
                        (self.totals()) (self.risks()) (self.ranking()) (self.sections())
                    }
                    @for file in &self.unreadable {
                        p.danger { (file.file) " was left out: " (file.failure.as_ref().map_or("", |fault| &fault.message)) }
                    }
                }
            }
        };
        crate::terminal::escape_controls(&page.into_string())
    }

    fn spendings(&self) -> impl Iterator<Item = (usize, &WorkloadReport<'_>)> {
        self.workloads
            .iter()
            .map(|(spending, _)| spending)
            .enumerate()
    }

    fn totals(&self) -> Markup {
        let total = self
            .spendings()
            .fold(Totals::default(), |sum, (_, own)| sum + own.spending.totals);
        let runs: usize = self
            .spendings()
            .map(|(_, own)| own.spending.sizing.summary.runs)
            .sum();
        let amounts = |Usage {
                           gib_hours,
                           cpu_hours,
                           ..
                       }| {
            format!(
                "{} GiB-hours, {} CPU-hours",
                grouped(gib_hours),
                grouped(cpu_hours)
            )
        };
        let plans = self
            .spendings()
            .flat_map(|(_, own)| &own.jobs)
            .filter_map(|file| file.current.as_ref()?.pricing.as_ref());
        let origins: BTreeSet<_> = plans
            .filter_map(|on| Some(on.placement.machine.price.as_ref()?.origin.to_string()))
            .collect();
        html! {
            p.faint { (counted(runs as u64, "run")) " of " (counted(self.workloads.len() as u64, "workload")) ". Made by snugfit on " (self.today) "." }
            @if total.runs > 0 {
                .cards {
                    .card { "Requested" b { (usd(total.requested.usd)) } small { (amounts(total.requested)) } }
                    .card { "Used" b.used { (usd(total.used.usd)) } small { (amounts(total.used)) } }
                    .card {
                        @if total.saving() > -0.005 { "The advice would save" } @else { "The advice would add, for more headroom" }
                        b.advised { (usd(total.saving().abs())) }
                        small { (format!("{:.0}", total.saving().abs() / total.requested.usd.max(1e-9) * 100.0)) "% of what was requested" }
                    }
                }
            }
            p { small {
                "Estimates for these runs, from the " (self.rate.origin) " of " (self.rate.machine) ", split between its memory and CPUs. "
                @for origin in origins { "Job files are priced on their own machines, at the " (origin) ". " }
                "Used is each run's peak memory and mean CPU; the advice adds headroom."
                @if total.runs < runs { " Runs left out of the sums, since their request is unknown: " (runs - total.runs) ". Give their job files, under the same workload names." }
            } }
        }
    }

    fn risks(&self) -> Markup {
        let at_risk: Vec<_> = self
            .spendings()
            .filter_map(|(index, own)| Some((index, own, own.spending.risk()?)))
            .collect();
        html! {
            h2 { "At risk of a kill" }
            @if at_risk.is_empty() { p.faint { "No recorded run is near a known request." } }
            ul {
                @for (index, own, why) in at_risk {
                    li { a href={ "#w" (index) } { (name(own)) } ": " span.danger { (why) } ". Ask for " (size(own.spending.advised)) "." }
                }
            }
        }
    }

    fn ranking(&self) -> Markup {
        html! {
            h2 { "Workloads by waste" }
            table {
                thead { tr { th { "Workload" } th.wide { "Runs" } th.wide { "Request" } th.wide { "Peak" } th.wide { "Advice" } th { "Waste" } th { "Saving" } } }
                @for (index, own) in self.spendings() {
                    @let known = |amount| if own.spending.totals.runs > 0 { usd(amount) } else { "–".into() };
                    tr {
                        td { a href={ "#w" (index) } { (name(own)) } }
                        td.wide { (own.spending.sizing.summary.runs) }
                        td.wide { (size(own.spending.request)) }
                        td.wide { (size(own.spending.sizing.memory().map(|memory| memory.peak))) }
                        td.wide { (size(own.spending.advised)) }
                        td { (known(own.spending.totals.waste())) }
                        td { (known(own.spending.totals.saving())) }
                    }
                }
            }
        }
    }

    fn sections(&self) -> Markup {
        html! {
            h2 { "Each workload" }
            @for (index, (own, details)) in self.workloads.iter().enumerate() {
                details open[index < OPEN_AT_FIRST || !own.jobs.is_empty()] {
                    summary {
                        b { (name(own)) }
                        @if let Some(confidence) = own.spending.sizing.confidence() { " " small { (confidence) " confidence" } }
                    }
                    // A browser unfolds a section when a link leads inside it.
                    div id={ "w" (index) } { (details) }
                }
            }
        }
    }
}

/// Isolated, so that a name cannot turn the text around it.
fn name(spending: &WorkloadReport<'_>) -> Markup {
    let workload = &spending.workload;
    html! { bdi { (workload.name) } @if !workload.scope.is_empty() { " " small { bdi { (workload.scope) } } } }
}

fn size(size: Option<Bytes>) -> String {
    match size {
        None => "–".into(),
        Some(size) if size.gib() >= 1.0 => format!("{:.1} GiB", size.gib()),
        Some(size) => size.to_string(),
    }
}

fn usd(amount: f64) -> String {
    let sign = if amount <= -0.005 { "−" } else { "" };
    if amount.abs() < 100.0 {
        format!("{sign}${:.2}", amount.abs())
    } else {
        format!("{sign}${}", grouped(amount.abs()))
    }
}

fn grouped(number: f64) -> String {
    if number < 10.0 {
        format!("{number:.1}")
    } else {
        indicatif::HumanCount(number.round() as u64).to_string()
    }
}
