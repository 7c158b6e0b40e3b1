//! This module finds a key in a mapping, in the spellings that the file's platform accepts.

use crate::document::{Node, Problem};

/// How a file spells its keys. The code always asks for a key in camelCase.
#[derive(Clone, Copy)]
pub(crate) enum Dialect<'a> {
    /// A key is spelt exactly as it is asked for.
    Exact,
    /// A key is in camelCase or in snake_case. A new key follows the style of the nearest existing
    /// keys, and `snake_case` tells the style of the keys further out.
    Gcloud { snake_case: bool },
    /// A key starts with a capital. A reference to one of the template's `parameters` stands for
    /// that parameter's default.
    CloudFormation { parameters: Option<&'a Node> },
}

/// The result of looking for a key in a mapping.
pub(super) struct Lookup<'a> {
    /// The key as the file spells it or, if the file lacks the key, as it should be added.
    pub(super) key: String,
    pub(super) value: Option<&'a Node>,
    /// The dialect of the keys inside the value.
    pub(super) dialect: Dialect<'a>,
}

impl<'a> Dialect<'a> {
    /// Looks for the key `camel` in `mapping`. It is an error if the mapping has the key in a
    /// spelling that the platform does not accept, or in two spellings.
    pub(super) fn look_up(
        self,
        mapping: Option<&'a Node>,
        camel: &str,
    ) -> Result<Lookup<'a>, Problem> {
        let usual = match self {
            Self::Exact | Self::Gcloud { .. } => camel.to_owned(),
            Self::CloudFormation { .. } => camel[..1].to_uppercase() + &camel[1..],
        };
        let alternative = match self {
            Self::Gcloud { .. } => to_snake_case(camel),
            Self::Exact | Self::CloudFormation { .. } => usual.clone(),
        };

        let mut names = Vec::new();
        let mut found: Option<(&str, &Node)> = None;
        for (key, value) in mapping.map(Node::entries).unwrap_or_default() {
            let Some(name) = key.text() else {
                continue;
            };
            names.push(name);
            if !is_spelling_of(camel, name) {
                continue;
            }
            if name != usual && name != alternative {
                let message = format!("{name} is not a known key; write {usual}");
                return Err(Problem::at(key.line, message));
            }
            match found {
                None => found = Some((name, value)),
                Some((found_name, _)) if found_name == name => {}
                Some(_) => {
                    let message = format!("both {usual} and {alternative} are set; keep one");
                    return Err(Problem::at(key.line, message));
                }
            }
        }

        let value = found.map(|(_, value)| value);
        let Self::Gcloud { snake_case } = self else {
            return Ok(Lookup {
                key: usual,
                value,
                dialect: self,
            });
        };
        let has_snake_case = names.iter().any(|name| name.contains('_'));
        let has_camel_case = names.iter().any(|name| name.contains(char::is_uppercase));
        let prefers_snake_case = !has_camel_case && (has_snake_case || snake_case);
        let key = match found {
            Some((name, _)) => name.to_owned(),
            None if prefers_snake_case => alternative,
            None => usual,
        };
        let dialect = Self::Gcloud {
            snake_case: prefers_snake_case || key.contains('_'),
        };
        Ok(Lookup {
            key,
            value,
            dialect,
        })
    }
}

/// Returns whether `name` is the key `camel`, apart from letter case, underscores and hyphens.
pub(crate) fn is_spelling_of(camel: &str, name: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = char> {
        key.chars()
            .filter(|c| !matches!(c, '_' | '-'))
            .map(|c| c.to_ascii_lowercase())
    }
    letters(camel).eq(letters(name))
}

pub(crate) fn to_snake_case(camel: &str) -> String {
    let mut snake = String::new();
    for character in camel.chars() {
        if character.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(character.to_ascii_lowercase());
    }
    snake
}
