//! Every finding code has one case here, which triggers it through the real `recommend` binary.
//! Programs match on codes and gate on severities, so each case asserts both.

/// Declares one test for each row, and lists the tests' names in `CASES`.
///
/// A row holds the code (with `_` for `-`), its severity, a phrase of its message, and a call that
/// returns the JSON output of `recommend`.
macro_rules! cases {
    ($($name:ident: $severity:ident, $phrase:literal, $output:expr;)*) => {
        pub(super) const CASES: &[&str] = &[$(stringify!($name)),*];

        $(
            #[test]
            fn $name() {
                super::assert_reported(&$output, stringify!($name), stringify!($severity), $phrase);
            }
        )*
    };
}

mod aws_batch;
mod clusters;
mod files;
mod gcp_batch;
mod history;
mod job;
mod ray;

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::support::in_repository;

/// The names of all cases, grouped by area.
const COVERED: &[&[&str]] = &[
    aws_batch::CASES,
    clusters::CASES,
    files::CASES,
    gcp_batch::CASES,
    history::CASES,
    ray::CASES,
];

#[test]
fn every_code_has_exactly_one_case() {
    let mut covered = BTreeSet::new();
    for name in COVERED.concat() {
        assert!(covered.insert(code_for(name)), "{name} has two cases");
    }
    let all = all_codes();
    let missing: Vec<_> = all.difference(&covered).collect();
    assert!(missing.is_empty(), "these codes have no case: {missing:?}");
    let unknown: Vec<_> = covered.difference(&all).collect();
    assert!(unknown.is_empty(), "these cases name no code: {unknown:?}");
}

/// Returns the codes in the first column of the manual's tables of findings.
fn all_codes() -> BTreeSet<String> {
    let mut codes = BTreeSet::new();
    for page in ["docs/reference.md", "docs/check.md"] {
        let text = fs::read_to_string(in_repository(page)).unwrap();
        let rows = text
            .lines()
            .skip_while(|line| !line.starts_with("| Code |"))
            .take_while(|line| line.starts_with('|'));
        for row in rows {
            let first_cell = row.split('|').nth(1).unwrap();
            codes.extend(first_cell.split('`').skip(1).step_by(2).map(String::from));
        }
    }
    codes
}

/// Returns the finding code that the case with this name covers.
fn code_for(case: &str) -> String {
    case.replace('_', "-")
}

/// Asserts that `output` has the case's code only at `severity`, and with `phrase` in a message.
#[track_caller]
fn assert_reported(output: &Value, case: &str, severity: &str, phrase: &str) {
    let code = code_for(case);
    let mut messages = Vec::new();
    for result in output["results"].as_array().unwrap() {
        for finding in result["findings"].as_array().unwrap() {
            if finding["code"] == code {
                assert_eq!(finding["severity"], severity, "{finding}");
                messages.push(finding["message"].as_str().unwrap());
            }
        }
    }
    assert!(!messages.is_empty(), "no {code} in {output}");
    assert!(
        messages.iter().any(|message| message.contains(phrase)),
        "no {phrase:?} in {messages:?}"
    );
}
