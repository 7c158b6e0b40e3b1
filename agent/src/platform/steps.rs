//! Finds the tasks of a job's steps, which are not descendants of the job's script.

use nix::unistd::Pid;

use super::{cluster::StepRecogniser, task::Task};
use crate::kernel::{Kernel, scanner::ProcessScanner};

/// Scans the machine for processes that the scheduler starts for the steps of one job.
pub(crate) struct StepFinder {
    kernel: Kernel,
    job: u64,
    recognise: StepRecogniser,
    scanner: ProcessScanner,
}

impl StepFinder {
    /// Returns a finder if `task` is a whole job whose scheduler starts steps separately.
    pub(crate) fn for_task(kernel: &Kernel, task: &Task) -> Option<Self> {
        let mark = task.job_mark()?;
        Some(Self {
            recognise: mark.kind.recognise_step_task?,
            job: mark.number,
            kernel: kernel.clone(),
            scanner: ProcessScanner::new(kernel),
        })
    }

    /// Returns the step tasks that have been found since the previous call.
    pub(crate) fn take_new(&mut self) -> Vec<Pid> {
        self.scanner
            .scan()
            .into_iter()
            .filter(|process| (self.recognise)(&self.kernel, process) == Some(self.job))
            .map(|process| process.pid)
            .collect()
    }
}
