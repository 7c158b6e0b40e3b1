//! The safety margin that a workload's evidence calls for.

use snugfit_proto::Bytes;

use super::{evidence::Evidence, forecast::Forecast};
use crate::{resource::whole_mib, sizing::SafeSize};

/// This margin stays however many runs there are, because inputs and libraries drift.
const BASE_MARGIN_PERCENT: u32 = 5;
/// This margin is added when sampling may have missed a peak.
const MISSED_PEAK_MARGIN_PERCENT: u32 = 10;
/// The margin for peaks that have not been seen yet at most doubles the expected peak.
const MAX_TAIL_MARGIN: f64 = 1.0;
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
    };
    if let Some(request) = evidence.newest_successful_request
        && peak <= request
    {
        let for_next_input = whole_mib(request.scaled(forecast.input_excess));
        size.ceiling = Some(for_next_input.max(size.with_base_margin()));
    }
    size
}
