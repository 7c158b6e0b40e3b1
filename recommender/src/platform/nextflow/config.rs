//! The Nextflow config that gives each process its CPUs and its attempts.

use snugfit_engine::{
    advice::RetryPlan,
    sizing::{Confidence, InputFormula, Policy, Risk},
    wording::counted,
};
use snugfit_proto::{Bytes, Name};

/// The exit statuses after which a task is retried: those of signals, those of memory kills on Grid
/// Engine and in containers, that of a lost Spot VM on GCP, and the value that stands for no
/// status.
const RETRIED_STATUSES: &str = "((130..145) + [104, 247, 50001, Integer.MAX_VALUE])";

/// The advice for one process of a pipeline, and the evidence that the config quotes for it.
pub(crate) struct Process {
    pub(crate) name: Name,
    pub(crate) plan: RetryPlan,
    pub(crate) successes: usize,
    pub(crate) peak: Bytes,
    pub(crate) confidence: Confidence,
    /// The risk of the first attempt.
    pub(crate) risk: Option<Risk>,
    pub(crate) formula: Option<InputFormula>,
}

pub(crate) fn render_config(processes: &[Process], policy: Policy) -> String {
    let blocks: Vec<_> = processes.iter().map(block).collect();
    format!(
        "// From snugfit, with the {} policy. Use it with `nextflow run -c FILE`.\nprocess \
         {{\n{}}}\n",
        policy.name(),
        blocks.join("\n")
    )
}

fn block(process: &Process) -> String {
    let attempts = &process.plan.attempts;
    let sizes: Vec<_> = attempts
        .iter()
        .map(|size| format!("{}.MB", size.whole_mib()))
        .collect();
    let mut settings = Vec::new();
    if let Some(cpus) = process.plan.cpus {
        settings.push(format!("cpus = {cpus}"));
    }
    settings.push(format!(
        "memory = {{ [{}][Math.min(task.attempt, {}) - 1] }}",
        sizes.join(", "),
        sizes.len()
    ));
    settings.push(format!(
        "errorStrategy = {{ task.exitStatus in {RETRIED_STATUSES} ? 'retry' : 'finish' }}"
    ));
    settings.push(format!("maxRetries = {}", sizes.len() - 1));
    let settings: String = settings
        .iter()
        .map(|line| format!("        {line}\n"))
        .collect();
    let mut remarks = String::new();
    if let Some(risk) = process.risk {
        remarks += &format!("; {} at first", risk.describe_task());
    }
    if let Some(formula) = process.formula {
        remarks += &format!("\n    // By input size, {formula}");
    }
    format!(
        "    // {} succeeded; highest peak {}; confidence {}{remarks}\n    withName: '{}' {{\n{settings}    }}\n",
        counted(process.successes as u64, "task"),
        process.peak,
        process.confidence,
        selector(process.name.as_str())
    )
}

/// Escapes a name for a selector. A selector is a regular expression inside a Groovy string, and
/// the name has to stay plain text in both.
fn selector(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || "_:".contains(character) {
            escaped.push(character);
        } else {
            escaped += &format!("\\\\x{{{:x}}}", u32::from(character));
        }
    }
    escaped
}
