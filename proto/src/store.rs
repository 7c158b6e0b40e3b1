//! What keeps profiles. A database and a [`Client`](crate::Client) of a collector look alike, so
//! the spool and `recommend` work with either.

use jiff::Timestamp;

use crate::{Bytes, Millis, Profile, ProfileId, ShortName, Workload};

/// The most profiles in one report, and the most items in one page.
pub const MAX_BATCH: usize = 500;
/// A full report of this size still fits a message. It leaves room for a later release's fields.
pub const MAX_SENT_PROFILE: usize = 8192;

/// Calls block, so keep them off async threads.
pub trait Store: Send + Sync {
    /// Merges up to [`MAX_BATCH`] profiles into the store, and gives a receipt for each in order.
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError>;

    /// As [`Self::report`], for history from elsewhere. A collector lets only administrators do this.
    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.report(profiles)
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError>;

    /// Newest first within a workload or a job.
    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError>;

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError>;

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError>;

    /// Drops up to [`MAX_BATCH`] of the oldest profiles that started `before`, and gives how many.
    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError>;
}

/// What an administrator does to a whole store.
pub trait Upkeep: Store {
    /// Every profile as it is stored, by rising id. Writes meanwhile make it skip or repeat none.
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError>;

    fn verify(&self) -> Result<Verification, StoreError>;

    fn compact(&self) -> Result<(), StoreError>;
}

#[derive(Debug, Default)]
pub struct Verification {
    pub profiles: u64,
    /// The first few.
    pub faults: Vec<String>,
}

impl Verification {
    pub fn report(&mut self, fault: String) {
        if self.faults.len() < 20 {
            self.faults.push(fault);
        }
    }
}

/// The store failed or could not be reached. The text says which store, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The store's answer to one profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// On disk, and would survive a power cut.
    Stored,
    /// As `Stored`, of a task that was known already.
    Merged,
    /// Adds nothing to what is on disk already.
    Duplicate,
    /// Invalid, so sending it again will not help.
    Rejected(String),
    /// Not stored; send it again later.
    Retry(String),
}

#[derive(Clone, Debug)]
pub enum Selector {
    All,
    Workload(Workload),
    Job(ShortName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timelines {
    Include,
    Omit,
}

/// Where a page starts and how long it is. The default is a full first page.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub(crate) size: u32,
    pub(crate) token: Vec<u8>,
}

impl Cursor {
    pub fn first(size: u32) -> Self {
        Self {
            size,
            token: Vec::new(),
        }
    }

    pub fn size(&self) -> usize {
        if self.size == 0 {
            MAX_BATCH
        } else {
            MAX_BATCH.min(self.size as usize)
        }
    }

    /// Empty for the first page. Only the store that made it knows what it means.
    pub fn token(&self) -> &[u8] {
        &self.token
    }

    /// The cursor that follows `page`, unless that was the last.
    pub fn after<T>(&self, page: &Page<T>) -> Option<Self> {
        let token = &page.next_token;
        (!token.is_empty()).then(|| Self {
            size: self.size,
            token: token.clone(),
        })
    }
}

#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next_token: Vec<u8>,
}

impl<T> Page<T> {
    /// A full page is taken to have another after it, which may turn out empty.
    pub fn up_to(cursor: &Cursor, items: Vec<T>, token: impl FnOnce(&T) -> Vec<u8>) -> Self {
        let next_token = items
            .last()
            .filter(|_| items.len() == cursor.size())
            .map(token);
        Self {
            items,
            next_token: next_token.unwrap_or_default(),
        }
    }
}

/// Follows a listing's pages until they end or `most` items are in hand.
pub fn read_all<T>(
    most: usize,
    mut read: impl FnMut(&Cursor) -> Result<Page<T>, StoreError>,
) -> Result<Vec<T>, StoreError> {
    let mut items = Vec::new();
    let mut next = Some(Cursor::first(most.min(MAX_BATCH) as u32));
    while let Some(cursor) = next.filter(|_| items.len() < most) {
        let page = read(&cursor)?;
        next = cursor.after(&page);
        items.extend(page.items);
    }
    items.truncate(most);
    Ok(items)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadSummary {
    pub workload: Workload,
    pub runs: u64,
    pub out_of_memory_runs: u64,
    /// Of its runs.
    pub peak_memory: Option<Bytes>,
    pub last_started_at: Timestamp,
    pub duration: Millis,
    pub cpu_time: Millis,
    /// Memory that was requested and not used, times the time for which it was held.
    pub unused_mib_seconds: u64,
}

impl WorkloadSummary {
    pub fn add(&mut self, profile: &Profile) {
        self.runs += 1;
        self.out_of_memory_runs += u64::from(profile.ran_out_of_memory());
        self.peak_memory = self.peak_memory.max(profile.memory.peak);
        self.last_started_at = self.last_started_at.max(profile.started_at);
        self.duration = self.duration + profile.duration;
        self.cpu_time = self.cpu_time + profile.cpu_time();
        self.unused_mib_seconds = self
            .unused_mib_seconds
            .saturating_add(unused_mib_seconds(profile));
    }

    /// Takes back the counts of a profile that is being replaced. The two maxima stay.
    pub fn remove(&mut self, profile: &Profile) {
        self.runs = self.runs.saturating_sub(1);
        self.out_of_memory_runs = self
            .out_of_memory_runs
            .saturating_sub(profile.ran_out_of_memory().into());
        self.duration = self.duration - profile.duration;
        self.cpu_time = self.cpu_time - profile.cpu_time();
        self.unused_mib_seconds = self
            .unused_mib_seconds
            .saturating_sub(unused_mib_seconds(profile));
    }
}

fn unused_mib_seconds(run: &Profile) -> u64 {
    let asked = run.allowance.granted_memory();
    let unused = asked
        .zip(run.memory.peak)
        .map(|(asked, peak)| asked - peak)
        .unwrap_or_default();
    unused.whole_mib().saturating_mul(run.duration.0) / 1000
}

/// What agents have seen of one machine type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineSummary {
    pub machine_type: ShortName,
    pub lowest_memory_total: Bytes,
}
