//! Where the prices come from.

use jiff::civil::Date;
use serde_json::json;
use snugfit_engine::{catalog::PriceOrigin, wording::counted};

use super::{columns, json_document, word};
use crate::prices::{Imported, Source};

pub(crate) fn text(sources: &[Source], today: Date) -> String {
    let row = |Source {
                   cloud,
                   origin,
                   credit,
                   types,
               }: &Source| {
        let date = format!(
            "{}{}",
            origin.date,
            if origin.is_old(today) { " (old)" } else { "" }
        );
        vec![
            word(cloud),
            origin.region.clone(),
            origin.tariff.to_string(),
            types.to_string(),
            date,
            credit.clone(),
        ]
    };
    let titles = ["CLOUD", "REGION", "PRICES", "TYPES", "DATE", "SOURCE"]
        .map(String::from)
        .into();
    columns("", [titles].into_iter().chain(sources.iter().map(row)))
}

pub(crate) fn json(sources: &[Source], today: Date) -> String {
    let entry = |Source {
                     cloud,
                     origin,
                     credit,
                     types,
                 }: &Source| {
        let PriceOrigin {
            region,
            tariff,
            date,
            file,
        } = origin;
        json!({
            "cloud": cloud, "region": region, "tariff": tariff, "types": types, "date": date,
            "old": origin.is_old(today), "source": credit, "imported": file.is_some(),
        })
    };
    json_document(&json!({"schema": 1, "prices": sources.iter().map(entry).collect::<Vec<_>>()}))
}

pub(crate) fn imported(file: &str, new: &Imported) -> String {
    let counts = [
        (new.price_count(), "price"),
        (new.shape_count(), "new type"),
        (new.zone_count(), "zone"),
    ];
    format!(
        "{file}: {}\n",
        counts
            .map(|(count, noun)| counted(count as u64, noun))
            .join(", ")
    )
}
