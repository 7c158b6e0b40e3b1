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

use snugfit_proto::text;

use super::{terraform_files, unread};
use crate::{
    document::{Document, Problem, file},
    platform::{
        self, File, FileId, PlacementOptions, Unit,
        terraform::{self, Expansion},
    },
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
        Self::from_text(path, file::read(path))
    }

    pub(super) fn from_text(path: &Path, text: Result<String, Problem>) -> Self {
        Self {
            path: path.into(),
            document: text.and_then(|text| parse(path, text)).map(Rc::new),
        }
    }

    /// Takes a file as text, because only the Terraform expression that reads it knows its meaning.
    pub(super) fn read_template(path: &Path) -> Self {
        Self {
            path: path.into(),
            document: file::read(path).map(|text| Rc::new(Document::plain(text))),
        }
    }

    pub(super) fn is_terraform(&self) -> bool {
        terraform::is_configuration(&self.path) || terraform::is_variable_file(&self.path)
    }
}

fn parse(path: &Path, text: String) -> Result<Document, Problem> {
    let line_ends = text::validate_line_ends(&text);
    match (parse_by_kind(path, text), line_ends) {
        // YAML allows such line ends, and no other language that is read here does.
        (Ok(document), _) if !document.root().entries().is_empty() => Ok(document),
        (_, Err(error)) => Err(Problem::at(1, error.to_string())),
        (result, Ok(())) => result,
    }
}

fn parse_by_kind(path: &Path, text: String) -> Result<Document, Problem> {
    let is_json = path
        .extension()
        .is_some_and(|extension| extension == "json");
    if terraform::is_variable_file(path) && is_json {
        return Document::parse(text);
    } else if terraform::is_variable_file(path) || terraform::is_configuration(path) {
        return Document::parse_hcl(text);
    }
    let reason = unread::reason(path, &text);
    match (platform::parse_document(text), reason) {
        (Ok(document), _) if platform::is_claimed(&document) => Ok(document),
        (_, Some(reason)) => Err(Problem::at(1, reason)),
        (result, None) => result,
    }
}

/// Files that are parsed together, because one of them may decide where the job in another one
/// runs.
#[derive(Clone)]
pub(super) struct Inputs {
    /// The job files, the context files, and then the files that Terraform modules depend on. A
    /// [`FileId`] is an index into this list.
    files: Vec<Input>,
    job_count: usize,
    given_count: usize,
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
        let mut files = [&jobs, context].concat();
        let given_count = files.len();
        if files.iter().any(Input::is_terraform) {
            files.extend(terraform_files::read_support(&files).unwrap_or_default());
        }
        let mut inputs = Self {
            files,
            job_count: jobs.len(),
            given_count,
        };
        inputs.read_templates();
        inputs
    }

    /// Reads the files that Terraform expressions ask for. One of them may name a further one.
    fn read_templates(&mut self) {
        const MAX_ROUNDS: usize = 4;
        let mut done = BTreeSet::new();
        let working_folder = terraform::full_path(Path::new(""));
        for _ in 0..MAX_ROUNDS {
            let Ok(Some(expansion)) = self.expansion() else {
                return;
            };
            let count = done.len();
            for path in expansion.requested_files() {
                if !done.insert(path.clone()) || !path.is_file() {
                    continue;
                }
                let known = self
                    .files
                    .iter_mut()
                    .find(|input| terraform::full_path(&input.path) == path);
                match known {
                    Some(input) if input.is_terraform() || input.document.is_ok() => {}
                    Some(input) => *input = Input::read_template(&input.path),
                    None => {
                        let input = Input::read_template(
                            path.strip_prefix(&working_folder).unwrap_or(&path),
                        );
                        // A binary file holds no job, and its expression then counts as unknown.
                        self.files.extend(input.document.is_ok().then_some(input));
                    }
                }
            }
            if done.len() == count {
                return;
            }
        }
    }

    /// Reads the files again, except for pipes and other streams, which cannot be read twice.
    pub(super) fn reread(&mut self) {
        let read = |input: &Input| {
            if input.path.is_file() {
                Input::read(&input.path)
            } else {
                input.clone()
            }
        };
        let (jobs, context) = self.files[..self.given_count].split_at(self.job_count);
        *self = Self::new(
            jobs.iter().map(read).collect(),
            &Vec::from_iter(context.iter().map(read)),
        );
    }

    /// Reads the files again if the canonical path of any is in `written`. Returns whether it was.
    pub(super) fn reread_written(&mut self, written: &BTreeSet<PathBuf>) -> bool {
        let is_written = |input: &Input| {
            input
                .path
                .canonicalize()
                .is_ok_and(|real| written.contains(&real))
        };
        let is_stale = self.files.iter().any(is_written);
        if is_stale {
            self.reread();
        }
        is_stale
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

    fn readable_files(&self) -> Vec<File> {
        let file = |(index, input): (usize, &Input)| {
            Some(File {
                id: FileId(index),
                name: self.name(FileId(index)),
                path: input.path.clone(),
                document: input.document.clone().ok()?,
                is_context: self.is_context(FileId(index)),
                is_support: index >= self.given_count,
                address: None,
            })
        };
        self.files.iter().enumerate().filter_map(file).collect()
    }

    /// Evaluates the Terraform files, if there are any. A file of a module that cannot be read may
    /// override any value, so it is the error.
    pub(super) fn expansion(&self) -> Result<Option<Expansion>, (FileId, Problem)> {
        if !self.files.iter().any(Input::is_terraform) {
            return Ok(None);
        }
        for (index, input) in self.files.iter().enumerate() {
            if let (Err(problem), true) = (&input.document, input.is_terraform()) {
                return Err((FileId(index), problem.clone()));
            }
        }
        Expansion::new(&self.readable_files(), self.files.len()).map(Some)
    }

    /// Parses the files into units. If a context file cannot be read, any answer could be wrong, so
    /// there are then no units.
    pub(super) fn parse(&self, options: &PlacementOptions) -> Parsed {
        let mut parsed = Parsed::default();
        for (index, input) in self.files.iter().enumerate() {
            if let (Err(problem), false) = (&input.document, input.is_terraform()) {
                parsed.unreadable.push((FileId(index), problem.clone()));
            }
        }
        let expansion = self.expansion().unwrap_or_else(|failure| {
            parsed.unreadable.push(failure);
            None
        });
        let expansion = expansion.map(Rc::new);
        let templates = expansion
            .as_ref()
            .map(|it| it.templates_of_jobs())
            .unwrap_or_default();
        let mut files = self.readable_files();
        files.retain(|file| {
            let is_template =
                !templates.is_empty() && templates.contains(&terraform::full_path(&file.path));
            !file.is_support && !is_template && !self.files[file.id.0].is_terraform()
        });
        files.extend(expansion.iter().flat_map(|it| it.computed_files()).cloned());

        for (file, units) in files.iter().zip(platform::parse_units(&files, options)) {
            let real_file = expansion
                .as_ref()
                .map_or(file.id, |it| it.real_file(file.id));
            let list = if file.is_context {
                &mut parsed.context_units
            } else {
                &mut parsed.units
            };
            match (units, &expansion) {
                (Ok(units), _) => {
                    list.extend(units.into_iter().map(|(platform, unit)| FoundUnit {
                        file: real_file,
                        platform: platform.name(),
                        unit: match &expansion {
                            Some(expansion) => expansion.wrap(file.id, unit),
                            None => unit,
                        },
                    }))
                }
                (Err(problem), Some(expansion)) => parsed
                    .unreadable
                    .push((real_file, expansion.explain(file.id, problem))),
                (Err(problem), None) => parsed.unreadable.push((real_file, problem)),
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
        (self.job_count..self.given_count).contains(&id.0)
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
            let message = "no job found; this at most says where jobs run, so give a job's file or folder too";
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
