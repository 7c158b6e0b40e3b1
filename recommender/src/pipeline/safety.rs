//! The last check before files are written. Units are advised on one at a time, so only this check
//! sees what their edits do together.

use std::cell::LazyCell;

use snugfit_engine::finding::{Code, Finding};

use super::{check::findings_of, inputs::Inputs, proposal::Proposal, staged_edits::StagedEdits};
use crate::platform::{Context, FileId, Rewrite};

/// A finding that blocks a write, together with the unit that it is about.
struct Fault {
    file: FileId,
    platform: &'static str,
    unit: String,
    finding: Finding,
}

impl Fault {
    /// Returns whether `earlier` is the same fault of the same unit, and was at least as grave.
    fn repeats(&self, earlier: &Self) -> bool {
        self.file == earlier.file
            && self.unit == earlier.unit
            && self.finding.code == earlier.finding.code
            && earlier.finding.severity <= self.finding.severity
    }
}

/// Checks the edited files as `recommend check` would, and withdraws the proposals that would bring
/// about a new fault. The remaining edits are then checked again, until they do no harm.
pub(super) fn withhold_harmful_edits(
    proposals: &mut [Proposal],
    inputs: &Inputs,
    context: Context<'_>,
) {
    let options = context.options.site_only();
    let context = Context {
        options: &options,
        ..context
    };
    let faults_before = LazyCell::new(|| faults(inputs, context));
    loop {
        let staged = StagedEdits::new(inputs, proposals);
        if staged
            .outcomes
            .iter()
            .all(|outcome| outcome.files().is_empty())
        {
            return;
        }
        let faults_after = faults(&staged.edited, context);
        let earlier_form_of =
            |fault: &Fault| faults_before.iter().find(|earlier| fault.repeats(earlier));
        if let Some(new_fault) = faults_after
            .iter()
            .find(|fault| earlier_form_of(fault).is_none())
        {
            withhold(proposals, &staged, new_fault, inputs);
            continue;
        }
        for fault in &faults_after {
            if let Some(earlier) = earlier_form_of(fault)
                && fault.finding.is_error()
            {
                remind(proposals, fault, earlier.finding.line);
            }
        }
        return;
    }
}

fn faults(inputs: &Inputs, context: Context<'_>) -> Vec<Fault> {
    let parsed = inputs.parse(context.options);
    let mut faults = Vec::new();
    for found in parsed.units.iter().chain(&parsed.context_units) {
        for finding in findings_of(&*found.unit.resolve(context)) {
            if finding.blocks_write() {
                faults.push(Fault {
                    file: found.file,
                    platform: found.platform,
                    unit: found.unit.info().name.clone(),
                    finding,
                });
            }
        }
    }
    faults
}

/// Withdraws the proposals that may have caused `fault`, which is always at least one.
///
/// The files of one platform can depend on each other, so all of that platform's edits are
/// withdrawn. If it has none, the cause is another platform's edit of a shared file, and every edit
/// is withdrawn.
fn withhold(proposals: &mut [Proposal], staged: &StagedEdits, fault: &Fault, inputs: &Inputs) {
    let mut editing: Vec<&mut Proposal> = proposals
        .iter_mut()
        .zip(&staged.outcomes)
        .filter(|(_, outcome)| !outcome.files().is_empty())
        .map(|(proposal, _)| proposal)
        .collect();
    let message = format!(
        "these edits are withheld, since they would break {} in {}: {}",
        fault.unit,
        inputs.name(fault.file),
        fault.finding.message
    );
    let fix = match &fault.finding.fix {
        Some(fix) if editing.len() == 1 => fix,
        _ => "change one unit at a time, with --unit",
    };
    let is_same_platform = |proposal: &Proposal| proposal.report.platform == Some(fault.platform);
    if editing.iter().any(|proposal| is_same_platform(proposal)) {
        editing.retain(|proposal| is_same_platform(proposal));
    }
    for proposal in editing {
        proposal.rewrite = Rewrite::default();
        proposal
            .report
            .withdraw(Finding::new(Code::BreaksJob, &message).fix(fix));
    }
}

/// Tells the user of an error that the edits leave as it was. `line` is its line in the original
/// file.
fn remind(proposals: &mut [Proposal], fault: &Fault, line: Option<usize>) {
    for proposal in proposals {
        if proposal.file == fault.file && proposal.report.unit.as_ref() == Some(&fault.unit) {
            let finding = Finding {
                line,
                ..fault.finding.clone()
            };
            proposal.report.findings.push(finding.into_reminder());
        }
    }
}
