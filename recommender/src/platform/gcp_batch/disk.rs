//! This module finds the disk that holds a task's scratch files.

use std::ops::RangeInclusive;

use snugfit_engine::request::{Disk, DiskClass, DiskScope};

use super::{
    constants::{MAX_BOOT_DISK_GB, MIN_BOOT_DISK_GB, SYSTEM_DISK_GB},
    fields::JobFields,
};
use crate::platform::{
    disk_setting::{DiskSetting, GIB, MIB},
    field::Field,
};

const DATA_DISK_GB: RangeInclusive<u64> = 10..=65_536;

/// Returns the job's only empty persistent disk, or else its boot disk. A template decides both.
pub(super) fn read(fields: &JobFields<'_>) -> Option<DiskSetting> {
    if fields.instance.peek("instanceTemplate").is_set() {
        return None;
    }
    let attached = fields.policy.peek("disks").items();
    if let [only] = &attached[..]
        && let new = only.peek("newDisk")
        && new.peek("sizeGb").is_set()
        && new.peek("type").text() != Some("local-ssd")
        && !["image", "snapshot"]
            .iter()
            .any(|key| new.peek(key).is_set())
    {
        return DiskSetting::read(&new, "sizeGb", GIB, |size| {
            Disk::shared(size, DATA_DISK_GB, class(&new, "pd-standard"))
        });
    }
    let boot = fields.policy.peek("bootDisk");
    let machine = fields.policy.peek("machineType").text().unwrap_or_default();
    let describe = |scope| {
        let (boot, attached) = (&boot, &attached);
        move |size| Disk {
            scope,
            system: GIB * SYSTEM_DISK_GB,
            assumed_base: Some(Disk::IMAGE_AND_SYSTEM),
            has_others: !attached.is_empty() || machine.ends_with("lssd"),
            ..Disk::shared(
                size,
                MIN_BOOT_DISK_GB.into()..=MAX_BOOT_DISK_GB.into(),
                class(boot, "pd-balanced"),
            )
        }
    };
    // Batch ignores `bootDiskMib` once the policy sizes the disk.
    if boot.peek("sizeGb").is_set() || boot.is_placeholder() {
        return DiskSetting::read(&boot, "sizeGb", GIB, describe(DiskScope::Machine));
    }
    DiskSetting::read(
        &fields.compute_resource,
        "bootDiskMib",
        MIB,
        describe(DiskScope::Task),
    )
}

fn class(disk: &Field<'_>, default: &str) -> Option<DiskClass> {
    let stated = disk.peek("type");
    DiskClass::named(if stated.is_set() {
        stated.text()?
    } else {
        default
    })
}
