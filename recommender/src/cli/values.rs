//! This module parses the values of `recommend`'s flags. A job file has a different syntax for its
//! values, which its platform parses.

use std::{ffi::OsStr, ops::RangeInclusive};

use clap::{
    Arg, Command,
    builder::{PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser},
};
use jiff::{Span, SpanRelativeTo, Unit};
use snugfit_engine::{
    finding::{Code, Severity},
    resource::Resource,
    sizing::Policy,
};
use snugfit_proto::{Bytes, MilliCpu, Millis};

use crate::platform::{self, Accounting, MachineLister, PLATFORMS, Platform};

/// No machine has this much memory, so a larger value must be a mistake.
const MAX_MEMORY: Bytes = Bytes::mib(64 << 20);
/// No machine has this many CPUs, so a larger value must be a mistake.
const MAX_CPUS: f64 = 4096.0;
const MAX_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// Parses a size such as `1.5GiB`, and rounds it up to whole MiB. `G`, `GB`, `Gi` and `GiB` all
/// mean 1024³ bytes, as they do when the clouds describe memory.
pub(super) fn memory(text: &str) -> Result<Bytes, String> {
    let Some(size) = number_with_unit(&text.trim().to_ascii_lowercase()) else {
        return Err("write a number and a unit, such as 512MiB or 1.5GiB".into());
    };
    if size == Bytes(0) || size > MAX_MEMORY {
        return Err("it must be above zero and at most 64 TiB".into());
    }
    Ok(Bytes::mib(size.whole_mib()))
}

fn number_with_unit(lowercase: &str) -> Option<Bytes> {
    let unit_start = lowercase.find(|c: char| !c.is_ascii_digit() && c != '.')?;
    let (number, unit) = lowercase.split_at(unit_start);
    let (prefix, suffix) = unit.trim_start().split_at_checked(1)?;
    if !matches!(suffix, "" | "b" | "i" | "ib") {
        return None;
    }
    let unit_size = match prefix {
        "k" => Bytes(1 << 10),
        "m" => Bytes(1 << 20),
        "g" => Bytes(1 << 30),
        "t" => Bytes(1 << 40),
        _ => return None,
    };
    Some(unit_size.scaled(number.parse().ok()?))
}

/// Parses the size of a task's input, which is a plain number of bytes or has a unit.
pub(super) fn input_size(text: &str) -> Result<Bytes, String> {
    match text.trim().parse() {
        Ok(bytes) => Ok(Bytes(bytes)),
        Err(_) => memory(text),
    }
}

pub(super) fn slowdown(text: &str) -> Result<f64, String> {
    percentage(text, 0.0..=1000.0)
}

/// Parses a percentage, and returns it as a fraction. A number between zero and one needs a `%`,
/// because it could be meant either as a fraction or as a percentage.
fn percentage(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let number = match text.trim().trim_end_matches('%').trim().parse::<f64>() {
        Ok(number) if range.contains(&number) => number,
        _ => {
            return Err(format!(
                "write a percentage from {}% to {}%",
                range.start(),
                range.end()
            ));
        }
    };
    if number > 0.0 && number < 1.0 && !text.contains('%') {
        let percent_if_fraction = (number * 1e4).round() / 100.0;
        return Err(format!("write {percent_if_fraction}% or {number}%"));
    }
    Ok(number / 100.0)
}

/// Parses the probability that a task needs more memory, as a percentage.
pub(super) fn risk(text: &str) -> Result<f64, String> {
    percentage(text, 0.01..=50.0)
}

/// Parses a time limit such as `2h30m` or `1d`, and rounds it up to whole seconds. A bare number
/// and `10:00` are refused, because the schedulers disagree about their units.
pub(super) fn time_limit(text: &str) -> Result<Millis, String> {
    let span = text.trim().to_lowercase().parse::<Span>();
    let days_have_24_hours = SpanRelativeTo::days_are_24_hours();
    match span.and_then(|span| span.total((Unit::Second, days_have_24_hours))) {
        Ok(seconds) if (1.0..=MAX_SECONDS).contains(&seconds) => Ok(seconds.ceil().into()),
        _ => Err("write up to a year with units, such as 90m, 2h30m or 1d".into()),
    }
}

/// Parses the name of a resource.
pub(super) fn resource(text: &str) -> Result<Resource, String> {
    let is_named = |resource: &Resource| resource.names().noun.eq_ignore_ascii_case(text.trim());
    let found = Resource::ALL.into_iter().find(is_named);
    found.ok_or_else(|| "write memory, cpu, time, disk or gpu".into())
}

/// Parses a number of CPUs, which may be a fraction.
pub(super) fn cpus(text: &str) -> Result<MilliCpu, String> {
    match text.trim().parse::<f64>() {
        Ok(count) if (0.001..=MAX_CPUS).contains(&count) => Ok(MilliCpu::from(count)),
        _ => Err(format!(
            "write a number from 0.001 to {MAX_CPUS}, such as 4 or 0.5"
        )),
    }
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

/// Parses the name of a scheduler's accounting command. The scheduler's own name is taken too.
pub(super) fn accounting() -> impl TypedValueParser<Value = &'static dyn Accounting> {
    let all = || {
        PLATFORMS
            .iter()
            .filter_map(|it| Some((it.name(), it.accounting()?)))
    };
    let names = all().map(|(platform, it)| PossibleValue::new(it.program()).alias(platform));
    PossibleValuesParser::new(names).try_map(move |name| {
        let found = all().find(|(platform, it)| name == *platform || name == it.program());
        found
            .map(|(_, accounting)| accounting)
            .ok_or("no such command")
    })
}

/// Accepts the name of a platform that can list its machines, and gives the function that
/// lists them.
pub(super) fn platform_with_machines() -> impl TypedValueParser<Value = &'static dyn Platform> {
    let platforms = PLATFORMS
        .iter()
        .filter(|platform| platform.machine_lister().is_some());
    PossibleValuesParser::new(platforms.map(|platform| platform.name()))
        .try_map(|name| platform::named(&name).ok_or("it is no platform"))
}

pub(super) fn machine_lister() -> impl TypedValueParser<Value = MachineLister> {
    platform_with_machines()
        .try_map(|platform| platform.machine_lister().ok_or("it has no machines"))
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

/// Accepts any text that could name a machine type, and returns it in lower case.
pub(super) fn machine_type(text: &str) -> Result<String, String> {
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

/// The text does not have the form of a region's name.
#[derive(Debug, thiserror::Error)]
#[error("write a region, not a zone, such as us-central1")]
pub(super) struct InvalidRegion;

/// Accepts the name of a region, and returns it in lower case. A region's name ends in a digit,
/// whereas a zone's name ends in a letter.
pub(super) fn region(text: &str) -> Result<String, InvalidRegion> {
    let region = text.trim().to_lowercase();
    let is_region = region.contains('-') && region.ends_with(|c: char| c.is_ascii_digit());
    if is_region {
        Ok(region)
    } else {
        Err(InvalidRegion)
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
