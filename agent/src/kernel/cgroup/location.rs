//! Finds the folder of the cgroup that a process is in.

use std::path::{Component, Path, PathBuf};

use nix::unistd::Pid;

use crate::kernel::{file::read, root::Kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

/// A cgroup's place in the hierarchy of one controller, such as `memory` or `cpu`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) version: Version,
    pub(crate) folder: PathBuf,
    /// The folder at which the hierarchy is mounted.
    pub(crate) mount: PathBuf,
}

impl Location {
    /// Returns the cgroup's folder and then each folder above it, up to the mount point.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Path> {
        self.folder
            .ancestors()
            .take_while(|folder| folder.starts_with(&self.mount))
    }
}

/// The cgroups that one process is in, and the mounts through which the agent can see them.
pub(crate) struct Membership<'k> {
    kernel: &'k Kernel,
    /// The text of the process's `cgroup` file, whose lines have the form `ID:CONTROLLERS:PATH`.
    cgroups: String,
    /// The text of the agent's `mountinfo` file.
    mounts: String,
}

impl<'k> Membership<'k> {
    pub(crate) fn for_agent(kernel: &'k Kernel) -> Self {
        Self::new(kernel, read(kernel.path("/proc/self/cgroup")))
    }

    pub(crate) fn for_process(kernel: &'k Kernel, pid: Pid) -> Self {
        Self::new(kernel, kernel.process(pid).cgroups())
    }

    fn new(kernel: &'k Kernel, cgroups: Option<String>) -> Self {
        Self {
            kernel,
            cgroups: cgroups.unwrap_or_default(),
            mounts: read(kernel.path("/proc/self/mountinfo")).unwrap_or_default(),
        }
    }

    /// Returns the process's cgroup for one controller, or `None` if no mount shows that cgroup.
    pub(crate) fn locate(&self, controller: &str) -> Option<Location> {
        let (version, path) = self.path_in_hierarchy(controller)?;
        // The newest mount is tried first, because a later mount hides an earlier one.
        for mount in self.mounts.lines().rev().filter_map(Mount::parse) {
            if !mount.serves(version, controller) {
                continue;
            }
            let Ok(relative) = Path::new(path).strip_prefix(mount.root) else {
                continue;
            };
            // A cgroup outside the agent's cgroup namespace has `..` in its path.
            if relative
                .components()
                .any(|part| part == Component::ParentDir)
            {
                continue;
            }
            let mount_point = self.kernel.path(mount.point);
            return Some(Location {
                version,
                folder: mount_point.join(relative),
                mount: mount_point,
            });
        }
        None
    }

    fn path_in_hierarchy(&self, controller: &str) -> Option<(Version, &str)> {
        let mut in_v2 = None;
        for line in self.cgroups.lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (Some(controllers), Some(path)) = (fields.next(), fields.next()) else {
                continue;
            };
            // On a machine that has both versions, a controller that is in v1 is absent from v2.
            if list_contains(controllers, controller) {
                return Some((Version::V1, path));
            }
            if controllers.is_empty() && in_v2.is_none() {
                in_v2 = Some((Version::V2, path));
            }
        }
        in_v2
    }
}

/// One line of `mountinfo`.
struct Mount<'a> {
    /// The folder of the file system that appears at the mount point.
    root: &'a str,
    point: &'a str,
    file_system: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, description) = line.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let mut description = description.split(' ');
        Some(Self {
            root: place.next()?,
            point: place.next()?,
            file_system: description.next()?,
            options: description.nth(1).unwrap_or_default(),
        })
    }

    fn serves(&self, version: Version, controller: &str) -> bool {
        match version {
            Version::V1 => self.file_system == "cgroup" && list_contains(self.options, controller),
            Version::V2 => self.file_system == "cgroup2",
        }
    }
}

fn list_contains(comma_separated: &str, wanted: &str) -> bool {
    comma_separated.split(',').any(|name| name == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HYBRID: &str = "\
        30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n\
        31 25 0:27 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n\
        32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

    fn find(controller: &str, cgroups: &str) -> Option<(Version, PathBuf)> {
        let membership = Membership {
            kernel: &Kernel::host(),
            cgroups: cgroups.into(),
            mounts: HYBRID.into(),
        };
        let found = membership.locate(controller)?;
        Some((found.version, found.folder))
    }

    #[test]
    fn each_controller_is_found_in_its_own_hierarchy() {
        let cgroups = "4:memory:/docker/ab\n3:cpu,cpuacct:/a:b\n0::/user.slice\n";
        assert_eq!(
            find("memory", cgroups),
            Some((Version::V1, "/sys/fs/cgroup/memory".into()))
        );
        let cpu = "/sys/fs/cgroup/cpu,cpuacct/a:b";
        assert_eq!(find("cpu", cgroups), Some((Version::V1, cpu.into())));
        let unified = "/sys/fs/cgroup/unified/user.slice";
        assert_eq!(find("pids", cgroups), Some((Version::V2, unified.into())));
    }

    #[test]
    fn a_cgroup_outside_what_is_mounted_is_not_found() {
        assert_eq!(find("memory", "4:memory:/elsewhere\n0::/\n"), None);
        assert_eq!(find("memory", "0::/../outside\n"), None);
    }
}
