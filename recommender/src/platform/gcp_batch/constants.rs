//! This module holds the facts about Batch that several other modules need.

use snugfit_proto::Bytes;

use crate::prices::Reserve;

pub(super) const PLATFORM_NAME: &str = "gcp-batch";

pub(super) const MAX_TASKS_PER_VM: u32 = 20;

/// The memory of each VM that the operating system, Docker and Batch's agent take. The figure is an
/// estimate, because no measurement is known.
pub(in crate::platform) const RESERVE: Reserve = Reserve::Fixed(Bytes::mib(512));

/// The part of a boot disk that the operating system takes.
pub(super) const SYSTEM_DISK_GB: u32 = 10;
pub(super) const MIN_BOOT_DISK_GB: u32 = 30;
pub(super) const MAX_BOOT_DISK_GB: u32 = 10_000;
