//! `recommend advise`: reads all the files, advises on each unit, and writes what is safe.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use snugfit_proto::{Booked, MachineSummary, Workload, WorkloadSummary, read_all};

use super::{
    Exit, Failure,
    args::AdviseArgs,
    catalog,
    draft::Draft,
    folders,
    inputs::{Inputs, Subject, Survey},
    measure, results,
    unit::{self, Evidence},
};
use crate::{
    advice::Stated,
    document::Problem,
    finding::Finding,
    history::{self, History},
    platform::{FileId, Situation, Wishes},
    render,
    report::{Report, Status},
    sizing::{Goal, Sizing},
};

pub(super) fn run(
    args: &AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    args.refuse_slips()?;
    results::finish(reports(args, scope, history)?, args.format, &results::ADVICE, |report| {
        args.exit_for(report)
    })
}

pub(super) fn reports(
    args: &AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<Report>, Failure> {
    folders::reports(&args.paths, |paths| advise_together(args, paths, scope, history))
}

fn advise_together(
    args: &AdviseArgs,
    paths: &[PathBuf],
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<Report>, Failure> {
    let (mut wishes, mut catalog) = (args.wishes(), catalog::load()?);
    let mut inputs = Inputs::open(paths, &args.place.context);
    let mut survey = args.select(&inputs, Situation { wishes: &wishes, catalog: &catalog })?;

    if let Some(subject) = survey.subjects.first().filter(|_| !args.command.is_empty()) {
        measure::run(&args.command, args.workload_of(subject, &inputs, scope), history)?;
        // The command may have run for hours, and the files may have been edited meanwhile.
        inputs.refresh();
        survey = args.select(&inputs, Situation { wishes: &wishes, catalog: &catalog })?;
    }
    // `--output` takes one file, so an environment beside it cannot be written.
    for file in inputs.files.iter_mut().filter(|_| args.output.is_some()) {
        file.is_context = survey.subjects.iter().all(|own| own.file != file.id);
    }
    let of_job = args.job.as_ref().filter(|_| !survey.subjects.is_empty());
    let of_job = of_job.map(|job| workload_of_job(job, scope, history)).transpose()?;
    let workload =
        |subject| of_job.clone().unwrap_or_else(|| args.workload_of(subject, &inputs, scope));
    let mut workloads: Vec<_> = survey.subjects.iter().map(workload).collect();
    let is_scope_open = scope.is_none() && of_job.is_none();
    let Recalled { sizings, known, machines } =
        args.recall(&survey.subjects, &mut workloads, is_scope_open, history)?;
    wishes.seen =
        sizings.iter().map(|sizing| sizing.circumstances.booked).min().unwrap_or_default();
    let has_news = !machines.is_empty() || wishes.seen != Booked::Unknown;
    catalog.learn(machines);
    let situation = Situation { wishes: &wishes, catalog: &catalog };
    if has_news || args.output.is_some() {
        survey = args.select(&inputs, situation)?;
    }

    let (mut draft, mut sizings) = (Draft::of(&inputs), sizings.into_iter());
    for (subject, workload) in survey.subjects.iter().zip(workloads) {
        let evidence =
            Evidence { workload, sizing: sizings.next().unwrap_or_default(), known: &known };
        let (report, mut rewrite) = unit::advise(subject, &inputs, args.stated(), evidence);
        let lacks_environment =
            subject.unit.request().market().is_some_and(|market| market.is_assumed);
        if let Some((unread, _)) =
            survey.unreadable.first().filter(|_| lacks_environment && !rewrite.edits.is_empty())
        {
            let message = format!(
                "nothing is edited, since {} may be this job's environment",
                inputs.name(*unread)
            );
            rewrite.obstacle = Some(Finding::warning("environment-needed", message));
        }
        draft.add(subject.file, report, rewrite);
    }
    draft.withhold_harm(Situation {
        wishes: &Wishes { seen: wishes.seen, ..args.place.wishes() },
        ..situation
    });
    Ok(inputs.in_order(draft.write(args.write, args.output.as_deref()), survey.unreadable))
}

/// `job` may be a GCP job's full name, or the id of an AWS array's child.
fn workload_of_job(job: &str, scope: Option<&str>, history: &History) -> Result<Workload, Failure> {
    let id = job.rsplit('/').next().and_then(|id| id.split([':', '#']).next()).unwrap_or(job);
    let mut found = history.read(|store| history::workloads_of_job(store, id))?;
    found.retain(|workload| scope.is_none_or(|scope| workload.scope.as_str() == scope));
    match &Vec::from_iter(found)[..] {
        [only] => Ok(only.clone()),
        [] => Err(Failure::NotRecorded(format!(
            "no runs of job {id:?} are recorded; `recommend import` takes in a folder of them"
        ))),
        several => {
            let names: Vec<_> = several.iter().map(Workload::to_string).collect();
            Err(Failure::Usage(format!(
                "job {id:?} ran several workloads; give one with --workload: {}",
                names.join(", ")
            )))
        }
    }
}

#[derive(Default)]
struct Recalled {
    sizings: Vec<Sizing>,
    /// Only if some workload has no runs.
    known: Vec<WorkloadSummary>,
    machines: Vec<MachineSummary>,
}

impl AdviseArgs {
    fn stated(&self) -> Stated {
        Stated {
            memory: self.memory,
            cpu: self.cpus,
            machine: self.machine.is_some(),
            fill: self.fill,
            pin: self.pin,
        }
    }

    fn wishes(&self) -> Wishes {
        Wishes {
            families: self.families.clone().unwrap_or_default(),
            machine: self.machine.clone(),
            pin: self.pin,
            ..self.place.wishes()
        }
    }

    fn is_about_one_unit(&self) -> bool {
        self.asks_for_runs() || !self.stated().is_empty()
    }

    fn asks_for_runs(&self) -> bool {
        self.workload.is_some() || self.job.is_some() || !self.command.is_empty()
    }

    fn refuse_slips(&self) -> Result<(), Failure> {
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
    fn select(&self, inputs: &Inputs, situation: Situation<'_>) -> Result<Survey, Failure> {
        let mut survey = inputs.survey(situation);
        let Survey { subjects, unreadable, .. } = &mut survey;
        let is_one = self.is_about_one_unit();
        // The file that could not be read may be the job's environment.
        if (is_one || self.output.is_some()) && !unreadable.is_empty() {
            subjects.clear();
        }
        let Some(first) = subjects.first().map(|subject| subject.file) else { return Ok(survey) };
        let names: Vec<_> =
            subjects.iter().map(|subject| subject.unit.request().unit.clone()).collect();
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

    fn workload_of(&self, subject: &Subject, inputs: &Inputs, scope: Option<&str>) -> Workload {
        let user = subject.unit.request().booking().and_then(|_| history::user_name());
        let scope = scope.or(user.as_deref());
        if let Some(name) = self.workload.as_ref().or(subject.unit.request().workload.as_ref()) {
            return Workload::named(scope, name);
        }
        let path = inputs.path(subject.file);
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Workload::guessed(scope, &stem, folder.unwrap_or(Path::new(".")))
    }

    /// A request that is wholly stated needs no runs, and so is answered even if the store fails.
    fn recall(
        &self,
        subjects: &[Subject],
        workloads: &mut [Workload],
        is_scope_open: bool,
        history: &History,
    ) -> Result<Recalled, Failure> {
        if workloads.is_empty() {
            return Ok(Recalled::default());
        }
        let needs_runs = self.asks_for_runs() || self.memory.is_none() || self.cpus.is_none();
        let recalled = history.read(|store| {
            let mut sizings = Vec::new();
            for (subject, workload) in subjects.iter().zip(workloads).filter(|_| needs_runs) {
                let request = subject.unit.request();
                let mut runs = history::runs_for_sizing(store, workload)?;
                // A script's workload is its owner's, but one that was measured by hand has no scope.
                if runs.is_empty() && is_scope_open && request.booking().is_some() {
                    let unscoped = Workload::named(None, workload.name.as_str());
                    runs = history::runs_for_sizing(store, &unscoped)?;
                    if !runs.is_empty() {
                        *workload = unscoped;
                    }
                }
                let goal = Goal {
                    policy: self.policy.unwrap_or_default(),
                    input: self.input_bytes,
                    tasks: request.rules.tasks.unwrap_or(1),
                    max_slowdown: self.max_slowdown.unwrap_or(Goal::default().max_slowdown),
                };
                sizings.push(Sizing::of(&runs, &request.measures(), goal));
            }
            let lacks_runs = sizings.iter().any(|sizing| sizing.runs == 0);
            let known = if lacks_runs { history::workloads(store)? } else { Vec::new() };
            Ok(Recalled {
                sizings,
                known,
                machines: read_all(usize::MAX, |cursor| store.machines(cursor))?,
            })
        });
        recalled.or_else(|error| {
            if needs_runs {
                return Err(error.into());
            }
            render::say(format_args!(
                "warning: {error}; going on without the memory that agents saw"
            ));
            Ok(Recalled::default())
        })
    }

    fn exit_for(&self, report: &Report) -> Exit {
        let should_be_written =
            report.status == Status::Change && (self.write || self.output.is_some());
        if report.status == Status::NoAdvice || (should_be_written && report.written_to.is_empty())
        {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    }
}
