//! Something that the reader of a result should know. `docs/reference.md` lists the codes.

use serde::Serialize;

use crate::document::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    /// Programs match on it, so it never changes.
    pub(crate) code: &'static str,
    pub(crate) severity: Severity,
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
    /// What to do, unless the message says so.
    pub(crate) fix: Option<String>,
}

impl Finding {
    pub(crate) fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            line: None,
            message: message.into(),
            fix: None,
        }
    }

    pub(crate) fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(code, message)
        }
    }

    pub(crate) fn note(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::error(code, message)
        }
    }

    pub(crate) fn from_problem(code: &'static str, problem: Problem) -> Self {
        Self {
            line: problem.line,
            ..Self::error(code, problem.message)
        }
    }

    /// An error if the platform is known to refuse the job, and a warning if it is only thought to.
    pub(crate) fn refusal(
        code: &'static str,
        is_certain: bool,
        message: impl Into<String>,
    ) -> Self {
        if is_certain {
            Self::error(code, message)
        } else {
            Self::warning(code, message)
        }
    }

    /// A fault that advice does not mend, since it is not one of size.
    pub(crate) fn left_over(self) -> Self {
        Self {
            severity: Severity::Warning,
            message: format!("the job still cannot run: {}", self.message),
            ..self
        }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    pub(crate) fn at(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }
}
