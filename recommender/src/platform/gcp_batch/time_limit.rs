//! This module reads and writes a task's time limit, which is either `3600s` or `{seconds: 3600}`.

use snugfit_engine::{
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Millis;

use crate::platform::{FileId, Rewrite, edit_target::EditTarget, field::Field};

/// Batch ends every job after this time.
pub(super) const LONGEST: Millis = Millis(14 * 24 * 3_600_000);

pub(super) struct TimeLimit {
    pub(super) setting: Setting<Millis>,
    target: EditTarget,
    is_in_seconds_field: bool,
    /// The limit of each runnable that has its own.
    pub(super) runnable_limits: Vec<Setting<Millis>>,
}

impl TimeLimit {
    pub(super) fn parse(task_spec: &Field<'_>) -> Self {
        let duration = task_spec.peek("maxRunDuration");
        let seconds = duration.peek("seconds");
        let runnables = task_spec.peek("runnables").items();
        Self {
            setting: read(&duration),
            is_in_seconds_field: seconds.is_set(),
            target: if seconds.is_set() { seconds } else { duration }.edit_target(),
            runnable_limits: runnables
                .iter()
                .map(|runnable| read(&runnable.peek("timeout")))
                .collect(),
        }
    }

    pub(super) fn rewrite(&self, file: FileId, limit: Millis) -> Rewrite {
        let seconds = limit.0.div_ceil(1000);
        let edit = if self.is_in_seconds_field {
            self.target.number(seconds)
        } else {
            self.target.text(&format!("{seconds}s"))
        };
        let mut rewrite = Rewrite::in_file(file, [edit]);
        // The new limit would make no difference to a runnable that its own limit ends first.
        let old = self.setting.get().unwrap_or(limit);
        let is_in_the_way =
            |own: &&Setting<Millis>| own.get().is_some_and(|own| own < limit && own >= old);
        if let Some(own) = self.runnable_limits.iter().find(is_in_the_way) {
            let message = format!(
                "this runnable's own timeout has to be raised to {seconds}s too, so nothing is edited"
            );
            rewrite.obstacle = Some(Finding::new(Code::TimeLimit, message).at(own.line));
        }
        rewrite.blocked_by_placeholder(self.setting.placeholder_line())
    }
}

fn read(duration: &Field<'_>) -> Setting<Millis> {
    let seconds = duration.peek("seconds");
    let field = if seconds.is_set() { &seconds } else { duration };
    let number = field
        .literal()
        .map(|text| text.trim_end_matches('s').parse::<f64>());
    let value = match number {
        Some(Ok(seconds)) if seconds > 0.0 => Value::Written(seconds.into()),
        Some(Ok(_)) => Value::Unset,
        _ if field.is_set() => Value::Placeholder,
        _ => Value::Unset,
    };
    Setting {
        value,
        line: field.line,
    }
}
