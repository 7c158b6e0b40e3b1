//! Other people's processes: which are new, and what each one is.

use std::{
    collections::HashSet,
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
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let stat = read(format!("/proc/{pid}/stat"))?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut words = rest.split_ascii_whitespace();
        let parent = Pid::from_raw(words.nth(1)?.parse().ok()?);
        Some(Self {
            pid,
            parent,
            name: name.into(),
            ticks_since_boot: words.nth(17)?.parse().ok()?,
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
            ["containerd-shim", "conmon", "runc"].iter().any(|name| parent.name.starts_with(name))
        };
        Self::of(self.parent).is_some_and(is_runtime)
    }

    pub(crate) fn started(&self) -> Instant {
        let per_second = sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100);
        let since_boot = Duration::from_secs_f64(self.ticks_since_boot as f64 / per_second as f64);
        let age = clock_gettime(ClockId::CLOCK_BOOTTIME)
            .map_or(Duration::ZERO, |now| Duration::from(now).saturating_sub(since_boot));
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

pub(crate) struct Newcomers {
    /// Its last word is the newest process id, so while that stays there is nothing to list.
    load: Option<KernelFile>,
    newest: Option<String>,
    known: HashSet<Pid>,
    /// Those of the last listing, which may not have started their own program by then.
    young: Vec<Pid>,
}

impl Newcomers {
    pub(crate) fn new() -> Self {
        Self {
            load: KernelFile::open("/proc/loadavg"),
            newest: None,
            known: HashSet::from([Pid::this()]),
            young: Vec::new(),
        }
    }

    /// Each process comes twice: when it is first seen, and in the next call.
    pub(crate) fn take(&mut self) -> Vec<Process> {
        let newest =
            self.load.as_ref().and_then(|file| Some(file.text()?.rsplit(' ').next()?.to_owned()));
        let mut pids = std::mem::take(&mut self.young);
        if newest.is_none() || newest != self.newest {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            let all: Vec<_> = entries
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
                .collect();
            self.young = all.iter().copied().filter(|pid| !self.known.contains(pid)).collect();
            (self.known, self.newest) = (all.into_iter().collect(), newest);
        }
        pids.extend(&self.young);
        pids.into_iter().filter_map(Process::of).collect()
    }
}
