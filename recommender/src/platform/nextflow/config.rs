//! The Nextflow config that gives each process its CPUs and its attempts.

use std::collections::{BTreeMap, BTreeSet};

use snugfit_engine::{advice::RetryPlan, sizing::Policy};
use snugfit_proto::Bytes;

use super::{
    process::{Process, RETRIED_STATUSES, UNCHECKED_FLOOR},
    source::{Facts, SIGNATURE},
};
use crate::platform::Saving;

pub(crate) struct Config {
    processes: Vec<Process>,
    /// The last part of the name of each process that has a full block.
    names: BTreeSet<String>,
    /// The names without a colon that get settings.
    bare_names: BTreeSet<String>,
    policy: Policy,
}

impl Config {
    pub(crate) fn new(mut processes: Vec<Process>, policy: Policy) -> Self {
        let last_part = |it: &Process| it.step.name.as_str().rsplit(':').next().map(String::from);
        let full = processes.iter().filter(|process| process.has_full_block());
        let names = full.filter_map(last_part).collect();
        for process in &mut processes {
            process.spare_unseen_aliases(&names);
        }
        let sized = processes.iter().filter(|it| it.step.plan.is_some());
        let bare = sized.filter(|process| process.has_bare_name());
        Self {
            bare_names: bare.map(|process| process.step.name.to_string()).collect(),
            processes,
            names,
            policy,
        }
    }

    /// Returns the number of processes that get a new request.
    pub(crate) fn sized(&self) -> usize {
        let is_sized = |it: &&Process| {
            it.step.plan.is_some() || it.step.time_limit.is_some() || it.step.disk.is_some()
        };
        self.processes.iter().filter(is_sized).count()
    }

    pub(crate) fn saving(&self) -> Option<Saving> {
        Saving::total(self.processes.iter().map(|process| &process.step))
    }

    /// Returns what the user should know before using the config.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.unchecked_warning());
        for process in &self.processes {
            let name = &process.step.name;
            if let Some(reason) = self.reason_to_keep(process) {
                warnings.push(format!("{name} is left as it is, since {reason}"));
            }
            if let Some(timeout) = process.step.timeout() {
                warnings.push(format!("in {name}, {timeout}"));
            }
        }
        let unchecked = self.processes.iter().filter(|it| it.facts.is_none());
        let mut names = unchecked.map(|process| process.step.name.as_str());
        if let Some(name) = names.find(|&name| self.bare_names.contains(name)) {
            warnings.push(format!(
                "a name with no colon, such as {name}, also selects every alias of that process; \
                 an alias that is not in the trace would get the same settings"
            ));
        }
        warnings
    }

    fn unchecked_warning(&self) -> Option<String> {
        let mut unchecked = self.processes.iter().filter(|it| it.facts.is_none());
        let first = &unchecked.next()?.step.name;
        let others = match unchecked.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "the code of {first}{others} was not checked for commands that read task.memory, or for \
             an error strategy of its own; --pipeline needs a folder that has that code. Unless \
             --min-memory allows it, no such process is lowered below {UNCHECKED_FLOOR}"
        ))
    }

    fn reason_to_keep(&self, process: &Process) -> Option<String> {
        if process.step.plan.is_some() {
            None
        } else if process.facts.as_ref().is_some_and(Facts::depends_on_memory) {
            Some("its command reads task.memory or has a heap of an unknown size".into())
        } else if process.has_bare_name()
            && let Some(alias) = process.unseen_alias(&self.names)
        {
            Some(format!(
                "its selector would also match its alias {alias}, which has not run or keeps settings of its own"
            ))
        } else {
            Some("its tasks failed, or were too brief for Nextflow's samples".into())
        }
    }

    pub(crate) fn render(&self) -> String {
        let policy = self.policy.name();
        let mut text =
            format!("{SIGNATURE}, with the {policy} policy. Use it with `nextflow run -c FILE`.\n");
        if let Some(saving) = self.saving() {
            text += &comment("", &saving.to_string());
        }
        if let Some(warning) = self.unchecked_warning() {
            text += &comment("", &format!("Warning: {warning}."));
        }
        let blocks = Vec::from_iter(self.processes.iter().map(|process| self.block(process)));
        text + &format!("process {{\n{}}}\n", blocks.join("\n"))
    }

    fn block(&self, process: &Process) -> String {
        let step = &process.step;
        let mut remarks = vec![step.evidence()];
        let mut settings = Vec::new();
        if let Some(plan) = &step.plan {
            remarks.extend(
                step.formula()
                    .map(|formula| format!("By input size, {formula}")),
            );
            let own_cpus = process.own_request.1.filter(|_| self.may_be_alias(process));
            settings.extend(plan.cpus.or(own_cpus).map(|cpus| format!("cpus = {cpus}")));
            settings.extend(attempts(plan, process.keeps_strategy));
        } else if self.may_be_alias(process) {
            remarks.push("These settings keep the block of another process from applying".into());
            let (memory, cpus) = process.own_request;
            settings.extend(cpus.map(|cpus| format!("cpus = {cpus}")));
            settings
                .extend(memory.map(|size| format!("memory = {{ {} * task.attempt }}", mb(size))));
        }
        if let Some(reason) = self.reason_to_keep(process) {
            remarks.push(format!("Its request is left as it is, since {reason}"));
        } else if process.keeps_strategy {
            remarks.push("It keeps the pipeline's error strategy, and so gets a safe size".into());
        }
        remarks.extend(step.timeout().map(|timeout| format!("Warning: {timeout}")));
        if let Some(limit) = step.time_limit {
            let minutes = limit.0.div_ceil(60_000);
            settings.push(format!("time = {{ {minutes}.m * task.attempt }}"));
        }
        if let Some(size) = step.disk {
            settings.push(format!("disk = {{ {}.GB * task.attempt }}", size.gib()));
        }
        let remarks: String = remarks.iter().map(|it| comment("    ", it)).collect();
        let settings: String = settings
            .iter()
            .map(|it| format!("        {it}\n"))
            .collect();
        let selector = selector(step.name.as_str());
        format!("{remarks}    withName: '{selector}' {{\n{settings}    }}\n")
    }

    /// Returns whether the block of another process may select this one too.
    fn may_be_alias(&self, process: &Process) -> bool {
        match &process.facts {
            Some(facts) => facts
                .original
                .as_ref()
                .is_some_and(|it| self.bare_names.contains(it)),
            None => self
                .bare_names
                .iter()
                .any(|name| name != process.step.name.as_str()),
        }
    }
}

/// Returns the second attempt of each process in a config that [`Config::render`] has made.
pub(crate) fn second_attempts(config: &str) -> BTreeMap<String, Bytes> {
    let attempt_in = |block: &str| {
        let (name, settings) = block.split_once('\'')?;
        let (_, sizes) = settings.split_once("memory = { [")?;
        let (mib, _) = sizes.split(", ").nth(1)?.split_once(".MB")?;
        Some((name.into(), Bytes::mib(mib.parse::<u32>().ok()?.into())))
    };
    config
        .split("withName: '")
        .skip(1)
        .filter_map(attempt_in)
        .collect()
}

fn attempts(plan: &RetryPlan, keeps_strategy: bool) -> Vec<String> {
    let sizes = Vec::from_iter(plan.attempts.iter().copied().map(mb));
    let (list, count) = (sizes.join(", "), sizes.len());
    let mut settings = vec![format!(
        "memory = {{ [{list}][Math.min(task.attempt, {count}) - 1] }}"
    )];
    if !keeps_strategy {
        let statuses = RETRIED_STATUSES.map(|range| match range.into_inner() {
            (i32::MAX, _) => "[Integer.MAX_VALUE]".into(),
            (first, last) if first == last => format!("[{first}]"),
            (first, last) => format!("({first}..{last})"),
        });
        settings.push(format!(
            "errorStrategy = {{ task.attempt == 1 || task.exitStatus in ({}) ? 'retry' : 'finish' }}",
            statuses.join(" + ")
        ));
        settings.push(format!("maxRetries = {}", count - 1));
    }
    settings
}

/// Nextflow's MB is a MiB.
fn mb(size: Bytes) -> String {
    format!("{}.MB", size.whole_mib())
}

fn comment(indent: &str, text: &str) -> String {
    let start = format!("{indent}// ");
    let options = textwrap::Options::new(120)
        .initial_indent(&start)
        .subsequent_indent(&start);
    textwrap::fill(text, options) + "\n"
}

/// Escapes a name for a selector. A selector is a regular expression inside a Groovy string, and
/// the name has to stay plain text in both.
fn selector(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || "_:".contains(character) {
            escaped.push(character);
        } else {
            escaped += &format!("\\\\x{{{:x}}}", u32::from(character));
        }
    }
    escaped
}
