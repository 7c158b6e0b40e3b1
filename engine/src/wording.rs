//! Helpers for the English of messages.

/// Formats a count with its noun, as in "1 run" or "3 runs".
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
