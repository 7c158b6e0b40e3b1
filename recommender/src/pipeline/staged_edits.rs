//! The files of a group with the proposed edits made, in memory only.

use std::collections::{BTreeMap, BTreeSet};

use snugfit_engine::finding::{Code, Finding};

use super::{
    inputs::{Inputs, finding_for},
    proposal::Proposal,
};
use crate::{
    document::{Edit, Problem, diff},
    platform::FileId,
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
        let mut outcomes = stage_all(proposals, &mut edited);
        if !has_intended_effect(original, &mut edited, &outcomes) {
            // The edits of one file cannot be taken back singly, so all are staged again without those.
            edited = original.clone();
            let stage_unless_spliced = |proposal: &Proposal| {
                if !proposal
                    .rewrite
                    .edits
                    .iter()
                    .any(|(_, edit)| edit.splice.is_some())
                {
                    return stage(proposal, &mut edited);
                }
                let problem = Problem::new(
                    "the edited module would not evaluate as intended, or would fail a variable's validation",
                );
                failure(problem, &proposal.rewrite.edits)
            };
            outcomes = proposals.iter().map(stage_unless_spliced).collect();
        }
        for (proposal, outcome) in proposals.iter().zip(&mut outcomes) {
            if let Outcome::Applied(applied) = outcome {
                applied.commented_lines = commented_lines(proposal, original);
            }
        }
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

/// Parses the files in which Terraform's literals have been replaced, and returns whether the
/// intended values are all that has changed in the module.
fn has_intended_effect(original: &Inputs, edited: &mut Inputs, outcomes: &[Outcome]) -> bool {
    let (mut spliced, mut files) = (Vec::new(), BTreeSet::new());
    for outcome in outcomes {
        if let Outcome::Applied(applied) = outcome
            && applied.edits.iter().any(|(_, edit)| edit.splice.is_some())
        {
            spliced.extend(applied.edits.iter().map(|(_, edit)| edit));
            files.extend(&applied.files);
        }
    }
    if spliced.is_empty() {
        return true;
    }
    for file in files {
        match edited.document(file).parsed_like(original.document(file)) {
            Ok(document) => edited.replace(file, document),
            Err(_) => return false,
        }
    }
    match (original.expansion(), edited.expansion()) {
        (Ok(Some(before)), Ok(Some(after))) => before.differs_only_by(&after, &spliced),
        _ => false,
    }
}

/// Returns the reason why a proposal's edits have to be made by hand, if there is one.
fn obstacle(proposal: &Proposal, files: &Inputs) -> Option<Finding> {
    let is_generated = |(file, _): &&(FileId, Edit)| {
        files
            .path(*file)
            .canonicalize()
            .is_ok_and(|path| path.iter().any(|part| part == "cdk.out"))
    };
    let generated = proposal.rewrite.edits.iter().find(is_generated).map(|_| {
        let message = "the CDK writes this file, and its next synth would undo an edit. In the CDK's \
                       source, make the changes that lead to these";
        Finding::new(Code::Generated, message)
    });
    proposal.rewrite.obstacle.clone().or(generated)
}

fn commented_lines(proposal: &Proposal, original: &Inputs) -> BTreeSet<usize> {
    let mut lines = BTreeSet::new();
    for (file, edit) in &proposal.rewrite.edits {
        if *file == proposal.file {
            lines.extend(original.document(*file).line_with_trailing_comment(edit));
        }
    }
    lines
}

/// Stages the proposals in order. They are tried all at once, because each attempt parses the file
/// again, and they are halved for as long as some of them get in each other's way.
fn stage_all(proposals: &[Proposal], edited: &mut Inputs) -> Vec<Outcome> {
    if proposals.len() < 2 {
        return Vec::from_iter(proposals.iter().map(|proposal| stage(proposal, edited)));
    }
    if let Some(outcomes) = stage_together(proposals, edited) {
        return outcomes;
    }
    let (first, second) = proposals.split_at(proposals.len() / 2);
    let mut outcomes = stage_all(first, edited);
    outcomes.extend(stage_all(second, edited));
    outcomes
}

/// Stages proposals whose edits lie in separate parts of one file. Otherwise it returns `None`, and
/// leaves the files as they are.
fn stage_together(proposals: &[Proposal], edited: &mut Inputs) -> Option<Vec<Outcome>> {
    let file = proposals[0].file;
    let mut groups = Vec::new();
    let mut positions = Vec::new();
    for (position, proposal) in proposals.iter().enumerate() {
        let mut edits = resolve(&proposal.rewrite.edits, edited);
        if edits.is_empty() || obstacle(proposal, edited).is_some() {
            continue;
        }
        groups.push(edits.remove(&file)?);
        positions.push(position);
        if edits.values().any(|others| !others.is_empty()) {
            return None;
        }
    }
    let (document, patches) = edited.document(file).with_groups(&groups)?;
    let name = edited.name(file);
    let diffs = diff::of_patches(
        &name,
        edited.document(file).text(),
        document.text(),
        &patches,
    );
    edited.replace(file, document);

    let mut done = BTreeMap::from_iter(positions.into_iter().zip(groups.into_iter().zip(diffs)));
    let outcome = |(position, proposal): (usize, &Proposal)| match done.remove(&position) {
        Some((edits, diff)) => Outcome::Applied(Applied {
            files: proposal
                .rewrite
                .edits
                .iter()
                .map(|&(file, _)| file)
                .collect(),
            edits: edits.into_iter().map(|edit| (name.clone(), edit)).collect(),
            diff,
            commented_lines: BTreeSet::new(),
        }),
        None => stage(proposal, edited),
    };
    Some(proposals.iter().enumerate().map(outcome).collect())
}

fn stage(proposal: &Proposal, edited: &mut Inputs) -> Outcome {
    let edits = &proposal.rewrite.edits;
    if let Some(mut obstacle) = obstacle(proposal, edited) {
        if obstacle.fix.is_none() && !edits.is_empty() {
            obstacle.message = format!("{}; {}", obstacle.message, by_hand(edits));
        }
        return Outcome::Blocked(obstacle);
    }
    match apply(edits, edited) {
        Ok(applied) => Outcome::Applied(applied),
        Err(problem) => failure(problem, edits),
    }
}

fn by_hand(edits: &[(FileId, Edit)]) -> String {
    Vec::from_iter(edits.iter().map(|(_, edit)| edit.to_string())).join(", ")
}

fn failure(mut problem: Problem, edits: &[(FileId, Edit)]) -> Outcome {
    problem.message = format!("{problem}. By hand, {}", by_hand(edits));
    Outcome::Failed(finding_for(Code::Uneditable, problem))
}

/// Returns each file's edits, without those that would add what the file already has.
fn resolve(edits: &[(FileId, Edit)], files: &Inputs) -> BTreeMap<FileId, Vec<Edit>> {
    let mut edits_by_file = BTreeMap::<FileId, Vec<Edit>>::new();
    for (file, edit) in edits {
        edits_by_file
            .entry(*file)
            .or_default()
            .extend(files.document(*file).resolve(edit));
    }
    edits_by_file
}

/// Makes all of the edits, or leaves `files` as they are.
fn apply(edits: &[(FileId, Edit)], files: &mut Inputs) -> Result<Applied, Problem> {
    let edits_by_file = resolve(edits, files);
    let mut documents = Vec::new();
    for (file, edits) in &edits_by_file {
        documents.push(files.document(*file).with_edits(edits)?);
    }

    let mut applied = Applied::default();
    for ((file, edits), document) in edits_by_file.into_iter().zip(documents) {
        let name = files.name(file);
        applied.diff += &diff::unified(&name, files.document(file).text(), document.text());
        applied
            .edits
            .extend(edits.into_iter().map(|edit| (name.clone(), edit)));
        applied.files.insert(file);
        files.replace(file, document);
    }
    Ok(applied)
}
