//! `recommend advise`: each file in turn, carrying on past a broken one.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
};

use nix::sys::signal::{Signal, raise};
use snugfit_agent::{MethodChoice, Run, Streams, Task};
use snugfit_proto::{StoreError, Workload};

use super::{
    Exit, Failure,
    args::{AdviseArgs, Format},
    unit::{self, Subject},
};
use crate::{
    document::{Document, Problem, file},
    finding::Finding,
    history::History,
    platform::{self, Job, Unit, Wishes},
    render,
    report::{Report, Status},
};

pub(super) fn run(
    args: &AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    if args.paths.len() > 1 && (args.is_about_one_unit() || args.output.is_some()) {
        let flags = "--workload, --memory, --cpus, --output and a command";
        return Err(Failure::Usage(format!("{flags} are about one job; give one file")));
    }
    let is_program =
        |path: &&PathBuf| !path.exists() && !path.to_string_lossy().contains(['.', '/']);
    if let Some(word) = args.paths.iter().skip(1).find(is_program) {
        return Err(Failure::Usage(format!(
            "there is no file {word:?}; to run a command, put -- before it"
        )));
    }
    let is_stream = |path: &&PathBuf| path.exists() && !path.is_file() && !path.is_dir();
    if let Some(stream) = args.paths.iter().find(is_stream).filter(|_| args.write) {
        return Err(Failure::Usage(format!(
            "{} cannot be rewritten; use --output",
            stream.display()
        )));
    }
    let advisor = Advisor { args, scope, history };
    let mut reports = Vec::new();
    let mut exit = Exit::Done;
    for path in &args.paths {
        let mut of_file = match advisor.advise(path) {
            Ok(of_file) => of_file,
            Err(Stop::Unreadable(problem)) => vec![unreadable(path, problem)],
            Err(Stop::Failed(failure)) => return Err(failure),
        };
        for report in &mut of_file {
            report.findings.sort_by_key(|finding| finding.severity);
            exit = exit.max(advisor.exit_for(report));
        }
        reports.extend(of_file);
    }
    match print(&reports, args.format) {
        // The exit status still matters to a caller that has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit),
    }
}

fn print(reports: &[Report], format: Format) -> io::Result<()> {
    match format {
        Format::Json => render::print(&render::advice_json::render(reports)),
        Format::Text => {
            let readable = reports.iter().filter(|report| report.status != Status::Unreadable);
            render::print(&readable.map(render::advice_text::render).collect::<Vec<_>>().join("\n"))
        }
    }
}

fn unreadable(path: &Path, problem: Problem) -> Report {
    let mut report = Report::new(path.display().to_string(), Status::Unreadable);
    report.fail(Finding::from_problem("unreadable", problem));
    report
}

impl AdviseArgs {
    fn is_about_one_unit(&self) -> bool {
        self.workload.is_some()
            || self.memory.is_some()
            || self.cpus.is_some()
            || !self.command.is_empty()
    }
}

/// What ends the work on one file.
enum Stop {
    Unreadable(Problem),
    Failed(Failure),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Unreadable(problem)
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

struct Advisor<'a> {
    args: &'a AdviseArgs,
    scope: Option<&'a str>,
    history: &'a History,
}

impl Advisor<'_> {
    fn advise(&self, path: &Path) -> Result<Vec<Report>, Stop> {
        let (mut document, mut job) = self.read(path)?;
        if let Some(unit) = job.units.first().filter(|_| !self.args.command.is_empty()) {
            self.measure(self.workload(path, unit.as_ref()))?;
            // The command may have run for hours, and the file may have been edited meanwhile.
            if path.is_file() {
                (document, job) = self.read(path)?;
            }
        }
        let mut reports = Vec::new();
        for unit in &job.units {
            let subject = Subject {
                path,
                platform: job.platform,
                unit: unit.as_ref(),
                workload: self.workload(path, unit.as_ref()),
            };
            reports.push(unit::advise(subject, &mut document, self.args, self.history)?);
        }
        self.write(path, &document, &mut reports);
        Ok(reports)
    }

    /// With only the units that were selected.
    fn read(&self, path: &Path) -> Result<(Document, Job), Problem> {
        let AdviseArgs { region, families, unit, .. } = self.args;
        let wishes =
            Wishes { region: region.clone(), families: families.clone().unwrap_or_default() };
        let document = file::read(path)?;
        let mut job = platform::read(&document, &wishes)?;
        let names: Vec<String> = job.units.iter().map(|unit| unit.request().unit.clone()).collect();
        job.units
            .retain(|found| unit.as_ref().is_none_or(|wanted| *wanted == found.request().unit));
        if job.units.is_empty() || (job.units.len() > 1 && self.args.is_about_one_unit()) {
            return Err(Problem::new(format!("--unit must name one of: {}", names.join(", "))));
        }
        Ok((document, job))
    }

    fn workload(&self, path: &Path, unit: &dyn Unit) -> Workload {
        match self.args.workload.as_ref().or(unit.request().workload.as_ref()) {
            Some(name) => Workload::named(self.scope, name),
            None => {
                let folder = path.parent().filter(|folder| *folder != Path::new(""));
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                Workload::guessed(self.scope, &stem, folder.unwrap_or(Path::new(".")))
            }
        }
    }

    fn measure(&self, workload: Workload) -> Result<(), Stop> {
        let run = Run {
            program: &self.args.command[0],
            arguments: &self.args.command[1..],
            task: Task::local(workload),
            input: None,
            method: MethodChoice::Auto,
            streams: Streams::stdout_to_stderr(),
        };
        let finished =
            run.measure().map_err(|error| Stop::Failed(Failure::Usage(error.to_string())))?;
        finished.profile.iter().try_for_each(|profile| self.history.record(profile))?;
        let (status, left_processes_running) = (finished.status, finished.left_processes_running);
        drop(finished);
        let interrupts = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
        if let Some(interrupt) =
            interrupts.into_iter().find(|&signal| status.signal() == Some(signal as i32))
        {
            // Whoever stopped the command meant to stop us too, before anything is written.
            let _ = raise(interrupt);
        }
        if !status.success() {
            render::say(format_args!(
                "the command failed ({status}), so this run gives only a lower bound"
            ));
        }
        if left_processes_running {
            render::say(
                "warning: the command left processes running, and the rest of their work is not measured",
            );
        }
        Ok(())
    }

    /// `--output` also gets a file that needs no change, so that a pipeline can rely on it.
    fn write(&self, path: &Path, document: &Document, reports: &mut [Report]) {
        let is_edited = reports.iter().any(|report| !report.edits.is_empty());
        let is_right = is_edited || reports.iter().all(|report| report.status == Status::Keep);
        let target = match &self.args.output {
            Some(output) if is_right => output,
            None if self.args.write && is_edited => path,
            _ => return,
        };
        let outcome = file::write(target, document.text());
        for report in reports {
            match &outcome {
                Ok(()) => report.written_to = Some(target.display().to_string()),
                Err(error) => {
                    let message = format!("cannot write {}: {error}", target.display());
                    report.fail(Finding::error("write-failed", message));
                }
            }
        }
    }

    /// Also tells stderr of whatever made a file unusable.
    fn exit_for(&self, report: &Report) -> Exit {
        if let Some(fault) = &report.fault {
            let line = fault.line.map(|line| format!(":{line}")).unwrap_or_default();
            render::say(format_args!("{}{line}: {}", report.file, fault.message));
            return Exit::BadInput;
        }
        let should_be_written =
            report.status == Status::Change && (self.args.write || self.args.output.is_some());
        if report.status == Status::NoAdvice || (should_be_written && report.written_to.is_none()) {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    }
}
