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
        // The containers share the limit, and a helper may end long before the job does.
        let is_cut = self.time_limit().get().is_none_or(|old| limit < old);
        if is_cut && self.job.containers.len() > 1 && !self.defined.is_essential {
            return Rewrite::default();
        }
        let edit = |job: &Job| match &job.time_limit {
            _ if job.source.is_terraform() => {
                by_hand(Code::Terraform, "Terraform owns the job's time limit")
            }
            _ if job.source.is_context => {
                let file = &job.source.file_name;
                by_hand(Code::TimeLimit, &format!("{file} decides the time limit"))
            }
            Some(TimeLimit {
                setting,
                target: Some(target),
            }) => Rewrite::in_file(job.source.file, [target.number(seconds)])
                .blocked_by_placeholder(setting.placeholder_line()),
            _ => by_hand(
                Code::TimeLimit,
                "the time limit belongs to the job's definition",
            ),
        };
        let own_limit = |job: &Job| job.time_limit.as_ref()?.setting.get();
        let overriding = Vec::from_iter(self.submissions().filter(|job| own_limit(job).is_some()));
        if overriding.is_empty() {
            return edit(self.job);
        }
        // A raise must not lower a submission that has a longer limit already.
        let needs_edit = |job: &&Job| is_cut || own_limit(job).is_some_and(|own| own < limit);
        let edits = overriding.into_iter().filter(needs_edit).map(edit);
        edits.fold(Rewrite::default(), Rewrite::and)
    }
}
