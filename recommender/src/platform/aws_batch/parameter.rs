//! CloudFormation parameters. When a container refers to one, the edit goes into its default.

use crate::{
    document::{Node, Path},
    platform::field::Field,
};

/// A CloudFormation parameter whose default holds a container's memory or vCPUs.
#[derive(Clone)]
pub(super) struct Parameter {
    pub(super) name: String,
    /// The path of the parameter's default in the template.
    pub(super) path: Path,
    pub(super) line: usize,
    /// Whether the template uses the parameter in more than one place.
    is_shared: bool,
    min_value: Option<f64>,
    max_value: Option<f64>,
    allowed_values: Option<Vec<String>>,
}

/// The reason why a parameter's default cannot be changed, worded to follow the parameter's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum ParameterError {
    #[error("is used elsewhere too")]
    Shared,
    #[error("does not allow the new value")]
    ValueNotAllowed,
}

impl Parameter {
    /// Returns the parameter that `field` takes its value from, if there is one.
    pub(super) fn from_field(field: &Field<'_>, template: &Node) -> Option<Self> {
        let name = field.parameter?;
        let declaration = template.get("Parameters")?.get(name)?;
        // The parser presents the substitution `${name}` with round brackets.
        let substitution = format!("$({name})");
        let uses = template.count_where(&|node| {
            node.reference() == Some(name)
                || node.text().is_some_and(|text| text.contains(&substitution))
        });
        let bound = |key| declaration.get(key)?.text()?.parse().ok();
        let allowed_values = declaration.get("AllowedValues").and_then(Node::items);
        Some(Self {
            name: name.into(),
            path: field.path.clone(),
            line: field.line,
            is_shared: uses > 1,
            min_value: bound("MinValue"),
            max_value: bound("MaxValue"),
            allowed_values: allowed_values.map(|items| {
                let texts = items.iter().filter_map(Node::text);
                texts.map(String::from).collect()
            }),
        })
    }

    /// Checks that `value` can become the default without breaking the template.
    pub(super) fn validate_default(&self, value: &str) -> Result<(), ParameterError> {
        if self.is_shared {
            return Err(ParameterError::Shared);
        }
        let is_listed = match &self.allowed_values {
            Some(allowed) => allowed.iter().any(|item| item == value),
            None => true,
        };
        let is_out_of_range = match value.parse::<f64>() {
            Ok(number) => {
                self.min_value.is_some_and(|min| number < min)
                    || self.max_value.is_some_and(|max| number > max)
            }
            Err(_) => self.min_value.is_some(),
        };
        if !is_listed || is_out_of_range {
            return Err(ParameterError::ValueNotAllowed);
        }
        Ok(())
    }
}
