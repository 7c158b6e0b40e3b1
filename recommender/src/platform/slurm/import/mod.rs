//! This module reads Slurm's records of past jobs.

mod cells;
mod error;
mod job;
mod sacct;
mod steps;
mod values;

use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 1] = [sacct::FORMAT];
