//! This module reads `#SBATCH` lines as `sbatch` does: they count up to the first command, and an
//! option's last value wins. `sbatch` also reads `#PBS` lines, wherever they are, and their values
//! replace those of its own directives.

use std::ops::RangeInclusive;

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::{
    arguments,
    options::{
        self, CPUS_PER_TASK, EXPORT, JOB_NAME, MEM, MEM_PER_CPU, MEM_PER_GPU, NODES, NTASKS,
        NTASKS_PER_NODE, TIME,
    },
};
use crate::{
    document::lines::numbered,
    platform::cluster::{Directives, Fault, Quoting, Token, first_command_line, tokenize},
};

pub(super) const PREFIX: &str = "#SBATCH";
const PBS_PREFIX: &str = "#PBS";
/// The name under which the processors per node of a `#PBS` line are stored.
pub(super) const PBS_PROCESSORS_PER_NODE: &str = "ppn";

const MEMORY_OPTIONS: [&str; 3] = [MEM, MEM_PER_CPU, MEM_PER_GPU];
const COUNT_OPTIONS: [&str; 3] = [CPUS_PER_TASK, NTASKS, NTASKS_PER_NODE];
/// A size without a unit is in MiB. If the number is in this range, GiB were probably meant.
const LIKELY_MEANT_AS_GIB: RangeInclusive<u32> = 1..=64;

/// Returns whether the text is a script for `sbatch`. A directive below the first command counts
/// only if the script has none for Grid Engine, whose scripts may write a Slurm script as their
/// work.
pub(super) fn occur_in(text: &str) -> bool {
    let mut header = numbered(text).take(first_command_line(text) - 1);
    if header.any(|(_, line)| line.trim_start().starts_with(PREFIX)) {
        return true;
    }
    !text.contains("\n#$") && numbered(text).any(|(_, line)| line.starts_with(PREFIX))
}

pub(super) fn read(text: &str) -> Directives {
    let mut directives = Directives::default();
    let mut words = Vec::new();
    let first_command = first_command_line(text);
    for (number, line) in numbered(text) {
        let is_in_header = number < first_command;
        if line.starts_with(PREFIX) && is_in_header {
            directives.last_in_header = Some(number);
            words.extend(tokenize(number, line, PREFIX.len(), Quoting::Escapes));
        } else if line.starts_with(PREFIX) {
            let place = format!("after the first command, which is on line {first_command}");
            directives.report(ignored_directive(number, &place));
        } else if is_in_header && line.trim_start().to_ascii_uppercase().starts_with(PREFIX) {
            let form = "that is indented or in small letters";
            directives.report(ignored_directive(number, form));
        }
    }
    for argument in arguments::split(&words) {
        match argument {
            Ok((name, value)) => set_option(name, value, &mut directives),
            // One mistake, such as `--mem = 1G`, can put all the later words of its line out of
            // step.
            Err(finding) if directives.has_error_at(finding.line) => {}
            Err(finding) => directives.report(Fault::Malformed(finding)),
        }
    }
    let reads_pbs = !directives.contains("--ignore-pbs");
    for (number, line) in numbered(text) {
        if reads_pbs && line.starts_with(PBS_PREFIX) {
            let tokens = tokenize(number, line, PBS_PREFIX.len(), Quoting::Escapes);
            read_pbs_options(&tokens, &mut directives);
        }
    }
    if let Some(finding) = check_one_memory_option(&directives) {
        directives.report(Fault::Malformed(finding));
    }
    if let Some(finding) = check_file_format(text) {
        directives.report_always(Fault::Malformed(finding));
    }
    directives
}

fn ignored_directive(line: usize, description: &str) -> Fault {
    let message = format!("sbatch ignores a directive {description}");
    let fix = "if it is meant for this job, put #SBATCH at the start of a line at the top";
    let finding = Finding::new(Code::DirectiveIgnored, message);
    Fault::Misplaced(finding.at(line).fix(fix))
}

fn set_option(name: &str, value: Token, directives: &mut Directives) {
    // `sbatch` refuses an invalid value even if a later directive replaces it.
    if let Some(finding) = check_value(name, &value) {
        directives.report(Fault::Malformed(finding.at(value.line)));
    }
    match name {
        JOB_NAME => directives.set(Directives::JOB_NAME, value),
        EXPORT => {
            // Each `--export` replaces the whole list of an earlier one.
            directives.unset(Workload::VARIABLE);
            directives.set_workload_from(&value);
            directives.set(EXPORT, value);
        }
        _ => directives.set(name, value),
    }
}

/// Reads the options of one `#PBS` line, and stores them under the names of Slurm's equivalents.
fn read_pbs_options(tokens: &[Token], directives: &mut Directives) {
    for [option, value] in tokens.array_windows() {
        match option.text.as_str() {
            "-N" => directives.set(Directives::JOB_NAME, value.unquoted()),
            "-l" => read_pbs_resources(value, directives),
            _ => {}
        }
    }
}

fn read_pbs_resources(list: &Token, directives: &mut Directives) {
    // A colon separates items too, as in `nodes=1:ppn=4`.
    let list = Token {
        text: list.text.replace(':', ","),
        ..list.clone()
    };
    for (name, value) in list.assignments() {
        match name.as_str() {
            "mem" => directives.set(MEM, value),
            "nodes" => directives.set(NODES, value),
            "ppn" => {
                directives.set(NTASKS_PER_NODE, value.clone());
                directives.set(PBS_PROCESSORS_PER_NODE, value);
            }
            _ => {}
        }
    }
}

/// Returns a finding if `sbatch` refuses the value, or reads it otherwise than it was likely meant.
fn check_value(name: &str, value: &Token) -> Option<Finding> {
    if value.is_placeholder() {
        return None;
    }
    let text = &value.text;
    let refusal = || {
        let message = format!("sbatch refuses {text:?} for {name}");
        Finding::new(Code::BadDirective, message)
    };
    if COUNT_OPTIONS.contains(&name) && options::parse_count(text).is_none() {
        return Some(refusal().fix("write a whole number, as in --cpus-per-task=4 or -c 4"));
    }
    if name == TIME && !options::is_time_limit(text) {
        let fix = "write minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, as in --time=01:30:00";
        return Some(refusal().fix(fix));
    }
    if !MEMORY_OPTIONS.contains(&name) {
        return None;
    }
    let Some(size) = options::parse_size(text) else {
        let fix = "write a whole number and K, M, G or T, with no spaces, as in --mem=1536M";
        return Some(refusal().fix(fix));
    };
    let bare_number = options::parse_count(text)?;
    if !LIKELY_MEANT_AS_GIB.contains(&bare_number) {
        return None;
    }
    let message = format!("with no unit, {name} is {size}");
    Some(Finding::new(Code::UnitMistake, message).fix("end it with G if GiB were meant"))
}

/// Returns an error if the script requests memory with more than one option.
fn check_one_memory_option(directives: &Directives) -> Option<Finding> {
    let mut used = MEMORY_OPTIONS
        .into_iter()
        .filter(|name| directives.contains(name));
    let first = used.next()?;
    let second = used.next()?;
    let message = format!("sbatch refuses {first} beside {second}");
    let error = Finding::new(Code::BadDirective, message).at(directives.get(second)?.line);
    Some(error.fix("keep one of them"))
}

/// Returns an error if `sbatch` refuses the file whatever its directives say.
fn check_file_format(text: &str) -> Option<Finding> {
    let refusal = |code, defect: &str, fix: &str| {
        let message = format!("sbatch refuses a script with {defect}");
        Some(Finding::new(code, message).at(1).fix(fix))
    };
    if text.contains("\r\n") {
        refusal(Code::LineEnds, "Windows line ends", "run dos2unix on it")
    } else if text.starts_with('\u{feff}') {
        let fix = "save it as UTF-8 with no BOM";
        refusal(Code::NoShebang, "a byte order mark", fix)
    } else if !text.starts_with("#!") {
        let fix = "start it with #!/bin/bash";
        refusal(Code::NoShebang, "no #! on its first line", fix)
    } else {
        None
    }
}
