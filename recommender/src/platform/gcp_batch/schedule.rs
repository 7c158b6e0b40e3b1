//! This module reads how many tasks a job has, how many run at once, and how long each may run.

use snugfit_engine::{
    finding::{Code, Finding},
    placement::Concurrency,
    resource::{Setting, Value},
};

use crate::{document::Problem, platform::field::Field};

const MAX_TASKS_AT_ONCE: u32 = 5000;

/// The settings that decide how many of a job's tasks run at the same time.
pub(super) struct Schedule {
    task_count: Setting<u32>,
    parallelism: Setting<u32>,
    /// Whether `schedulingPolicy` is `IN_ORDER`, which runs one task at a time.
    is_in_order: bool,
}

impl Schedule {
    pub(super) fn parse(group: &Field<'_>) -> Result<Self, Problem> {
        Ok(Self {
            task_count: task_count(group)?,
            parallelism: group.at("parallelism")?.count()?,
            is_in_order: is_in_order(group)?,
        })
    }

    pub(super) fn concurrency(&self) -> Concurrency {
        let at_once = if self.is_in_order {
            1
        } else if let Some(limit) = self.known_limit() {
            limit.min(MAX_TASKS_AT_ONCE)
        } else {
            return Concurrency::Unknown;
        };
        let total = self.task_count.get().unwrap_or(at_once);
        Concurrency::Waves { at_once, total }
    }

    /// Returns a finding that states what was assumed, if a placeholder hides the concurrency.
    pub(super) fn assumption(&self) -> Option<Finding> {
        if self.is_in_order {
            return None;
        }
        let count_line = self.task_count.placeholder_line();
        let line = count_line.or(self.parallelism.placeholder_line())?;
        let assumed = match self.known_limit() {
            Some(limit) => format!("{limit} at once"),
            None => "enough tasks to fill each machine".into(),
        };
        let message = format!("the number of tasks is a placeholder; assuming {assumed}");
        let finding = Finding::new(Code::TaskCountAssumed, message).at(line);
        Some(finding.fix("check the file once it is filled in"))
    }

    /// Returns the smaller of the task count and the parallelism, as far as they are known.
    fn known_limit(&self) -> Option<u32> {
        match (self.task_count.get(), self.parallelism.get()) {
            (Some(count), Some(parallelism)) => Some(count.min(parallelism)),
            (count, parallelism) => count.or(parallelism),
        }
    }
}

pub(super) fn is_in_order(group: &Field<'_>) -> Result<bool, Problem> {
    Ok(group.at("schedulingPolicy")?.text() == Some("IN_ORDER"))
}

/// Returns the number of tasks in the job. If the job lists `taskEnvironments`, it has one task for
/// each of them, whatever `taskCount` says.
pub(super) fn task_count(group: &Field<'_>) -> Result<Setting<u32>, Problem> {
    let environments = group.at("taskEnvironments")?;
    let value = match environments.items().len() {
        _ if environments.is_placeholder() => Value::Placeholder,
        0 => return Ok(group.at("taskCount")?.count()?.or_default(1)),
        count => Value::Written(count as u32),
    };
    Ok(Setting {
        value,
        line: environments.line,
    })
}
