//! `recommend advise`.

use snugfit_engine::{
    advice::Overrides,
    resource::{Resource, Resources},
    sizing::Goal,
};

use super::{
    Exit, Failure,
    args::{AdviseArgs, destination},
    results,
};
use crate::{
    history::History,
    pipeline::{self, AdviseOptions, Destination},
    platform::PlacementOptions,
    prices::Catalog,
    report::{Report, Status},
};

pub(super) fn run(
    args: AdviseArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let format = args.format;
    let options = options(args, scope);
    let reports = pipeline::advise(&options, &mut Catalog::load()?, history)?;
    let exit_for = |report: &Report| {
        let should_be_written =
            report.status == Status::Change && options.destination != Destination::Nowhere;
        if report.status == Status::NoAdvice || (should_be_written && report.written_to.is_empty())
        {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::finish(reports, format, &results::ADVICE, exit_for)
}

fn options(args: AdviseArgs, scope: Option<&str>) -> AdviseOptions {
    let default_goal = Goal::default();
    AdviseOptions {
        files: args.place.files(args.paths),
        overrides: Overrides {
            resources: Resources::default()
                .with(Resource::Memory, args.memory)
                .with(Resource::Cpu, args.cpus),
            machine: args.machine.is_some(),
            fill: args.fill,
            pin: args.pin,
        },
        placement: PlacementOptions {
            families: args.families.unwrap_or_default(),
            machine: args.machine,
            pin: args.pin,
            ..args.place.options()
        },
        goal: Goal {
            policy: args.policy.unwrap_or_default(),
            input: args.input_bytes,
            max_slowdown: args.max_slowdown.unwrap_or(default_goal.max_slowdown),
            ..default_goal
        },
        scope: scope.map(String::from),
        workload: args.workload,
        job: args.job,
        unit: args.unit,
        command: args.command,
        destination: destination(args.write, args.output),
    }
}
