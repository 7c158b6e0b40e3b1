//! These tests run the three real binaries end to end. They need no privileges, and no tools but a
//! shell and coreutils.
#![allow(clippy::unwrap_used)]

mod access;
mod accounting;
mod advice;
mod agreement;
mod aws_definitions;
mod aws_environments;
mod backtest;
mod cases;
mod catalog;
mod checkpoints;
mod collector;
mod confirm;
mod connections;
mod delivery;
mod destinations;
mod engine_names;
mod field_reports;
mod finding_codes;
mod gcp_machines;
mod grid_engine;
mod grid_engine_site;
mod harm;
mod history;
mod import;
mod instrument;
mod job_files;
mod jsv;
mod manual;
mod measuring;
mod nextflow;
mod nextflow_safety;
mod policies;
mod ray;
mod recording;
mod report;
mod repository;
mod risk;
mod saving;
mod scopes;
mod slurm;
mod slurm_site;
mod snakemake;
mod stolen_token;
#[path = "../support/mod.rs"]
mod support;
mod time_limits;
mod traces;
mod transparency;
mod verify;
mod watching;
mod wdl;
mod whole_path;
mod withheld_edits;
