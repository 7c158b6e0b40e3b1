//! Colour for findings and diffs, added once the user's own text has been made harmless.

use std::{
    env,
    io::{self, IsTerminal},
};

use clap::builder::styling::{AnsiColor, Style};

pub(super) fn is_wanted() -> bool {
    io::stdout().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub(super) fn painted(text: &str) -> String {
    let starts = [
        ("error", AnsiColor::Red.on_default().bold()),
        ("warning", AnsiColor::Yellow.on_default().bold()),
        ("note", AnsiColor::Cyan.on_default()),
        ("Saves ", Style::new().bold()),
        ("+", AnsiColor::Green.on_default()),
        ("-", AnsiColor::Red.on_default()),
    ];
    let paint = |line: &str| {
        let Some((start, style)) = starts.iter().find(|(start, _)| line.starts_with(start)) else {
            return line.to_owned();
        };
        let end = line
            .find(':')
            .filter(|_| start.len() > 1)
            .unwrap_or(line.trim_end().len());
        format!("{style}{}{style:#}{}", &line[..end], &line[end..])
    };
    text.split_inclusive('\n').map(paint).collect()
}
