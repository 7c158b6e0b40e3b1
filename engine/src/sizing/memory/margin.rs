//! The safety margin that a workload's evidence calls for.

use snugfit_proto::Bytes;

use super::{evidence::Evidence, forecast::Forecast, reserves::reserves};
use crate::{resource::whole_mib, sizing::SafeSize};

/// This margin stays however many runs there are, because inputs and libraries drift.
const BASE_MARGIN_PERCENT: u32 = 5;
/// This margin is added when sampling may have missed a peak.
const MISSED_PEAK_MARGIN_PERCENT: u32 = 10;
/// The margin for peaks that have not been seen yet at most doubles the expected peak.
const MAX_TAIL_MARGIN: f64 = 1.0;
/// Every request gets this much room for the pages of the program itself.
const FIXED_HEADROOM: Bytes = Bytes::mib(64);
/// A measured working set already holds the program's own pages. What remains is room for the
/// agent, for the kernel's read-ahead and for pages that wait to be written.
const FIXED_HEADROOM_BESIDE_WORKING_SET: Bytes = Bytes::mib(24);
/// A kill does not say how much memory was missing. Doubling finds out in few attempts.
const GROWTH_AFTER_KILL: u32 = 2;

/// Returns the safe size that the evidence calls for. `peak` is the highest of all runs, and
/// `expected` is the forecast for the next task.
pub(super) fn safe_size(
    evidence: &Evidence,
    forecast: &Forecast,
    peak: Bytes,
    expected: Bytes,
) -> SafeSize {
    let mut base_margin_percent = BASE_MARGIN_PERCENT;
    if evidence.peak_may_be_missed {
        base_margin_percent += MISSED_PEAK_MARGIN_PERCENT;
    }
    let after_kill = evidence
        .killed_at()
        .map(|size| whole_mib(size) * GROWTH_AFTER_KILL);
    // When a kill is the only evidence, the doubling is the whole margin.
    let has_only_kills = evidence.highest_complete_peak().is_none() && after_kill.is_some();
    let mut size = SafeSize {
        expected,
        base_margin_percent,
        record_probability: forecast.record_probability(evidence.complete_runs as f64),
        tail: forecast.tail,
        max_tail_margin: if has_only_kills { 0.0 } else { MAX_TAIL_MARGIN },
        ceiling: None,
        after_kill,
        fixed_headroom: if evidence.has_working_sets() {
            FIXED_HEADROOM_BESIDE_WORKING_SET
        } else {
            FIXED_HEADROOM
        },
        reserves: reserves(evidence, expected.0 as f64 / peak.0.max(1) as f64),
    };
    if let Some(request) = evidence.newest_successful_request
        && peak <= request
    {
        let for_next_input = whole_mib(request.scaled(forecast.input_excess));
        // A peak that includes the cache reaches whatever limit it is given, so a thin margin means
        // nothing.
        size.ceiling = Some(if evidence.highest_includes_cache() {
            for_next_input
        } else {
            for_next_input.max(size.with_base_margin())
        });
    }
    size
}
