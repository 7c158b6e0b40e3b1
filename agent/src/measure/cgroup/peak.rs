//! The peak need between two readings. The kernel's peak counter sees every spike but includes
//! cache, and a sample leaves out cache but misses spikes; this takes the best of both.

use snugfit_proto::Bytes;

use super::counters::Reading;

/// Less cache than this cannot hide a peak that matters.
const NEGLIGIBLE: Bytes = Bytes::mib(4);

pub(super) struct PeakTracker {
    counter_resets: bool,
    previous: Reading,
    /// The most that the need has been shown to be.
    shown: Bytes,
    /// The most that page faults can have made it.
    ceiling: Bytes,
    /// The highest usage that lasting cache does not explain: a brief file, on disk or in tmpfs.
    not_cache: Bytes,
    with_cache: Option<Bytes>,
}

impl PeakTracker {
    pub(super) fn new(first: Reading, counter_resets: bool) -> Self {
        let (shown, ceiling) = (first.need, first.need);
        Self {
            counter_resets,
            previous: first,
            shown,
            ceiling,
            not_cache: shown,
            with_cache: None,
        }
    }

    /// Gives the peak need since the previous reading.
    pub(super) fn add(&mut self, now: Reading) -> Bytes {
        let before = std::mem::replace(&mut self.previous, now);
        // Heap grows only by page faults, so a short-lived temporary file is not taken for heap.
        let reachable = before.need + (now.faulted - before.faulted);
        let less_cache = |peak: Bytes, cache| (peak - cache).min(reachable);

        let peak_is_fresh = self.counter_resets || now.peak > before.peak;
        let fresh_peak = now.peak.filter(|_| peak_is_fresh).unwrap_or_default();
        let shown = now
            .need
            .max(less_cache(fresh_peak, before.cache.max(now.cache)));
        let ceiling = now
            .peak
            .map_or(reachable, |at| less_cache(at, before.cache.min(now.cache)));

        self.shown = self.shown.max(shown);
        self.ceiling = self.ceiling.max(ceiling).max(shown);
        self.not_cache = self.not_cache.max(fresh_peak - before.cache.max(now.cache));
        self.with_cache = self.with_cache.max(now.peak.filter(|_| peak_is_fresh));
        shown
    }

    /// Whether a spike could pass without moving the counter: it may push cache out, or stay
    /// below an older peak that cannot be reset.
    pub(super) fn is_blind(&self) -> bool {
        let Reading { cache, peak, .. } = self.previous;
        let masked = |peak| !self.counter_resets && peak > self.shown + NEGLIGIBLE;
        cache > NEGLIGIBLE || peak.is_none_or(masked)
    }

    pub(super) fn shown(&self) -> Bytes {
        self.shown
    }

    pub(super) fn ceiling(&self) -> Bytes {
        self.ceiling
    }

    pub(super) fn not_cache(&self) -> Bytes {
        self.not_cache
    }

    pub(super) fn with_cache(&self) -> Option<Bytes> {
        self.with_cache
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is need, cache, peak counter and faulted, in MiB.
    fn track(counter_resets: bool, rows: &[[u64; 4]]) -> PeakTracker {
        let mut readings = rows.iter().map(|row| {
            let [need, cache, peak, faulted] = row.map(Bytes::mib);
            Reading {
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
            (tracker.shown(), tracker.ceiling()),
            (Bytes::mib(240), Bytes::mib(240))
        );
    }

    #[test]
    fn a_temporary_file_between_readings_is_not_heap_but_is_noted() {
        let tracker = track(true, &[[40, 0, 40, 40], [40, 0, 140, 40]]);
        assert_eq!(
            (tracker.shown(), tracker.not_cache()),
            (Bytes::mib(40), Bytes::mib(140))
        );
    }

    #[test]
    fn a_spike_below_an_older_peak_raises_only_the_ceiling() {
        let tracker = track(false, &[[1, 0, 400, 1], [1, 0, 400, 241]]);
        assert_eq!(
            (tracker.shown(), tracker.ceiling()),
            (Bytes::mib(1), Bytes::mib(241))
        );
        assert!(tracker.is_blind());
    }

    #[test]
    fn a_counter_that_holds_only_heap_is_not_blind() {
        assert!(!track(false, &[[1, 0, 1, 1], [1, 0, 400, 400]]).is_blind());
    }
}
