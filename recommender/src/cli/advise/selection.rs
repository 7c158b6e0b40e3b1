//! Which units the flags mean, and which flags cannot go with the paths.

use std::{collections::BTreeSet, path::PathBuf};

use crate::{
    cli::{
        Failure,
        args::AdviseArgs,
        inputs::{Inputs, Survey},
    },
    document::Problem,
    platform::{FileId, Situation},
};

impl AdviseArgs {
    fn is_about_one_unit(&self) -> bool {
        self.asks_for_runs() || !self.stated().is_empty()
    }

    pub(super) fn asks_for_runs(&self) -> bool {
        self.workload.is_some() || self.job.is_some() || !self.command.is_empty()
    }

    pub(super) fn refuse_slips(&self) -> Result<(), Failure> {
        let is_about_one = self.is_about_one_unit() || self.output.is_some() || self.unit.is_some();
        if let Some(folder) = self.paths.iter().find(|path| is_about_one && path.is_dir()) {
            return Err(Failure::Usage(format!(
                "these flags are about one job, and {} is a folder; name the job's files",
                folder.display()
            )));
        }
        let is_program =
            |path: &&PathBuf| !path.exists() && !path.to_string_lossy().contains(['.', '/']);
        if let Some(word) = self.paths.iter().skip(1).find(is_program) {
            return Err(Failure::Usage(format!(
                "there is no file {word:?}; to run a command, put -- before it"
            )));
        }
        let is_stream = |path: &&PathBuf| path.exists() && !path.is_file() && !path.is_dir();
        match self.paths.iter().find(is_stream).filter(|_| self.write) {
            Some(stream) => Err(Failure::Usage(format!(
                "{} cannot be rewritten; use --output",
                stream.display()
            ))),
            None => Ok(()),
        }
    }

    /// With only the units that the flags mean.
    pub(super) fn select(
        &self,
        inputs: &Inputs,
        situation: Situation<'_>,
    ) -> Result<Survey, Failure> {
        let mut survey = inputs.survey(situation);
        let Survey {
            subjects,
            unreadable,
            ..
        } = &mut survey;
        let is_one = self.is_about_one_unit();
        // The file that could not be read may be the job's environment.
        if (is_one || self.output.is_some()) && !unreadable.is_empty() {
            subjects.clear();
        }
        let Some(first) = subjects.first().map(|subject| subject.file) else {
            return Ok(survey);
        };
        let names: Vec<_> = subjects
            .iter()
            .map(|subject| subject.unit.request().unit.clone())
            .collect();
        match &self.unit {
            Some(name) if names.contains(name) => {
                subjects.retain(|subject| subject.unit.request().unit == *name)
            }
            Some(name) => subjects.retain(|subject| subject.unit.request().is_called(name)),
            None if is_one && subjects.len() == 2 => {
                subjects.retain(|subject| subject.unit.request().rules.overridden_by.is_none())
            }
            None => {}
        }
        let files: BTreeSet<FileId> = subjects.iter().map(|subject| subject.file).collect();
        if files.len() > 1 && (is_one || self.output.is_some()) {
            let flags = "--workload, --job, --memory, --cpus, --machine, --fill, --pin, --output and a command";
            let names = names.join(", ");
            return Err(Failure::Usage(format!(
                "{flags} are about one job; give one file, or --unit with one of: {names}"
            )));
        }
        if subjects.is_empty() || (subjects.len() > 1 && is_one) {
            subjects.clear();
            unreadable.push((
                first,
                Problem::new(format!("--unit must name one of: {}", names.join(", "))),
            ));
        }
        Ok(survey)
    }
}
