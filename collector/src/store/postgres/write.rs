//! Writing to PostgreSQL, in transactions that wait for each other only where they meet.
//!
//! A write normally shares the store's lock with other writes, and locks only the profiles that it
//! merges with. It locks the summaries of its workloads last, so that it holds them briefly. Two
//! writes can still collide, as when both add the same id. PostgreSQL then fails one of them, and
//! that one is repeated while it has the store's lock to itself.

use std::{collections::BTreeSet, ops::Range};

use jiff::Timestamp;
use postgres::{Client, IsolationLevel, Row, Transaction, error::SqlState};
use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, ShortName, Workload, WorkloadSummary,
};

use super::error::Cause;
use crate::store::{
    changes::{Changes, Contents, Maxima},
    record::{self, Record},
    summaries::{machine_summaries, workload_summaries},
};

/// The key of the store's advisory lock. Its value is arbitrary, but every release must use the same
/// one, and that also holds for the two constants below.
const STORE_LOCK_KEY: i64 = 0x0073_6e75_6766_6974;
/// The first half of the key of each advisory lock on workloads.
const WORKLOAD_LOCK_CLASS: i32 = 0x736e_7567;
/// Workloads share this many locks, so that large writes cannot fill PostgreSQL's table of locks.
const WORKLOAD_LOCKS: u32 = 1024;

/// The way in which a transaction holds the store's lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Shared,
    Exclusive,
}

impl Cause {
    /// Returns whether a write failed only because it did not have the store to itself.
    pub(super) fn is_collision(&self) -> bool {
        match self {
            Self::NeedsExclusiveAccess => true,
            Self::Query(error) => matches!(
                error.code(),
                Some(&SqlState::UNIQUE_VIOLATION | &SqlState::T_R_DEADLOCK_DETECTED)
            ),
            _ => false,
        }
    }
}

/// A transaction that holds the store's lock.
pub(super) struct WriteTransaction<'a> {
    pub(super) sql: Transaction<'a>,
    access: Access,
}

impl<'a> WriteTransaction<'a> {
    pub(super) fn begin(client: &'a mut Client, access: Access) -> Result<Self, Cause> {
        // A stricter isolation level would read from a snapshot taken before the lock was granted.
        let mut sql = client
            .build_transaction()
            .isolation_level(IsolationLevel::ReadCommitted)
            .start()?;
        let function = match access {
            Access::Shared => "pg_advisory_xact_lock_shared",
            Access::Exclusive => "pg_advisory_xact_lock",
        };
        sql.batch_execute(&format!("SELECT {function}({STORE_LOCK_KEY})"))?;
        Ok(Self { sql, access })
    }

    pub(super) fn commit(mut self, changes: &Changes) -> Result<(), Cause> {
        if changes.is_empty() {
            return Ok(self.sql.commit()?);
        }
        // The summaries of machine types change so rarely that they have no locks of their own.
        let machines = machine_summaries(&mut self, &changes.added)?;
        let changes_machines = !machines.is_empty() || !changes.cleared_machines.is_empty();
        if changes_machines && self.access == Access::Shared {
            return Err(Cause::NeedsExclusiveAccess);
        }
        self.save_machines(machines, &changes.cleared_machines)?;
        self.delete_profiles(changes.removed())?;
        self.insert_profiles(&changes.added)?;
        let summaries = workload_summaries(&mut self, changes)?;
        self.save_summaries(summaries)?;
        Ok(self.sql.commit()?)
    }

    /// Locks the summaries of workloads. All writes take these locks in ascending order, so they
    /// cannot deadlock on them.
    fn lock_workloads(&mut self, workloads: &[&Workload]) -> Result<(), Cause> {
        let mut locks = BTreeSet::new();
        for workload in workloads {
            locks.insert((record::workload_hash(workload) % WORKLOAD_LOCKS).cast_signed());
        }
        self.sql.execute(
            "SELECT pg_advisory_xact_lock($1, number) FROM unnest($2::integer[]) AS number",
            &[&WORKLOAD_LOCK_CLASS, &Vec::from_iter(locks)],
        )?;
        Ok(())
    }

    fn delete_profiles<'p>(
        &mut self,
        profiles: impl Iterator<Item = &'p Profile>,
    ) -> Result<(), Cause> {
        let ids: Vec<_> = profiles.map(|run| run.id.as_str()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        self.sql
            .execute("DELETE FROM snugfit_profiles WHERE id = ANY($1)", &[&ids])?;
        Ok(())
    }

    /// Inserts all profiles with one statement, which takes an array for each column.
    fn insert_profiles(&mut self, profiles: &[Profile]) -> Result<(), Cause> {
        let (scopes, names) = workload_columns(profiles.iter().map(|run| &run.workload));
        let mut ids = Vec::new();
        let mut jobs = Vec::new();
        let mut starts = Vec::new();
        let mut peaks = Vec::new();
        let mut briefs = Vec::new();
        let mut timelines = Vec::new();
        for run in profiles {
            ids.push(run.id.as_str());
            jobs.push(run.job_id.as_ref().map(ShortName::as_str));
            starts.push(run.started_at.as_millisecond());
            peaks.push(run.memory.peak.map(saturating_bigint));
            let (brief, timeline) = record::split(run.clone());
            briefs.push(brief);
            timelines.push(timeline);
        }
        self.sql.execute(
            "INSERT INTO snugfit_profiles SELECT * FROM unnest($1::text[], $2::text[], $3::text[], \
             $4::text[], $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])",
            &[
                &ids, &scopes, &names, &jobs, &starts, &peaks, &briefs, &timelines,
            ],
        )?;
        Ok(())
    }

    fn save_summaries(&mut self, summaries: Vec<WorkloadSummary>) -> Result<(), Cause> {
        let (empty, kept): (Vec<_>, Vec<_>) =
            summaries.into_iter().partition(|summary| summary.runs == 0);
        for WorkloadSummary { workload, .. } in empty {
            self.sql.execute(
                "DELETE FROM snugfit_workloads WHERE scope = $1 AND workload = $2",
                &[&workload.scope.as_str(), &workload.name.as_str()],
            )?;
        }
        let (scopes, names) = workload_columns(kept.iter().map(|summary| &summary.workload));
        let records: Vec<_> = kept.iter().cloned().map(Record::encode).collect();
        self.sql.execute(
            "INSERT INTO snugfit_workloads \
             SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[]) \
             ON CONFLICT (scope, workload) DO UPDATE SET summary = excluded.summary",
            &[&scopes, &names, &records],
        )?;
        Ok(())
    }

    fn save_machines(
        &mut self,
        machines: Vec<MachineSummary>,
        cleared: &[ShortName],
    ) -> Result<(), Cause> {
        for machine_type in cleared {
            self.sql.execute(
                "DELETE FROM snugfit_machines WHERE machine_type = $1",
                &[&machine_type.as_str()],
            )?;
        }
        for machine in machines {
            self.sql.execute(
                "INSERT INTO snugfit_machines VALUES ($1, $2) \
                 ON CONFLICT (machine_type) DO UPDATE SET summary = $2",
                &[&machine.machine_type.to_string(), &machine.encode()],
            )?;
        }
        Ok(())
    }
}

fn saturating_bigint(size: Bytes) -> i64 {
    i64::try_from(size.0).unwrap_or(i64::MAX)
}

/// Returns the scopes and the names of workloads as two parallel arrays.
fn workload_columns<'a>(
    workloads: impl Iterator<Item = &'a Workload>,
) -> (Vec<&'a str>, Vec<&'a str>) {
    workloads
        .map(|workload| (workload.scope.as_str(), workload.name.as_str()))
        .unzip()
}

/// Decodes the record in the first column of each row.
pub(super) fn decode_rows<T: Record>(rows: Vec<Row>) -> Result<Vec<T>, Cause> {
    let mut records = Vec::with_capacity(rows.len());
    for row in rows {
        records.push(T::decode(row.try_get(0)?)?);
    }
    Ok(records)
}

impl Contents for WriteTransaction<'_> {
    type Error = Cause;

    fn profiles(&mut self, ids: Vec<&ProfileId>) -> Result<Vec<Profile>, Cause> {
        let ids: Vec<_> = ids.into_iter().map(ProfileId::as_str).collect();
        let query = "SELECT brief || timeline FROM snugfit_profiles WHERE id = ANY($1) \
            ORDER BY id FOR UPDATE";
        decode_rows(self.sql.query(query, &[&ids])?)
    }

    fn profiles_within(&mut self, ranges: Vec<Range<String>>) -> Result<Vec<Profile>, Cause> {
        let (starts, ends): (Vec<_>, Vec<_>) =
            ranges.into_iter().map(|ids| (ids.start, ids.end)).unzip();
        // The offset keeps the subquery apart, so that each range is looked up in the index.
        let query = "SELECT record FROM unnest($1::text[], $2::text[]) AS ids (low, high), \
            LATERAL (SELECT brief || timeline AS record FROM snugfit_profiles \
            WHERE id >= low AND id < high OFFSET 0 FOR UPDATE) AS found";
        decode_rows(self.sql.query(query, &[&starts, &ends])?)
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> Result<Vec<WorkloadSummary>, Cause> {
        self.lock_workloads(&workloads)?;
        let (scopes, names) = workload_columns(workloads.into_iter());
        let query = "SELECT summary FROM snugfit_workloads \
            WHERE (scope, workload) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
        decode_rows(self.sql.query(query, &[&scopes, &names])?)
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> Result<Vec<MachineSummary>, Cause> {
        let types: Vec<_> = types.into_iter().map(ShortName::as_str).collect();
        let query = "SELECT summary FROM snugfit_machines WHERE machine_type = ANY($1)";
        decode_rows(self.sql.query(query, &[&types])?)
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> Result<Vec<Profile>, Cause> {
        let query = "SELECT brief FROM snugfit_profiles WHERE scope = $1 AND workload = $2 \
            ORDER BY started_ms, id LIMIT $3 FOR UPDATE";
        let scope = workload.scope.as_str();
        let name = workload.name.as_str();
        decode_rows(self.sql.query(query, &[&scope, &name, &(count as i64)])?)
    }

    fn maxima(
        &mut self,
        workload: &Workload,
        ignored: &BTreeSet<&ProfileId>,
        _bound: Option<Bytes>,
    ) -> Result<Maxima, Cause> {
        let query = "SELECT max(peak_bytes), max(started_ms) FROM snugfit_profiles \
            WHERE scope = $1 AND workload = $2 AND id <> ALL($3)";
        let scope = workload.scope.as_str();
        let name = workload.name.as_str();
        let ignored: Vec<_> = ignored.iter().map(|id| id.as_str()).collect();
        let row = self.sql.query_one(query, &[&scope, &name, &ignored])?;
        let peak: Option<i64> = row.try_get(0)?;
        let start: Option<i64> = row.try_get(1)?;
        Ok(Maxima {
            peak: peak.map(|peak| Bytes(peak.unsigned_abs())),
            started_at: Timestamp::from_millisecond(start.unwrap_or(0)).unwrap_or_default(),
        })
    }
}
