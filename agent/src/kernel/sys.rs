//! The system calls that have no safe wrapper. This module holds the only `unsafe` code in snugfit.
#![allow(unsafe_code)]

use std::{
    io, mem,
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, ExitStatus},
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use nix::{
    libc::{self, c_int},
    sys::{
        prctl,
        signal::{SigSet, Signal},
    },
    unistd::Pid,
};
use snugfit_proto::Bytes;

/// The error number with which a spawn fails when the child could not enter its cgroup. `exec`
/// never returns this number, so the two failures can be told apart.
pub(crate) const CGROUP_REFUSED: c_int = libc::EXDEV;

// Before `main`, Rust's runtime ignores SIGPIPE and opens /dev/null in place of closed standard
// streams. The command must inherit the state that the agent was given, so a constructor records
// that state before the runtime changes it.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = record_inherited_state;

extern "C" fn record_inherited_state() {
    // SAFETY: both calls only query, and all zeroes is a valid `sigaction`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        SIGPIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (fd, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
            was_closed.store(libc::fcntl(fd, libc::F_GETFD) == -1, Relaxed);
        }
    }
}

// A statically linked glibc still loads the modules that the host's nsswitch.conf names, and
// modules from another version of glibc crash it. This constructor restricts host name lookups to
// `files` and `dns`, which are built in.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[used]
#[unsafe(link_section = ".init_array")]
static RESOLVE_WITHOUT_MODULES: extern "C" fn() = {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> c_int;
    }
    extern "C" fn configure() {
        // SAFETY: both strings are static and end in a nul, and no other thread exists yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
    configure
};

/// Gives a signal its default action, and returns whether the signal was being ignored.
pub(crate) fn restore_default_action(signal: c_int) -> bool {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN }
}

/// The signal state that the agent was given by its parent.
#[derive(Clone, Copy)]
pub(crate) struct InheritedSignals {
    pub(crate) mask: SigSet,
    pub(crate) sigchld_ignored: bool,
}

/// Makes `command` start with the signal state and the standard streams that the agent was given.
/// If `cgroup_join_file` is set, the child first moves itself into that file's cgroup.
pub(crate) fn prepare_child(
    command: &mut Command,
    signals: InheritedSignals,
    cgroup_join_file: Option<RawFd>,
) {
    let in_child = move || {
        if let Some(fd) = cgroup_join_file {
            // SAFETY: the buffer is valid for its length, and a closed descriptor only makes the
            // call fail.
            let written = unsafe { libc::write(fd, c"0".as_ptr().cast(), 1) };
            if written != 1 {
                return Err(io::Error::from_raw_os_error(CGROUP_REFUSED));
            }
        }
        // The agent cannot relay SIGKILL, although the sender means it for the command, so the
        // kernel is asked to kill the command when the agent dies.
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        if SIGPIPE_WAS_IGNORED.load(Relaxed) {
            ignore_signal(libc::SIGPIPE);
        }
        if signals.sigchld_ignored {
            ignore_signal(libc::SIGCHLD);
        }
        for (fd, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
            if was_closed.load(Relaxed) {
                // SAFETY: nothing in the child uses its standard streams before `exec`.
                unsafe { libc::close(fd) };
            }
        }
        Ok(signals.mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(in_child) };
}

/// Makes a program that only serves the agent die with it, and inherit none of its descriptors.
pub(crate) fn prepare_helper(command: &mut Command) {
    const FIRST_OTHER_DESCRIPTOR: u32 = 3;
    let in_child = || {
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        // SAFETY: the call takes no pointers, and only marks descriptors to be closed by `exec`.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                FIRST_OTHER_DESCRIPTOR,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            )
        };
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(in_child) };
}

fn ignore_signal(signal: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Sends a signal to a process, and does nothing if the process has gone. Unlike nix's `kill`, this
/// function accepts real-time signals.
pub(crate) fn send_signal(pid: Pid, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

/// What a child used in its whole life, including what the children that it reaped used.
pub(crate) struct ChildUsage {
    pub(crate) cpu_time: Duration,
    pub(crate) largest_rss: Bytes,
}

/// The report that a child has exited, stopped or continued.
pub(crate) struct ChildEvent {
    pub(crate) pid: Pid,
    pub(crate) status: ExitStatus,
    pub(crate) usage: ChildUsage,
}

/// Returns the next change in the state of any child, without waiting for one. A child that has
/// exited is reaped.
pub(crate) fn next_child_event() -> io::Result<Option<ChildEvent>> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
        (libc::wait4(-1, &mut status, options, &mut usage), usage)
    };
    let duration = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    match pid {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some(ChildEvent {
            pid: Pid::from_raw(pid),
            status: ExitStatus::from_raw(status),
            usage: ChildUsage {
                cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
                largest_rss: Bytes(usage.ru_maxrss as u64) * 1024,
            },
        })),
    }
}

/// Returns how the process behind a pidfd ended. The kernel answers only from Linux 6.15, and only
/// after the process's parent has reaped it.
pub(crate) fn pidfd_exit_status(pidfd: BorrowedFd<'_>) -> Option<ExitStatus> {
    let wanted = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: all zeroes is a valid `pidfd_info`, and the request writes no more than its size.
    let (result, info) = unsafe {
        let mut info: libc::pidfd_info = mem::zeroed();
        info.mask = wanted;
        let result = libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info);
        (result, info)
    };
    let has_status = result == 0 && info.mask & wanted != 0;
    has_status.then(|| ExitStatus::from_raw(info.exit_code))
}
