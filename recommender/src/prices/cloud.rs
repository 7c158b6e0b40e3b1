//! This module lists the cloud providers, and the rules by which they name regions and types.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    Aws,
    Gcp,
}

impl Cloud {
    pub(crate) const ALL: [Self; 2] = [Self::Aws, Self::Gcp];

    /// Returns the cloud that sells a machine type. Only the names of EC2's types have a dot.
    pub(crate) fn of_type(name: &str) -> Self {
        if name.contains('.') {
            Self::Aws
        } else {
            Self::Gcp
        }
    }

    /// Returns the region whose prices are used when a job names none.
    pub(crate) fn default_region(self) -> &'static str {
        match self {
            Self::Aws => "us-east-1",
            Self::Gcp => "us-central1",
        }
    }

    /// Returns whether a name has the form of this cloud's regions, which is that of `us-east-1`
    /// on AWS and that of `us-central1` on Google Cloud.
    pub(crate) fn is_region(self, name: &str) -> bool {
        let place = name.trim_end_matches(|c: char| c.is_ascii_digit());
        place != name && place.contains('-') && place.ends_with('-') == (self == Self::Aws)
    }

    /// Returns the region that a zone such as `us-east-1a` or `us-central1-b` lies in.
    pub(crate) fn region_of(zone: &str) -> &str {
        zone.trim_end_matches(|c: char| c.is_ascii_alphabetic())
            .trim_end_matches('-')
    }

    /// Returns whether the provider's naming convention marks a family as Arm. This decides the
    /// architecture of an imported type that states none.
    pub(super) fn looks_like_arm(self, family: &str) -> bool {
        let options = family
            .trim_start_matches(char::is_alphabetic)
            .trim_start_matches(char::is_numeric);
        match self {
            Self::Aws => options.starts_with('g') || family == "a1",
            Self::Gcp => options == "a" || family == "a4x",
        }
    }

    pub(crate) fn family_of(self, machine_type: &str) -> &str {
        match self {
            Self::Aws => machine_type.split('.').next().unwrap_or_default(),
            Self::Gcp => match machine_type.split('-').next() {
                // The custom types of N1 have no family in their names.
                Some("custom") | None => "n1",
                Some(family) => family,
            },
        }
    }
}
