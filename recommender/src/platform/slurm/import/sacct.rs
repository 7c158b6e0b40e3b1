//! What `sacct --parsable2` prints: a row for each job, followed by one for each of its steps.

use std::collections::BTreeMap;

use super::job::{Cells, Job};
use crate::import::{Defaults, Line, LineReader, Row};

const NEEDED: [&str; 4] = ["JobID", "JobName", "State", "MaxRSS"];
const FORMAT: &str = "JobID,User,State,ExitCode,Start,End,Elapsed,TotalCPU,AllocCPUS,NNodes,NTasks,ReqMem,MaxRSS,TRESUsageInTot,JobName";
/// sacct does not escape a `|` in these.
const FREE_TEXT: [&str; 5] = ["jobname", "submitline", "workdir", "comment", "constraints"];

pub(super) fn is_header(line: &str) -> bool {
    let is_id = |title: &str| ["jobid", "jobidraw"].contains(&&*title.to_ascii_lowercase());
    let mut titles = line.split(['|', ' ']);
    (line.contains('|') && titles.any(is_id)) || line.starts_with("JobID ")
}

pub(super) struct Reader<'a> {
    defaults: Defaults<'a>,
    /// In small letters. Empty if the header cannot be used.
    titles: Option<Vec<String>>,
    job: Option<Job>,
    /// The job whose row was bad, and so whose steps are left out in silence.
    spoilt: Option<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(defaults: Defaults<'a>) -> Self {
        Self {
            defaults,
            titles: None,
            job: None,
            spoilt: None,
        }
    }

    fn take_header(&mut self, line: &Line) -> Vec<Row> {
        let mut titles: Vec<_> = line
            .text
            .split('|')
            .map(|title| title.trim().to_ascii_lowercase())
            .collect();
        if !titles.iter().any(|title| title == "jobid") {
            titles
                .iter_mut()
                .filter(|title| *title == "jobidraw")
                .for_each(|title| *title = "jobid".into());
        }
        let has = |name: &str| titles.iter().any(|title| title.eq_ignore_ascii_case(name));
        let mut rows = self.finish();
        if let Some(missing) = NEEDED.into_iter().find(|name| !has(name)) {
            let lack = if titles.len() == 1 {
                "its columns are not separated by |".into()
            } else {
                format!("it has no {missing}")
            };
            rows.push(Row::Bad {
                line: line.number,
                why: format!("{lack}; run `sacct --parsable2 --noconvert --format={FORMAT}`"),
            });
            titles.clear();
        } else if self.titles.is_none() {
            let Defaults { scope, user } = self.defaults;
            let owner = format!(
                "it has no User, so its jobs count as {user}'s; --scope names another owner"
            );
            rows.extend((!has("User") && scope.is_none()).then_some(Row::Remark(owner)));
            rows.extend((!has("Start")).then(|| {
                Row::Remark("it has no Start, so its jobs count as older than all others".into())
            }));
        }
        self.titles = Some(titles);
        rows
    }

    fn take_row(&mut self, line: &Line) -> Result<Vec<Row>, String> {
        let cells = cells(self.titles.as_deref().unwrap_or_default(), &line.text)?;
        let id = cells.text("jobid").unwrap_or_default().to_owned();
        match id.split_once('.') {
            Some((job, _)) if self.spoilt.as_deref() == Some(job) => {}
            Some((job, step)) => {
                let own = self.job.as_mut().filter(|own| own.id == job);
                own.ok_or("this step does not follow its job's row")?
                    .add_step(step, &cells)?;
            }
            None => {
                let next = Job::read(line.number, &cells, self.defaults);
                let mut rows = self.finish();
                match next {
                    Ok(job) => self.job = Some(job),
                    Err(why) => {
                        self.spoilt = Some(id);
                        rows.push(Row::Bad {
                            line: line.number,
                            why,
                        });
                    }
                }
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }
}

impl LineReader for Reader<'_> {
    fn take(&mut self, line: Line) -> Vec<Row> {
        let is_header_again = || {
            self.titles
                .iter()
                .flatten()
                .next()
                .is_some_and(|first| line.text.to_ascii_lowercase().starts_with(first))
        };
        if self.titles.is_none() || (is_header_again() && is_header(&line.text)) {
            return self.take_header(&line);
        } else if self.titles.as_ref().is_some_and(Vec::is_empty) {
            return Vec::new();
        }
        self.take_row(&line).unwrap_or_else(|why| {
            // It may have been this job's largest step.
            self.job.iter_mut().for_each(Job::doubt);
            vec![Row::Bad {
                line: line.number,
                why,
            }]
        })
    }

    fn finish(&mut self) -> Vec<Row> {
        self.job
            .take()
            .map(|job| Row::of(job.line, Ok(job.into_profile())))
            .into_iter()
            .collect()
    }
}

/// Cells beyond the header's go to the job's name, as far as that leaves a state in its column.
fn cells<'a>(titles: &'a [String], line: &str) -> Result<Cells<'a>, String> {
    let parts: Vec<_> = line.split('|').collect();
    let mismatch = || {
        format!(
            "it has {} columns, and the header {}",
            parts.len(),
            titles.len()
        )
    };
    let extra = parts.len().checked_sub(titles.len()).ok_or_else(mismatch)?;
    let position = |name| {
        titles
            .iter()
            .position(|title| title == name)
            .unwrap_or_default()
    };
    let (name, state) = (position("jobname"), position("state"));
    let is_state = |text: &str| {
        text.len() > 5
            && text
                .bytes()
                .take(6)
                .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let in_name = if state > name {
        (0..=extra)
            .find(|taken| is_state(parts[state + taken]))
            .unwrap_or(0)
    } else {
        extra
    };
    let other_text = titles
        .iter()
        .rposition(|title| FREE_TEXT[1..].contains(&&**title));
    let is_ambiguous = match other_text {
        Some(other) => extra > 0 && (other < name || state < name),
        None => in_name < extra,
    };
    if is_ambiguous {
        return Err(format!(
            "{}, since sacct does not escape a | in text; ask for JobName last, and for no other text",
            mismatch()
        ));
    }
    let cell = |index: usize| match index.cmp(&name) {
        std::cmp::Ordering::Less => parts[index].to_owned(),
        std::cmp::Ordering::Equal => parts[index..=index + in_name].join("|"),
        std::cmp::Ordering::Greater => parts[index + in_name].to_owned(),
    };
    Ok(Cells(
        titles
            .iter()
            .enumerate()
            .map(|(index, title)| (&**title, cell(index)))
            .collect::<BTreeMap<_, _>>(),
    ))
}
