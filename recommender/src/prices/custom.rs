//! Compute Engine's custom machine types: which are legal, what they cost, and which hold a load.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use snugfit_engine::catalog::{Arch, Machine, Price, Shape, UsdPerHour};
use snugfit_proto::{Bytes, MilliCpu};

use super::PriceList;

const STEP_MIB: u32 = 256;
const LEAST_MIB: u32 = 1024;

pub(super) struct Rules {
    pub(super) family: &'static str,
    allows_vcpus: fn(u32) -> bool,
    vcpus_in_words: &'static str,
    gib_per_vcpu: RangeInclusive<f64>,
    /// With extended memory, this is not verified.
    most_gib: u32,
}

const fn rules(
    family: &'static str,
    allows_vcpus: fn(u32) -> bool,
    vcpus_in_words: &'static str,
    gib_per_vcpu: RangeInclusive<f64>,
    most_gib: u32,
) -> Rules {
    Rules {
        family,
        allows_vcpus,
        vcpus_in_words,
        gib_per_vcpu,
        most_gib,
    }
}

const MOST_VCPUS: u32 = 96;
const AMD_VCPUS: &str = "2, 4, 8, or a multiple of 16 up to 96";

fn is_amd_count(n: u32) -> bool {
    matches!(n, 2 | 4 | 8) || n.is_multiple_of(16)
}

pub(super) static RULES: [Rules; 7] = [
    rules(
        "n1",
        |n| n == 1 || n % 2 == 0,
        "1, or an even number up to 96",
        0.9..=6.5,
        624,
    ),
    rules(
        "n2",
        |n| n <= 80 && n % (if n <= 32 { 2 } else { 4 }) == 0,
        "an even number up to 32, or a multiple of 4 up to 80",
        0.5..=8.0,
        864,
    ),
    rules("n2d", is_amd_count, AMD_VCPUS, 0.5..=8.0, 768),
    rules(
        "e2",
        |n| n <= 32 && n % 2 == 0,
        "an even number up to 32",
        0.5..=8.0,
        128,
    ),
    rules(
        "n4",
        |n| n <= 80 && n % 2 == 0,
        "an even number up to 80",
        2.0..=8.0,
        640,
    ),
    rules("n4d", is_amd_count, AMD_VCPUS, 0.5..=8.0, 768),
    rules("n4a", |n| n <= 64, "1 to 64", 2.0..=8.0, 512),
];

impl Rules {
    fn vcpu_counts(&self) -> impl DoubleEndedIterator<Item = u32> {
        (1..=MOST_VCPUS).filter(|&count| (self.allows_vcpus)(count))
    }

    /// Without extended memory.
    fn mib_for(&self, vcpus: u32) -> RangeInclusive<u32> {
        let mib = |gib: &f64| (gib * 1024.0 * f64::from(vcpus)).ceil() as u32;
        let least = mib(self.gib_per_vcpu.start())
            .max(LEAST_MIB)
            .next_multiple_of(STEP_MIB);
        least..=mib(self.gib_per_vcpu.end()).min(self.most_gib * 1024)
    }

    fn extends(&self) -> bool {
        self.family != "e2"
    }

    /// The smallest legal shape with at least `mib`.
    fn at_least(&'static self, vcpus: u32, mib: u32) -> Option<Custom> {
        let ordinary = self.mib_for(vcpus);
        let mib = mib
            .max(*ordinary.start())
            .checked_next_multiple_of(STEP_MIB)?;
        let is_extended = mib > *ordinary.end();
        (mib <= self.most_gib * 1024 && (self.extends() || !is_extended)).then_some(Custom {
            rules: self,
            vcpus,
            mib,
            is_extended,
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Custom {
    rules: &'static Rules,
    vcpus: u32,
    mib: u32,
    is_extended: bool,
}

/// Why Compute Engine would refuse a custom type.
pub(crate) struct Breach {
    pub(crate) rule: String,
    pub(crate) is_certain: bool,
    pub(crate) nearest: Vec<String>,
}

impl fmt::Display for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rules.family != "n1" {
            write!(f, "{}-", self.rules.family)?;
        }
        write!(
            f,
            "custom-{}-{}{}",
            self.vcpus,
            self.mib,
            if self.is_extended { "-ext" } else { "" }
        )
    }
}

impl Custom {
    /// `[FAMILY-]custom-VCPUS-MIB[-ext]`, where no family means N1.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (family, shape) = name
            .split_once("-custom-")
            .or(name.strip_prefix("custom-").map(|shape| ("n1", shape)))?;
        let (vcpus, mib) = shape
            .strip_suffix("-ext")
            .unwrap_or(shape)
            .split_once('-')?;
        Some(Self {
            rules: RULES.iter().find(|rules| rules.family == family)?,
            vcpus: vcpus.parse::<u16>().ok()?.into(),
            mib: mib.parse().ok()?,
            is_extended: shape.ends_with("-ext"),
        })
    }

    pub(crate) fn breach(self) -> Option<Breach> {
        let Self {
            rules,
            vcpus,
            mib,
            is_extended,
        } = self;
        let (family, ordinary) = (
            rules.family.to_uppercase(),
            rules.mib_for(vcpus.min(MOST_VCPUS)),
        );
        let mut is_certain = true;
        let rule = if !rules.vcpu_counts().any(|count| count == vcpus) {
            format!(
                "the vCPUs of a custom {family} type must be {}",
                rules.vcpus_in_words
            )
        } else if mib % STEP_MIB != 0 {
            format!("memory must be a multiple of {STEP_MIB} MiB")
        } else if is_extended && !rules.extends() {
            format!("{family} has no extended memory")
        } else if mib < *ordinary.start() || (mib > *ordinary.end() && !is_extended) {
            format!(
                "{vcpus} {family} vCPUs take {} to {} MiB",
                ordinary.start(),
                ordinary.end()
            )
        } else if mib > rules.most_gib * 1024 {
            is_certain = false;
            format!("{family} is thought to stop at {} GiB", rules.most_gib)
        } else {
            return None;
        };
        Some(Breach {
            rule,
            is_certain,
            nearest: self.nearest(),
        })
    }

    fn nearest(self) -> Vec<String> {
        let Self { rules, vcpus, .. } = self;
        let mib = self.mib.min(rules.most_gib * 1024);
        let fewer = rules.vcpu_counts().rfind(|&count| count <= vcpus);
        let more = rules.vcpu_counts().find(|&count| count >= vcpus);
        let ordinary = rules
            .vcpu_counts()
            .find(|&count| count >= vcpus && *rules.mib_for(count).end() >= mib)
            .filter(|_| !self.is_extended || !rules.extends());
        let sizes = [(fewer, mib - mib % STEP_MIB), (more, mib), (ordinary, mib)];
        let legal = sizes
            .into_iter()
            .filter_map(|(count, mib)| rules.at_least(count?, mib));
        let mut names: Vec<String> = legal.map(|custom| custom.to_string()).collect();
        names.dedup();
        names
    }

    pub(super) fn machine(self, name: String, prices: &PriceList) -> Machine {
        let shape = Shape {
            name,
            family: self.rules.family.into(),
            arch: if self.rules.family == "n4a" {
                Arch::Arm
            } else {
                Arch::X86
            },
            cpus: MilliCpu::cpus(self.vcpus),
            memory_mib: self.mib.into(),
            ..Shape::default()
        };
        let price = self.hourly(prices).map(|hourly| Price {
            hourly,
            origin: prices.origin.clone(),
        });
        prices.machine(Arc::new(shape), price)
    }

    /// Only the memory past the ordinary ceiling is billed at the extended rate.
    fn hourly(self, prices: &PriceList) -> Option<UsdPerHour> {
        let rate = |kind| prices.rate(self.rules.family, kind).map(|rate| rate.0);
        let (vcpus, gib) = (f64::from(self.vcpus), f64::from(self.mib) / 1024.0);
        let ordinary = gib.min(vcpus * self.rules.gib_per_vcpu.end());
        let extended = if gib > ordinary {
            rate("extended_gib")? * (gib - ordinary)
        } else {
            0.0
        };
        Some(UsdPerHour(
            rate("custom_vcpu")? * vcpus + rate("custom_gib")? * ordinary + extended,
        ))
    }
}

/// Each family's smallest types with that much usable memory and CPU. More vCPUs are worth a look
/// only while they replace extended memory.
pub(crate) fn holding(prices: &PriceList, memory: Bytes, cpu: MilliCpu) -> Vec<Machine> {
    let mut machines = Vec::new();
    for rules in &RULES {
        for vcpus in rules
            .vcpu_counts()
            .filter(|&count| MilliCpu::cpus(count) >= cpu)
        {
            let Some((custom, machine)) = smallest(prices, rules, vcpus, memory) else {
                continue;
            };
            machines.push(machine);
            if !custom.is_extended {
                break;
            }
        }
    }
    machines
}

fn smallest(
    prices: &PriceList,
    rules: &'static Rules,
    vcpus: u32,
    memory: Bytes,
) -> Option<(Custom, Machine)> {
    let mut mib = prices.nominal_for(memory).whole_mib().try_into().ok()?;
    loop {
        let custom = rules.at_least(vcpus, mib)?;
        let machine = custom.machine(custom.to_string(), prices);
        if machine.usable >= memory {
            return Some((custom, machine));
        }
        mib = custom.mib + STEP_MIB;
    }
}
