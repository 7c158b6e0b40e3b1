//! This module reads what `sacct --json` prints. It turns each job and step into the cells that
//! `sacct --parsable2` would have printed, so that both forms follow the same rules.

use std::{collections::BTreeSet, fmt, io::Read};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::Value;
use snugfit_proto::Bytes;

use super::{cells::Cells, job::Job, sacct::remark_on_missing_user};
use crate::import::{Defaults, HistoryFormat, InvalidField, Lines, Row, Rows};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "`sacct --json`",
    starts_here: |line| TYPICAL_TEXTS.iter().any(|text| line.contains(text)),
    has_header: false,
    rows,
};

/// Each release prints one of these near the start, even if it lists no jobs.
const TYPICAL_TEXTS: [&str; 3] = [
    "\"allocation_nodes\"",
    "Slurm OpenAPI DB",
    "\"accounting_storage\"",
];
const MAX_SIZE: Bytes = Bytes::mib(16 << 10);
/// Slurm prints a number of this size or more for a value that is unset or unlimited.
const NO_VALUE: u64 = 0xffff_fffe;

#[derive(Debug, thiserror::Error)]
#[error("it is not the whole output of `sacct --json`, or is over {MAX_SIZE}: {0}")]
struct NotJson(serde_json::Error);

#[derive(Debug, thiserror::Error)]
#[error(
    "it holds the jobs of several groups and does not name their users, as with Slurm 22.05; \
         use `recommend import --from sacct`, or give --scope"
)]
struct OwnersUnknown;

#[derive(Deserialize)]
struct Output {
    #[serde(deserialize_with = "convert_each")]
    jobs: Vec<JobCells>,
}

struct JobCells {
    group: String,
    job: Cells<'static>,
    steps: Vec<(String, Cells<'static>)>,
}

/// Converts each job as soon as it is parsed, because its JSON is many times larger than its cells.
fn convert_each<'de, D: Deserializer<'de>>(jobs: D) -> Result<Vec<JobCells>, D::Error> {
    struct Jobs;
    impl<'de> Visitor<'de> for Jobs {
        type Value = Vec<JobCells>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list of jobs")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<Self::Value, A::Error> {
            let mut converted = Vec::new();
            while let Some(job) = jobs.next_element::<Value>()? {
                converted.push(JobCells {
                    group: text(&job["group"]),
                    job: job_cells(&job),
                    steps: items(&job["steps"]).iter().map(step_cells).collect(),
                });
            }
            Ok(converted)
        }
    }
    jobs.deserialize_seq(Jobs)
}

fn rows<'a>(lines: Lines<'a>, defaults: Defaults<'a>) -> Rows<'a> {
    let jobs = match serde_json::from_reader(lines.into_stream().take(MAX_SIZE.0)) {
        Ok(Output { jobs }) => jobs,
        Err(error) => {
            return Box::new([Row::from_error(error.line() as u64, NotJson(error))].into_iter());
        }
    };
    let lacks_user = jobs.iter().any(|cells| cells.job.text("user").is_none());
    let groups = BTreeSet::from_iter(jobs.iter().map(|cells| &cells.group));
    if lacks_user && groups.len() > 1 && defaults.scope.is_none() {
        return Box::new([Row::from_error(1, OwnersUnknown)].into_iter());
    }
    let remark = (lacks_user && defaults.scope.is_none()).then(|| remark_on_missing_user(defaults));
    // The parser does not tell a job's line, so its position in the list stands in for that.
    let rows = (1..).zip(jobs).map(move |(position, cells)| {
        into_row(position, &cells, defaults).unwrap_or_else(|why| Row::from_error(position, why))
    });
    Box::new(remark.into_iter().chain(rows))
}

fn into_row(position: u64, cells: &JobCells, defaults: Defaults<'_>) -> Result<Row, InvalidField> {
    let mut job = Job::from_row(position, &cells.job, defaults)?;
    for (name, step) in &cells.steps {
        job.add_step(name, step)?;
    }
    Ok(job.into_row())
}

fn job_cells(job: &Value) -> Cells<'static> {
    let array = &job["array"];
    let id = match (number(&array["job_id"]), number(&array["task_id"])) {
        (Some(array @ 1..), Some(task)) if task < NO_VALUE => format!("{array}_{task}"),
        // This record stands for the tasks of an array that have not started.
        (Some(array @ 1..), _) => format!("{array}_[]"),
        _ => text(&job["job_id"]),
    };
    // Release 22.05 leaves the job's own total at zero.
    let of_steps: f64 = items(&job["steps"]).iter().map(cpu_seconds).sum();
    let limit = number(&job["time"]["limit"]).filter(|minutes| (1..NO_VALUE).contains(minutes));
    let user = job["user"].as_str().or(job["association"]["user"].as_str());
    let own = [
        ("jobid", id),
        ("jobname", text(&job["name"])),
        ("user", user.unwrap_or_default().into()),
        ("account", text(&job["account"])),
        ("partition", text(&job["partition"])),
        ("cluster", text(&job["cluster"])),
        ("state", text(&job["state"]["current"])),
        (
            "timelimit",
            limit
                .map(|minutes| format!("{minutes}:00"))
                .unwrap_or_default(),
        ),
        ("totalcpu", cpu_seconds(job).max(of_steps).to_string()),
        ("alloctres", resource_list(&job["tres"]["allocated"])),
        ("reqtres", resource_list(&job["tres"]["requested"])),
    ];
    Cells::from_pairs(own.into_iter().chain(common_cells(job)))
}

/// Returns a step's name and its cells. The use of memory is listed under `requested`.
fn step_cells(step: &Value) -> (String, Cells<'static>) {
    let id = text(&step["step"]["id"]);
    let name = id.rsplit('.').next().unwrap_or_default().to_owned();
    let usage = &step["tres"]["requested"];
    let largest_task = resources(&usage["max"]).find(|(name, _)| name == "mem");
    let totals = resources(&usage["total"]).map(|(name, count)| match name.as_str() {
        "cpu" => format!("cpu={}", count as f64 / 1000.0),
        _ => format!("{name}={count}"),
    });
    let own = [
        ("state", text(&step["state"])),
        ("ntasks", text(&step["tasks"]["count"])),
        (
            "maxrss",
            largest_task
                .map(|(_, bytes)| bytes.to_string())
                .unwrap_or_default(),
        ),
        ("tresusageintot", Vec::from_iter(totals).join(",")),
    ];
    (
        name,
        Cells::from_pairs(own.into_iter().chain(common_cells(step))),
    )
}

fn common_cells(record: &Value) -> [(&'static str, String); 3] {
    let exit = &record["exit_code"];
    let status = number(&exit["return_code"]).filter(|&status| status <= u8::MAX.into());
    let signal = number(&exit["signal"]["id"]).or(number(&exit["signal"]["signal_id"]));
    let start = number(&record["time"]["start"]).filter(|&seconds| seconds > 0);
    [
        (
            "exitcode",
            format!("{}:{}", status.unwrap_or(0), signal.unwrap_or(0)),
        ),
        (
            "start",
            start.map(|seconds| seconds.to_string()).unwrap_or_default(),
        ),
        ("elapsedraw", text(&record["time"]["elapsed"])),
    ]
}

fn cpu_seconds(record: &Value) -> f64 {
    let part = |unit| number(&record["time"]["total"][unit]).unwrap_or(0) as f64;
    part("seconds") + part("microseconds") / 1e6
}

fn resource_list(list: &Value) -> String {
    let items = resources(list).map(|(name, count)| format!("{name}={count}"));
    Vec::from_iter(items).join(",")
}

/// Returns the name and the amount of each resource in a list, with names such as `gres/gpu`.
fn resources(list: &Value) -> impl Iterator<Item = (String, u64)> {
    items(list).iter().filter_map(|item| {
        let name = match (text(&item["type"]), text(&item["name"])) {
            (kind, name) if name.is_empty() => kind,
            (kind, name) => format!("{kind}/{name}"),
        };
        Some((name, number(&item["count"])?))
    })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Reads a number, which releases from 23.02 wrap in an object that says whether it is set.
fn number(value: &Value) -> Option<u64> {
    if value["set"] == true && value["infinite"] != true {
        return value["number"].as_u64();
    }
    value.as_u64()
}

/// Reads a text or a number. Releases from 23.11 print a state as a list, which starts with it.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.first().map(text).unwrap_or_default(),
        _ => number(value)
            .map(|number| number.to_string())
            .unwrap_or_default(),
    }
}
