//! This module recognises placeholders, which another tool fills in before the file is used.

use std::{borrow::Cow, sync::LazyLock};

use regex_lite::{Captures, Regex};

/// This pattern matches `${name}` and `{{ name }}`. A match never holds an unpaired quote, so it
/// cannot start inside a string and end outside it.
static BRACED_PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let inside = r#"(?:[^{}"\n]|"[\w ./-]*")*"#;
    Regex::new(&format!(r"\$\{{{inside}\}}|\{{\{{{inside}\}}\}}")).expect("the pattern is valid")
});

/// Replaces the braces of placeholders with parentheses, because braces are syntax in JSON and in
/// YAML's flow style. The length stays the same, so positions in the result hold for `source` too.
pub(super) fn mask(source: &str) -> Cow<'_, str> {
    BRACED_PLACEHOLDER.replace_all(source, |found: &Captures<'_>| {
        found[0].replace('{', "(").replace('}', ")")
    })
}

/// Returns whether `text`, which has been through [`mask`], appears to hold a placeholder.
pub(super) fn occurs_in(text: &str) -> bool {
    text.contains(['$', '{', '<']) || text.contains("((") || text.starts_with(['%', '@'])
}

/// Returns the number of the first line with a template statement, such as `{% if x %}` or
/// `%{ if x }`. The structure of such a file depends on its variables, so it cannot be edited.
pub(super) fn first_statement_line(source: &str) -> Option<usize> {
    const OPENERS: [&str; 5] = ["{%", "%{ ", "%{~", "%{if", "%{for"];
    let is_statement = |line: &str| OPENERS.iter().any(|opener| line.contains(opener));
    source.lines().position(is_statement).map(|index| index + 1)
}
