//! This module opens the store that holds the recorded runs, and adds runs to it or removes them.

use std::{path::Path, time::Duration};

use jiff::Timestamp;
use snugfit_agent::{Delivery, Destination, Removal, Spool};
use snugfit_collector::SledStore;
use snugfit_proto::{
    Client, Connection, Home, MAX_BATCH, Profile, Receipt, Store, StoreError, Workload,
    create_durable_folder,
};

use super::{
    error::{Error, SetupError},
    network::is_on_network,
};
use crate::terminal;

/// Only one process at a time can open the embedded store. Another one waits this long for it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The place where the recorded runs are kept.
pub(crate) enum History {
    Collector(Box<Client>),
    Local(Home),
}

impl History {
    /// Chooses the collector if there is one, and otherwise this machine's home folder. Nothing is
    /// opened yet.
    pub(crate) fn new(collector: Option<&Connection>) -> Result<Self, SetupError> {
        match collector {
            Some(connection) => {
                let client = Client::to(connection).map_err(SetupError::InvalidConnection)?;
                Ok(Self::Collector(Box::new(client)))
            }
            None => Home::from_env()
                .map(Self::Local)
                .map_err(SetupError::NoHome),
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
        if let Self::Local(home) = self
            && is_missing(&home.spool())
            && is_missing(&home.embedded_store())
        {
            return Ok(query(None)?);
        }
        self.with_store(|store| query(Some(store)))
    }

    /// Stores the profiles, and returns a receipt for each of them in the same order.
    pub(crate) fn import(&self, profiles: &[Profile]) -> Result<Vec<Receipt>, Error> {
        if let Self::Local(home) = self {
            create_durable_folder(home.path()).map_err(|source| Error::CannotCreateHome {
                path: home.path().into(),
                source,
            })?;
        }
        let receipts = self.with_store(|store| {
            let mut receipts = Vec::new();
            for batch in profiles.chunks(MAX_BATCH) {
                receipts.extend(store.import(batch.to_vec())?);
            }
            Ok(receipts)
        })?;
        // On a network file system the store was only a temporary copy, so whatever was new to it
        // has to be kept in the spool.
        if let Self::Local(home) = self
            && is_on_network(home.path())
        {
            for (profile, receipt) in profiles.iter().zip(&receipts) {
                if matches!(receipt, Receipt::Stored | Receipt::Merged) {
                    self.record(profile)?;
                }
            }
        }
        Ok(receipts)
    }

    /// Refuses a large import into a home folder on a network file system. There each profile is a
    /// file, and every later call of `recommend` would have to read all of them.
    pub(crate) fn refuse_bulk_import(&self) -> Result<(), Error> {
        match self {
            Self::Local(home) if is_on_network(home.path()) => {
                Err(Error::BulkImportOnNetwork(home.path().into()))
            }
            _ => Ok(()),
        }
    }

    /// Puts a profile into the spool, and sends the spool to the collector if there is one.
    pub(crate) fn record(&self, profile: &Profile) -> Result<(), Error> {
        let spool = Spool::of(&Home::from_env().map_err(Error::NoHome)?);
        let destination = match self {
            Self::Local(_) => Destination::ThisMachine,
            Self::Collector(_) => Destination::Collector,
        };
        if let Err(error) = spool.put(profile, destination) {
            let causes = format!("{error:#}");
            return Err(Error::CannotSpool { causes });
        }
        if let Self::Collector(client) = self {
            let delivery = spool.deliver(&**client, Removal::All);
            warn_of_problems(&delivery.map_err(Error::NotDelivered)?);
        }
        Ok(())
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
            if let Self::Local(home) = self {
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
        query: impl FnOnce(&dyn Store) -> Result<T, StoreError>,
    ) -> Result<T, Error> {
        let home = match self {
            Self::Collector(client) => return Ok(query(&**client)?),
            Self::Local(home) => home,
        };
        let query_folder = |folder: &Path, removal| {
            let store = SledStore::open(folder, LOCK_TIMEOUT)?;
            warn_of_problems(&Spool::of(home).deliver(&store, removal)?);
            Ok(query(&store)?)
        };
        if is_on_network(home.path()) {
            // The locks and syncs of sled cannot be trusted across hosts. The spool therefore keeps
            // every profile, and the store is a local copy that is thrown away after the query.
            let scratch = tempfile::tempdir().map_err(Error::CannotCreateScratchFolder)?;
            query_folder(scratch.path(), Removal::Nothing)
        } else {
            query_folder(&home.embedded_store(), Removal::ExceptOutbound)
        }
    }
}

fn warn_of_problems(delivery: &Delivery) {
    for problem in &delivery.problems {
        terminal::print_to_stderr(format_args!("warning: {problem}"));
    }
}
