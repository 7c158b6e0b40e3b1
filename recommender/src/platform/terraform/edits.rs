//! Turns the edits of a resource's values into edits of the literals that decide those values.

use std::collections::BTreeMap;

use super::{
    Expansion,
    configuration::Resource,
    notation::{Addition, Writer},
    sources::is_variable_file,
    value::{Kind, Origin, Span, Value},
};
use crate::{
    document::{Action, Content, Edit, Replacement, Splice, Step, replace_last_words},
    platform::FileId,
};

/// The deepest value that exists on an edit's path, and the steps below it that do not.
struct Target<'a> {
    value: &'a Value,
    missing: &'a [Step],
    /// The nearest expression on the path, which is where a user would make the edit.
    site: Span,
}

impl<'a> Target<'a> {
    fn find(resource: &'a Resource, edit: &'a Edit) -> Self {
        let mut target = Self {
            value: &resource.declared.value,
            missing: edit.path.steps(),
            site: resource.span,
        };
        while let [step, rest @ ..] = target.missing {
            let child = match step {
                Step::Key(key) => target.value.entry(key),
                Step::Index(index) => target.value.items().and_then(|items| items.get(*index)),
            };
            let Some(value) = child else { break };
            target = Self {
                value,
                missing: rest,
                site: value.site.unwrap_or(target.site),
            };
        }
        target
    }
}

impl Expansion {
    /// Returns the edits of the real files. The error is a clause that says why there are none.
    pub(super) fn translate(
        &self,
        resource: &Resource,
        edits: &[&Edit],
    ) -> Result<Vec<(FileId, Edit)>, String> {
        let mut by_literal = BTreeMap::<Span, (&Origin, Vec<(&Edit, Target<'_>)>)>::new();
        for &edit in edits {
            let target = Target::find(resource, edit);
            let place = self.sources.describe(target.site);
            if let Some(reason) = target.value.why_unknown() {
                return Err(format!("the value at {place} is not known, since {reason}"));
            }
            let Some(origin) = target.value.origin.as_deref() else {
                return Err(format!(
                    "the value at {place} is computed, or comes from outside these files"
                ));
            };
            by_literal
                .entry(origin.span)
                .or_insert((origin, Vec::new()))
                .1
                .push((edit, target));
        }

        let mut translated = Vec::new();
        for (span, (origin, group)) in by_literal {
            let mut replacement = self.replacement(origin, &group);
            if replacement.is_none() {
                return Err(format!(
                    "the text at {} cannot be edited in that way",
                    self.sources.describe(span)
                ));
            }
            // Several edits may each set a place of their own that has this literal as its value.
            let places = group
                .iter()
                .filter(|(edit, it)| edit.action == Action::Set && it.missing.is_empty());
            self.refuse_if_shared(resource, span, places.count().max(1))?;
            for (edit, _) in group {
                let splice = Splice {
                    resource: resource.declared.address.clone(),
                    replacement: replacement.take(),
                };
                translated.push((
                    span.file,
                    Edit {
                        splice: Some(splice),
                        ..edit.clone()
                    },
                ));
            }
        }
        Ok(translated)
    }

    /// Returns the one change to a literal that makes all the edits which concern it.
    fn replacement(&self, origin: &Origin, group: &[(&Edit, Target<'_>)]) -> Option<Replacement> {
        let source = self.sources.get(origin.span.file).text();
        let writer = Writer { source, origin };
        let (first, Target { value, .. }) = group.first()?;
        let mut addition = Addition::default();
        for (edit, target) in group {
            let is_alone = group.len() == 1 && target.missing.is_empty() && value.items().is_some();
            match &edit.action {
                Action::Set if !target.missing.is_empty() || edit.to == first.to => {
                    addition.insert(target.missing, &edit.to)
                }
                Action::Include if is_alone => addition.insert(&[Step::Index(0)], &edit.to),
                Action::KeepOnly(item) if is_alone => return writer.keep_only(item),
                Action::Prepend(items) if is_alone => return writer.prepend(items),
                Action::ReplaceWords { .. } => {
                    return Some(writer.replace(&with_words_replaced(value, group)?));
                }
                _ => return None,
            }
        }
        let step = group[0].1.missing.first();
        match (&value.kind, step) {
            (Kind::Object(_), Some(Step::Key(_))) | (Kind::List(_), Some(Step::Index(_))) => {
                writer.append(&addition)
            }
            (Kind::List(_), None) if first.action == Action::Include => writer.append(&addition),
            (Kind::Null, _) | (Kind::Text(_) | Kind::Number(_), None) => {
                Some(writer.replace(&addition))
            }
            _ => None,
        }
    }

    fn refuse_if_shared(
        &self,
        resource: &Resource,
        literal: Span,
        intended: usize,
    ) -> Result<(), String> {
        let source = self.sources.get(literal.file);
        let own = &resource.declared.address;
        let configuration = &self.configuration;
        let mut callers = configuration.other_callers.iter();
        let reason = if source.file.is_context {
            "is in a file that was given with --context".into()
        } else if let Some(user) = configuration.uses.other_user(literal, own, intended) {
            if user == own {
                "is used for something else in this job too".into()
            } else {
                format!("is shared with {user}")
            }
        } else if let Some((_, caller)) =
            callers.find(|(folder, _)| source.path.starts_with(folder))
        {
            format!("is in a module that {caller} calls too")
        } else if resource.may_repeat {
            "is shared by an unknown number of instances".into()
        } else {
            return Ok(());
        };
        let what = match self.variable_with_default(literal) {
            Some(variable) => format!("the default of var.{variable}"),
            None => "the value".into(),
        };
        Err(format!(
            "{what} at {} {reason}",
            self.sources.describe(literal)
        ))
    }

    /// Returns the name of the variable within whose default a literal lies.
    pub(super) fn variable_with_default(&self, literal: Span) -> Option<&str> {
        let mut defaults = self.configuration.defaults.iter();
        defaults
            .find(|(default, _)| default.contains(literal))
            .map(|(_, name)| name.as_str())
    }

    pub(super) fn is_named_by_variables(&self, resource: &Resource) -> bool {
        let mut spans = Vec::new();
        resource.declared.name.collect_spans(&mut spans);
        let is_variable = |span: Span| {
            self.variable_with_default(span).is_some()
                || is_variable_file(&self.sources.get(span.file).path)
        };
        spans.into_iter().any(is_variable)
    }

    /// Returns the variable whose default an edit would change.
    pub(super) fn edited_default(&self, resource: &Resource, edit: &Edit) -> Option<&str> {
        self.variable_with_default(Target::find(resource, edit).value.origin.as_ref()?.span)
    }

    /// Describes an edit as a step that the user can follow.
    pub(super) fn describe_edit(&self, resource: &Resource, edit: &Edit) -> String {
        format!(
            "at {}, {edit}",
            self.sources.describe(Target::find(resource, edit).site)
        )
    }
}

fn with_words_replaced(value: &Value, group: &[(&Edit, Target<'_>)]) -> Option<Addition> {
    let mut text = value.known_text()?;
    for (edit, _) in group {
        let Action::ReplaceWords { old } = &edit.action else {
            return None;
        };
        text = replace_last_words(&text, old, &edit.to.to_string())?;
    }
    let mut addition = Addition::default();
    addition.insert(&[], &Content::Text(text));
    Some(addition)
}
