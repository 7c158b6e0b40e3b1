//! Memory: the highest peak, with headroom that shrinks as evidence grows.

use snugfit_proto::{Bytes, Method, Outcome, PeakBasis, Profile};

use super::{Target, is_complete};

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
    pub(crate) peak: Bytes,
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
    pub(super) fn from_runs(runs: &[Profile]) -> Option<Self> {
        let peaks = runs.iter().filter_map(|run| run.memory.peak);
        let whole_peaks: Vec<Bytes> = runs.iter().filter_map(whole_peak).collect();
        let killed_at = unexplained_kill(runs);
        let peak = whole_mib(peaks.max().or(killed_at)?);

        let count = whole_peaks.len().max(1);
        let highest_whole = whole_peaks.iter().copied().max();
        let range = highest_whole.unwrap_or_default()
            - whole_peaks.iter().copied().min().unwrap_or_default();
        let spread = whole_mib(Bytes(range.0 / count as u64));
        let was_blind = runs.iter().any(|run| run.memory.peak_may_be_missed);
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
        let has_open_kill = unsettled(runs, may_have_been_killed).next().is_some();
        let target = Target {
            least: request,
            ample: request,
            may_lower: successes_cover_all && !has_open_kill,
        };
        Some(Self { peak, margin_percent, was_blind, spread, with_headroom, killed_at, target })
    }
}

/// The peak of a run that shows all that its task needs.
fn whole_peak(run: &Profile) -> Option<Bytes> {
    let covers_every_process = matches!(
        run.memory.peak_basis,
        PeakBasis::Need | PeakBasis::SummedRss | PeakBasis::WithCache
    );
    run.memory.peak.filter(|_| covers_every_process && is_complete(run))
}

/// A kill from outside the kernel shows only as SIGKILL, and an exhausted machine as silence.
fn may_have_been_killed(run: &Profile) -> bool {
    run.ran_out_of_memory() || run.outcome == Outcome::Lost || run.exit_code == Some(128 + 9)
}

/// A later success settles a death only if it got further: it may just have had a smaller input.
fn unsettled(runs: &[Profile], died: fn(&Profile) -> bool) -> impl Iterator<Item = &Profile> {
    let mut highest_later_success = None;
    runs.iter().filter(move |run| {
        highest_later_success = highest_later_success.max(whole_peak(run));
        died(run) && highest_later_success <= reached(run)
    })
}

/// Sampling may miss the last leap before a kill, which then went as far as the limit.
fn reached(run: &Profile) -> Option<Bytes> {
    let is_doubtful =
        run.memory.peak_may_be_missed || run.method == Method::Proc || run.memory.peak.is_none();
    run.memory.peak.max(granted(run).filter(|_| is_doubtful && run.ran_out_of_memory()))
}

fn unexplained_kill(runs: &[Profile]) -> Option<Bytes> {
    let kills = unsettled(runs, Profile::ran_out_of_memory);
    kills.filter_map(|run| run.memory.peak.max(granted(run))).max().map(whole_mib)
}

fn granted(run: &Profile) -> Option<Bytes> {
    run.allowance.limit_memory.max(run.allowance.requested_memory)
}

fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.whole_mib())
}
