//! Files that are read together, and the units in them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use snugfit_engine::{
    advice::Plan,
    finding::{Code, Finding},
    request::Request,
};

use crate::{
    document::{Document, Problem, file},
    platform::{self, File, FileId, PLATFORMS, PlacementOptions, Unit},
    report::{Report, Status},
};

/// A file that has been read. Its document is shared, so a file that goes with the jobs of several
/// folders is still read only once.
#[derive(Clone)]
pub(super) struct Input {
    pub(super) path: PathBuf,
    pub(super) document: Result<Rc<Document>, Problem>,
}

impl Input {
    pub(super) fn read(path: &Path) -> Self {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let text = match PLATFORMS
            .iter()
            .find_map(|platform| platform.advice_for_unread_file(&extension))
        {
            Some(advice) => Err(Problem::at(1, advice)),
            None => file::read(path),
        };
        Self::from_text(path, text)
    }

    pub(super) fn from_text(path: &Path, text: Result<String, Problem>) -> Self {
        Self {
            path: path.into(),
            document: text.and_then(platform::parse_document).map(Rc::new),
        }
    }
}

/// Files that are parsed together, because one of them may decide where the job in another one
/// runs.
#[derive(Clone)]
pub(super) struct Inputs {
    /// The job files and then the context files. A [`FileId`] is an index into this list.
    files: Vec<Input>,
    job_count: usize,
}

/// A unit, together with where it was found.
pub(super) struct FoundUnit {
    pub(super) file: FileId,
    pub(super) platform: &'static str,
    pub(super) unit: Box<dyn Unit>,
}

/// The units of a set of files.
#[derive(Default)]
pub(super) struct Parsed {
    pub(super) units: Vec<FoundUnit>,
    /// The units in context files. They get no advice, but no edit may break them.
    pub(super) context_units: Vec<FoundUnit>,
    pub(super) unreadable: Vec<(FileId, Problem)>,
}

impl Inputs {
    pub(super) fn new(jobs: Vec<Input>, context: &[Input]) -> Self {
        Self {
            job_count: jobs.len(),
            files: [&jobs, context].concat(),
        }
    }

    /// Reads the files again, except for pipes and other streams, which cannot be read twice.
    pub(super) fn reread(&mut self) {
        for input in &mut self.files {
            if input.path.is_file() {
                *input = Input::read(&input.path);
            }
        }
    }

    /// Reads those files again whose canonical path is in `written`. Returns whether there was one.
    pub(super) fn reread_written(&mut self, written: &BTreeSet<PathBuf>) -> bool {
        let mut has_reread = false;
        for input in &mut self.files {
            if let Ok(real) = input.path.canonicalize()
                && written.contains(&real)
            {
                *input = Input::read(&input.path);
                has_reread = true;
            }
        }
        has_reread
    }

    pub(super) fn path(&self, id: FileId) -> &Path {
        &self.files[id.0].path
    }

    pub(super) fn name(&self, id: FileId) -> String {
        self.path(id).display().to_string()
    }

    /// Returns the document of a file that holds a unit or is named by an edit.
    pub(super) fn document(&self, id: FileId) -> &Document {
        let document = self.files[id.0].document.as_ref();
        document.expect("platforms see only the files that could be read")
    }

    pub(super) fn replace(&mut self, id: FileId, document: Document) {
        self.files[id.0].document = Ok(Rc::new(document));
    }

    /// Parses the files into units. If a context file cannot be read, any answer could be wrong, so
    /// there are then no units.
    pub(super) fn parse(&self, options: &PlacementOptions) -> Parsed {
        let mut parsed = Parsed::default();
        let mut files = Vec::new();
        for (index, input) in self.files.iter().enumerate() {
            let id = FileId(index);
            match &input.document {
                Ok(document) => files.push(File {
                    id,
                    name: self.name(id),
                    document: document.clone(),
                    is_context: self.is_context(id),
                }),
                Err(problem) => parsed.unreadable.push((id, problem.clone())),
            }
        }
        for (file, units) in files.iter().zip(platform::parse_units(&files, options)) {
            let list = if file.is_context {
                &mut parsed.context_units
            } else {
                &mut parsed.units
            };
            match units {
                Ok(units) => list.extend(units.into_iter().map(|(platform, unit)| FoundUnit {
                    file: file.id,
                    platform: platform.name(),
                    unit,
                })),
                Err(problem) => parsed.unreadable.push((file.id, problem)),
            }
        }
        if parsed.unreadable.iter().any(|&(id, _)| self.is_context(id)) {
            parsed.units.clear();
        }
        parsed
    }

    /// Adds a report for each unreadable file, and puts all the reports in the order of their
    /// files.
    pub(super) fn in_file_order(
        &self,
        mut reports: Vec<(FileId, Report)>,
        unreadable: Vec<(FileId, Problem)>,
    ) -> Vec<Report> {
        for (id, problem) in unreadable {
            let mut report = Report::new(self.name(id), Status::Unreadable);
            report.fail(finding_for(Code::Unreadable, problem));
            reports.push((id, report));
        }
        reports.sort_by_key(|(id, _)| *id);
        reports.into_iter().map(|(_, report)| report).collect()
    }

    fn is_context(&self, id: FileId) -> bool {
        id.0 >= self.job_count
    }
}

impl Parsed {
    /// Returns whether the files only say where jobs run, and hold no job themselves.
    pub(super) fn has_no_job(&self) -> bool {
        self.units.is_empty() && self.unreadable.is_empty()
    }

    /// Makes the first file unreadable if none of the files holds a job.
    pub(super) fn require_job(mut self) -> Self {
        if self.has_no_job() {
            let message = "no job found; this only says where jobs run, so give a job's file too";
            self.unreadable.push((FileId(0), Problem::at(1, message)));
        }
        self
    }

    pub(super) fn unit_names(&self) -> Vec<String> {
        self.units
            .iter()
            .map(|found| found.unit.info().name.clone())
            .collect()
    }
}

impl FoundUnit {
    /// Starts the unit's report. It shows the present request if `request` is given.
    pub(super) fn report(
        &self,
        inputs: &Inputs,
        status: Status,
        request: Option<&Request>,
    ) -> Report {
        Report {
            platform: Some(self.platform),
            unit: Some(self.unit.info().name.clone()),
            main_part: self.unit.info().main_part.clone(),
            current: request.map(Plan::current),
            time_limit: self.unit.info().time_limit,
            ..Report::new(inputs.name(self.file), status)
        }
    }
}

/// Turns a problem with a document into a finding at the same line.
pub(super) fn finding_for(code: Code, problem: Problem) -> Finding {
    Finding {
        line: problem.line,
        ..Finding::new(code, problem.message)
    }
}
