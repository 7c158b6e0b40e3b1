//! What tells Compute Engine's machine families apart, besides price.

/// Those whose rules [`Family::takes_disk`] knows.
pub(super) const DISK_TYPES: [&str; 4] =
    ["pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced"];

/// The generation decides which disks a family can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Generation {
    UpToSecond,
    Third,
    Fourth,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Family {
    /// A rough rank of the speed of one vCPU, by the age of the processor. Zero is the slowest.
    pub(super) speed: u8,
    pub(super) generation: Generation,
    pub(super) is_general_purpose: bool,
}

impl Family {
    pub(super) fn named(name: &str) -> Self {
        use Generation::{Fourth, Third, UpToSecond};
        let (speed, generation, is_general_purpose) = match name {
            "e2" | "n1" => (0, UpToSecond, true),
            "f1" | "g1" => (0, UpToSecond, false),
            "n2" | "n2d" | "t2a" => (1, UpToSecond, true),
            "m1" | "m2" => (1, UpToSecond, false),
            "t2d" => (2, UpToSecond, true),
            "c2" | "c2d" => (2, UpToSecond, false),
            "c3" | "c3d" => (2, Third, true),
            "h3" | "m3" => (2, Third, false),
            "n4" | "n4a" | "n4d" => (3, Fourth, true),
            "c4" | "c4a" | "c4d" => (4, Fourth, true),
            // Taken as the fastest and the most particular, which keeps a job where it is.
            _ => (4, Fourth, false),
        };
        Self { speed, generation, is_general_purpose }
    }

    pub(super) fn takes_disk(self, disk_type: &str) -> bool {
        match disk_type {
            "pd-standard" => self.generation == Generation::UpToSecond,
            "pd-balanced" | "pd-ssd" => self.generation <= Generation::Third,
            "hyperdisk-balanced" => self.generation >= Generation::Third,
            _ => false,
        }
    }
}
