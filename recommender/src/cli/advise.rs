//! This module runs `recommend advise`.

use snugfit_engine::{
    advice::Overrides,
    resource::{Resource, Resources},
    sizing::Goal,
};

use super::{
    args::{AdviseArgs, destination},
    exit::Exit,
    failure::Failure,
    families::FamilyList,
    results,
};
use crate::{
    history::History,
    pipeline::{self, AdviseOptions, Destination, catalog::LazyCatalog},
    platform::PlacementOptions,
    render::Detail,
    report::{Report, Status},
};

pub(super) fn run(
    args: AdviseArgs,
    detail: Detail,
    scope: Option<&str>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    if args.confirm_worker {
        // clap has checked that there is a path.
        pipeline::run_worker(&args.paths[0])?;
        return Ok(Exit::Done);
    }
    let goal = args.goal.goal()?;
    let format = args.format;
    let options = options(args, goal, scope);
    let reports = pipeline::advise(&options, catalog.get()?, history)?;
    let exit_for = |report: &Report| {
        let should_be_written =
            report.status == Status::Change && options.destination != Destination::Nowhere;
        let is_withheld = should_be_written && report.written_to.is_empty();
        if report.status == Status::NoAdvice || is_withheld {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::print(reports, format, detail, &results::ADVICE, exit_for)
}

fn options(args: AdviseArgs, goal: Goal, scope: Option<&str>) -> AdviseOptions {
    AdviseOptions {
        files: args.placement.files(args.paths),
        overrides: Overrides {
            resources: Resources::default()
                .with(Resource::Memory, args.memory)
                .with(Resource::Cpu, args.cpus)
                .with(Resource::Time, args.time)
                .with(Resource::Disk, args.disk)
                .with(Resource::Gpu, args.gpu_memory),
            machine: args.machine.is_some(),
            fill: args.fill,
            pin: args.pin,
        },
        placement: PlacementOptions {
            families: FamilyList::or_usual(args.families),
            machine: args.machine,
            pin: args.pin,
            ..args.placement.options()
        },
        goal,
        scope: scope.map(String::from),
        workload: args.workload,
        job: args.job,
        unit: args.unit,
        command: args.command,
        confirm: args.confirm,
        destination: destination(args.write, args.output),
    }
}
