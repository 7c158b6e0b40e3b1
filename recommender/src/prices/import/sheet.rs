//! A site's own prices, as a spreadsheet saves them.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use snugfit_engine::catalog::{Arch, Shape, Tariff, UsdPerHour};
use snugfit_proto::MilliCpu;

use super::Label;
use crate::{
    document::Problem,
    prices::{Cloud, Imported},
};

const NAME: &[&str] = &["name", "machine", "machinetype", "instancetype"];
const PRICES: [(Tariff, &[&str]); 2] = [
    (Tariff::OnDemand, &["ondemandusdhour", "usdperhour"]),
    (Tariff::Spot, &["spotusdhour"]),
];
/// The header may have a title above it, of at most this many rows.
const MAX_TITLE_ROWS: usize = 20;

/// Column names, whatever their letter case and punctuation.
struct Header(Vec<String>);

impl Header {
    fn of(row: &StringRecord) -> Option<Self> {
        let plain = |cell: &str| {
            cell.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        let header = Self(row.iter().map(plain).collect());
        let has_price = PRICES
            .iter()
            .any(|(_, names)| header.column(names).is_some());
        (header.column(NAME).is_some() && has_price).then_some(header)
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        self.0
            .iter()
            .position(|name| names.contains(&name.as_str()))
    }

    fn cell<'a>(&self, row: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        row.get(self.column(names)?).filter(|cell| !cell.is_empty())
    }
}

pub(super) fn read(text: &str, label: &Label<'_>, earlier: &Imported) -> Result<Imported, Problem> {
    let table = |delimiter| {
        let mut builder = ReaderBuilder::new();
        builder
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All);
        let mut rows = builder
            .from_reader(text.as_bytes())
            .into_records()
            .flatten();
        let header = rows
            .by_ref()
            .take(MAX_TITLE_ROWS + 1)
            .find_map(|row| Header::of(&row))?;
        Some((header, rows))
    };
    let (header, rows) = b",;\t|".iter().copied().find_map(table).ok_or_else(|| {
        Problem::at(1, "no header found; a price sheet has the columns name, region, and on_demand_usd_hour or spot_usd_hour")
    })?;

    let (mut imported, mut prices) = (Imported::default(), BTreeMap::new());
    for row in rows.filter(|row| row.iter().any(|cell| !cell.is_empty())) {
        let refuse = |message: String| Problem::at(line_of(text, &row), message);
        if row.iter().skip(header.0.len()).any(|cell| !cell.is_empty()) {
            return Err(refuse(
                "this row has more cells than the header; quote a decimal comma".into(),
            ));
        }
        let name = header
            .cell(&row, NAME)
            .ok_or_else(|| refuse("this row has no name".into()))?
            .to_lowercase();
        let region = header.cell(&row, &["region"]).or(label.region);
        let region = region
            .ok_or_else(|| refuse("this row has no region; add it, or give --region".into()))?
            .to_lowercase();
        if !Cloud::of_type(&name).is_region(&region) {
            return Err(refuse(format!(
                "{region:?} is no region in which {name} could run"
            )));
        }
        if !earlier.has_shape(&name) {
            imported.add_shape(shape(&name, &header, &row).ok_or_else(|| {
                refuse(format!(
                    "the catalog has no {name:?}; correct it, or give its vcpus and memory_mib"
                ))
            })?);
        }
        for (tariff, names) in PRICES {
            let Some(cell) = header.cell(&row, names) else {
                continue;
            };
            let price = price(cell).map_err(refuse)?;
            let before = prices.insert((label.origin(&region, tariff), name.clone()), price);
            if let Some(other) = before.filter(|&other| other != price) {
                return Err(refuse(format!(
                    "an earlier row prices {name} in {region} at {other}; keep one"
                )));
            }
        }
    }
    if prices.is_empty() {
        return Err(Problem::new("no row has a price"));
    }
    imported.add_prices(
        prices
            .into_iter()
            .map(|((origin, name), price)| (origin, name, price)),
    );
    Ok(imported)
}

/// A record's own position is that of any blank lines before it.
fn line_of(text: &str, row: &StringRecord) -> usize {
    let start = row
        .position()
        .map_or(0, |position| position.byte() as usize);
    let rest = text
        .get(start..)
        .unwrap_or_default()
        .trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].matches('\n').count() + 1
}

fn price(cell: &str) -> Result<UsdPerHour, String> {
    let number = cell.trim_matches(['$', ' ', '\u{a0}']);
    if number
        .split_once(',')
        .is_some_and(|(whole, rest)| whole != "0" && rest.len() == 3 && !rest.contains('.'))
    {
        return Err(format!(
            "the comma in {cell:?} could mark decimals or thousands; write a point"
        ));
    }
    UsdPerHour::parse(&number.replace(',', ".")).ok_or_else(|| {
        format!("{cell:?} is no price; write dollars per hour above zero, such as 0.384")
    })
}

fn shape(name: &str, header: &Header, row: &StringRecord) -> Option<Shape> {
    let number = |column| {
        header
            .cell(row, &[column])?
            .parse::<u32>()
            .ok()
            .filter(|&n| n > 0)
    };
    let cloud = Cloud::of_type(name);
    let family = cloud.family_of(name);
    let is_arm = header
        .cell(row, &["arch"])
        .map_or(cloud.looks_like_arm(family), |arch| {
            !arch.starts_with(['x', 'X']) && !arch.eq_ignore_ascii_case("amd64")
        });
    Some(Shape {
        name: name.into(),
        family: family.into(),
        arch: if is_arm { Arch::Arm } else { Arch::X86 },
        cpus: MilliCpu::cpus(number("vcpus")?),
        memory_mib: number("memorymib")?.into(),
        gpu_type: header.cell(row, &["gputype"]).map(str::to_lowercase),
        gpu_count: number("gpucount").unwrap_or(0),
        local_ssd_gib: number("localssdgib").unwrap_or(0).into(),
        ..Shape::default()
    })
}
