//! Memory: the highest peak, with headroom that shrinks as evidence grows.

use snugfit_proto::{Bytes, Profile};

use super::{
    Measure, Target,
    measure::{Death, Reading},
};

/// Stays however many runs there are, for drift in inputs and libraries.
const BASE_MARGIN: f64 = 0.10;
/// For one run; it falls with the square root of their number.
const DOUBT_MARGIN: f64 = 0.30;
/// Added when sampling may have missed a peak.
const BLIND_MARGIN: f64 = 0.10;
/// Room for the pages of the program itself, which a small task's margin would not give.
pub(crate) const PAD: Bytes = Bytes::mib(64);
/// A kill says nothing of how much was missing. Doubling finds out in few tries.
const GROWTH_AFTER_KILL: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemorySizing {
    pub(crate) measure: Measure,
    pub(crate) peak: Bytes,
    /// The highest need, whatever the measure.
    pub(crate) need: Bytes,
    /// Those that show all that their task needed.
    pub(crate) whole_runs: usize,
    pub(crate) margin_percent: u32,
    /// Sampling may have missed a higher peak.
    pub(crate) was_blind: bool,
    /// The gap to expect between the highest peak so far and the next record.
    pub(crate) spread: Bytes,
    /// The peak with all its headroom.
    pub(crate) with_headroom: Bytes,
    /// The most memory at which a run was killed, unless a later success has got further.
    pub(crate) killed_at: Option<Bytes>,
    pub(crate) target: Target<Bytes>,
}

impl MemorySizing {
    pub(super) fn from_runs(runs: &[Profile], measure: Measure) -> Option<Self> {
        let need =
            whole_mib(runs.iter().filter_map(|run| run.memory.peak).max().unwrap_or_default());
        let runs = &measure.readings(runs);
        let peaks = runs.iter().filter_map(|run| run.peak);
        let whole_peaks: Vec<Bytes> = runs.iter().filter_map(whole_peak).collect();
        let killed_at = unexplained_kill(runs);
        let peak = whole_mib(peaks.max().or(killed_at)?);

        let count = whole_peaks.len().max(1);
        let highest_whole = whole_peaks.iter().copied().max();
        let range = highest_whole.unwrap_or_default()
            - whole_peaks.iter().copied().min().unwrap_or_default();
        let spread = whole_mib(Bytes(range.0 / count as u64));
        let was_blind = runs.iter().any(|run| run.was_blind);
        let margin = BASE_MARGIN
            + DOUBT_MARGIN / (count as f64).sqrt()
            + if was_blind { BLIND_MARGIN } else { 0.0 };
        let margin_percent = (margin * 100.0).round() as u32;
        let with_headroom = whole_mib(peak + Bytes((peak * margin_percent).0 / 100) + spread + PAD);

        let request = with_headroom.max(killed_at.unwrap_or_default() * GROWTH_AFTER_KILL);
        // A run that was cut short well above every success was a kind that has never finished.
        let successes_cover_all = highest_whole.is_some_and(|whole| {
            peak <= whole_mib(whole.scaled(1.0 + BASE_MARGIN)) + Bytes::mib(2)
        });
        let has_open_kill = unsettled(runs).next().is_some();
        let target = Target {
            least: request,
            ample: request,
            may_lower: successes_cover_all && !has_open_kill,
        };
        Some(Self {
            measure,
            need,
            whole_runs: whole_peaks.len(),
            peak,
            margin_percent,
            was_blind,
            spread,
            with_headroom,
            killed_at,
            target,
        })
    }
}

fn whole_peak(run: &Reading) -> Option<Bytes> {
    run.peak.filter(|_| run.is_whole)
}

/// A later success settles a death only if it got further: it may just have had a smaller input.
fn unsettled(runs: &[Reading]) -> impl Iterator<Item = Death> {
    let mut highest_later_success = None;
    runs.iter().filter_map(move |run| {
        highest_later_success = highest_later_success.max(whole_peak(run));
        let reached = if let Some(Death::OutOfMemory { reached, .. }) = run.death {
            reached
        } else {
            run.peak
        };
        run.death.filter(|_| highest_later_success <= reached)
    })
}

fn unexplained_kill(runs: &[Reading]) -> Option<Bytes> {
    let size = |death| if let Death::OutOfMemory { at, .. } = death { at } else { None };
    unsettled(runs).filter_map(size).max().map(whole_mib)
}

fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.whole_mib())
}
