//! Dropping old profiles, if the operator has asked for that.

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{StoreError, read_all};

use crate::store::Backend;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Retention {
    /// Drop runs that started more than this many days ago [default: keep them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    keep_days: Option<u16>,
    /// Drop all but this many of each workload's newest runs [default: keep them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    keep_runs: Option<u64>,
}

impl Retention {
    /// Gives how many were dropped. Reports get their turn between batches.
    pub(super) fn sweep(self, store: &dyn Backend) -> Result<u64, StoreError> {
        let oldest_kept = self
            .keep_days
            .map(|days| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
        let rules: Vec<_> = [
            oldest_kept.map(|time| (Some(time), 0)),
            self.keep_runs.map(|runs| (None, runs)),
        ]
        .into_iter()
        .flatten()
        .collect();
        if rules.is_empty() {
            return Ok(0);
        }
        let mut dropped = 0;
        for summary in read_all(usize::MAX, |cursor| store.workloads(cursor))? {
            for &(before, keep) in rules.iter().filter(|&&(_, keep)| summary.runs > keep) {
                while let count @ 1.. = store.trim(&summary.workload, before, keep)? {
                    dropped += count;
                }
            }
        }
        Ok(dropped)
    }
}
