//! Grid Engine's Job Submission Verifier protocol. Whatever goes wrong, the job is accepted as it is.

mod snapshot;
mod verdict;

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
    path::PathBuf,
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

pub(crate) use self::snapshot::{Entry, Header, render_snapshot};
use self::verdict::Correction;

/// A longer line is passed over, and its job accepted.
const MAX_LINE_BYTES: u64 = 1 << 20;
const KEPT: [&str; 10] = [
    "CONTEXT", "CLIENT", "USER", "CMDNAME", "N", "b", "l_hard", "pe_name", "pe_min", "pe_max",
];

#[derive(Clone, Default)]
struct Submission {
    parameters: BTreeMap<&'static str, String>,
    /// From `SNUGFIT_WORKLOAD`.
    workload: Option<String>,
    is_garbled: bool,
}

pub(crate) struct Verifier {
    pub(crate) snapshot: PathBuf,
    pub(crate) scope: Option<String>,
    pub(crate) applies: bool,
    pub(crate) patience: Duration,
}

impl Verifier {
    /// Until `QUIT`, or the end of the input. A server keeps one verifier for many jobs.
    pub(crate) fn serve(&self, mut input: impl BufRead, mut output: impl Write) -> io::Result<()> {
        let (mut job, mut worker) = (Submission::default(), None);
        loop {
            let mut bytes = Vec::new();
            match input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut bytes)? as u64
            {
                0 => return Ok(()),
                MAX_LINE_BYTES if !bytes.ends_with(b"\n") => {
                    input.skip_until(b'\n')?;
                    job.is_garbled = true;
                    continue;
                }
                _ => {}
            }
            let line = String::from_utf8_lossy(&bytes);
            match line.trim_end().splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["START"] => {
                    job = Submission::default();
                    output.write_all(b"SEND ENV\nSTARTED\n")?;
                }
                ["PARAM", name, value] => {
                    let kept = KEPT.into_iter().find(|kept| *kept == name);
                    job.is_garbled |= kept.is_some() && value.contains(char::REPLACEMENT_CHARACTER);
                    job.parameters
                        .extend(kept.map(|name| (name, value.to_owned())));
                }
                ["ENV", "ADD", variable] => {
                    let name = variable
                        .strip_prefix(snugfit_proto::Workload::VARIABLE)
                        .and_then(|rest| rest.strip_prefix(' '));
                    job.workload = name.map(String::from).or(job.workload);
                }
                ["BEGIN"] => output.write_all(
                    self.answer(self.correct(std::mem::take(&mut job), &mut worker))
                        .as_bytes(),
                )?,
                ["QUIT"] => return Ok(()),
                _ => {}
            }
            output.flush()?;
        }
    }

    /// On a thread, since even a file can hang, or a fault panic. One that hangs gets no company.
    fn correct(&self, job: Submission, stuck: &mut Option<JoinHandle<()>>) -> Option<Correction> {
        stuck.take_if(|worker| worker.is_finished());
        if job.is_garbled || stuck.is_some() {
            return None;
        }
        let ((sender, receiver), snapshot, scope) =
            (mpsc::channel(), self.snapshot.clone(), self.scope.clone());
        let work =
            move || drop(sender.send(verdict::correction(&job, &snapshot, scope.as_deref())));
        let worker = thread::Builder::new().spawn(work).ok()?;
        receiver
            .recv_timeout(self.patience)
            .inspect_err(|_| *stuck = Some(worker))
            .ok()?
    }

    fn answer(&self, correction: Option<Correction>) -> String {
        match correction {
            Some(Correction {
                resources,
                summary,
                lowers_only: true,
            }) if self.applies => {
                format!(
                    "PARAM l_hard {resources}\nLOG INFO snugfit has set {summary}\nRESULT STATE CORRECT\n"
                )
            }
            Some(Correction { summary, .. }) => {
                format!("LOG INFO snugfit suggests {summary}\nRESULT STATE ACCEPT\n")
            }
            None => "RESULT STATE ACCEPT\n".into(),
        }
    }
}
