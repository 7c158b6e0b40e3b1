//! This module reads Grid Engine's records of past jobs.

mod accounting;
mod command;
mod json_lines;
mod qacct;
mod record;

pub(super) use self::command::Qacct;
use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 3] =
    [accounting::FORMAT, json_lines::FORMAT, qacct::FORMAT];
