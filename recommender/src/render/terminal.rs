//! Writing to stdout and stderr, so that a user's text stays text.

use std::{
    fmt::Display,
    io::{self, Write},
};

use super::colour;

/// Writes text that may hold a user's own to stdout.
pub(crate) fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(defused(text).as_bytes())
}

pub(crate) fn print_in_colour(text: &str) -> io::Result<()> {
    if colour::is_wanted() {
        io::stdout().write_all(colour::painted(&defused(text)).as_bytes())
    } else {
        print(text)
    }
}

/// Writes a line that is no result to stderr.
pub(crate) fn say(message: impl Display) {
    let _ = io::stderr().write_all(defused(&format!("recommend: {message}\n")).as_bytes());
}

/// Escapes what a terminal would obey. Tabs and line ends stay, so that a diff still applies.
pub(super) fn defused(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        let is_layout = matches!(
            (c, characters.peek()),
            ('\n' | '\t', _) | ('\r', Some('\n'))
        );
        if c.is_control() && !is_layout {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
