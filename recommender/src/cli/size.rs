//! This module runs `recommend size`.

use snugfit_engine::finding::Severity;

use super::{
    args::{SizeArgs, SizeFormat},
    exit::Exit,
    failure::Failure,
};
use crate::{
    history::History,
    pipeline::{
        catalog::LazyCatalog,
        machines::{self, MachinesOptions},
        size::{self, RequestForm, SizeOptions},
    },
    render::{self, Detail},
    report::{MachineRanking, Report},
    terminal,
};

pub(super) fn run(
    args: SizeArgs,
    detail: Detail,
    scope: Option<&str>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    let options = SizeOptions {
        goal: args.goal.goal()?,
        tasks: args.tasks,
        form: match args.format {
            _ if args.fargate => Some(RequestForm::Fargate),
            SizeFormat::Boto3 | SizeFormat::Sbatch => Some(RequestForm::WholeCpus),
            _ if args.platform.is_some_and(|it| it.name() == "aws-batch") => {
                Some(RequestForm::WholeCpus)
            }
            SizeFormat::Text | SizeFormat::Json | SizeFormat::Gcp => None,
        },
    };
    let report = size::size(&args.workload, scope, &options, history)?;
    let request = report.recommended.as_ref().map(|plan| plan.resources);
    let format = args.format;
    let ranking = rank_machines(args, &report, catalog)?;
    match (format, request) {
        (SizeFormat::Text, _) => {
            terminal::print_in_colour(&render::size::text(&report, ranking.as_ref(), detail))?
        }
        (SizeFormat::Json, _) => terminal::print(&render::size::json(&report, ranking.as_ref()))?,
        (_, None) => {}
        (SizeFormat::Boto3, Some(request)) => {
            terminal::print(&render::size::container_overrides(&request))?
        }
        (SizeFormat::Gcp, Some(request)) => {
            terminal::print(&render::size::compute_resource(&request))?
        }
        (SizeFormat::Sbatch, Some(request)) => {
            terminal::print(&render::size::sbatch_flags(&request))?
        }
    }
    // A snippet has no room for findings, and the program that reads it would pass over them.
    if !matches!(format, SizeFormat::Text | SizeFormat::Json) {
        for finding in report
            .findings
            .iter()
            .filter(|it| it.severity != Severity::Note)
        {
            terminal::print_to_stderr(&finding.message);
        }
    }
    if ranking.is_some_and(|ranking| ranking.machines.is_empty()) {
        terminal::print_to_stderr("no machine holds such a task; --families any considers more");
    }
    Ok(if request.is_some() {
        Exit::Done
    } else {
        Exit::NoAdvice
    })
}

fn rank_machines(
    args: SizeArgs,
    report: &Report,
    catalog: &mut LazyCatalog,
) -> Result<Option<MachineRanking>, Failure> {
    let lister = args.platform.and_then(|platform| platform.machine_lister());
    let (Some(list_machines), Some(plan)) = (lister, &report.recommended) else {
        return Ok(None);
    };
    let options = MachinesOptions {
        list_machines,
        tariff: args.offers.tariff(),
        placement: args.offers.into_placement(),
        memory: plan.resources.memory(),
        cpus: plan.resources.cpu(),
        tasks: Some(report.sizing.goal.tasks),
        list_all: false,
    };
    Ok(Some(machines::rank(&options, catalog.get()?)))
}
