//! This module asks `sacct` for Slurm's records.

use std::process::Command;

use crate::platform::{Accounting, JobQuery};

/// The columns that are read. The name comes last, because `sacct` does not escape a `|` in it.
pub(crate) const COLUMNS: &str = "JobID,User,Account,Partition,Cluster,State,ExitCode,Start,End,\
    Elapsed,Timelimit,TotalCPU,AllocCPUS,NNodes,NTasks,ReqMem,AllocTRES,MaxRSS,TRESUsageInTot,JobName";

pub(in crate::platform) struct Sacct;

impl Accounting for Sacct {
    fn program(&self) -> &'static str {
        "sacct"
    }

    fn command(&self, query: JobQuery<'_>) -> Command {
        let mut command = Command::new(self.program());
        command.args(["--parsable2", "--noconvert", &format!("--format={COLUMNS}")]);
        // Local times would be ambiguous in the hour in which the clocks go back.
        command.env("TZ", "UTC0").env("SLURM_TIME_FORMAT", "%s");
        match query {
            JobQuery::Numbered { job, task: None } => command.arg(format!("--jobs={job}")),
            JobQuery::Numbered {
                job,
                task: Some(task),
            } => command.arg(format!("--jobs={job}_{task}")),
            JobQuery::EndedSince { time, user, name } => {
                // Without this option, only the last attempt of a requeued job is listed.
                command.arg("--duplicates");
                command.arg(time.strftime("--starttime=%Y-%m-%dT%H:%M:%S").to_string());
                // A comma would split the name into a list, so all jobs are listed in that case.
                let name = name.filter(|name| !name.contains(','));
                command.args(name.map(|name| format!("--name={name}")));
                command.arg(user.map_or("--allusers".into(), |user| format!("--user={user}")))
            }
        };
        command
    }
}
