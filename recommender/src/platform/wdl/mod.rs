//! WDL, the Workflow Description Language, which Cromwell and miniwdl run.
//!
//! Each task of a file is a unit. `lexer` and `syntax` find the tasks and their calls, `amount`
//! follows a request to the literal that decides it, and `unit` checks and edits it.

mod amount;
mod disk;
mod lexer;
mod machine;
mod metadata;
mod syntax;
#[cfg(test)]
mod tests;
mod unit;

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_proto::workflow_engine::WorkflowEngine;

use self::{
    syntax::{Call, Outline},
    unit::TaskUnit,
};
use super::{
    File, PlacementOptions, Platform,
    interface::{Markers, Units},
};
use crate::{document::Problem, import::HistoryFormat};

const MARKERS: Markers = Markers {
    title: "WDL",
    data_extensions: &[],
    keys: &[],
    script_extensions: &["wdl"],
    directive: None,
};

const RECORDING_SETTINGS: &str = r#"# `snugfit-agent watch` on the machines records each task under its call's name, with no settings.
# Where you cannot choose the machines' image, copy cromwell-monitor.sh from snugfit's package to a
# bucket, put snugfit-agent in the tasks' image, and add this to Cromwell's workflow options:
{"monitoring_script": "gs://BUCKET/cromwell-monitor.sh"}
"#;

/// A file begins with its version. One from before version 1.0 begins with an import or a
/// definition.
static FIRST_STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^(version\s+(\d\.\d|development)|import\s+"|(task|workflow)\s+\w+\s*\{)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) struct Wdl;

impl Platform for Wdl {
    fn name(&self) -> &'static str {
        WorkflowEngine::Wdl.platform()
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn claims_text(&self, text: &str) -> bool {
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
        first.is_some_and(|line| FIRST_STATEMENT.is_match(line))
    }

    fn parse(&self, files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        let outlines = Vec::from_iter(
            files
                .iter()
                .map(|file| Outline::parse(file.document.text())),
        );
        // A call of a task that its own file defines cannot mean the task of another file.
        let mut imported_calls = Vec::new();
        for outline in outlines.iter().flatten() {
            let is_imported = |call: &&Call<'_>| call.has_namespace || !outline.defines(call.task);
            imported_calls.extend(outline.calls.iter().filter(is_imported));
        }
        let mut results = Vec::new();
        for (file, outline) in files.iter().zip(&outlines) {
            let mut units = Units::new();
            for task in outline.iter().flat_map(|outline| &outline.tasks) {
                let local_calls = outline.iter().flat_map(|outline| &outline.calls);
                let local_calls = local_calls.filter(|call| !call.has_namespace);
                let calls = local_calls.chain(imported_calls.iter().copied());
                let own_calls = calls.filter(|call| call.task == task.name);
                units.push(Box::new(TaskUnit::new(
                    file,
                    task,
                    &Vec::from_iter(own_calls),
                )));
            }
            results.push(outline.as_ref().map(|_| units).map_err(Problem::clone));
        }
        results
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &[metadata::FORMAT]
    }

    fn engine(&self) -> Option<WorkflowEngine> {
        Some(WorkflowEngine::Wdl)
    }

    fn recording_settings(&self, file_name: &str) -> Option<&'static str> {
        file_name.ends_with(".wdl").then_some(RECORDING_SETTINGS)
    }
}
