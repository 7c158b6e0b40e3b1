//! The calls that have no safe wrapper. This is the only `unsafe` in snugfit.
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

use crate::measure::Reaped;

/// What a spawn fails with when the child could not enter its cgroup. `exec` never gives it.
pub(super) const CGROUP_REFUSED: c_int = libc::EXDEV;

// Before `main`, Rust ignores SIGPIPE and opens /dev/null over closed standard streams. The command
// must inherit what we were given, so a constructor looks first.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_inherited_state;

extern "C" fn note_inherited_state() {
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

// A static glibc still loads the modules that the host's nsswitch.conf names, and those of another
// glibc crash it. These two are built in.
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

/// Gives a signal its default action, and tells whether it had been ignored.
pub(super) fn restore_default(signal: c_int) -> bool {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN }
}

/// The signal state that this process was given.
#[derive(Clone, Copy)]
pub(super) struct InheritedSignals {
    pub(super) mask: SigSet,
    pub(super) sigchld_ignored: bool,
}

/// Makes the child start as if we were not there, but inside the cgroup that `entrance` leads to.
pub(super) fn prepare(command: &mut Command, signals: InheritedSignals, entrance: Option<RawFd>) {
    let in_child = move || {
        // SAFETY: the buffer is valid for its length. A closed descriptor only makes the call fail.
        if entrance.is_some_and(|fd| unsafe { libc::write(fd, c"0".as_ptr().cast(), 1) } != 1) {
            return Err(io::Error::from_raw_os_error(CGROUP_REFUSED));
        }
        // SIGKILL cannot be passed on, and whoever sends it to us means it for the command.
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        let ignored = [
            (libc::SIGPIPE, SIGPIPE_WAS_IGNORED.load(Relaxed)),
            (libc::SIGCHLD, signals.sigchld_ignored),
        ];
        for (signal, _) in ignored.into_iter().filter(|&(_, was_ignored)| was_ignored) {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        for (fd, _) in (0..)
            .zip(&STREAM_WAS_CLOSED)
            .filter(|(_, closed)| closed.load(Relaxed))
        {
            // SAFETY: nothing in the child uses its standard streams before `exec`.
            unsafe { libc::close(fd) };
        }
        Ok(signals.mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(in_child) };
}

/// Unlike nix's `kill`, this takes real-time signals too. A process that has gone is no error.
pub(super) fn send(pid: Pid, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

/// The next child that has ended, stopped or gone on, if there is one.
pub(super) fn next_child_event() -> io::Result<Option<(Pid, ExitStatus, Reaped)>> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
        (libc::wait4(-1, &mut status, options, &mut usage), usage)
    };
    let time = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let reaped = Reaped {
        cpu_time: time(usage.ru_utime) + time(usage.ru_stime),
        largest_rss: Bytes(usage.ru_maxrss as u64) * 1024,
    };
    match pid {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some((
            Pid::from_raw(pid),
            ExitStatus::from_raw(status),
            reaped,
        ))),
    }
}

/// How the process behind a pidfd ended, once its parent has reaped it. Linux tells from 6.15.
pub(crate) fn exit_status(process: BorrowedFd<'_>) -> Option<ExitStatus> {
    let wanted = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: all zeroes is a valid `pidfd_info`, and the request writes no more than its size.
    let (result, info) = unsafe {
        let mut info: libc::pidfd_info = mem::zeroed();
        info.mask = wanted;
        (
            libc::ioctl(process.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info),
            info,
        )
    };
    (result == 0 && info.mask & wanted != 0).then(|| ExitStatus::from_raw(info.exit_code))
}
