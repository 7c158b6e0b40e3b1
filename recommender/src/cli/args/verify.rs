//! This module defines the flags of `recommend verify`.

use std::path::PathBuf;

use clap::{Args, builder::NonEmptyStringValueParser};

use super::{formats::ResultFormat, jobs::PlacementArgs};

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// Job files or folders, whose workloads to verify [default: all recorded workloads]
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Only this workload, or with a job file, whose runs go with that job
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) workload: Option<String>,
    #[command(flatten)]
    pub(crate) placement: PlacementArgs,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: ResultFormat,
}
