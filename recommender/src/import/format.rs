//! This module defines what a history format provides, so that a platform can add one.

use std::path::Path;

use super::{lines::Lines, row::Rows};

/// A format in which some program keeps a history of tasks.
pub(crate) struct HistoryFormat {
    /// The format's name in messages.
    pub(crate) description: &'static str,
    /// Returns whether a line is the format's header or, if it has none, one of its records.
    pub(crate) starts_here: fn(&str) -> bool,
    /// Whether the format has a header. Lines above a header are a title, and are skipped. In a
    /// format without a header, lines above the first valid record are bad records.
    pub(crate) has_header: bool,
    /// Turns the lines of a history, from its header on, into rows.
    pub(crate) rows: for<'a> fn(Lines<'a>, Defaults<'a>) -> Rows<'a>,
}

/// The values from outside a history that say something about its runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Defaults<'a> {
    /// The scope that every run gets in place of its job's owner.
    pub(crate) scope: Option<&'a str>,
    /// The user who is taken to own a job whose record names no owner.
    pub(crate) user: &'a str,
    /// The history's file, for a format in which the file's path or time says something.
    pub(crate) path: Option<&'a Path>,
    /// Whether a job that is still running gives a run. Such a run must not be stored.
    pub(crate) includes_running: bool,
}
