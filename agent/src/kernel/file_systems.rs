//! Finds the file systems on which a task can keep files, and reads how full they are.
//!
//! Only local ones are ever asked, because a question to a dead file server never returns.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use rustix::fs::statvfs;
use snugfit_proto::Bytes;

use super::{
    Kernel,
    file::{read, read_field},
    machine::from_pages,
};

const LOCAL_TYPES: [&str; 9] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay",
];
/// A path that leads through a mount of another type than these may need a file server.
const MEMORY_TYPES: [&str; 3] = ["tmpfs", "devtmpfs", "rootfs"];
const MAX_FILE_SYSTEMS: usize = 16;

#[derive(Clone, Copy, Default)]
pub(crate) struct Space {
    pub(crate) total: Bytes,
    pub(crate) used: Bytes,
    /// The space that an ordinary user can still take.
    pub(crate) free: Bytes,
}

/// A file system, which is reached by a path. An open descriptor would keep it from being unmounted.
pub(crate) struct FileSystem {
    path: PathBuf,
    total: Bytes,
}

impl FileSystem {
    /// Returns `None` if the file system is no longer at its path.
    pub(crate) fn space(&self) -> Option<Space> {
        // A pool such as ZFS reports a total that changes, so only a large change counts.
        space_at(&self.path)
            .filter(|space| space.total.0.abs_diff(self.total.0) <= self.total.0 / 10)
    }
}

fn space_at(path: &Path) -> Option<Space> {
    let status = statvfs(path).ok()?;
    let size = |blocks: u64| Bytes(blocks.saturating_mul(status.f_frsize));
    Some(Space {
        total: size(status.f_blocks),
        used: size(status.f_blocks) - size(status.f_bfree),
        free: size(status.f_bavail),
    })
}

struct Mount {
    device: String,
    point: String,
    is_writable: bool,
    is_overlay: bool,
}

/// Returns the mounts of local file systems in a `mountinfo`, with the root first.
fn local_mounts(mountinfo: &str) -> Vec<Mount> {
    let (mut local, mut remote) = (Vec::new(), Vec::new());
    for line in mountinfo.lines() {
        let Some((fields, details)) = line.split_once(" - ") else {
            continue;
        };
        let [_, _, device, _, point, options, ..] = Vec::from_iter(fields.split(' '))[..] else {
            continue;
        };
        let kind = details.split(' ').next().unwrap_or_default();
        let point = point.replace("\\040", " ");
        if LOCAL_TYPES.contains(&kind) {
            let (is_writable, is_overlay) = (options.starts_with("rw"), kind == "overlay");
            local.push(Mount {
                device: device.into(),
                point,
                is_writable,
                is_overlay,
            });
        } else if !MEMORY_TYPES.contains(&kind) {
            remote.push(point);
        }
    }
    local.retain(|mount| {
        !remote
            .iter()
            .any(|it| it != "/" && Path::new(&mount.point).starts_with(it))
    });
    local.sort_by_key(|mount| mount.point.len());
    local
}

impl Kernel {
    /// Returns each local file system that a process can write to, with that of its root first.
    pub(crate) fn file_systems_of(&self, pid: Pid) -> Vec<FileSystem> {
        let mounts_of =
            |pid| local_mounts(&read(self.process(pid).path("mountinfo")).unwrap_or_default());
        let is_agent = pid == Pid::this();
        let own_mounts = if is_agent {
            Vec::new()
        } else {
            mounts_of(Pid::this())
        };
        let mut devices = HashSet::new();
        let mut found: Vec<(FileSystem, bool)> = Vec::new();
        for mount in mounts_of(pid)
            .into_iter()
            .filter(|it| it.is_writable && devices.insert(it.device.clone()))
        {
            let in_task = if is_agent {
                self.path(&mount.point)
            } else {
                self.process(pid).path_in_root(&mount.point)
            };
            let Some(Space { total, .. }) = space_at(&in_task) else {
                continue;
            };
            // An overlay reports on the file system below it, and only its size shows which that is.
            let twin = found
                .iter_mut()
                .find(|(it, is_overlay)| it.total == total && (*is_overlay || mount.is_overlay));
            // A container's own paths end with it, and the agent's allow one more reading after that.
            let own = own_mounts
                .iter()
                .find(|own| own.device == mount.device && !own.is_overlay);
            let path = own.map_or(in_task, |own| self.path(&own.point));
            let file_system = (FileSystem { path, total }, mount.is_overlay);
            match twin {
                Some(twin) if !mount.is_overlay => *twin = file_system,
                Some(_) => {}
                None => found.push(file_system),
            }
        }
        found
            .into_iter()
            .map(|(file_system, _)| file_system)
            .take(MAX_FILE_SYSTEMS)
            .collect()
    }

    /// Returns the bytes that all processes together have written to files since the machine started.
    pub(crate) fn machine_written(&self) -> Option<Bytes> {
        read_field(self.path("/proc/vmstat"), "nr_dirtied").map(from_pages)
    }
}
