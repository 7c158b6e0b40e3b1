//! The [`Store`] on PostgreSQL, which any number of collectors can share.

mod pool;
mod write;

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use jiff::Timestamp;
use postgres::{Client, IsolationLevel, fallible_iterator::FallibleIterator, types::ToSql};
use snugfit_proto::{
    Cursor, MachineSummary, Page, Profile, ProfileId, Receipt, Selector, Store, StoreError,
    Timelines, Upkeep, Verification, Workload, WorkloadSummary,
};

use self::{
    pool::Pool,
    write::{Turn, records},
};
use super::{Backend, changes::Changes, record::Record};

const FORMAT: i32 = 1;

/// A write that fails where reads work, as on a full disk, counts against health for this long.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

pub(super) struct PostgresStore {
    pool: Pool,
    failure: Mutex<Option<(Instant, StoreError)>>,
}

type Parameters<'a> = [&'a (dyn ToSql + Sync)];

impl PostgresStore {
    pub(super) fn open(url: &str, may_create: bool) -> Result<Self, StoreError> {
        let open = || {
            Pool::new(url).and_then(|pool| {
                pool.with(|client| prepare(client, may_create))
                    .map(|()| Self {
                        pool,
                        failure: Mutex::default(),
                    })
            })
        };
        open()
            .map_err(|error| StoreError(format!("cannot open the store in PostgreSQL: {error:#}")))
    }

    fn with<T>(&self, work: impl FnMut(&mut Client) -> anyhow::Result<T>) -> Result<T, StoreError> {
        self.pool
            .with(work)
            .map_err(|error| StoreError(format!("PostgreSQL failed: {error:#}")))
    }

    fn query<T: Record>(
        &self,
        query: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<T>, StoreError> {
        self.with(|client| records(client.query(query, parameters)?))
    }
}

fn prepare(client: &mut Client, may_create: bool) -> anyhow::Result<()> {
    let encoding: String = client.query_one("SHOW server_encoding", &[])?.try_get(0)?;
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&&*encoding),
        "names may not fit {encoding}; make the database with ENCODING 'UTF8'"
    );
    let Turn(mut transaction) = Turn::take(client)?;
    if transaction
        .query_one("SELECT to_regclass('snugfit_format') IS NULL", &[])?
        .try_get(0)?
    {
        ensure!(may_create, "this database holds no store");
        transaction.batch_execute(include_str!("schema.sql"))?;
    }
    check_format(&mut transaction)?;
    Ok(transaction.commit()?)
}

/// Before each write too, since another collector may have been upgraded.
fn check_format(client: &mut impl postgres::GenericClient) -> anyhow::Result<()> {
    match client
        .query_one("SELECT max(version) FROM snugfit_format", &[])?
        .try_get(0)?
    {
        Some(FORMAT) => Ok(()),
        Some(_) => bail!("a later release wrote it; upgrade snugfit"),
        None => bail!("it is damaged; run `snugfit-collector restore` into a new database"),
    }
}

/// A token is the last item's sort key, with `\0` between its parts.
fn parts<const N: usize>(cursor: &Cursor) -> [String; N] {
    let token = String::from_utf8_lossy(cursor.token());
    let mut parts = token.split('\0');
    std::array::from_fn(|_| parts.next().unwrap_or_default().into())
}

impl Store for PostgresStore {
    /// A database comes back by itself, so its failure only means "later".
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        let written = self.with(|client| {
            let mut turn = Turn::take(client)?;
            check_format(&mut turn.0)?;
            let (changes, receipts) = Changes::merging(&mut turn, profiles.clone())?;
            turn.commit(changes).map(|()| receipts)
        });
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = written
            .as_ref()
            .err()
            .map(|error| (Instant::now(), error.clone()));
        Ok(written.unwrap_or_else(|error| vec![Receipt::Retry(error.0); profiles.len()]))
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let mut found: Vec<Profile> = self.query(
            "SELECT brief || timeline FROM snugfit_profiles WHERE id = $1",
            &[&id.as_str()],
        )?;
        Ok(found
            .pop()
            .map(|profile| profile.as_read_at(Timestamp::now())))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let [last_scope, last_name, start, id] = parts(cursor);
        let (start, size, is_first) = (
            start.parse().unwrap_or(i64::MAX),
            cursor.size() as i64,
            cursor.token().is_empty(),
        );
        let (texts, filter) = match selector {
            Selector::Job(job) => (
                vec![job.as_str()],
                "job_id = $4 AND (started_ms, id) < ($2, $3) ORDER BY",
            ),
            Selector::Workload(own) => (
                vec![own.scope.as_str(), own.name.as_str()],
                "scope = $4 AND workload = $5 AND (started_ms, id) < ($2, $3) ORDER BY",
            ),
            Selector::All if is_first => (
                Vec::new(),
                "(started_ms, id) < ($2, $3) ORDER BY scope DESC, workload DESC,",
            ),
            Selector::All => (
                vec![&*last_scope, &*last_name],
                "(scope, workload, started_ms, id) < ($4, $5, $2, $3) ORDER BY scope DESC, workload DESC,",
            ),
        };
        let record = if timelines == Timelines::Include {
            "brief || timeline"
        } else {
            "brief"
        };
        let query = format!(
            "SELECT {record} FROM snugfit_profiles WHERE {filter} started_ms DESC, id DESC LIMIT $1"
        );
        let mut parameters: Vec<&(dyn ToSql + Sync)> = vec![&size, &start, &id];
        parameters.extend(texts.iter().map(|text| text as &(dyn ToSql + Sync)));
        let (found, now) = (
            self.query::<Profile>(&query, &parameters)?,
            Timestamp::now(),
        );
        let token = |Profile {
                         workload,
                         started_at,
                         id,
                         ..
                     }: &Profile| {
            format!(
                "{}\0{}\0{}\0{id}",
                workload.scope,
                workload.name,
                started_at.as_millisecond()
            )
            .into()
        };
        Ok(Page::up_to(
            cursor,
            found.into_iter().map(|own| own.as_read_at(now)).collect(),
            token,
        ))
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        let [scope, name] = parts(cursor);
        let query = "SELECT summary FROM snugfit_workloads WHERE $1 OR (scope, workload) < ($2, $3) \
            ORDER BY scope DESC, workload DESC LIMIT $4";
        let found = self.query(
            query,
            &[
                &cursor.token().is_empty(),
                &scope,
                &name,
                &(cursor.size() as i64),
            ],
        )?;
        Ok(Page::up_to(
            cursor,
            found,
            |WorkloadSummary { workload, .. }| {
                format!("{}\0{}", workload.scope, workload.name).into()
            },
        ))
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        let [last] = parts(cursor);
        let query = "SELECT summary FROM snugfit_machines WHERE $1 OR machine_type < $2 ORDER BY machine_type DESC LIMIT $3";
        let found = self.query(
            query,
            &[&cursor.token().is_empty(), &last, &(cursor.size() as i64)],
        )?;
        Ok(Page::up_to(cursor, found, |last: &MachineSummary| {
            last.machine_type.to_string().into()
        }))
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.trim(workload, before, 0)
    }
}

impl Upkeep for PostgresStore {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        let [last] = parts(cursor);
        let query =
            "SELECT brief || timeline FROM snugfit_profiles WHERE id > $1 ORDER BY id LIMIT $2";
        let found = self.query(query, &[&last, &(cursor.size() as i64)])?;
        Ok(Page::up_to(cursor, found, |last: &Profile| {
            last.id.to_string().into()
        }))
    }

    fn verify(&self) -> Result<Verification, StoreError> {
        self.with(|client| {
            let mut snapshot = client
                .build_transaction()
                .isolation_level(IsolationLevel::RepeatableRead)
                .start()?;
            let summaries: Vec<WorkloadSummary> =
                records(snapshot.query("SELECT summary FROM snugfit_workloads", &[])?)?;
            let mut surplus: BTreeMap<_, _> = summaries
                .into_iter()
                .map(|own| (own.workload, i128::from(own.runs)))
                .collect();
            let mut result = Verification::default();
            let mut rows =
                snapshot.query_raw("SELECT brief || timeline, id FROM snugfit_profiles", [0; 0])?;
            while let Some(row) = rows.next()? {
                result.profiles += 1;
                match Profile::decode(row.try_get(0)?) {
                    Ok(profile) => *surplus.entry(profile.workload).or_default() -= 1,
                    Err(error) => result.report(format!(
                        "{} cannot be read: {error}",
                        row.try_get::<_, &str>(1)?
                    )),
                }
            }
            for (workload, surplus) in surplus.into_iter().filter(|&(_, surplus)| surplus != 0) {
                result.report(format!(
                    "the count of runs of {workload} is off by {surplus}"
                ));
            }
            Ok(result)
        })
    }

    fn compact(&self) -> Result<(), StoreError> {
        self.with(|client| {
            Ok(client.batch_execute("VACUUM (ANALYZE) snugfit_profiles, snugfit_workloads")?)
        })
    }
}

impl Backend for PostgresStore {
    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError> {
        self.with(|client| {
            let mut turn = Turn::take(client)?;
            check_format(&mut turn.0)?;
            let changes = Changes::trimming(&mut turn, workload, before, keep)?;
            let dropped = changes.removed.len() as u64;
            turn.commit(changes).map(|()| dropped)
        })
    }

    fn health(&self) -> Result<(), StoreError> {
        self.with(|client| {
            check_format(client)?;
            ensure!(
                client
                    .query_one("SHOW transaction_read_only", &[])?
                    .try_get::<_, &str>(0)?
                    == "off",
                "it is read-only"
            );
            Ok(())
        })?;
        let failure = self
            .failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        failure
            .filter(|(time, _)| time.elapsed() < FAILURE_MEMORY)
            .map_or(Ok(()), |(_, error)| Err(error))
    }
}
