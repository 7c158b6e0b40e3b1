//! `aws ec2 describe-instance-types`, `aws ec2 describe-spot-price-history` and
//! `aws pricing get-products`.

use std::collections::BTreeMap;

use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;
use serde_json::Value;
use snugfit_engine::catalog::{Arch, PriceOrigin, Shape, Tariff, UsdPerHour};
use snugfit_proto::MilliCpu;

use super::Label;
use crate::{
    document::Problem,
    prices::{Cloud, Imported},
};

/// Of the many prices that a type has, the one for plain Linux.
const PLAIN_LINUX: [(&str, &str); 5] = [
    ("operatingSystem", "Linux"),
    ("tenancy", "Shared"),
    ("preInstalledSw", "NA"),
    ("capacitystatus", "Used"),
    ("marketoption", "OnDemand"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Output {
    instance_types: Vec<InstanceType>,
    spot_price_history: Vec<SpotPrice>,
    price_list: Vec<Product>,
}

/// Each entry is boiled down as it is read, since the whole is large.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct InstanceType(Option<Shape>);

impl TryFrom<Value> for InstanceType {
    type Error = &'static str;

    fn try_from(entry: Value) -> Result<Self, Self::Error> {
        let number = |pointer| entry.pointer(pointer).and_then(Value::as_u64);
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str);
        let name = text("/InstanceType").ok_or("an entry has no InstanceType")?;
        let vcpus = number("/VCpuInfo/DefaultVCpus").and_then(|count| count.try_into().ok());
        let architectures = entry["ProcessorInfo"]["SupportedArchitectures"].as_array();
        let arch = architectures
            .into_iter()
            .flatten()
            .find_map(|arch| Arch::deserialize(arch).ok());
        let gpu = text("/GpuInfo/Gpus/0/Manufacturer").zip(text("/GpuInfo/Gpus/0/Name"));
        let ssd_gb = number("/InstanceStorageInfo/TotalSizeInGB")
            .filter(|_| text("/InstanceStorageInfo/Disks/0/Type") == Some("ssd"));
        let shape = Shape {
            name: name.into(),
            family: Cloud::Aws.family_of(name).into(),
            arch: arch.unwrap_or_default(),
            cpus: MilliCpu::cpus(vcpus.ok_or("an entry has no VCpuInfo.DefaultVCpus")?),
            memory_mib: number("/MemoryInfo/SizeInMiB")
                .ok_or("an entry has no MemoryInfo.SizeInMiB")?,
            gpu_type: gpu
                .map(|(maker, model)| format!("{maker} {model}").to_lowercase().replace(' ', "-")),
            gpu_count: number("/GpuInfo/Gpus/0/Count")
                .and_then(|n| n.try_into().ok())
                .unwrap_or(0),
            local_ssd_gib: ssd_gb.unwrap_or(0).saturating_mul(1_000_000_000) >> 30,
            shared_core: entry["BurstablePerformanceSupported"] == true,
            usable_mib: None,
        };
        // Macs have an architecture of their own, and run no Linux.
        Ok(Self(arch.map(|_| shape)))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SpotPrice {
    instance_type: String,
    availability_zone: String,
    product_description: String,
    spot_price: String,
    timestamp: Timestamp,
}

/// A string that holds JSON. What is kept is the region, the type and the price.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Product(Option<(String, String, UsdPerHour)>);

impl TryFrom<String> for Product {
    type Error = serde_json::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(on_demand_price(&serde_json::from_str(&text)?)))
    }
}

fn on_demand_price(product: &Value) -> Option<(String, String, UsdPerHour)> {
    let attribute = |name: &str| product["product"]["attributes"][name].as_str();
    if PLAIN_LINUX
        .iter()
        .any(|(name, wanted)| attribute(name).is_some_and(|found| found != *wanted))
    {
        return None;
    }
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let hourly = terms
        .filter_map(|term| term["priceDimensions"].as_object())
        .flat_map(|dimensions| dimensions.values())
        .find(|dimension| dimension["unit"] == "Hrs")?;
    let price = UsdPerHour::parse(hourly["pricePerUnit"]["USD"].as_str()?)?;
    Some((
        attribute("regionCode")?.into(),
        attribute("instanceType")?.into(),
        price,
    ))
}

pub(super) fn read(output: Output, label: &Label<'_>) -> Result<Imported, Problem> {
    let mut imported = Imported::default();
    let has_types = !output.instance_types.is_empty();
    output
        .instance_types
        .into_iter()
        .filter_map(|found| found.0)
        .for_each(|s| imported.add_shape(s));
    let products = output
        .price_list
        .into_iter()
        .filter_map(|product| product.0);
    imported.add_prices(
        products
            .map(|(region, name, price)| (label.origin(&region, Tariff::OnDemand), name, price)),
    );
    imported.add_prices(spot_prices(&output.spot_price_history, label)?);
    if !has_types && imported.prices.is_empty() {
        let message =
            "it has no InstanceTypes, and no Linux prices in SpotPriceHistory or PriceList";
        return Err(Problem::new(message));
    }
    Ok(imported)
}

/// The mean of the zones' newest prices, dated as the newest of all.
fn spot_prices(
    history: &[SpotPrice],
    label: &Label<'_>,
) -> Result<Vec<(PriceOrigin, String, UsdPerHour)>, Problem> {
    let mut linux: Vec<_> = history
        .iter()
        .filter(|row| row.product_description.starts_with("Linux/UNIX"))
        .collect();
    linux.sort_by_key(|row| row.timestamp);
    let mut by_type = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in &linux {
        let price = UsdPerHour::parse(&row.spot_price).ok_or_else(|| {
            Problem::new(format!(
                "the SpotPrice of {} is not a positive number",
                row.instance_type
            ))
        })?;
        let key = (Cloud::region_of(&row.availability_zone), &row.instance_type);
        by_type
            .entry(key)
            .or_default()
            .insert(&row.availability_zone, price.0);
    }
    let date = linux.last().map_or(label.date, |row| {
        TimeZone::UTC.to_datetime(row.timestamp).date()
    });
    let mean =
        |zones: BTreeMap<_, f64>| UsdPerHour(zones.values().sum::<f64>() / zones.len() as f64);
    let priced = by_type.into_iter().map(|((region, name), zones)| {
        (
            PriceOrigin {
                date,
                ..label.origin(region, Tariff::Spot)
            },
            name.clone(),
            mean(zones),
        )
    });
    Ok(priced.collect())
}
