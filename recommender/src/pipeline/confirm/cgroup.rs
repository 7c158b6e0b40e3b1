//! Creates the cgroups of a trial, reads the limits on a cgroup, and removes the cgroups again.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
    process, thread,
    time::Duration,
};

use snugfit_engine::resource::Allocation;
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    error::{LimitError, MissingLimit},
    processes,
};

/// The name of a trial's cgroup or scope is this prefix followed by the id of its creator.
pub(super) const NAME_PREFIX: &str = "snugfit-confirm-";
/// Tests set this variable to a folder that stands in for `/` wherever this module reads.
const ROOT_VARIABLE: &str = "SNUGFIT_TEST_CGROUP_ROOT";
const CPU_PERIOD_MICROSECONDS: u64 = 100_000;
/// systemd takes a quota in whole percent of a CPU, and the kernel takes none below one percent.
const CPU_STEP: MilliCpu = MilliCpu(10);
/// A killed process stays in its cgroup while its memory is freed, so removal is tried repeatedly.
const REMOVAL_ATTEMPTS: usize = 3000;
const REMOVAL_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    V1,
    V2,
}

/// This process's cgroup in the hierarchy of one controller.
struct Location {
    version: Version,
    folder: PathBuf,
}

impl Location {
    fn find(controller: &'static str) -> Option<Self> {
        let root = PathBuf::from(env::var_os(ROOT_VARIABLE).unwrap_or_else(|| "/".into()));
        let cgroups = read(&root, "proc/self/cgroup")?;
        let (version, path) = path_in_hierarchy(&cgroups, controller)?;
        // The newest mount is tried first, because a later mount hides an earlier one.
        for line in read(&root, "proc/self/mountinfo")?.lines().rev() {
            let fields: Vec<_> = line.split(' ').collect();
            let [_, _, _, mounted, point, .., file_system, _, options] = fields[..] else {
                continue;
            };
            let serves_controller = match version {
                Version::V1 => file_system == "cgroup" && list_contains(options, controller),
                Version::V2 => file_system == "cgroup2",
            };
            // A cgroup outside this process's cgroup namespace has `..` in its path.
            if serves_controller
                && let Ok(relative) = Path::new(path).strip_prefix(mounted)
                && !relative
                    .components()
                    .any(|part| part == Component::ParentDir)
            {
                let folder = root.join(point.trim_start_matches('/')).join(relative);
                return Some(Self { version, folder });
            }
        }
        None
    }

    fn number(&self, file: &str) -> Option<u64> {
        read(&self.folder, file)?.trim().parse().ok()
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<(), LimitError> {
        let path = self.folder.join(file);
        fs::write(&path, value.to_string()).map_err(|error| LimitError::CannotWrite(path, error))
    }

    fn memory_limit(&self) -> Option<Bytes> {
        let file = match self.version {
            Version::V1 => "memory.limit_in_bytes",
            Version::V2 => "memory.max",
        };
        self.number(file).map(Bytes)
    }

    fn forbids_swap(&self) -> bool {
        let file = match self.version {
            Version::V1 => "memory.swappiness",
            Version::V2 => "memory.swap.max",
        };
        self.number(file) == Some(0)
    }

    fn cpu_limit(&self) -> Option<MilliCpu> {
        let (quota, period) = match self.version {
            Version::V1 => (
                self.number("cpu.cfs_quota_us")?,
                self.number("cpu.cfs_period_us")?,
            ),
            Version::V2 => {
                let text = read(&self.folder, "cpu.max")?;
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
        };
        Some(MilliCpu::rate(
            Duration::from_micros(quota),
            Duration::from_micros(period),
        ))
    }
}

/// Finds a controller's line in the text of `/proc/self/cgroup`. On a machine that has both
/// versions, a controller that is in v1 is absent from v2.
fn path_in_hierarchy<'a>(cgroups: &'a str, controller: &str) -> Option<(Version, &'a str)> {
    let mut in_v2 = None;
    for line in cgroups.lines() {
        let (_, rest) = line.split_once(':')?;
        let (controllers, path) = rest.split_once(':')?;
        if list_contains(controllers, controller) {
            return Some((Version::V1, path));
        }
        if controllers.is_empty() {
            in_v2 = Some((Version::V2, path));
        }
    }
    in_v2
}

fn list_contains(list: &str, wanted: &str) -> bool {
    list.trim().split([',', ' ']).any(|name| name == wanted)
}

fn read(folder: &Path, file: &str) -> Option<String> {
    fs::read_to_string(folder.join(file)).ok()
}

/// Returns a CPU quota in whole percent of one CPU, rounded up.
pub(super) fn quota_percent(cpus: MilliCpu) -> u32 {
    cpus.0.div_ceil(CPU_STEP.0).max(1)
}

/// Checks that this process's own cgroups hold it to `size`, with no swap. A limit further up would
/// not do, because a runtime sizes its heap from its own cgroup. Returns the memory cgroup's
/// folder.
pub(super) fn verify_limits(size: Allocation) -> Result<PathBuf, MissingLimit> {
    let memory = Location::find("memory").ok_or(MissingLimit::Memory)?;
    // The kernel rounds a limit down to whole pages.
    let accepted = size.memory - Bytes::mib(1)..=size.memory;
    if !memory
        .memory_limit()
        .is_some_and(|limit| accepted.contains(&limit))
    {
        return Err(MissingLimit::Memory);
    }
    let swap_devices = fs::read_to_string("/proc/swaps").unwrap_or_default();
    let has_swap = swap_devices.lines().count() > 1;
    if has_swap && !memory.forbids_swap() {
        return Err(MissingLimit::Swap);
    }
    let cpu = Location::find("cpu").ok_or(MissingLimit::Cpu)?;
    let accepted = size.cpu..=size.cpu + CPU_STEP;
    if !cpu
        .cpu_limit()
        .is_some_and(|limit| accepted.contains(&limit))
    {
        return Err(MissingLimit::Cpu);
    }
    Ok(memory.folder)
}

/// The cgroups of one trial, which lie below this process's own. Dropping the value kills whatever
/// is left in them, and removes them.
pub(super) struct TrialCgroups {
    /// One folder for cgroup v2, and one for each controller for v1.
    pub(super) folders: Vec<PathBuf>,
}

impl TrialCgroups {
    pub(super) fn create(size: Allocation) -> Result<Self, LimitError> {
        let mut cgroups = Self {
            folders: Vec::new(),
        };
        // A kernel without swap accounting lacks the files for swap. Failures to write them are
        // ignored here, because `verify_limits` finds out whether they matter.
        let memory = cgroups.add("memory")?;
        match memory.version {
            Version::V1 => {
                memory.write("memory.limit_in_bytes", size.memory.0)?;
                let _ = memory.write("memory.memsw.limit_in_bytes", size.memory.0);
                let _ = memory.write("memory.swappiness", 0);
                // Older kernels apply the limit to the agent's nested cgroup only with this
                // setting.
                let _ = memory.write("memory.use_hierarchy", 1);
            }
            Version::V2 => {
                memory.write("memory.max", size.memory.0)?;
                let _ = memory.write("memory.swap.max", 0);
            }
        }
        let cpu = cgroups.add("cpu")?;
        let quota = u64::from(quota_percent(size.cpu)) * CPU_PERIOD_MICROSECONDS / 100;
        match cpu.version {
            Version::V1 => {
                cpu.write("cpu.cfs_period_us", CPU_PERIOD_MICROSECONDS)?;
                cpu.write("cpu.cfs_quota_us", quota)?;
            }
            Version::V2 => cpu.write("cpu.max", format!("{quota} {CPU_PERIOD_MICROSECONDS}"))?,
        }
        Ok(cgroups)
    }

    /// Creates the cgroup for `controller`, unless it shares its hierarchy with an earlier one.
    fn add(&mut self, controller: &'static str) -> Result<Location, LimitError> {
        let parent = Location::find(controller).ok_or(LimitError::NotMounted(controller))?;
        // Enabling a v2 controller would mean moving every process out of a cgroup that belongs to
        // someone else.
        let enabled = read(&parent.folder, "cgroup.subtree_control").unwrap_or_default();
        if parent.version == Version::V2 && !list_contains(&enabled, controller) {
            return Err(LimitError::NotDelegated {
                controller,
                folder: parent.folder,
            });
        }
        let folder = parent
            .folder
            .join(format!("{NAME_PREFIX}{}", process::id()));
        if !self.folders.contains(&folder) {
            remove_abandoned(&parent.folder);
            if let Err(error) = fs::create_dir(&folder) {
                return Err(LimitError::CannotWrite(folder, error));
            }
            self.folders.push(folder.clone());
        }
        Ok(Location { folder, ..parent })
    }
}

impl Drop for TrialCgroups {
    fn drop(&mut self) {
        for folder in &self.folders {
            for _ in 0..REMOVAL_ATTEMPTS {
                kill_members(folder);
                if remove_tree(folder) {
                    break;
                }
                thread::sleep(REMOVAL_PAUSE);
            }
        }
    }
}

/// Kills every process in the cgroup at `folder` and in the cgroups below it.
pub(super) fn kill_members(folder: &Path) {
    processes::kill(&processes::read_pids(&folder.join("cgroup.procs")));
    for child in subfolders(folder) {
        kill_members(&child);
    }
}

/// Removes a cgroup and those below it, and returns whether it is gone. The kernel refuses to
/// remove a cgroup that still holds a process.
fn remove_tree(folder: &Path) -> bool {
    for child in subfolders(folder) {
        remove_tree(&child);
    }
    fs::remove_dir(folder).is_ok() || !folder.exists()
}

/// Removes the empty cgroups that calls which got SIGKILL have left below `parent`.
fn remove_abandoned(parent: &Path) {
    for folder in subfolders(parent) {
        let name = folder.file_name().and_then(|name| name.to_str());
        if let Some(creator) = name.and_then(|name| name.strip_prefix(NAME_PREFIX))
            && let Ok(creator) = creator.parse::<u32>()
            && (creator == process::id() || !Path::new(&format!("/proc/{creator}")).exists())
        {
            remove_tree(&folder);
        }
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut entries = processes::entries(folder);
    entries.retain(|path| path.is_dir());
    entries
}
