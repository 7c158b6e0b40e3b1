//! The files of a Terraform configuration, found by their paths.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
};

use hcl_edit::structure::Body;

use super::value::Span;
use crate::platform::{File, FileId};

/// Returns whether a file declares resources, variables and modules.
pub(crate) fn is_configuration(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.') && (name.ends_with(".tf") || name.ends_with(".tofu"))
}

/// Returns whether a file can add to a module or set its variables, in a form that is not read.
pub(crate) fn is_unread_part(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".tf.json") || name.ends_with(".tofu.json") || name == "terragrunt.hcl"
}

/// Returns whether a file gives values to variables.
pub(crate) fn is_variable_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".tfvars") || name.ends_with(".tfvars.json")
}

/// Returns a path without the `.` and `..` that can be taken out of it.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => {
                tidied.pop();
            }
            other => tidied.push(other),
        }
    }
    tidied
}

/// Returns the form of a path by which two mentions of one file are recognised.
pub(crate) fn full_path(path: &Path) -> PathBuf {
    tidy(&std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()))
}

/// Returns the folders of the modules on this disk that a configuration file in `folder` calls.
pub(crate) fn called_folders(body: &Body, folder: &Path) -> Vec<PathBuf> {
    let calls = body.get_blocks("module");
    let sources = calls.filter_map(|call| call.body.get_attribute("source")?.value.as_str());
    sources
        .filter_map(|source| local_folder(source, folder))
        .collect()
}

pub(super) fn local_folder(source: &str, caller: &Path) -> Option<PathBuf> {
    let is_local = source.starts_with("./") || source.starts_with("../");
    is_local.then(|| tidy(&caller.join(source)))
}

pub(super) struct Source {
    pub(super) file: File,
    pub(super) path: PathBuf,
    /// The offset of each line break.
    line_ends: Vec<usize>,
}

impl Source {
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn text(&self) -> &str {
        self.file.document.text()
    }

    pub(super) fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }
}

pub(super) struct Sources {
    by_id: BTreeMap<FileId, Source>,
    by_path: BTreeMap<PathBuf, FileId>,
    /// The files that expressions have asked for, whether or not they were there.
    pub(super) requested: RefCell<BTreeSet<PathBuf>>,
    /// Whether an expression reads a file whose name is not known.
    pub(super) has_unnamed_request: Cell<bool>,
}

impl Sources {
    pub(super) fn new(files: &[File]) -> Self {
        let (mut by_id, mut by_path) = (BTreeMap::new(), BTreeMap::new());
        for file in files {
            let line_ends = file.document.text().match_indices('\n').map(|(at, _)| at);
            let source = Source {
                path: full_path(&file.path),
                line_ends: line_ends.collect(),
                file: file.clone(),
            };
            by_path.insert(source.path.clone(), file.id);
            by_id.insert(file.id, source);
        }
        Self {
            by_id,
            by_path,
            requested: RefCell::default(),
            has_unnamed_request: Cell::default(),
        }
    }

    pub(super) fn get(&self, id: FileId) -> &Source {
        &self.by_id[&id]
    }

    /// Iterates over the files in the order in which they were given.
    pub(super) fn all(&self) -> impl Iterator<Item = &Source> {
        self.by_id.values()
    }

    /// Iterates over the files in and below a folder, in the order of their paths.
    pub(super) fn below<'a>(&'a self, folder: &Path) -> impl Iterator<Item = &'a Source> + use<'a> {
        let folder = folder.to_owned();
        let from_folder = self.by_path.range(folder.clone()..);
        let below = from_folder.take_while(move |(path, _)| path.starts_with(&folder));
        below.map(|(_, &id)| self.get(id))
    }

    /// Returns the configuration files of a module. A later one overrides an earlier one.
    pub(super) fn module_files(&self, folder: &Path) -> Vec<(&Source, &Body)> {
        let mut files = Vec::new();
        for source in self
            .below(folder)
            .filter(|source| source.folder() == folder)
        {
            // OpenTofu reads a `.tofu` file in place of the `.tf` file with the same name.
            let replacement = source.path.with_extension("tofu");
            let is_replaced = replacement != source.path && self.by_path.contains_key(&replacement);
            if let Some(body) = source.file.document.hcl()
                && is_configuration(&source.path)
                && !is_replaced
            {
                files.push((source, body));
            }
        }
        files.sort_by_key(|(source, _)| {
            let stem = source
                .path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy();
            stem == "override" || stem.ends_with("_override")
        });
        files
    }

    /// Returns a file that an expression reads.
    pub(super) fn request(&self, path: PathBuf) -> Option<&Source> {
        let found = self.by_path.get(&path).map(|&id| self.get(id));
        self.requested.borrow_mut().insert(path);
        found
    }

    pub(super) fn line(&self, span: Span) -> usize {
        let line_ends = &self.get(span.file).line_ends;
        line_ends.partition_point(|&end| end < span.start) + 1
    }

    /// Returns `FILE:LINE`.
    pub(super) fn describe(&self, span: Span) -> String {
        format!("{}:{}", self.get(span.file).file.name, self.line(span))
    }
}
