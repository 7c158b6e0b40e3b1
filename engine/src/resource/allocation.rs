//! The part of a machine that tasks take.

use std::{fmt, ops};

use snugfit_proto::{Bytes, MilliCpu};

use super::Resource;

/// Memory and CPUs together, which are the two resources that decide how many tasks fit on a
/// machine. Both are known, unlike the amounts in [`Resources`](super::Resources).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub memory: Bytes,
    pub cpu: MilliCpu,
}

impl Allocation {
    /// The resources that an allocation is made of.
    pub const RESOURCES: [Resource; 2] = [Resource::Memory, Resource::Cpu];

    /// The allocation that takes nothing of a machine.
    pub const EMPTY: Self = Self {
        memory: Bytes(0),
        cpu: MilliCpu(0),
    };

    /// Returns how many tasks of this size fit in the given memory and CPUs.
    pub fn times_within(self, memory: Bytes, cpus: MilliCpu) -> u32 {
        let by_memory = memory.0 / self.memory.0.max(1);
        let by_cpus = cpus.0 / self.cpu.0.max(1);
        u32::try_from(by_memory).map_or(by_cpus, |by_memory| by_memory.min(by_cpus))
    }
}

impl Default for Allocation {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl ops::Add for Allocation {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            memory: self.memory + other.memory,
            cpu: self.cpu + other.cpu,
        }
    }
}

impl ops::Sub for Allocation {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            memory: self.memory - other.memory,
            cpu: self.cpu - other.cpu,
        }
    }
}

impl ops::Mul<u32> for Allocation {
    type Output = Self;

    fn mul(self, tasks: u32) -> Self {
        Self {
            memory: self.memory * tasks,
            cpu: self.cpu * tasks,
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} and {}", self.memory, self.cpu)
    }
}
