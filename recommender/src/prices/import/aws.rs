//! This module reads the output of `aws ec2 describe-instance-types`,
//! `aws ec2 describe-spot-price-history` and `aws pricing get-products`.

use std::collections::BTreeMap;

use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;
use serde_json::Value;
use snugfit_engine::catalog::{Arch, PriceOrigin, Shape, Tariff, UsdPerHour};
use snugfit_proto::MilliCpu;

use super::{error::ImportError, label::Label};
use crate::prices::{cloud::Cloud, imported::Imported};

/// The attributes that select the price for plain Linux from the many prices of a type.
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

/// The shape of an entry of `InstanceTypes`, or `None` if the type cannot run Linux. Each entry is
/// reduced to its shape while it is read, because the whole list is large.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct InstanceType(Option<Shape>);

/// An entry of `InstanceTypes` lacks a required field.
#[derive(Debug, thiserror::Error)]
#[error("an entry has no {0}")]
struct MissingField(&'static str);

impl TryFrom<Value> for InstanceType {
    type Error = MissingField;

    fn try_from(entry: Value) -> Result<Self, Self::Error> {
        let number = |pointer| entry.pointer(pointer).and_then(Value::as_u64);
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str);
        let name = text("/InstanceType").ok_or(MissingField("InstanceType"))?;
        let vcpus = number("/VCpuInfo/DefaultVCpus").and_then(|count| count.try_into().ok());
        let architectures = entry["ProcessorInfo"]["SupportedArchitectures"].as_array();
        let arch =
            architectures.and_then(|all| all.iter().find_map(|arch| Arch::deserialize(arch).ok()));
        let gpu = text("/GpuInfo/Gpus/0/Manufacturer").zip(text("/GpuInfo/Gpus/0/Name"));
        let ssd_gb = match text("/InstanceStorageInfo/Disks/0/Type") {
            Some("ssd") => number("/InstanceStorageInfo/TotalSizeInGB"),
            _ => None,
        };
        let shape = Shape {
            name: name.into(),
            family: Cloud::Aws.family_of(name).into(),
            arch: arch.unwrap_or_default(),
            cpus: MilliCpu::cpus(vcpus.ok_or(MissingField("VCpuInfo.DefaultVCpus"))?),
            memory_mib: number("/MemoryInfo/SizeInMiB")
                .ok_or(MissingField("MemoryInfo.SizeInMiB"))?,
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

/// The price in an entry of `PriceList`, which is a string that holds JSON, or `None` if the entry
/// is not for plain Linux on demand.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Product(Option<LinuxPrice>);

struct LinuxPrice {
    region: String,
    instance_type: String,
    hourly: UsdPerHour,
}

impl TryFrom<String> for Product {
    type Error = serde_json::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(on_demand_price(&serde_json::from_str(&text)?)))
    }
}

fn on_demand_price(product: &Value) -> Option<LinuxPrice> {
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
    Some(LinuxPrice {
        region: attribute("regionCode")?.into(),
        instance_type: attribute("instanceType")?.into(),
        hourly: price,
    })
}

pub(super) fn read(output: Output, label: &Label<'_>) -> Result<Imported, ImportError> {
    let mut imported = Imported::default();
    let has_types = !output.instance_types.is_empty();
    for entry in output.instance_types {
        if let Some(shape) = entry.0 {
            imported.add_shape(shape);
        }
    }
    let mut on_demand = Vec::new();
    for product in output.price_list {
        if let Some(LinuxPrice {
            region,
            instance_type,
            hourly,
        }) = product.0
        {
            on_demand.push((
                label.origin(&region, Tariff::OnDemand),
                instance_type,
                hourly,
            ));
        }
    }
    imported.add_prices(on_demand);
    imported.add_prices(spot_prices(&output.spot_price_history, label)?);
    if !has_types && imported.prices.is_empty() {
        return Err(ImportError::EmptyAwsOutput);
    }
    Ok(imported)
}

/// Returns each type's Spot price in each region, which is the mean of its zones' newest prices.
/// All of them get the date of the newest row.
fn spot_prices(
    history: &[SpotPrice],
    label: &Label<'_>,
) -> Result<Vec<(PriceOrigin, String, UsdPerHour)>, ImportError> {
    let mut linux: Vec<_> = history
        .iter()
        .filter(|row| row.product_description.starts_with("Linux/UNIX"))
        .collect();
    linux.sort_by_key(|row| row.timestamp);
    let mut by_type = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in &linux {
        let Some(price) = UsdPerHour::parse(&row.spot_price) else {
            return Err(ImportError::InvalidSpotPrice {
                instance_type: row.instance_type.clone(),
            });
        };
        let key = (Cloud::region_of(&row.availability_zone), &row.instance_type);
        by_type
            .entry(key)
            .or_default()
            .insert(&row.availability_zone, price.0);
    }
    let date = linux.last().map_or(label.date, |row| {
        TimeZone::UTC.to_datetime(row.timestamp).date()
    });
    let mut prices = Vec::new();
    for ((region, name), by_zone) in by_type {
        let origin = PriceOrigin {
            date,
            ..label.origin(region, Tariff::Spot)
        };
        let mean = by_zone.values().sum::<f64>() / by_zone.len() as f64;
        prices.push((origin, name.clone(), UsdPerHour(mean)));
    }
    Ok(prices)
}
