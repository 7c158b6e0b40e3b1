//! Chooses the one heap that a profile reports, among those of a task's processes.

use nix::sys::signal::Signal;
use snugfit_proto::{Bytes, Heap};

/// The exit code that a shell reports for a process that aborted.
const ABORTED: i32 = 128 + Signal::SIGABRT as i32;
/// A fixed heap ranks as at most this multiple of its process's need, so that a small helper with a
/// large maximum does not outrank the main program.
const MAX_RANK_PER_NEED: u32 = 4;

/// A heap, with the figures by which it is compared to others.
#[derive(Clone, Copy)]
pub(super) struct RankedHeap {
    heap: Heap,
    process_need: Bytes,
    /// A rough figure for the memory limit that the heap calls for.
    demand: Bytes,
}

impl RankedHeap {
    pub(super) fn new(heap: Heap, process_need: Bytes) -> Self {
        let in_use = heap.needed().unwrap_or(process_need);
        let demand = match (heap.limit_for(in_use), heap.max) {
            (Some(limit), _) => limit,
            (None, Some(max)) => max.min(process_need * MAX_RANK_PER_NEED),
            (None, None) => process_need,
        };
        Self {
            heap,
            process_need,
            demand: demand.max(process_need),
        }
    }
}

/// The most demanding heap, for each way in which the task may end. Some signs of a full heap are
/// conclusive only together with a failure.
#[derive(Clone, Copy, Default)]
pub(in crate::measure) struct HeapReadings {
    pub(super) after_abort: Option<RankedHeap>,
    pub(super) after_failure: Option<RankedHeap>,
    pub(super) otherwise: Option<RankedHeap>,
}

impl HeapReadings {
    pub(in crate::measure) fn join(self, other: Self) -> Self {
        Self {
            after_abort: more_demanding(self.after_abort, other.after_abort),
            after_failure: more_demanding(self.after_failure, other.after_failure),
            otherwise: more_demanding(self.otherwise, other.otherwise),
        }
    }

    /// Returns the heap to report for a task with this exit code and this peak need.
    pub(in crate::measure) fn heap(self, exit_code: Option<i32>, peak: Bytes) -> Option<Heap> {
        let ranked = match exit_code {
            None | Some(0) => self.otherwise?,
            Some(ABORTED) => self.after_abort?,
            Some(_) => self.after_failure?,
        };
        // A heap with unknown live data is sized from the whole task's peak. That is wrong for
        // a small helper, which has room under any limit that holds the rest of the task.
        let is_small_helper = ranked.heap.live.is_none()
            && !ranked.heap.was_full
            && ranked.demand < peak
            && ranked.process_need * 2 < peak;
        (!is_small_helper).then_some(ranked.heap)
    }
}

/// Returns the heap that was full, or else the heap that calls for the larger limit.
fn more_demanding(first: Option<RankedHeap>, second: Option<RankedHeap>) -> Option<RankedHeap> {
    let heaps = first.into_iter().chain(second);
    heaps.max_by_key(|ranked| (ranked.heap.was_full, ranked.demand, ranked.heap))
}
