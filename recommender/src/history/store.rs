//! This module opens the store that holds the recorded runs, and adds runs to it or removes them.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use snugfit_agent::{Delivery, Destination, Removal, Spool};
use snugfit_collector::SledStore;
use snugfit_proto::{
    Client, Connection, Home, MAX_BATCH, Profile, Receipt, Store, StoreError, Workload,
    create_durable_folder,
};

use super::{
    error::{Error, SetupError},
    grouped_store::GroupedStore,
    groups::NameGroups,
    network::{ScratchStore, is_on_network},
};
use crate::terminal;

/// Only one process at a time can open the embedded store. Another one waits this long for it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// A long import keeps the embedded store open for this long at a time, because opening it is slow.
const IMPORT_TURN: Duration = Duration::from_secs(10);
/// An import gives up the embedded store if its input has stalled for this long.
const IMPORT_STALL: Duration = Duration::from_secs(1);
/// The pause between two turns of an import, in which a waiting process can take the store.
const IMPORT_PAUSE: Duration = Duration::from_millis(30);
/// The embedded store takes this many imported profiles in one write, so that they share its syncs.
const LOCAL_BATCH: usize = 5000;

/// The recorded runs.
pub(crate) struct History {
    place: Place,
    /// The groups of names that each read sees as one workload.
    groups: NameGroups,
}

/// The place where the recorded runs are kept.
enum Place {
    Collector(Box<Client>, ChosenBy),
    Local(Home, ScratchStore),
}

/// The origin of a collector's URL.
#[derive(Clone, Copy)]
pub(crate) enum ChosenBy {
    /// A flag or an environment variable has given it.
    User,
    /// A `snugfit.toml` has given it, which anyone may have written.
    Repository,
}

impl History {
    /// Chooses the collector if there is one, and otherwise this machine's home folder. Nothing is
    /// opened yet.
    pub(crate) fn new(
        collector: Option<&Connection>,
        chosen_by: ChosenBy,
    ) -> Result<Self, SetupError> {
        let place = match collector {
            Some(connection) => {
                let client = Client::to(connection).map_err(SetupError::InvalidConnection)?;
                Place::Collector(Box::new(client), chosen_by)
            }
            None => {
                let home = Home::from_env().map_err(SetupError::NoHome)?;
                Place::Local(home, ScratchStore::default())
            }
        };
        let groups = NameGroups::default();
        Ok(Self { place, groups })
    }

    #[must_use]
    pub(crate) fn with_groups(self, groups: NameGroups) -> Self {
        Self { groups, ..self }
    }

    pub(crate) fn groups(&self) -> &NameGroups {
        &self.groups
    }

    /// Says where the runs are kept, in words that can follow "recorded".
    pub(crate) fn describe_place(&self) -> String {
        match &self.place {
            Place::Collector(..) => "at the collector".into(),
            Place::Local(home, _) => format!("in {}", home.path().display()),
        }
    }

    /// Runs `query` on the store. A local store is locked while `query` runs, so slow work belongs
    /// outside it. On a machine that has measured nothing yet, the result is `T::default()` and no
    /// file is created.
    pub(crate) fn read<T: Default>(
        &self,
        query: impl FnOnce(&dyn Store) -> Result<T, StoreError>,
    ) -> Result<T, Error> {
        self.read_or_empty(|store| match store {
            Some(store) => query(store),
            None => Ok(T::default()),
        })
    }

    /// Runs `query` as [`Self::read`] does, but gives it `None` if there is no store yet.
    pub(crate) fn read_or_empty<T>(
        &self,
        query: impl FnOnce(Option<&dyn Store>) -> Result<T, StoreError>,
    ) -> Result<T, Error> {
        let is_missing = |folder: &Path| matches!(folder.try_exists(), Ok(false));
        if let Place::Local(home, _) = &self.place
            && is_missing(&home.spool())
            && is_missing(&home.embedded_store())
        {
            return Ok(query(None)?);
        }
        self.with_store(|store| {
            if self.groups.is_empty() {
                return Ok(query(Some(store))?);
            }
            Ok(query(Some(&GroupedStore::new(store, &self.groups)))?)
        })
    }

    /// Stores batches of profiles until their sender hangs up. `on_stored` gets each batch's label,
    /// with a receipt for each of its profiles in the same order.
    pub(crate) fn import<L>(
        &self,
        batches: &Receiver<(L, Vec<Profile>)>,
        mut on_stored: impl FnMut(L, Vec<Receipt>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut is_first_turn = true;
        while let Ok(first) = batches.recv() {
            if let Place::Local(home, _) = &self.place {
                create_durable_folder(home.path()).map_err(|source| Error::CannotCreateHome {
                    path: home.path().into(),
                    source,
                })?;
            }
            if !mem::take(&mut is_first_turn) {
                thread::sleep(IMPORT_PAUSE);
            }
            self.with_store(|store| {
                let start = Instant::now();
                let mut next = Some(first);
                while let Some((label, profiles)) = next.take() {
                    on_stored(label, self.import_batch(store, profiles)?)?;
                    if start.elapsed() < IMPORT_TURN {
                        next = batches.recv_timeout(IMPORT_STALL).ok();
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn import_batch(
        &self,
        store: &dyn Store,
        profiles: Vec<Profile>,
    ) -> Result<Vec<Receipt>, Error> {
        let (size, kept_in_spool) = match &self.place {
            Place::Collector(..) => (MAX_BATCH, Vec::new()),
            Place::Local(home, _) if is_on_network(home.path()) => (LOCAL_BATCH, profiles.clone()),
            Place::Local(..) => (LOCAL_BATCH, Vec::new()),
        };
        let mut receipts = Vec::with_capacity(profiles.len());
        let mut profiles = profiles.into_iter();
        while profiles.len() > 0 {
            receipts.extend(store.import(profiles.by_ref().take(size).collect())?);
        }
        // On a network file system the store is only a temporary copy, so whatever was new to it has
        // to be kept in the spool.
        for (profile, receipt) in kept_in_spool.iter().zip(&receipts) {
            if matches!(receipt, Receipt::Stored | Receipt::Merged) {
                put_in_spool(profile, Destination::ThisMachine)?;
            }
        }
        Ok(receipts)
    }

    /// Refuses a large import into a home folder on a network file system. There each profile is a
    /// file, and every later call of `recommend` would have to read all of them.
    pub(crate) fn refuse_bulk_import(&self) -> Result<(), Error> {
        match &self.place {
            Place::Local(home, _) if is_on_network(home.path()) => {
                Err(Error::BulkImportOnNetwork(home.path().into()))
            }
            _ => Ok(()),
        }
    }

    /// Puts a profile into the spool, and sends it to the collector if there is one.
    pub(crate) fn record(&self, profile: &Profile) -> Result<(), Error> {
        let Place::Collector(client, chosen_by) = &self.place else {
            self.release();
            return put_in_spool(profile, Destination::ThisMachine).map(drop);
        };
        let (spool, file) = put_in_spool(profile, Destination::Collector)?;
        let delivery = match chosen_by {
            ChosenBy::User => spool.deliver_outbound(&**client),
            // The other profiles in the spool were meant for the user's own collector.
            ChosenBy::Repository => spool.deliver_file(&file, &**client),
        };
        warn_of_problems(&delivery.map_err(Error::NotDelivered)?);
        Ok(())
    }

    /// Deletes any temporary copy of the history, so that the next read sees the spool afresh.
    pub(crate) fn release(&self) {
        if let Place::Local(_, scratch) = &self.place {
            scratch.discard();
        }
    }

    /// Removes a workload's runs, or only those that started `before` a time. Returns how many runs
    /// were removed.
    pub(crate) fn forget(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
    ) -> Result<u64, Error> {
        self.with_store(|store| {
            // A run that stayed in the spool would be delivered to the store again.
            if let Place::Local(home, _) = &self.place {
                Spool::of(home).discard(|run| {
                    run.workload == *workload && before.is_none_or(|time| run.started_at < time)
                })?;
            }
            // A store may remove only some of the runs in one call.
            let mut removed = 0;
            loop {
                match store.forget(workload, before)? {
                    0 => return Ok(removed),
                    count => removed += count,
                }
            }
        })
    }

    /// Runs `query` on the collector, or on the embedded store once that has taken in the spool.
    fn with_store<T>(
        &self,
        query: impl FnOnce(&dyn Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (home, scratch) = match &self.place {
            Place::Collector(client, _) => return query(&**client),
            Place::Local(home, scratch) => (home, scratch),
        };
        let open = |folder: &Path, removal| {
            let store = SledStore::open(folder, LOCK_TIMEOUT)?;
            warn_of_problems(&Spool::of(home).deliver(&store, removal)?);
            Ok(store)
        };
        if is_on_network(home.path()) {
            scratch.with_store(|folder| open(folder, Removal::Nothing), query)
        } else {
            query(&open(&home.embedded_store(), Removal::ExceptOutbound)?)
        }
    }
}

/// Saves a profile, and returns the spool and the profile's file.
fn put_in_spool(profile: &Profile, destination: Destination) -> Result<(Spool, PathBuf), Error> {
    let spool = Spool::of(&Home::from_env().map_err(Error::NoHome)?);
    match spool.put(profile, destination) {
        Ok(file) => Ok((spool, file)),
        Err(error) => Err(Error::CannotSpool {
            causes: format!("{error:#}"),
        }),
    }
}

fn warn_of_problems(delivery: &Delivery) {
    for problem in &delivery.problems {
        terminal::print_to_stderr(format_args!("warning: {problem}"));
    }
}
