//! What makes two reports the same task, and two tasks the same workload.

use std::{fmt, fs, path::Path};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Invalid;

/// Text of at most `MAX` bytes with no control characters, so it is safe in a key or a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name<const MAX: usize = 256>(String);

impl<const MAX: usize> Name<MAX> {
    /// Makes any text a name, keeping different texts apart: a name must never stop a task.
    pub fn fit(text: &str) -> Self {
        Self::try_from(text.to_owned()).unwrap_or_else(|_| {
            let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes())
                .simple()
                .to_string();
            let printable = text.replace(char::is_control, "?");
            let start = &printable[..printable.floor_char_boundary(MAX - digest.len() - 1)];
            Self(format!("{start}~{digest}"))
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<const MAX: usize> TryFrom<String> for Name<MAX> {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        if text.len() > MAX {
            Err(Invalid(format!(
                "holds {} bytes; the limit is {MAX}",
                text.len()
            )))
        } else if text.contains(char::is_control) {
            Err(Invalid("holds a control character".into()))
        } else {
            Ok(Self(text))
        }
    }
}

impl<const MAX: usize> From<Name<MAX>> for String {
    fn from(name: Name<MAX>) -> Self {
        name.0
    }
}

impl<const MAX: usize> fmt::Display for Name<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// For the fields that a merge may add to a profile, which has to stay small.
pub type ShortName = Name<80>;

/// Tasks that are alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workload {
    pub scope: Name,
    #[serde(rename = "workload")]
    pub name: Name,
}

impl Workload {
    /// The variable that names a workload, in a task's environment or in a job file.
    pub const VARIABLE: &str = "SNUGFIT_WORKLOAD";

    /// A name that a person or a platform chose.
    pub fn named(scope: Option<&str>, name: &str) -> Self {
        Self {
            scope: Name::fit(scope.unwrap_or_default()),
            name: Name::fit(name),
        }
    }

    /// A name taken from a program or a file. It is scoped to its folder, so that strangers who
    /// both run `python3` never share history.
    pub fn guessed(scope: Option<&str>, name: &str, folder: &Path) -> Self {
        let folder = fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        Self::named(Some(scope.unwrap_or(&folder.to_string_lossy())), name)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.name)?;
        if self.scope.is_empty() {
            Ok(())
        } else {
            write!(f, " in scope {}", self.scope)
        }
    }
}

/// Equal for every report of one task.
pub type ProfileId = Name<1024>;

/// A task as its scheduler knows it. Parts that a platform lacks are empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScheduledTask<'a> {
    pub platform: &'a str,
    /// The cluster or account, where job ids are unique only within one.
    pub site: &'a str,
    /// With the submit time, where ids wrap.
    pub job: &'a str,
    pub task: &'a str,
    /// The container or node, where a task has several.
    pub part: &'a str,
    pub attempt: u32,
}

impl ProfileId {
    /// For a task with no scheduler. Later ids sort later, which keeps sled's writes in order.
    pub fn unscheduled() -> Self {
        Self(crate::fresh_uuid().to_string())
    }

    /// One job's tasks sort together.
    pub fn scheduled(task: ScheduledTask<'_>) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%');
        let ScheduledTask {
            platform,
            site,
            job,
            task,
            part,
            attempt,
        } = task;
        let parts = [platform, site, job, task, part, &attempt.to_string()];
        Self::fit(
            &parts
                .map(|part| utf8_percent_encode(part, ESCAPED).to_string())
                .join("/"),
        )
    }
}
