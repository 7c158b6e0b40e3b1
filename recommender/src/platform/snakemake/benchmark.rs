//! This module reads Snakemake's benchmark files, which are tables or JSON lines, plain or
//! extended.

use std::{path::Path, sync::LazyLock, time::Duration};

use jiff::Timestamp;
use regex_lite::Regex;
use serde_json::Value;
use snugfit_proto::{
    Bytes, MilliCpu, Millis, Name, Outcome, Profile, ProfileId, Source, Workload,
    workflow_engine::{WorkflowEngine, snakemake_task_id},
};

use super::workflow::Workflow;
use crate::{
    import::{
        Defaults, HistoryFormat, Row, Rows,
        table::{Reader, Schema, digest, is_header_with},
    },
    platform::workflow_step::sampled_memory,
};

const PLATFORM: &str = WorkflowEngine::Snakemake.platform();

pub(super) const FORMATS: [HistoryFormat; 2] = [
    HistoryFormat {
        description: "a Snakemake benchmark",
        starts_here: |line| is_header_with(line, &["h:m:s", "max_rss", "mean_load"]),
        has_header: true,
        rows: |lines, defaults| complete(lines.parse_with(Reader::new(&SCHEMA, None)), defaults),
    },
    HistoryFormat {
        description: "a Snakemake benchmark in JSON",
        starts_here: |line| line.starts_with('{') && line.contains(r#""h:m:s""#),
        has_header: false,
        rows: |lines, defaults| complete(lines.parse_each(parse_json), defaults),
    },
];

const SCHEMA: Schema = Schema {
    required_columns: &[&["s"], &["max_rss"]],
    allows_repeats: false,
    remedy: "give the file as Snakemake wrote it",
    parse_row: |cells, _| {
        let text = |title| cells.text(title).map(String::from);
        Ok(Some(run_from(|title| cells.number(title), text)?))
    },
};

/// This matches an entry of a dictionary, as Python or JSON writes it.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?:'([^']*)'|"([^"]*)"): ?(?:'([^']*)'|"([^"]*)"|([^,}]*))"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug, thiserror::Error)]
enum BenchmarkError {
    #[error("{0}; each line holds one benchmark")]
    Json(#[from] serde_json::Error),
    #[error(
        "neither the file nor its path shows which rule it belongs to; run Snakemake with \
         --benchmark-extended"
    )]
    RuleUnknown,
}

fn parse_json(line: &str) -> Result<Option<Profile>, BenchmarkError> {
    let record: serde_json::Map<String, Value> = serde_json::from_str(line)?;
    let number = |key| {
        let number = record.get(key).and_then(Value::as_f64);
        Ok::<_, BenchmarkError>(number.filter(|number| (0.0..1e12).contains(number)))
    };
    let text = |key| match record.get(key)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    run_from(number, text).map(Some)
}

/// Makes a run of a record's figures. Only a job that has succeeded leaves a record.
fn run_from<E>(
    number: impl Fn(&'static str) -> Result<Option<f64>, E>,
    text: impl Fn(&'static str) -> Option<String>,
) -> Result<Profile, E> {
    let seconds = number("s")?.unwrap_or_default();
    let peak = number("max_rss")?.filter(|&mib| mib > 0.0).map(from_mib);
    let mut run = Profile {
        source: Source::Import,
        revision: 1,
        workload: Workload::named(None, &text("rule_name").unwrap_or_default()),
        platform: Name::fit(PLATFORM),
        duration: seconds.into(),
        outcome: Outcome::Succeeded,
        memory: sampled_memory(peak, seconds.into()),
        ..Profile::default()
    };
    // Both figures come from samples, which miss the last part of the work.
    let by_time = number("cpu_time")?.map(|time| time / seconds.max(1.0));
    let by_load = number("mean_load")?.map(|percent| percent / 100.0);
    run.cpu.mean = by_time.into_iter().chain(by_load).map(MilliCpu::from).max();
    run.allowance.requested_cpus = number("threads")?.map(Into::into);
    for (name, value) in entries(&text("resources").unwrap_or_default()) {
        match (name, value.parse::<u32>()) {
            ("mem_mb", Ok(mb @ 1..)) => {
                run.allowance.requested_memory = Some(Bytes(1_000_000) * mb)
            }
            ("runtime", Ok(minutes @ 1..)) => {
                run.allowance.requested_time = Some(Millis(u64::from(minutes) * 60_000));
            }
            _ => {}
        }
    }
    if let Some(sizes) = text("input_size_mb") {
        let sizes = entries(&sizes).map(|(_, mib)| mib.parse().ok().map(from_mib));
        run.input = sizes.sum::<Option<Bytes>>().filter(|&size| size > Bytes(0));
    }
    if let Some(wildcards) = text("wildcards") {
        let pairs = entries(&wildcards).map(|(name, value)| format!("{name}={value}"));
        run.task_id = Some(Name::fit(&snakemake_task_id(pairs.collect())));
    }
    Ok(run)
}

fn from_mib(mib: f64) -> Bytes {
    Bytes::mib(1).scaled(mib)
}

fn entries(dictionary: &str) -> impl Iterator<Item = (&str, &str)> {
    ENTRY.captures_iter(dictionary).filter_map(|entry| {
        let mut parts = entry.iter().skip(1).flatten().map(|part| part.as_str());
        parts.next().zip(parts.next())
    })
}

/// Adds what only the file shows. A benchmark has no date, and a plain one does not name its rule.
fn complete<'a>(rows: Rows<'a>, defaults: Defaults<'a>) -> Rows<'a> {
    let path = defaults.path.and_then(|path| path.canonicalize().ok());
    let modified = path
        .as_ref()
        .and_then(|path| path.metadata().ok()?.modified().ok());
    let ended_at = modified.and_then(|time| Timestamp::try_from(time).ok());
    let mut rule_by_path = None;
    Box::new(rows.map(move |row| {
        let Row::Run { line, mut profile } = row else {
            return row;
        };
        let mut rule = profile.workload.name.to_string();
        if rule.is_empty() {
            match rule_by_path.get_or_insert_with(|| rule_of(path.as_deref()?)) {
                Some(name) => rule = String::clone(name),
                None => return Row::from_error(line, BenchmarkError::RuleUnknown),
            }
        }
        profile.workload = Workload::named(defaults.scope, &rule);
        // The id leaves out the file's folder and time, so that a copy of the file adds nothing.
        let file_name = path.as_ref().and_then(|path| path.file_name());
        let figures = (profile.duration, profile.memory.peak, profile.cpu.mean);
        let identity = (
            &profile.workload,
            file_name.and_then(|it| it.to_str()),
            line,
            figures,
        );
        let identity = serde_json::to_string(&identity).unwrap_or_default();
        profile.id = ProfileId::fit(&format!("{PLATFORM}/{}", digest(&identity).simple()));
        if let Some(end) = ended_at.map(|end| end.min(Timestamp::now())) {
            let start = end.checked_sub(Duration::from_millis(profile.duration.0));
            profile.started_at = start.unwrap_or_default().max(Timestamp::UNIX_EPOCH);
            profile.updated_at = end;
        }
        Row::Run { line, profile }
    }))
}

/// Without a Snakefile to tell the rule, it is taken from `RULE/SAMPLE.tsv` or
/// `benchmarks/RULE.tsv`.
fn rule_of(path: &Path) -> Option<String> {
    if let Some(workflow) = Workflow::find(path) {
        return workflow.rule_of_benchmark(path).map(String::from);
    }
    let folder = path.parent()?.file_name()?.to_str()?;
    let name = if folder.to_lowercase().starts_with("bench") {
        path.file_prefix()?.to_str()?
    } else {
        folder
    };
    super::rule::is_rule_name(name).then(|| name.into())
}
