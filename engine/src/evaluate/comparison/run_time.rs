//! The test of whether tasks take longer after a change than before it.
//!
//! The test works on the logarithms of run times, less the part that input size explains. Tasks of
//! one job share their data and their hosts, so each job counts as one observation.
//! Successive jobs count for less if they resemble each other.

use std::collections::BTreeMap;

use jiff::Timestamp;
use snugfit_proto::{Bytes, Profile};

use super::run::Run;

/// Only this many of the newest jobs before a change are compared, because workloads drift.
const JOBS_BEFORE: usize = 30;
/// This many seconds are added to every run time, so that the jitter of starting a very short task
/// does not look like a slow-down.
const JITTER_SECONDS: f64 = 1.0;
/// Jobs are assumed to differ by this standard deviation of log run time until they show their own.
const PRIOR_DEVIATION: f64 = 0.15;
/// The assumed deviation weighs as much as this many jobs.
const PRIOR_JOBS: f64 = 2.0;
/// The assumed effect of input size weighs as much as this sum of squares of log input sizes.
const PRIOR_INPUT_SPREAD: f64 = 0.1;
/// This quantile of the standard normal distribution gives a one-sided confidence of 99%.
const NORMAL_QUANTILE: f64 = 2.326;

/// How many times as long a task with the same input takes after the change.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeRatio {
    pub(super) estimate: f64,
    /// The lower end of the ratio's one-sided confidence interval.
    pub(super) lower_bound: f64,
}

impl TimeRatio {
    /// Compares the runs that went well. Returns `None` if one side has none.
    pub(super) fn new(before: &[Run<'_>], after: &[Run<'_>]) -> Option<Self> {
        let group = |size: Option<SizeOfWork>| {
            let mut before = by_job(before, size);
            before.drain(..before.len().saturating_sub(JOBS_BEFORE));
            let after = by_job(after, size);
            (!before.is_empty() && !after.is_empty()).then_some((before, after))
        };
        let is_recorded = |size| is_mostly_known(before, size) && is_mostly_known(after, size);
        let (before, after) = if is_recorded(input_size) {
            group(Some(input_size))?
        } else if is_recorded(peak_memory)
            && let Some((before, after)) = group(Some(peak_memory))
            && centre(&after).input > centre(&before).input
        {
            // A cut can lower a peak but not raise it, so only a rise stands in for a larger input.
            (before, after)
        } else {
            group(None)?
        };

        let input_shift = centre(&after).input - centre(&before).input;
        let (slope, input_spread) = input_slope([&before, &after], input_shift);
        let before = Scatter::new(&before, slope);
        let after = Scatter::new(&after, slope);

        // A few jobs cannot show how much jobs differ. Tasks that differ within a job suggest that
        // jobs differ as much, so their variance is part of the assumption.
        let jobs = before.jobs + after.jobs;
        let task_freedom = (before.tasks + after.tasks - jobs).max(1.0);
        let task_variance = (before.within_jobs + after.within_jobs) / task_freedom;
        let prior_variance = PRIOR_DEVIATION.powi(2) + task_variance;
        let freedom = jobs - 2.0 + PRIOR_JOBS;
        let job_variance =
            (before.between_jobs + after.between_jobs + PRIOR_JOBS * prior_variance) / freedom;

        // A workload that drifts, or that works through one data set after another, has fewer
        // independent jobs than it has jobs. This is the correction for an AR(1) process.
        let correlation =
            (before.lagged_products + after.lagged_products) / (job_variance * freedom);
        let correlation = correlation.max(0.0);
        let independent_share = (1.0 - correlation) / (1.0 + correlation);
        let jobs_before = (before.jobs * independent_share).max(1.0);
        let jobs_after = (after.jobs * independent_share).max(1.0);

        let leverage = 1.0 / jobs_before + 1.0 / jobs_after + input_shift.powi(2) / input_spread;
        let quantile = t_quantile(jobs_before + jobs_after - 2.0 + PRIOR_JOBS);
        let margin = quantile * (job_variance * leverage).sqrt();
        let difference = after.mean - before.mean;
        Some(Self {
            estimate: difference.exp(),
            lower_bound: (difference - margin).exp(),
        })
    }
}

/// The logarithms of one task's run time and input size. If inputs are not used, every task has
/// the same input.
#[derive(Clone, Copy)]
struct Point {
    time: f64,
    input: f64,
}

type Job = Vec<Point>;

/// A function that returns a measure of how much work a run had, if the run recorded it.
type SizeOfWork = fn(&Profile) -> Option<Bytes>;

fn peak_memory(run: &Profile) -> Option<Bytes> {
    run.memory.peak.filter(|&size| size > Bytes(0))
}

fn input_size(run: &Profile) -> Option<Bytes> {
    run.input.filter(|&size| size > Bytes(0))
}

fn is_mostly_known(runs: &[Run<'_>], size: SizeOfWork) -> bool {
    let good = || runs.iter().filter(|run| run.went_well());
    let with_input = good().filter(|run| size(run.profile).is_some());
    with_input.count() * 2 > good().count()
}

/// Groups the runs that went well into jobs, oldest first. A run with no job id joins the previous
/// run's job if it started while that job's first run was under way.
fn by_job(runs: &[Run<'_>], size: Option<SizeOfWork>) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let mut index_of_job = BTreeMap::new();
    let mut wave: Option<(usize, &Profile)> = None;
    for run in runs.iter().filter(|run| run.went_well()) {
        let profile = run.profile;
        let input = match size.map(|size| size(profile)) {
            None => 0.0,
            Some(Some(size)) => (size.0 as f64).ln(),
            Some(None) => continue,
        };
        let index = match (run.job(), wave) {
            (Some(job), _) => *index_of_job.entry(job).or_insert(jobs.len()),
            (None, Some((index, first))) if started_together(first, profile) => index,
            (None, _) => {
                wave = Some((jobs.len(), profile));
                jobs.len()
            }
        };
        if index == jobs.len() {
            jobs.push(Vec::new());
        }
        let time = (f64::from(profile.duration) + JITTER_SECONDS).ln();
        jobs[index].push(Point { time, input });
    }
    jobs
}

fn started_together(first: &Profile, later: &Profile) -> bool {
    // A run without a date is stored as starting at the Unix epoch.
    let delay = later.started_at.duration_since(first.started_at);
    first.started_at != Timestamp::UNIX_EPOCH && delay.as_secs_f64() < f64::from(first.duration)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// Returns the mean of the jobs' means.
fn centre(jobs: &[Job]) -> Point {
    let over_jobs =
        |value: fn(&Point) -> f64| mean(jobs.iter().map(|job| mean(job.iter().map(value))));
    Point {
        time: over_jobs(|point| point.time),
        input: over_jobs(|point| point.input),
    }
}

/// Returns the slope of log run time against log input size within each side, and the sum of
/// squares of the inputs that it rests on.
///
/// If inputs hardly vary within a side, the slope falls back on the assumption that blames the
/// change least: larger inputs take proportionally longer, and smaller ones take no less time.
fn input_slope(sides: [&[Job]; 2], input_shift: f64) -> (f64, f64) {
    let assumed_slope = if input_shift > 0.0 { 1.0 } else { 0.0 };
    let mut spread = PRIOR_INPUT_SPREAD;
    let mut covariation = PRIOR_INPUT_SPREAD * assumed_slope;
    for jobs in sides {
        let centre = centre(jobs);
        for job in jobs {
            let weight = 1.0 / job.len() as f64;
            for point in job {
                let input = point.input - centre.input;
                spread += weight * input * input;
                covariation += weight * input * (point.time - centre.time);
            }
        }
    }
    ((covariation / spread).max(0.0), spread)
}

/// The mean and the sums of squares of one side's log run times, adjusted for input size.
struct Scatter {
    jobs: f64,
    tasks: f64,
    mean: f64,
    between_jobs: f64,
    within_jobs: f64,
    /// The sum of the products of successive jobs' deviations from the mean.
    lagged_products: f64,
}

impl Scatter {
    fn new(jobs: &[Job], slope: f64) -> Self {
        let adjusted = |point: &Point| point.time - slope * point.input;
        let mut scatter = Self {
            jobs: jobs.len() as f64,
            tasks: 0.0,
            mean: adjusted(&centre(jobs)),
            between_jobs: 0.0,
            within_jobs: 0.0,
            lagged_products: 0.0,
        };
        let mut previous_deviation = 0.0;
        for job in jobs {
            let job_mean = mean(job.iter().map(adjusted));
            scatter.tasks += job.len() as f64;
            let deviation = job_mean - scatter.mean;
            scatter.between_jobs += deviation.powi(2);
            scatter.lagged_products += deviation * previous_deviation;
            previous_deviation = deviation;
            for point in job {
                scatter.within_jobs += (adjusted(point) - job_mean).powi(2);
            }
        }
        scatter
    }
}

/// Approximates the quantile of Student's t distribution by its Cornish-Fisher expansion.
fn t_quantile(freedom: f64) -> f64 {
    let z = NORMAL_QUANTILE;
    z + (z.powi(3) + z) / (4.0 * freedom)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * freedom.powi(2))
}
