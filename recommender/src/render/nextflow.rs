//! A Nextflow config.

use super::{counted, word};
use crate::{nextflow::Process, sizing::Policy};

/// Signals, the codes of memory kills on Grid Engine and in containers, a lost Spot VM on GCP, and no status at all.
const RETRIED: &str = "((130..145) + [104, 247, 50001, Integer.MAX_VALUE])";

pub(crate) fn config(processes: &[Process], policy: Policy) -> String {
    let blocks: Vec<_> = processes.iter().map(block).collect();
    format!(
        "// From snugfit, with the {} policy. Use it with `nextflow run -c FILE`.\nprocess {{\n{}}}\n",
        policy.name(),
        blocks.join("\n")
    )
}

fn block(process: &Process) -> String {
    let Process {
        name,
        successes,
        sizing,
        cpus,
        attempts,
    } = process;
    let sizes: Vec<_> = attempts
        .iter()
        .map(|size| format!("{}.MB", size.whole_mib()))
        .collect();
    let settings = [
        cpus.map(|cpus| format!("cpus = {cpus}")),
        Some(format!(
            "memory = {{ [{}][Math.min(task.attempt, {}) - 1] }}",
            sizes.join(", "),
            sizes.len()
        )),
        Some(format!(
            "errorStrategy = {{ task.exitStatus in {RETRIED} ? 'retry' : 'finish' }}"
        )),
        Some(format!("maxRetries = {}", sizes.len() - 1)),
    ];
    let settings: String = settings
        .iter()
        .flatten()
        .map(|line| format!("        {line}\n"))
        .collect();
    format!(
        "    // {} succeeded; highest peak {}; confidence {}\n    withName: '{}' {{\n{settings}    }}\n",
        counted(*successes as u64, "task"),
        sizing.peak,
        word(sizing.confidence()),
        selector(name.as_str())
    )
}

/// A selector is a regular expression in a Groovy string, and the name has to stay text in both.
fn selector(name: &str) -> String {
    let escaped = |c: char| match c {
        _ if c.is_ascii_alphanumeric() || "_:".contains(c) => c.into(),
        _ => format!("\\\\x{{{:x}}}", u32::from(c)),
    };
    name.chars().map(escaped).collect::<Vec<String>>().concat()
}
