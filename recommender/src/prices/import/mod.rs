//! This module reads shapes and prices from the output of the providers' command-line tools, and
//! from a site's price sheet.

mod aws;
mod error;
mod gcp;
mod label;
mod sheet;

use snugfit_proto::Bytes;

use self::error::ImportError;
pub(crate) use self::label::Label;
use super::imported::Imported;
use crate::document::Problem;

/// The limit on a file's size. It is high because `aws pricing get-products` is very verbose.
pub(crate) const MAX_SIZE: Bytes = Bytes::mib(512);

/// Reads a file in whichever format its first character shows. A price sheet may name the types in
/// `earlier`, which holds the previous imports, without giving their shapes.
pub(crate) fn read(text: &str, label: &Label<'_>, earlier: &Imported) -> Result<Imported, Problem> {
    parse(text, label, earlier).map_err(|error| Problem {
        line: error.line(),
        message: error.to_string(),
    })
}

fn parse(text: &str, label: &Label<'_>, earlier: &Imported) -> Result<Imported, ImportError> {
    // The file was read like a job file, which keeps its byte order mark.
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().chars().next() {
        Some('{') => aws::read(serde_json::from_str(text)?, label),
        Some('[') => Ok(gcp::read(serde_json::from_str(text)?)),
        _ => sheet::read(text, label, earlier),
    }
}
