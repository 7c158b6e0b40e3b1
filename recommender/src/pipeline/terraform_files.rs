//! Finding the files that a Terraform module depends on: the rest of its folder, its variables, the
//! modules that it calls, and the modules nearby that call those too.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;

use super::{
    discover::{is_skipped_folder, read_start},
    inputs::Input,
};
use crate::{
    document::file,
    platform::terraform::{
        SIGNS, called_folders, full_path, is_configuration, is_unread_part, is_variable_file, tidy,
    },
};

/// Callers are looked for below this many folders above a module, and this deep below each of them.
const CALLER_SEARCH_LEVELS: usize = 3;
/// Each search looks at this many files and folders at most.
const MAX_ENTRIES_SEARCHED: usize = 20_000;
/// Files of variables are looked for this deep below a module, as in `envs/prod/eu.tfvars`.
const VARIABLE_SEARCH_DEPTH: usize = 3;

/// Reads the other files of the modules that the `given` files belong to. Returns `None` if those
/// modules have no sign of a job.
pub(super) fn read_support(given: &[Input]) -> Option<Vec<Input>> {
    let configurations = given.iter().filter(|input| is_configuration(&input.path));
    let roots = BTreeSet::from_iter(configurations.clone().map(|input| folder_of(&input.path)));
    let mut seen = BTreeSet::from_iter(given.iter().map(|input| full_path(&input.path)));
    let mut support = Vec::new();
    let mut folders = BTreeSet::from_iter(roots.iter().map(|folder| full_path(folder)));
    let mut unvisited = Vec::from_iter(roots.iter().cloned());
    unvisited.extend(
        configurations
            .clone()
            .flat_map(calls_in)
            .filter(|it| folders.insert(full_path(it))),
    );
    while let Some(folder) = unvisited.pop() {
        for path in files_below(&folder, 1) {
            if is_configuration(&path) && seen.insert(full_path(&path)) {
                let input = Input::read(&path);
                unvisited.extend(
                    calls_in(&input)
                        .into_iter()
                        .filter(|it| folders.insert(full_path(it))),
                );
                support.push(input);
            }
        }
    }
    if !configurations.chain(&support).any(has_sign_of_job) {
        return None;
    }
    for root in &roots {
        let files = variable_files(root).into_iter();
        support.extend(
            files
                .filter(|path| seen.insert(full_path(path)))
                .map(|path| Input::read(&path)),
        );
        support.extend(callers_near(root, &folders, &mut seen));
    }
    Some(support)
}

/// Returns the files of variables below a module, and those beside it that no other module owns.
fn variable_files(root: &Path) -> Vec<PathBuf> {
    let nearby = parent_in_repository(root).map(|it| files_below(&it, VARIABLE_SEARCH_DEPTH));
    let mut files = [
        files_below(root, VARIABLE_SEARCH_DEPTH),
        nearby.unwrap_or_default(),
    ]
    .concat();
    let modules = BTreeSet::from_iter(
        files
            .iter()
            .filter(|it| is_configuration(it))
            .map(|it| full_path(&folder_of(it))),
    );
    files.retain(|path| {
        let path = full_path(path);
        let owner = path.ancestors().find(|folder| modules.contains(*folder));
        is_variable_file(&path) && owner.is_none_or(|owner| owner == full_path(root))
    });
    files
}

/// Other people's files lie above a repository, and in a folder that anyone can write to.
fn parent_in_repository(folder: &Path) -> Option<PathBuf> {
    let parent = tidy(&folder.join(".."));
    let is_public =
        fs::metadata(Path::new(".").join(&parent)).is_ok_and(|it| it.mode() & 0o002 != 0);
    let is_top = folder.join(".git").exists() || is_public || full_path(&parent).parent().is_none();
    (!is_top).then_some(parent)
}

/// Reads the configuration files of the module in `path`. There are none unless that is a folder.
pub(super) fn module_files(path: &Path) -> Vec<Input> {
    let paths = if path.is_dir() {
        files_below(path, 1)
    } else {
        Vec::new()
    };
    paths
        .iter()
        .filter(|path| is_configuration(path))
        .map(|path| Input::read(path))
        .collect()
}

fn folder_of(path: &Path) -> PathBuf {
    tidy(path.parent().unwrap_or(path))
}

fn calls_in(input: &Input) -> Vec<PathBuf> {
    let body = input
        .document
        .as_ref()
        .ok()
        .and_then(|document| document.hcl());
    body.map(|body| called_folders(body, &folder_of(&input.path)))
        .unwrap_or_default()
}

fn has_sign_of_job(input: &Input) -> bool {
    let has_sign = |bytes: &[u8]| {
        SIGNS
            .iter()
            .any(|sign| bytes.windows(sign.len()).any(|it| it == sign.as_bytes()))
    };
    match &input.document {
        Ok(document) => has_sign(document.text().as_bytes()),
        Err(_) => read_start(&input.path).is_ok_and(|start| has_sign(&start)),
    }
}

fn files_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let walk = WalkBuilder::new(Path::new(".").join(folder))
        .standard_filters(false)
        .max_depth(Some(depth))
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| !is_skipped_folder(entry))
        .build();
    let paths = walk
        .flatten()
        .take(MAX_ENTRIES_SEARCHED)
        .map(|entry| tidy(entry.path()));
    paths
        .filter(|path| {
            (is_configuration(path) || is_variable_file(path) || is_unread_part(path))
                && path.is_file()
        })
        .collect()
}

/// Returns the files near `root`, within its repository, that call any of the `modules` or
/// that may do so in a form which is not read.
fn callers_near(
    root: &Path,
    modules: &BTreeSet<PathBuf>,
    seen: &mut BTreeSet<PathBuf>,
) -> Vec<Input> {
    let mut callers = Vec::new();
    let mut folder = root.to_owned();
    for _ in 0..=CALLER_SEARCH_LEVELS {
        for path in files_below(&folder, CALLER_SEARCH_LEVELS + 1) {
            if is_variable_file(&path) || !seen.insert(full_path(&path)) {
                continue;
            }
            if is_unread_part(&path) {
                callers.extend(Some(Input::read_template(&path)).filter(|it| it.document.is_ok()));
                continue;
            }
            let Some(text) = file::read(&path).ok().filter(|text| text.contains("./")) else {
                continue;
            };
            let input = Input::from_text(&path, Ok(text));
            if calls_in(&input)
                .iter()
                .any(|it| modules.contains(&full_path(it)))
            {
                callers.push(input);
            }
        }
        let Some(parent) = parent_in_repository(&folder) else {
            break;
        };
        folder = parent;
    }
    callers
}
