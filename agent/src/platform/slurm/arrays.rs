//! Decides whether a job is a task of an array.
//!
//! A job that was submitted from inside an array's task inherits that task's array variables, and
//! Slurm does not remove them. Only the controller knows the truth, but it must not be asked by each
//! of an array's thousands of tasks.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nix::unistd::Pid;

use crate::kernel::Kernel;

pub(super) const ARRAY_JOB_ID: &str = "SLURM_ARRAY_JOB_ID";
pub(super) const ARRAY_TASK_ID: &str = "SLURM_ARRAY_TASK_ID";

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(1);
/// This many answers are remembered, so that the steps of one job do not each ask again.
const MAX_ANSWERS: usize = 256;

/// After the controller has failed to answer, it is left alone for this long, so that a slow one
/// cannot hold up the sampling again for each job.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_mins(1);

/// What a job's variables say about it.
pub(super) struct Claim {
    /// The job's own number, which is always right.
    pub(super) number: u64,
    pub(super) array: u64,
    pub(super) index: u64,
    /// The process that Slurm started.
    pub(super) main: Option<Pid>,
}

#[derive(Default)]
pub(super) struct ArrayCheck {
    answers: RefCell<VecDeque<(u64, bool)>>,
    silent_since: Cell<Option<Instant>>,
}

impl ArrayCheck {
    /// Returns whether the job is really a task of the array that it names. If nothing tells, the
    /// variables are believed, because nearly all jobs that have them are such tasks.
    pub(super) fn is_task(&self, kernel: &Kernel, claim: &Claim) -> bool {
        let mut answers = self.answers.borrow_mut();
        if let Some(&(_, answer)) = answers.iter().find(|(known, _)| *known == claim.number) {
            return answer;
        }
        let answer = local_answer(kernel, claim)
            .or_else(|| self.ask(claim.number))
            .unwrap_or(true);
        answers.push_front((claim.number, answer));
        answers.truncate(MAX_ANSWERS);
        answer
    }

    fn ask(&self, number: u64) -> Option<bool> {
        if self
            .silent_since
            .get()
            .is_some_and(|since| since.elapsed() < PAUSE_AFTER_SILENCE)
        {
            return None;
        }
        let answer = ask_controller(number);
        self.silent_since.set(answer.is_none().then(Instant::now));
        answer
    }
}

/// Returns the answer if this host shows it.
fn local_answer(kernel: &Kernel, claim: &Claim) -> Option<bool> {
    if claim.number == claim.array {
        return Some(true);
    }
    let main = claim.main?;
    let output = kernel.process(main).output_file_name().unwrap_or_default();
    let has_number = |number: u64| {
        output
            .split(|letter: char| !letter.is_ascii_digit())
            .any(|digits| digits.parse() == Ok(number))
    };
    // Slurm gives this name only to the output of a job that is in no array.
    if output == format!("slurm-{}.out", claim.number) {
        return Some(false);
    }
    let is_named_after_array = has_number(claim.array) && has_number(claim.index);
    (is_named_after_array || has_variables_in_slurms_order(kernel, main)).then_some(true)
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
