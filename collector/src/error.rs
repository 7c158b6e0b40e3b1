//! Formatting of an error together with its causes.

use std::error::Error;

/// Returns the message of an error followed by the messages of its sources, joined by colons.
pub(crate) fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        text = format!("{text}: {cause}");
        source = cause.source();
    }
    text
}
