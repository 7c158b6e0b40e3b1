//! This module reads the histories that other programs have written. Each format is recognised by
//! its content and is read a line at a time. A platform's formats live in that platform's folder.

mod field;
mod format;
mod lines;
mod profiles;
mod row;
mod source;
pub(crate) mod table;
mod trace;

pub(crate) use self::{
    field::{InvalidField, parse_local_time, parse_number},
    format::{Defaults, HistoryFormat},
    lines::{Line, LineReader, Lines, MASK},
    row::{Row, Rows},
    source::{Source, describe_formats},
};
