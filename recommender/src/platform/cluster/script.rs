//! This module parses a job script. It needs nothing but the script's own text.

use std::rc::Rc;

use snugfit_proto::Workload;

use super::{commands::Commands, dialect::Dialect, directives::Directives, token::Token};
use crate::{
    document::{Document, Edit},
    platform::{File, FileId},
};

/// A job script as one scheduler reads it.
pub(crate) struct Script {
    pub(super) file: FileId,
    document: Rc<Document>,
    pub(super) dialect: &'static dyn Dialect,
    pub(crate) directives: Directives,
    pub(crate) commands: Commands,
}

impl Script {
    pub(super) fn parse(file: &File, dialect: &'static dyn Dialect) -> Self {
        let text = file.document.text();
        let directives = dialect.read_directives(text);
        Self {
            file: file.id,
            document: file.document.clone(),
            dialect,
            directives,
            commands: Commands::read(text, dialect),
        }
    }

    pub(super) fn text(&self) -> &str {
        self.document.text()
    }

    /// Returns the value that names the script's workload: `SNUGFIT_WORKLOAD` if a directive sets
    /// it, and otherwise the job's name.
    pub(super) fn workload_name(&self) -> Option<&Token> {
        let variable = self.directives.get(Workload::VARIABLE);
        variable.or(self.directives.get(Directives::JOB_NAME))
    }

    /// Returns the edit that replaces `old`, the value of the option `name`.
    pub(super) fn replace_value(&self, name: &str, old: &Token, new: String) -> Edit {
        Edit::replace_in_line(self.text(), old.line, old.range(), name, new)
    }

    /// Returns the edit that adds `directive`, which sets the option `name`, below the other ones.
    pub(super) fn add_directive(&self, name: &str, directive: String) -> Edit {
        Edit::insert_line_after(self.text(), self.directives.header_end(), name, directive)
    }
}
