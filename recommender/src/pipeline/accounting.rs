//! Getting the records of jobs from a cluster's scheduler, without any file from the user.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{Bytes, Home, Profile, text};
use uuid::Uuid;

use super::{
    error::Error,
    import::{ImportCounts, import_records},
    write::replace_file,
};
use crate::{
    document::file,
    history::{self, History},
    import::{Defaults, Row, Source},
    platform::{self, Accounting, AccountingError, JobQuery},
    progress, terminal,
};

/// The first import, and the search for a job's forerunners, go back this far.
pub(super) const LOOK_BACK: SignedDuration = SignedDuration::from_hours(30 * 24);
/// An import starts this long before the last one stopped, because records arrive out of order and
/// `qacct` takes a local time, which may be repeated.
const OVERLAP: SignedDuration = SignedDuration::from_hours(2);
const IMPORT_TIMEOUT: Duration = Duration::from_hours(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
/// These variables choose the cluster that a scheduler's commands talk to.
const CLUSTER_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_CLUSTERS", "SGE_ROOT", "SGE_CELL"];

pub(crate) struct AccountingImport<'a> {
    pub(crate) accounting: &'static dyn Accounting,
    pub(crate) all_users: bool,
    /// The time from which to import, in place of the one at which the last import stopped.
    pub(crate) since: Option<Timestamp>,
    pub(crate) scope: Option<&'a str>,
    pub(crate) collector: Option<&'a str>,
}

/// Imports the jobs that have ended since the last import of the same kind.
pub(crate) fn import_accounting(
    options: &AccountingImport<'_>,
    history: &History,
) -> Result<ImportCounts, Error> {
    let user = if options.all_users {
        None
    } else {
        Some(history::user_name().ok_or(Error::UnknownUser)?)
    };
    let mark = Bookmark::new(options, user.as_deref())?;
    let last_end = mark.read()?;
    let resumed = last_end.map(|end| end - OVERLAP);
    let now = Timestamp::now();
    let time = options.since.or(resumed).unwrap_or(now - LOOK_BACK);
    let query = JobQuery::EndedSince {
        time,
        user: user.as_deref(),
        name: None,
    };
    let records = ask(options.accounting, query, IMPORT_TIMEOUT)?;
    let counts = import_records(
        options.accounting.program(),
        records,
        options.scope,
        history,
    )?;

    // The mark is the end of the newest job, and not the present time, so that the records which a
    // scheduler delivers late after an outage are not passed over. It also never moves across a gap.
    let leaves_gap = last_end.is_some_and(|end| time > end);
    if let Some(newest_end) = counts.newest_end.max(last_end)
        && !leaves_gap
    {
        replace_file(&mark.0, &format!("{}\n", newest_end.min(now)), None)?;
    }
    Ok(counts)
}

/// Returns the scheduler's answer. One that cannot be read must not pass for a list of no jobs,
/// or an import from cron would fail unseen.
fn ask(
    accounting: &dyn Accounting,
    query: JobQuery<'_>,
    timeout: Duration,
) -> Result<File, AccountingError> {
    const START_BYTES: u64 = 4096;
    let _spinner = progress::spinner(format!("Asking {}", accounting.program()));
    let mut output = accounting.ask(query, timeout)?;
    let mut is_understood = || -> io::Result<bool> {
        let has_records = Source::open(&output, &platform::history_formats())?.is_some();
        output.rewind()?;
        let start = text::read_to_string((&output).take(START_BYTES))?;
        output.rewind()?;
        Ok(has_records || start.trim().is_empty() || accounting.is_empty_answer(&start))
    };
    let program = accounting.program();
    match is_understood() {
        Ok(true) => Ok(output),
        Ok(false) => Err(AccountingError::UnknownOutput(program)),
        Err(error) => Err(AccountingError::Io(program, error)),
    }
}

/// The file that holds the time at which the newest imported job ended, in RFC 3339.
struct Bookmark(PathBuf);

impl Bookmark {
    /// Imports that differ in their cluster, their users or their store each have their own file.
    fn new(options: &AccountingImport<'_>, user: Option<&str>) -> Result<Self, Error> {
        let cluster = CLUSTER_VARIABLES.map(|name| env::var(name).ok());
        let key = serde_json::json!([user, options.scope, options.collector, cluster]);
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, key.to_string().as_bytes());
        let home = Home::from_env().map_err(Error::NoHome)?;
        let name = format!("{}-{}", options.accounting.program(), digest.simple());
        Ok(Self(home.import_bookmarks().join(name)))
    }

    fn read(&self) -> Result<Option<Timestamp>, Error> {
        if !self.0.exists() {
            return Ok(None);
        }
        let text = file::read_text(&self.0, Bytes::mib(1));
        match text.ok().and_then(|text| text.trim().parse().ok()) {
            Some(time) if time >= Timestamp::UNIX_EPOCH => Ok(Some(time)),
            _ => Err(Error::BadBookmark(self.0.clone())),
        }
    }
}

/// The scheduler's answer to a query.
#[derive(Default)]
pub(super) struct Records {
    pub(super) runs: Vec<Profile>,
    /// Whether the answer lists a job or a task that has never started.
    pub(super) has_unstarted: bool,
}

/// Returns the runs that match a query, including those that are still running.
pub(super) fn look_up(
    accounting: &dyn Accounting,
    query: JobQuery<'_>,
    scope: Option<&str>,
) -> Result<Records, AccountingError> {
    let output = ask(accounting, query, LOOKUP_TIMEOUT)?;
    let source = Source::open(output, &platform::history_formats());
    let source = source.map_err(|error| AccountingError::Io(accounting.program(), error))?;
    let user = history::user_name().unwrap_or_default();
    let defaults = Defaults {
        scope,
        user: &user,
        path: None,
        includes_running: true,
    };
    let mut records = Records::default();
    for row in source.into_iter().flat_map(|source| source.rows(defaults)) {
        match row {
            Row::Run { mut profile, .. } => {
                // The record is fresh, even if the job has been suspended for long.
                if !profile.is_final() {
                    profile.updated_at = Timestamp::now();
                }
                records.runs.push(*profile);
            }
            Row::NoRun => records.has_unstarted = true,
            Row::Bad { line, why } => {
                terminal::print_to_stderr(format_args!("{}:{line}: {why}", accounting.program()));
            }
            Row::Remark(_) => {}
        }
    }
    Ok(records)
}
