//! Which units the options mean, and which options cannot go with the given paths.

use std::collections::BTreeSet;

use super::{
    error::Error,
    inputs::Parsed,
    options::{AdviseOptions, Destination},
    terraform_files,
};
use crate::document::Problem;

/// Refuses paths that cannot be what the user meant, before anything is read or run.
pub(super) fn validate_paths(options: &AdviseOptions) -> Result<(), Error> {
    let paths = &options.files.paths;
    if (options.is_about_one_file() || options.unit.is_some())
        && let Some(folder) = paths
            .iter()
            .find(|path| path.is_dir() && terraform_files::module_files(path).is_empty())
    {
        return Err(Error::FolderForOneJob(folder.clone()));
    }
    for path in paths.iter().skip(1) {
        let looks_like_program = !path.to_string_lossy().contains(['.', '/']);
        if looks_like_program && !path.exists() {
            return Err(Error::CommandWithoutSeparator(path.clone()));
        }
    }
    for path in paths {
        let is_stream = path.exists() && !path.is_file() && !path.is_dir();
        if is_stream && options.destination == Destination::InPlace {
            return Err(Error::NotRewritable(path.clone()));
        }
    }
    Ok(())
}

/// Keeps only the units that the options mean.
pub(super) fn select(mut parsed: Parsed, options: &AdviseOptions) -> Result<Parsed, Error> {
    // A file that could not be read may be the environment of the one job that the user cares
    // about.
    if options.is_about_one_file() && !parsed.unreadable.is_empty() {
        parsed.units.clear();
    }
    let Some(first_file) = parsed.units.first().map(|found| found.file) else {
        return Ok(parsed);
    };
    let names = parsed.unit_names();
    let units = &mut parsed.units;
    match &options.unit {
        // A unit's own name counts before another unit's alias.
        Some(name) if names.contains(name) => units.retain(|found| found.unit.info().name == *name),
        Some(name) => units.retain(|found| found.unit.info().is_called(name)),
        // Of a definition and the submission that overrides it, the submission decides the job.
        None if options.is_about_one_unit() && units.len() == 2 => {
            units.retain(|found| !found.unit.info().is_overridden);
        }
        None => {}
    }

    let files: BTreeSet<_> = units.iter().map(|found| found.file).collect();
    if files.len() > 1 && options.is_about_one_file() {
        return Err(Error::SeveralJobs { units: names });
    }
    if units.is_empty() || (units.len() > 1 && options.is_about_one_unit()) {
        units.clear();
        let message = Error::UnitNeeded { units: names }.to_string();
        parsed.unreadable.push((first_file, Problem::new(message)));
    }
    Ok(parsed)
}
