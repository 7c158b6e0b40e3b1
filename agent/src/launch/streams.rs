//! Who keeps which open files once the command has started.

use std::{
    fs::{self, File},
    io,
    os::fd::RawFd,
    path::Path,
    process::Stdio,
};

use nix::unistd;

/// How a command's open files relate to ours.
pub struct Streams(Mode);

enum Mode {
    HandedOver { beyond_stderr: Vec<RawFd> },
    StdoutToStderr,
}

impl Streams {
    /// The command gets our stderr as its stdout, which keeps ours free for results.
    pub fn stdout_to_stderr() -> Self {
        Self(Mode::StdoutToStderr)
    }

    /// The command takes over all that is open now. Call this before opening anything else.
    pub(crate) fn handed_over() -> Self {
        const OPEN_FILES: &str = "/proc/self/fd";
        let entries = fs::read_dir(OPEN_FILES).into_iter().flatten();
        let mut open: Vec<RawFd> = entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        // The listing had a descriptor of its own, which is closed by now.
        open.retain(|fd| *fd > 2 && Path::new(OPEN_FILES).join(fd.to_string()).is_symlink());
        Self(Mode::HandedOver {
            beyond_stderr: open,
        })
    }

    pub(super) fn stdout(&self) -> Stdio {
        match self.0 {
            Mode::HandedOver { .. } => Stdio::inherit(),
            Mode::StdoutToStderr => io::stderr().into(),
        }
    }

    /// Closes our copies, so that the far end of a pipe sees it close when the command closes it.
    /// Stderr stays, for warnings.
    pub(super) fn let_go(&self) {
        let Mode::HandedOver { beyond_stderr } = &self.0 else {
            return;
        };
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            let _ = unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null));
        }
        for &fd in beyond_stderr {
            let _ = unistd::close(fd);
        }
    }
}
