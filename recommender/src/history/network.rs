//! This module recognises network file systems, on which the embedded store cannot be kept, and
//! provides the temporary store that takes its place there.

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
};

use nix::sys::statfs::statfs;
use snugfit_collector::SledStore;
use snugfit_proto::Store;
use tempfile::TempDir;

use super::error::Error;

/// The numbers by which `statfs` identifies the file systems that several hosts can share.
const NETWORK_FILE_SYSTEMS: [u32; 12] = [
    0x6969,      // NFS
    0x517b,      // SMB
    0xfe53_4d42, // SMB2
    0xff53_4d42, // CIFS
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00c3_6400, // Ceph
    0xaad7_aaea, // PanFS
    0x5346_414f, // AFS
    0x0102_1997, // 9P
    0x6573_5546, // FUSE
];

/// Returns whether `folder` is on a network file system. A folder that does not exist yet is judged
/// by its nearest ancestor that does.
pub(super) fn is_on_network(folder: &Path) -> bool {
    for ancestor in folder.ancestors() {
        if let Ok(file_system) = statfs(ancestor) {
            return NETWORK_FILE_SYSTEMS.contains(&(file_system.filesystem_type().0 as u32));
        }
    }
    false
}

/// A local copy of a spool that is on a network file system. The locks and syncs of sled cannot be
/// trusted across hosts, so the spool keeps every profile, and the copy lasts for one command.
#[derive(Default)]
pub(crate) struct ScratchStore(Mutex<Option<Box<(SledStore, TempDir)>>>);

impl ScratchStore {
    /// Runs `query` on the copy. If there is none yet, `fill` makes it in the folder that it is given.
    pub(super) fn with_store<T>(
        &self,
        fill: impl FnOnce(&Path) -> Result<SledStore, Error>,
        query: impl FnOnce(&dyn Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let copy = match slot.take() {
            Some(copy) => copy,
            None => {
                let folder = tempfile::tempdir().map_err(Error::CannotCreateScratchFolder)?;
                Box::new((fill(folder.path())?, folder))
            }
        };
        query(&slot.insert(copy).0)
    }

    pub(super) fn discard(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
