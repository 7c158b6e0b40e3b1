//! What /proc says about the identity of a process. `process_usage` reads what the process uses.

use std::{
    ffi::OsStr,
    fmt, fs,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::ExitStatus,
    time::{Duration, Instant},
};

use nix::unistd::{Pid, Uid};

use super::{
    file::{entries, name_as_text, numbered_entries, parse_pids, read, read_record},
    machine::{from_clock_ticks, uptime},
    root::Kernel,
};

/// The beginnings of the names of the programs that start a container's first process.
const CONTAINER_RUNTIMES: [&str; 3] = ["containerd-shim", "conmon", "runc"];

/// The identity of a process at the moment when it was read.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    /// The first 15 bytes of the name of the process's program.
    pub(crate) name: String,
    /// The time at which the process started, in clock ticks since the machine started.
    pub(crate) start_ticks: u64,
}

impl Process {
    /// Returns the moment at which the process started.
    pub(crate) fn started(&self) -> Instant {
        let age = match uptime() {
            Some(uptime) => uptime.saturating_sub(from_clock_ticks(self.start_ticks)),
            None => Duration::ZERO,
        };
        let now = Instant::now();
        now.checked_sub(age).unwrap_or(now)
    }

    /// Returns whether the parent is init, which adopts a process when its own parent exits.
    pub(crate) fn is_child_of_init(&self) -> bool {
        self.parent.as_raw() == 1
    }

    /// Returns whether a container runtime is the parent, as it is of a container's first process.
    pub(crate) fn is_child_of_container_runtime(&self, kernel: &Kernel) -> bool {
        let Some(parent) = kernel.process(self.parent).identity() else {
            return false;
        };
        CONTAINER_RUNTIMES
            .iter()
            .any(|runtime| parent.name.starts_with(runtime))
    }
}

/// A reader for the files in one process's folder of /proc.
#[derive(Clone, Copy)]
pub(crate) struct ProcessReader<'k> {
    kernel: &'k Kernel,
    pub(super) pid: Pid,
}

impl Kernel {
    /// Returns a reader for the process with this id, which need not exist.
    pub(crate) fn process(&self, pid: Pid) -> ProcessReader<'_> {
        ProcessReader { kernel: self, pid }
    }

    /// Returns every process on the machine.
    pub(crate) fn processes(&self) -> impl Iterator<Item = Process> {
        numbered_entries(&self.path("/proc"))
            .filter_map(|id| self.process(Pid::from_raw(id)).identity())
    }
}

impl ProcessReader<'_> {
    pub(super) fn path(self, name: impl fmt::Display) -> PathBuf {
        self.kernel.path(format_args!("/proc/{}/{name}", self.pid))
    }

    /// Returns the process's identity, or `None` if it has gone or the id belongs to a thread.
    pub(crate) fn identity(self) -> Option<Process> {
        let stat = read_record(self.path("stat"))?;
        // The name stands in brackets, and may itself hold brackets and spaces.
        let (_pid, rest) = stat.split_once('(')?;
        let (name, rest) = rest.rsplit_once(')')?;
        // The words that are read are the fields 4, 22 and 38 in proc_pid_stat(5).
        let mut words = rest.split_ascii_whitespace();
        let parent = Pid::from_raw(words.nth(1)?.parse().ok()?);
        let start_ticks = words.nth(17)?.parse().ok()?;
        let exit_signal = words.nth(15)?;
        let is_thread = exit_signal == "-1";
        if is_thread {
            return None;
        }
        Some(Process {
            pid: self.pid,
            parent,
            name: name.into(),
            start_ticks,
        })
    }

    /// Returns how a process that waits to be reaped has ended.
    pub(crate) fn exit_status(self) -> Option<ExitStatus> {
        let stat = read_record(self.path("stat"))?;
        // This is field 52 in proc_pid_stat(5), and the words after the name begin with field 3.
        let status = stat.rsplit_once(')')?.1.split_ascii_whitespace().nth(49)?;
        Some(ExitStatus::from_raw(status.parse().ok()?))
    }

    /// Returns the process's `NAME=VALUE` entries, separated by NUL characters. The result is
    /// `None` if they cannot be read, or while `exec` is replacing the process's program.
    pub(crate) fn environment(self) -> Option<String> {
        read(self.path("environ")).filter(|text| text.ends_with('\0'))
    }

    /// Returns the process's command line. It may hold secrets, so it must never be stored.
    pub(crate) fn command_line(self) -> CommandLine {
        CommandLine(read(self.path("cmdline")).unwrap_or_default())
    }

    /// Returns the text that lists the process's cgroup in each hierarchy, one on a line.
    pub(crate) fn cgroups(self) -> Option<String> {
        read(self.path("cgroup"))
    }

    /// Returns a path that leads to the process's working folder.
    pub(crate) fn working_folder(self) -> PathBuf {
        self.path("cwd")
    }

    /// Returns a path that leads to the file which the process, perhaps in a container, knows by
    /// the absolute path `file`.
    pub(crate) fn path_in_root(self, file: &str) -> PathBuf {
        self.path(format_args!("root{file}"))
    }

    /// Returns the real user id of the process.
    pub(crate) fn user(self) -> Option<Uid> {
        let ids = self.status_line("Uid:")?;
        let real = ids.split_whitespace().next()?.parse().ok()?;
        Some(Uid::from_raw(real))
    }

    /// Returns the real group id of the process.
    pub(super) fn group(self) -> Option<u32> {
        let ids = self.status_line("Gid:")?;
        ids.split_whitespace().next()?.parse().ok()
    }

    /// Returns the id by which the process knows itself, which differs inside a container.
    pub(crate) fn own_id(self) -> Option<Pid> {
        let ids = self.status_line("NSpid:")?;
        Some(Pid::from_raw(ids.split_whitespace().last()?.parse().ok()?))
    }

    /// Returns whether the process is in the agent's network namespace.
    pub(crate) fn shares_agents_network(self) -> bool {
        let own = fs::read_link(self.kernel.path("/proc/self/ns/net"));
        matches!((own, fs::read_link(self.path("ns/net"))), (Ok(own), Ok(its)) if own == its)
    }

    /// Returns the name of the file that is the process's standard output.
    pub(crate) fn output_file_name(self) -> Option<String> {
        Some(name_as_text(
            fs::read_link(self.path("fd/1")).ok()?.file_name()?,
        ))
    }

    /// Returns whether the process has a file open that has this name, in any folder.
    pub(crate) fn has_file_open(self, name: &OsStr) -> bool {
        entries(&self.path("fd"))
            .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
            .any(|target| target.file_name() == Some(name))
    }

    /// Returns the ids of the process's supplementary groups.
    pub(crate) fn groups(self) -> Vec<u64> {
        let ids = self.status_line("Groups:").unwrap_or_default();
        ids.split_whitespace()
            .filter_map(|id| id.parse().ok())
            .collect()
    }

    /// Returns the signals that are pending for the process, as a mask with bit 0 for signal 1.
    pub(crate) fn pending_signals(self) -> Option<u64> {
        u64::from_str_radix(self.status_line("ShdPnd:")?.trim(), 16).ok()
    }

    pub(crate) fn threads(self) -> impl Iterator<Item = Pid> + use<> {
        numbered_entries(&self.path("task")).map(Pid::from_raw)
    }

    /// Returns the children of one thread, or `None` if the thread has gone or the kernel was
    /// built without lists of children.
    pub(crate) fn children(self, thread: Pid) -> Option<Vec<Pid>> {
        let list = read(self.path(format_args!("task/{thread}/children")))?;
        Some(parse_pids(&list))
    }

    /// Returns the rest of the line of the `status` file that starts with `key`.
    fn status_line(self, key: &str) -> Option<String> {
        let status = read(self.path("status"))?;
        let value = status.lines().find_map(|line| line.strip_prefix(key))?;
        Some(value.to_owned())
    }
}

/// The words of a process's command line. It is empty once the process has begun to exit.
pub(crate) struct CommandLine(String);

impl CommandLine {
    /// Returns the first word, which is the program's path or a title that the process has set.
    pub(crate) fn program(&self) -> &str {
        self.words().next().unwrap_or_default()
    }

    /// Returns the value of an option that is written as `NAME=VALUE`.
    pub(crate) fn option(&self, name: &str) -> Option<&str> {
        self.words()
            .find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split('\0')
    }
}
