//! This module finds a node's boot disk, which holds spilled objects and the tasks' scratch files.

use snugfit_engine::request::{Disk, DiskClass};

use crate::{
    platform::{
        disk_setting::{DiskSetting, GIB},
        field::Field,
    },
    prices::Cloud,
};

/// A disk cannot be smaller than its image. Ray's own defaults have these sizes, and suit its images.
const SMALLEST_ON_GCP_GIB: u64 = 50;
const SMALLEST_ON_AWS_GIB: u64 = 140;
const LARGEST_GIB: u64 = 16_384;

/// Returns the first of the node's disks, if the file gives it a size.
pub(super) fn read(node_config: &Field<'_>, cloud: Cloud) -> Option<DiskSetting> {
    let (list, section, size_key, type_key, default_type, smallest) = match cloud {
        Cloud::Gcp => (
            "disks",
            "initializeParams",
            "diskSizeGb",
            "diskType",
            "pd-standard",
            SMALLEST_ON_GCP_GIB,
        ),
        Cloud::Aws => (
            "BlockDeviceMappings",
            "Ebs",
            "VolumeSize",
            "VolumeType",
            "gp2",
            SMALLEST_ON_AWS_GIB,
        ),
    };
    let disks = node_config.peek(list).items();
    let settings = disks.first()?.peek(section);
    let (size, stated_type) = (settings.peek(size_key).if_set()?, settings.peek(type_key));
    let class = if stated_type.is_set() {
        stated_type.last_segment()
    } else {
        Some(default_type)
    };
    let smallest = size
        .whole_number()
        .map_or(smallest, |gib| gib.min(smallest));
    DiskSetting::read(&settings, size_key, GIB, |size| Disk {
        assumed_base: Some(Disk::IMAGE_AND_SYSTEM),
        has_others: disks.len() > 1,
        ..Disk::shared(
            size,
            smallest..=LARGEST_GIB,
            class.and_then(DiskClass::named),
        )
    })
}
