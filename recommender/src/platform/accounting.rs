//! Asking a cluster's scheduler for its records of jobs.

use std::{
    fs::File,
    io::{self, Seek},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use snugfit_proto::text;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The jobs whose records are wanted.
#[derive(Clone, Copy)]
pub(crate) enum JobQuery<'a> {
    /// One job, or one task of an array.
    Numbered { job: u64, task: Option<u64> },
    /// At least the jobs that ended after `time`. `None` stands for any user or any name.
    EndedSince {
        time: Timestamp,
        user: Option<&'a str>,
        name: Option<&'a str>,
    },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AccountingError {
    #[error("{0} is not on the PATH; run this on a host from which jobs are submitted")]
    NotInstalled(&'static str),
    #[error("{0} failed: {1}")]
    Failed(&'static str, String),
    #[error(
        "{0} printed something other than its records; check whether a wrapper or an alias changes its output"
    )]
    UnknownOutput(&'static str),
    #[error("{0} did not answer within {1} s; try again when the scheduler answers")]
    TimedOut(&'static str, u64),
    #[error("cannot run {0}: {1}")]
    Io(&'static str, io::Error),
}

/// A scheduler's command that prints records in one of its platform's history formats.
pub(crate) trait Accounting: Sync {
    fn program(&self) -> &'static str;

    fn command(&self, query: JobQuery<'_>) -> Command;

    /// Returns whether a message of the command only says that no job matched.
    fn is_empty_answer(&self, _error_text: &str) -> bool {
        false
    }

    /// Returns a file with the records. They are read only once the command has succeeded, because
    /// a job whose last steps were cut off would seem to need too little.
    fn ask(&self, query: JobQuery<'_>, timeout: Duration) -> Result<File, AccountingError> {
        let program = self.program();
        let error = match run(self.command(query), timeout) {
            Ok(Ok(records)) => return Ok(records),
            Ok(Err(message)) if self.is_empty_answer(&message) => match tempfile::tempfile() {
                Ok(empty) => return Ok(empty),
                Err(error) => error,
            },
            Ok(Err(message)) => return Err(AccountingError::Failed(program, message)),
            Err(error) => error,
        };
        Err(match error.kind() {
            io::ErrorKind::NotFound => AccountingError::NotInstalled(program),
            io::ErrorKind::TimedOut => AccountingError::TimedOut(program, timeout.as_secs()),
            _ => AccountingError::Io(program, error),
        })
    }
}

/// Returns the command's output, or its message if it fails.
fn run(mut command: Command, timeout: Duration) -> io::Result<Result<File, String>> {
    // A missing temporary folder must not be mistaken for a missing command.
    let temporary = || tempfile::tempfile().map_err(io::Error::other);
    let (mut output, mut errors) = (temporary()?, temporary()?);
    command.stdin(Stdio::null());
    command
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?);
    let mut child = command.spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if start.elapsed() > timeout {
            child.kill()?;
            child.wait()?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(POLL_INTERVAL);
    };
    if status.success() {
        output.rewind()?;
        return Ok(Ok(output));
    }
    errors.rewind()?;
    let message = text::read_to_string(errors)?;
    let last_line = message.trim().lines().last();
    Ok(Err(
        last_line.map_or_else(|| status.to_string(), String::from)
    ))
}
