//! Findings: the errors, warnings and notes that come with a result.

mod registry;

use std::fmt;

use serde::{Serialize, Serializer};

pub use self::registry::Code;

/// How much a finding matters. The gravest comes first in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Error, Self::Warning, Self::Note];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The commands that report a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportedBy {
    /// `recommend check` reports the code for a job as it stands. Advice may report it too.
    Check,
    /// Only the commands that change a job report the code.
    Advice,
}

/// The registry's row for one code.
pub struct Definition {
    /// The code as users and programs see it. It never changes once it is released.
    pub name: &'static str,
    /// The severities that the code can have. The first is the usual one.
    pub severities: &'static [Severity],
    pub reported_by: ReportedBy,
    /// Whether an edit that would bring the finding about is withheld even if the finding is only a
    /// warning. An edit that would bring an error about is always withheld.
    pub blocks_write: bool,
    /// Whether a note with this code is a detail that advice prints only on request.
    pub is_minor: bool,
    /// The code's explanation in the manual.
    pub meaning: &'static str,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }

    /// Returns the code whose spelling is closest to `name`.
    pub fn nearest(name: &str) -> Self {
        let name = name.to_lowercase();
        let nearest = Self::ALL
            .iter()
            .min_by_key(|code| strsim::damerau_levenshtein(&name, code.name()));
        *nearest.expect("the registry is not empty")
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Something that the reader of a result should know.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// The line of the job file that the finding is about.
    pub line: Option<usize>,
    pub message: String,
    /// What the user should do, unless the message already says so.
    pub fix: Option<String>,
}

impl Finding {
    /// Makes a finding with the code's usual severity.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self::with_severity(code, code.definition().severities[0], message)
    }

    /// Makes a finding with one of the other severities that the registry lists for the code.
    pub fn with_severity(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        debug_assert!(
            code.definition().severities.contains(&severity),
            "the registry does not list {code} as a possible {severity}"
        );
        Self {
            code,
            severity,
            line: None,
            message: message.into(),
            fix: None,
        }
    }

    /// Makes an error if the platform is known to refuse the job, and a warning if it is only
    /// thought to.
    pub fn refusal(code: Code, is_certain: bool, message: impl Into<String>) -> Self {
        let severity = if is_certain {
            Severity::Error
        } else {
            Severity::Warning
        };
        Self::with_severity(code, severity, message)
    }

    /// Turns an error that the advice does not mend into a warning that accompanies the advice.
    #[must_use]
    pub fn into_reminder(self) -> Self {
        Self {
            severity: Severity::Warning,
            message: format!("the job still cannot run: {}", self.message),
            ..self
        }
    }

    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    #[must_use]
    pub fn at(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn is_minor_note(&self) -> bool {
        self.severity == Severity::Note && self.code.definition().is_minor
    }

    /// Returns whether an edit has to be withheld if it would bring this finding about.
    pub fn blocks_write(&self) -> bool {
        self.is_error() || self.code.definition().blocks_write
    }
}
