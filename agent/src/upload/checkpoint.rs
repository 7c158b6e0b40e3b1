//! Decides when a running task is due for a checkpoint. A checkpoint is an interim profile, which
//! is all that remains of the task if its machine dies.

use std::time::Duration;

use snugfit_proto::Bytes;

/// The first checkpoint is due at this age, so that a shorter task is spared the extra write.
const FIRST_AT: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(30);
/// A checkpoint is due early when the peak has grown by this factor.
const GROWTH_FACTOR: f64 = 1.1;
/// Without this minimum, every sample would cause a checkpoint while the memory is climbing.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct CheckpointSchedule {
    last: Option<Checkpoint>,
}

struct Checkpoint {
    number: u32,
    age: Duration,
    peak: Bytes,
}

impl CheckpointSchedule {
    /// Returns the number of the next checkpoint if one is due for a task with this age and peak,
    /// and records that checkpoint as taken.
    pub(crate) fn take_due(&mut self, age: Duration, peak: Bytes) -> Option<u32> {
        let is_due = match &self.last {
            None => age >= FIRST_AT,
            Some(last) => {
                let elapsed = age.saturating_sub(last.age);
                let has_grown = peak > last.peak.scaled(GROWTH_FACTOR);
                elapsed >= MAX_INTERVAL || (elapsed >= MIN_INTERVAL && has_grown)
            }
        };
        is_due.then(|| self.take(age, peak))
    }

    /// Takes a checkpoint early if half the interval has passed, and returns whether it has. Tasks
    /// that do so whenever another task has a checkpoint end up sharing one upload.
    pub(crate) fn take_if_half_due(&mut self, age: Duration, peak: Bytes) -> bool {
        let is_half_due = |last: &Checkpoint| age.saturating_sub(last.age) >= MAX_INTERVAL / 2;
        let is_taken = self.last.as_ref().is_some_and(is_half_due);
        if is_taken {
            self.take(age, peak);
        }
        is_taken
    }

    fn take(&mut self, age: Duration, peak: Bytes) -> u32 {
        let number = self.last.as_ref().map_or(1, |last| last.number + 1);
        self.last = Some(Checkpoint { number, age, peak });
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_is_due_at_the_start_with_growth_and_every_half_minute() {
        let mut schedule = CheckpointSchedule::default();
        let samples = [
            (100, 50),
            (300, 100),
            (900, 200),
            (1400, 110),
            (1500, 111),
            (31_400, 111),
            (31_500, 111),
        ];
        let due = samples
            .map(|(millis, mib)| schedule.take_due(Duration::from_millis(millis), Bytes::mib(mib)));
        assert_eq!(due, [None, Some(1), None, None, Some(2), None, Some(3)]);
    }
}
