//! This module reads and writes the time limit of a job definition or of a submission.

use snugfit_engine::{
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Millis;

use super::{
    effective::EffectiveContainer,
    job::{ComputeKind, Job},
};
use crate::platform::{Rewrite, edit_target::EditTarget, field::Field};

pub(super) const SHORTEST: Millis = Millis(60_000);
const LONGEST_ON_FARGATE: Millis = Millis(14 * 24 * 3_600_000);
const KEYS: &str = "timeout.attemptDurationSeconds";

pub(super) struct TimeLimit {
    setting: Setting<Millis>,
    /// The place of the limit, or `None` if `timeout` holds something other than keys.
    target: Option<EditTarget>,
}

impl TimeLimit {
    pub(super) fn parse(job: &Field<'_>) -> Self {
        let field = job.peek(KEYS);
        let target = job.at(KEYS).ok().map(|field| field.edit_target());
        let value = match field.whole_number() {
            Some(seconds) => Value::Written(Millis::from(seconds as f64)),
            None if field.is_set() || target.is_none() => Value::Placeholder,
            None => Value::Unset,
        };
        let setting = Setting {
            value,
            line: field.line,
        };
        Self { setting, target }
    }
}

impl EffectiveContainer<'_> {
    /// Returns the limit in force. A submission's limit replaces that of its definition.
    pub(super) fn time_limit(&self) -> Setting<Millis> {
        let limit_of = |job: &Job| job.time_limit.as_ref()?.setting.get();
        let own = self.job.time_limit.as_ref().map(|limit| limit.setting);
        let own = own.unwrap_or(Setting::unset(self.memory.line));
        match self.submissions().filter_map(limit_of).min() {
            Some(submitted) => Setting {
                value: Value::Default(submitted),
                ..own
            },
            None => own.or_default(limit_of(self.definition)),
        }
    }

    pub(super) fn longest_time_limit(&self) -> Option<Millis> {
        (self.definition.compute_kind == ComputeKind::Fargate).then_some(LONGEST_ON_FARGATE)
    }

    pub(super) fn rewrite_time_limit(&self, limit: Millis) -> Rewrite {
        let seconds = limit.0.div_ceil(1000);
        let by_hand = |code, reason: &str| {
            let message = format!("{reason}; set {KEYS} to {seconds} there");
            Rewrite {
                edits: Vec::new(),
                obstacle: Some(Finding::new(code, message).at(self.time_limit().line)),
            }
        };
        let sets_limit = |job: &&Job| {
            job.time_limit
                .as_ref()
                .is_some_and(|it| it.setting.get().is_some())
        };
        if let Some(submission) = self.submissions().find(sets_limit) {
            let reason = format!(
                "{} replaces this definition's time limit",
                submission.source.file_name
            );
            return by_hand(Code::TimeLimit, &reason);
        }
        if self.job.source.is_terraform() {
            return by_hand(Code::Terraform, "Terraform owns the job's time limit");
        }
        // The containers share the limit, and a helper may end long before the job does.
        let is_cut = self.time_limit().get().is_none_or(|old| limit < old);
        if is_cut && self.job.containers.len() > 1 && !self.defined.is_essential {
            return Rewrite::default();
        }
        match &self.job.time_limit {
            Some(TimeLimit {
                setting,
                target: Some(target),
            }) => Rewrite::in_file(self.job.source.file, [target.number(seconds)])
                .blocked_by_placeholder(setting.placeholder_line()),
            _ => by_hand(
                Code::TimeLimit,
                "the time limit belongs to the job's definition",
            ),
        }
    }
}
