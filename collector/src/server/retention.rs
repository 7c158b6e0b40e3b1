//! The deletion of old profiles, which happens only if the operator asks for it.

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{StoreError, Workload, read_all};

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
    /// Deletes every profile that is past a limit, and returns how many it deleted.
    pub(super) fn sweep(self, store: &dyn Backend) -> Result<u64, StoreError> {
        if self.keep_days.is_none() && self.keep_runs.is_none() {
            return Ok(0);
        }
        let cutoff = self
            .keep_days
            .map(|days| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
        let mut dropped = 0;
        for summary in read_all(usize::MAX, |cursor| store.workloads(cursor))? {
            if cutoff.is_some() {
                dropped += trim_all(store, &summary.workload, cutoff, 0)?;
            }
            if let Some(keep) = self.keep_runs
                && summary.runs > keep
            {
                dropped += trim_all(store, &summary.workload, None, keep)?;
            }
        }
        Ok(dropped)
    }
}

/// Repeats [`Backend::trim`] until it deletes nothing, and returns the total. Each call deletes one
/// batch, so that reports can be written in between.
fn trim_all(
    store: &dyn Backend,
    workload: &Workload,
    before: Option<Timestamp>,
    keep: u64,
) -> Result<u64, StoreError> {
    let mut total = 0;
    loop {
        match store.trim(workload, before, keep)? {
            0 => return Ok(total),
            count => total += count,
        }
    }
}
