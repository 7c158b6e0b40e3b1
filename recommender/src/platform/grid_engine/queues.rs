//! This module works out which of a site's queues can take a job. A queue is a set of slots on some
//! hosts, with its own limits and parallel environments.

use std::collections::BTreeMap;

use globset::Glob;
use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::{Bytes, Millis, grid_engine_size};

use super::{
    directives::{PARALLEL_ENVIRONMENT, QUEUES},
    resources::memory_resources,
    settings::{Listing, Settings},
};
use crate::platform::cluster::{
    BareNumber, Directives, LongestTime, QueueChoice, Token, parse_duration,
};

/// A queue's settings. Where they differ between its hosts, the most generous value counts.
#[derive(Clone)]
pub(super) struct Queue {
    name: String,
    environments: Vec<String>,
    max_time: Option<Millis>,
    /// The most that one slot may request of each memory resource that has a limit.
    max_memory: BTreeMap<&'static str, Bytes>,
}

impl Queue {
    /// Parses one queue from the output of `qconf -sq`.
    pub(super) fn from_listing(listing: &Listing<'_>) -> Option<Self> {
        let limit_of = |resource| Some((resource, highest(listing, resource, grid_engine_size)?));
        Some(Self {
            name: listing.get("qname")?.clone(),
            environments: values(listing.get("pe_list")?).map(String::from).collect(),
            max_time: highest(listing, "h_rt", |text| {
                parse_duration(text, BareNumber::Seconds)
            }),
            max_memory: memory_resources().filter_map(limit_of).collect(),
        })
    }
}

/// Returns all the values in a setting such as `4G,[@big=64G]`, whichever hosts they are for.
fn values(setting: &str) -> impl Iterator<Item = &str> {
    let words = setting.split([',', ' ', '[', ']']);
    words.filter_map(|word| word.rsplit('=').next().filter(|value| !value.is_empty()))
}

/// Returns the highest value of a limit, or `None` if some host has no such limit.
fn highest<T: Ord>(
    listing: &Listing<'_>,
    key: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    let parse = |text: &str| parse(text).filter(|_| !text.eq_ignore_ascii_case("infinity"));
    let limits: Option<Vec<T>> = values(listing.get(key)?).map(parse).collect();
    limits?.into_iter().max()
}

/// Returns a test of whether a name matches one of Grid Engine's patterns, or `None` if the pattern
/// is a placeholder or a logical expression.
fn matcher(pattern: &str) -> Option<impl Fn(&str) -> bool + use<>> {
    let is_word = pattern.starts_with(|c: char| c.is_ascii_uppercase() || c == '_');
    if pattern.contains(['$', '%', '|', '&', '!', '('])
        || is_word && !pattern.contains(char::is_lowercase)
    {
        return None;
    }
    let glob = Glob::new(pattern).ok()?.compile_matcher();
    Some(move |name: &str| glob.is_match(name))
}

/// What the site's queues allow a job.
#[derive(Default)]
pub(super) struct QueueLimits {
    pub(super) longest_time: Option<LongestTime>,
    /// The reason why no queue takes the job, whatever its time limit is.
    pub(super) refusal: Option<Finding>,
}

pub(super) fn limits(settings: &Settings, directives: &Directives) -> QueueLimits {
    let job = JobQueues {
        settings,
        directives,
    };
    match job.usable() {
        Ok(queues) => QueueLimits {
            longest_time: job.longest_time(&queues),
            refusal: None,
        },
        Err(refusal) => QueueLimits {
            longest_time: None,
            refusal: Some(refusal),
        },
    }
}

struct JobQueues<'a> {
    settings: &'a Settings,
    directives: &'a Directives,
}

impl<'a> JobQueues<'a> {
    /// Returns whether no queue that snugfit has not seen could take the job.
    fn is_certain(&self) -> bool {
        let list = self.directives.get(QUEUES);
        self.settings.has_all_queues
            || list.is_some_and(|list| !list.text.contains(['*', '?', '[']))
    }

    /// Returns the queues that may take the job. The list is empty if they are not known.
    fn usable(&self) -> Result<Vec<&'a Queue>, Finding> {
        let named = match self.directives.get(QUEUES) {
            Some(list) => self.named_in(list)?,
            None => self.settings.queues.iter().collect(),
        };
        self.narrow(named)
    }

    fn named_in(&self, list: &Token) -> Result<Vec<&'a Queue>, Finding> {
        let all = &self.settings.queues;
        let mut named = Vec::new();
        for item in list.text.split([',', ' ']).filter(|item| !item.is_empty()) {
            let pattern = match item.split('@').next() {
                Some("") | None => "*",
                Some(queue) => queue,
            };
            let (Some(matches), false) = (matcher(pattern), all.is_empty()) else {
                return Ok(Vec::new());
            };
            let count = named.len();
            named.extend(all.iter().filter(|queue| matches(&queue.name)));
            if named.len() > count {
                continue;
            }
            if !self.settings.has_all_queues {
                return Ok(Vec::new());
            }
            let message = format!("the site has no queue {pattern:?}, so qsub refuses the job");
            let error = Finding::new(Code::BadDirective, message).at(list.line);
            return Err(error.fix(format!("name one of {}", names(all.iter()))));
        }
        Ok(named)
    }

    /// Keeps the queues that offer the job's parallel environment and its memory.
    fn narrow(&self, mut queues: Vec<&'a Queue>) -> Result<Vec<&'a Queue>, Finding> {
        if queues.is_empty() {
            return Ok(queues);
        }
        if let Some(environment) = self.directives.get(PARALLEL_ENVIRONMENT)
            && let Some(matches) = matcher(&environment.text)
        {
            let offers = |queue: &&Queue| queue.environments.iter().any(|name| matches(name));
            queues.retain(offers);
            if queues.is_empty() {
                let problem = format!("offers the parallel environment {:?}", environment.text);
                return Err(self.refusal(
                    environment,
                    &problem,
                    offers,
                    "name another environment",
                ));
            }
        }
        // Any other time limit is compared with the longest time that these queues allow.
        if let Some(value) = self.directives.get("h_rt")
            && value.is_unlimited()
        {
            let allows = |queue: &&Queue| queue.max_time.is_none();
            queues.retain(allows);
            if queues.is_empty() {
                return Err(self.refusal(
                    value,
                    "allows an unlimited h_rt",
                    allows,
                    "give a time limit",
                ));
            }
        }
        for resource in memory_resources() {
            let Some(value) = self.directives.get(resource) else {
                continue;
            };
            let size = grid_engine_size(&value.text);
            let limit = |queue: &&Queue| queue.max_memory.get(resource).copied();
            let allows = |queue: &&Queue| limit(queue).is_none_or(|limit| size <= Some(limit));
            let most = queues.iter().filter_map(limit).max().unwrap_or_default();
            queues.retain(allows);
            if queues.is_empty() {
                let problem = format!("allows {resource}={}", value.text);
                let fix = format!("ask for at most {}", most.floored_to_mib());
                return Err(self.refusal(value, &problem, allows, &fix));
            }
        }
        Ok(queues)
    }

    fn refusal(
        &self,
        at: &Token,
        problem: &str,
        is_better: impl Fn(&&Queue) -> bool,
        fix: &str,
    ) -> Finding {
        let message = format!("no queue that the job may use {problem}, so it never starts");
        let fix = match names(self.settings.queues.iter().filter(is_better)) {
            better if better.is_empty() => fix.into(),
            better => format!("{fix}, or use another queue, such as {better}"),
        };
        Finding::refusal(Code::NoHostFits, self.is_certain(), message)
            .at(at.line)
            .fix(fix)
    }

    fn longest_time(&self, queues: &[&Queue]) -> Option<LongestTime> {
        let with_limit = |queue: &&Queue| Some((queue.max_time?, queue.name.clone()));
        let limits: Option<Vec<_>> = queues.iter().map(with_limit).collect();
        let (limit, name) = limits?.into_iter().max()?;
        Some(LongestTime {
            limit,
            set_by: format!("the queue {name}"),
            is_certain: self.is_certain(),
        })
    }
}

/// Returns the option that chooses each queue which could take the job, with its longest time.
pub(super) fn choices(settings: &Settings, directives: &Directives) -> Vec<QueueChoice> {
    let job = JobQueues {
        settings,
        directives,
    };
    let usable = job.narrow(settings.queues.iter().collect());
    let choice = |queue: &Queue| QueueChoice {
        option: format!("-q {}", queue.name),
        max_time: queue.max_time,
    };
    usable.unwrap_or_default().into_iter().map(choice).collect()
}

fn names<'a>(queues: impl Iterator<Item = &'a Queue>) -> String {
    Vec::from_iter(queues.map(|queue| queue.name.as_str())).join(", ")
}
