//! The size of a task's input.

use std::{path::PathBuf, time::Instant};

use snugfit_proto::Bytes;
use walkdir::WalkDir;

use crate::{budget::Budget, warn};

/// Adds up the files in `paths`. It runs before the task, which may consume its input.
pub(crate) fn size(paths: Vec<PathBuf>, budget: &mut Budget) -> Option<Bytes> {
    if paths.is_empty() {
        return None;
    }
    match budget.spend(0.5, move |deadline| add_up(&paths, deadline)) {
        Some(Ok(Some(total))) => return Some(total),
        Some(Err(error)) => warn(format_args!("the input's size is not recorded: {error}")),
        Some(Ok(None)) | None => warn("the input took too long to add up; give --input-bytes"),
    }
    None
}

fn add_up(paths: &[PathBuf], deadline: Instant) -> walkdir::Result<Option<Bytes>> {
    let mut total = Bytes(0);
    // Workflow engines stage inputs as links.
    for entry in paths
        .iter()
        .flat_map(|path| WalkDir::new(path).follow_links(true))
    {
        if Instant::now() > deadline {
            return Ok(None);
        }
        let metadata = entry?.metadata()?;
        if metadata.is_file() {
            total = total + Bytes(metadata.len());
        }
    }
    Ok(Some(total))
}
