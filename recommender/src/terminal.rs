//! Writing to stdout and stderr in such a way that a user's text can never control the terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use clap::builder::styling::AnsiColor;

/// Writes a result to stdout.
pub(crate) fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(escape_controls(text).as_bytes())
}

/// Writes a result to stdout, with colour for its findings and diffs if the terminal wants colour.
pub(crate) fn print_in_colour(text: &str) -> io::Result<()> {
    let coloured: String = escape_controls(text)
        .split_inclusive('\n')
        .map(colour_line)
        .collect();
    anstream::stdout().write_all(coloured.as_bytes())
}

/// Writes a line that is not part of the result to stderr.
pub(crate) fn print_to_stderr(message: impl Display) {
    let line = escape_controls(&format!("recommend: {message}\n"));
    // A failure to write to stderr cannot be reported anywhere.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Escapes the characters that a terminal would obey. Tabs and line ends stay, so that a printed
/// diff can still be applied.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_layout = matches!(
            (character, characters.peek()),
            ('\n' | '\t', _) | ('\r', Some('\n'))
        );
        // These characters reverse the text around them, so that one name could pass for another.
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() && !is_layout) || sets_direction {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Colours the whole of a diff's line, and only the label of a finding.
fn colour_line(line: &str) -> String {
    let whole_line = line.trim_end();
    let label = line.split_once(':').map_or(whole_line, |(label, _)| label);
    let styles = [
        ("error", label, AnsiColor::Red.on_default().bold()),
        ("warning", label, AnsiColor::Yellow.on_default().bold()),
        ("note", label, AnsiColor::Cyan.on_default()),
        ("+", whole_line, AnsiColor::Green.on_default()),
        ("-", whole_line, AnsiColor::Red.on_default()),
    ];
    match styles.iter().find(|(start, ..)| line.starts_with(start)) {
        Some((_, part, style)) => format!("{style}{part}{style:#}{}", &line[part.len()..]),
        None => line.to_owned(),
    }
}
