//! This module derives facts about a machine type from its name.

use snugfit_engine::catalog::Shape;
use snugfit_proto::MilliCpu;

pub(crate) trait ShapeTraits {
    /// Returns whether the type is a whole physical server.
    fn is_metal(&self) -> bool;

    /// Returns whether the type is one of Compute Engine's custom types.
    fn has_custom_name(&self) -> bool;

    /// Returns the CPU use that a shared-core type can keep up, or `None` for any other type.
    fn shared_core_limit(&self) -> Option<MilliCpu>;
}

impl ShapeTraits for Shape {
    fn is_metal(&self) -> bool {
        self.name.contains("metal")
    }

    fn has_custom_name(&self) -> bool {
        self.name.contains("custom-")
    }

    fn shared_core_limit(&self) -> Option<MilliCpu> {
        if !self.shared_core {
            return None;
        }
        let size = self
            .name
            .trim_start_matches("e2-custom-")
            .trim_start_matches("e2-");
        Some(match size.split('-').next() {
            Some("medium") => MilliCpu(1000),
            Some("small" | "g1") => MilliCpu(500),
            Some("micro") => MilliCpu(250),
            _ => MilliCpu(self.cpus.0 / 5),
        })
    }
}
