//! A view of a store in which each group of names is one workload. The stored runs keep their own
//! names, so that a group can be changed or dropped at any time.

use std::{
    collections::BTreeMap,
    sync::{Mutex, OnceLock, PoisonError},
};

use jiff::Timestamp;
use snugfit_proto::{
    Cursor, MAX_BATCH, MachineSummary, Name, Page, Profile, ProfileId, RUNS_CONSIDERED, Receipt,
    Sample, Selector, Store, StoreError, Timelines, Workload, WorkloadSummary,
};

use super::{groups::NameGroups, queries};

pub(super) struct GroupedStore<'a> {
    store: &'a dyn Store,
    groups: &'a NameGroups,
    /// The stored workloads that make up each workload of this view.
    members: OnceLock<BTreeMap<Workload, Vec<WorkloadSummary>>>,
    /// The listing of the group that was read last, from which its next page continues.
    listing: Mutex<Listing>,
}

/// The newest runs of a group, as far as they have been read.
#[derive(Default)]
struct Listing {
    group: Workload,
    /// The next page of each member that has one, by a time after which none of its runs started.
    unread: BTreeMap<(Timestamp, Workload), Cursor>,
    /// The runs that have been read and not yet listed, by their start and their id.
    pending: BTreeMap<(Timestamp, ProfileId), Profile>,
}

impl<'a> GroupedStore<'a> {
    pub(super) fn new(store: &'a dyn Store, groups: &'a NameGroups) -> Self {
        Self {
            store,
            groups,
            members: OnceLock::new(),
            listing: Mutex::default(),
        }
    }

    fn members(&self) -> Result<&BTreeMap<Workload, Vec<WorkloadSummary>>, StoreError> {
        if let Some(members) = self.members.get() {
            return Ok(members);
        }
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for summary in queries::workloads(self.store)? {
            let group = self.groups.workload_for(&summary.workload);
            members.entry(group).or_default().push(summary);
        }
        Ok(self.members.get_or_init(|| members))
    }

    fn renamed(&self, mut run: Profile) -> Profile {
        run.workload.name = self.groups.name_for(&run.workload.name);
        run
    }

    /// Returns a page of a group's runs, without their timelines. A group may have many thousands of
    /// members, so only those that can have a run on the page are read.
    fn runs_of_group(
        &self,
        group: &Workload,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let mut listing = self.listing.lock().unwrap_or_else(PoisonError::into_inner);
        if cursor.token().is_empty() {
            let members = self.members()?.get(group).into_iter().flatten();
            let unread = members
                .map(|it| ((it.last_started_at, it.workload.clone()), Cursor::default()))
                .collect();
            *listing = Listing {
                group: group.clone(),
                unread,
                pending: BTreeMap::new(),
            };
        }
        assert_eq!(listing.group, *group, "groups are listed one at a time");
        let mut runs = Vec::new();
        while runs.len() < cursor.size() {
            let newest_pending = listing
                .pending
                .last_key_value()
                .map(|((start, _), _)| *start);
            let next_page = listing.unread.last_entry();
            if let Some(next_page) = next_page.filter(|it| Some(it.key().0) >= newest_pending) {
                let ((_, member), cursor) = next_page.remove_entry();
                let selector = Selector::Workload(member.clone());
                let page = self.store.profiles(&selector, Timelines::Omit, &cursor)?;
                if let (Some(next), Some(oldest)) = (cursor.after(&page), page.items.last()) {
                    listing.unread.insert((oldest.started_at, member), next);
                }
                for run in page.items {
                    listing
                        .pending
                        .insert((run.started_at, run.id.clone()), run);
                }
            } else if let Some((_, run)) = listing.pending.pop_last() {
                runs.push(self.renamed(run));
            } else {
                break;
            }
        }
        Ok(Page::up_to(cursor, runs, |_| b"next".into()))
    }
}

fn merged((workload, members): (&Workload, &Vec<WorkloadSummary>)) -> WorkloadSummary {
    let mut summary = WorkloadSummary {
        workload: workload.clone(),
        ..WorkloadSummary::default()
    };
    for member in members {
        summary.add_summary(member);
    }
    summary
}

impl Store for GroupedStore<'_> {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.store.report(profiles)
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        Ok(self.store.profile(id)?.map(|run| self.renamed(run)))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        if let Selector::Workload(workload) = selector
            && self.groups.is_group(&workload.name)
        {
            return self.runs_of_group(workload, cursor);
        }
        let mut page = self.store.profiles(selector, timelines, cursor)?;
        page.items = page
            .items
            .into_iter()
            .map(|run| self.renamed(run))
            .collect();
        Ok(page)
    }

    fn sample(&self, workload: &Workload) -> Result<Sample, StoreError> {
        if !self.groups.is_group(&workload.name) {
            return self.store.sample(workload);
        }
        Ok(Sample::from_runs(&queries::runs(
            self,
            workload,
            RUNS_CONSIDERED,
        )?))
    }

    fn workloads(&self, _cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        Ok(Page {
            items: self.members()?.iter().map(merged).collect(),
            next_token: Vec::new(),
        })
    }

    fn workloads_in(&self, scope: &Name) -> Result<Vec<WorkloadSummary>, StoreError> {
        let first = Workload::named(Some(scope.as_str()), "");
        let in_scope = self
            .members()?
            .range(first..)
            .take_while(|(it, _)| it.scope == *scope);
        Ok(in_scope.take(MAX_BATCH).map(merged).collect())
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        self.store.machines(cursor)
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.store.forget(workload, before)
    }
}
