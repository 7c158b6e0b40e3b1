//! A temporary folder that imitates /proc and the cgroup mounts, for unit tests.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;
use tempfile::TempDir;

use super::{
    cgroup::Version,
    machine::{from_clock_ticks, from_pages, uptime},
    root::Kernel,
};

/// Returns the id of a fake process. It lies above Linux's largest id, 2^22, so that a system call
/// which is given it can never reach a real process.
pub(crate) fn fake_pid(number: i32) -> Pid {
    Pid::from_raw(5_000_000 + number)
}

/// The state of a fake process. Sizes are in MiB.
#[derive(Clone, Default)]
pub(crate) struct FakeProcess {
    pub(crate) number: i32,
    pub(crate) parent: i32,
    pub(crate) name: &'static str,
    pub(crate) environment: &'static [&'static str],
    /// The name of the process's cgroup, directly below the root of each hierarchy.
    pub(crate) cgroup: &'static str,
    pub(crate) children: &'static [i32],
    pub(crate) anon: u64,
    pub(crate) mapped_files: u64,
    /// The high-water mark of the resident size, if it is above the present size.
    pub(crate) peak_rss: u64,
    /// The process's proportional share of its anonymous memory, if it shares any.
    pub(crate) proportional: Option<u64>,
    pub(crate) cpu_seconds: u64,
    /// What the process has read, written, read from disk and written to disk.
    pub(crate) io: Option<[u64; 4]>,
}

/// The counters of a fake cgroup. Sizes are in MiB.
#[derive(Clone, Copy, Default)]
pub(crate) struct FakeCgroup {
    pub(crate) name: &'static str,
    pub(crate) member: i32,
    pub(crate) anon: u64,
    pub(crate) cache: u64,
    pub(crate) peak: u64,
    /// The memory that page faults have allocated since the cgroup was created.
    pub(crate) faulted: u64,
    pub(crate) limit: u64,
    pub(crate) cpu_seconds: u64,
    pub(crate) oom_kills: u64,
    pub(crate) refaults: u64,
}

pub(crate) struct FakeKernel {
    root: TempDir,
    version: Version,
    pub(crate) kernel: Kernel,
    /// The start time of every fake process, which lies ten seconds before the test.
    start_ticks: u64,
}

impl FakeKernel {
    pub(crate) fn new(version: Version) -> Self {
        let root = TempDir::new().unwrap();
        let fake = Self {
            kernel: Kernel::with_root(root.path().to_str().unwrap()),
            root,
            version,
            start_ticks: ticks(uptime().unwrap().as_secs().saturating_sub(10)),
        };
        let mounts = match version {
            Version::V1 => {
                "1 0 0:1 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                 2 0 0:2 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
            }
            Version::V2 => "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
        };
        fake.write("proc/self/mountinfo", mounts);
        fake.write("proc/self/cgroup", fake.membership(""));
        fake.write(format!("proc/{0}/task/{0}/children", Pid::this()), "");
        fake.write("proc/sys/kernel/random/boot_id", "boot\n");
        fake.write("proc/loadavg", format!("0 0 0 1/1 {}\n", fake_pid(0)));
        fs::create_dir_all(fake.memory_folder("")).unwrap();
        fake
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Writes a file in place, so that a reader which keeps it open sees the new contents.
    pub(crate) fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn memory_folder(&self, cgroup: &str) -> PathBuf {
        match self.version {
            Version::V1 => self.path("sys/fs/cgroup/memory").join(cgroup),
            Version::V2 => self.path("sys/fs/cgroup").join(cgroup),
        }
    }

    fn membership(&self, cgroup: &str) -> String {
        match self.version {
            Version::V1 => format!("2:cpu,cpuacct:/{cgroup}\n1:memory:/{cgroup}\n"),
            Version::V2 => format!("0::/{cgroup}\n"),
        }
    }

    /// Creates a process, or updates it if it exists.
    pub(crate) fn set_process(&self, process: &FakeProcess) {
        let pid = fake_pid(process.number);
        let write = |name: &str, text: String| self.write(format!("proc/{pid}/{name}"), text);
        if !self.path(format!("proc/{pid}")).exists() {
            self.write("proc/loadavg", format!("0 0 0 1/1 {pid}\n"));
        }
        let owned_mib = process.proportional.unwrap_or(process.anon);

        // Each index is the field's number in proc_pid_stat(5).
        let mut fields = [0; 53];
        fields[4] = fake_pid(process.parent).as_raw() as u64;
        fields[10] = pages(owned_mib);
        fields[14] = ticks(process.cpu_seconds);
        fields[22] = self.start_ticks;
        let numbers = fields.map(|field| field.to_string())[4..].join(" ");
        write("stat", format!("{pid} ({}) S {numbers}\n", process.name));

        let rss = process.anon + process.mapped_files;
        let status = format!(
            "Uid:\t0\nVmHWM: {} kB\nVmRSS: {} kB\nRssAnon: {} kB\nRssFile: {} kB\n",
            rss.max(process.peak_rss) * 1024,
            rss * 1024,
            process.anon * 1024,
            process.mapped_files * 1024,
        );
        write("status", status.clone());
        write(&format!("task/{pid}/status"), status);
        let children = process
            .children
            .iter()
            .map(|&child| format!("{} ", fake_pid(child)));
        write(&format!("task/{pid}/children"), children.collect());
        write(
            "smaps_rollup",
            format!("Pss_Anon: {} kB\n", owned_mib * 1024),
        );
        if let Some(io) = process.io {
            let [read, written, from_disk, to_disk] = io.map(|mib| Bytes::mib(mib).0);
            let text = format!(
                "rchar: {read}\nwchar: {written}\nread_bytes: {from_disk}\nwrite_bytes: {to_disk}\n"
            );
            write("io", text);
        }
        write("environ", process.environment.join("\0") + "\0");
        write("cmdline", format!("{}\0", process.name));
        write("cgroup", self.membership(process.cgroup));
    }

    pub(crate) fn remove_process(&self, number: i32) {
        fs::remove_dir_all(self.path(format!("proc/{}", fake_pid(number)))).unwrap();
    }

    /// Creates a cgroup, or updates it if it exists.
    pub(crate) fn set_cgroup(&self, cgroup: FakeCgroup) {
        let folder = self.memory_folder(cgroup.name);
        let write = |name: &str, text: String| self.write(folder.join(name), text);
        let [anon, cache, peak, limit] =
            [cgroup.anon, cgroup.cache, cgroup.peak, cgroup.limit].map(|mib| Bytes::mib(mib).0);
        let faults = pages(cgroup.faulted);
        let refaults = pages(cgroup.refaults);
        let kills = format!("oom_kill {}\n", cgroup.oom_kills);
        write("cgroup.procs", format!("{}\n", fake_pid(cgroup.member)));
        match self.version {
            Version::V1 => {
                let stat = format!(
                    "hierarchical_memory_limit {limit}\ntotal_rss {anon}\ntotal_cache {cache}\n\
                     total_inactive_file {cache}\ntotal_pgfault {faults}\n\
                     total_workingset_refault_file {refaults}\n"
                );
                write("memory.stat", stat);
                write("memory.max_usage_in_bytes", peak.to_string());
                write("memory.oom_control", kills);
                let usage = format!("sys/fs/cgroup/cpu/{}/cpuacct.usage", cgroup.name);
                self.write(usage, (cgroup.cpu_seconds * 1_000_000_000).to_string());
            }
            Version::V2 => {
                let stat = format!(
                    "anon {anon}\nfile {cache}\ninactive_file {cache}\npgfault {faults}\n\
                     workingset_refault {refaults}\n"
                );
                write("memory.stat", stat);
                // The leading zero lets the agent's reset, which writes a zero, change nothing.
                write("memory.peak", format!("0{peak}"));
                write("memory.max", limit.to_string());
                write("memory.events", kills);
                write(
                    "cpu.stat",
                    format!("usage_usec {}\n", cgroup.cpu_seconds * 1_000_000),
                );
            }
        }
    }

    /// Removes a cgroup. Its files are emptied first, because the open files of a real cgroup give
    /// nothing once it has been removed.
    pub(crate) fn remove_cgroup(&self, name: &str) {
        for folder in [
            self.memory_folder(name),
            self.path("sys/fs/cgroup/cpu").join(name),
        ] {
            let Ok(entries) = fs::read_dir(&folder) else {
                continue;
            };
            for entry in entries {
                fs::write(entry.unwrap().path(), "").unwrap();
            }
            fs::remove_dir_all(folder).unwrap();
        }
    }
}

fn pages(mib: u64) -> u64 {
    Bytes::mib(mib).0 / from_pages(1).0
}

fn ticks(seconds: u64) -> u64 {
    seconds * 1_000_000_000 / from_clock_ticks(1).as_nanos() as u64
}
