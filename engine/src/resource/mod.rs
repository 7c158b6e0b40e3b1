//! The resources that a task can request, and values that are kept for each of them.

mod allocation;
mod measure;
mod quantity;
mod setting;
mod table;

pub(crate) use self::quantity::{whole_mib, whole_minutes};
pub use self::{
    allocation::Allocation,
    measure::Measure,
    quantity::Quantity,
    setting::{MemoryFloor, Setting, Value},
    table::Resources,
};

/// Something that a task requests and that snugfit can size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Memory,
    Cpu,
    /// The time after which the platform ends a task.
    Time,
    /// The local disk space of one task.
    Disk,
    /// The memory of each of a task's GPUs, by which their model is chosen.
    Gpu,
}

/// What a resource is called in each place where a user meets it.
pub struct ResourceNames {
    /// The resource's name within a sentence.
    pub noun: &'static str,
    /// The label of the line of advice that explains the resource's size.
    pub label: &'static str,
    /// The title of the resource's row in the table that compares two requests.
    pub row_title: &'static str,
    /// The flag with which a user states the resource by hand.
    pub flag: &'static str,
    /// The resource's key in JSON output. The key ends with the unit of its value.
    pub json_key: &'static str,
}

impl Resource {
    /// Every resource, in the order in which they are sized and shown.
    pub const ALL: [Self; 5] = [Self::Memory, Self::Cpu, Self::Time, Self::Disk, Self::Gpu];

    pub const fn names(self) -> ResourceNames {
        match self {
            Self::Memory => ResourceNames {
                noun: "memory",
                label: "Memory",
                row_title: "Memory per task",
                flag: "--memory",
                json_key: "memory_mib",
            },
            Self::Cpu => ResourceNames {
                noun: "CPU",
                label: "CPU",
                row_title: "CPUs per task",
                flag: "--cpus",
                json_key: "cpu_milli",
            },
            Self::Time => ResourceNames {
                noun: "time",
                label: "Time",
                row_title: "Time limit",
                flag: "--time",
                json_key: "time_limit_s",
            },
            Self::Disk => ResourceNames {
                noun: "disk",
                label: "Disk",
                row_title: "Disk per task",
                flag: "--disk",
                json_key: "disk_mib",
            },
            Self::Gpu => ResourceNames {
                noun: "GPU",
                label: "GPU",
                row_title: "Memory per GPU",
                flag: "--gpu-memory",
                json_key: "gpu_memory_mib",
            },
        }
    }
}
