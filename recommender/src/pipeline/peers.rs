//! Loading what the other workloads of a scope say about a workload.

use std::collections::{BTreeMap, btree_map::Entry};

use snugfit_engine::sizing::{PEER_RUNS, Peers, ScopeSummary};
use snugfit_proto::{Name, Store, StoreError, Workload};

use super::runs;

/// Finds the peers of workloads, and reads each scope only once.
pub(super) struct PeerFinder<'a> {
    store: &'a dyn Store,
    scopes: BTreeMap<Name, ScopeSummary>,
}

impl<'a> PeerFinder<'a> {
    pub(super) fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            scopes: BTreeMap::new(),
        }
    }

    pub(super) fn peers_of(&mut self, workload: &Workload) -> Result<Peers, StoreError> {
        let scope = match self.scopes.entry(workload.scope.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let workloads = self.store.workloads_in(&workload.scope)?;
                let newest_runs = |peer: &Workload| runs::newest(self.store, peer, PEER_RUNS);
                entry.insert(ScopeSummary::new(workloads, newest_runs)?)
            }
        };
        Ok(scope.peers_of(workload))
    }
}
