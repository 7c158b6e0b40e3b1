//! This module holds the limits that each of Compute Engine's families sets on its custom types.

use std::ops::RangeInclusive;

/// The memory of a custom type is a multiple of this many MiB.
pub(super) const STEP_MIB: u32 = 256;
const MIN_MIB: u32 = 1024;
pub(super) const MAX_VCPUS: u32 = 96;

pub(super) struct FamilyRules {
    pub(super) family: &'static str,
    /// Returns whether the family allows a count of vCPUs that lies between 1 and [`MAX_VCPUS`].
    vcpu_rule: fn(u32) -> bool,
    pub(super) vcpu_rule_in_words: &'static str,
    /// The memory that a type without extended memory may have for each vCPU.
    pub(super) gib_per_vcpu: RangeInclusive<f64>,
    /// The most memory that a type may have. The figure is not verified for extended memory.
    pub(super) max_gib: u32,
}

const AMD_VCPUS: &str = "2, 4, 8, or a multiple of 16 up to 96";

fn is_amd_count(count: u32) -> bool {
    matches!(count, 2 | 4 | 8) || count.is_multiple_of(16)
}

pub(super) static FAMILIES: [FamilyRules; 7] = [
    FamilyRules {
        family: "n1",
        vcpu_rule: |count| count == 1 || count % 2 == 0,
        vcpu_rule_in_words: "1, or an even number up to 96",
        gib_per_vcpu: 0.9..=6.5,
        max_gib: 624,
    },
    FamilyRules {
        family: "n2",
        vcpu_rule: |count| count <= 80 && count % (if count <= 32 { 2 } else { 4 }) == 0,
        vcpu_rule_in_words: "an even number up to 32, or a multiple of 4 up to 80",
        gib_per_vcpu: 0.5..=8.0,
        max_gib: 864,
    },
    FamilyRules {
        family: "n2d",
        vcpu_rule: is_amd_count,
        vcpu_rule_in_words: AMD_VCPUS,
        gib_per_vcpu: 0.5..=8.0,
        max_gib: 768,
    },
    FamilyRules {
        family: "e2",
        vcpu_rule: |count| count <= 32 && count % 2 == 0,
        vcpu_rule_in_words: "an even number up to 32",
        gib_per_vcpu: 0.5..=8.0,
        max_gib: 128,
    },
    FamilyRules {
        family: "n4",
        vcpu_rule: |count| count <= 80 && count % 2 == 0,
        vcpu_rule_in_words: "an even number up to 80",
        gib_per_vcpu: 2.0..=8.0,
        max_gib: 640,
    },
    FamilyRules {
        family: "n4d",
        vcpu_rule: is_amd_count,
        vcpu_rule_in_words: AMD_VCPUS,
        gib_per_vcpu: 0.5..=8.0,
        max_gib: 768,
    },
    FamilyRules {
        family: "n4a",
        vcpu_rule: |count| count <= 64,
        vcpu_rule_in_words: "1 to 64",
        gib_per_vcpu: 2.0..=8.0,
        max_gib: 512,
    },
];

impl FamilyRules {
    pub(super) fn allows_vcpus(&self, count: u32) -> bool {
        (1..=MAX_VCPUS).contains(&count) && (self.vcpu_rule)(count)
    }

    pub(super) fn vcpu_counts(&self) -> impl DoubleEndedIterator<Item = u32> {
        (1..=MAX_VCPUS).filter(|&count| self.allows_vcpus(count))
    }

    /// Returns the MiB that a type with this many vCPUs may have without extended memory.
    pub(super) fn ordinary_mib(&self, vcpus: u32) -> RangeInclusive<u32> {
        let mib = |gib: &f64| (gib * 1024.0 * f64::from(vcpus)).ceil() as u32;
        let min = mib(self.gib_per_vcpu.start())
            .max(MIN_MIB)
            .next_multiple_of(STEP_MIB);
        min..=mib(self.gib_per_vcpu.end()).min(self.max_mib())
    }

    pub(super) fn max_mib(&self) -> u32 {
        self.max_gib * 1024
    }

    pub(super) fn has_extended_memory(&self) -> bool {
        self.family != "e2"
    }
}
