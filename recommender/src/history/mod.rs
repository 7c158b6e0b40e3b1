//! This module gives `recommend` its recorded runs. They are kept either by a collector, or in this
//! machine's embedded store and spool. The spool is the folder in which agents leave profiles.

mod error;
mod names;
mod network;
mod queries;
mod store;

pub(crate) use self::{
    error::{Error, SetupError},
    names::{describe_missing, matches, user_name},
    queries::{runs, workloads, workloads_of_job},
    store::{ChosenBy, History},
};
