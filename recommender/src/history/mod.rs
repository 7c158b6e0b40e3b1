//! This module gives `recommend` its recorded runs. They are kept either by a collector, or in this
//! machine's embedded store and spool. The spool is the folder in which agents leave profiles.

mod error;
mod grouped_store;
mod groups;
mod names;
mod network;
mod queries;
mod store;

pub(crate) use self::{
    error::{Error, SetupError},
    groups::{NameGroups, SuggestedGroup, suggest_groups},
    names::{describe_missing, matches, user_name},
    queries::{JobId, for_each_run_in, runs, runs_of_job, workloads},
    store::{ChosenBy, History},
};
