//! This module estimates a job's peak from those of its steps, because Slurm has no such figure.

use std::cmp::Reverse;

use jiff::Timestamp;
use snugfit_proto::Bytes;

/// A step of a job for which Slurm recorded a peak.
pub(super) struct Step {
    /// Whether the step lasts as long as the job, as the steps `batch` and `extern` do.
    pub(super) spans_job: bool,
    pub(super) peak: Bytes,
    pub(super) start: Option<Timestamp>,
    pub(super) elapsed_s: f64,
}

/// The memory that the steps of a job can have held at one time.
pub(super) struct CombinedPeak {
    pub(super) size: Bytes,
    /// Whether the overlap of the steps had to be guessed, so that `size` may be too low.
    pub(super) is_guess: bool,
}

/// Combines the peaks of the steps of a job that ran for `job_s` seconds.
pub(super) fn combined_peak(steps: &[Step], job_s: f64) -> CombinedPeak {
    let (spanning, launched): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.spans_job);
    let mut peak = match peak_by_start_times(&launched) {
        Some(size) => CombinedPeak {
            size,
            is_guess: false,
        },
        None => peak_by_durations(launched, job_s),
    };
    peak.size = peak.size + spanning.iter().map(|step| step.peak).sum::<Bytes>();
    peak
}

/// A change in the set of running steps. Within one second, ends sort before starts, so that a step
/// does not overlap the one that it follows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End(Bytes),
    Start(Bytes),
}

/// Returns the largest sum of the peaks of steps that ran at the same time, or `None` if the start
/// of any step is unknown.
fn peak_by_start_times(steps: &[&Step]) -> Option<Bytes> {
    let mut events = Vec::new();
    for step in steps {
        let start = step.start?.as_second();
        let end = start.saturating_add((step.elapsed_s as i64).max(1));
        events.push((start, Event::Start(step.peak)));
        events.push((end, Event::End(step.peak)));
    }
    events.sort();
    let mut held = Bytes(0);
    let mut highest = Bytes(0);
    for (_, event) in events {
        held = match event {
            Event::Start(peak) => held + peak,
            Event::End(peak) => held - peak,
        };
        highest = highest.max(held);
    }
    Some(highest)
}

/// Adds up the largest peaks, for as many steps as must have overlapped to fit into the job's time.
fn peak_by_durations(mut steps: Vec<&Step>, job_s: f64) -> CombinedPeak {
    let total_s: f64 = steps.iter().map(|step| step.elapsed_s).sum();
    let overlapping = (total_s / job_s.max(1.0)).ceil().max(1.0) as usize;
    steps.sort_by_key(|step| Reverse(step.peak));
    CombinedPeak {
        size: steps.iter().take(overlapping).map(|step| step.peak).sum(),
        is_guess: overlapping < steps.len(),
    }
}
