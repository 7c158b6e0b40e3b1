//! This module asks `qacct` for Grid Engine's records.

use std::process::Command;

use jiff::{Timestamp, tz::TimeZone};

use crate::platform::{Accounting, JobQuery};

pub(in crate::platform) struct Qacct;

impl Accounting for Qacct {
    fn program(&self) -> &'static str {
        "qacct"
    }

    fn command(&self, query: JobQuery<'_>) -> Command {
        let mut command = Command::new(self.program());
        command.arg("-j");
        match query {
            JobQuery::Numbered { job, task } => {
                command.arg(job.to_string());
                if let Some(task) = task {
                    command.args(["-t", &task.to_string()]);
                }
            }
            JobQuery::EndedSince { time, user, name } => {
                // Any other name could be taken for an option or a number, so all jobs are listed.
                command.args(name.filter(|name| name.starts_with(char::is_alphabetic)));
                command.args(["-E", "-b", &local_time(time)]);
                if let Some(user) = user {
                    command.args(["-o", user]);
                }
            }
        }
        command
    }

    fn is_empty_answer(&self, error_text: &str) -> bool {
        // A new cluster has no accounting file until its first job ends, and `WALLCLOCK`
        // heads the totals, which are all that is printed if no job matches.
        let texts = [
            "not found",
            "no jobs running since startup",
            "accounting: No such file",
            "WALLCLOCK",
        ];
        texts.iter().any(|text| error_text.contains(text))
    }
}

fn local_time(time: Timestamp) -> String {
    let local = TimeZone::system().to_datetime(time);
    local.strftime("%Y%m%d%H%M.%S").to_string()
}
