//! Values on our own command line. Job files have their own syntax, which their platform parses.

use std::ffi::OsStr;

use clap::{
    Arg, Command,
    builder::{PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser},
};
use jiff::{Timestamp, tz::TimeZone};
use snugfit_engine::{
    finding::{Code, Severity},
    sizing::Policy,
};
use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    platform::{self, Families, MachineLister, PLATFORMS},
    prices::Catalog,
};

/// Beyond any machine, so a larger value is a slip.
const MAX_MEMORY: Bytes = Bytes::mib(64 << 20);
const MAX_CPUS: f64 = 4096.0;

/// `G`, `GB`, `Gi` and `GiB` all mean 1024³, as they do for RAM at the clouds. Rounds up to MiB.
pub(super) fn memory(text: &str) -> Result<Bytes, String> {
    const FORM: &str = "write a number and a unit, such as 512MiB or 1.5GiB";
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .ok_or(FORM)?,
    );
    let power = match unit.trim_start().split_at_checked(1) {
        Some((prefix, "" | "b" | "i" | "ib")) => "kmgt".find(prefix).ok_or(FORM)?,
        _ => return Err(FORM.into()),
    };
    let size = Bytes(1024 << (10 * power)).scaled(number.parse().map_err(|_| FORM)?);
    if size == Bytes(0) || size > MAX_MEMORY {
        return Err("it must be above zero and at most 64 TiB".into());
    }
    Ok(Bytes::mib(size.whole_mib()))
}

pub(super) fn input(text: &str) -> Result<Bytes, String> {
    text.trim().parse().map(Bytes).or_else(|_| memory(text))
}

/// A bare number below one could be a share or a percentage.
pub(super) fn slowdown(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    match percent.filter(|percent| (0.0..=1000.0).contains(percent)) {
        Some(share) if share > 0.0 && share < 1.0 && !text.contains('%') => Err(format!(
            "write {}% or {share}%",
            (share * 1e4).round() / 100.0
        )),
        percent => percent
            .map(|percent| percent / 100.0)
            .ok_or("write a percentage from 0% to 1000%".into()),
    }
}

pub(super) fn moment(text: &str) -> Result<Timestamp, String> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse()?);
    text.parse()
        .or_else(in_utc)
        .map_err(|_| "write a day or a time, as in 2026-11-01 or 2026-11-01T12:00Z".into())
}

pub(super) fn cpus(text: &str) -> Result<MilliCpu, String> {
    let count = text
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|count| (0.001..=MAX_CPUS).contains(count));
    count.map(MilliCpu::from).ok_or(format!(
        "write a number from 0.001 to {MAX_CPUS}, such as 4 or 0.5"
    ))
}

/// Accepts the name of a policy.
pub(super) fn policy() -> impl TypedValueParser<Value = Policy> {
    let values = [
        PossibleValue::new(Policy::Safe.name())
            .help("One size, for platforms whose retry gets no more memory"),
        PossibleValue::new(Policy::Thrifty.name())
            .help("A series of attempts, for engines that retry with more"),
    ];
    PossibleValuesParser::new(values).map(|name| Policy::from_name(&name).unwrap_or_default())
}

/// Accepts the name of a severity.
pub(super) fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(Severity::ALL.map(Severity::name)).try_map(|name| {
        Severity::ALL
            .into_iter()
            .find(|severity| severity.name() == name)
            .ok_or("it is no severity")
    })
}

/// Accepts the name of a platform that can list its machines, and gives the function that lists them.
pub(super) fn machine_lister() -> impl TypedValueParser<Value = MachineLister> {
    let platforms = PLATFORMS
        .iter()
        .filter(|platform| platform.machine_lister().is_some());
    PossibleValuesParser::new(platforms.map(|platform| platform.name())).try_map(|name| {
        let lister = platform::named(&name).and_then(|platform| platform.machine_lister());
        lister.ok_or("it has no machines")
    })
}

/// Accepts any text as a finding code, and offers the registry's codes to shell completion.
#[derive(Clone)]
pub(super) struct CodeName;

impl TypedValueParser for CodeName {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            Code::ALL.iter().map(|code| PossibleValue::new(code.name())),
        ))
    }
}

pub(super) fn families(text: &str) -> Result<Families, String> {
    let names: Vec<String> = text
        .split(',')
        .map(|name| name.trim().to_lowercase())
        .collect();
    if names == ["any"] {
        return Ok(Families::Any);
    }
    let catalog = Catalog::load().map_err(|failure| failure.to_string())?;
    match names.iter().find(|name| !catalog.has_family(name)) {
        None => Ok(Families::Only(names)),
        Some(name) => Err(format!(
            "{name:?} is not `any` or a family, such as n2 or m6a; `recommend machines --all` lists the types"
        )),
    }
}

pub(super) fn machine(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    let is_name = (1..64).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if is_name {
        Ok(name)
    } else {
        Err("write a type, such as n2-standard-8 or m6a.2xlarge".into())
    }
}

pub(super) fn region(text: &str) -> Result<String, String> {
    let region = text.trim().to_lowercase();
    let is_region = region.contains('-') && region.ends_with(|c: char| c.is_ascii_digit());
    if is_region {
        Ok(region)
    } else {
        Err("write a region, not a zone, such as us-central1".into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_of_a_unit_is_binary() {
        for text in [
            "60G",
            "60GB",
            "60GiB",
            "60gi",
            " 60 gib ",
            "61440M",
            "61440.0MB",
            "62914560k",
        ] {
            assert_eq!(memory(text), Ok(Bytes::mib(61440)), "{text}");
        }
        assert_eq!(memory("1.5TiB"), Ok(Bytes::mib(1536 * 1024)));
        assert_eq!(memory("1K"), Ok(Bytes::mib(1)));
    }

    #[test]
    fn a_size_that_is_unclear_or_absurd_is_refused() {
        for text in [
            "", "4000", "G", "0G", "-1G", "1,5G", "1e3M", "4 GiBs", "4B", "65T", "1.2.3G", "4é",
        ] {
            assert!(memory(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_size_is_refused_or_reads_back_as_it_prints(text in "[0-9.]{0,22} ?[kKmMGTé]?i?B?") {
            if let Ok(size) = memory(&text) {
                prop_assert_eq!(memory(&size.to_string()), Ok(size));
            }
        }
    }
}
