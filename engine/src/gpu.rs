//! The models of GPU, and the memory that each has.

use std::fmt;

use snugfit_proto::Bytes;

/// Each model has the names that the two clouds give it, and the MiB that its driver reports.
const MODELS: [(&[&str], u64); 13] = [
    (&["t4", "t4g"], 15_360),
    (&["l4", "a10g"], 22_888),
    (&["p4"], 7_680),
    (&["p100"], 16_280),
    (&["v100"], 16_160),
    (&["rtx-pro-4500"], 32_000),
    (&["a100"], 40_960),
    (&["l40s"], 45_776),
    (&["a100-80gb"], 81_920),
    (&["h100", "h100-80gb", "h100-mega-80gb"], 81_559),
    (&["rtx-pro-6000", "rtx-pro-server-6000"], 97_887),
    (&["h200", "h200-141gb"], 143_771),
    (&["b200", "b300"], 183_359),
];
/// Current releases of CUDA no longer support these models, so no job is moved to them.
const OUTDATED: [&str; 3] = ["p4", "p100", "v100"];

/// A number of GPUs of one model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpus {
    pub model: String,
    pub count: u32,
}

impl Gpus {
    fn short_name(&self) -> &str {
        self.model
            .trim_start_matches("nvidia-")
            .trim_start_matches("tesla-")
    }

    /// Returns the memory of each GPU. Where a model comes in several sizes, it is the smallest.
    pub fn memory(&self) -> Option<Bytes> {
        let (_, mib) = MODELS
            .iter()
            .find(|(names, _)| names.contains(&self.short_name()))?;
        Some(Bytes::mib(*mib))
    }

    pub(crate) fn is_outdated(&self) -> bool {
        OUTDATED.contains(&self.short_name())
    }
}

impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.count, self.model)
    }
}
