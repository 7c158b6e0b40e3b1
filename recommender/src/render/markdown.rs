//! This module renders results as Markdown, to be posted as a comment on a pull request.

use snugfit_engine::finding::{Finding, Severity};

use super::{
    advice_text::{self, Detail},
    layout::join_sections,
    values::or_dash,
};
use crate::report::{Report, Status};

pub(crate) fn advice(report: &Report, detail: Detail) -> String {
    let mut list = String::new();
    for (label, text) in advice_text::reason_lines(report) {
        list += &format!("- {label}: {}\n", escape(&text));
    }
    let shown = report.findings.iter().filter(|it| detail.shows(it));
    let (notes, warnings): (Vec<_>, Vec<_>) = shown.partition(|it| it.severity == Severity::Note);
    list.extend(notes.into_iter().map(finding_item));
    join_sections([
        heading(report),
        format!("**{}**\n", escape(&advice_text::headline(report))),
        warnings.into_iter().map(finding_item).collect(),
        comparison_table(report),
        list,
        advice_text::hidden_notes(report, detail),
        diff_block(&report.diff),
    ])
}

pub(crate) fn check(report: &Report) -> String {
    let findings = if report.findings.is_empty() {
        "No findings.\n".into()
    } else {
        report.findings.iter().map(finding_item).collect()
    };
    join_sections([heading(report), findings])
}

fn heading(report: &Report) -> String {
    let file = escape(&report.file);
    match &report.unit {
        Some(unit) => format!(
            "### {file}: {} {}\n",
            or_dash(report.platform),
            escape(unit)
        ),
        None => format!("### {file}\n"),
    }
}

fn comparison_table(report: &Report) -> String {
    if report.status == Status::Unreadable {
        return String::new();
    }
    table(&advice_text::comparison_rows(report))
}

/// Renders a table whose first row holds the titles.
pub(super) fn table(rows: &[Vec<String>]) -> String {
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row.iter().map(|cell| escape(cell)).collect();
        table += &format!("| {} |\n", cells.join(" | "));
        // Markdown needs a rule below the row of titles.
        if index == 0 {
            table += &format!("|{}\n", "---|".repeat(cells.len()));
        }
    }
    table
}

pub(super) fn finding_item(finding: &Finding) -> String {
    let mut item = format!("- **{}** `{}`", finding.severity, finding.code);
    if let Some(line) = finding.line {
        item += &format!(", line {line}");
    }
    item += &format!(": {}", escape(&finding.message));
    if let Some(fix) = &finding.fix {
        item += &format!(". Fix: {}", escape(fix));
    }
    item + "\n"
}

/// Escapes text so that it shows literally on one line. Sites such as GitHub recognise mentions,
/// issue references and links even after a backslash, so a zero-width space is put into those.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                escaped += &format!("\\{character}");
            }
            '@' | '#' => escaped += &format!("\\{character}&#8203;"),
            '\n' | '\r' => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

/// Puts a diff into a code block, or returns nothing if the diff is empty. The fence is longer than
/// any run of backticks in the diff, so that the diff cannot end the block.
fn diff_block(diff: &str) -> String {
    if diff.is_empty() {
        return String::new();
    }
    let backtick_runs = diff.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}diff\n{diff}{fence}\n")
}
