//! This module turns a change into edits of a script's directives.

use snugfit_engine::request::Change;

use super::{
    directives::NewDirective,
    script::Script,
    site::{DirectiveTarget, Resolution},
};
use crate::{
    document::{Edit, lines},
    platform::Rewrite,
};

/// The reason why a script has to be edited by hand.
#[derive(Debug, thiserror::Error)]
pub(super) enum RewriteError {
    #[error("{reason}")]
    CannotAddDirective { reason: String },
    #[error("the edits would not take effect. By hand, {}", steps.join(", "))]
    NoEffect { steps: Vec<String> },
}

/// A value as it is to be written, and the option that gets it.
pub(super) struct NewValue<'a> {
    pub(super) target: &'a DirectiveTarget,
    pub(super) text: String,
}

/// Returns the edits that make `change`.
pub(super) fn rewrite(
    script: &Script,
    resolution: &Resolution,
    change: &Change,
) -> Result<Rewrite, RewriteError> {
    set_values(script, &new_values(script, resolution, change))
}

/// Returns the edits that give options their new values.
pub(super) fn set_values(
    script: &Script,
    new_values: &[NewValue<'_>],
) -> Result<Rewrite, RewriteError> {
    let mut edits = Vec::new();
    let mut placeholder_line = None;
    for NewValue { target, text } in new_values {
        let name = &target.name;
        match (script.directives.get(name), &target.if_missing) {
            (Some(old), _) => {
                if old.is_placeholder() {
                    placeholder_line.get_or_insert(old.line);
                }
                edits.push(script.replace_value(name, old, text.clone()));
            }
            (None, NewDirective::StartsWith(start)) => {
                edits.push(script.add_directive(name, format!("{start}{text}")));
            }
            (None, NewDirective::Impossible { reason }) => {
                let reason = reason.clone();
                return Err(RewriteError::CannotAddDirective { reason });
            }
        }
    }
    if !sets_exactly(script, &edits, new_values) {
        let steps = edits.iter().map(Edit::to_string).collect();
        return Err(RewriteError::NoEffect { steps });
    }
    Ok(Rewrite::in_file(script.file, edits).blocked_by_placeholder(placeholder_line))
}

fn new_values<'a>(
    script: &Script,
    resolution: &'a Resolution,
    change: &Change,
) -> Vec<NewValue<'a>> {
    let mut values = Vec::new();
    if let Some(slots) = change.slots {
        // The directive gives the slots of one task, and the step is the job's number of tasks.
        let per_task = slots / resolution.request.slots.step;
        values.push(NewValue {
            target: &resolution.slots_target,
            text: per_task.to_string(),
        });
    }
    for (target, size) in resolution.memory_targets.iter().zip(&change.field_values) {
        let Some(size) = *size else {
            continue;
        };
        let old_unit = match script.directives.get(&target.name) {
            Some(old) => old
                .text
                .trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'),
            None => "M",
        };
        let text = script.dialect.format_size(size, old_unit);
        values.push(NewValue { target, text });
    }
    values
}

/// Reads the edited script as the scheduler would, and returns whether it has the new values and is
/// otherwise unchanged.
fn sets_exactly(script: &Script, edits: &[Edit], new_values: &[NewValue<'_>]) -> bool {
    let Ok(edited) = lines::with_edits(script.text(), edits) else {
        return false;
    };
    let mut expected = script.directives.texts();
    for value in new_values {
        expected.insert(&value.target.name, &value.text);
    }
    script.dialect.read_directives(&edited).texts() == expected
}
