//! This module reads `#$` lines as `qsub` does: they count anywhere in the file, and an option's
//! last value wins.

use snugfit_engine::finding::{Code, Finding, Severity};
use snugfit_proto::{Bytes, grid_engine_size};

use super::{
    resources::{self, memory_resources},
    slot_range::SlotRange,
};
use crate::{
    document::lines::numbered,
    platform::cluster::{Directives, Fault, Quoting, Token, first_command_line, tokenize},
};

pub(super) const PREFIX: &str = "#$";
/// The name under which the first value of `-pe`, the parallel environment, is stored.
pub(super) const PARALLEL_ENVIRONMENT: &str = "pe";
/// The name under which the second value of `-pe`, the number or range of slots, is stored.
pub(super) const SLOTS: &str = "slots";
/// The name under which a whole `NAME=SIZE` item is stored if it may be the site's own way to
/// request memory.
pub(super) const UNKNOWN_SIZE: &str = "unknown size";
pub(super) const ARRAY: &str = "-t";
/// The hard and the soft limit on run time.
pub(super) const TIME_LIMITS: [&str; 2] = ["h_rt", "s_rt"];

/// No program starts in less memory than this, so a smaller size has lost its unit.
const MIN_PLAUSIBLE_SIZE: Bytes = Bytes::mib(1);

/// Returns whether the text has a directive for `qsub`.
pub(super) fn occur_in(text: &str) -> bool {
    numbered(text)
        .filter_map(|(_, line)| line.strip_prefix(PREFIX))
        .any(|options| options.trim_start().starts_with('-'))
}

pub(super) fn read(text: &str) -> Directives {
    let mut directives = Directives::default();
    let first_command = first_command_line(text);
    for (number, line) in numbered(text) {
        if line.starts_with(PREFIX) {
            if number < first_command {
                directives.last_in_header = Some(number);
            }
            let tokens = tokenize(number, line, PREFIX.len(), Quoting::JoinsWords);
            read_options(&tokens, &mut directives);
        } else if line.trim_start().starts_with("#$ -") {
            let message = "qsub ignores a directive that is indented";
            let finding = Finding::new(Code::DirectiveIgnored, message)
                .at(number)
                .fix("start the line with #$");
            directives.report(Fault::Misplaced(finding));
        }
    }
    check_values_in_force(&mut directives, first_command);
    if let Some(finding) = check_line_ends(text) {
        directives.report(Fault::Malformed(finding));
    }
    directives
}

/// Reads the options of one directive.
fn read_options(tokens: &[Token], directives: &mut Directives) {
    let mut tokens = tokens.iter().peekable();
    // The resources after `-soft` are only preferences, so they say nothing about what the job
    // gets.
    let mut is_soft = false;
    while let Some(option) = tokens.next() {
        let mut store_next_as = |name: &str| {
            if let Some(value) = tokens.next() {
                directives.set(name, value.unquoted());
            }
        };
        match option.text.as_str() {
            "-soft" => is_soft = true,
            "-hard" => is_soft = false,
            "-N" => store_next_as(Directives::JOB_NAME),
            "-S" => store_next_as(Directives::SHELL),
            "-t" => store_next_as(ARRAY),
            "-pe" => {
                store_next_as(PARALLEL_ENVIRONMENT);
                store_next_as(SLOTS);
            }
            "-clear" => directives.unset_all(),
            "-v" => {
                if let Some(variables) = tokens.next() {
                    directives.set_workload_from(variables);
                }
            }
            "-l" => {
                if let Some(list) = tokens.next()
                    && !is_soft
                {
                    read_resources(list, directives);
                }
                if let Some(following) = tokens.peek()
                    && !following.text.starts_with(['-', '$'])
                {
                    directives.report(Fault::Malformed(word_after_list(following)));
                }
            }
            _ => {}
        }
    }
}

/// Stores the memory resources and the time limit from the list that follows `-l`.
fn read_resources(list: &Token, directives: &mut Directives) {
    for (name, value) in list.assignments() {
        let name = resources::full_name(&name);
        if TIME_LIMITS.contains(&name) || memory_resources().any(|resource| resource == name) {
            directives.set(name, value);
        } else if resources::may_be_memory(name, &value.text) {
            let text = format!("{name}={}", value.text);
            directives.set(UNKNOWN_SIZE, Token { text, ..value });
        }
    }
}

fn word_after_list(word: &Token) -> Finding {
    let message = format!(
        "qsub takes {:?} for an unknown option, since a space ends the list after -l",
        word.text
    );
    Finding::new(Code::BadDirective, message)
        .at(word.line)
        .fix("write NAME=VALUE,NAME=VALUE with no spaces")
}

/// Reports the faults of the memory and slot values that no later directive has replaced.
fn check_values_in_force(directives: &mut Directives, first_command: usize) {
    for name in memory_resources().chain([SLOTS]) {
        let Some(value) = directives.get(name).cloned() else {
            continue;
        };
        if let Some(finding) = check_value(name, &value) {
            directives.report_always(Fault::Malformed(finding.at(value.line)));
        }
        if value.line > first_command {
            let message = format!(
                "this sets the job's {name}, since qsub reads directives anywhere, even in a \
                 here-document"
            );
            let finding = Finding::new(Code::DirectiveBelow, message)
                .at(value.line)
                .fix("if it is meant for another script, write that one from a file of its own");
            directives.report_always(Fault::Misplaced(finding));
        }
    }
}

fn check_value(name: &str, value: &Token) -> Option<Finding> {
    if value.is_placeholder() || value.text == "INFINITY" {
        None
    } else if name == SLOTS {
        check_slots(&value.text)
    } else {
        check_size(name, &value.text)
    }
}

fn check_slots(text: &str) -> Option<Finding> {
    if SlotRange::parse(text).is_some() {
        return None;
    }
    let message = format!("{text:?} is no number or range of slots");
    Some(Finding::new(Code::BadDirective, message).fix("write a number, such as 6"))
}

/// Returns a finding if Grid Engine refuses the size, or reads it otherwise than it was likely
/// meant.
fn check_size(name: &str, text: &str) -> Option<Finding> {
    let Some(size) = grid_engine_size(text) else {
        let message = format!("Grid Engine refuses {name}={text}");
        let fix = "end the size with one of K, M, G and T, as in 8G";
        return Some(Finding::new(Code::BadDirective, message).fix(fix));
    };
    if size < MIN_PLAUSIBLE_SIZE {
        let message = format!("{name}={text} is {} bytes", size.0);
        return Some(Finding::new(Code::UnitMistake, message).fix("end the size with M or G"));
    }
    if let [b'0', b'0'..=b'9', ..] = text.as_bytes() {
        let message = format!("{name}={text} is octal, and so {size}");
        return Some(Finding::new(Code::UnitMistake, message).fix("drop the leading zero"));
    }
    if text.ends_with(['m', 'g', 't']) {
        let message = format!("small letters are powers of 1000, so {name}={text} is {size}");
        let note = Finding::with_severity(Code::UnitMistake, Severity::Note, message);
        return Some(note.fix("write a capital for powers of 1024"));
    }
    None
}

/// Returns a warning if the script's `#!` line has a Windows line end.
fn check_line_ends(text: &str) -> Option<Finding> {
    let first_line = text.split('\n').next()?;
    if !first_line.starts_with("#!") || !first_line.ends_with('\r') {
        return None;
    }
    let message = "qsub takes Windows line ends, and the shell will not";
    let warning = Finding::with_severity(Code::LineEnds, Severity::Warning, message);
    Some(warning.at(1).fix("run dos2unix on it"))
}
