//! Where `recommend` finds profiles: a collector, or this machine's own store and spool.

use std::{collections::BTreeSet, env, path::Path, time::Duration};

use jiff::Timestamp;
use nix::{
    sys::statfs::statfs,
    unistd::{Uid, User},
};
use snugfit_agent::{Delivery, Destination, Removal, Spool};
use snugfit_collector::SledStore;
use snugfit_engine::sizing::RUNS_CONSIDERED;
use snugfit_proto::{
    Client, Connection, Home, MAX_BATCH, Name, Profile, Receipt, Selector, Store, StoreError,
    Timelines, Workload, WorkloadSummary, create_durable_folder, read_all,
};

use crate::terminal;

const TURN_PATIENCE: Duration = Duration::from_secs(30);

/// NFS, SMB, SMB2, CIFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, AFS, 9P and FUSE.
const NETWORK_FILE_SYSTEMS: [u32; 12] = [
    0x6969,
    0x517b,
    0xfe53_4d42,
    0xff53_4d42,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x00c3_6400,
    0xaad7_aaea,
    0x5346_414f,
    0x0102_1997,
    0x6573_5546,
];

pub(crate) enum History {
    Collector(Box<Client>),
    Local(Home),
}

impl History {
    pub(crate) fn new(collector: Option<&Connection>) -> Result<Self, StoreError> {
        Ok(match collector {
            Some(connection) => Self::Collector(Client::to(connection)?.into()),
            None => Self::Local(home()?),
        })
    }

    /// Holds a local store only while `query` runs, so keep slow work out of it. A machine that
    /// has measured nothing yet gives the default, and gets no new files.
    pub(crate) fn read<T: Default>(
        &self,
        query: impl FnOnce(&dyn Store) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.read_or_empty(|store| store.map_or(Ok(T::default()), query))
    }

    /// As [`Self::read`], where `query` is told if there is no store.
    pub(crate) fn read_or_empty<T>(
        &self,
        query: impl FnOnce(Option<&dyn Store>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let is_missing = |folder: &Path| folder.try_exists().is_ok_and(|exists| !exists);
        match self {
            Self::Local(home)
                if is_missing(&home.spool()) && is_missing(&home.embedded_store()) =>
            {
                query(None)
            }
            _ => self.open(|store| query(Some(store))),
        }
    }

    /// Gives a receipt for each.
    pub(crate) fn add(&self, profiles: &[Profile]) -> Result<Vec<Receipt>, StoreError> {
        let report = |store: &dyn Store| {
            let batches = profiles
                .chunks(MAX_BATCH)
                .map(|batch| store.import(batch.to_vec()));
            Ok(batches.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let Self::Local(home) = self else {
            return self.open(report);
        };
        create_durable_folder(home.path()).map_err(|error| {
            StoreError(format!("cannot make {}: {error}", home.path().display()))
        })?;
        let receipts = self.open(report)?;
        let is_new = |(_, receipt): &(&Profile, &Receipt)| {
            matches!(receipt, Receipt::Stored | Receipt::Merged)
        };
        if is_on_network(home.path()) {
            profiles
                .iter()
                .zip(&receipts)
                .filter(is_new)
                .try_for_each(|(profile, _)| self.record(profile))?;
        }
        Ok(receipts)
    }

    /// Gives how many runs were dropped.
    pub(crate) fn forget(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
    ) -> Result<u64, StoreError> {
        self.open(|store| {
            // What the spool keeps would otherwise come back.
            if let Self::Local(home) = self {
                let is_meant = |run: &Profile| {
                    run.workload == *workload && before.is_none_or(|time| run.started_at < time)
                };
                Spool::of(home).discard(is_meant)?;
            }
            let mut dropped = 0;
            loop {
                match store.forget(workload, before)? {
                    0 => return Ok(dropped),
                    count => dropped += count,
                }
            }
        })
    }

    /// On a network file system each profile is a file, and every call reads them all.
    pub(crate) fn refuse_bulk(&self) -> Result<(), StoreError> {
        match self {
            Self::Local(home) if is_on_network(home.path()) => Err(StoreError(format!(
                "{} is on a network file system, which cannot take so many jobs; import fewer, set SNUGFIT_HOME to a local folder, or give --collector",
                home.path().display()
            ))),
            _ => Ok(()),
        }
    }

    fn open<T>(
        &self,
        query: impl FnOnce(&dyn Store) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let home = match self {
            Self::Collector(client) => return query(&**client),
            Self::Local(home) => home,
        };
        // sled's locks and syncs cannot be trusted across hosts. There the spool is the record,
        // and the store is a local copy that is thrown away.
        let scratch = is_on_network(home.path())
            .then(tempfile::tempdir)
            .transpose();
        let scratch = scratch
            .map_err(|error| StoreError(format!("cannot make a scratch folder: {error}")))?;
        let (folder, removal) = match &scratch {
            Some(scratch) => (scratch.path().to_owned(), Removal::Nothing),
            None => (home.embedded_store(), Removal::ExceptOutbound),
        };
        let store = SledStore::open(&folder, TURN_PATIENCE)?;
        tell(Spool::of(home).deliver(&store, removal)?);
        query(&store)
    }

    pub(crate) fn record(&self, profile: &Profile) -> Result<(), StoreError> {
        let spool = Spool::of(&home()?);
        let put = |destination| {
            spool
                .put(profile, destination)
                .map(drop)
                .map_err(|error| StoreError(format!("{error:#}")))
        };
        match self {
            Self::Local(_) => put(Destination::ThisMachine),
            Self::Collector(client) => {
                put(Destination::Collector)?;
                let waits = |error| StoreError(format!("{error}; the profile waits in the spool"));
                spool
                    .deliver(&**client, Removal::All)
                    .map(tell)
                    .map_err(waits)
            }
        }
    }
}

/// Newest first.
pub(crate) fn runs(
    store: &dyn Store,
    workload: &Workload,
    most: usize,
) -> Result<Vec<Profile>, StoreError> {
    let selector = Selector::Workload(workload.clone());
    read_all(most, |cursor| {
        store.profiles(&selector, Timelines::Omit, cursor)
    })
}

/// Those that a job's tasks were recorded under.
pub(crate) fn workloads_of_job(
    store: &dyn Store,
    job: &str,
) -> Result<BTreeSet<Workload>, StoreError> {
    let selector = Selector::Job(Name::fit(job));
    let runs = read_all(RUNS_CONSIDERED, |cursor| {
        store.profiles(&selector, Timelines::Omit, cursor)
    })?;
    Ok(runs.into_iter().map(|run| run.workload).collect())
}

pub(crate) fn workloads(store: &dyn Store) -> Result<Vec<WorkloadSummary>, StoreError> {
    read_all(usize::MAX, |cursor| store.workloads(cursor))
}

pub(crate) fn is_meant(workload: &Workload, scope: Option<&str>, name: Option<&str>) -> bool {
    let is =
        |own: &Name, wanted: Option<&str>| wanted.is_none_or(|wanted| *own == Name::fit(wanted));
    is(&workload.scope, scope) && is(&workload.name, name)
}

/// Says that `wanted` has no runs, and which of the `known` workloads may have been meant.
pub(crate) fn not_found(wanted: &Workload, known: &[WorkloadSummary]) -> String {
    let mut names: Vec<&Workload> = known.iter().map(|summary| &summary.workload).collect();
    names.sort_by_cached_key(|other| {
        (
            strsim::damerau_levenshtein(wanted.name.as_str(), other.name.as_str()),
            *other,
        )
    });
    let as_typed = |workload: &&Workload| match workload.scope.as_str() {
        scope if scope == wanted.scope.as_str() || scope.is_empty() => {
            format!("\"{}\"", workload.name)
        }
        scope => format!("\"{}\" with --scope {scope}", workload.name),
    };
    let nearest: Vec<String> = names.iter().take(3).map(as_typed).collect();
    match &nearest[..] {
        [] => format!("no runs of {wanted} are recorded"),
        _ => format!(
            "no runs of {wanted} are recorded (nearest: {})",
            nearest.join(", ")
        ),
    }
}

/// On a cluster, workloads are scoped to their owner.
pub(crate) fn user_name() -> Option<String> {
    let from_database = || Some(User::from_uid(Uid::current()).ok()??.name);
    env::var("USER")
        .ok()
        .filter(|name| !name.is_empty())
        .or_else(from_database)
}

fn home() -> Result<Home, StoreError> {
    Home::from_env().map_err(|error| StoreError(error.to_string()))
}

fn tell(delivery: Delivery) {
    delivery
        .problems
        .iter()
        .for_each(|problem| terminal::warn(format_args!("warning: {problem}")));
}

fn is_on_network(folder: &Path) -> bool {
    folder
        .ancestors()
        .find_map(|existing| statfs(existing).ok())
        .is_some_and(|found| NETWORK_FILE_SYSTEMS.contains(&(found.filesystem_type().0 as u32)))
}
