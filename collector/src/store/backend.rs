//! The operations that the server needs from a store, beyond those that clients can call.

use jiff::Timestamp;
use snugfit_proto::{Profile, Receipt, StoreError, Upkeep, Workload};

use super::{
    reports::{Answer, Submission},
    trust::{Sender, Trust},
};

/// A store that a collector can serve.
pub(crate) trait Backend: Upkeep {
    /// Merges profiles into the store as far as their senders are trusted, and answers each in order.
    fn submit(&self, submissions: Vec<Submission>) -> Result<Vec<Answer>, StoreError>;

    /// Submits profiles for a caller that has opened the store itself, and so has no token.
    fn submit_directly(
        &self,
        profiles: Vec<Profile>,
        trust: Trust,
    ) -> Result<Vec<Receipt>, StoreError> {
        let submissions = profiles.into_iter().map(|profile| Submission {
            profile,
            sender: Sender {
                trust,
                token_id: None,
            },
        });
        let answers = self.submit(submissions.collect())?;
        Ok(answers.into_iter().map(|answer| answer.receipt).collect())
    }

    /// Returns the number of writes that can make progress at the same time.
    fn concurrent_writes(&self) -> usize;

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
