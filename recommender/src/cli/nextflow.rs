//! This module runs `recommend nextflow`.

use super::{args::NextflowArgs, exit::Exit, failure::Failure};
use crate::{
    history::History,
    pipeline::{self, catalog::LazyCatalog, nextflow::Options},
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
    let options = Options {
        traces: &args.traces,
        pipeline: args.pipeline.as_deref(),
        output: args.output.as_deref(),
        scope,
        least_memory: args.min_memory,
        goal: args.sizing.goal(),
    };
    let (config, bad_lines) = pipeline::nextflow::plan(&options, catalog.get()?, history)?;
    let exit = Exit::for_bad_lines(bad_lines);
    for warning in config.warnings() {
        terminal::print_to_stderr(format_args!("warning: {warning}"));
    }
    if config.sized() == 0 {
        terminal::print_to_stderr(
            "no process can be sized; give a trace of `nextflow run -with-trace`, or import one. \
             `recommend instrument main.nf` gives the fields that help",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    let Some(path) = &args.output else {
        terminal::print(&config.render())?;
        return Ok(exit);
    };
    pipeline::write_file(path, &config.render())?;
    let (path, count) = (path.display(), config.sized());
    terminal::print(&format!("Wrote {path}. Processes sized: {count}.\n"))?;
    if let Some(saving) = config.saving() {
        terminal::print(&format!("{saving}\n"))?;
    }
    Ok(exit)
}
