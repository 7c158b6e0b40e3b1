//! This module reads what `sacct --parsable2` prints, which is a row for each job, followed by a
//! row for each of the job's steps.

use super::{
    cells::Cells,
    error::{HeaderError, RowError},
    job::Job,
};
use crate::import::{Defaults, HistoryFormat, Line, LineReader, MASK, Row};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "`sacct --parsable2`",
    starts_here: looks_like_header,
    has_header: true,
    rows: |lines, defaults| {
        lines.parse_with(Reader {
            defaults,
            header: Header::NotYetRead,
            current: None,
        })
    },
};

const REQUIRED_COLUMNS: [&str; 4] = ["JobID", "JobName", "State", "MaxRSS"];

/// Returns whether a line is a header of sacct. One that is separated by spaces counts too, so that
/// the user can be told which flag was missing.
fn looks_like_header(line: &str) -> bool {
    let is_id = |title: &str| matches!(title.to_ascii_lowercase().as_str(), "jobid" | "jobidraw");
    (line.contains('|') && line.split(['|', ' ']).any(is_id)) || line.starts_with("JobID ")
}

enum Header {
    NotYetRead,
    /// The header cannot be used, so the rows below it are left out without a message each.
    Refused,
    /// The header was accepted, and these are its titles in lower case.
    Titles(Vec<String>),
}

/// The job to which the next rows of steps belong.
enum CurrentJob {
    Valid(Box<Job>),
    /// The job's row was reported as bad, so its steps are left out without a message each.
    Skipped {
        id: String,
    },
}

struct Reader<'a> {
    defaults: Defaults<'a>,
    header: Header,
    current: Option<CurrentJob>,
}

impl Reader<'_> {
    /// Returns whether a line is a header. The first line is one, and concatenated files have more.
    fn is_header(&self, line: &str) -> bool {
        match &self.header {
            Header::NotYetRead => true,
            Header::Refused => false,
            Header::Titles(titles) => {
                let starts_with = |title: &String| line.to_ascii_lowercase().starts_with(title);
                titles.first().is_some_and(starts_with) && looks_like_header(line)
            }
        }
    }

    fn read_header(&mut self, line: &Line) -> Vec<Row> {
        let mut rows = self.finish();
        match parse_titles(&line.text) {
            Ok(titles) => {
                if matches!(self.header, Header::NotYetRead) {
                    rows.extend(remarks_on_missing_columns(&titles, self.defaults));
                }
                self.header = Header::Titles(titles);
            }
            Err(error) => {
                rows.push(Row::from_error(line.number, error));
                self.header = Header::Refused;
            }
        }
        rows
    }

    fn read_row(&mut self, line: &Line) -> Result<Vec<Row>, RowError> {
        let Header::Titles(titles) = &self.header else {
            return Ok(Vec::new());
        };
        let cells = Cells::split(titles, &line.text)?;
        if let Some((job_id, step)) = cells.id().split_once('.') {
            match &mut self.current {
                Some(CurrentJob::Valid(job)) if job.id == job_id => job.add_step(step, &cells)?,
                Some(CurrentJob::Skipped { id }) if id == job_id => {}
                _ => return Err(RowError::StepWithoutJob),
            }
            return Ok(Vec::new());
        }
        let id = cells.id().to_owned();
        let next = Job::from_row(line.number, &cells, self.defaults);
        let mut rows = self.finish();
        self.current = Some(match next {
            Ok(job) => CurrentJob::Valid(Box::new(job)),
            Err(error) => {
                rows.push(Row::from_error(line.number, error));
                CurrentJob::Skipped { id }
            }
        });
        Ok(rows)
    }

    /// Returns the id in a masked line, if the line is clearly the row of a job and not of a step.
    fn job_id_in(&self, masked: &Line) -> Option<String> {
        let Header::Titles(titles) = &self.header else {
            return None;
        };
        let cells = Cells::split(titles, &masked.text).ok()?;
        let id = cells.text("jobid")?;
        (!id.contains(['.', MASK])).then(|| id.to_owned())
    }

    /// Records that a row was left out which may have been a step of the current job.
    fn mark_step_missing(&mut self) {
        if let Some(CurrentJob::Valid(job)) = &mut self.current {
            job.mark_step_missing();
        }
    }
}

impl LineReader for Reader<'_> {
    fn read_line(&mut self, line: &Line) -> Vec<Row> {
        if self.is_header(&line.text) {
            return self.read_header(line);
        }
        self.read_row(line).unwrap_or_else(|error| {
            self.mark_step_missing();
            vec![Row::from_error(line.number, error)]
        })
    }

    fn skip_line(&mut self, masked: &Line) -> Vec<Row> {
        if self.is_header(&masked.text) {
            return self.read_header(masked);
        }
        let Some(id) = self.job_id_in(masked) else {
            self.mark_step_missing();
            return Vec::new();
        };
        let rows = self.finish();
        self.current = Some(CurrentJob::Skipped { id });
        rows
    }

    fn finish(&mut self) -> Vec<Row> {
        match self.current.take() {
            Some(CurrentJob::Valid(job)) => vec![job.into_row()],
            _ => Vec::new(),
        }
    }
}

/// Returns a header's titles in lower case. JobIDRaw stands in for JobID where that is missing.
fn parse_titles(line: &str) -> Result<Vec<String>, HeaderError> {
    let mut titles: Vec<_> = line
        .split('|')
        .map(|title| title.trim().to_ascii_lowercase())
        .collect();
    if titles.len() == 1 {
        return Err(HeaderError::NoSeparator);
    }
    if !has_column(&titles, "JobID") {
        for title in &mut titles {
            if title == "jobidraw" {
                *title = "jobid".into();
            }
        }
    }
    for required in REQUIRED_COLUMNS {
        if !has_column(&titles, required) {
            return Err(HeaderError::MissingColumn(required));
        }
    }
    Ok(titles)
}

fn has_column(titles: &[String], title: &str) -> bool {
    titles.iter().any(|other| other.eq_ignore_ascii_case(title))
}

/// Returns a remark for each optional column whose absence changes how the jobs are counted.
fn remarks_on_missing_columns(titles: &[String], defaults: Defaults<'_>) -> Vec<Row> {
    let mut remarks = Vec::new();
    if !has_column(titles, "User") && defaults.scope.is_none() {
        remarks.push(remark_on_missing_user(defaults));
    }
    if !has_column(titles, "Start") {
        remarks.push(Row::Remark(
            "it has no Start, so its jobs count as older than all others".into(),
        ));
    }
    remarks
}

pub(super) fn remark_on_missing_user(defaults: Defaults<'_>) -> Row {
    Row::Remark(format!(
        "it has no User, so its jobs count as {}'s; --scope names another owner",
        defaults.user
    ))
}
