//! Finding the cgroup that a process is in.

use std::path::{Component, Path, PathBuf};

use crate::measure::kernel_file::read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

/// A cgroup in the hierarchy that has one controller.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) version: Version,
    pub(crate) folder: PathBuf,
    pub(crate) mount: PathBuf,
}

impl Location {
    /// For each controller. `process` is a folder of /proc.
    pub(crate) fn of<const N: usize>(process: &str, controllers: [&str; N]) -> [Option<Self>; N] {
        let [cgroups, mounts] = [&format!("{process}/cgroup"), "/proc/self/mountinfo"]
            .map(|path| read(path).unwrap_or_default());
        controllers.map(|controller| Self::find(controller, &cgroups, &mounts))
    }

    /// Takes the text of `/proc/self/cgroup` and of `/proc/self/mountinfo`.
    fn find(controller: &str, cgroups: &str, mounts: &str) -> Option<Self> {
        let lists = |list: &str| list.split(',').any(|name| name == controller);
        let memberships = || {
            cgroups
                .lines()
                .filter_map(|l| l.split_once(':')?.1.split_once(':'))
        };
        // On a machine with both versions, a controller that is in v1 is absent from v2.
        let (version, path) = match memberships().find(|(controllers, _)| lists(controllers)) {
            Some((_, path)) => (Version::V1, path),
            None => (
                Version::V2,
                memberships()
                    .find(|(controllers, _)| controllers.is_empty())?
                    .1,
            ),
        };
        // A later mount hides an earlier one.
        mounts.lines().rev().find_map(|line| {
            let (place, filesystem) = line.split_once(" - ")?;
            let matches = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup", _, options] => version == Version::V1 && lists(options),
                ["cgroup2", ..] => version == Version::V2,
                _ => false,
            };
            let mut words = place.split(' ').skip(3).filter(|_| matches);
            let (root, mount) = (words.next()?, PathBuf::from(words.next()?));
            let below = Path::new(path).strip_prefix(root).ok()?;
            let is_visible = !below.components().any(|part| part == Component::ParentDir);
            is_visible.then(|| Self {
                version,
                folder: mount.join(below),
                mount,
            })
        })
    }

    /// Our folder and those above it, as far as they are visible.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.folder
            .ancestors()
            .take_while(|folder| folder.starts_with(&self.mount))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HYBRID: &str = "\
        30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n\
        31 25 0:27 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n\
        32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

    fn find(controller: &str, cgroups: &str) -> Option<(Version, PathBuf)> {
        Location::find(controller, cgroups, HYBRID).map(|found| (found.version, found.folder))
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
