//! Text that some other tool fills in before the file is used.

use std::{borrow::Cow, sync::LazyLock};

use regex_lite::{Captures, Regex};

/// `${name}` and `{{ name }}`. No match holds an unpaired quote, so none reaches out of a string.
static BRACED: LazyLock<Regex> = LazyLock::new(|| {
    let inside = r#"(?:[^{}"\n]|"[\w ./-]*")*"#;
    Regex::new(&format!(r"\$\{{{inside}\}}|\{{\{{{inside}\}}\}}")).expect("the pattern is valid")
});

/// Braces are syntax in JSON and in YAML's flow style, so they become round brackets for the
/// parser. The length stays the same, so positions hold for the real text.
pub(super) fn mask(source: &str) -> Cow<'_, str> {
    BRACED.replace_all(source, |found: &Captures<'_>| {
        found[0].replace('{', "(").replace('}', ")")
    })
}

/// In masked text.
pub(super) fn occurs_in(text: &str) -> bool {
    text.contains(['$', '{', '<']) || text.contains("((") || text.starts_with(['%', '@'])
}

/// The first line with a Jinja or Terraform statement. Such a file has no one structure to edit.
pub(super) fn first_statement_line(source: &str) -> Option<usize> {
    let is_statement = |line: &str| {
        ["{%", "%{ ", "%{~", "%{if", "%{for"]
            .iter()
            .any(|s| line.contains(s))
    };
    source.lines().position(is_statement).map(|index| index + 1)
}
