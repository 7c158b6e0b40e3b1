//! This module describes the disk of a container, which only Fargate lets a job size.

use std::ops::RangeInclusive;

use snugfit_engine::{
    finding::{Code, Finding},
    request::{Disk, DiskClass, DiskScope},
    resource::Setting,
};
use snugfit_proto::Bytes;

use super::{effective::EffectiveContainer, job::ComputeKind};
use crate::platform::{
    Rewrite,
    disk_setting::{DiskSetting, GIB},
    field::Field,
};

/// Fargate gives a task this much if the job says nothing, and refuses a job that states so little.
const FARGATE_DEFAULT_GIB: u32 = 20;
const FARGATE_GIB: RangeInclusive<u64> = 21..=200;
/// The volume of Batch's own images has the first of these sizes.
const EC2_GIB: RangeInclusive<u64> = 30..=16_384;

/// Reads the storage of a container that has its task to itself. Its image is kept there too.
pub(super) fn read(container: &Field<'_>) -> Option<DiskSetting> {
    DiskSetting::read(container, "ephemeralStorage.sizeInGiB", GIB, |size| Disk {
        assumed_base: Some(Disk::IMAGE),
        ..Disk::shared(
            size.or_default(GIB * FARGATE_DEFAULT_GIB),
            FARGATE_GIB,
            Some(DiskClass::FARGATE),
        )
    })
}

impl EffectiveContainer<'_> {
    pub(super) fn disk(&self) -> Option<Disk> {
        match self.definition.compute_kind {
            ComputeKind::Fargate => self.storage().map(|setting| setting.disk.clone()),
            ComputeKind::Ec2 | ComputeKind::Unstated if !self.defined.is_in_pod() => Some(Disk {
                scope: DiskScope::Elsewhere(
                    "the volume in the launch template of the job's environment",
                ),
                assumed_base: Some(Disk::IMAGE_AND_SYSTEM),
                ..Disk::shared(Setting::unset(self.memory.line), EC2_GIB, None)
            }),
            _ => None,
        }
    }

    /// The containers in a list share their task's storage, so the runs of one cannot size it.
    fn storage(&self) -> Option<&DiskSetting> {
        self.defined
            .storage
            .as_ref()
            .filter(|_| self.defined.name.is_none())
    }

    pub(super) fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        let source = &self.definition.source;
        if source.is_context || source.is_terraform() {
            let message = format!(
                "set ephemeralStorage.sizeInGiB to {} in the definition of {}",
                size.gib(),
                source.file_name
            );
            return Rewrite {
                edits: Vec::new(),
                obstacle: Some(Finding::new(Code::DiskElsewhere, message)),
            };
        }
        self.storage()
            .map(|it| it.rewrite(source.file, size))
            .unwrap_or_default()
    }
}
