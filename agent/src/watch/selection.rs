//! Decides which of a machine's tasks `watch` records.

use std::str::FromStr;

use nix::unistd::Uid;
use snugfit_proto::Profile;
use wildmatch::WildMatch;

#[derive(Clone, Default, clap::Args)]
pub(super) struct Selection {
    /// Record only the tasks that match; may be repeated. KEY is workload (the default), scope,
    /// platform, uid or user (of a cluster's job only), and PATTERN may hold * and ?
    #[arg(long, value_name = "[KEY=]PATTERN")]
    include: Vec<Rule>,
    /// Leave out the tasks that match, even if they are included; may be repeated
    #[arg(long, value_name = "[KEY=]PATTERN")]
    exclude: Vec<Rule>,
}

impl Selection {
    /// Returns whether a task with these `names`, whose first process belongs to `uid`, is recorded.
    pub(super) fn includes(&self, names: &Profile, uid: Option<Uid>) -> bool {
        let any_matches = |rules: &[Rule]| rules.iter().any(|rule| rule.matches(names, uid));
        (self.include.is_empty() || any_matches(&self.include)) && !any_matches(&self.exclude)
    }
}

#[derive(Clone)]
struct Rule {
    key: Key,
    pattern: WildMatch,
}

#[derive(Clone, Copy)]
enum Key {
    Workload,
    Scope,
    Platform,
    User,
    Uid,
}

#[derive(Debug, thiserror::Error)]
enum BadRule {
    #[error("{0:?} is not a key; write workload, scope, platform, user or uid before the =")]
    UnknownKey(String),
    #[error("a uid is a number, which `id -u NAME` prints")]
    UidIsNoNumber,
    #[error("the pattern is empty; write * to match every task")]
    EmptyPattern,
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(text: &str) -> Result<Self, BadRule> {
        let (key, pattern) = text.split_once('=').unwrap_or(("workload", text));
        let key = match key.to_ascii_lowercase().as_str() {
            "workload" => Key::Workload,
            "scope" => Key::Scope,
            "platform" => Key::Platform,
            "user" => Key::User,
            "uid" => Key::Uid,
            _ => return Err(BadRule::UnknownKey(key.into())),
        };
        match key {
            Key::Uid if pattern.contains(char::is_alphabetic) => {
                return Err(BadRule::UidIsNoNumber);
            }
            // Most tasks have an empty scope.
            Key::Scope => {}
            _ if pattern.is_empty() => return Err(BadRule::EmptyPattern),
            _ => {}
        }
        Ok(Self {
            key,
            pattern: WildMatch::new(pattern),
        })
    }
}

impl Rule {
    fn matches(&self, names: &Profile, uid: Option<Uid>) -> bool {
        let value = match self.key {
            Key::Workload => Some(names.workload.name.to_string()),
            Key::Scope => Some(names.workload.scope.to_string()),
            Key::Platform => Some(names.platform.to_string()),
            Key::User => names.user.as_ref().map(ToString::to_string),
            Key::Uid => uid.map(|uid| uid.to_string()),
        };
        value.is_some_and(|value| self.pattern.matches(&value))
    }
}
