//! Writing to PostgreSQL, in a transaction during which no other collector writes.

use std::ops::Range;

use postgres::{Client, IsolationLevel, Row, Transaction};
use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, ShortName, Workload, WorkloadSummary,
};

use super::error::Cause;
use crate::store::{
    changes::{Changes, Contents},
    record::{self, Record},
};

/// The key of the advisory lock that writers take. Its value is arbitrary, but every release must
/// use the same one.
const WRITE_LOCK_KEY: i64 = 0x0073_6e75_6766_6974;

/// A transaction that holds the write lock. Writers take the lock for one batch each, which rules
/// out both lost merges and deadlocks.
pub(super) struct WriteTransaction<'a>(pub(super) Transaction<'a>);

impl<'a> WriteTransaction<'a> {
    pub(super) fn begin(client: &'a mut Client) -> Result<Self, Cause> {
        // A stricter isolation level would read from a snapshot taken before the lock was granted.
        let mut transaction = client
            .build_transaction()
            .isolation_level(IsolationLevel::ReadCommitted)
            .start()?;
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&WRITE_LOCK_KEY])?;
        Ok(Self(transaction))
    }

    pub(super) fn commit(mut self, changes: Changes) -> Result<(), Cause> {
        self.delete_profiles(&changes.removed)?;
        self.insert_profiles(&changes.added)?;
        self.save_summaries(changes.summaries)?;
        self.save_machines(changes.machines)?;
        Ok(self.0.commit()?)
    }

    fn delete_profiles(&mut self, profiles: &[Profile]) -> Result<(), Cause> {
        let ids: Vec<_> = profiles.iter().map(|run| run.id.as_str()).collect();
        self.0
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
        self.0.execute(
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
            self.0.execute(
                "DELETE FROM snugfit_workloads WHERE scope = $1 AND workload = $2",
                &[&workload.scope.as_str(), &workload.name.as_str()],
            )?;
        }
        let (scopes, names) = workload_columns(kept.iter().map(|summary| &summary.workload));
        let records: Vec<_> = kept.iter().cloned().map(Record::encode).collect();
        self.0.execute(
            "INSERT INTO snugfit_workloads \
             SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[]) \
             ON CONFLICT (scope, workload) DO UPDATE SET summary = excluded.summary",
            &[&scopes, &names, &records],
        )?;
        Ok(())
    }

    fn save_machines(&mut self, machines: Vec<MachineSummary>) -> Result<(), Cause> {
        for machine in machines {
            self.0.execute(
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
        let query = "SELECT brief || timeline FROM snugfit_profiles WHERE id = ANY($1)";
        decode_rows(self.0.query(query, &[&ids])?)
    }

    fn profiles_within(&mut self, ranges: Vec<Range<String>>) -> Result<Vec<Profile>, Cause> {
        let (starts, ends): (Vec<_>, Vec<_>) =
            ranges.into_iter().map(|ids| (ids.start, ids.end)).unzip();
        // The offset keeps the subquery apart, so that each range is looked up in the index.
        let query = "SELECT record FROM unnest($1::text[], $2::text[]) AS ids (low, high), \
            LATERAL (SELECT brief || timeline AS record FROM snugfit_profiles \
            WHERE id >= low AND id < high OFFSET 0) AS found";
        decode_rows(self.0.query(query, &[&starts, &ends])?)
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> Result<Vec<WorkloadSummary>, Cause> {
        let (scopes, names) = workload_columns(workloads.into_iter());
        let query = "SELECT summary FROM snugfit_workloads \
            WHERE (scope, workload) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
        decode_rows(self.0.query(query, &[&scopes, &names])?)
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> Result<Vec<MachineSummary>, Cause> {
        let types: Vec<_> = types.into_iter().map(ShortName::as_str).collect();
        let query = "SELECT summary FROM snugfit_machines WHERE machine_type = ANY($1)";
        decode_rows(self.0.query(query, &[&types])?)
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> Result<Vec<Profile>, Cause> {
        let query = "SELECT brief FROM snugfit_profiles WHERE scope = $1 AND workload = $2 \
            ORDER BY started_ms, id LIMIT $3";
        let scope = workload.scope.as_str();
        let name = workload.name.as_str();
        decode_rows(self.0.query(query, &[&scope, &name, &(count as i64)])?)
    }

    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        _bound: Option<Bytes>,
    ) -> Result<Option<Bytes>, Cause> {
        let query = "SELECT max(peak_bytes) FROM (SELECT peak_bytes FROM snugfit_profiles \
            WHERE scope = $1 AND workload = $2 ORDER BY started_ms, id OFFSET $3) AS kept";
        let scope = workload.scope.as_str();
        let name = workload.name.as_str();
        let row = self
            .0
            .query_one(query, &[&scope, &name, &(skipped as i64)])?;
        let peak: Option<i64> = row.try_get(0)?;
        Ok(peak.map(|peak| Bytes(peak.unsigned_abs())))
    }
}
