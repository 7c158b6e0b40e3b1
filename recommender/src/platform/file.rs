//! A file that a platform is given to parse.

use std::{path::PathBuf, rc::Rc};

use crate::document::Document;

/// The position of a file among those that are read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(pub(crate) usize);

#[derive(Clone)]
pub(crate) struct File {
    pub(crate) id: FileId,
    /// The file's path, as messages show it.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) document: Rc<Document>,
    /// Whether the file was given with `--context`. Such a file is never edited.
    pub(crate) is_context: bool,
    /// Whether the file was not given, and is read only because a Terraform module depends on it.
    pub(crate) is_support: bool,
    /// The address of the Terraform resource from which the document was computed, if it was.
    pub(crate) address: Option<String>,
}
