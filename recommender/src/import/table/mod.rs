//! This module reads a history that has a header and a row for each task, however a spreadsheet has
//! saved it.

mod cells;
mod error;
mod header;
mod reader;

pub(crate) use self::{
    cells::Cells,
    error::RowError,
    header::is_header_with,
    reader::{Reader, Schema, digest},
};
