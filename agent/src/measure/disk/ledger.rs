//! Divides the growth of a task's file systems between the task and its neighbours.
//!
//! The task cannot have added more than the file systems have grown, unless a neighbour has deleted
//! something. It has added at least the growth that the neighbours' writes do not explain.

use snugfit_proto::Bytes;

/// A doubt that is within this amount and this share of the peak is not reported.
const TOLERANCE: (Bytes, f64) = (Bytes::mib(16), 0.05);

/// The totals since the task was first seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// How far the used space is above its first value, or else how far it is below that.
    pub(super) growth: Bytes,
    pub(super) shrinkage: Bytes,
    /// What the task has written, and what all of the machine's processes have. The latter is `None`
    /// if the former is out of date.
    pub(super) written: Bytes,
    pub(super) written_by_all: Option<Bytes>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// What the task had written before it was found, all of which may still be on the disk.
    head_start: Bytes,
    written: Bytes,
    written_by_others: Bytes,
    growth: Bytes,
    /// The task's space at the latest reading.
    level: Bytes,
    peak: Bytes,
    least_peak: Bytes,
    /// The highest that the task's space can have been between two readings.
    highest_unseen: Bytes,
    most_shrinkage: Bytes,
    most_growth: Bytes,
}

impl Ledger {
    pub(super) fn after_writing(head_start: Bytes) -> Self {
        Self {
            head_start,
            written: head_start,
            level: head_start,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, reading: Reading) {
        let own_writes = reading.written - self.head_start;
        if let Some(by_all) = reading.written_by_all {
            self.written_by_others = by_all - own_writes;
        }
        let unexplained = reading.growth - self.written_by_others;
        let level = match reading.written_by_all {
            Some(_) => self.head_start + unexplained.max(reading.growth.min(own_writes)),
            None => self.level + reading.growth - self.growth,
        };
        self.highest_unseen = self
            .highest_unseen
            .max(self.level + (reading.written - self.written));
        (self.written, self.growth, self.level) = (reading.written, reading.growth, level);
        self.peak = self.peak.max(level);
        self.least_peak = self.least_peak.max(unexplained);
        self.most_shrinkage = self.most_shrinkage.max(reading.shrinkage);
        self.most_growth = self.most_growth.max(reading.growth);
    }

    pub(super) fn peak(&self) -> Bytes {
        self.peak
    }

    /// Returns the least and the most that the true peak can be, where either is clearly another value.
    pub(super) fn bounds(&self) -> (Option<Bytes>, Option<Bytes>) {
        let tolerance = TOLERANCE.0 + self.peak.scaled(TOLERANCE.1);
        let has_neighbours = self.written_by_others.max(self.most_shrinkage) > tolerance;
        // What looks like a neighbour may be working for the task, as a container that it starts does.
        let most = if has_neighbours {
            self.written.max(self.head_start + self.most_growth)
        } else {
            self.highest_unseen
        };
        (
            Some(self.least_peak).filter(|&least| least + tolerance < self.peak),
            Some(most).filter(|&most| most > self.peak + tolerance),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading holds the growth, the task's writes and the machine's writes, in MiB.
    fn judge(readings: &[(u64, u64, u64)]) -> [Option<u64>; 3] {
        let mut ledger = Ledger::default();
        for &(growth, written, by_all) in readings {
            ledger.add(Reading {
                growth: Bytes::mib(growth),
                shrinkage: Bytes(0),
                written: Bytes::mib(written),
                written_by_all: Some(Bytes::mib(by_all)),
            });
        }
        let (least, most) = ledger.bounds();
        [least, Some(ledger.peak()), most].map(|size| size.map(Bytes::whole_mib))
    }

    #[test]
    fn a_task_that_is_alone_gets_all_the_growth_even_without_writing() {
        assert_eq!(judge(&[(500, 0, 0), (0, 0, 0)]), [None, Some(500), None]);
        assert_eq!(
            judge(&[(100, 100, 100), (0, 100, 100), (100, 200, 200)]),
            [None, Some(100), None]
        );
    }

    #[test]
    fn a_neighbours_files_are_left_out_or_make_the_peak_uncertain() {
        assert_eq!(judge(&[(900, 100, 900)]), [None, Some(100), Some(900)]);
        assert_eq!(
            judge(&[(300, 1000, 1200)]),
            [Some(100), Some(300), Some(1000)]
        );
    }

    #[test]
    fn a_file_that_came_and_went_between_two_readings_raises_the_upper_bound() {
        assert_eq!(
            judge(&[(50, 50, 50), (50, 450, 450)]),
            [None, Some(50), Some(450)]
        );
    }
}
