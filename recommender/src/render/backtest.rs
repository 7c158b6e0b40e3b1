//! A backtest's scores, and its decisions as CSV.

use std::{fs::File, io, path::Path};

use serde_json::json;
use snugfit_engine::evaluate::{Backtest, Score, Task};
use snugfit_proto::{Bytes, Workload, open_own_stream};

use super::{columns, json_document, paragraph, trace::cell};

pub(crate) fn text(backtest: &Backtest) -> String {
    let row = |score: &Score| {
        let failed = score.failed_first_attempts as f64 / score.tasks as f64;
        let waste = format!("{:>13.2}", score.waste_gib_hours);
        vec![
            score.rule.into(),
            score.description.into(),
            waste,
            format!("{:>5.1}%", failed * 100.0),
        ]
    };
    let titles = ["RULE", "", "WASTE (GiB-h)", "FAILED"]
        .map(String::from)
        .to_vec();
    let method = format!(
        "Scored {} of {} tasks: those that succeeded after another of their workload had ended. Waste is unused \
         memory, and the memory and CPUs of attempts that were too small. FAILED is the share of first attempts.",
        backtest.ours.tasks, backtest.tasks
    );
    let table = columns("", [titles].into_iter().chain(backtest.scores().map(row)));
    format!("{table}\n{}", paragraph("", "", &method))
}

pub(crate) fn json(backtest: &Backtest) -> String {
    let (policy, rules) = (backtest.ours.description, Vec::from_iter(backtest.scores()));
    json_document(&json!({"schema": 1, "policy": policy, "tasks": backtest.tasks, "rules": rules}))
}

pub(crate) struct Decisions(csv::Writer<File>);

impl Decisions {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = open_own_stream(path).unwrap_or_else(|| File::create(path))?;
        let mut csv = csv::Writer::from_writer(file);
        csv.write_record(["workload", "task_id", "attempts"])?;
        Ok(Self(csv))
    }

    pub(crate) fn add(
        &mut self,
        workload: &Workload,
        task: &Task,
        attempts: &[Bytes],
    ) -> io::Result<()> {
        let sizes: Vec<_> = attempts.iter().map(|size| size.0.to_string()).collect();
        let id = task.id.as_ref().map(cell).unwrap_or_default();
        Ok(self
            .0
            .write_record([cell(&workload.name), id, sizes.join(" ")])?)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
