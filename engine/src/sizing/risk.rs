//! The probability that a request is too small, and the confidence that follows from it.

use std::fmt;

use serde::Serialize;
use snugfit_proto::Bytes;

use super::{Goal, MemoryExplanation, Sizing, outlook::OUTLOOK_JOBS, safe_size::TOLERATED_RISK};
use crate::{resource::Resource, wording::counted};

/// Confidence is high if the job's risk is at most this.
const RISK_FOR_HIGH_CONFIDENCE: f64 = 0.005;
/// With fewer jobs than this, a low risk rests on the model's assumptions and not on the workload.
const JOBS_FOR_HIGH_CONFIDENCE: usize = 3;
/// The traces cannot confirm a smaller probability than this, so none is stated.
const LEAST_STATED_RISK: f64 = 0.0001;
/// A smaller probability than this is not printed as a percentage of its own.
const LEAST_PERCENTAGE: f64 = 0.001;

/// The probability that tasks need more than a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Risk {
    pub of_task: f64,
    /// The probability that any task of the job does. For a job that is larger than the earlier
    /// ones, this takes its further tasks to be independent, and so errs on the high side.
    pub of_job: f64,
    /// The same if those further tasks are as alike as the tasks of one job usually are.
    of_job_if_alike: f64,
}

impl Risk {
    pub fn describe_task(self) -> String {
        format!("{} will need more", odds(self.of_task))
    }

    /// Says in one sentence how likely a task, and a job of this many `tasks`, is to need more than
    /// `size`.
    pub fn summarize(self, size: Bytes, tasks: u32) -> String {
        let mut text = format!("{} than {size}", self.describe_task());
        text[..1].make_ascii_uppercase();
        // A bound that is printed as 100% says nothing.
        if tasks > 1 && self.of_job < 0.995 {
            let most = percent(self.of_job.max(LEAST_PERCENTAGE));
            text += &format!(", and the chance that any task of the job does is at most {most}");
        }
        text + "."
    }
}

/// How far a memory request can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}

impl MemoryExplanation {
    /// Returns the risk of giving `size` to each task of the goal's job.
    pub(crate) fn risk_at(&self, size: Bytes, goal: &Goal) -> Risk {
        let safe_size = &self.safe_size;
        let records_above = safe_size.share_of_records_above(size);
        let (task_record, job_record) = (
            safe_size.task_record_probability,
            safe_size.job_record_probability,
        );
        let usual_tasks_above = (1.0 - task_record) * self.forecast.share_above(size);
        let of_task = task_record * records_above + usual_tasks_above;

        let tasks = f64::from(goal.tasks.max(1));
        let of_usual_job = job_record * records_above;
        let jobs = tasks / safe_size.tasks_per_job;
        let of_jobs_alike = (of_usual_job * jobs.powf(goal.calibration.task_exponent)).min(1.0);
        let of_independent_jobs = 1.0 - (1.0 - of_usual_job).powf(jobs);
        let with_usual_tasks = |by_record: f64| {
            let of_job = 1.0 - (1.0 - by_record) * (1.0 - usual_tasks_above).powf(tasks);
            of_job.max(of_task).max(LEAST_STATED_RISK)
        };
        Risk {
            of_task: of_task.max(LEAST_STATED_RISK),
            of_job: with_usual_tasks(of_jobs_alike.max(of_independent_jobs)),
            of_job_if_alike: with_usual_tasks(of_jobs_alike),
        }
    }
}

impl Sizing {
    /// Returns the risk of a request of `size`, or of the recommended size if none is given. It is
    /// not known if the runs show only a lower bound.
    pub fn risk(&self, size: Option<Bytes>) -> Option<Risk> {
        let estimate = self.estimate(Resource::Memory)?;
        let size = size.or(estimate.recommended.bytes())?;
        let risk = self.memory()?.risk_at(size, &self.goal);
        estimate.may_lower().then_some(risk)
    }

    /// Rates a request of `size`, or of the recommended size if none is given.
    pub fn confidence(&self, size: Option<Bytes>) -> Option<Confidence> {
        let memory = self.memory()?;
        let risk = match self.risk(size) {
            Some(risk) if !memory.is_input_novel => risk.of_job,
            _ => return Some(Confidence::Low),
        };
        Some(if risk > TOLERATED_RISK {
            Confidence::Low
        } else if risk > RISK_FOR_HIGH_CONFIDENCE || memory.jobs < JOBS_FOR_HIGH_CONFIDENCE {
            Confidence::Medium
        } else {
            Confidence::High
        })
    }

    /// Says in plain words how likely tasks are to need more than such a request.
    pub fn describe_risk(&self, size: Option<Bytes>) -> Option<String> {
        let memory = self.memory()?;
        let mut text = format!(
            "{} confidence, from {}",
            self.confidence(size)?,
            counted(memory.complete_runs as u64, "complete run")
        );
        if memory.jobs < memory.complete_runs {
            text += &format!(" of {}", counted(memory.jobs as u64, "job"));
        }
        let Some(risk) = self.risk(size) else {
            return Some(text + "; the true need may be higher");
        };
        text += &format!("; {}", risk.describe_task());
        if let Some(size) = size {
            text += &format!(" than {size}");
        }
        if self.goal.tasks > 1 {
            let tasks = self.goal.tasks;
            let (least, most) = (percent(risk.of_job_if_alike), percent(risk.of_job));
            text += &format!(", and the chance that any of the {tasks} does is {least}");
            if least != most {
                text += &format!(" if they are alike, or up to {most}");
            }
        }
        Some(text)
    }

    /// Says what a few more jobs would allow, if there are few and they would allow clearly less.
    pub fn describe_outlook(&self) -> Option<String> {
        let (memory, outlook) = (self.memory()?, self.outlook?);
        let recommended = self.estimate(Resource::Memory)?.recommended.bytes()?;
        (outlook < recommended.scaled(0.9)).then(|| {
            let more = counted((OUTLOOK_JOBS - memory.jobs) as u64, "more job");
            format!("{more} with the same peak would allow about {outlook}")
        })
    }
}

/// Words a probability as odds, with two significant digits.
fn odds(probability: f64) -> String {
    if probability > 0.5 {
        return "most tasks".into();
    }
    let one_in = probability.recip();
    let unit = 10_f64.powf((one_in.log10().floor() - 1.0).max(0.0));
    let bound = if probability <= LEAST_STATED_RISK {
        "at most"
    } else {
        "about"
    };
    format!("{bound} 1 task in {}", (one_in / unit).round() * unit)
}

fn percent(probability: f64) -> String {
    match probability * 100.0 {
        _ if probability < LEAST_PERCENTAGE => "under 0.1%".into(),
        percent @ ..1.0 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}
