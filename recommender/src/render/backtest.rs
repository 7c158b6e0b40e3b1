//! This module renders the scores of a backtest, and writes its decisions as CSV.

use std::{fs::File, io, path::Path};

use serde_json::json;
use snugfit_engine::evaluate::{Backtest, Score, Task, TaskAdvice};
use snugfit_proto::{Workload, open_own_stream};

use super::{
    layout::{paragraph, table},
    values::{csv_cell, json_document},
};

/// Renders a table with each rule's score, and explains its columns below it.
pub(crate) fn text(backtest: &Backtest) -> String {
    let titles = ["RULE", "", "WASTE (GiB-h)", "FAILED"];
    let table = table(&titles, backtest.scores().map(row));
    let explanation = format!(
        "Scored {} of {} tasks: those that succeeded after another of their workload had ended. \
         Waste is unused memory, and the memory and CPUs of attempts that were too small. FAILED \
         is the share of first attempts.",
        backtest.ours.tasks, backtest.tasks
    );
    format!("{table}\n{}", paragraph(&explanation))
}

fn row(score: &Score) -> Vec<String> {
    let failed_share = score.failed_first_attempts as f64 / score.tasks as f64;
    // The numbers are padded to the widths of their titles, which aligns them on the right.
    vec![
        score.rule.into(),
        score.description.into(),
        format!("{:>13.2}", score.waste_gib_hours),
        format!("{:>5.1}%", failed_share * 100.0),
    ]
}

pub(crate) fn json(backtest: &Backtest) -> String {
    let rules: Vec<_> = backtest.scores().collect();
    json_document(&json!({
        "schema": 1,
        "policy": backtest.ours.description,
        "tasks": backtest.tasks,
        "rules": rules,
    }))
}

/// A CSV file that gets one row for each replayed task, with the advice that it would have got.
pub(crate) struct DecisionsCsv(csv::Writer<File>);

impl DecisionsCsv {
    /// Creates the file and writes its header. A path such as `/dev/stdout` is not truncated.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = open_own_stream(path).unwrap_or_else(|| File::create(path))?;
        let mut csv = csv::Writer::from_writer(file);
        csv.write_record(["workload", "task_id", "attempts", "risk", "time_limit_s"])?;
        Ok(Self(csv))
    }

    pub(crate) fn add(
        &mut self,
        workload: &Workload,
        task: &Task,
        advice: &TaskAdvice,
    ) -> io::Result<()> {
        let sizes: Vec<_> = advice
            .attempts
            .iter()
            .map(|size| size.0.to_string())
            .collect();
        let id = task.id.as_ref().map(csv_cell).unwrap_or_default();
        let workload = csv_cell(&workload.name);
        let risk = advice
            .risk
            .map(|risk| format!("{risk:.6}"))
            .unwrap_or_default();
        let seconds = advice.time_limit.map(|limit| f64::from(limit).to_string());
        Ok(self.0.write_record([
            workload,
            id,
            sizes.join(" "),
            risk,
            seconds.unwrap_or_default(),
        ])?)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
