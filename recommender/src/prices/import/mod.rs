//! Reads shapes and prices from the providers' own command lines, and from a site's price sheet.

mod aws;
mod gcp;
mod sheet;

use jiff::civil::Date;
use serde::de::DeserializeOwned;
use snugfit_engine::catalog::{PriceOrigin, Tariff};
use snugfit_proto::Bytes;

use super::Imported;
use crate::document::Problem;

/// `aws pricing get-products` prints a great deal about each price.
pub(crate) const MAX_SIZE: Bytes = Bytes::mib(512);

/// What is known of a file from outside it.
pub(crate) struct Label<'a> {
    pub(crate) file: &'a str,
    pub(crate) date: Date,
    /// For a sheet that has no such column.
    pub(crate) region: Option<&'a str>,
}

impl Label<'_> {
    fn origin(&self, region: &str, tariff: Tariff) -> PriceOrigin {
        PriceOrigin {
            region: region.into(),
            tariff,
            date: self.date,
            file: Some(self.file.into()),
        }
    }
}

/// `earlier` has the shapes that were imported before.
pub(crate) fn read(text: &str, label: &Label<'_>, earlier: &Imported) -> Result<Imported, Problem> {
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().chars().next() {
        Some('{') => aws::read(from_json(text)?, label),
        Some('[') => Ok(gcp::read(from_json(text)?)),
        _ => sheet::read(text, label, earlier),
    }
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(text).map_err(|error| {
        Problem::at(
            error.line(),
            format!("not output that `recommend catalog import --help` lists: {error}"),
        )
    })
}
