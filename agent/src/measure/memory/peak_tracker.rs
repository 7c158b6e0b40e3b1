//! Works out a cgroup's peak need between two readings.
//!
//! The kernel's peak counter sees every spike but includes the cache. A reading of the need leaves
//! out the cache but misses spikes. This module combines the two.

use std::mem;

use snugfit_proto::Bytes;

use crate::kernel::cgroup::MemoryReading;

/// A cache that is smaller than this cannot hide a peak that matters.
const NEGLIGIBLE: Bytes = Bytes::mib(4);
/// The kernel charges memory in batches, so a counter moves by this much for no reason.
const SMALLEST_RISE: Bytes = Bytes(512 * 1024);

pub(super) struct PeakTracker {
    /// Whether each reading resets the kernel's peak counter.
    counter_resets: bool,
    previous: MemoryReading,
    /// The highest need that the readings prove.
    lower_bound: Bytes,
    /// The highest need that the page faults and the peak counter allow.
    upper_bound: Bytes,
    /// The highest usage that lasting cache does not explain. It includes short-lived files, which
    /// were cache if they were on a disk and need if they were in tmpfs.
    peak_without_cache: Bytes,
    peak_with_cache: Option<Bytes>,
}

impl PeakTracker {
    pub(super) fn new(first: MemoryReading, counter_resets: bool) -> Self {
        Self {
            counter_resets,
            previous: first,
            lower_bound: first.need,
            upper_bound: first.need,
            peak_without_cache: first.need,
            peak_with_cache: None,
        }
    }

    /// Adds a reading, and returns the peak need since the previous reading.
    pub(super) fn add(&mut self, current: MemoryReading) -> Bytes {
        let previous = mem::replace(&mut self.previous, current);
        // A heap grows only by page faults. Capping the peak at what the faults can have allocated
        // keeps a short-lived temporary file from being taken for heap.
        let reachable = previous.need + (current.faulted - previous.faulted);

        let mut lower_bound = current.need;
        if let Some(peak) = self.peak_between(previous, current) {
            let without_cache = peak - previous.cache.max(current.cache);
            lower_bound = lower_bound.max(without_cache.min(reachable));
            self.peak_without_cache = self.peak_without_cache.max(without_cache);
            self.peak_with_cache = self.peak_with_cache.max(Some(peak));
        }
        let upper_bound = match current.peak {
            Some(peak) => reachable.min(peak - previous.cache.min(current.cache)),
            None => reachable,
        };

        self.lower_bound = self.lower_bound.max(lower_bound);
        self.upper_bound = self.upper_bound.max(upper_bound).max(lower_bound);
        lower_bound
    }

    /// Returns the peak counter if its value was reached between the two readings. A counter that
    /// is never reset shows that only when it rises.
    fn peak_between(&self, previous: MemoryReading, current: MemoryReading) -> Option<Bytes> {
        let peak = current.peak?;
        let has_risen = previous.peak.is_none_or(|earlier| peak > earlier);
        (self.counter_resets || has_risen).then_some(peak)
    }

    /// Returns whether a spike could pass without moving the peak counter. A spike may displace
    /// cache, or stay below an older peak on a counter that cannot be reset.
    pub(super) fn can_miss_spikes(&self) -> bool {
        let Some(peak) = self.previous.peak else {
            return true;
        };
        let is_masked_by_older_peak = !self.counter_resets && peak > self.lower_bound + NEGLIGIBLE;
        self.previous.cache > NEGLIGIBLE || is_masked_by_older_peak
    }

    /// Returns whether a counter that now shows `peak` leaves nothing to learn about the peak need.
    pub(super) fn is_settled_at(&self, peak: Bytes) -> bool {
        let has_hardly_risen = |previous: Bytes| peak <= previous + SMALLEST_RISE;
        !self.can_miss_spikes() && self.previous.peak.is_some_and(has_hardly_risen)
    }

    pub(super) fn lower_bound(&self) -> Bytes {
        self.lower_bound
    }

    pub(super) fn upper_bound(&self) -> Bytes {
        self.upper_bound
    }

    pub(super) fn peak_without_cache(&self) -> Bytes {
        self.peak_without_cache
    }

    pub(super) fn peak_with_cache(&self) -> Option<Bytes> {
        self.peak_with_cache
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tracks readings whose columns are the need, the cache, the peak counter and the faulted
    /// memory, in MiB.
    fn track(counter_resets: bool, rows: &[[u64; 4]]) -> PeakTracker {
        let mut readings = rows.iter().map(|row| {
            let [need, cache, peak, faulted] = row.map(Bytes::mib);
            MemoryReading {
                need,
                cache,
                peak: Some(peak),
                faulted,
            }
        });
        let mut tracker = PeakTracker::new(readings.next().unwrap(), counter_resets);
        for reading in readings {
            tracker.add(reading);
        }
        tracker
    }

    #[test]
    fn a_spike_between_readings_is_seen_without_its_cache() {
        let tracker = track(true, &[[40, 300, 340, 40], [40, 300, 540, 240]]);
        assert_eq!(
            (tracker.lower_bound(), tracker.upper_bound()),
            (Bytes::mib(240), Bytes::mib(240))
        );
    }

    #[test]
    fn a_temporary_file_between_readings_is_not_heap_but_is_noted() {
        let tracker = track(true, &[[40, 0, 40, 40], [40, 0, 140, 40]]);
        assert_eq!(
            (tracker.lower_bound(), tracker.peak_without_cache()),
            (Bytes::mib(40), Bytes::mib(140))
        );
    }

    #[test]
    fn a_spike_below_an_older_peak_raises_only_the_upper_bound() {
        let tracker = track(false, &[[1, 0, 400, 1], [1, 0, 400, 241]]);
        assert_eq!(
            (tracker.lower_bound(), tracker.upper_bound()),
            (Bytes::mib(1), Bytes::mib(241))
        );
        assert!(tracker.can_miss_spikes());
    }

    #[test]
    fn a_counter_that_holds_only_heap_misses_no_spike() {
        assert!(!track(false, &[[1, 0, 1, 1], [1, 0, 400, 400]]).can_miss_spikes());
    }
}
