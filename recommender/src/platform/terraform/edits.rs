//! Turns the edits of a resource's values into edits of the literals that decide those values.

use std::collections::BTreeMap;

use super::{
    Expansion,
    configuration::Resource,
    notation::{Addition, NameExpression, Writer},
    sharing::refuse_if_ignored,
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
            refuse_if_ignored(resource, edit)?;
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
            let name = self.name_as_expression(resource, span, &group)?;
            let mut replacement = self.replacement(origin, &group, name);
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

    /// Returns the expression to write in place of the job's name, if an edit of `literal` writes that
    /// name and it may differ between deployments. As a literal it would pool all their runs.
    fn name_as_expression(
        &self,
        resource: &Resource,
        literal: Span,
        group: &[(&Edit, Target<'_>)],
    ) -> Result<Option<NameExpression<'_>>, String> {
        let name = &resource.declared.name;
        let text = name.partial_text();
        let may_vary = name.why_unknown().is_some() || self.is_named_by_variables(resource);
        let is_written = group
            .iter()
            .any(|(edit, _)| edit.to == Content::Text(text.clone()));
        let Some(site) = name.site.filter(|_| may_vary && is_written) else {
            return Ok(None);
        };
        let source = &self.sources.get(site.file).text()[site.range()];
        if !resource.span.contains(literal) || !resource.span.contains(site) {
            return Err(format!(
                "the workload's name has to follow {source}, which cannot be written at {}; --workload gives a fixed name",
                self.sources.describe(literal)
            ));
        }
        Ok(Some(NameExpression { text, source }))
    }

    /// Returns the one change to a literal that makes all the edits which concern it.
    fn replacement(
        &self,
        origin: &Origin,
        group: &[(&Edit, Target<'_>)],
        name: Option<NameExpression<'_>>,
    ) -> Option<Replacement> {
        let source = self.sources.get(origin.span.file).text();
        let writer = Writer {
            source,
            origin,
            name,
        };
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
