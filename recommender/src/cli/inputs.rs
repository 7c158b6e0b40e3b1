//! The files of one call, and the units in them.

use std::path::{Path, PathBuf};

use crate::{
    document::{Document, Problem, file},
    finding::Finding,
    platform::{self, File, FileId, Situation, Unit},
    report::{Plan, Report, Status},
};

pub(super) const ONLY_CONTEXT: &str =
    "no job found; this only says where jobs run, so give a job's file too";

#[derive(Clone)]
pub(super) struct Inputs {
    /// By [`FileId`].
    paths: Vec<PathBuf>,
    /// Those before this are job files, and the rest are context.
    first_context: usize,
    pub(super) files: Vec<File>,
    unparsed: Vec<(FileId, Problem)>,
}

pub(super) struct Subject {
    pub(super) file: FileId,
    pub(super) platform: &'static str,
    pub(super) unit: Box<dyn Unit>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) subjects: Vec<Subject>,
    /// Jobs that were given as context.
    pub(super) bystanders: Vec<Subject>,
    pub(super) unreadable: Vec<(FileId, Problem)>,
}

impl Inputs {
    pub(super) fn open(jobs: &[PathBuf], context: &[PathBuf]) -> Self {
        let paths = [jobs, context].concat();
        let mut inputs = Self {
            paths,
            first_context: jobs.len(),
            files: Vec::new(),
            unparsed: Vec::new(),
        };
        for (index, path) in inputs.paths.iter().enumerate() {
            let (id, name, is_context) = (
                FileId(index),
                path.display().to_string(),
                index >= jobs.len(),
            );
            match file::read(path).and_then(platform::parse) {
                Ok(document) => inputs.files.push(File {
                    id,
                    name,
                    document,
                    is_context,
                }),
                Err(problem) => inputs.unparsed.push((id, problem)),
            }
        }
        inputs
    }

    /// Reads again those that can be, which a pipe cannot.
    pub(super) fn refresh(&mut self) {
        self.files.retain_mut(|file| {
            let path = &self.paths[file.id.0];
            let outcome = if path.is_file() {
                file::read(path)
                    .and_then(platform::parse)
                    .map(|document| file.document = document)
            } else {
                Ok(())
            };
            outcome
                .map_err(|problem| self.unparsed.push((file.id, problem)))
                .is_ok()
        });
    }

    pub(super) fn path(&self, id: FileId) -> &Path {
        &self.paths[id.0]
    }

    pub(super) fn name(&self, id: FileId) -> String {
        self.path(id).display().to_string()
    }

    /// `id` is that of a file which was read.
    pub(super) fn document(&self, id: FileId) -> &Document {
        &self.files[self.position(id)].document
    }

    pub(super) fn replace(&mut self, id: FileId, document: Document) {
        let position = self.position(id);
        self.files[position].document = document;
    }

    fn position(&self, id: FileId) -> usize {
        self.files.partition_point(|file| file.id < id)
    }

    /// With a context file unread, any answer could be wrong, so there are then no subjects.
    pub(super) fn survey(&self, situation: Situation<'_>) -> Survey {
        let mut survey = Survey {
            unreadable: self.unparsed.clone(),
            ..Survey::default()
        };
        for (file, job) in self
            .files
            .iter()
            .zip(platform::read(&self.files, situation))
        {
            let list = if file.id.0 < self.first_context {
                &mut survey.subjects
            } else {
                &mut survey.bystanders
            };
            match job {
                Ok(units) => list.extend(units.into_iter().map(|(platform, unit)| Subject {
                    file: file.id,
                    platform,
                    unit,
                })),
                Err(problem) => survey.unreadable.push((file.id, problem)),
            }
        }
        if survey
            .unreadable
            .iter()
            .any(|(id, _)| id.0 >= self.first_context)
        {
            survey.subjects.clear();
        } else if survey.subjects.is_empty() && survey.unreadable.is_empty() {
            survey
                .unreadable
                .push((FileId(0), Problem::at(1, ONLY_CONTEXT)));
        }
        survey
    }

    /// The reports of units and of unreadable files, in the order of the files.
    pub(super) fn in_order(
        &self,
        mut reports: Vec<(FileId, Report)>,
        unreadable: Vec<(FileId, Problem)>,
    ) -> Vec<Report> {
        reports.extend(unreadable.into_iter().map(|(id, problem)| {
            let mut report = Report::new(self.name(id), Status::Unreadable);
            report.fail(Finding::from_problem("unreadable", problem));
            (id, report)
        }));
        reports.sort_by_key(|(id, _)| *id);
        reports.into_iter().map(|(_, report)| report).collect()
    }
}

impl Subject {
    pub(super) fn report(&self, inputs: &Inputs, status: Status) -> Report {
        let request = self.unit.request();
        Report {
            platform: Some(self.platform),
            unit: Some(request.unit.clone()),
            current: Some(Plan::current(request)),
            ..Report::new(inputs.name(self.file), status)
        }
    }
}
