//! The use case of `recommend instrument`: name a job's workload, and put its command under the
//! agent.

use std::path::Path;

use snugfit_engine::finding::Finding;

use super::{
    error::Error,
    inputs::{Input, Inputs},
    options::Destination,
    proposal::Proposal,
    staged_edits::StagedEdits,
    terraform_files, write,
};
use crate::{
    platform::{InstrumentOptions, PlacementOptions},
    report::{Report, Status},
};

/// Edits every unit of a file or of a Terraform module, or only the one that is called `unit_name`.
pub(crate) fn instrument(
    path: &Path,
    unit_name: Option<&str>,
    options: &InstrumentOptions,
    destination: &Destination,
) -> Result<Vec<Report>, Error> {
    let given = match terraform_files::module_files(path) {
        files if files.is_empty() => vec![Input::read(path)],
        files => files,
    };
    let inputs = Inputs::new(given, &[]);
    let mut parsed = inputs.parse(&PlacementOptions::default()).require_job();
    let names = parsed.unit_names();
    if let Some(name) = unit_name {
        parsed
            .units
            .retain(|found| found.unit.info().is_called(name));
    }
    let is_unknown = parsed.units.is_empty() && !names.is_empty();
    let would_share_name = parsed.units.len() > 1 && options.name.is_some();
    if is_unknown || would_share_name {
        return Err(Error::UnitNeeded { units: names });
    }

    let mut proposals = Vec::new();
    for found in &parsed.units {
        let (rewrite, findings) = found.unit.instrument(options);
        let status = if findings.iter().any(Finding::is_error) {
            Status::NoAdvice
        } else if rewrite.edits.is_empty() {
            Status::Keep
        } else {
            Status::Change
        };
        let report = Report {
            findings,
            ..found.report(&inputs, status, None)
        };
        proposals.push(Proposal {
            file: found.file,
            report,
            rewrite,
        });
    }
    let staged = StagedEdits::new(&inputs, &proposals);
    let reports = write::write(staged, proposals, &inputs, destination).reports;
    Ok(inputs.in_file_order(reports, parsed.unreadable))
}
