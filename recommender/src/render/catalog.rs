//! This module renders the results of `recommend catalog`.

use jiff::civil::Date;
use serde_json::json;
use snugfit_engine::wording::counted;

use super::{
    layout::table,
    values::{json_document, variant_name},
};
use crate::report::{ImportedPrices, PriceSource};

/// Renders a table of the sources of prices, and marks those that are old as of `today`.
pub(crate) fn text(sources: &[PriceSource], today: Date) -> String {
    let mut rows = Vec::new();
    for source in sources {
        let origin = &source.origin;
        let mut date = origin.date.to_string();
        if origin.is_old(today) {
            date += " (old)";
        }
        rows.push(vec![
            variant_name(source.cloud),
            origin.region.clone(),
            origin.tariff.to_string(),
            source.types.to_string(),
            date,
            source.credit.clone(),
        ]);
    }
    table(
        &["CLOUD", "REGION", "PRICES", "TYPES", "DATE", "SOURCE"],
        rows,
    )
}

pub(crate) fn json(sources: &[PriceSource], today: Date) -> String {
    let mut prices = Vec::new();
    for source in sources {
        let origin = &source.origin;
        prices.push(json!({
            "cloud": source.cloud,
            "region": origin.region,
            "tariff": origin.tariff,
            "types": source.types,
            "date": origin.date,
            "old": origin.is_old(today),
            "source": source.credit,
            "imported": origin.file.is_some(),
        }));
    }
    json_document(&json!({"schema": 1, "prices": prices}))
}

/// Renders one line that says what a file has added to the catalog.
pub(crate) fn imported(imported: &ImportedPrices) -> String {
    format!(
        "{}: {}, {}, {}\n",
        imported.file,
        counted(imported.prices as u64, "price"),
        counted(imported.new_types as u64, "new type"),
        counted(imported.zones as u64, "zone")
    )
}
