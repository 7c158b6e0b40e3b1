//! Decides whether a job is a task of an array.
//!
//! A job that was submitted from inside an array's task inherits that task's array variables, and
//! Slurm does not remove them. Only the controller knows the truth, but it must not be asked by each
//! of an array's thousands of tasks.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::unistd::Pid;

use crate::kernel::Kernel;

pub(super) const ARRAY_JOB_ID: &str = "SLURM_ARRAY_JOB_ID";
pub(super) const ARRAY_TASK_ID: &str = "SLURM_ARRAY_TASK_ID";

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(1);
/// This many answers are remembered, so that the steps of one job do not each ask again.
const MAX_ANSWERS: usize = 256;

#[derive(Default)]
pub(super) struct ArrayCheck(RefCell<VecDeque<(u64, bool)>>);

impl ArrayCheck {
    /// Returns whether the job `number`, whose variables name the array `array`, is really a task of
    /// it. `main` is the process that Slurm started.
    pub(super) fn is_task(
        &self,
        kernel: &Kernel,
        number: u64,
        array: u64,
        main: Option<Pid>,
    ) -> bool {
        let mut answers = self.0.borrow_mut();
        if let Some(&(_, answer)) = answers.iter().find(|(known, _)| *known == number) {
            return answer;
        }
        let answer = number == array
            || main.is_some_and(|main| has_variables_in_slurms_order(kernel, main))
            || ask_controller(number).unwrap_or(true);
        answers.push_front((number, answer));
        answers.truncate(MAX_ANSWERS);
        answer
    }
}

/// Slurm appends the two variables side by side. Those that a job has inherited have passed through
/// the shell of the submitting script, which puts them in an order of its own.
fn has_variables_in_slurms_order(kernel: &Kernel, main: Pid) -> bool {
    let environment = kernel.process(main).environment().unwrap_or_default();
    let names: Vec<&str> = environment
        .split('\0')
        .filter_map(|entry| Some(entry.split_once('=')?.0))
        .collect();
    names
        .windows(2)
        .any(|pair| pair == [ARRAY_JOB_ID, ARRAY_TASK_ID])
}

/// Returns whether `squeue` lists the job as an array's task, or `None` if it gives no answer.
fn ask_controller(number: u64) -> Option<bool> {
    let mut child = Command::new("squeue")
        .args(["--noheader", "--format=%i", &format!("--jobs={number}")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let output = child.stdout.take()?;
    let (sender, receiver) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || sender.send(io::read_to_string(output)));
    let answer = receiver.recv_timeout(CONTROLLER_TIMEOUT);
    let _ = child.kill().and_then(|()| child.wait());
    let id = answer.ok()?.ok()?;
    (!id.trim().is_empty()).then(|| id.contains('_'))
}
