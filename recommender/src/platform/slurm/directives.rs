//! `#SBATCH` lines, as `sbatch` reads them: up to the first command, with the last value winning.
//! It reads `#PBS` lines too, wherever they are, and they beat its own.

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::{Bytes, Workload};

use crate::{
    document::lines::numbered,
    platform::cluster::{Directives, Script, Written, first_command, words},
};

const PREFIX: &str = "#SBATCH";
const MEMORY: [&str; 3] = ["--mem", "--mem-per-cpu", "--mem-per-gpu"];
/// Each with the shortest start that no other option has, and its letter.
const OPTIONS: [(&str, &str, Option<char>); 12] = [
    ("--mem", "--mem", None),
    ("--mem-per-cpu", "--mem-per-c", None),
    ("--mem-per-gpu", "--mem-per-g", None),
    ("--cpus-per-task", "--cpus-per-t", Some('c')),
    ("--cpus-per-gpu", "--cpus-per-g", None),
    ("--ntasks", "--ntasks", Some('n')),
    ("--ntasks-per-node", "--ntasks-per-n", None),
    ("--nodes", "--nodes", Some('N')),
    ("--job-name", "--j", Some('J')),
    ("--export", "--export", None),
    ("--time", "--time", Some('t')),
    ("--array", "--ar", Some('a')),
];
/// Short options that take no value, and so can be followed by another letter.
const SWITCHES: &str = "HOQsvW";

pub(super) fn occur_in(text: &str) -> bool {
    numbered(text)
        .take(first_command(text) - 1)
        .any(|(_, line)| line.trim_start().starts_with(PREFIX))
        || (!text.contains("\n#$") && numbered(text).any(|(_, line)| line.starts_with(PREFIX)))
}

pub(super) fn read(text: &str) -> Directives {
    let (mut directives, first_command) = (Directives::default(), first_command(text));
    for (number, line) in numbered(text) {
        let why = if line.starts_with(PREFIX) && number < first_command {
            directives.last_in_header = Some(number);
            take_options(&words(number, line, PREFIX.len(), true), &mut directives);
            continue;
        } else if line.starts_with(PREFIX) {
            format!("after the first command, which is on line {first_command}")
        } else if line.trim_start().to_ascii_uppercase().starts_with(PREFIX)
            && number < first_command
        {
            "that is indented or in small letters".into()
        } else {
            continue;
        };
        let fault = Finding::new(
            Code::DirectiveIgnored,
            format!("sbatch ignores a directive {why}"),
        );
        directives.report(
            fault
                .at(number)
                .fix("if it is meant for this job, put #SBATCH at the start of a line at the top"),
        );
    }
    for (number, line) in numbered(text).filter(|(_, line)| line.starts_with("#PBS")) {
        take_pbs_options(&words(number, line, "#PBS".len(), true), &mut directives);
    }
    let forms: Vec<_> = MEMORY
        .into_iter()
        .filter_map(|name| Some((name, directives.get(name)?.line)))
        .collect();
    if let [(first, _), (second, line), ..] = forms[..] {
        let fault = Finding::new(
            Code::BadDirective,
            format!("sbatch refuses {first} beside {second}"),
        );
        directives.report(fault.at(line).fix("keep one of them"));
    }
    directives.faults.extend(unsubmittable(text));
    directives
}

fn take_options(words: &[Written], directives: &mut Directives) {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let option = &word.text;
        if ["hetjob", "packjob"].contains(&&*option.to_ascii_lowercase()) {
            directives.values.insert("hetjob".into(), word.clone());
        } else if option.starts_with("--exclusive") {
            directives.values.insert("--exclusive".into(), word.clone());
        }
        let Some((name, attached)) = known_option(option) else {
            continue;
        };
        let Some(value) = attached
            .map(|start| word.from(start))
            .or_else(|| Some(words.next()?.from(0)))
        else {
            continue;
        };
        // Even a value that a later one replaces has to be valid.
        misspelt(name, &value)
            .into_iter()
            .for_each(|fault| directives.report(fault));
        if name == "--export" {
            directives.values.remove(Workload::VARIABLE);
            directives.values.extend(
                value
                    .pairs()
                    .into_iter()
                    .filter(|(name, _)| name == Workload::VARIABLE),
            );
        }
        let name = if name == "--job-name" {
            Script::JOB_NAME
        } else {
            name
        };
        directives.values.insert(name.into(), value);
    }
}

/// Its full name, and where its value starts if that is in the same word.
fn known_option(word: &str) -> Option<(&'static str, Option<usize>)> {
    if word.starts_with("--") {
        let given = word.split('=').next()?;
        let (name, ..) = OPTIONS
            .iter()
            .find(|(name, start, _)| name.starts_with(given) && given.starts_with(start))?;
        return Some((name, (given.len() < word.len()).then_some(given.len() + 1)));
    }
    let mut letters = word
        .strip_prefix('-')?
        .trim_start_matches(|c| SWITCHES.contains(c))
        .chars();
    let letter = letters.next()?;
    let (name, ..) = OPTIONS.iter().find(|(.., own)| *own == Some(letter))?;
    let value = letters.as_str();
    Some((
        name,
        (!value.is_empty()).then_some(word.len() - value.len()),
    ))
}

fn take_pbs_options(words: &[Written], directives: &mut Directives) {
    for [option, value] in words.array_windows() {
        if option.text == "-N" {
            directives
                .values
                .insert(Script::JOB_NAME.into(), value.from(0));
        } else if option.text == "-l" {
            let resources = Written {
                text: value.text.replace(':', ","),
                ..value.clone()
            };
            for (name, value) in resources.pairs() {
                let names: &[&str] = match &*name {
                    "mem" => &["--mem"],
                    "nodes" => &["--nodes"],
                    "ppn" => &["--ntasks-per-node", "ppn"],
                    _ => &[],
                };
                directives
                    .values
                    .extend(names.iter().map(|&name| (name.into(), value.clone())));
            }
        }
    }
}

/// A whole number of MiB, or of K, M, G or T in either case, with or without a B.
pub(super) fn size(text: &str) -> Option<Bytes> {
    let unit = text
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .to_ascii_lowercase();
    let count: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let power = match unit
        .strip_suffix('b')
        .filter(|letter| !letter.is_empty())
        .unwrap_or(&unit)
    {
        "k" => 1,
        "" | "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    Some(Bytes::mib(
        Bytes(count.saturating_mul(1 << (10 * power))).whole_mib(),
    ))
}

pub(super) fn count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&count| count > 0)
}

fn misspelt(name: &str, value: &Written) -> Option<Finding> {
    let (text, is_size) = (&value.text, MEMORY.contains(&name));
    let is_count = ["--cpus-per-task", "--ntasks", "--ntasks-per-node"].contains(&name);
    let refused = |fix| {
        Finding::new(
            Code::BadDirective,
            format!("sbatch refuses {text:?} for {name}"),
        )
        .fix(fix)
    };
    let fault = match size(text) {
        _ if value.is_placeholder() => return None,
        None if is_size => {
            refused("write a whole number and K, M, G or T, with no spaces, as in --mem=1536M")
        }
        _ if is_count && count(text).is_none() => {
            refused("write a whole number, as in --cpus-per-task=4 or -c 4")
        }
        Some(size) if is_size && (1..=64).contains(&size.whole_mib()) && count(text).is_some() => {
            Finding::new(Code::UnitMistake, format!("with no unit, {name} is {size}"))
                .fix("end it with G if GiB were meant")
        }
        _ => return None,
    };
    Some(fault.at(value.line))
}

fn unsubmittable(text: &str) -> Option<Finding> {
    let (code, what, fix) = if text.contains("\r\n") {
        (Code::LineEnds, "Windows line ends", "run dos2unix on it")
    } else if text.starts_with('\u{feff}') {
        (
            Code::NoShebang,
            "a byte order mark",
            "save it as UTF-8 with no BOM",
        )
    } else if !text.starts_with("#!") {
        (
            Code::NoShebang,
            "no #! on its first line",
            "start it with #!/bin/bash",
        )
    } else {
        return None;
    };
    Some(
        Finding::new(code, format!("sbatch refuses a script with {what}"))
            .at(1)
            .fix(fix),
    )
}
