//! The names that decide whether two reports describe the same task, and whether two tasks belong
//! to the same workload.

use std::{fmt, fs, path::Path};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{error::Invalid, unique::fresh_uuid};

/// Two reports of one task give times that are at most this far apart. Accounting has local times, so
/// this has to cover an import that was made in the wrong time zone.
pub const MAX_CLOCK_GAP: jiff::SignedDuration = jiff::SignedDuration::from_hours(48);

const FUNCTION_SEPARATOR: &str = "::";

/// Text of at most `MAX` bytes with no control characters, which is therefore safe to use in a
/// store's key and to print on a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name<const MAX: usize = 256>(String);

impl<const MAX: usize> Name<MAX> {
    /// Converts any text to a name, because an invalid name must never stop a task. Text that is
    /// too long or holds control characters is shortened and cleaned, and gets a digest of the
    /// original as a suffix, so that different texts still give different names.
    pub fn fit(text: &str) -> Self {
        if let Ok(name) = Self::try_from(text.to_owned()) {
            return name;
        }
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes())
            .simple()
            .to_string();
        let printable = text.replace(char::is_control, "?");
        let prefix = &printable[..printable.floor_char_boundary(MAX - digest.len() - 1)];
        Self(format!("{prefix}~{digest}"))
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

/// A name for the fields that a merge may add to a profile. Its limit is low, because the merged
/// profile has to stay small.
pub type ShortName = Name<80>;

/// A group of tasks that do the same kind of work, so that past tasks predict the next one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workload {
    /// The namespace of the name, such as a user or a folder. It may be empty.
    pub scope: Name,
    #[serde(rename = "workload")]
    pub name: Name,
}

impl Workload {
    /// The environment variable that names a workload, in a task's environment or in a job file.
    pub const VARIABLE: &str = "SNUGFIT_WORKLOAD";

    /// Returns the workload with a name that a person or a platform chose.
    pub fn named(scope: Option<&str>, name: &str) -> Self {
        Self {
            scope: Name::fit(scope.unwrap_or_default()),
            name: Name::fit(name),
        }
    }

    /// Returns the workload of one function that the workers of this workload's node run.
    #[must_use]
    pub fn for_function(&self, function: &str) -> Self {
        Self {
            scope: self.scope.clone(),
            name: Name::fit(&format!("{}{FUNCTION_SEPARATOR}{function}", self.name)),
        }
    }

    /// Returns the function's name if this workload is one that [`Self::for_function`] gives for
    /// `node`.
    pub fn function_on(&self, node: &Self) -> Option<&str> {
        let rest = self.name.as_str().strip_prefix(node.name.as_str())?;
        rest.strip_prefix(FUNCTION_SEPARATOR)
            .filter(|_| self.scope == node.scope)
    }

    /// Returns the workload with a name that was taken from a program or a file. Its scope defaults
    /// to `folder`, so that unrelated users who both run `python3` never share history.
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

/// The identifier of a task, which is the same in every report of that task.
pub type ProfileId = Name<1024>;

/// The identity of a task as its scheduler knows it. A field is empty if the platform has no such
/// concept.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScheduledTask<'a> {
    pub platform: &'a str,
    /// The cluster or account, on platforms whose job ids are unique only within one of them.
    pub site: &'a str,
    /// The job id, joined with the submission time on platforms that reuse job ids.
    pub job: &'a str,
    pub task: &'a str,
    /// The container or node that was measured, if the task has several.
    pub part: &'a str,
    pub attempt: u32,
}

impl ProfileId {
    /// Returns a new id for a task that has no scheduler. Later ids sort later, so that sled
    /// appends its writes in key order.
    pub fn unscheduled() -> Self {
        Self(fresh_uuid().to_string())
    }

    /// Returns the id of a scheduled task. The ids of one job's tasks sort together.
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
        let escaped = parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string());
        Self::fit(&escaped.join("/"))
    }
}
