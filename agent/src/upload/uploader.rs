//! Saves and sends profiles in the background. Both the disk and the network can block, so saving
//! and sending each have a thread of their own.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs, iter, mem,
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use nix::sys::signal::SigSet;
use snugfit_proto::{
    Bytes, Client, Connection, MAX_BATCH, Profile, ProfileId, Receipt, Store, fresh_uuid,
};

use super::{
    error::UploadError,
    spool::{Destination, Spool},
};
use crate::{kernel::Kernel, log};

const FIRST_BACK_OFF: Duration = Duration::from_secs(2);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// `run` has the same limit on address space as its task. Under a smaller limit than this, starting
/// threads could kill the agent, and the task would die with it.
const MIN_ADDRESS_SPACE: Bytes = Bytes::mib(512);

/// A profile to be uploaded.
pub(crate) enum Report {
    /// The task is still running. The file of a checkpoint is removed when a later report is saved.
    Checkpoint(Profile),
    Final(Profile),
}

impl Report {
    pub(crate) fn profile(&self) -> &Profile {
        match self {
            Self::Checkpoint(profile) | Self::Final(profile) => profile,
        }
    }
}

/// The subcommand that an uploader works for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UploaderRole {
    /// `run` uploads only checkpoints in the background. Their failures are not printed, because
    /// the final profile will meet the same failures and print them.
    Run,
    /// `watch` uploads every profile in the background, and prints a warning for each failure.
    Watch,
}

pub(crate) struct Uploader {
    kernel: Kernel,
    shared: Arc<Shared>,
    has_started: bool,
}

/// What the caller shares with the saving thread and the sending thread.
struct Shared {
    collector: Option<Connection>,
    role: UploaderRole,
    state: Mutex<State>,
    state_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The newest report of each task that has yet to be saved.
    unsaved: BTreeMap<ProfileId, Report>,
    /// Whether the saving thread is writing a file.
    is_saving: bool,
    /// The file of each task's latest checkpoint. Every checkpoint gets a new file name, because
    /// whoever delivers a file then removes it by name, and must not remove a newer checkpoint.
    checkpoint_files: BTreeMap<ProfileId, PathBuf>,
    /// Up to one batch of profiles that could not be saved, and are sent from memory.
    unspooled: Vec<Profile>,
    /// Whether there may be profiles that the collector has not received.
    needs_sending: bool,
    /// Whether the sending thread is talking to the collector.
    is_sending: bool,
    /// Whether the collector has accepted the latest delivery.
    is_collector_up: bool,
    /// Whether one more delivery should be tried at once, regardless of the back-off.
    is_flush_requested: bool,
}

impl State {
    fn is_all_saved(&self) -> bool {
        self.unsaved.is_empty() && !self.is_saving
    }

    fn is_ready_to_flush(&self) -> bool {
        self.is_flush_requested && self.is_all_saved()
    }

    /// Records the result of saving a report, and returns the checkpoint file that it replaces.
    fn record_saved(
        &mut self,
        id: ProfileId,
        report: Report,
        file: Option<PathBuf>,
    ) -> Option<PathBuf> {
        match (report, file) {
            (Report::Checkpoint(_), Some(file)) => self.checkpoint_files.insert(id, file),
            (Report::Final(_), Some(_)) => self.checkpoint_files.remove(&id),
            (Report::Checkpoint(profile) | Report::Final(profile), None) => {
                self.unspooled.retain(|earlier| earlier.id != id);
                if self.unspooled.len() < MAX_BATCH {
                    self.unspooled.push(profile);
                }
                None
            }
        }
    }
}

impl Uploader {
    pub(crate) fn new(kernel: &Kernel, collector: Option<&Connection>, role: UploaderRole) -> Self {
        Self {
            kernel: kernel.clone(),
            shared: Arc::new(Shared {
                collector: collector.cloned(),
                role,
                state: Mutex::default(),
                state_changed: Condvar::new(),
            }),
            has_started: false,
        }
    }

    /// Starts the threads if they have not been started. They begin by sending the profiles that
    /// are already in the spool.
    pub(crate) fn start(&mut self) {
        if mem::replace(&mut self.has_started, true) {
            return;
        }
        if self.shared.role == UploaderRole::Run
            && let Some(limit) = self.kernel.own_address_space_limit()
            && limit < MIN_ADDRESS_SPACE
        {
            return;
        }
        self.shared.update(|state| state.needs_sending = true);
        for work in [Shared::save_forever, Shared::send_forever] {
            let shared = self.shared.clone();
            let _ = thread::Builder::new().spawn(move || {
                // Only the main thread may receive signals.
                let _ = SigSet::all().thread_block();
                work(&shared);
            });
        }
    }

    /// Queues reports without blocking. Each replaces any unsaved report of the same task.
    pub(crate) fn submit(&mut self, reports: Vec<Report>) {
        if reports.is_empty() {
            return;
        }
        let with_id = |report: Report| (report.profile().id.clone(), report);
        self.shared
            .update(|state| state.unsaved.extend(reports.into_iter().map(with_id)));
        self.start();
    }

    /// Saves all submitted reports and tries once more to send them, waiting at most `timeout`.
    pub(crate) fn flush(&self, timeout: Duration) {
        let has_collector = self.shared.collector.is_some();
        self.shared
            .update(|state| state.is_flush_requested = has_collector);
        drop(self.shared.wait_until(timeout, |state| {
            state.is_all_saved() && !state.is_flush_requested && !state.is_sending
        }));
    }

    /// Removes the checkpoints from the spool. The caller must have saved the final profile.
    pub(crate) fn remove_checkpoints(self) {
        self.shared.update(|state| state.unsaved.clear());
        let mut state = self.shared.wait_until(Duration::MAX, State::is_all_saved);
        let files = mem::take(&mut state.checkpoint_files);
        drop(state);
        for file in files.values() {
            let _ = fs::remove_file(file);
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes every thread that waits for a change.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.state_changed.notify_all();
        result
    }

    /// Returns the locked state once `condition` holds or `timeout` has passed.
    fn wait_until(
        &self,
        timeout: Duration,
        condition: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let state = self.lock();
        let waited = self
            .state_changed
            .wait_timeout_while(state, timeout, |state| !condition(state));
        let (state, _timed_out) = waited.unwrap_or_else(PoisonError::into_inner);
        state
    }

    fn warn(&self, problem: impl Display) {
        if self.role == UploaderRole::Watch {
            log::warn(problem);
        }
    }

    fn save_forever(&self) {
        loop {
            let mut state = self.wait_until(Duration::MAX, |state| !state.unsaved.is_empty());
            let batch: Vec<_> = iter::from_fn(|| state.unsaved.pop_first())
                .take(MAX_BATCH)
                .collect();
            state.is_saving = true;
            let is_collector_up = state.is_collector_up;
            drop(state);

            for (id, report) in batch {
                let file = self
                    .save(&report, is_collector_up)
                    .inspect_err(|error| self.warn(format_args!("{error:#}")));
                let replaced = self.lock().record_saved(id, report, file.ok());
                if let Some(replaced) = replaced {
                    let _ = fs::remove_file(replaced);
                }
            }
            self.update(|state| {
                state.is_saving = false;
                state.needs_sending = true;
            });
        }
    }

    fn save(&self, report: &Report, is_collector_up: bool) -> anyhow::Result<PathBuf> {
        let destination = Destination::given(self.collector.as_ref().and_then(Connection::urls));
        let file = Spool::from_env()?.write(report.profile(), destination)?;
        match report {
            // The collector is about to make this checkpoint durable, so the local disk is spared.
            Report::Checkpoint(_) if is_collector_up => Ok(file.into_path()),
            Report::Checkpoint(_) | Report::Final(_) => file.sync(),
        }
    }

    fn send_forever(&self) {
        let Some(Ok(client)) = self.collector.as_ref().map(Client::to) else {
            return;
        };
        let mut back_off = FIRST_BACK_OFF;
        loop {
            let Err(error) = self.send_when_needed(&client) else {
                back_off = FIRST_BACK_OFF;
                continue;
            };
            self.warn(format_args!("{error}; profiles wait in the spool"));
            drop(self.wait_until(with_jitter(back_off), State::is_ready_to_flush));
            back_off = (back_off * 2).min(MAX_BACK_OFF);
        }
    }

    /// Waits until there is something to send, and makes one attempt to send it.
    fn send_when_needed(&self, client: &Client) -> Result<(), UploadError> {
        let mut state = self.wait_until(Duration::MAX, |state| {
            state.needs_sending || state.is_ready_to_flush()
        });
        state.needs_sending = false;
        state.is_sending = true;
        // This attempt satisfies a flush only if every report has been saved before it starts.
        if state.is_all_saved() {
            state.is_flush_requested = false;
        }
        let unspooled = state.unspooled.clone();
        drop(state);

        let result = self.send(client, &unspooled);
        self.update(|state| {
            state.is_sending = false;
            state.is_collector_up = result.is_ok();
            match result {
                Ok(()) => state
                    .unspooled
                    .retain(|profile| !unspooled.contains(profile)),
                Err(_) => state.needs_sending = true,
            }
        });
        result
    }

    fn send(&self, client: &Client, unspooled: &[Profile]) -> Result<(), UploadError> {
        if !unspooled.is_empty() {
            for receipt in client.report(unspooled.to_vec())? {
                if let Receipt::Retry(reason) = receipt {
                    return Err(UploadError::StoreBusy(reason));
                }
            }
        }
        for problem in Spool::from_env()?.deliver_outbound(client)?.problems {
            self.warn(problem);
        }
        Ok(())
    }
}

/// Returns a random time between half of `wait` and all of it, so that the agents of a fleet do not
/// all retry at the same moment.
fn with_jitter(wait: Duration) -> Duration {
    let random_fraction = f64::from(fresh_uuid().as_bytes()[15]) / f64::from(u8::MAX);
    wait.mul_f64(0.5 + random_fraction / 2.0)
}
