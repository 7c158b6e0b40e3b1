//! The interface of whatever keeps profiles. A database and a [`Client`](crate::Client) of a
//! collector both implement it, so the spool and `recommend` work with either.

use jiff::Timestamp;

use crate::{
    identity::{Name, ProfileId, ShortName, Workload},
    profile::Profile,
    sample::{RUNS_CONSIDERED, Sample},
    summary::WorkloadSummary,
    units::Bytes,
};

/// The maximum number of profiles in one report, and of items in one page.
pub const MAX_BATCH: usize = 500;
/// The maximum size in bytes of a profile that is sent to a collector. A full batch of such
/// profiles still fits one gRPC message, and the limit leaves room for a later release's fields.
pub const MAX_SENT_PROFILE: usize = 8192;
/// The maximum number of faults that a [`Verification`] lists.
const MAX_FAULTS: usize = 20;

/// A store of profiles. Its methods block, so they must not be called on an async thread.
pub trait Store: Send + Sync {
    /// Merges up to [`MAX_BATCH`] profiles into the store, and returns a receipt for each in order.
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError>;

    /// Merges profiles that were imported from another system's history, like [`Self::report`]. A
    /// collector allows this only to administrators.
    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.report(profiles)
    }

    /// Returns the profile with the given id, or `None` if there is none.
    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError>;

    /// Returns one page of the selected profiles, newest first within a workload or a job.
    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError>;

    /// Returns the runs that advice on a workload rests on. A store can do better than this
    /// default, which decodes every run in order to choose some.
    fn sample(&self, workload: &Workload) -> Result<Sample, StoreError> {
        sample_from_listing(self, workload)
    }

    /// Returns one page of the summaries of all workloads.
    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError>;

    /// Returns the summaries of up to [`MAX_BATCH`] workloads of one scope, in the order of
    /// [`Self::workloads`].
    fn workloads_in(&self, scope: &Name) -> Result<Vec<WorkloadSummary>, StoreError> {
        let mut summaries = read_all(usize::MAX, |cursor| self.workloads(cursor))?;
        summaries.retain(|summary| summary.workload.scope == *scope);
        summaries.truncate(MAX_BATCH);
        Ok(summaries)
    }

    /// Returns one page of the summaries of all machine types that agents have reported.
    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError>;

    /// Deletes up to [`MAX_BATCH`] of a workload's oldest profiles, and returns how many it
    /// deleted. If `before` is given, it deletes only profiles that started before that time.
    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError>;
}

pub(crate) fn sample_from_listing(
    store: &(impl Store + ?Sized),
    workload: &Workload,
) -> Result<Sample, StoreError> {
    let selector = Selector::Workload(workload.clone());
    let runs = read_all(RUNS_CONSIDERED, |cursor| {
        store.profiles(&selector, Timelines::Omit, cursor)
    })?;
    Ok(Sample::from_runs(&runs))
}

/// The maintenance operations that an administrator runs on a whole store.
pub trait Upkeep: Store {
    /// Returns one page of all profiles, exactly as they are stored, in ascending order of id.
    /// Writes between two pages cause no stored profile to be skipped or repeated.
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError>;

    /// Reads the whole store and reports the inconsistencies that it finds.
    fn verify(&self) -> Result<Verification, StoreError>;

    /// Reclaims the disk space of deleted profiles.
    fn compact(&self) -> Result<(), StoreError>;

    /// Deletes up to [`MAX_BATCH`] profiles, and as many summaries of machine types.
    fn remove(
        &self,
        _ids: &[ProfileId],
        _machine_types: &[ShortName],
    ) -> Result<Removed, StoreError> {
        Err(StoreError(
            "this store cannot remove single profiles".into(),
        ))
    }
}

/// The numbers of profiles and of machine summaries that a store has deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub profiles: u64,
    pub machine_types: u64,
}

/// The result of checking a whole store.
#[derive(Debug, Default)]
pub struct Verification {
    /// The number of profiles that were checked.
    pub profiles: u64,
    /// Descriptions of the first few faults. The list is empty if the store is sound.
    pub faults: Vec<String>,
}

impl Verification {
    /// Records a fault, unless the list of faults is full.
    pub fn report(&mut self, fault: String) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        }
    }
}

/// The store failed or could not be reached. The text says which store failed and what to do.
///
/// Each implementation of [`Store`] has its own error enum, and converts it to this type as a
/// method of the trait returns. The field is part of the released API, so it has to stay a string.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The store's answer to one profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// The profile is on disk, and would survive a power cut.
    Stored,
    /// The profile is on disk as for `Stored`, merged with an earlier report of the same task.
    Merged,
    /// The profile adds nothing to what is already on disk.
    Duplicate,
    /// The profile is invalid for the given reason, so sending it again will not help.
    Rejected(String),
    /// The profile was not stored for the given reason, and should be sent again later.
    Retry(String),
}

/// The set of profiles that a listing returns.
#[derive(Clone, Debug)]
pub enum Selector {
    All,
    Workload(Workload),
    Job(ShortName),
}

/// Whether a listing includes each profile's timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timelines {
    Include,
    Omit,
}

/// The start and the length of a page in a listing. The default is a first page of full length.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub(crate) size: u32,
    pub(crate) token: Vec<u8>,
}

impl Cursor {
    /// Returns the cursor of a first page with at most `size` items. Zero selects [`MAX_BATCH`].
    pub fn first(size: u32) -> Self {
        Self {
            size,
            token: Vec::new(),
        }
    }

    /// Returns the maximum number of items in the page.
    pub fn size(&self) -> usize {
        if self.size == 0 {
            MAX_BATCH
        } else {
            MAX_BATCH.min(self.size as usize)
        }
    }

    /// Returns the position at which the page starts, which is empty for the first page. Only the
    /// store that made a token can interpret it.
    pub fn token(&self) -> &[u8] {
        &self.token
    }

    /// Returns the cursor of a page with the same start and at most `size` items.
    #[must_use]
    pub fn with_size(self, size: usize) -> Self {
        Self {
            size: size.min(MAX_BATCH) as u32,
            ..self
        }
    }

    /// Returns the cursor of the page after `page`, or `None` if `page` is the last.
    pub fn after<T>(&self, page: &Page<T>) -> Option<Self> {
        if page.next_token.is_empty() {
            return None;
        }
        Some(Self {
            size: self.size,
            token: page.next_token.clone(),
        })
    }
}

/// One page of a listing.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The token at which the next page starts, which is empty on the last page.
    pub next_token: Vec<u8>,
}

impl<T> Page<T> {
    /// Creates a page, calling `token` on its last item to get the start of the next page. A full
    /// page is assumed to have a successor, which may turn out to be empty.
    pub fn up_to(cursor: &Cursor, items: Vec<T>, token: impl FnOnce(&T) -> Vec<u8>) -> Self {
        let next_token = match items.last() {
            Some(last) if items.len() == cursor.size() => token(last),
            _ => Vec::new(),
        };
        Self { items, next_token }
    }
}

/// Reads the pages of a listing until they end or `limit` items have been read.
pub fn read_all<T>(
    limit: usize,
    mut read: impl FnMut(&Cursor) -> Result<Page<T>, StoreError>,
) -> Result<Vec<T>, StoreError> {
    let mut items = Vec::new();
    let mut next = Some(Cursor::first(limit.min(MAX_BATCH) as u32));
    while let Some(cursor) = next
        && items.len() < limit
    {
        let page = read(&cursor)?;
        next = cursor.after(&page);
        items.extend(page.items);
    }
    items.truncate(limit);
    Ok(items)
}

/// The facts that agents have reported about one machine type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineSummary {
    pub machine_type: ShortName,
    /// The lowest total memory that any machine of this type has reported.
    pub lowest_memory_total: Bytes,
}
