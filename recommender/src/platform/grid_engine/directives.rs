//! This module reads `#$` lines as `qsub` does: they count anywhere in the file, and an option's
//! last value wins.

use snugfit_engine::finding::{Code, Finding, Severity};
use snugfit_proto::{Bytes, grid_engine_size};

use super::{
    options::{Options, QsubOption},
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
/// The name under which the queues of every `-q` are stored, as one list with commas.
pub(super) const QUEUES: &str = "-q";
/// This option gives the first task of a parallel job other requests than the rest.
pub(super) const SCOPE: &str = "-scope";
/// Every resource that a script requests is stored under its name with this prefix.
pub(super) const RESOURCE_PREFIX: &str = "-l ";
/// The hard and the soft limit on run time.
pub(super) const TIME_LIMITS: [&str; 2] = ["h_rt", "s_rt"];

const MAX_QUEUE_LIST_BYTES: usize = 4096;
/// No program starts in less memory than this, so a smaller size has lost its unit.
const MIN_PLAUSIBLE_SIZE: Bytes = Bytes::mib(1);

/// Returns whether the text has a directive for `qsub`.
pub(super) fn occur_in(text: &str) -> bool {
    numbered(text)
        .filter_map(|(_, line)| line.strip_prefix(PREFIX))
        .any(|options| options.trim_start().starts_with('-'))
}

/// Son of Grid Engine lets a quote run to the end of its line. Other variants may not, so this is
/// only a warning.
fn words_after_quote(tokens: &[Token]) -> Option<Finding> {
    let (_, before_last) = tokens.split_last()?;
    let quoted = before_last
        .iter()
        .find(|token| token.text.contains(['\'', '"']))?;
    let message = format!(
        "Son of Grid Engine takes the rest of this line for a part of {}",
        quoted.text
    );
    let finding = Finding::new(Code::DirectiveIgnored, message).at(quoted.line);
    Some(finding.fix("remove the quotes, or move the later options to a line of their own"))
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
            if let Some(finding) = words_after_quote(&tokens) {
                directives.report(Fault::Misplaced(finding));
            }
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
fn read_options(words: &[Token], directives: &mut Directives) {
    // The requests after `-soft` are only preferences, so they say nothing about what the job gets.
    let mut is_soft = false;
    for option in Options::new(words) {
        let QsubOption { name, values } = match option {
            Ok(option) => option,
            Err(refusal) => {
                directives.report(Fault::Malformed(refusal));
                continue;
            }
        };
        match (name.unquoted().text.as_str(), &values[..]) {
            ("-soft", _) => is_soft = true,
            ("-hard", _) => is_soft = false,
            ("-clear", _) => directives.unset_all(),
            ("-N", [value]) => directives.set(Directives::JOB_NAME, value.unquoted()),
            ("-S", [value]) => directives.set(Directives::SHELL, value.unquoted()),
            ("-t", [value]) => directives.set(ARRAY, value.unquoted()),
            ("-v", [list]) => directives.set_workload_from(list),
            ("-pe", [environment, slots @ ..]) => {
                directives.set(PARALLEL_ENVIRONMENT, environment.unquoted());
                directives.set(SLOTS, slots.first().unwrap_or(environment).unquoted());
            }
            ("-q", [list]) if !is_soft => add_queues(list.unquoted(), directives),
            ("-l", [list]) if !is_soft => read_resources(list, directives),
            (SCOPE, [value]) if value.text != "global" => directives.set(SCOPE, name.clone()),
            _ => {}
        }
    }
}

/// Adds a list of queues to those that earlier directives have named.
fn add_queues(mut list: Token, directives: &mut Directives) {
    if let Some(earlier) = directives.get(QUEUES) {
        // The lists are not joined without end, because each join copies all of them.
        list.text = match earlier.text.len() {
            ..MAX_QUEUE_LIST_BYTES => format!("{},{}", earlier.text, list.text),
            _ => "*".into(),
        };
    }
    directives.set(QUEUES, list);
}

/// Stores the resources from the list that follows `-l`.
fn read_resources(list: &Token, directives: &mut Directives) {
    for (name, value) in list.assignments() {
        let name = resources::full_name(&name);
        // Only the name is kept here, so that an edit of the value changes no second entry.
        let mention = Token {
            text: String::new(),
            ..value.clone()
        };
        directives.set(&format!("{RESOURCE_PREFIX}{name}"), mention);
        if TIME_LIMITS.contains(&name) || memory_resources().any(|resource| resource == name) {
            directives.set(name, value);
        } else if matches!(name, "q" | "qname") {
            add_queues(value, directives);
        } else if resources::may_be_memory(name, &value.text) {
            let text = format!("{name}={}", value.text);
            directives.set(UNKNOWN_SIZE, Token { text, ..value });
        }
    }
}

/// Reports the faults of the memory, time and slot values that no later directive has replaced.
fn check_values_in_force(directives: &mut Directives, first_command: usize) {
    for name in memory_resources().chain(TIME_LIMITS).chain([SLOTS]) {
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
    } else if TIME_LIMITS.contains(&name) {
        check_time(name, &value.text)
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

fn check_time(name: &str, text: &str) -> Option<Finding> {
    let parts: Vec<_> = text.split(':').collect();
    let is_number = |part: &&str| part.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_valid = !text.is_empty() && matches!(parts.len(), 1 | 3) && parts.iter().all(is_number);
    if is_valid || text.starts_with("0x") || text.eq_ignore_ascii_case("infinity") {
        return None;
    }
    let message = format!("Grid Engine refuses {name}={text}");
    Some(Finding::new(Code::BadDirective, message).fix("write seconds, or HOURS:MINUTES:SECONDS"))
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
