//! Grid Engine's Job Submission Verifier (JSV) protocol. Whatever goes wrong in the verifier, the
//! job is accepted as it was submitted.

mod correction;
mod doubt;
mod snapshot;
mod submission;

use std::{
    io::{self, BufRead, Read, Write},
    mem,
    path::PathBuf,
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

use snugfit_proto::{Workload, text};

pub(crate) use self::snapshot::{Entry, Header, render_snapshot};
use self::{
    correction::{Correction, correction},
    doubt::Doubt,
    submission::{MODE_VARIABLE, Mode, Submission, USED_PARAMETERS},
};

/// A longer line is skipped, and its job is accepted as it is.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// The answer that leaves a job as it is.
const ACCEPT: &str = "RESULT STATE ACCEPT\n";

pub(crate) struct Verifier {
    /// The snapshot to answer from. Without one, every job is accepted as it is.
    pub(crate) snapshot: Option<PathBuf>,
    pub(crate) scope: Option<String>,
    /// Whether lower values are applied to the job. If not, they are only suggested.
    pub(crate) applies: bool,
    /// The time after which a job is accepted without an answer.
    pub(crate) timeout: Duration,
}

impl Verifier {
    /// Answers submissions until `QUIT` or the end of the input. A server keeps one verifier
    /// running for many jobs.
    pub(crate) fn serve(&self, mut input: impl BufRead, mut output: impl Write) -> io::Result<()> {
        let mut job = Submission::default();
        let mut stuck_worker = None;
        loop {
            let mut line = Vec::new();
            let length = input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)?;
            if length == 0 {
                return Ok(());
            }
            if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                job.is_garbled = true;
                continue;
            }
            // The line stays as bytes, because a job's other parameters and variables may be in any
            // encoding.
            let words: Vec<_> = line
                .trim_ascii_end()
                .splitn(3, |&byte| byte == b' ')
                .collect();
            match words[..] {
                [b"START"] => {
                    job = Submission::default();
                    output.write_all(b"SEND ENV\nSTARTED\n")?;
                }
                [b"PARAM", name, value] => {
                    if let Some(name) = USED_PARAMETERS
                        .into_iter()
                        .find(|used| used.as_bytes() == name)
                    {
                        match text::validate(value.to_vec()) {
                            Ok(value) => drop(job.parameters.insert(name, value)),
                            Err(_) => job.is_garbled = true,
                        }
                    }
                }
                [b"ENV", b"ADD", variable] => {
                    if let Some([b' ', value @ ..]) =
                        variable.strip_prefix(MODE_VARIABLE.as_bytes())
                    {
                        job.mode = Mode::from_value(value);
                    }
                    if let Some([b' ', value @ ..]) =
                        variable.strip_prefix(Workload::VARIABLE.as_bytes())
                    {
                        match text::validate(value.to_vec()) {
                            Ok(name) => job.workload_variable = Some(name),
                            Err(_) => job.is_garbled = true,
                        }
                    }
                }
                [b"BEGIN"] if job.mode == Mode::Off => {
                    job = Submission::default();
                    output.write_all(ACCEPT.as_bytes())?;
                }
                [b"BEGIN"] => {
                    let mode = job.mode;
                    let correction = self.correct(mem::take(&mut job), &mut stuck_worker);
                    output.write_all(self.answer(correction, mode).as_bytes())?;
                }
                [b"QUIT"] => return Ok(()),
                _ => {}
            }
            output.flush()?;
        }
    }

    /// Works out the correction on another thread, because even reading a file can hang, and
    /// because a panic must not take the verifier down.
    fn correct(
        &self,
        job: Submission,
        stuck_worker: &mut Option<JoinHandle<()>>,
    ) -> Result<Correction, Doubt> {
        stuck_worker.take_if(|worker| worker.is_finished());
        if job.is_garbled {
            return Err(Doubt::Unreadable);
        }
        // No second worker is started while one is stuck, so that threads cannot pile up.
        if stuck_worker.is_some() {
            return Err(Doubt::TooSlow);
        }
        let snapshot = self.snapshot.clone().ok_or(Doubt::NoSnapshot)?;
        let scope = self.scope.clone();
        let (sender, receiver) = mpsc::channel();
        let work = move || {
            // Nobody receives the answer if it comes too late.
            let _ = sender.send(correction(&job, &snapshot, scope.as_deref()));
        };
        let worker = thread::Builder::new()
            .spawn(work)
            .map_err(|_| Doubt::TooSlow)?;
        match receiver.recv_timeout(self.timeout) {
            Ok(correction) => correction,
            Err(_) => {
                *stuck_worker = Some(worker);
                Err(Doubt::TooSlow)
            }
        }
    }

    fn answer(&self, correction: Result<Correction, Doubt>, mode: Mode) -> String {
        match correction {
            Ok(Correction {
                cut: Some(cut),
                evidence,
                ..
            }) if self.applies => format!(
                "PARAM l_hard {}\nLOG INFO snugfit has set {}: {evidence}. To keep your own \
                 request, submit with -v {MODE_VARIABLE}=off\nRESULT STATE CORRECT\n",
                cut.resources, cut.summary
            ),
            Ok(Correction {
                suggestion,
                evidence,
                ..
            }) => format!(
                "LOG INFO snugfit suggests {}: {evidence}\n{ACCEPT}",
                suggestion.summary
            ),
            Err(doubt) if mode == Mode::Explain => {
                format!("LOG INFO snugfit left the job as it is, because {doubt}\n{ACCEPT}")
            }
            Err(_) => ACCEPT.into(),
        }
    }
}
