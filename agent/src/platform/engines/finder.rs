//! Looks at a watched task's first processes until they have shown which engine's step it is.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::{Name, Profile};

use super::{Clue, EngineTask, Invocation, Lookup, wdl};
use crate::{
    kernel::{Kernel, task_files::TaskFiles},
    platform::Task,
};

/// Each look comes after this share of the task's age, because most tasks belong to no engine.
const INTERVAL_PER_AGE: f64 = 0.5;
/// At most this many of a task's processes are looked at.
const MAX_PROCESSES: usize = 16;
/// A file system that hangs must not take ever more threads.
const MAX_THREADS: usize = 16;
/// The last report of a task waits this long for a lookup.
const FINAL_WAIT: Duration = Duration::from_millis(20);

static THREADS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct EngineFinder {
    found: Option<EngineTask>,
    reported: Option<EngineTask>,
    has_guessed_scope: bool,
    pending: Option<Receiver<EngineTask>>,
    /// The age of the task at which to look again, or `None` if there is no more to learn.
    next_look: Option<Duration>,
}

impl EngineFinder {
    pub(crate) fn new(task: &Task) -> Self {
        let job_name = task.names().job_id.as_ref();
        let found = job_name.and_then(|name| wdl::from_job_name(name.as_str()));
        Self {
            next_look: (found.is_none() && !task.has_given_name).then_some(Duration::ZERO),
            found: found.filter(|_| !task.has_given_name),
            reported: None,
            has_guessed_scope: task.has_guessed_scope,
            pending: None,
        }
    }

    /// Looks at the task whose first processes are `roots`, if that is due at this `age`.
    pub(crate) fn look(
        &mut self,
        kernel: &Kernel,
        roots: impl Iterator<Item = Pid>,
        age: Duration,
    ) {
        self.receive(Duration::ZERO);
        if self.pending.is_some() || self.next_look.is_none_or(|next| age < next) {
            return;
        }
        self.next_look = Some(age.mul_f64(1.0 + INTERVAL_PER_AGE));
        let Some((pid, Clue { task, lookup })) = find_clue(kernel, roots.collect()) else {
            return;
        };
        if self.found.as_ref().is_none_or(|found| found.step.is_none()) {
            self.found = Some(task);
        }
        match lookup {
            Some(lookup) => self.pending = start(kernel.clone(), pid, lookup),
            None => self.next_look = None,
        }
    }

    /// Returns whether more has been learnt since the last call of [`Self::rename`].
    pub(crate) fn has_news(&self) -> bool {
        self.found != self.reported
    }

    /// Gives the profile the engine's names, if the task is an engine's.
    pub(crate) fn rename(&mut self, profile: &mut Profile, is_final: bool) {
        self.receive(if is_final { FINAL_WAIT } else { Duration::ZERO });
        self.reported.clone_from(&self.found);
        if let Some(found) = &self.found {
            found.rename(profile);
            if self.has_guessed_scope {
                profile.workload.scope = Name::default();
            }
        }
    }

    fn receive(&mut self, timeout: Duration) {
        while let Some(pending) = &self.pending {
            match pending.recv_timeout(timeout) {
                Ok(task) => {
                    self.next_look.take_if(|_| task.input.is_some());
                    self.found = Some(task);
                }
                Err(RecvTimeoutError::Disconnected) => self.pending = None,
                Err(RecvTimeoutError::Timeout) => return,
            }
        }
    }
}

/// Returns the clue of the deepest process that has one. Only the children of launchers count,
/// because a job that runs the engine itself has tasks of many steps below the engine's process.
fn find_clue(kernel: &Kernel, mut pids: Vec<Pid>) -> Option<(Pid, Clue)> {
    let mut found = None;
    for index in 0..MAX_PROCESSES {
        let Some(&pid) = pids.get(index) else { break };
        let process = kernel.process(pid);
        let folder = process.working_folder().read_link().unwrap_or_default();
        let invocation = Invocation::new(process.command_line().words(), folder);
        if let Some(clue) = invocation.recognise() {
            found = Some((pid, clue));
        }
        if invocation.is_launcher {
            pids.extend(process.children(pid).unwrap_or_default());
        }
    }
    found
}

fn start(kernel: Kernel, pid: Pid, lookup: Lookup) -> Option<Receiver<EngineTask>> {
    if THREADS.load(Relaxed) >= MAX_THREADS {
        return None;
    }
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        THREADS.fetch_add(1, Relaxed);
        if let Some(task) = TaskFiles::enter(&kernel, pid).and_then(|files| lookup(&files)) {
            let _ = sender.send(task);
        }
        THREADS.fetch_sub(1, Relaxed);
    };
    thread::Builder::new().spawn(work).ok()?;
    Some(receiver)
}
