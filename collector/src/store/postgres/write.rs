//! A transaction in which no other collector writes.

use postgres::{Client, Row, Transaction, types::ToSql};
use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, ShortName, Workload, WorkloadSummary,
};

use crate::store::{
    changes::{Changes, Contents},
    record::{self, Record},
};

/// Any number does, so long as every release uses it.
const LOCK: i64 = 0x0073_6e75_6766_6974;

/// Writers take turns, a batch each, which rules out both lost merges and deadlocks.
pub(super) struct Turn<'a>(pub(super) Transaction<'a>);

impl<'a> Turn<'a> {
    pub(super) fn take(client: &'a mut Client) -> anyhow::Result<Self> {
        // At a stricter level the snapshot would be from before the lock.
        let mut transaction = client
            .build_transaction()
            .isolation_level(postgres::IsolationLevel::ReadCommitted)
            .start()?;
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&LOCK])?;
        Ok(Self(transaction))
    }

    pub(super) fn commit(mut self, changes: Changes) -> anyhow::Result<()> {
        let Changes {
            removed,
            added,
            summaries,
            machines,
        } = changes;
        let gone: Vec<_> = removed.iter().map(|run| run.id.as_str()).collect();
        self.0
            .execute("DELETE FROM snugfit_profiles WHERE id = ANY($1)", &[&gone])?;

        let (briefs, timelines): (Vec<_>, Vec<_>) =
            added.iter().cloned().map(record::split).unzip();
        let (scopes, names) = columns(added.iter().map(|run| &run.workload));
        let ids: Vec<_> = added.iter().map(|run| run.id.as_str()).collect();
        let jobs: Vec<_> = added
            .iter()
            .map(|run| run.job_id.as_ref().map(ShortName::as_str))
            .collect();
        let starts: Vec<_> = added
            .iter()
            .map(|run| run.started_at.as_millisecond())
            .collect();
        let peaks: Vec<_> = added
            .iter()
            .map(|run| {
                run.memory
                    .peak
                    .map(|peak| i64::try_from(peak.0).unwrap_or(i64::MAX))
            })
            .collect();
        self.0.execute(
            "INSERT INTO snugfit_profiles SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], \
             $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])",
            &[&ids, &scopes, &names, &jobs, &starts, &peaks, &briefs, &timelines],
        )?;

        let (empty, kept): (Vec<_>, Vec<_>) =
            summaries.into_iter().partition(|summary| summary.runs == 0);
        for WorkloadSummary { workload, .. } in empty {
            let key: [&(dyn ToSql + Sync); 2] = [&workload.scope.as_str(), &workload.name.as_str()];
            self.0.execute(
                "DELETE FROM snugfit_workloads WHERE scope = $1 AND workload = $2",
                &key,
            )?;
        }
        let (scopes, names) = columns(kept.iter().map(|summary| &summary.workload));
        self.0.execute(
            "INSERT INTO snugfit_workloads SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[]) \
             ON CONFLICT (scope, workload) DO UPDATE SET summary = excluded.summary",
            &[&scopes, &names, &Vec::from_iter(kept.iter().cloned().map(Record::encode))],
        )?;
        for machine in machines {
            self.0.execute(
                "INSERT INTO snugfit_machines VALUES ($1, $2) ON CONFLICT (machine_type) DO UPDATE SET summary = $2",
                &[&machine.machine_type.to_string(), &machine.encode()],
            )?;
        }
        Ok(self.0.commit()?)
    }
}

fn columns<'a>(workloads: impl Iterator<Item = &'a Workload>) -> (Vec<&'a str>, Vec<&'a str>) {
    workloads
        .map(|own| (own.scope.as_str(), own.name.as_str()))
        .unzip()
}

pub(super) fn records<T: Record>(rows: Vec<Row>) -> anyhow::Result<Vec<T>> {
    rows.iter().map(|row| T::decode(row.try_get(0)?)).collect()
}

impl Contents for Turn<'_> {
    fn profiles(&mut self, ids: Vec<&ProfileId>) -> anyhow::Result<Vec<Profile>> {
        let ids: Vec<_> = ids.into_iter().map(ProfileId::as_str).collect();
        records(self.0.query(
            "SELECT brief || timeline FROM snugfit_profiles WHERE id = ANY($1)",
            &[&ids],
        )?)
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> anyhow::Result<Vec<WorkloadSummary>> {
        let (scopes, names) = columns(workloads.into_iter());
        let query = "SELECT summary FROM snugfit_workloads WHERE (scope, workload) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
        records(self.0.query(query, &[&scopes, &names])?)
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> anyhow::Result<Vec<MachineSummary>> {
        let types: Vec<_> = types.into_iter().map(ShortName::as_str).collect();
        records(self.0.query(
            "SELECT summary FROM snugfit_machines WHERE machine_type = ANY($1)",
            &[&types],
        )?)
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> anyhow::Result<Vec<Profile>> {
        let query = "SELECT brief FROM snugfit_profiles WHERE scope = $1 AND workload = $2 ORDER BY started_ms, id LIMIT $3";
        records(self.0.query(
            query,
            &[
                &workload.scope.as_str(),
                &workload.name.as_str(),
                &(count as i64),
            ],
        )?)
    }

    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        _: Option<Bytes>,
    ) -> anyhow::Result<Option<Bytes>> {
        let query = "SELECT max(peak_bytes) FROM (SELECT peak_bytes FROM snugfit_profiles \
            WHERE scope = $1 AND workload = $2 ORDER BY started_ms, id OFFSET $3) AS kept";
        let row = self.0.query_one(
            query,
            &[
                &workload.scope.as_str(),
                &workload.name.as_str(),
                &(skipped as i64),
            ],
        )?;
        Ok(row
            .try_get::<_, Option<i64>>(0)?
            .map(|peak| Bytes(peak.unsigned_abs())))
    }
}
