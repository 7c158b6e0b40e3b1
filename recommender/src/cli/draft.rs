//! The files with every unit's edits made, and the last check before they are written.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::inputs::{Inputs, Subject};
use crate::{
    check,
    document::{Edit, Problem, file},
    finding::{Finding, Severity},
    platform::{FileId, Rewrite, Situation},
    render,
    report::{Report, Status},
};

/// No edit may bring these about, even where they are only warnings.
const HARMFUL: [&str; 3] = ["illegal-shape", "never-scheduled", "tight-fit"];

pub(super) struct Draft<'a> {
    original: &'a Inputs,
    edited: Inputs,
    entries: Vec<Entry>,
}

struct Entry {
    file: FileId,
    report: Report,
    /// The files that have to be written for its advice to hold.
    touched: BTreeSet<FileId>,
}

impl<'a> Draft<'a> {
    pub(super) fn of(original: &'a Inputs) -> Self {
        Self {
            original,
            edited: original.clone(),
            entries: Vec::new(),
        }
    }

    /// Makes all of a unit's edits, or none.
    pub(super) fn add(&mut self, file: FileId, mut report: Report, rewrite: Rewrite) {
        let steps = rewrite.edits.iter().map(|(_, edit)| edit.to_string());
        let by_hand = steps.collect::<Vec<_>>().join(", ");
        let mut touched = BTreeSet::new();
        if let Some(mut obstacle) = rewrite.obstacle {
            if obstacle.fix.is_none() && !by_hand.is_empty() {
                obstacle.message = format!("{}; {by_hand}", obstacle.message);
            }
            report.findings.push(obstacle);
        } else if let Err(mut problem) = self.apply(&rewrite.edits, &mut report) {
            problem.message = format!("{problem}. By hand, {by_hand}");
            report.fail(Finding::from_problem("uneditable", problem));
        } else {
            touched.extend(rewrite.edits.iter().map(|(file, _)| file));
            let own = rewrite.edits.iter().filter(|(other, _)| *other == file);
            let stale: BTreeSet<_> = own
                .filter_map(|(_, edit)| self.original.document(file).commented_line(edit))
                .collect();
            let note = |line| {
                Finding::note(
                    "stale-comment",
                    "the comment on this line may no longer be true",
                )
                .at(line)
            };
            report.findings.extend(stale.into_iter().map(note));
        }
        self.entries.push(Entry {
            file,
            report,
            touched,
        });
    }

    fn apply(&mut self, edits: &[(FileId, Edit)], report: &mut Report) -> Result<(), Problem> {
        let mut by_file = BTreeMap::<FileId, Vec<Edit>>::new();
        for (file, edit) in edits {
            by_file
                .entry(*file)
                .or_default()
                .extend(self.edited.document(*file).resolve(edit));
        }
        let documents = by_file
            .iter()
            .map(|(file, edits)| self.edited.document(*file).edited(edits));
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        for ((file, edits), document) in by_file.into_iter().zip(documents) {
            let name = self.original.name(file);
            report.diff += &render::diff(&name, self.edited.document(file).text(), document.text());
            report
                .edits
                .extend(edits.into_iter().map(|edit| (name.clone(), edit)));
            self.edited.replace(file, document);
        }
        Ok(())
    }

    /// Checks the edited files as `recommend check` would. Units are advised one by one, and only
    /// this sees what their edits come to together.
    pub(super) fn withhold_harm(&mut self, situation: Situation<'_>) {
        if self.entries.iter().all(|entry| entry.touched.is_empty()) {
            return;
        }
        let faults_in = |inputs: &Inputs| -> Vec<(Subject, Vec<Finding>)> {
            let survey = inputs.survey(situation);
            let is_harmful = |found: &Finding| {
                found.severity == Severity::Error || HARMFUL.contains(&found.code)
            };
            let with_faults = |subject: Subject| {
                let faults = check::findings(subject.unit.as_ref())
                    .into_iter()
                    .filter(is_harmful)
                    .collect();
                (subject, faults)
            };
            survey
                .subjects
                .into_iter()
                .chain(survey.bystanders)
                .map(with_faults)
                .collect()
        };
        let after: Vec<_> = faults_in(&self.edited)
            .into_iter()
            .filter(|(_, faults)| !faults.is_empty())
            .collect();
        let before = if after.is_empty() {
            Vec::new()
        } else {
            faults_in(self.original)
        };
        for (subject, faults) in after {
            let name = &subject.unit.request().unit;
            let earlier = before.iter().filter(|(other, _)| {
                other.file == subject.file && other.unit.request().unit == *name
            });
            let earlier: Vec<_> = earlier.flat_map(|(_, faults)| faults).collect();
            for fault in faults {
                match earlier
                    .iter()
                    .find(|old| old.code == fault.code && old.severity <= fault.severity)
                {
                    Some(_) if fault.severity != Severity::Error => {}
                    Some(old) => self.remind(
                        &subject,
                        Finding {
                            line: old.line,
                            ..fault
                        }
                        .left_over(),
                    ),
                    None => self.withhold(&subject, &fault),
                }
            }
        }
    }

    /// Of a fault that the edits leave as it was.
    fn remind(&mut self, subject: &Subject, fault: Finding) {
        let is_own = |entry: &&mut Entry| {
            entry.file == subject.file
                && entry.report.unit.as_ref() == Some(&subject.unit.request().unit)
        };
        self.entries
            .iter_mut()
            .filter(is_own)
            .for_each(|entry| entry.report.findings.push(fault.clone()));
    }

    /// One platform's files can depend on each other, so none of them is written.
    fn withhold(&mut self, victim: &Subject, fault: &Finding) {
        let (file, unit) = (self.original.name(victim.file), &victim.unit.request().unit);
        let message = format!(
            "nothing is edited, since the edits would break {unit} in {file}: {}",
            fault.message
        );
        let is_crowd = self
            .entries
            .iter()
            .filter(|entry| !entry.touched.is_empty())
            .count()
            > 1;
        let fix = fault
            .fix
            .clone()
            .filter(|_| !is_crowd)
            .unwrap_or("change one unit at a time, with --unit".into());
        let involved = self
            .entries
            .iter_mut()
            .filter(|entry| entry.report.platform == Some(victim.platform));
        for Entry {
            report, touched, ..
        } in involved.filter(|entry| !entry.touched.is_empty())
        {
            touched.clear();
            report.withdraw(Finding::error("breaks-job", &message).fix(&fix));
        }
    }

    /// `--output` also gets a file that needs no change, so that a pipeline can rely on it.
    pub(super) fn write(mut self, in_place: bool, output: Option<&Path>) -> Vec<(FileId, Report)> {
        if output.is_some()
            && self
                .entries
                .iter()
                .all(|entry| entry.report.status == Status::Keep)
        {
            self.entries
                .iter_mut()
                .for_each(|entry| entry.touched.extend([entry.file]));
        }
        let wanted = self
            .entries
            .iter()
            .flat_map(|entry| entry.touched.clone())
            .filter(|_| in_place || output.is_some());
        let mut files = Vec::from_iter(wanted.collect::<BTreeSet<_>>());
        // An environment goes first, since a job that needs its new type would never start without it.
        files.sort_by_key(|file| self.entries.iter().any(|entry| entry.file == *file));
        let mut failures = BTreeMap::new();
        for id in files {
            let target = output.unwrap_or(self.original.path(id));
            let mut concerned: Vec<_> = self
                .entries
                .iter_mut()
                .filter(|entry| entry.touched.contains(&id))
                .collect();
            let earlier = concerned
                .iter()
                .flat_map(|entry| &entry.touched)
                .find_map(|other| failures.get(other))
                .cloned();
            let failure = earlier.or_else(|| {
                let error = file::write(target, self.edited.document(id).text()).err()?;
                Some(format!("cannot write {}: {error}", target.display()))
            });
            for Entry { report, .. } in concerned
                .iter_mut()
                .filter(|entry| entry.report.fault.is_none())
            {
                match &failure {
                    Some(why) => report.fail(Finding::error("write-failed", why)),
                    None => report.written_to.push(target.display().to_string()),
                }
            }
            failures.extend(failure.map(|why| (id, why)));
        }
        self.entries
            .into_iter()
            .map(|entry| (entry.file, entry.report))
            .collect()
    }
}
