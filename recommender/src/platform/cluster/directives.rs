//! This module holds what a scheduler makes of a script's directives.

use std::collections::BTreeMap;

use snugfit_engine::{
    finding::Finding,
    resource::{Setting, Value},
};
use snugfit_proto::Workload;

use super::token::Token;
use crate::document::lines::numbered;

/// This many faults are enough to show what is wrong, however long the script is.
const MAX_FAULTS: usize = 20;

/// The options that a script's directives set, and the mistakes in them.
#[derive(Debug, Default)]
pub(crate) struct Directives {
    /// The value in force for each option, under the option's usual name.
    values: BTreeMap<String, Token>,
    /// The line of the last directive above the script's first command.
    pub(crate) last_in_header: Option<usize>,
    faults: Vec<Fault>,
}

impl Directives {
    /// The name under which every scheduler stores the job's name.
    pub(crate) const JOB_NAME: &str = "job name";
    /// The name under which a scheduler stores the shell that a directive chooses for the script.
    pub(crate) const SHELL: &str = "shell";

    pub(crate) fn get(&self, name: &str) -> Option<&Token> {
        self.values.get(name)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// Iterates over the options whose names start with `prefix`, and strips it from each name.
    pub(crate) fn with_prefix<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Token)> {
        let options = self.values.iter();
        options.filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
    }

    /// Sets an option, and replaces any value that it had.
    pub(crate) fn set(&mut self, name: &str, value: Token) {
        self.values.insert(name.into(), value);
    }

    /// Stores the workload's name if `variables`, a list of `NAME=VALUE` items, gives it.
    pub(crate) fn set_workload_from(&mut self, variables: &Token) {
        for (name, value) in variables.assignments() {
            if name == Workload::VARIABLE {
                self.set(&name, value);
            }
        }
    }

    pub(crate) fn unset(&mut self, name: &str) {
        self.values.remove(name);
    }

    pub(crate) fn unset_all(&mut self) {
        self.values.clear();
    }

    /// Parses an option's value, or returns `default` if the script does not set the option.
    pub(crate) fn setting_or<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Option<T>,
        default: T,
    ) -> Setting<T> {
        match self.get(name) {
            Some(value) => value.setting(parse),
            None => Setting {
                value: Value::Default(default),
                line: self.header_end(),
            },
        }
    }

    /// Returns the line after which a new directive belongs. Findings about an option that the
    /// script does not set point there too.
    pub(crate) fn header_end(&self) -> usize {
        self.last_in_header.unwrap_or(1)
    }

    /// Returns the text of each value that is not empty, by the option's name.
    pub(super) fn texts(&self) -> BTreeMap<&str, &str> {
        self.values
            .iter()
            .filter(|(_, value)| !value.text.is_empty())
            .map(|(name, value)| (name.as_str(), value.text.as_str()))
            .collect()
    }

    /// Records a fault, unless [`MAX_FAULTS`] have been recorded already.
    pub(crate) fn report(&mut self, fault: Fault) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        }
    }

    /// Records a fault however many there are. This is for kinds that a script has only a few of.
    pub(crate) fn report_always(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    pub(crate) fn has_error_at(&self, line: Option<usize>) -> bool {
        let mut findings = self.faults.iter().map(Fault::finding);
        findings.any(|finding| finding.line == line && finding.is_error())
    }

    pub(super) fn faults(&self) -> &[Fault] {
        &self.faults
    }
}

/// A mistake in a script's directives.
#[derive(Debug)]
pub(crate) enum Fault {
    /// A value or the script itself is written wrongly.
    Malformed(Finding),
    /// A directive stands where the scheduler treats it otherwise than a reader would expect.
    /// Advice repeats such a finding, because it explains which line is edited.
    Misplaced(Finding),
}

impl Fault {
    pub(super) fn finding(&self) -> &Finding {
        match self {
            Self::Malformed(finding) | Self::Misplaced(finding) => finding,
        }
    }
}

/// How a directive can be added for an option that a script does not set.
pub(crate) enum NewDirective {
    /// The directive is this text followed by the value.
    StartsWith(String),
    /// No directive can be added, and `reason` tells the user why.
    Impossible { reason: String },
}

/// Returns the number of the first line that is neither blank nor a comment. If the script has no
/// such line, the number is that of the line after its last.
pub(crate) fn first_command_line(text: &str) -> usize {
    let header = numbered(text).take_while(|(_, line)| {
        let line = line.trim_ascii();
        line.is_empty() || line.starts_with('#')
    });
    header.count() + 1
}
