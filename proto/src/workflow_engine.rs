//! The rules for workflow engines that the agent and `recommend` share, so that both give a task
//! the same names.

/// A program that runs the steps of a pipeline as tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkflowEngine {
    Nextflow,
    Snakemake,
    /// This stands for Cromwell and for miniwdl, which run the same files.
    Wdl,
}

impl WorkflowEngine {
    /// Returns the engine's name as it appears in profiles and in JSON output.
    pub const fn platform(self) -> &'static str {
        match self {
            Self::Nextflow => "nextflow",
            Self::Snakemake => "snakemake",
            Self::Wdl => "wdl",
        }
    }
}

/// What the name of a job that Cromwell has given to GCP Batch says about its task.
#[derive(Debug, PartialEq, Eq)]
pub struct CromwellJob<'a> {
    /// The start of the id of the workflow's run.
    pub run: &'a str,
    /// The name of the call, in the form of [`Self::shorten`].
    pub call: &'a str,
    pub shard: Option<u32>,
}

impl<'a> CromwellJob<'a> {
    /// Parses `job-RUN-CALL[-SHARD]-ATTEMPT-HASH`.
    pub fn parse(name: &'a str) -> Option<Self> {
        /// A name of this length may have been cut to fit, and could then stand for several calls.
        const MAX_LENGTH: usize = 63;
        let (run, call, shard, attempt, hash) = match Vec::from_iter(name.split('-'))[..] {
            ["job", run, call, attempt, hash] => (run, call, None, attempt, hash),
            ["job", run, call, shard, attempt, hash] => {
                (run, call, Some(shard.parse().ok()?), attempt, hash)
            }
            _ => return None,
        };
        let is_id = |id: &str| id.len() == 8 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_valid = is_id(run) && is_id(hash) && attempt.parse::<u32>().is_ok();
        (is_valid && name.len() < MAX_LENGTH).then_some(Self { run, call, shard })
    }

    /// Returns the form that `WORKFLOW.CALL` has in a job's name.
    pub fn shorten(call: &str) -> String {
        call.to_lowercase().replace(['.', '_'], "")
    }
}

/// Returns the task id of one shard of a WDL call, or of a call that is not scattered.
pub fn wdl_task_id(shard: Option<u32>) -> String {
    shard.map_or("call".into(), |shard| format!("shard-{shard}"))
}

/// Returns the name of the process in a Nextflow task's name, such as `ALIGN (s1)`.
pub fn nextflow_process(task_name: &str) -> &str {
    // A spreadsheet may have turned the space before the tag into a no-break one.
    match task_name.split_once('(') {
        Some((name, _)) if name.ends_with(char::is_whitespace) => name.trim_end(),
        _ => task_name,
    }
}

/// Returns the task id of a Snakemake job, whose wildcards have the form `NAME=VALUE`.
pub fn snakemake_task_id(mut wildcards: Vec<String>) -> String {
    wildcards.sort();
    format!("{{{}}}", wildcards.join(","))
}
