//! This module reads and writes a script's time limit.

use snugfit_engine::{
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Millis;

use super::{
    directives::NewDirective,
    rewrite::{self, NewValue, RewriteError},
    script::Script,
    site::DirectiveTarget,
    values::{BareNumber, parse_duration},
};
use crate::{document::lines, platform::Rewrite};

/// How a scheduler's scripts state a time limit.
pub(crate) struct TimeSyntax {
    /// The options that end a job after some time. The first is the hard limit, and any other sends
    /// a warning signal that ends a job unless the job catches it.
    pub(crate) options: &'static [&'static str],
    /// The text of a new directive for the hard limit, up to its value.
    pub(crate) new_directive: String,
    pub(crate) bare_number: BareNumber,
    /// Whether a value may start with days, as in `2-00:00:00`.
    pub(crate) has_days: bool,
    /// Returns the limit that a line of the script gives to a step of the job.
    pub(crate) step_limit: fn(&str) -> Option<&str>,
}

/// The longest time limit that a site lets a job have.
pub(crate) struct LongestTime {
    pub(crate) limit: Millis,
    /// What sets that limit, as the subject of a sentence.
    pub(crate) set_by: String,
    /// Whether nothing that snugfit cannot see could lift the limit.
    pub(crate) is_certain: bool,
}

/// A queue or a partition that a job could name.
pub(crate) struct QueueChoice {
    /// The option that names it.
    pub(crate) option: String,
    pub(crate) max_time: Option<Millis>,
}

impl QueueChoice {
    fn takes(&self, limit: Millis) -> bool {
        self.max_time.is_none_or(|max_time| limit <= max_time)
    }
}

/// Returns a note if some queues would take a job with the time limit `shorter`, and do not take it
/// with its `current` one.
pub(super) fn shorter_queues(
    choices: &[QueueChoice],
    current: Millis,
    shorter: Millis,
) -> Option<Finding> {
    let opened = choices
        .iter()
        .filter(|it| it.takes(shorter) && !it.takes(current));
    let options = Vec::from_iter(opened.map(|it| it.option.as_str()));
    if options.is_empty() {
        return None;
    }
    let message = format!(
        "a time limit of {shorter} is within the limit of `{}`, and the present {current} is not; a \
         job often starts sooner there",
        options.join("` and `")
    );
    Some(Finding::new(Code::ShorterQueueFits, message))
}

impl LongestTime {
    /// Returns a finding if a job with the time limit `wanted` would never start.
    pub(super) fn check(
        &self,
        wanted: Millis,
        line: usize,
        syntax: &TimeSyntax,
        choices: &[QueueChoice],
    ) -> Option<Finding> {
        if wanted <= self.limit {
            return None;
        }
        let message = format!(
            "{} allows a time limit of at most {}, so a job that asks for {wanted} is refused or \
             never starts",
            self.set_by, self.limit
        );
        let mut fix = format!(
            "ask for at most {}",
            format_duration(self.limit, "", syntax)
        );
        for choice in choices.iter().filter(|choice| choice.takes(wanted)) {
            fix += &format!(", or use {}", choice.option);
        }
        Some(
            Finding::refusal(Code::TimeLimit, self.is_certain, message)
                .at(line)
                .fix(fix),
        )
    }
}

impl Script {
    /// Returns the time after which the first of the script's limits is reached.
    pub(super) fn time_limit(&self) -> Setting<Millis> {
        let limits = self.time_limits().into_iter().map(|(_, limit)| limit);
        let earliest = limits.min_by_key(|limit| limit.get());
        earliest.unwrap_or(Setting::unset(self.directives.header_end()))
    }

    /// Returns whether the script asks for no limit, which is not the same as leaving it to the
    /// site.
    pub(super) fn has_unlimited_time(&self) -> bool {
        let hard_limit = self.directives.get(self.dialect.time_syntax().options[0]);
        hard_limit.is_some_and(|token| token.is_unlimited() || token.text == "0")
    }

    /// Returns the limits of the job's steps.
    pub(super) fn step_time_limits(&self) -> Vec<Setting<Millis>> {
        let syntax = self.dialect.time_syntax();
        let limit_in = |(line, text): (usize, &str)| {
            let limit = parse_duration((syntax.step_limit)(text)?, syntax.bare_number)?;
            let value = Value::Written(limit);
            Some(Setting { value, line })
        };
        lines::numbered(self.text()).filter_map(limit_in).collect()
    }

    /// Returns the options that set a limit, or that hold something which may stand for one.
    fn time_limits(&self) -> Vec<(&'static str, Setting<Millis>)> {
        let syntax = self.dialect.time_syntax();
        let mut limits = Vec::new();
        for &name in syntax.options {
            let Some(token) = self.directives.get(name) else {
                continue;
            };
            let limit = token.setting(|text| parse_duration(text, syntax.bare_number));
            if limit.value != Value::Unset {
                limits.push((name, limit));
            }
        }
        limits
    }

    /// Moves all of the script's limits by the same amount, so that the earliest becomes `limit`
    /// and a warning signal keeps its lead.
    pub(super) fn rewrite_time_limit(&self, limit: Millis) -> Result<Rewrite, RewriteError> {
        let syntax = self.dialect.time_syntax();
        let earliest = self.time_limit().get().unwrap_or_default();
        let mut limits = Vec::new();
        for (name, old) in self.time_limits() {
            limits.push((name, limit + (old.get().unwrap_or_default() - earliest)));
        }
        if limits.is_empty() {
            limits.push((syntax.options[0], limit));
        }
        let target = |&(name, _): &(&str, Millis)| DirectiveTarget {
            name: name.into(),
            if_missing: NewDirective::StartsWith(syntax.new_directive.clone()),
        };
        let targets = Vec::from_iter(limits.iter().map(target));
        let values = targets.iter().zip(&limits).map(|(target, &(name, limit))| {
            let old = self.directives.get(name).map(|token| token.text.as_str());
            NewValue {
                target,
                text: format_duration(limit, old.unwrap_or_default(), &syntax),
            }
        });
        rewrite::set_values(self, &Vec::from_iter(values))
    }
}

/// Writes a duration as a bare number if the `old` value was one, and otherwise with colons.
fn format_duration(time: Millis, old: &str, syntax: &TimeSyntax) -> String {
    let seconds = time.0.div_ceil(1000);
    if old.parse::<u64>().is_ok() {
        return match syntax.bare_number {
            BareNumber::Seconds => seconds.to_string(),
            BareNumber::Minutes => seconds.div_ceil(60).to_string(),
        };
    }
    let (hours, rest) = (
        seconds / 3600,
        format!("{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    );
    if syntax.has_days && old.contains('-') {
        format!("{}-{:02}:{rest}", hours / 24, hours % 24)
    } else {
        format!("{hours:02}:{rest}")
    }
}
