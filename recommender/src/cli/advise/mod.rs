//! `recommend advise`: reads all the files, advises on each unit, and writes what is safe.

mod recall;
mod selection;

use std::path::PathBuf;

use snugfit_proto::Booked;

use self::recall::{Recalled, workload_of_job};
use super::{
    Exit, Failure,
    args::AdviseArgs,
    catalog,
    draft::Draft,
    folders,
    inputs::Inputs,
    measure, results,
    unit::{self, Evidence},
};
use crate::{
    advice::Stated,
    finding::Finding,
    history::History,
    platform::{Situation, Wishes},
    report::{Report, Status},
};

pub(super) fn run(
    args: &AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    results::finish(
        reports(args, scope, history)?,
        args.format,
        &results::ADVICE,
        |report| args.exit_for(report),
    )
}

pub(super) fn reports(
    args: &AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<Report>, Failure> {
    args.refuse_slips()?;
    folders::reports(&args.paths, |paths| {
        advise_together(args, paths, scope, history)
    })
}

fn advise_together(
    args: &AdviseArgs,
    paths: &[PathBuf],
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<Report>, Failure> {
    let (mut wishes, mut catalog) = (args.wishes(), catalog::load()?);
    let mut inputs = Inputs::open(paths, &args.place.context);
    let mut survey = args.select(
        &inputs,
        Situation {
            wishes: &wishes,
            catalog: &catalog,
        },
    )?;

    if let Some(subject) = survey.subjects.first().filter(|_| !args.command.is_empty()) {
        measure::run(
            &args.command,
            args.workload_of(subject, &inputs, scope),
            history,
        )?;
        // The command may have run for hours, and the files may have been edited meanwhile.
        inputs.refresh();
        survey = args.select(
            &inputs,
            Situation {
                wishes: &wishes,
                catalog: &catalog,
            },
        )?;
    }
    // `--output` takes one file, so an environment beside it cannot be written.
    for file in inputs.files.iter_mut().filter(|_| args.output.is_some()) {
        file.is_context = survey.subjects.iter().all(|own| own.file != file.id);
    }
    let of_job = args.job.as_ref().filter(|_| !survey.subjects.is_empty());
    let of_job = of_job
        .map(|job| workload_of_job(job, scope, history))
        .transpose()?;
    let workload = |subject| {
        of_job
            .clone()
            .unwrap_or_else(|| args.workload_of(subject, &inputs, scope))
    };
    let mut workloads: Vec<_> = survey.subjects.iter().map(workload).collect();
    let is_scope_open = scope.is_none() && of_job.is_none();
    let Recalled {
        sizings,
        known,
        machines,
    } = args.recall(&survey.subjects, &mut workloads, is_scope_open, history)?;
    wishes.seen = sizings
        .iter()
        .map(|sizing| sizing.circumstances.booked)
        .min()
        .unwrap_or_default();
    let has_news = !machines.is_empty() || wishes.seen != Booked::Unknown;
    catalog.learn(machines);
    let situation = Situation {
        wishes: &wishes,
        catalog: &catalog,
    };
    if has_news || args.output.is_some() {
        survey = args.select(&inputs, situation)?;
    }

    let (mut draft, mut sizings) = (Draft::of(&inputs), sizings.into_iter());
    for (subject, workload) in survey.subjects.iter().zip(workloads) {
        let evidence = Evidence {
            workload,
            sizing: sizings.next().unwrap_or_default(),
            known: &known,
        };
        let (report, mut rewrite) = unit::advise(subject, &inputs, args.stated(), evidence);
        let lacks_environment = subject
            .unit
            .request()
            .market()
            .is_some_and(|market| market.is_assumed);
        if let Some((unread, _)) = survey
            .unreadable
            .first()
            .filter(|_| lacks_environment && !rewrite.edits.is_empty())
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
        wishes: &Wishes {
            seen: wishes.seen,
            ..args.place.wishes()
        },
        ..situation
    });
    Ok(inputs.in_order(
        draft.write(args.write, args.output.as_deref()),
        survey.unreadable,
    ))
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
