//! Results as a pull request's comment.

use snugfit_engine::finding::Finding;

use super::{advice_text, joined, or_blank, word};
use crate::report::{Report, Status};

pub(crate) fn advice(report: &Report) -> String {
    let rows = advice_text::comparison_rows(report);
    let row = |cells: &Vec<String>| {
        format!(
            "| {} |\n",
            Vec::from_iter(cells.iter().map(|cell| escaped(cell))).join(" | ")
        )
    };
    let table = rows
        .split_first()
        .filter(|_| report.status != Status::Unreadable)
        .map(|(titles, rows)| {
            format!(
                "{}|{}\n{}",
                row(titles),
                "---|".repeat(titles.len()),
                String::from_iter(rows.iter().map(row))
            )
        });
    let reasons = advice_text::reason_lines(report)
        .into_iter()
        .map(|(label, text)| format!("- {label}: {}\n", escaped(&text)));
    let verdict = advice_text::verdict(report);
    let verdict = if verdict.is_empty() {
        verdict
    } else {
        format!("**{}**\n", escaped(verdict.trim()))
    };
    let diff = if report.diff.is_empty() {
        String::new()
    } else {
        fenced(&report.diff)
    };
    joined([
        heading(report),
        verdict,
        table.unwrap_or_default(),
        reasons.chain(report.findings.iter().map(finding)).collect(),
        diff,
    ])
}

pub(crate) fn check(report: &Report) -> String {
    let findings = if report.findings.is_empty() {
        "No findings.\n".into()
    } else {
        report.findings.iter().map(finding).collect()
    };
    joined([heading(report), findings])
}

fn heading(report: &Report) -> String {
    let unit = report
        .unit
        .as_ref()
        .map(|unit| format!(": {} {}", or_blank(report.platform), escaped(unit)));
    format!(
        "### {}{}\n",
        escaped(&report.file),
        unit.unwrap_or_default()
    )
}

fn finding(
    Finding {
        code,
        severity,
        line,
        message,
        fix,
    }: &Finding,
) -> String {
    let line = line
        .map(|line| format!(", line {line}"))
        .unwrap_or_default();
    let fix = fix
        .as_ref()
        .map(|fix| format!(". Fix: {}", escaped(fix)))
        .unwrap_or_default();
    format!(
        "- **{}** `{code}`{line}: {}{fix}\n",
        word(severity),
        escaped(message)
    )
}

/// A forge finds mentions, references and links even after a backslash, so those are broken invisibly.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        '@' | '#' => format!("\\{c}&#8203;"),
        '\n' | '\r' => " ".into(),
        _ => c.into(),
    };
    text.chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

fn fenced(diff: &str) -> String {
    let longest = diff
        .split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{diff}{fence}\n")
}
