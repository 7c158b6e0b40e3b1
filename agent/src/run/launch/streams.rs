//! Decides which open files the command gets, and which of them the agent keeps.

use std::{fs::File, io, os::fd::RawFd, process::Stdio};

use nix::{libc::STDERR_FILENO, unistd};

use crate::kernel::Kernel;

/// How a command's open files relate to those of its caller.
pub struct Streams(Mode);

enum Mode {
    /// The command takes over every open file, including these beyond the standard three.
    InheritAll {
        extra_descriptors: Vec<RawFd>,
    },
    StdoutToStderr,
}

impl Streams {
    /// Gives the command the caller's stderr as its stdout, which keeps the caller's stdout free
    /// for results.
    pub fn stdout_to_stderr() -> Self {
        Self(Mode::StdoutToStderr)
    }

    /// Gives the command every file that is open at this moment. The agent must call this before it
    /// opens any file of its own.
    pub(in crate::run) fn inherit_all(kernel: &Kernel) -> Self {
        let mut extra_descriptors = kernel.own_descriptors();
        extra_descriptors.retain(|&fd| fd > STDERR_FILENO);
        Self(Mode::InheritAll { extra_descriptors })
    }

    pub(super) fn stdout(&self) -> Stdio {
        match self.0 {
            Mode::InheritAll { .. } => Stdio::inherit(),
            Mode::StdoutToStderr => io::stderr().into(),
        }
    }

    /// Closes the agent's copies of the command's files, so that the other end of a pipe sees it
    /// close when the command closes it. The agent keeps stderr for its warnings.
    pub(super) fn close_agent_copies(&self) {
        let Mode::InheritAll { extra_descriptors } = &self.0 else {
            return;
        };
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            let _ = unistd::dup2_stdin(&null);
            let _ = unistd::dup2_stdout(&null);
        }
        for &fd in extra_descriptors {
            let _ = unistd::close(fd);
        }
    }
}
