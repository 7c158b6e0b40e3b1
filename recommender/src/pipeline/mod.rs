//! The use cases of `recommend`. Each takes plain options and returns a result to print.
//!
//! Advice passes through these stages, in this order:
//!
//! 1. `discover` finds the job files and reads each of them once.
//! 2. `inputs` parses them into units, and `selection` keeps the units that the options mean.
//! 3. `measure` runs the user's command, if there is one.
//! 4. `load_history` reads each unit's runs and sizes them.
//! 5. `proposal` asks the engine for advice on each unit, and asks its platform for the edits.
//! 6. `staged_edits` makes the edits in memory, and `safety` checks the edited files again.
//! 7. `confirm` runs the command again under the advised size, if the user has asked for that.
//! 8. `write` replaces the files.
//!
//! [`advise`] drives the stages.

mod accounting;
mod advise;
pub(crate) mod backtest;
mod calls;
pub(crate) mod catalog;
mod check;
mod confirm;
mod discover;
mod engine_tasks;
mod error;
mod export;
mod forget;
#[cfg(test)]
mod fuzz;
mod import;
mod inputs;
mod instrument;
mod job;
pub(crate) mod jsv;
mod list;
mod load_history;
pub(crate) mod machines;
mod measure;
pub(crate) mod nextflow;
mod options;
mod peers;
mod proposal;
mod runs;
mod safety;
mod selection;
mod show;
pub(crate) mod size;
pub(crate) mod snakemake;
pub(crate) mod spending;
mod staged_edits;
mod steps;
mod terraform_files;
mod unread;
pub(crate) mod verify;
mod write;

pub(crate) use self::{
    accounting::{AccountingImport, import_accounting},
    advise::advise,
    check::check,
    confirm::run_worker,
    error::Error,
    export::Export,
    forget::forget,
    import::import,
    instrument::instrument,
    job::job,
    list::{ListOptions, SortKey, list, list_by},
    options::{AdviseOptions, Destination, JobFiles},
    show::show,
    write::{refuse_overwriting, replace_file, write_file},
};
