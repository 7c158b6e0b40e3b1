//! This module reads Slurm's records of past jobs.

mod cells;
mod command;
mod error;
mod job;
mod json;
mod sacct;
mod steps;
mod values;

pub(crate) use self::command::COLUMNS;
pub(super) use self::command::Sacct;
use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 2] = [sacct::FORMAT, json::FORMAT];
