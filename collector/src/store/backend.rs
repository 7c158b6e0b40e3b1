//! The operations that the server needs from a store, beyond those that clients can call.

use jiff::Timestamp;
use snugfit_proto::{StoreError, Upkeep, Workload};

/// A store that a collector can serve.
pub(crate) trait Backend: Upkeep {
    /// Deletes a batch of old profiles like [`snugfit_proto::Store::forget`], but never one of the
    /// workload's newest `keep` profiles. Returns how many it deleted.
    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError>;

    /// Succeeds if the store is able to accept a report, and otherwise returns the reason.
    fn health(&self) -> Result<(), StoreError>;
}
