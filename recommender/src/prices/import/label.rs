//! This module holds the facts about an imported file that come from outside its content.

use jiff::civil::Date;
use snugfit_engine::catalog::{PriceOrigin, Tariff};

/// The name, date and region that the command line gives to a file's prices.
pub(crate) struct Label<'a> {
    pub(crate) file: &'a str,
    pub(crate) date: Date,
    /// The region of the rows of a price sheet that name none.
    pub(crate) region: Option<&'a str>,
}

impl Label<'_> {
    pub(super) fn origin(&self, region: &str, tariff: Tariff) -> PriceOrigin {
        PriceOrigin {
            region: region.into(),
            tariff,
            date: self.date,
            file: Some(self.file.into()),
        }
    }
}
