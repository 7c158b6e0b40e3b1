//! When a running task is due for a checkpoint: a profile that is left if its machine dies.

use std::time::Duration;

use snugfit_proto::Bytes;

/// A task that ends sooner than this is spared the extra write.
const FIRST: Duration = Duration::from_millis(250);
const EVERY: Duration = Duration::from_secs(30);
const GROWTH: f64 = 1.1;
/// While memory climbs, each sample would otherwise make one.
const MIN_SPACING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Cadence {
    /// The task's age and peak at the last one.
    last: Option<(Duration, Bytes)>,
    taken: u32,
}

impl Cadence {
    /// The checkpoint's number, if one is due.
    pub(crate) fn claim(&mut self, age: Duration, peak: Bytes) -> Option<u32> {
        let is_due = self.last.map_or(age >= FIRST, |(then, peak_then)| {
            age >= then + EVERY || (age >= then + MIN_SPACING && peak > peak_then.scaled(GROWTH))
        });
        is_due.then(|| {
            (self.last, self.taken) = (Some((age, peak)), self.taken + 1);
            self.taken
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_is_due_at_the_start_with_growth_and_every_half_minute() {
        let mut cadence = Cadence::default();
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
            .map(|(millis, mib)| cadence.claim(Duration::from_millis(millis), Bytes::mib(mib)));
        assert_eq!(due, [None, Some(1), None, None, Some(2), None, Some(3)]);
    }
}
