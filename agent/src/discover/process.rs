//! Other people's processes: which are new, and what each one is.

use std::{
    fs,
    time::{Duration, Instant},
};

use nix::{
    time::{ClockId, clock_gettime},
    unistd::{Pid, SysconfVar, sysconf},
};
use snugfit_proto::{ProfileId, ScheduledTask};

use crate::{
    measure::kernel_file::{KernelFile, read},
    task::Variables,
};

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    /// At most 15 bytes of its program's name.
    pub(crate) name: String,
    ticks_since_boot: u64,
}

impl Process {
    /// `None` also for a thread.
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let stat = read(format!("/proc/{pid}/stat"))?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut words = rest.split_ascii_whitespace();
        let parent = Pid::from_raw(words.nth(1)?.parse().ok()?);
        let ticks_since_boot = words.nth(17)?.parse().ok()?;
        let exit_signal = words.nth(15)?;
        (exit_signal != "-1").then(|| Self {
            pid,
            parent,
            name: name.into(),
            ticks_since_boot,
        })
    }

    /// `None` also while it is between two programs.
    pub(crate) fn variables(&self) -> Option<Variables> {
        let environment =
            read(format!("/proc/{}/environ", self.pid)).filter(|text| !text.is_empty())?;
        Some(Variables::parse(environment.split('\0')))
    }

    /// Looked at, and never stored.
    pub(crate) fn arguments(pid: Pid) -> Vec<String> {
        read(format!("/proc/{pid}/cmdline"))
            .unwrap_or_default()
            .split('\0')
            .map(String::from)
            .collect()
    }

    pub(crate) fn has_runtime_for_parent(&self) -> bool {
        let is_runtime = |parent: Self| {
            ["containerd-shim", "conmon", "runc"]
                .iter()
                .any(|name| parent.name.starts_with(name))
        };
        Self::of(self.parent).is_some_and(is_runtime)
    }

    pub(crate) fn started(&self) -> Instant {
        let per_second = sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100);
        let since_boot = Duration::from_secs_f64(self.ticks_since_boot as f64 / per_second as f64);
        let age = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, |now| {
            Duration::from(now).saturating_sub(since_boot)
        });
        Instant::now().checked_sub(age).unwrap_or_else(Instant::now)
    }

    /// For a task with no scheduler. An agent that is restarted arrives at the same one.
    pub(crate) fn profile_id(&self, platform: &str, part: &str) -> ProfileId {
        let boot = read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let job = format!("{:012}-{}", self.ticks_since_boot, self.pid);
        ProfileId::scheduled(ScheduledTask {
            platform,
            site: boot.trim(),
            job: &job,
            part,
            ..ScheduledTask::default()
        })
    }
}

/// Up to this many new ids are tried one by one, which costs less than listing /proc.
const FEW: i32 = 200;

pub(crate) struct Newcomers {
    /// Its last word is the newest id of a process or thread.
    load: Option<KernelFile>,
    newest: Option<i32>,
    /// Those that the last call found.
    young: Vec<Pid>,
}

impl Newcomers {
    pub(crate) fn new() -> Self {
        Self {
            load: KernelFile::open("/proc/loadavg"),
            newest: None,
            young: Vec::new(),
        }
    }

    /// Each comes a call late: by then it runs its own program, and the brief ones have gone.
    pub(crate) fn take(&mut self) -> Vec<Process> {
        let newest = self
            .load
            .as_ref()
            .and_then(|file| file.text()?.trim().rsplit(' ').next()?.parse().ok());
        let listed = || {
            fs::read_dir("/proc")
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        };
        let new: Vec<i32> = match std::mem::replace(&mut self.newest, newest).zip(newest) {
            Some((before, now)) if (0..=FEW).contains(&(now - before)) => {
                (before + 1..=now).collect()
            }
            Some((before, now)) if now > before => {
                listed().filter(|&pid| pid > before && pid <= now).collect()
            }
            // The ids have wrapped round.
            Some((before, now)) => listed().filter(|&pid| pid > before || pid <= now).collect(),
            None => listed().collect(),
        };
        let due = std::mem::replace(
            &mut self.young,
            new.into_iter().map(Pid::from_raw).collect(),
        );
        due.into_iter()
            .filter(|&pid| pid != Pid::this())
            .filter_map(Process::of)
            .collect()
    }
}
