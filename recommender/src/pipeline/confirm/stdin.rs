//! Gives every run the same standard input, or finds out that this is not possible.

use std::{
    fs::File,
    io::{self, IsTerminal, PipeWriter, Read, Seek, SeekFrom, Write},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

/// The standard input of `recommend`, which the command inherits.
pub(super) enum Input {
    /// A file is rewound to `start` before each trial.
    File { file: File, start: u64 },
    /// A terminal, or a device such as `/dev/null`, is read anew by each run.
    Device,
    /// A pipe or a socket can be read only once. Many callers leave an unused pipe on the standard
    /// input, so it is passed on through a thread that notes whether it carried any data.
    Stream { has_data: Arc<AtomicBool> },
}

impl Input {
    pub(super) fn inspect() -> io::Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            let has_data = Arc::default();
            Ok(Self::Stream { has_data })
        } else if kind.is_char_device() {
            Ok(Self::Device)
        } else {
            let start = file.stream_position()?;
            Ok(Self::File { file, start })
        }
    }

    /// Returns what the user should know about the input before the first run.
    pub(super) fn notice(&self) -> Option<&'static str> {
        match self {
            Self::File { .. } => Some("each run reads the standard input from the same position"),
            Self::Device if io::stdin().is_terminal() => {
                Some("if the command reads from the terminal, each run does so anew")
            }
            Self::Device => None,
            Self::Stream { .. } => Some(
                "the standard input can be read only once, so no trial follows if it holds data",
            ),
        }
    }

    pub(super) fn for_first_run(&self) -> io::Result<Stdio> {
        let Self::Stream { has_data } = self else {
            return Ok(Stdio::inherit());
        };
        let (reader, writer) = io::pipe()?;
        let has_data = Arc::clone(has_data);
        thread::Builder::new().spawn(move || pass_on(writer, &has_data))?;
        Ok(reader.into())
    }

    /// Returns whether the first run was given data that a trial cannot have.
    pub(super) fn is_used_up(&self) -> bool {
        matches!(self, Self::Stream { has_data } if has_data.load(Ordering::SeqCst))
    }

    pub(super) fn for_trial(&mut self) -> io::Result<Stdio> {
        match self {
            Self::File { file, start } => {
                file.seek(SeekFrom::Start(*start))?;
                Ok(Stdio::inherit())
            }
            Self::Device => Ok(Stdio::inherit()),
            Self::Stream { .. } => Ok(Stdio::null()),
        }
    }
}

/// Copies the standard input to `command` until either of them is closed.
fn pass_on(mut command: PipeWriter, has_data: &AtomicBool) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    let mut first_byte = [0];
    stdin.read_exact(&mut first_byte)?;
    has_data.store(true, Ordering::SeqCst);
    command.write_all(&first_byte)?;
    io::copy(&mut stdin, &mut command).map(drop)
}
