//! The figures behind each model's estimate, and the sentences that show them.

mod cpu;
mod memory;
mod time;

pub use self::{cpu::CpuExplanation, memory::MemoryExplanation, time::TimeExplanation};
use super::{DiskExplanation, GpuExplanation};

/// The figures behind an estimate, which differ from one model to the next.
#[derive(Clone, Debug)]
pub enum Explanation {
    Memory(Box<MemoryExplanation>),
    Cpu(CpuExplanation),
    Time(TimeExplanation),
    Disk(DiskExplanation),
    Gpu(GpuExplanation),
}

impl Explanation {
    pub fn memory(&self) -> Option<&MemoryExplanation> {
        match self {
            Self::Memory(memory) => Some(memory),
            _ => None,
        }
    }

    pub fn time(&self) -> Option<&TimeExplanation> {
        match self {
            Self::Time(time) => Some(time),
            _ => None,
        }
    }

    pub fn cpu(&self) -> Option<&CpuExplanation> {
        match self {
            Self::Cpu(cpu) => Some(cpu),
            _ => None,
        }
    }
}
