//! This module runs `recommend machines`.

use super::{
    args::{Format, MachinesArgs},
    exit::Exit,
    failure::Failure,
};
use crate::{
    pipeline::{
        catalog::LazyCatalog,
        machines::{self, MachinesOptions},
    },
    render, terminal,
};

pub(super) fn run(args: MachinesArgs, catalog: &mut LazyCatalog) -> Result<Exit, Failure> {
    let options = MachinesOptions {
        list_machines: args.platform,
        tariff: args.offers.tariff(),
        placement: args.offers.into_placement(),
        memory: args.memory,
        cpus: args.cpus,
        tasks: args.tasks,
        list_all: args.all,
    };
    let ranking = machines::rank(&options, catalog.get()?);
    terminal::print(&match args.format {
        Format::Text => render::machines::text(&ranking),
        Format::Json => render::machines::json(&ranking),
    })?;
    if ranking.machines.is_empty() {
        terminal::print_to_stderr(format_args!(
            "no machine holds {}; --families any considers more, and --all lists every type",
            ranking.task
        ));
        return Ok(Exit::NoAdvice);
    }
    Ok(Exit::Done)
}
