//! What a task used of disks and GPUs. `profile.proto` documents each field.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Millis};

/// A task's use of local disks. A field that was not measured is left out of the JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskUse {
    #[serde(rename = "peak_disk_bytes", skip_serializing_if = "Option::is_none")]
    pub peak: Option<Bytes>,
    #[serde(
        rename = "peak_disk_at_least_bytes",
        skip_serializing_if = "Option::is_none"
    )]
    pub at_least: Option<Bytes>,
    #[serde(
        rename = "peak_disk_at_most_bytes",
        skip_serializing_if = "Option::is_none"
    )]
    pub at_most: Option<Bytes>,
    #[serde(rename = "disk_read_bytes", skip_serializing_if = "Option::is_none")]
    pub read: Option<Bytes>,
    #[serde(rename = "disk_written_bytes", skip_serializing_if = "Option::is_none")]
    pub written: Option<Bytes>,
    #[serde(rename = "disk_bytes_per_s", skip_serializing_if = "Option::is_none")]
    pub per_second: Option<Bytes>,
    #[serde(
        rename = "disk_used_before_bytes",
        skip_serializing_if = "Option::is_none"
    )]
    pub used_before: Option<Bytes>,
    #[serde(rename = "full_disk_bytes", skip_serializing_if = "Option::is_none")]
    pub filled: Option<Bytes>,
}

impl DiskUse {
    /// Returns the most that the task can have had on its disks at once.
    pub fn upper_bound(self) -> Option<Bytes> {
        self.peak.max(self.at_most)
    }

    /// Combines two reports of one task.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            peak: self.peak.max(other.peak),
            at_least: self.at_least.max(other.at_least),
            at_most: self.at_most.max(other.at_most),
            read: self.read.max(other.read),
            written: self.written.max(other.written),
            per_second: self.per_second.max(other.per_second),
            used_before: self.used_before.max(other.used_before),
            filled: self.filled.max(other.filled),
        }
    }
}

/// A task's use of GPUs. Every field is left out of the JSON if no GPU was watched.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuUse {
    #[serde(
        rename = "peak_gpu_memory_bytes",
        skip_serializing_if = "Option::is_none"
    )]
    pub peak_memory: Option<Bytes>,
    #[serde(rename = "gpu_watched_s", skip_serializing_if = "Option::is_none")]
    pub watched: Option<Millis>,
    #[serde(
        rename = "gpu_memory_total_bytes",
        skip_serializing_if = "Option::is_none"
    )]
    pub memory_total: Option<Bytes>,
    #[serde(rename = "gpus_used", skip_serializing_if = "Option::is_none")]
    pub used: Option<u32>,
    #[serde(rename = "gpu_busy_percent", skip_serializing_if = "Vec::is_empty")]
    pub busy_percent: Vec<u8>,
    #[serde(
        rename = "gpu_includes_others",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub includes_others: bool,
}

impl GpuUse {
    /// Returns the share of the time for which the task's GPUs ran any kernel, in per cent.
    pub fn mean_busy_percent(&self) -> Option<f64> {
        let total: f64 = self.busy_percent.iter().copied().map(f64::from).sum();
        (!self.busy_percent.is_empty()).then(|| total / self.busy_percent.len() as f64)
    }

    /// Combines two reports of one task. The one that watched longer describes its course.
    pub(crate) fn join(self, other: Self) -> Self {
        let (peak_memory, used) = (
            self.peak_memory.max(other.peak_memory),
            self.used.max(other.used),
        );
        let without_peaks = |gpu: Self| Self {
            peak_memory: None,
            used: None,
            ..gpu
        };
        Self {
            peak_memory,
            used,
            ..without_peaks(self).max(without_peaks(other))
        }
    }
}
