//! Reads what a cgroup's `memory.stat` says about the use of its page cache.

use std::path::Path;

use snugfit_proto::Bytes;

use super::location::Version;
use crate::kernel::{
    file::{parse_fields, read},
    machine::from_pages,
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CacheStat {
    /// The cached file data that the kernel could reclaim.
    pub(crate) files: Bytes,
    /// The part of `files` that the kernel regards as being in use.
    pub(crate) active: Bytes,
    /// The mapped pages, which include mapped shared memory.
    pub(crate) mapped: Bytes,
    pub(crate) shmem: Bytes,
    /// The file data that has been read from disk after it had been evicted from the cache.
    pub(crate) refaults: Option<Bytes>,
}

impl CacheStat {
    pub(crate) fn read(version: Version, folder: &Path) -> Option<Self> {
        Some(Self::parse(version, &read(folder.join("memory.stat"))?))
    }

    pub(super) fn parse(version: Version, text: &str) -> Self {
        let keys = match version {
            Version::V1 => [
                "total_workingset_refault_file",
                "total_workingset_refault",
                "total_active_file",
                "total_inactive_file",
                "total_mapped_file",
                "total_shmem",
            ],
            Version::V2 => [
                "workingset_refault_file",
                "workingset_refault",
                "active_file",
                "inactive_file",
                "file_mapped",
                "shmem",
            ],
        };
        let [refaults, refaults_before_linux_5_9, sizes @ ..] = parse_fields(text, keys);
        let [active, inactive, mapped, shmem] = sizes.map(|size| Bytes(size.unwrap_or_default()));
        Self {
            files: active + inactive,
            active,
            mapped,
            shmem,
            refaults: refaults.or(refaults_before_linux_5_9).map(from_pages),
        }
    }
}
