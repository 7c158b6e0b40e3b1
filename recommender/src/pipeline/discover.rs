//! Finding the job files of a call, and deciding which of them are read together.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ignore::{DirEntry, WalkBuilder};
use snugfit_proto::text;

use super::{
    error::Error,
    inputs::{Input, Inputs, Parsed},
    options::JobFiles,
    terraform_files, unread,
};
use crate::{
    document::{Problem, file},
    platform::{self, PlacementOptions, terraform},
    terminal,
};

/// This much of a file that is too large or not UTF-8 is searched for the signs of a job.
const SEARCHED_BYTES: u64 = 256 << 10;
/// These folders hold other people's code or build products.
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "target", "vendor"];

/// Files that are read together, and the units in them.
pub(super) struct Group {
    pub(super) inputs: Inputs,
    pub(super) parsed: Parsed,
}

/// Reads and parses every file of a call, each of them once.
///
/// The files that were named form one group. The files of each folder form another, because one
/// team's compute environment says nothing about another team's jobs. If the named files hold no
/// job, they join every folder's group instead.
pub(super) fn groups(files: &JobFiles, options: &PlacementOptions) -> Result<Vec<Group>, Error> {
    let (mut folders, named): (Vec<_>, Vec<_>) = files.paths.iter().partition(|path| path.is_dir());
    let mut named: Vec<_> = named.into_iter().map(|path| Input::read(path)).collect();
    if files.is_one_module {
        named.splice(
            ..0,
            folders
                .drain(..)
                .flat_map(|folder| terraform_files::module_files(folder)),
        );
    }
    let context: Vec<_> = files.context.iter().map(|path| Input::read(path)).collect();
    let group = |jobs: Vec<Input>| {
        let inputs = Inputs::new(jobs, &context);
        Group {
            parsed: inputs.parse(options),
            inputs,
        }
    };

    let mut groups = Vec::new();
    let mut shared = Vec::new();
    if !named.is_empty() {
        let Group { inputs, parsed } = group(named.clone());
        if parsed.has_no_job() && !folders.is_empty() {
            shared = named.clone();
        } else {
            groups.push(Group {
                inputs,
                parsed: parsed.require_job(),
            });
        }
    }
    let mut by_folder = Vec::from_iter(jobs_by_folder(&folders, &named).into_values());
    leave_out_parts_of_modules(&mut by_folder, &shared);
    for mut jobs in by_folder.into_iter().filter(|jobs| !jobs.is_empty()) {
        let first = jobs[0].path.clone();
        jobs.extend(shared.iter().cloned());
        let group = group(jobs);
        if group.parsed.has_no_job() {
            terminal::print_to_stderr(format_args!(
                "warning: {} is not used, since no job is beside it; name it too",
                first.display()
            ));
        } else {
            groups.push(group);
        }
    }
    if groups.is_empty() {
        return Err(Error::NoJobInFolders);
    }
    Ok(groups)
}

/// Leaves out the Terraform files that have nothing to do with jobs. Also leaves out the modules and
/// the templates that another module uses, because only their caller knows their values.
fn leave_out_parts_of_modules(by_folder: &mut [Vec<Input>], shared: &[Input]) {
    let (mut called, mut templates) = (BTreeSet::new(), BTreeSet::new());
    for jobs in by_folder
        .iter_mut()
        .filter(|jobs| jobs.iter().any(Input::is_terraform))
    {
        if terraform_files::read_support(jobs).is_none() {
            jobs.retain(|input| !input.is_terraform());
        } else if let Ok(Some(expansion)) = Inputs::new([jobs, shared].concat(), &[]).expansion() {
            called.extend(expansion.called_folders().iter().cloned());
            templates.extend(expansion.templates_of_jobs());
            if expansion.computed_files().is_empty() {
                jobs.retain(|input| !input.is_terraform());
            }
        }
    }
    if called.is_empty() && templates.is_empty() {
        return;
    }
    for jobs in by_folder {
        jobs.retain(|input| {
            let path = terraform::full_path(&input.path);
            let is_called =
                input.is_terraform() && path.parent().is_some_and(|it| called.contains(it));
            !is_called && !templates.contains(&path)
        });
    }
}

/// Returns the job files below `folders`, by the folder that directly holds them. A file that was
/// also `named`, or that two of the folders hold, is returned at most once.
fn jobs_by_folder(folders: &[&PathBuf], named: &[Input]) -> BTreeMap<PathBuf, Vec<Input>> {
    let mut seen: BTreeSet<_> = named
        .iter()
        .filter_map(|input| input.path.canonicalize().ok())
        .collect();
    let mut found = BTreeMap::<PathBuf, Vec<Input>>::new();
    for folder in folders {
        // Files that git ignores are searched too, because a gate must not pass over a generated
        // job.
        let walk = WalkBuilder::new(folder)
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| !is_skipped_folder(entry))
            .build();
        for entry in walk {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
                    if !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                        continue;
                    }
                    let kind = FileKind::from_extension(path);
                    if let Some(input) = kind.and_then(|kind| read_if_job(path, kind)) {
                        found
                            .entry(path.parent().unwrap_or(path).into())
                            .or_default()
                            .push(input);
                    } else if let Some(reason) = unread::reason_if_job(path) {
                        terminal::print_to_stderr(format_args!(
                            "warning: {} is left out: {reason}",
                            path.display()
                        ));
                    }
                }
                Ok(_) => {}
                Err(error) => found
                    .entry(PathBuf::new())
                    .or_default()
                    .push(unreadable(folder, &error)),
            }
        }
    }
    found
}

pub(super) fn is_skipped_folder(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    is_folder && (name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name))
}

/// Turns a failure to search `folder` into an input that is reported as unreadable.
fn unreadable(folder: &Path, error: &ignore::Error) -> Input {
    let path = match error {
        ignore::Error::WithPath { path, .. } => path,
        _ => folder,
    };
    let cause = error
        .io_error()
        .map_or(io::ErrorKind::Other, io::Error::kind);
    Input::from_text(path, Err(Problem::new(format!("cannot read it: {cause}"))))
}

/// What a file's extension says that it might be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FileKind {
    /// The file is YAML or JSON.
    Data,
    Script,
    Terraform,
    /// The file has no extension, so it counts only if it starts with `#!`.
    Bare,
}

impl FileKind {
    fn from_extension(path: &Path) -> Option<Self> {
        let Some(extension) = path.extension() else {
            return Some(Self::Bare);
        };
        let extension = extension.to_string_lossy().to_lowercase();
        if terraform::is_configuration(path) {
            Some(Self::Terraform)
        } else if platform::markers().any(|markers| markers.data_extensions.contains(&&*extension))
        {
            Some(Self::Data)
        } else if platform::markers()
            .any(|markers| markers.script_extensions.contains(&&*extension))
        {
            Some(Self::Script)
        } else {
            None
        }
    }
}

/// Reads a file that was found in a folder, and returns it if it is a job or goes with one. A job
/// that cannot be read or parsed is returned too, so that it is reported.
fn read_if_job(path: &Path, kind: FileKind) -> Option<Input> {
    // Whether a Terraform file matters shows only in the whole of its module.
    if kind == FileKind::Terraform {
        return Some(Input::read(path));
    }
    let text = match file::read(path) {
        Ok(text) => text,
        Err(problem) => {
            let may_be_job = match read_start(path) {
                Ok(start) => has_signs_of_job(&start, kind),
                Err(_) => kind != FileKind::Bare,
            };
            return may_be_job.then(|| Input::from_text(path, Err(problem)));
        }
    };
    if kind == FileKind::Bare && !text.starts_with("#!") {
        return None;
    }
    let has_job_key = kind == FileKind::Data && has_signs_of_job(text.as_bytes(), kind);
    let input = Input::from_text(path, Ok(text));
    let is_job = match &input.document {
        Ok(document) => platform::is_claimed(document),
        Err(_) => has_job_key,
    };
    is_job.then_some(input)
}

pub(super) fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    text::decode(File::open(path)?)
        .take(SEARCHED_BYTES)
        .read_to_end(&mut start)?;
    // No sign of a job holds a zero byte, and wide encodings put one between its letters.
    start.retain(|&byte| byte != 0);
    Ok(start)
}

/// Looks for a job's keys or directives. They are ASCII, so the bytes need not be valid UTF-8.
fn has_signs_of_job(bytes: &[u8], kind: FileKind) -> bool {
    match kind {
        FileKind::Data => {
            let keys: Vec<_> = platform::markers()
                .flat_map(|markers| markers.keys)
                .collect();
            let mut before_colons = bytes.split(|&byte| byte == b':');
            before_colons.next_back();
            before_colons.any(|mut before| {
                while let [rest @ .., b'"' | b'\'' | b' '] = before {
                    before = rest;
                }
                keys.iter().any(|key| before.ends_with(key.as_bytes()))
            })
        }
        FileKind::Terraform => true,
        FileKind::Bare if !bytes.starts_with(b"#!") => false,
        FileKind::Script | FileKind::Bare => {
            let directives: Vec<_> = platform::markers()
                .filter_map(|markers| markers.directive)
                .collect();
            bytes.split(|&byte| byte == b'\n').any(|line| {
                let mut options = directives
                    .iter()
                    .filter_map(|start| line.strip_prefix(start.as_bytes()));
                options.any(|rest| rest.trim_ascii_start().starts_with(b"-"))
            })
        }
    }
}
