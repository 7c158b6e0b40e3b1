//! The three real binaries, end to end. Needs no privileges, and only a shell and coreutils.
#![allow(clippy::unwrap_used)]

mod advice;
mod collector;
mod delivery;
mod history;
mod job_files;
mod measuring;
#[path = "../support/mod.rs"]
mod support;
mod transparency;
mod whole_path;
