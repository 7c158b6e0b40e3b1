//! This module looks up the speed of a machine type's processor in either cloud.

use snugfit_engine::catalog::SpeedClass;

use super::{aws, cloud::Cloud, gcp};

impl Cloud {
    /// Returns a function that gives the speed of this cloud's machine types, and `None` for any
    /// other.
    pub(crate) fn speed_of_type(self) -> fn(&str) -> Option<SpeedClass> {
        fn speed(cloud: Cloud, name: &str) -> Option<SpeedClass> {
            (Cloud::of_type(name) == cloud).then(|| cloud.family_speed(cloud.family_of(name)))
        }
        match self {
            Self::Aws => |name| speed(Self::Aws, name),
            Self::Gcp => |name| speed(Self::Gcp, name),
        }
    }

    pub(super) fn family_speed(self, family: &str) -> SpeedClass {
        match self {
            Self::Aws => aws::speed(family),
            Self::Gcp => gcp::Family::named(family).speed,
        }
    }
}
