//! `#$` lines, as `qsub` reads them: anywhere in the file, with the last value winning.

use std::ops::RangeInclusive;

use snugfit_engine::finding::{Code, Finding, Severity};
use snugfit_proto::{Bytes, Workload, grid_engine_size};

use super::memory_resources;
use crate::{
    document::lines::numbered,
    platform::cluster::{Directives, Script, Written, first_command, words},
};

const PREFIX: &str = "#$";
const SHORTCUTS: [(&str, &str); 3] = [
    ("mf", "mem_free"),
    ("vf", "virtual_free"),
    ("mfree", "m_mem_free"),
];
/// No program starts in less.
const IMPLAUSIBLE: Bytes = Bytes::mib(1);

pub(super) fn occur_in(text: &str) -> bool {
    numbered(text).any(|(_, line)| {
        line.strip_prefix(PREFIX)
            .is_some_and(|rest| rest.trim_start().starts_with('-'))
    })
}

pub(super) fn read(text: &str) -> Directives {
    let (mut directives, first_command) = (Directives::default(), first_command(text));
    for (number, line) in numbered(text) {
        if line.starts_with(PREFIX) {
            directives.last_in_header = (number < first_command)
                .then_some(number)
                .or(directives.last_in_header);
            take_options(&words(number, line, PREFIX.len(), false), &mut directives);
        } else if line.trim_start().starts_with("#$ -") {
            let fault = Finding::new(
                Code::DirectiveIgnored,
                "qsub ignores a directive that is indented",
            );
            directives.report(fault.at(number).fix("start the line with #$"));
        }
    }
    let winners = memory_resources()
        .chain(["slots"])
        .filter_map(|name| Some((name, directives.get(name)?)));
    let faults = winners
        .flat_map(|(name, value)| [misspelt(name, value), buried(name, value, first_command)]);
    let faults: Vec<_> = faults.flatten().collect();
    directives.faults.extend(faults);
    if text.starts_with("#!")
        && text
            .split('\n')
            .next()
            .is_some_and(|line| line.ends_with('\r'))
    {
        let message = "qsub takes Windows line ends, and the shell will not";
        directives.report(
            Finding::with_severity(Code::LineEnds, Severity::Warning, message)
                .at(1)
                .fix("run dos2unix on it"),
        );
    }
    directives
}

fn take_options(words: &[Written], directives: &mut Directives) {
    let (mut words, mut is_soft) = (words.iter(), false);
    let values = &mut directives.values;
    let mut strays = Vec::new();
    while let Some(option) = words.next() {
        let mut take =
            |name: &str| values.extend(words.next().map(|value| (name.to_owned(), value.from(0))));
        match &*option.text {
            "-soft" | "-hard" => is_soft = option.text == "-soft",
            "-N" => take(Script::JOB_NAME),
            "-S" => take("-S"),
            "-t" => take("-t"),
            "-pe" => ["pe", "slots"].into_iter().for_each(take),
            "-clear" => values.clear(),
            "-v" => {
                let variables = words.next().map(Written::pairs).unwrap_or_default();
                values.extend(
                    variables
                        .into_iter()
                        .filter(|(name, _)| name == Workload::VARIABLE),
                );
            }
            "-l" => {
                let resources = words
                    .next()
                    .filter(|_| !is_soft)
                    .map(Written::pairs)
                    .unwrap_or_default();
                values.extend(resources.into_iter().filter_map(|(name, value)| {
                    let name = SHORTCUTS
                        .iter()
                        .find(|(short, _)| *short == name)
                        .map_or(&*name, |(_, long)| long);
                    Some((
                        memory_resources()
                            .chain(["h_rt"])
                            .find(|known| *known == name)?
                            .to_owned(),
                        value,
                    ))
                }));
                let next = words.as_slice().first();
                strays.extend(next.filter(|word| !word.text.starts_with(['-', '$'])));
            }
            _ => {}
        }
    }
    for stray in strays {
        let message = format!(
            "qsub takes {:?} for an unknown option, since a space ends the list after -l",
            stray.text
        );
        directives.report(
            Finding::new(Code::BadDirective, message)
                .at(stray.line)
                .fix("write NAME=VALUE,NAME=VALUE with no spaces"),
        );
    }
}

/// Of `6`, `3-6`, `-6`, `3-` or a list of them.
pub(super) fn slot_range(text: &str) -> Option<RangeInclusive<u32>> {
    let ranges = text.split(',').map(|item| {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        let end = |text: &str, open| {
            if text.is_empty() && item.len() > 1 {
                Some(open)
            } else {
                text.parse().ok()
            }
        };
        let (low, high) = (end(low, 1)?, end(high, u32::MAX)?);
        Some((low.min(high), low.max(high))).filter(|&(low, _)| low > 0)
    });
    let (low, high) = ranges.reduce(|a, b| Some((a?.0.min(b?.0), a?.1.max(b?.1))))??;
    Some(low..=high)
}

fn misspelt(name: &str, value: &Written) -> Option<Finding> {
    let text = &value.text;
    let fault = match grid_engine_size(text) {
        _ if value.is_placeholder() || text == "INFINITY" => return None,
        _ if name == "slots" => {
            let message = format!("{text:?} is no number or range of slots");
            slot_range(text).is_none().then(|| {
                Finding::new(Code::BadDirective, message).fix("write a number, such as 6")
            })?
        }
        None => Finding::new(
            Code::BadDirective,
            format!("Grid Engine refuses {name}={text}"),
        )
        .fix("end the size with one of K, M, G and T, as in 8G"),
        Some(size) if size < IMPLAUSIBLE => Finding::new(
            Code::UnitMistake,
            format!("{name}={text} is {} bytes", size.0),
        )
        .fix("end the size with M or G"),
        Some(size)
            if text.starts_with('0') && text[1..].starts_with(|c: char| c.is_ascii_digit()) =>
        {
            Finding::new(
                Code::UnitMistake,
                format!("{name}={text} is octal, and so {size}"),
            )
            .fix("drop the leading zero")
        }
        Some(size) if text.ends_with(['m', 'g', 't']) => Finding::with_severity(
            Code::UnitMistake,
            Severity::Note,
            format!("small letters are powers of 1000, so {name}={text} is {size}"),
        )
        .fix("write a capital for powers of 1024"),
        Some(_) => return None,
    };
    Some(fault.at(value.line))
}

fn buried(name: &str, value: &Written, first_command: usize) -> Option<Finding> {
    let message = format!(
        "this sets the job's {name}, since qsub reads directives anywhere, even in a here-document"
    );
    let fault = Finding::new(Code::DirectiveBelow, message).at(value.line);
    (value.line > first_command).then(|| {
        fault.fix("if it is meant for another script, write that one from a file of its own")
    })
}
