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
mod changes;
mod clusters;
mod confirm;
mod devices;
mod files;
mod gcp_batch;
mod history;
mod job;
mod pressure;
mod ray;
mod time_limits;

use std::collections::BTreeSet;

use serde_json::Value;
use snugfit_engine::finding::{Code, ReportedBy};

use crate::support::{Sandbox, manual::assert_generated};

/// The names of all cases, grouped by area.
const COVERED: &[&[&str]] = &[
    aws_batch::CASES,
    changes::CASES,
    clusters::CASES,
    confirm::CASES,
    devices::CASES,
    files::CASES,
    gcp_batch::CASES,
    history::CASES,
    pressure::CASES,
    ray::CASES,
    time_limits::CASES,
];

#[test]
fn every_code_has_exactly_one_case() {
    let mut covered = BTreeSet::new();
    for name in COVERED.concat() {
        assert!(covered.insert(code_for(name)), "{name} has two cases");
    }
    let all: BTreeSet<_> = Code::ALL.iter().map(ToString::to_string).collect();
    let missing: Vec<_> = all.difference(&covered).collect();
    assert!(missing.is_empty(), "these codes have no case: {missing:?}");
    let unknown: Vec<_> = covered.difference(&all).collect();
    assert!(unknown.is_empty(), "these cases name no code: {unknown:?}");
}

#[test]
fn the_manual_lists_the_registry() {
    let tables = format!(
        "\n## Findings about a job as it stands\n\n{}\n## Findings about advice and edits\n\n{}",
        table(ReportedBy::Check),
        table(ReportedBy::Advice)
    );
    assert_generated("docs/reference/findings.md", &tables);
}

fn table(reported_by: ReportedBy) -> String {
    let mut table = String::from(
        "| Code | Severity | Meaning |
|---|---|---|
",
    );
    for definition in Code::ALL.iter().map(|code| code.definition()) {
        if definition.reported_by == reported_by {
            let severities: Vec<_> = definition
                .severities
                .iter()
                .map(|severity| severity.name())
                .collect();
            let remark = if definition.blocks_write {
                "; blocks a write"
            } else if definition.is_minor {
                "; minor"
            } else {
                ""
            };
            table += &format!(
                "| `{}` | {}{remark} | {} |
",
                definition.name,
                severities.join(" or "),
                definition.meaning
            );
        }
    }
    table
}

#[test]
fn allowing_an_unknown_code_gives_a_warning_that_names_the_nearest() {
    let sandbox = Sandbox::new().with(
        "job.sh",
        "#!/bin/sh
#SBATCH --mem=16
",
    );
    let check =
        |code: &str| sandbox.recommend(&format!("check job.sh --fail-on warning --allow {code}"));
    assert_eq!(check("unit-mistake").exits(0).stderr, "");
    assert_eq!(
        check("unit-mistakes").exits(1).stderr,
        "recommend: warning: --allow \"unit-mistakes\" has no effect, because no finding has that \
         code; the nearest is \"unit-mistake\"
"
    );
    check("no-such-code,unit-mistake")
        .exits(0)
        .says("--allow \"no-such-code\" has no effect");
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

#[test]
fn a_small_request_on_a_small_machine_is_no_unit_mistake() {
    let check = |memory_mib: u32, machine: &str| {
        let job = format!(
            "taskGroups: [{{taskSpec: {{computeResource: {{memoryMib: {memory_mib}}}}}}}]
allocationPolicy: {{instances: [{{policy: {{machineType: {machine}}}}}]}}
"
        );
        let sandbox = Sandbox::new().with("job.yaml", job);
        sandbox.recommend("check job.yaml").exits(0).stdout
    };
    assert!(!check(118, "e2-custom-2-1024").contains("unit-mistake"));
    assert!(check(16, "e2-standard-4").contains("unit-mistake"));
}
