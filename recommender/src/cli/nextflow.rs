//! This module runs `recommend nextflow`.

use super::{args::NextflowArgs, exit::Exit, failure::Failure};
use crate::{
    history::History,
    pipeline::{self, catalog::LazyCatalog},
    platform::nextflow::render_config,
    terminal,
};

pub(super) fn run(
    args: &NextflowArgs,
    scope: Option<&str>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    if let Some(output) = &args.output {
        pipeline::refuse_overwriting(&args.traces, output)?;
    }
    let plan = pipeline::nextflow::plan(&args.traces, scope, args.policy, catalog.get()?, history)?;
    let exit = Exit::for_bad_lines(plan.bad_lines);
    if plan.processes.is_empty() {
        terminal::print_to_stderr(
            "no process can be sized; give a trace of `nextflow run -with-trace`, or import one",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    let config = render_config(&plan.processes, args.policy);
    match &args.output {
        Some(path) => {
            pipeline::write_file(path, &config)?;
            let count = plan.processes.len();
            terminal::print(&format!(
                "Wrote {}. Processes sized: {count}.\n",
                path.display()
            ))?;
        }
        None => terminal::print(&config)?,
    }
    Ok(exit)
}
