//! The peak that a memory sampler reports.

use snugfit_proto::Bytes;

pub(in crate::measure) struct MemoryPeak {
    /// The highest need that was measured.
    pub(in crate::measure) need: Bytes,
    /// Whether the true peak may have been clearly higher than `need`.
    pub(super) may_be_missed: bool,
}

impl MemoryPeak {
    /// Returns the peak of a task that was measured at `need`, and may have reached `possible`.
    pub(super) fn new(need: Bytes, possible: Bytes) -> Self {
        Self {
            need,
            may_be_missed: clearly_exceeds(possible, need),
        }
    }
}

/// Returns whether `size` exceeds `measured` by more than the error of a good measurement.
pub(super) fn clearly_exceeds(size: Bytes, measured: Bytes) -> bool {
    size > measured.scaled(1.05) + Bytes::mib(4)
}
