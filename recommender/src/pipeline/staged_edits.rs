//! The files of a group with the proposed edits made, in memory only.

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;
use snugfit_engine::finding::{Code, Finding};

use super::{
    inputs::{Inputs, finding_for},
    proposal::Proposal,
};
use crate::{
    document::{Edit, Problem},
    platform::{FileId, Rewrite},
    report::Report,
};

/// The edited files. They are always built afresh from the originals and the proposals, so an edit
/// that has been withdrawn from its proposal cannot remain in them.
pub(super) struct StagedEdits {
    pub(super) edited: Inputs,
    /// What became of each proposal's edits, in the order of the proposals.
    pub(super) outcomes: Vec<Outcome>,
}

/// What became of one proposal's edits. They are all made, or none is.
pub(super) enum Outcome {
    Applied(Applied),
    /// The platform has said that the edits must be made by hand.
    Blocked(Finding),
    /// The document could not be edited safely.
    Failed(Finding),
}

#[derive(Default)]
pub(super) struct Applied {
    /// The files that have to be written for the advice to hold.
    pub(super) files: BTreeSet<FileId>,
    edits: Vec<(String, Edit)>,
    diff: String,
    /// The edited lines of the unit's own file that end in a comment.
    commented_lines: BTreeSet<usize>,
}

impl StagedEdits {
    pub(super) fn new(original: &Inputs, proposals: &[Proposal]) -> Self {
        let mut edited = original.clone();
        let stage = |proposal| stage(proposal, original, &mut edited);
        let outcomes = proposals.iter().map(stage).collect();
        Self { edited, outcomes }
    }
}

impl Outcome {
    /// Returns the files that the edits have changed.
    pub(super) fn files(&self) -> BTreeSet<FileId> {
        match self {
            Self::Applied(applied) => applied.files.clone(),
            Self::Blocked(_) | Self::Failed(_) => BTreeSet::new(),
        }
    }

    pub(super) fn add_to(self, report: &mut Report) {
        match self {
            Self::Applied(applied) => {
                report.edits = applied.edits;
                report.diff = applied.diff;
                for line in applied.commented_lines {
                    let message = "the comment on this line may no longer be true";
                    report
                        .findings
                        .push(Finding::new(Code::StaleComment, message).at(line));
                }
            }
            Self::Blocked(obstacle) => report.findings.push(obstacle),
            Self::Failed(failure) => report.fail(failure),
        }
    }
}

fn stage(proposal: &Proposal, original: &Inputs, edited: &mut Inputs) -> Outcome {
    let Rewrite { edits, obstacle } = &proposal.rewrite;
    let steps: Vec<_> = edits.iter().map(|(_, edit)| edit.to_string()).collect();
    let by_hand = steps.join(", ");
    if let Some(mut obstacle) = obstacle.clone() {
        if obstacle.fix.is_none() && !by_hand.is_empty() {
            obstacle.message = format!("{}; {by_hand}", obstacle.message);
        }
        return Outcome::Blocked(obstacle);
    }
    match apply(edits, edited) {
        Ok(mut applied) => {
            for (file, edit) in edits {
                if *file == proposal.file {
                    applied
                        .commented_lines
                        .extend(original.document(*file).line_with_trailing_comment(edit));
                }
            }
            Outcome::Applied(applied)
        }
        Err(mut problem) => {
            problem.message = format!("{problem}. By hand, {by_hand}");
            Outcome::Failed(finding_for(Code::Uneditable, problem))
        }
    }
}

/// Makes all of the edits, or leaves `files` as they are.
fn apply(edits: &[(FileId, Edit)], files: &mut Inputs) -> Result<Applied, Problem> {
    let mut edits_by_file = BTreeMap::<FileId, Vec<Edit>>::new();
    for (file, edit) in edits {
        edits_by_file
            .entry(*file)
            .or_default()
            .extend(files.document(*file).resolve(edit));
    }
    let mut documents = Vec::new();
    for (file, edits) in &edits_by_file {
        documents.push(files.document(*file).with_edits(edits)?);
    }

    let mut applied = Applied::default();
    for ((file, edits), document) in edits_by_file.into_iter().zip(documents) {
        let name = files.name(file);
        applied.diff += &diff(&name, files.document(file).text(), document.text());
        applied
            .edits
            .extend(edits.into_iter().map(|edit| (name.clone(), edit)));
        applied.files.insert(file);
        files.replace(file, document);
    }
    Ok(applied)
}

fn diff(name: &str, before: &str, after: &str) -> String {
    TextDiff::from_lines(before, after)
        .unified_diff()
        .context_radius(2)
        .header(name, name)
        .to_string()
}
