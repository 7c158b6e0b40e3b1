//! Profiles of a task that is still running, so that one is left if the machine or the agent dies.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use nix::sys::{
    resource::{Resource, getrlimit},
    signal::SigSet,
};
use snugfit_proto::{Bytes, Client, Home, Profile, Store};
use uuid::Uuid;

use crate::{Destination, Spool};

/// A command that ends sooner than this is spared the extra write.
const FIRST: Duration = Duration::from_millis(250);
const EVERY: Duration = Duration::from_secs(30);
const GROWTH: f64 = 1.1;
/// While memory climbs, each sample would otherwise make one.
const MIN_SPACING: Duration = Duration::from_secs(1);
const BACK_OFF: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(120)];
/// We share the task's limit. Below this, another thread could cost us, and so the task, its life.
const LEAST_ADDRESS_SPACE: Bytes = Bytes::mib(512);

/// When the next one is due.
#[derive(Default)]
struct Cadence {
    /// The task's age and peak at the last one.
    last: Option<(Duration, Bytes)>,
}

impl Cadence {
    fn claims(&mut self, age: Duration, peak: Bytes) -> bool {
        let is_due = self.last.map_or(age >= FIRST, |(then, peak_then)| {
            age >= then + EVERY || (age >= then + MIN_SPACING && peak > peak_then.scaled(GROWTH))
        });
        if is_due {
            self.last = Some((age, peak));
        }
        is_due
    }
}

/// Saving and sending can block, so a thread of their own does both. Their failures are silent,
/// since the final profile will meet and report the same ones.
pub(crate) struct Checkpoints {
    cadence: Cadence,
    taken: u32,
    collector: Option<String>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Only the newest matters.
    waiting: Mutex<Option<Profile>>,
    arrived: Condvar,
    saved: Mutex<Saved>,
}

#[derive(Default)]
struct Saved {
    file: Option<PathBuf>,
    is_superseded: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Checkpoints {
    pub(crate) fn new(collector: Option<&str>) -> Self {
        let collector = collector.map(String::from);
        Self { cadence: Cadence::default(), taken: 0, collector, shared: Arc::default() }
    }

    /// Calls `profile` only if one is due.
    pub(crate) fn offer(&mut self, age: Duration, peak: Bytes, profile: impl FnOnce() -> Profile) {
        if !self.cadence.claims(age, peak) {
            return;
        }
        self.taken += 1;
        *lock(&self.shared.waiting) = Some(Profile { revision: self.taken, ..profile() });
        self.shared.arrived.notify_one();
        let has_room =
            || getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft >= LEAST_ADDRESS_SPACE.0);
        if self.taken == 1 && has_room() {
            let (shared, collector) = (self.shared.clone(), self.collector.clone());
            let _ = thread::Builder::new().spawn(move || shared.deliver(collector.as_deref()));
        }
    }

    /// Call it once the final profile is in the spool. It waits for a write that is under way.
    pub(crate) fn supersede(self) {
        let mut saved = lock(&self.shared.saved);
        saved.is_superseded = true;
        saved.replace(None);
    }
}

impl Saved {
    /// Each has a name of its own, since whoever delivers a file then removes it by name.
    fn replace(&mut self, newer: Option<PathBuf>) {
        if let Some(older) = std::mem::replace(&mut self.file, newer) {
            let _ = fs::remove_file(older);
        }
    }
}

impl Shared {
    fn deliver(&self, collector: Option<&str>) {
        // Signals are the main thread's to pass on.
        let _ = SigSet::all().thread_block();
        let client = collector.and_then(|url| Client::new(url).ok());
        let (mut unsent, mut next_try, mut back_off) = (None, Instant::now(), BACK_OFF[0]);
        loop {
            let patience = if unsent.is_some() {
                next_try.saturating_duration_since(Instant::now())
            } else {
                EVERY
            };
            if let Some(profile) = self.next(patience) {
                self.save(&profile, Destination::given(collector));
                unsent = client.as_ref().map(|client| (client, profile));
            }
            let Some((client, profile)) = unsent.as_ref().filter(|_| Instant::now() >= next_try)
            else {
                continue;
            };
            if client.report(vec![profile.clone()]).is_ok() {
                (unsent, back_off) = (None, BACK_OFF[0]);
            } else {
                next_try = Instant::now() + jittered(back_off);
                back_off = (back_off * 2).min(BACK_OFF[1]);
            }
        }
    }

    fn next(&self, patience: Duration) -> Option<Profile> {
        let waited = self
            .arrived
            .wait_timeout_while(lock(&self.waiting), patience, |waiting| waiting.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.take()
    }

    fn save(&self, profile: &Profile, destination: Destination) {
        let mut saved = lock(&self.saved);
        let home = Home::from_env().ok().filter(|_| !saved.is_superseded);
        if let Some(file) = home.and_then(|home| Spool::of(&home).put(profile, destination).ok()) {
            saved.replace(Some(file));
        }
    }
}

/// From half of `wait` to all of it, so that a fleet does not come back at once.
fn jittered(wait: Duration) -> Duration {
    let random = Uuid::now_v7().as_bytes()[15];
    wait.mul_f64(0.5 + f64::from(random) / 510.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_is_due_at_the_start_with_growth_and_every_half_minute() {
        let mut cadence = Cadence::default();
        let samples = [
            (100, 50),
            (300, 100),
            (900, 200),
            (1400, 110),
            (1500, 111),
            (31_400, 111),
            (31_500, 111),
        ];
        let due = samples
            .map(|(millis, mib)| cadence.claims(Duration::from_millis(millis), Bytes::mib(mib)));
        assert_eq!(due, [false, true, false, false, true, false, true]);
    }
}
