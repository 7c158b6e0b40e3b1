//! Starts a worker, with or without limits, and watches it until it ends.

use std::{
    env,
    ffi::OsString,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use nix::{sys::signal, unistd::Pid};
use snugfit_engine::resource::Allocation;
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{
    cache::UsedFiles,
    cgroup::{self, NAME_PREFIX, TrialCgroups},
    error::LimitError,
    interrupts::{Interrupt, Interrupts},
    processes,
    worker::{self, CGROUP_FILE, REPLY_FILE, REQUEST_FILE, Reply, Request},
};

/// A way of limiting is tested with this size, which is small enough to fit under any outer limit.
const PROBE_SIZE: Allocation = Allocation {
    memory: Bytes::mib(128),
    cpu: MilliCpu(100),
};
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(30);
/// An interrupted command gets this long to end before it is killed. A worker whose command was
/// killed gets as long again to save the profile.
const GRACE: Duration = Duration::from_secs(10);
/// The pause between two looks at a run grows with its age, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const STDERR_FILE: &str = "stderr";

/// A way of limiting a run's memory and CPUs.
#[derive(Clone, Copy)]
pub(super) enum Limiter {
    /// This program creates cgroups below its own.
    Cgroup,
    /// The user's systemd creates a scope.
    SystemdScope,
}

/// The limits of one run.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) limiter: Limiter,
    pub(super) size: Allocation,
    pub(super) time: Duration,
}

/// How a worker ended.
pub(super) struct Ending {
    pub(super) reply: Option<Reply>,
    pub(super) status: Option<ExitStatus>,
    pub(super) duration: Duration,
    /// Whether the command was killed because it reached its time limit.
    pub(super) was_stopped: bool,
    /// The last line of the launcher's standard error, which is kept only if there is no command.
    last_message: Option<String>,
}

/// Runs one worker at a time. An interrupt ends the program, once the run has been cleared away.
pub(super) struct Supervisor {
    workload: Workload,
    interrupts: Interrupts,
    workers_started: usize,
    pub(super) used_files: UsedFiles,
}

impl Supervisor {
    pub(super) fn new(workload: Workload) -> io::Result<Self> {
        Ok(Self {
            workload,
            interrupts: Interrupts::block()?,
            workers_started: 0,
            used_files: UsedFiles::default(),
        })
    }

    /// Checks that `limiter` really limits a process, without running the user's command.
    pub(super) fn probe(&mut self, limiter: Limiter) -> Result<(), LimitError> {
        let limits = Limits {
            limiter,
            size: PROBE_SIZE,
            time: PROBE_TIME_LIMIT,
        };
        let ending = self.run(&[], Stdio::null(), Some(limits))?;
        match ending.reply {
            Some(_) => Ok(()),
            None => Err(ending.into_error()),
        }
    }

    pub(super) fn run(
        &mut self,
        command: &[OsString],
        stdin: Stdio,
        limits: Option<Limits>,
    ) -> Result<Ending, LimitError> {
        let mut interrupt = self.interrupts.wait(Duration::ZERO);
        if let Some(interrupt) = interrupt {
            self.interrupts.exit(interrupt);
        }
        let cgroups = match limits {
            Some(Limits {
                limiter: Limiter::Cgroup,
                size,
                ..
            }) => Some(TrialCgroups::create(size)?),
            _ => None,
        };
        let request = Request {
            command: command.to_vec(),
            workload: self.workload.clone(),
            cgroups: match &cgroups {
                Some(cgroups) => cgroups.folders.clone(),
                None => Vec::new(),
            },
            limits: limits.map(|limits| (limits.size.memory.0, limits.size.cpu.0)),
        };
        let ending = self.run_worker(&request, stdin, limits, &mut interrupt);
        drop(cgroups);
        if let Some(interrupt) = interrupt.or_else(|| self.interrupts.wait(Duration::ZERO)) {
            self.interrupts.exit(interrupt);
        }
        let ending = ending.map_err(LimitError::CannotStart)?;
        match ending.reply {
            Some(Reply::NotLimited(missing)) => Err(missing.into()),
            _ => Ok(ending),
        }
    }

    fn run_worker(
        &mut self,
        request: &Request,
        stdin: Stdio,
        limits: Option<Limits>,
        interrupt: &mut Option<Interrupt>,
    ) -> io::Result<Ending> {
        let scratch = tempfile::Builder::new()
            .prefix(NAME_PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let folder = scratch.path();
        worker::save(folder, REQUEST_FILE, request)?;
        self.workers_started += 1;
        let scope = format!(
            "{NAME_PREFIX}{}-{}.scope",
            process::id(),
            self.workers_started
        );
        let mut launcher = launcher(folder, limits, &scope)?;
        launcher.stdin(stdin).stdout(io::stderr());
        if request.command.is_empty() {
            let messages = File::create(folder.join(STDERR_FILE))?;
            launcher.stdout(Stdio::null()).stderr(messages);
        }
        let child = launcher.spawn()?;
        // The launcher holds a copy of the command's input, which would keep a pipe open.
        drop(launcher);

        let mut ending = self.wait(child, limits.map(|limits| limits.time), interrupt);
        // systemd removes a scope once it is empty.
        if let Ok(cgroup) = worker::load::<PathBuf>(folder, CGROUP_FILE)
            && cgroup.ends_with(&scope)
        {
            cgroup::kill_members(&cgroup);
        }
        ending.reply = worker::load(folder, REPLY_FILE).ok();
        let messages = fs::read_to_string(folder.join(STDERR_FILE)).unwrap_or_default();
        ending.last_message = messages.lines().last().map(String::from);
        Ok(ending)
    }

    /// Waits for the worker to end, and notes the files that its command uses meanwhile.
    fn wait(
        &mut self,
        mut worker: Child,
        time_limit: Option<Duration>,
        interrupt: &mut Option<Interrupt>,
    ) -> Ending {
        let pid = Pid::from_raw(worker.id().cast_signed());
        let started = Instant::now();
        let mut kill_after = time_limit;
        let mut was_stopped = false;
        let status = loop {
            match worker.try_wait() {
                Ok(None) => {}
                Ok(status) => break status,
                // The kernel discards the status if this program inherited an ignored SIGCHLD.
                Err(_) => break None,
            }
            let age = started.elapsed();
            match kill_after {
                Some(limit) if age >= limit => {
                    was_stopped = true;
                    processes::kill(&processes::descendants(pid));
                    if age >= limit + GRACE {
                        let _ = worker.kill();
                    }
                }
                _ => self.used_files.scan(pid),
            }
            let pause = (age / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if let Some(received) = self.interrupts.wait(pause) {
                if !received.is_from_terminal {
                    let _ = signal::kill(pid, received.signal);
                }
                if interrupt.is_none() {
                    *interrupt = Some(received);
                    kill_after = Some(age + GRACE);
                }
            }
        };
        Ending {
            reply: None,
            status,
            duration: started.elapsed(),
            was_stopped,
            last_message: None,
        }
    }
}

impl Ending {
    /// Returns the error for a worker that left no profile.
    pub(super) fn into_error(self) -> LimitError {
        LimitError::NoAnswer(match (self.reply, self.last_message, self.status) {
            (Some(Reply::NotRun(reason)), ..) | (None, Some(reason), _) => reason,
            (None, None, Some(status)) => format!("it gave no result ({status})"),
            _ => "it gave no result".into(),
        })
    }
}

/// Returns the command that starts a worker for the request in `folder`.
fn launcher(folder: &Path, limits: Option<Limits>, scope: &str) -> io::Result<Command> {
    let program = env::current_exe()?;
    let mut launcher = match limits {
        Some(Limits {
            limiter: Limiter::SystemdScope,
            size,
            ..
        }) => {
            let mut systemd = Command::new("systemd-run");
            systemd
                .args(["--user", "--scope", "--quiet", "--collect"])
                .arg(format!("--unit={scope}"))
                .arg(format!("--property=MemoryMax={}", size.memory.0))
                .arg("--property=MemorySwapMax=0")
                .arg(format!(
                    "--property=CPUQuota={}%",
                    cgroup::quota_percent(size.cpu)
                ))
                .arg("--")
                .arg(program);
            systemd
        }
        _ => Command::new(program),
    };
    launcher.args(["advise", "--confirm-worker"]).arg(folder);
    Ok(launcher)
}
