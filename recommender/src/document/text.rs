//! This module holds the string functions that do not depend on a file's format.

const BOM: &str = "\u{feff}";

/// Splits `text` into its byte order mark, which is empty if there is none, and the rest.
pub(super) fn split_bom(text: &str) -> (&str, &str) {
    match text.strip_prefix(BOM) {
        Some(rest) => (BOM, rest),
        None => ("", text),
    }
}

/// Returns `text` without its byte order mark.
pub(super) fn without_bom(text: &str) -> &str {
    split_bom(text).1
}

/// Returns each line of `text` with its number, counted from one. The lines include neither their
/// line endings nor a byte order mark.
pub(crate) fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(without_bom(text).lines())
}

/// Replaces the last occurrence of `old` in `text` that is not part of a longer word, or returns
/// `None` if there is none. A hyphen counts as part of a word, so `-m` is not found in `--m`.
pub(crate) fn replace_last_words(text: &str, old: &str, new: &str) -> Option<String> {
    let is_word_character = |c: char| c.is_alphanumeric() || c == '-';
    for (start, _) in text.rmatch_indices(old) {
        let before = &text[..start];
        let after = &text[start + old.len()..];
        if !before.ends_with(is_word_character) && !after.starts_with(is_word_character) {
            return Some([before, new, after].concat());
        }
    }
    None
}
