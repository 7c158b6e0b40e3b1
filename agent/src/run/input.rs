//! Measures the size of a task's input files.

use std::{path::PathBuf, time::Instant};

use snugfit_proto::Bytes;
use walkdir::WalkDir;

use super::budget::TimeBudget;
use crate::log;

#[derive(Debug, thiserror::Error)]
enum InputError {
    #[error("the input's size is not recorded: {0}")]
    Unreadable(#[from] walkdir::Error),
    #[error("the input took too long to add up; give --input-bytes")]
    TimedOut,
}

/// Returns the total size of the files in `paths`, or prints a warning and returns `None`. It must
/// be called before the task starts, because the task may delete its input.
pub(super) fn total_size(paths: Vec<PathBuf>, budget: &mut TimeBudget) -> Option<Bytes> {
    if paths.is_empty() {
        return None;
    }
    let result = budget.spend(0.5, move |deadline| add_up(&paths, deadline));
    match result.unwrap_or(Err(InputError::TimedOut)) {
        Ok(total) => Some(total),
        Err(error) => {
            log::warn(error);
            None
        }
    }
}

fn add_up(paths: &[PathBuf], deadline: Instant) -> Result<Bytes, InputError> {
    let mut total = Bytes(0);
    for path in paths {
        // Links are followed because workflow engines stage their inputs as links.
        for entry in WalkDir::new(path).follow_links(true) {
            if Instant::now() > deadline {
                return Err(InputError::TimedOut);
            }
            let metadata = entry?.metadata()?;
            if metadata.is_file() {
                total = total + Bytes(metadata.len());
            }
        }
    }
    Ok(total)
}
