//! What a submission's memory should be. The submission is written out as a script, and is then
//! advised on exactly as a script is.

use std::{path::Path, rc::Rc};

use snugfit_engine::{
    advice::{Overrides, SchedulerEstimates, Verdict, advise_scheduler_request},
    placement::SchedulerRequest,
    request::Change,
};
use snugfit_proto::Bytes;

use super::{
    doubt::Doubt,
    snapshot::{self, Entry},
    submission::Submission,
};
use crate::{
    document::{Document, Edit},
    platform::{
        Context, File, FileId, PlacementOptions, Platform, ResolvedUnit, SiteCommands,
        grid_engine::GridEngine,
    },
    prices::Catalog,
};

/// The verifier leaves a job at least this share of each request. It cannot see a job's input, and
/// a name may be used again for a larger one.
const LEAST_SHARE_KEPT: f64 = 0.5;

pub(super) struct Correction {
    /// The whole advice.
    pub(super) suggestion: NewRequest,
    /// The part of the advice that is safe to apply without asking. There is none if a value goes
    /// up, because a raise could leave the job with no host that fits it.
    pub(super) cut: Option<NewRequest>,
    /// What the past runs show, for the submitter.
    pub(super) evidence: String,
}

pub(super) struct NewRequest {
    /// The whole of the job's new `l_hard` parameter.
    pub(super) resources: String,
    /// What changes, for the submitter.
    pub(super) summary: String,
}

pub(super) fn correction(
    job: &Submission,
    snapshot: &Path,
    scope: Option<&str>,
) -> Result<Correction, Doubt> {
    let workload = job.workload(scope).ok_or(Doubt::Unnamed)?;
    let (header, entry) = snapshot::look_up(snapshot, &workload)?;
    let script = plain_file(0, job.as_script().ok_or(Doubt::Unreadable)?);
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
    let parsed = GridEngine.parse(&files, &options).into_iter().next();
    let units = parsed.and_then(Result::ok).unwrap_or_default();
    let unit = units.first().ok_or(Doubt::Unreadable)?;
    let (catalog, site) = (Catalog::default(), SiteCommands::disabled());
    let resolved = unit.resolve(Context {
        memory_counting: entry.booked,
        ..Context::new(&options, &catalog, &site)
    });
    let request = resolved.request().scheduler_request();
    let request = request.ok_or(Doubt::Unreadable)?;
    if !is_like_past_runs(request, &entry).ok_or(Doubt::UnknownTotal)? {
        return Err(Doubt::LargerThanPastRuns);
    }

    let estimates = SchedulerEstimates {
        memory: entry.estimates(unit.info().tasks.ok_or(Doubt::Unreadable)?),
        ..SchedulerEstimates::default()
    };
    let change = match advise_scheduler_request(request, &Overrides::default(), &estimates).verdict
    {
        Verdict::Change(change) => change,
        Verdict::Keep => return Err(Doubt::NothingToChange),
        Verdict::NoAdvice => return Err(Doubt::UnknownTotal),
    };
    let mut only_lowers = true;
    let mut limited = change.clone();
    for (field, new_value) in request.fields.iter().zip(&mut limited.field_values) {
        if let Some(new_value) = new_value {
            // The verifier never adds a resource that the job did not request.
            let written = field.value.written().ok_or(Doubt::NothingToChange)?;
            only_lowers &= *new_value < written;
            let least = Bytes::mib(written.scaled(LEAST_SHARE_KEPT).whole_mib());
            *new_value = least.max(*new_value);
        }
    }
    let enough = change.resources.memory().ok_or(Doubt::UnknownTotal)?;
    Ok(Correction {
        suggestion: new_request(&*resolved, &script, &change).ok_or(Doubt::Unreadable)?,
        cut: new_request(&*resolved, &script, &limited).filter(|_| only_lowers),
        evidence: format!("{} runs show that {enough} in all is enough", entry.runs),
    })
}

fn new_request(unit: &dyn ResolvedUnit, script: &File, change: &Change) -> Option<NewRequest> {
    let rewrite = unit.rewrite(change);
    if rewrite.obstacle.is_some() {
        return None;
    }
    let edits: Vec<_> = rewrite.edits.into_iter().map(|(_, edit)| edit).collect();
    let edited = script.document.with_edits(&edits).ok()?;
    let changes: Vec<_> = edits.iter().filter_map(describe).collect();
    Some(NewRequest {
        resources: edited.text().lines().next()?.strip_prefix("#$ -l ")?.into(),
        summary: changes.join(", "),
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
        path: "submission".into(),
        is_context: position > 0,
        is_support: false,
        address: None,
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
