//! The memory that a task may be counting on beyond its peak.

use snugfit_proto::{Bytes, Heap, Runtime};

use super::evidence::{Evidence, Sample};
use crate::{
    resource::MemoryFloor,
    sizing::{Reserve, ReserveKind},
};

/// The default heap of Node.js follows the limit only up to this size.
const NODE_HEAP_PLATEAU: Bytes = Bytes::mib(2048);
/// Node.js allows a larger default heap only under a limit of this size.
const NODE_LIMIT_BEYOND_PLATEAU: Bytes = Bytes::mib(16 << 10);

/// Returns the largest reserve of each kind among the recent successes. `growth` is the factor by
/// which the next task is expected to be larger than those runs.
pub(super) fn reserves(evidence: &Evidence, growth: f64) -> [Option<Reserve>; 3] {
    let largest = |kind: ReserveKind, size_in: &dyn Fn(&Sample) -> Option<Bytes>| {
        let samples = evidence.recent_successes.iter();
        let sizes = samples.filter_map(|sample| Some((size_in(sample)?, sample.limit)));
        let lowest_limit = sizes.clone().filter_map(|(_, limit)| limit).min();
        let (size, limit) = sizes.max_by_key(|&(size, _)| size)?;
        // A smaller input does not show that a heap or a cache would shrink with it.
        let growth = if kind == ReserveKind::FixedHeap {
            1.0
        } else {
            growth.max(1.0)
        };
        Some(Reserve {
            kind,
            size: size.scaled(growth),
            enough: limit.map(|limit| limit.scaled(growth)),
            lowest_limit,
        })
    };
    let mut hidden_cache = None;
    if evidence.has_hidden_cache() {
        hidden_cache = largest(ReserveKind::HiddenCache, &|sample| {
            Some(sample.peak + sample.hidden_cache?)
        });
    }
    // The newest run shows how the heap is set now, so that adding or lowering -Xmx takes effect.
    let (default_heap, fixed_heap) = match evidence.newest_heap() {
        Some(heap) if heap.limit_percent.is_some() => (
            largest(ReserveKind::DefaultHeap, &limit_for_default_heap),
            None,
        ),
        Some(heap) => (
            None,
            largest(ReserveKind::FixedHeap, &|sample| {
                limit_for_fixed_heap(sample, heap)
            }),
        ),
        None => (None, None),
    };
    [default_heap, fixed_heap, hidden_cache]
}

/// Returns the heap that a run needs in order to run well. If its live data is not known, the whole
/// of its `peak` may have been heap.
pub(super) fn heap_needed(heap: Heap, peak: Bytes) -> Bytes {
    heap.needed().unwrap_or(peak)
}

fn limit_for_default_heap(sample: &Sample) -> Option<Bytes> {
    let heap = sample.heap?;
    let needed = heap_needed(heap, sample.peak - sample.cache);
    let by_share = heap.limit_for(needed)?;
    if heap.runtime == Runtime::Node && needed > NODE_HEAP_PLATEAU {
        return Some(by_share.max(NODE_LIMIT_BEYOND_PLATEAU));
    }
    Some(by_share)
}

/// Only the runs that had the `newest` setting count.
fn limit_for_fixed_heap(sample: &Sample, newest: Heap) -> Option<Bytes> {
    let max = sample.heap?.max?;
    (newest.max == Some(max)).then(|| MemoryFloor::needed_for(max) + sample.cache)
}
