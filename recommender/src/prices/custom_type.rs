//! This module names, checks and prices one of Compute Engine's custom machine types.

use std::fmt;

use snugfit_engine::catalog::{Arch, Shape, UsdPerHour};
use snugfit_proto::MilliCpu;

use super::custom_rules::{FAMILIES, FamilyRules, MAX_VCPUS, STEP_MIB};

/// A custom machine type, which need not be legal.
#[derive(Clone, Copy)]
pub(crate) struct Custom {
    pub(super) rules: &'static FamilyRules,
    pub(super) vcpus: u32,
    pub(super) mib: u32,
    /// Whether the type may have more memory for each vCPU than is ordinary, at a higher price.
    pub(super) is_extended: bool,
}

/// The reason why Compute Engine would refuse a custom type.
pub(crate) struct Violation {
    /// The broken rule, as a clause for a message.
    pub(crate) rule: String,
    /// Whether the rule is verified.
    pub(crate) is_certain: bool,
    /// The names of the most similar legal types.
    pub(crate) nearest: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    VcpuCount,
    MemoryStep,
    NoExtendedMemory,
    MemoryPerVcpu,
    MaxMemory,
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
    /// Parses a name of the form `[FAMILY-]custom-VCPUS-MIB[-ext]`. The default family is N1.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (family, shape) = match name.split_once("-custom-") {
            Some(parts) => parts,
            None => ("n1", name.strip_prefix("custom-")?),
        };
        let (vcpus, mib) = shape
            .strip_suffix("-ext")
            .unwrap_or(shape)
            .split_once('-')?;
        Some(Self {
            rules: FAMILIES.iter().find(|rules| rules.family == family)?,
            vcpus: vcpus.parse::<u16>().ok()?.into(),
            mib: mib.parse().ok()?,
            is_extended: shape.ends_with("-ext"),
        })
    }

    /// Returns the smallest legal type that has these vCPUs and at least `mib`.
    pub(super) fn with_at_least(rules: &'static FamilyRules, vcpus: u32, mib: u32) -> Option<Self> {
        let ordinary = rules.ordinary_mib(vcpus);
        let mib = mib
            .max(*ordinary.start())
            .checked_next_multiple_of(STEP_MIB)?;
        let is_extended = mib > *ordinary.end();
        if mib > rules.max_mib() || (is_extended && !rules.has_extended_memory()) {
            return None;
        }
        Some(Self {
            rules,
            vcpus,
            mib,
            is_extended,
        })
    }

    #[cfg(test)]
    pub(super) fn is_legal(self) -> bool {
        self.broken_rule().is_none()
    }

    fn broken_rule(self) -> Option<Rule> {
        if !self.rules.allows_vcpus(self.vcpus) {
            return Some(Rule::VcpuCount);
        }
        let ordinary = self.rules.ordinary_mib(self.vcpus);
        if !self.mib.is_multiple_of(STEP_MIB) {
            Some(Rule::MemoryStep)
        } else if self.is_extended && !self.rules.has_extended_memory() {
            Some(Rule::NoExtendedMemory)
        } else if self.mib < *ordinary.start() || (self.mib > *ordinary.end() && !self.is_extended)
        {
            Some(Rule::MemoryPerVcpu)
        } else if self.mib > self.rules.max_mib() {
            Some(Rule::MaxMemory)
        } else {
            None
        }
    }

    /// Returns why Compute Engine would refuse the type, or `None` if the type is legal.
    pub(crate) fn violation(self) -> Option<Violation> {
        let broken = self.broken_rule()?;
        let Self { rules, vcpus, .. } = self;
        let family = rules.family.to_uppercase();
        let rule = match broken {
            Rule::VcpuCount => format!(
                "the vCPUs of a custom {family} type must be {}",
                rules.vcpu_rule_in_words
            ),
            Rule::MemoryStep => format!("memory must be a multiple of {STEP_MIB} MiB"),
            Rule::NoExtendedMemory => format!("{family} has no extended memory"),
            Rule::MemoryPerVcpu => {
                let (min, max) = rules.ordinary_mib(vcpus.min(MAX_VCPUS)).into_inner();
                format!("{vcpus} {family} vCPUs take {min} to {max} MiB")
            }
            Rule::MaxMemory => format!("{family} is thought to stop at {} GiB", rules.max_gib),
        };
        Some(Violation {
            rule,
            is_certain: broken != Rule::MaxMemory,
            nearest: self.nearest_legal_names(),
        })
    }

    /// Returns the next legal type below this one, the next above it and, unless this one may use
    /// extended memory, the first with enough vCPUs to do without it.
    fn nearest_legal_names(self) -> Vec<String> {
        let Self { rules, vcpus, .. } = self;
        let mib = self.mib.min(rules.max_mib());
        let mut nearest = Vec::new();
        if let Some(fewer) = rules.vcpu_counts().rfind(|&count| count <= vcpus) {
            nearest.extend(Self::with_at_least(rules, fewer, mib - mib % STEP_MIB));
        }
        if let Some(more) = rules.vcpu_counts().find(|&count| count >= vcpus) {
            nearest.extend(Self::with_at_least(rules, more, mib));
        }
        let may_extend = self.is_extended && rules.has_extended_memory();
        let is_enough = |&count: &u32| count >= vcpus && *rules.ordinary_mib(count).end() >= mib;
        if !may_extend && let Some(enough) = rules.vcpu_counts().find(is_enough) {
            nearest.extend(Self::with_at_least(rules, enough, mib));
        }
        let mut names: Vec<String> = nearest.iter().map(Self::to_string).collect();
        names.dedup();
        names
    }

    pub(super) fn shape(self, name: String) -> Shape {
        Shape {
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
        }
    }

    /// Returns the type's price, given a function that returns the price of each kind of part. Only
    /// the memory above the ordinary maximum is billed at the rate for extended memory.
    pub(super) fn hourly(
        self,
        part_price: impl Fn(&str) -> Option<UsdPerHour>,
    ) -> Option<UsdPerHour> {
        let rate = |kind| part_price(kind).map(|price| price.0);
        let vcpus = f64::from(self.vcpus);
        let gib = f64::from(self.mib) / 1024.0;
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
