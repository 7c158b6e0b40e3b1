//! What a submission's memory should be. The submission is written out as a script, and is then
//! advised on exactly as a script is.

use std::{path::Path, rc::Rc};

use snugfit_engine::{
    advice::{Overrides, SchedulerEstimates, Verdict, advise_scheduler_request},
    placement::SchedulerRequest,
};

use super::{
    snapshot::{self, Entry},
    submission::Submission,
};
use crate::{
    document::{Document, Edit},
    platform::{
        Context, File, FileId, PlacementOptions, Platform, SiteCommands, grid_engine::GridEngine,
    },
    prices::Catalog,
};

pub(super) struct Correction {
    /// The whole of the job's new `l_hard` parameter.
    pub(super) resources: String,
    /// What changes and why, for the submitter.
    pub(super) summary: String,
    /// Whether every value goes down. A raise could leave the job with no host that fits it, so a
    /// raise is only ever suggested.
    pub(super) only_lowers: bool,
}

/// Returns the correction for a job, or `None` if it needs none or if there is any doubt.
pub(super) fn correction(
    job: &Submission,
    snapshot: &Path,
    scope: Option<&str>,
) -> Option<Correction> {
    let (header, entry) = snapshot::look_up(snapshot, &job.workload(scope)?)?;
    let script = plain_file(0, job.as_script()?);
    let settings = header.site.into_iter().filter(|text| !text.is_empty());
    let settings: Vec<_> = (1..)
        .zip(settings)
        .map(|(position, text)| plain_file(position, text))
        .collect();
    let files: Vec<_> = [&script].into_iter().chain(&settings).collect();

    let options = PlacementOptions {
        consumable: header.consumable,
        ..PlacementOptions::default()
    };
    let units = GridEngine
        .parse(&files, &options)
        .into_iter()
        .next()?
        .ok()?;
    let unit = units.first()?;
    let (catalog, site) = (Catalog::default(), SiteCommands::disabled());
    let resolved = unit.resolve(Context {
        memory_counting: entry.booked,
        ..Context::new(&options, &catalog, &site)
    });
    let request = resolved.request().scheduler_request()?;
    if !is_like_past_runs(request, &entry)? {
        return None;
    }

    let estimates = SchedulerEstimates {
        memory: entry.estimates(unit.info().tasks?),
        ..SchedulerEstimates::default()
    };
    let Verdict::Change(change) =
        advise_scheduler_request(request, &Overrides::default(), &estimates).verdict
    else {
        return None;
    };
    let mut only_lowers = true;
    for (field, new_value) in request.fields.iter().zip(&change.field_values) {
        if let Some(new_value) = *new_value {
            // The verifier never adds a resource that the job did not request.
            only_lowers &= new_value < field.value.written()?;
        }
    }
    let rewrite = resolved.rewrite(&change);
    if rewrite.obstacle.is_some() {
        return None;
    }
    let edits: Vec<_> = rewrite.edits.into_iter().map(|(_, edit)| edit).collect();
    let edited = script.document.with_edits(&edits).ok()?;
    let changes: Vec<_> = edits.iter().filter_map(describe).collect();
    Some(Correction {
        resources: edited.text().lines().next()?.strip_prefix("#$ -l ")?.into(),
        summary: format!(
            "{}: {} runs show that {} in all is enough",
            changes.join(", "),
            entry.runs,
            change.resources.memory()?
        ),
        only_lowers,
    })
}

/// Returns whether the job requests no more than some run has had. Whoever asks for more may know
/// of a larger input.
fn is_like_past_runs(request: &SchedulerRequest, entry: &Entry) -> Option<bool> {
    let memory = request.total(request.fields.first()?)?;
    Some(request.slots.count.get()? <= entry.most_slots && memory <= entry.most_memory?)
}

/// The first file is the script, and the others are the site's settings.
fn plain_file(position: usize, text: String) -> File {
    File {
        id: FileId(position),
        name: "submission".into(),
        document: Rc::new(Document::plain(text)),
        is_context: position > 0,
    }
}

fn describe(edit: &Edit) -> Option<String> {
    Some(format!(
        "{}={} in place of {}",
        edit.path,
        edit.to,
        edit.from.as_ref()?
    ))
}
