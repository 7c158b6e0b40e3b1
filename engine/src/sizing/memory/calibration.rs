//! The constants of the memory model that were fitted to real traces. They are values and not
//! `const` items, so that the benchmark `calibration` can fit them again on the code that ships.

/// Spreads and scales are differences of natural logarithms, so 0.1 stands for about 10%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// The spread between jobs that is assumed before any has been seen.
    pub default_spread: f64,
    /// The assumed spread counts as much as this many of a workload's own jobs.
    pub prior_jobs: f64,
    /// The assumed spread shrinks to this share if the next input lies among those already seen.
    pub prior_share_with_input: f64,
    /// The tail's scale after one job, as a multiple of the spread.
    pub scale_per_spread: f64,
    /// The scale falls with this power of the number of jobs.
    pub scale_decay: f64,
    /// The scale that remains however well the jobs agree.
    pub least_scale: f64,
    /// A job's chance of a record falls to each of its tasks with this power of their number.
    pub task_exponent: f64,
    /// A failure costs as much as the memory of this many average tasks of the same scope.
    pub failure_in_tasks: f64,
    /// Under `thrifty`, the next task counts as this much of an unseen record.
    pub thrifty_record_weight: f64,
}

impl Calibration {
    pub const FITTED: Self = Self {
        default_spread: 0.59,
        prior_jobs: 5.7,
        prior_share_with_input: 0.22,
        scale_per_spread: 0.41,
        scale_decay: 0.32,
        least_scale: 0.018,
        task_exponent: 0.47,
        failure_in_tasks: 75.0,
        thrifty_record_weight: 0.5,
    };
}
