//! The three real binaries, end to end. Needs no privileges, and only a shell and coreutils.
#![allow(clippy::unwrap_used)]

mod advice;
mod aws_definitions;
mod aws_environments;
mod cases;
mod catalog;
mod checkpoints;
mod collector;
mod delivery;
mod field_reports;
mod gcp_machines;
mod history;
mod import;
mod instrument;
mod job_files;
mod measuring;
mod ray;
#[path = "../support/mod.rs"]
mod support;
mod transparency;
mod watching;
mod whole_path;
