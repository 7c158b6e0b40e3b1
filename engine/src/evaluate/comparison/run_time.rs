//! The test of whether tasks take longer after a change than before it.
//!
//! The test works on the logarithms of run times, less the part that input size explains. Tasks of
//! one job share their data and their hosts, so each job counts as one observation.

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
        let uses_input = mostly_have_inputs(before) && mostly_have_inputs(after);
        let mut before = by_job(before, uses_input);
        before.drain(..before.len().saturating_sub(JOBS_BEFORE));
        let after = by_job(after, uses_input);
        if before.is_empty() || after.is_empty() {
            return None;
        }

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

        let leverage = 1.0 / before.jobs + 1.0 / after.jobs + input_shift.powi(2) / input_spread;
        let margin = t_quantile(freedom) * (job_variance * leverage).sqrt();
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

fn input_size(run: &Profile) -> Option<Bytes> {
    run.input.filter(|&size| size > Bytes(0))
}

fn mostly_have_inputs(runs: &[Run<'_>]) -> bool {
    let good = || runs.iter().filter(|run| run.went_well());
    let with_input = good().filter(|run| input_size(run.profile).is_some());
    with_input.count() * 2 > good().count()
}

/// Groups the runs that went well into jobs, oldest first. A run with no job id joins the previous
/// run's job if it started while that job's first run was under way.
fn by_job(runs: &[Run<'_>], uses_input: bool) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let mut index_of_job = BTreeMap::new();
    let mut wave: Option<(usize, &Profile)> = None;
    for run in runs.iter().filter(|run| run.went_well()) {
        let profile = run.profile;
        let input = match input_size(profile) {
            _ if !uses_input => 0.0,
            Some(size) => (size.0 as f64).ln(),
            None => continue,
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
        };
        for job in jobs {
            let job_mean = mean(job.iter().map(adjusted));
            scatter.tasks += job.len() as f64;
            scatter.between_jobs += (job_mean - scatter.mean).powi(2);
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
