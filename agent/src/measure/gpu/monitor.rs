//! Runs one `nvidia-smi` for all the tasks that are being measured. A static program cannot load
//! NVIDIA's library. The tool is never waited for, so it cannot hold up a task even if it hangs.

use std::{
    env,
    io::Read,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError, Weak},
    thread,
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use super::report::{Device, Parser};
use crate::kernel::{Kernel, file::decode, sys};

/// This variable names the tool. An empty value turns the measuring of GPUs off.
const TOOL_VARIABLE: &str = "SNUGFIT_NVIDIA_SMI";
/// Container-Optimized OS and its containers have the tool in these folders, which are off the path.
const OTHER_FOLDERS: [&str; 2] = ["/var/lib/nvidia/bin", "/usr/local/nvidia/bin"];
const ARGUMENTS: [&str; 5] = ["-q", "-d", "MEMORY,UTILIZATION,PIDS", "-lms", "1000"];
/// One poll reads at most this many bytes, and a longer line is cut.
const MAX_READ: u64 = 256 * 1024;
const EXIT_POLLS: u32 = 20;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

static RUNNING: Mutex<Weak<Mutex<Tool>>> = Mutex::new(Weak::new());

/// A handle to the running tool, which is ended when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct GpuMonitor(Arc<Mutex<Tool>>);

#[derive(Clone, Default)]
pub(super) struct Report {
    /// The number of reports so far, by which a new one is recognised.
    pub(super) number: u64,
    pub(super) devices: Arc<[Device]>,
}

struct Tool {
    process: Child,
    has_ended: bool,
    /// The bytes of a line whose end has not arrived.
    pending: Vec<u8>,
    parser: Parser,
    latest: Report,
}

impl GpuMonitor {
    /// Returns the running tool, or starts it. Returns `None` on a machine that has none.
    pub(crate) fn shared(kernel: &Kernel) -> Option<Self> {
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(monitor) = running
            .upgrade()
            .map(Self)
            .filter(|it| it.latest().is_some())
        {
            return Some(monitor);
        }
        let path = find_tool()?;
        // A scheduler may add the tool's address space to the task's, and CUDA cannot run under such a limit.
        if kernel.own_address_space_limit().is_some() {
            return None;
        }
        let tool = Arc::new(Mutex::new(Tool::start(path)?));
        *running = Arc::downgrade(&tool);
        Some(Self(tool))
    }

    /// Returns the newest report, which has no devices before the first one. Returns `None` once the
    /// tool has ended.
    pub(super) fn latest(&self) -> Option<Report> {
        let mut tool = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tool.read_output();
        (!tool.has_ended).then(|| tool.latest.clone())
    }
}

fn find_tool() -> Option<PathBuf> {
    if let Some(path) = env::var_os(TOOL_VARIABLE) {
        return (!path.is_empty()).then(|| path.into());
    }
    let search_path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&search_path).chain(OTHER_FOLDERS.map(PathBuf::from));
    folders
        .map(|folder| folder.join("nvidia-smi"))
        .find(|path| path.is_absolute() && path.is_file())
}

impl Tool {
    fn start(path: PathBuf) -> Option<Self> {
        let mut command = Command::new(path);
        // In a group of its own, the tool does not get the signals that a terminal sends to the task.
        command.args(ARGUMENTS).current_dir("/").process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        sys::prepare_helper(&mut command);
        let tool = Self {
            process: command.spawn().ok()?,
            has_ended: false,
            pending: Vec::new(),
            parser: Parser::default(),
            latest: Report::default(),
        };
        fcntl(
            tool.process.stdout.as_ref()?,
            FcntlArg::F_SETFL(OFlag::O_NONBLOCK),
        )
        .ok()?;
        Some(tool)
    }

    fn read_output(&mut self) {
        let Some(output) = &mut self.process.stdout else {
            return;
        };
        // The read fails once the pipe is empty, and succeeds early only if the tool has closed it.
        let read = output.take(MAX_READ).read_to_end(&mut self.pending);
        self.has_ended = read.is_ok_and(|count| (count as u64) < MAX_READ);
        let end = self
            .pending
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |at| at + 1);
        for line in decode(&self.pending[..end]).lines() {
            if let Some(devices) = self.parser.read(line) {
                self.latest = Report {
                    number: self.latest.number + 1,
                    devices: devices.into(),
                };
            }
        }
        self.pending.drain(..end);
        self.pending.truncate(MAX_READ as usize);
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        // The agent may have reaped the tool with its other children, after which the id is not its own.
        for _ in 0..EXIT_POLLS {
            if !matches!(self.process.try_wait(), Ok(None)) {
                return;
            }
            let _ = killpg(
                Pid::from_raw(self.process.id().cast_signed()),
                Signal::SIGKILL,
            );
            thread::sleep(EXIT_POLL_INTERVAL);
        }
    }
}
