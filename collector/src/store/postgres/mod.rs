//! The [`Store`] on PostgreSQL, which any number of collectors can share.

mod error;
mod pool;
mod tls;
mod write;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use postgres::{
    Client, GenericClient, IsolationLevel, fallible_iterator::FallibleIterator, types::ToSql,
};
use snugfit_proto::{
    Cursor, MAX_BATCH, MachineSummary, Name, Page, Profile, ProfileId, RUNS_CONSIDERED, Receipt,
    Removed, Sample, Selector, ShortName, Store, StoreError, Timelines, Upkeep, Verification,
    Workload, WorkloadSummary,
};

pub(super) use self::error::PostgresError;
use self::{
    error::Cause,
    pool::Pool,
    write::{Access, WriteTransaction, decode_rows},
};
use super::{
    backend::Backend,
    changes::Changes,
    record::{self, Record},
    reports::{self, Answer, Submission},
    trust::Trust,
};
use crate::error::describe;

const FORMAT: i32 = 1;
/// The number of transactions in which one collector writes reports at the same time.
const CONCURRENT_WRITES: usize = 4;

/// The time for which a failed write makes the store unhealthy. The health check only reads, so it
/// would otherwise miss a failure such as a full disk.
const UNHEALTHY_AFTER_FAILED_WRITE: Duration = Duration::from_secs(5);

pub(super) struct PostgresStore {
    pool: Pool,
    /// The time and the error of the latest report, if that report failed.
    failed_write: Mutex<Option<(Instant, Arc<PostgresError>)>>,
}

type Parameter<'a> = &'a (dyn ToSql + Sync);

impl PostgresStore {
    /// Opens the store in the database at `url`. If the database has no store, this function
    /// creates the tables when `may_create` is set, and fails otherwise.
    pub(super) fn open(url: &str, may_create: bool) -> Result<Self, PostgresError> {
        let pool = Pool::new(url).map_err(PostgresError::Open)?;
        pool.with_client(|client| prepare_database(client, may_create))
            .map_err(PostgresError::Open)?;
        Ok(Self {
            pool,
            failed_write: Mutex::default(),
        })
    }

    fn with_client<T>(
        &self,
        work: impl FnMut(&mut Client) -> Result<T, Cause>,
    ) -> Result<T, PostgresError> {
        self.pool
            .with_client(work)
            .map_err(PostgresError::Operation)
    }

    fn query<T: Record>(
        &self,
        query: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, PostgresError> {
        self.with_client(|client| decode_rows(client.query(query, parameters)?))
    }

    /// Commits the changes that `plan` calculates, and returns the other value that it gives.
    fn write<T>(
        &self,
        access: Access,
        plan: impl Fn(&mut WriteTransaction<'_>) -> Result<(Changes, T), Cause>,
    ) -> Result<T, PostgresError> {
        let attempt = |client: &mut Client, access| -> Result<T, Cause> {
            let mut transaction = WriteTransaction::begin(client, access)?;
            // Another collector may have been upgraded and changed the format since the last write.
            check_format(&mut transaction.sql)?;
            let (changes, result) = plan(&mut transaction)?;
            transaction.commit(&changes)?;
            Ok(result)
        };
        self.with_client(|client| match attempt(client, access) {
            Err(cause) if cause.is_collision() => attempt(client, Access::Exclusive),
            result => result,
        })
    }
}

fn prepare_database(client: &mut Client, may_create: bool) -> Result<(), Cause> {
    let encoding: String = client.query_one("SHOW server_encoding", &[])?.try_get(0)?;
    if encoding != "UTF8" && encoding != "SQL_ASCII" {
        return Err(Cause::UnsupportedEncoding { encoding });
    }
    let mut transaction = WriteTransaction::begin(client, Access::Exclusive)?.sql;
    let row = transaction.query_one("SELECT to_regclass('snugfit_format') IS NULL", &[])?;
    let has_no_store: bool = row.try_get(0)?;
    if has_no_store {
        if !may_create {
            return Err(Cause::NoStore);
        }
        transaction.batch_execute(include_str!("schema.sql"))?;
    }
    check_format(&mut transaction)?;
    Ok(transaction.commit()?)
}

/// Checks that the database is in the format that this release reads and writes.
fn check_format(client: &mut impl GenericClient) -> Result<(), Cause> {
    let row = client.query_one("SELECT max(version) FROM snugfit_format", &[])?;
    match row.try_get(0)? {
        Some(FORMAT) => Ok(()),
        Some(_) => Err(Cause::NewerFormat),
        None => Err(Cause::MissingFormat),
    }
}

/// Splits a page token, which is the sort key of the previous page's last item with `\0` between
/// its parts. A missing part is returned as an empty string.
fn token_parts<const N: usize>(cursor: &Cursor) -> [String; N] {
    let token = String::from_utf8_lossy(cursor.token());
    let mut parts = token.split('\0');
    std::array::from_fn(|_| parts.next().unwrap_or_default().into())
}

fn profile_token(profile: &Profile) -> Vec<u8> {
    let Workload { scope, name } = &profile.workload;
    let start = profile.started_at.as_millisecond();
    format!("{scope}\0{name}\0{start}\0{}", profile.id).into()
}

impl Store for PostgresStore {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.submit_directly(profiles, Trust::Full)
    }

    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.submit_directly(profiles, Trust::Exact)
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let query = "SELECT brief || timeline FROM snugfit_profiles WHERE id = $1";
        let profile: Option<Profile> = self.query(query, &[&id.as_str()])?.pop();
        Ok(profile.map(|profile| profile.as_read_at(Timestamp::now())))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let [last_scope, last_name, last_start, last_id] = token_parts(cursor);
        // The first page has no token, and its upper bound has to admit every start time.
        let last_start = last_start.parse().unwrap_or(i64::MAX);
        let size = cursor.size() as i64;
        // The selector's values become the parameters from `$4` on.
        let (selector_values, condition) = match selector {
            Selector::Job(job) => (
                vec![job.as_str()],
                "job_id = $4 AND (started_ms, id) < ($2, $3)",
            ),
            Selector::Workload(workload) => (
                vec![workload.scope.as_str(), workload.name.as_str()],
                "scope = $4 AND workload = $5 AND (started_ms, id) < ($2, $3)",
            ),
            Selector::All if cursor.token().is_empty() => {
                (Vec::new(), "(started_ms, id) < ($2, $3)")
            }
            Selector::All => (
                vec![last_scope.as_str(), last_name.as_str()],
                "(scope, workload, started_ms, id) < ($4, $5, $2, $3)",
            ),
        };
        let order = match selector {
            Selector::All => "scope DESC, workload DESC, started_ms DESC, id DESC",
            Selector::Job(_) | Selector::Workload(_) => "started_ms DESC, id DESC",
        };
        let record = match timelines {
            Timelines::Include => "brief || timeline",
            Timelines::Omit => "brief",
        };
        let query = format!(
            "SELECT {record} FROM snugfit_profiles WHERE {condition} ORDER BY {order} LIMIT $1"
        );
        let mut parameters: Vec<Parameter<'_>> = vec![&size, &last_start, &last_id];
        for value in &selector_values {
            parameters.push(value);
        }
        let stored: Vec<Profile> = self.query(&query, &parameters)?;
        let now = Timestamp::now();
        let profiles = stored.into_iter().map(|run| run.as_read_at(now)).collect();
        Ok(Page::up_to(cursor, profiles, profile_token))
    }

    fn sample(&self, workload: &Workload) -> Result<Sample, StoreError> {
        let query = "SELECT brief FROM snugfit_profiles WHERE scope = $1 AND workload = $2 \
            ORDER BY started_ms DESC, id DESC LIMIT $3";
        let (scope, name) = (workload.scope.as_str(), workload.name.as_str());
        let sample = self.with_client(|client| {
            let rows = client.query(query, &[&scope, &name, &(RUNS_CONSIDERED as i64)])?;
            let briefs: Result<Vec<&[u8]>, _> = rows.iter().map(|row| row.try_get(0)).collect();
            Ok(record::sample(&briefs?)?)
        })?;
        Ok(sample)
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        let [last_scope, last_name] = token_parts(cursor);
        let is_first_page = cursor.token().is_empty();
        let size = cursor.size() as i64;
        let query = "SELECT summary FROM snugfit_workloads \
            WHERE $1 OR (scope, workload) < ($2, $3) ORDER BY scope DESC, workload DESC LIMIT $4";
        let summaries = self.query(query, &[&is_first_page, &last_scope, &last_name, &size])?;
        Ok(Page::up_to(cursor, summaries, |last: &WorkloadSummary| {
            format!("{}\0{}", last.workload.scope, last.workload.name).into()
        }))
    }

    fn workloads_in(&self, scope: &Name) -> Result<Vec<WorkloadSummary>, StoreError> {
        let query = "SELECT summary FROM snugfit_workloads WHERE scope = $1 \
            ORDER BY workload DESC LIMIT $2";
        Ok(self.query(query, &[&scope.as_str(), &(MAX_BATCH as i64)])?)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        let [last_type] = token_parts(cursor);
        let is_first_page = cursor.token().is_empty();
        let size = cursor.size() as i64;
        let query = "SELECT summary FROM snugfit_machines WHERE $1 OR machine_type < $2 \
            ORDER BY machine_type DESC LIMIT $3";
        let summaries = self.query(query, &[&is_first_page, &last_type, &size])?;
        Ok(Page::up_to(cursor, summaries, |last: &MachineSummary| {
            last.machine_type.to_string().into()
        }))
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.trim(workload, before, 0)
    }
}

impl Upkeep for PostgresStore {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        let [last_id] = token_parts(cursor);
        let query =
            "SELECT brief || timeline FROM snugfit_profiles WHERE id > $1 ORDER BY id LIMIT $2";
        let profiles = self.query(query, &[&last_id, &(cursor.size() as i64)])?;
        Ok(Page::up_to(cursor, profiles, |last: &Profile| {
            last.id.to_string().into()
        }))
    }

    fn verify(&self) -> Result<Verification, StoreError> {
        Ok(self.with_client(verify_snapshot)?)
    }

    fn compact(&self) -> Result<(), StoreError> {
        let statement = "VACUUM (ANALYZE) snugfit_profiles, snugfit_workloads";
        self.with_client(|client| Ok(client.batch_execute(statement)?))?;
        Ok(())
    }

    fn remove(
        &self,
        ids: &[ProfileId],
        machine_types: &[ShortName],
    ) -> Result<Removed, StoreError> {
        Ok(self.write(Access::Exclusive, |store| {
            Changes::from_removal(store, ids, machine_types)
        })?)
    }
}

/// Checks, in one snapshot of the database, that every profile can be decoded and that each
/// workload's summary counts as many runs as the workload has profiles.
fn verify_snapshot(client: &mut Client) -> Result<Verification, Cause> {
    let mut snapshot = client
        .build_transaction()
        .isolation_level(IsolationLevel::RepeatableRead)
        .start()?;
    let summaries: Vec<WorkloadSummary> =
        decode_rows(snapshot.query("SELECT summary FROM snugfit_workloads", &[])?)?;
    // Each workload's entry is its summary's count of runs, less the profiles that were found.
    let mut surpluses = BTreeMap::new();
    for summary in summaries {
        surpluses.insert(summary.workload, i128::from(summary.runs));
    }
    let mut result = Verification::default();
    let mut rows =
        snapshot.query_raw("SELECT brief || timeline, id FROM snugfit_profiles", [0; 0])?;
    while let Some(row) = rows.next()? {
        result.profiles += 1;
        match Profile::decode(row.try_get(0)?) {
            Ok(profile) => *surpluses.entry(profile.workload).or_default() -= 1,
            Err(error) => {
                let id: &str = row.try_get(1)?;
                result.report(format!("{id} cannot be read: {error}"));
            }
        }
    }
    for (workload, surplus) in surpluses {
        if surplus != 0 {
            result.report(format!(
                "the count of runs of {workload} is off by {surplus}"
            ));
        }
    }
    Ok(result)
}

impl Backend for PostgresStore {
    /// Answers a failure with [`Receipt::Retry`] and not with an error, because the database can
    /// recover without a restart of the collector.
    fn submit(&self, submissions: Vec<Submission>) -> Result<Vec<Answer>, StoreError> {
        let result = self.write(Access::Shared, |store| {
            reports::plan(store, submissions.clone())
        });
        let mut failed_write = self
            .failed_write
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match result {
            Ok(answers) => {
                *failed_write = None;
                Ok(answers)
            }
            Err(error) => {
                let receipt = Receipt::Retry(describe(&error));
                *failed_write = Some((Instant::now(), Arc::new(error)));
                Ok(vec![receipt.into(); submissions.len()])
            }
        }
    }

    fn concurrent_writes(&self) -> usize {
        CONCURRENT_WRITES
    }

    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError> {
        let dropped = self.write(Access::Shared, |store| {
            let changes = Changes::from_trim(store, workload, before, keep)?;
            let dropped = changes.deleted.len() as u64;
            Ok((changes, dropped))
        })?;
        Ok(dropped)
    }

    fn health(&self) -> Result<(), StoreError> {
        self.with_client(|client| {
            check_format(client)?;
            let row = client.query_one("SHOW transaction_read_only", &[])?;
            match row.try_get(0)? {
                "off" => Ok(()),
                _ => Err(Cause::ReadOnly),
            }
        })?;
        match &*self
            .failed_write
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
        {
            Some((time, error)) if time.elapsed() < UNHEALTHY_AFTER_FAILED_WRITE => {
                Err(PostgresError::RecentWrite(error.clone()).into())
            }
            _ => Ok(()),
        }
    }
}
