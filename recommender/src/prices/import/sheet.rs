//! This module reads a site's price sheet, as a spreadsheet saves it.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use snugfit_engine::catalog::{Arch, PriceOrigin, Shape, Tariff, UsdPerHour};
use snugfit_proto::MilliCpu;

use super::{
    error::{ImportError, RowError},
    label::Label,
};
use crate::prices::{cloud::Cloud, imported::Imported};

/// The titles that the column of machine types may have.
const NAME: &[&str] = &["name", "machine", "machinetype", "instancetype"];
/// The titles that the column of each tariff's prices may have.
const PRICES: [(Tariff, &[&str]); 2] = [
    (Tariff::OnDemand, &["ondemandusdhour", "usdperhour"]),
    (Tariff::Spot, &["spotusdhour"]),
];
/// The header may have a title above it, of at most this many rows.
const MAX_TITLE_ROWS: usize = 20;

/// The titles of the columns, in lower case and without punctuation.
struct Header(Vec<String>);

impl Header {
    fn from_row(row: &StringRecord) -> Option<Self> {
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

pub(super) fn read(
    text: &str,
    label: &Label<'_>,
    earlier: &Imported,
) -> Result<Imported, ImportError> {
    let (header, rows) = b",;\t|"
        .iter()
        .find_map(|&delimiter| split_table(text, delimiter))
        .ok_or(ImportError::NoHeader)?;
    let mut sheet = Sheet {
        header,
        label,
        earlier,
        new_shapes: Imported::default(),
        prices: BTreeMap::new(),
    };
    for row in rows {
        if row.iter().all(str::is_empty) {
            continue;
        }
        sheet
            .add_row(&row)
            .map_err(|cause| ImportError::InvalidRow {
                line: line_number(text, &row),
                cause,
            })?;
    }
    if sheet.prices.is_empty() {
        return Err(ImportError::NoPrices);
    }
    let mut imported = sheet.new_shapes;
    let prices = sheet.prices.into_iter();
    imported.add_prices(prices.map(|((origin, name), price)| (origin, name, price)));
    Ok(imported)
}

/// Returns the header and the rows below it, or `None` if no header has this delimiter.
fn split_table(text: &str, delimiter: u8) -> Option<(Header, impl Iterator<Item = StringRecord>)> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let mut rows = reader.into_records().flatten();
    let header = rows
        .by_ref()
        .take(MAX_TITLE_ROWS + 1)
        .find_map(|row| Header::from_row(&row))?;
    Some((header, rows))
}

/// A price sheet with the rows that have been read so far.
struct Sheet<'a> {
    header: Header,
    label: &'a Label<'a>,
    earlier: &'a Imported,
    new_shapes: Imported,
    /// The prices, by their origin and the name of the machine type.
    prices: BTreeMap<(PriceOrigin, String), UsdPerHour>,
}

impl Sheet<'_> {
    fn add_row(&mut self, row: &StringRecord) -> Result<(), RowError> {
        let header = &self.header;
        if row.iter().skip(header.0.len()).any(|cell| !cell.is_empty()) {
            return Err(RowError::TooManyCells);
        }
        let name = header
            .cell(row, NAME)
            .ok_or(RowError::NoName)?
            .to_lowercase();
        let region = header.cell(row, &["region"]).or(self.label.region);
        let region = region.ok_or(RowError::NoRegion)?.to_lowercase();
        if !Cloud::of_type(&name).is_region(&region) {
            return Err(RowError::WrongRegion { name, region });
        }
        if !self.earlier.has_shape(&name) {
            let Some(shape) = parse_shape(&name, header, row) else {
                return Err(RowError::UnknownType(name));
            };
            self.new_shapes.add_shape(shape);
        }
        for (tariff, titles) in PRICES {
            let Some(cell) = header.cell(row, titles) else {
                continue;
            };
            let price = parse_price(cell)?;
            let key = (self.label.origin(&region, tariff), name.clone());
            if let Some(earlier) = self.prices.insert(key, price)
                && earlier != price
            {
                return Err(RowError::ConflictingPrice {
                    name,
                    region,
                    earlier,
                });
            }
        }
        Ok(())
    }
}

/// Returns the line on which a row starts. The position that the CSV reader gives is that of any
/// blank lines before the row.
fn line_number(text: &str, row: &StringRecord) -> usize {
    let start = row
        .position()
        .map_or(0, |position| position.byte() as usize);
    let rest = text
        .get(start..)
        .unwrap_or_default()
        .trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].matches('\n').count() + 1
}

fn parse_price(cell: &str) -> Result<UsdPerHour, RowError> {
    let number = cell.trim_matches(['$', ' ', '\u{a0}']);
    if let Some((whole, rest)) = number.split_once(',')
        && whole != "0"
        && rest.len() == 3
        && !rest.contains('.')
    {
        return Err(RowError::AmbiguousComma(cell.into()));
    }
    UsdPerHour::parse(&number.replace(',', ".")).ok_or_else(|| RowError::InvalidPrice(cell.into()))
}

/// Returns the shape that a row describes, or `None` if it lacks the vCPUs or the memory.
fn parse_shape(name: &str, header: &Header, row: &StringRecord) -> Option<Shape> {
    let number = |column| {
        header
            .cell(row, &[column])?
            .parse::<u32>()
            .ok()
            .filter(|&n| n > 0)
    };
    let cloud = Cloud::of_type(name);
    let family = cloud.family_of(name);
    let is_arm = match header.cell(row, &["arch"]) {
        Some(arch) => !arch.starts_with(['x', 'X']) && !arch.eq_ignore_ascii_case("amd64"),
        None => cloud.looks_like_arm(family),
    };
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
