//! Conversions between the use of disks and GPUs and its protobuf messages.

use crate::{
    devices::{DiskUse, GpuUse},
    units::{Bytes, Millis},
    v1,
};

impl From<DiskUse> for v1::DiskUse {
    fn from(disk: DiskUse) -> Self {
        Self {
            peak_disk_bytes: disk.peak.map(|size| size.0),
            peak_disk_at_least_bytes: disk.at_least.map(|size| size.0),
            peak_disk_at_most_bytes: disk.at_most.map(|size| size.0),
            disk_read_bytes: disk.read.map(|size| size.0),
            disk_written_bytes: disk.written.map(|size| size.0),
            disk_bytes_per_s: disk.per_second.map(|size| size.0),
            disk_used_before_bytes: disk.used_before.map(|size| size.0),
            full_disk_bytes: disk.filled.map(|size| size.0),
        }
    }
}

impl From<v1::DiskUse> for DiskUse {
    fn from(message: v1::DiskUse) -> Self {
        Self {
            peak: message.peak_disk_bytes.map(Bytes),
            at_least: message.peak_disk_at_least_bytes.map(Bytes),
            at_most: message.peak_disk_at_most_bytes.map(Bytes),
            read: message.disk_read_bytes.map(Bytes),
            written: message.disk_written_bytes.map(Bytes),
            per_second: message.disk_bytes_per_s.map(Bytes),
            used_before: message.disk_used_before_bytes.map(Bytes),
            filled: message.full_disk_bytes.map(Bytes),
        }
    }
}

impl From<GpuUse> for v1::GpuUse {
    fn from(gpu: GpuUse) -> Self {
        Self {
            peak_gpu_memory_bytes: gpu.peak_memory.map(|size| size.0),
            watched_ms: gpu.watched.map(|time| time.0),
            memory_total_bytes: gpu.memory_total.map(|size| size.0),
            gpus_used: gpu.used,
            busy_percent: gpu.busy_percent,
            includes_others: gpu.includes_others,
        }
    }
}

impl From<v1::GpuUse> for GpuUse {
    fn from(message: v1::GpuUse) -> Self {
        Self {
            peak_memory: message.peak_gpu_memory_bytes.map(Bytes),
            watched: message.watched_ms.map(Millis),
            memory_total: message.memory_total_bytes.map(Bytes),
            used: message.gpus_used,
            busy_percent: message.busy_percent,
            includes_others: message.includes_others,
        }
    }
}
