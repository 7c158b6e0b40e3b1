//! This module runs `recommend snakemake`.

use super::{args::SnakemakeArgs, exit::Exit, failure::Failure};
use crate::{
    history::History,
    pipeline::{
        self,
        catalog::LazyCatalog,
        snakemake::{Options, Outcome},
    },
    terminal,
};

pub(super) fn run(
    args: &SnakemakeArgs,
    scope: Option<&str>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    if let Some(output) = &args.output {
        pipeline::refuse_overwriting(&args.paths, output)?;
    }
    let options = Options {
        paths: &args.paths,
        output: args.output.as_deref(),
        executor: args.executor.as_deref(),
        scope,
        goal: args.sizing.goal(),
    };
    let Outcome {
        merged,
        diff,
        bad_lines,
    } = pipeline::snakemake::advise(&options, catalog.get()?, history)?;
    let exit = Exit::for_bad_lines(bad_lines);
    for warning in &merged.warnings {
        terminal::print_to_stderr(format_args!("warning: {warning}"));
    }
    if merged.sized == 0 {
        terminal::print_to_stderr(
            "no rule can be sized; give Snakemake's benchmark files, or import them. \
             `recommend instrument Snakefile` shows how to get them",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    let Some(path) = &args.output else {
        terminal::print(&merged.text)?;
        return Ok(exit);
    };
    let (path, count) = (path.display(), merged.sized);
    terminal::print(&if diff.is_empty() {
        format!("{path} has these settings already. Rules sized: {count}.\n")
    } else {
        format!("{diff}\nWrote {path}. Rules sized: {count}.\n")
    })?;
    if let Some(saving) = merged.saving {
        terminal::print(&format!("{saving}\n"))?;
    }
    Ok(exit)
}
