//! Follows a JVM's counters, to learn how much data it keeps alive and whether its heap was full.

use snugfit_proto::Bytes;

use super::perf_data::PerfData;

/// An old generation of fixed size is full from this share of its maximum.
const FULL_OLD_GENERATION: f64 = 0.98;
/// An old generation that may take the whole heap is full from this share, because the collector
/// keeps the rest for new objects.
const FULL_SHARED_HEAP: f64 = 0.9;
/// A JVM is short of heap when this many full collections in a row leave its old generation full.
const FUTILE_COLLECTIONS: u64 = 3;
/// The JVM tries at least this many full collections before it throws `OutOfMemoryError`.
const COLLECTIONS_BEFORE_ERROR: u64 = 2;
/// The causes of a collection that have nothing to do with a lack of heap start with these words.
const OTHER_CAUSES: [&str; 5] = ["System.gc", "Metadata", "Heap ", "Diagnostic", "CodeCache"];

#[derive(Default)]
pub(super) struct JvmHistory {
    latest: Option<PerfData>,
    /// The most data that was seen to have survived a collection.
    peak_retained: Bytes,
    /// How much the surviving data grew at the last collections that were seen.
    last_growth: Bytes,
    /// The number of full collections since the old generation last had room.
    futile_collections: u64,
    most_futile_collections: u64,
}

impl JvmHistory {
    pub(super) fn add(&mut self, current: PerfData) {
        let previous = self.latest.take().unwrap_or_default();
        if current.collections() != previous.collections() {
            self.last_growth = retained(&current) - retained(&previous);
        }
        self.peak_retained = self.peak_retained.max(retained(&current));
        if is_old_full(&previous) && is_old_full(&current) {
            let collections = current.full_collector.count;
            let new = collections.saturating_sub(previous.full_collector.count);
            self.futile_collections = self.futile_collections.saturating_add(new);
        } else {
            self.futile_collections = 0;
        }
        self.most_futile_collections = self.most_futile_collections.max(self.futile_collections);
        self.latest = Some(current);
    }

    /// Returns whether the counters have been read at least once.
    pub(super) fn has_counters(&self) -> bool {
        self.latest.is_some()
    }

    pub(super) fn max_heap(&self) -> Option<Bytes> {
        self.latest.as_ref().map(PerfData::max_heap)
    }

    /// Returns the most live data, or `None` if no collection has told live data from garbage.
    pub(super) fn live(&self) -> Option<Bytes> {
        let latest = self.latest.as_ref()?;
        // The newest objects have not been through a collection. As many of them are taken to be
        // alive as survived the last one.
        let at_end = retained(latest) + latest.eden.min(self.last_growth);
        let live = self.peak_retained.max(at_end).min(latest.max_heap());
        (latest.collections() > 0).then_some(live)
    }

    /// Returns whether the JVM went on making full collections that freed too little.
    pub(super) fn has_thrashed(&self) -> bool {
        self.most_futile_collections >= FUTILE_COLLECTIONS
    }

    /// Returns whether a lack of heap would explain a failure. The heap may be empty by the last
    /// reading, because `OutOfMemoryError` releases the data of the thread that it ends.
    pub(super) fn explains_failure(&self) -> bool {
        let Some(latest) = &self.latest else {
            return false;
        };
        let full = latest.full_collector;
        let is_within_last_second = match latest.ticks {
            Some(ticks) => ticks.saturating_sub(full.last_end) <= latest.ticks_per_second,
            None => true,
        };
        let was_last = full.last_end >= latest.young_collector.last_start;
        let was_nearly_full = self.peak_retained >= latest.max_old.scaled(FULL_SHARED_HEAP);
        let has_other_cause = OTHER_CAUSES
            .iter()
            .any(|cause| latest.last_cause.starts_with(cause));
        let ended_in_full_collections = full.count >= COLLECTIONS_BEFORE_ERROR
            && is_within_last_second
            && (was_nearly_full || (was_last && !has_other_cause));
        ended_in_full_collections || self.most_futile_collections > 0
    }
}

fn is_old_full(data: &PerfData) -> bool {
    let share = if data.can_old_take_whole_heap() {
        FULL_SHARED_HEAP
    } else {
        FULL_OLD_GENERATION
    };
    data.old > data.max_old.scaled(share)
}

/// Returns the data that has survived a collection. What does not fit in a full old generation
/// stays among the new objects, so those count too.
fn retained(data: &PerfData) -> Bytes {
    if is_old_full(data) {
        data.old + data.survivors + data.eden
    } else {
        data.old + data.survivors
    }
}
