//! This module reads Grid Engine's records of past jobs.

mod accounting;
mod qacct;
mod record;

use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 2] = [accounting::FORMAT, qacct::FORMAT];
