//! The scheduler's own commands, which tell a cluster's settings when no file does.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    env, io,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use snugfit_engine::finding::{Code, Finding, Severity};
use snugfit_proto::text;

/// A client whose master is down keeps trying for minutes, so it is ended after this time.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a scheduler's commands from the PATH. One value serves a whole call of `recommend`, so that
/// each command runs at most once however many scripts are read.
pub(crate) struct SiteCommands {
    is_enabled: bool,
    outputs: RefCell<BTreeMap<Vec<String>, Option<String>>>,
    /// The programs that have timed out. They are not started again, whatever the arguments.
    unresponsive: RefCell<BTreeSet<String>>,
}

impl SiteCommands {
    pub(crate) fn from_path() -> Self {
        Self {
            is_enabled: true,
            ..Self::disabled()
        }
    }

    /// Returns a value that never starts a command.
    pub(crate) fn disabled() -> Self {
        Self {
            is_enabled: false,
            outputs: RefCell::default(),
            unresponsive: RefCell::default(),
        }
    }

    /// Returns the value that a scheduler's command would find in a variable of its environment.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        env::var(name)
            .ok()
            .filter(|value| self.is_enabled && !value.is_empty())
    }

    /// Returns a warning if the program has timed out.
    pub(super) fn time_out_of(&self, program: &str) -> Option<Finding> {
        if !self.unresponsive.borrow().contains(program) {
            return None;
        }
        let message = format!(
            "{program} did not answer within {} s, so the site's settings are not all known",
            TIMEOUT.as_secs()
        );
        let warning = Finding::with_severity(Code::SiteUnknown, Severity::Warning, message);
        Some(warning.fix("try again when the scheduler answers, or give its settings as --context"))
    }

    /// Returns what the command prints, or `None` if it is missing, fails or hangs.
    pub(super) fn output(&self, program: &str, arguments: &[&str]) -> Option<String> {
        let words: Vec<String> = [program]
            .iter()
            .chain(arguments)
            .map(|&word| word.into())
            .collect();
        if let Some(known) = self.outputs.borrow().get(&words) {
            return known.clone();
        }
        if !self.is_enabled || self.unresponsive.borrow().contains(program) {
            return None;
        }
        let output = run(program, arguments).unwrap_or_else(|error| {
            if error.kind() == io::ErrorKind::TimedOut {
                self.unresponsive.borrow_mut().insert(program.into());
            }
            None
        });
        self.outputs.borrow_mut().insert(words, output.clone());
        output
    }
}

/// Returns the command's output, or `None` if it exits with a failure.
fn run(program: &str, arguments: &[&str]) -> io::Result<Option<String>> {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(text::read_to_string(stdout)))?;
    let output = receiver.recv_timeout(TIMEOUT).unwrap_or_else(|_| {
        child.kill()?;
        Err(io::ErrorKind::TimedOut.into())
    });
    let status = child.wait()?;
    let output = output?;
    Ok(status.success().then_some(output))
}
