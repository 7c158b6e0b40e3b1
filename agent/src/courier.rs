//! Saves and sends profiles in the background. Either can block, so each has a thread of its own.

use std::{
    collections::BTreeMap,
    fs, mem,
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use nix::sys::{
    resource::{Resource, getrlimit},
    signal::SigSet,
};
use snugfit_proto::{
    Bytes, Client, Connection, Home, MAX_BATCH, Profile, ProfileId, Receipt, Store, fresh_uuid,
};

use crate::{Destination, Removal, Spool, warn};

const BACK_OFF: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
/// `run` shares its task's limit. Below this, threads could cost us, and so the task, its life.
const LEAST_ADDRESS_SPACE: Bytes = Bytes::mib(512);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failures {
    Silent,
    Told,
}

pub(crate) struct Courier {
    shared: Arc<Shared>,
    has_started: bool,
}

struct Shared {
    collector: Option<Connection>,
    failures: Failures,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each task's newest report, with whether it is a checkpoint.
    unsaved: BTreeMap<ProfileId, (Profile, bool)>,
    is_saving: bool,
    /// Each has a name of its own, since whoever delivers a file then removes it by name.
    checkpoints: BTreeMap<ProfileId, PathBuf>,
    /// What the spool would not take, up to a batch.
    homeless: Vec<Profile>,
    is_undelivered: bool,
    is_sending: bool,
    /// One more try is wanted now, whatever the back-off.
    is_urgent: bool,
}

impl Courier {
    pub(crate) fn new(collector: Option<&Connection>, failures: Failures) -> Self {
        let (collector, state, changed) = (collector.cloned(), Mutex::default(), Condvar::new());
        Self {
            shared: Arc::new(Shared {
                collector,
                failures,
                state,
                changed,
            }),
            has_started: false,
        }
    }

    /// Also sends what the spool holds already.
    pub(crate) fn start(&mut self) {
        let has_room =
            || getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft >= LEAST_ADDRESS_SPACE.0);
        if mem::replace(&mut self.has_started, true)
            || (self.shared.failures == Failures::Silent && !has_room())
        {
            return;
        }
        self.shared.update(|state| state.is_undelivered = true);
        for work in [Shared::keep_saving, Shared::keep_sending] {
            let shared = self.shared.clone();
            let _ = thread::Builder::new().spawn(move || {
                // Signals are the main thread's.
                let _ = SigSet::all().thread_block();
                work(&shared);
            });
        }
    }

    pub(crate) fn post_checkpoint(&mut self, profile: Profile) {
        self.post(profile, true);
    }

    pub(crate) fn post_final(&mut self, profile: Profile) {
        self.post(profile, false);
    }

    fn post(&mut self, profile: Profile, is_checkpoint: bool) {
        self.shared.update(|state| {
            state
                .unsaved
                .insert(profile.id.clone(), (profile, is_checkpoint))
        });
        self.start();
    }

    /// Has the collector tried once more for all that was posted, and waits for up to `patience`.
    pub(crate) fn flush(&self, patience: Duration) {
        self.shared
            .update(|state| state.is_urgent = self.shared.collector.is_some());
        drop(self.shared.wait(patience, |state| {
            state.is_saved() && !state.is_urgent && !state.is_sending
        }));
    }

    /// Call it once the final profile is in the spool by other means.
    pub(crate) fn withdraw_checkpoints(self) {
        self.shared.update(|state| state.unsaved.clear());
        let files = mem::take(&mut self.shared.wait(Duration::MAX, State::is_saved).checkpoints);
        files.values().for_each(|file| drop(fs::remove_file(file)));
    }
}

impl State {
    fn is_saved(&self) -> bool {
        self.unsaved.is_empty() && !self.is_saving
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
        result
    }

    fn wait(&self, patience: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed
            .wait_timeout_while(state, patience, |state| !until(state))
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn tell(&self, problem: impl std::fmt::Display) {
        if self.failures == Failures::Told {
            warn(problem);
        }
    }

    fn keep_saving(&self) {
        let destination = Destination::given(self.collector.as_ref().and_then(Connection::urls));
        let save = |profile: &Profile| Spool::of(&Home::from_env()?).put(profile, destination);
        loop {
            let mut state = self.wait(Duration::MAX, |state| !state.unsaved.is_empty());
            let Some((id, (profile, is_checkpoint))) = state.unsaved.pop_first() else {
                continue;
            };
            state.is_saving = true;
            drop(state);
            let saved = save(&profile).inspect_err(|error| self.tell(format_args!("{error:#}")));
            let outdated = self.update(|state| match saved {
                Ok(file) if is_checkpoint => state.checkpoints.insert(id, file),
                Ok(_) => state.checkpoints.remove(&id),
                Err(_) => {
                    state.homeless.retain(|other| other.id != id);
                    state
                        .homeless
                        .extend((state.homeless.len() < MAX_BATCH).then_some(profile));
                    None
                }
            });
            outdated.iter().for_each(|file| drop(fs::remove_file(file)));
            self.update(|state| (state.is_saving, state.is_undelivered) = (false, true));
        }
    }

    fn keep_sending(&self) {
        let Some(client) = self.collector.as_ref().and_then(|own| Client::to(own).ok()) else {
            return;
        };
        let mut back_off = BACK_OFF[0];
        loop {
            let mut state = self.wait(Duration::MAX, |state| {
                state.is_undelivered || (state.is_urgent && state.is_saved())
            });
            (state.is_undelivered, state.is_sending) = (false, true);
            state.is_urgent &= !state.is_saved();
            let homeless = state.homeless.clone();
            drop(state);
            let outcome = self.send(&client, &homeless);
            self.update(|state| {
                state
                    .homeless
                    .retain(|profile| outcome.is_err() || !homeless.contains(profile));
                (state.is_sending, state.is_undelivered) =
                    (false, state.is_undelivered || outcome.is_err());
            });
            if let Err(error) = outcome {
                self.tell(format_args!("{error:#}; profiles wait in the spool"));
                drop(self.wait(jittered(back_off), |state| {
                    state.is_urgent && state.is_saved()
                }));
                back_off = (back_off * 2).min(BACK_OFF[1]);
            } else {
                back_off = BACK_OFF[0];
            }
        }
    }

    fn send(&self, client: &Client, homeless: &[Profile]) -> anyhow::Result<()> {
        if !homeless.is_empty() {
            let receipts = client.report(homeless.to_vec())?;
            if let Some(Receipt::Retry(why)) = receipts
                .into_iter()
                .find(|own| matches!(own, Receipt::Retry(_)))
            {
                anyhow::bail!("the store cannot take profiles now: {why}");
            }
        }
        let delivery = Spool::of(&Home::from_env()?).deliver(client, Removal::All)?;
        delivery
            .problems
            .iter()
            .for_each(|problem| self.tell(problem));
        Ok(())
    }
}

/// From half of `wait` to all of it, so that a fleet does not come back at once.
fn jittered(wait: Duration) -> Duration {
    let random = fresh_uuid().as_bytes()[15];
    wait.mul_f64(0.5 + f64::from(random) / 510.0)
}
