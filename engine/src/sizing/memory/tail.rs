//! The probability that the next task needs more than the highest peak so far.

use serde::{Deserialize, Serialize};
use snugfit_proto::Bytes;

/// Sizes are compared with this much added, so that the noise in a tiny peak counts for little.
const NOISE_FLOOR: Bytes = Bytes::mib(16);
/// This share of the records are surprises, which nothing in the history hints at.
const SURPRISE_SHARE: f64 = 0.048;
/// The scale of those surprises. No other scale is larger.
pub(super) const SURPRISE_SCALE: f64 = 1.0;
/// No search for an excess goes beyond this one, which is a factor of about 20,000.
const MAX_EXCESS: f64 = 10.0;
const BISECTIONS: u32 = 14;

/// Returns a size on the logarithmic scale on which the model works.
pub(crate) fn log_size(size: Bytes) -> f64 {
    ((size + NOISE_FLOOR).0 as f64).ln()
}

/// This is the inverse of [`log_size`].
pub(crate) fn size_from_log(log_size: f64) -> Bytes {
    Bytes(log_size.exp().round() as u64) - NOISE_FLOOR
}

/// The distribution of the *excess*, which is the logarithm of the factor by which a new record
/// beats the old one. It is a mixture of two exponential distributions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tail {
    /// The mean excess of a record that is no surprise.
    pub(crate) scale: f64,
}

impl Tail {
    /// Returns the share of the records that go beyond `excess`.
    pub(crate) fn share_beyond(self, excess: f64) -> f64 {
        let excess = excess.max(0.0);
        (1.0 - SURPRISE_SHARE) * (-excess / self.scale).exp()
            + SURPRISE_SHARE * (-excess / SURPRISE_SCALE).exp()
    }

    fn density(self, excess: f64) -> f64 {
        (1.0 - SURPRISE_SHARE) / self.scale * (-excess / self.scale).exp()
            + SURPRISE_SHARE / SURPRISE_SCALE * (-excess / SURPRISE_SCALE).exp()
    }

    /// Returns the excess that only the given share of the records go beyond.
    pub(crate) fn quantile(self, share: f64) -> f64 {
        least_excess_where(|excess| self.share_beyond(excess) <= share)
    }

    /// Returns an excess a little below [`Self::quantile`], and takes much less time.
    pub(crate) fn rough_quantile(self, share: f64) -> f64 {
        (-self.scale * share.ln()).max(SURPRISE_SCALE * (SURPRISE_SHARE / share).ln())
    }

    /// Returns the excess at which more memory begins to cost more than the failures that it
    /// prevents. `loss` is the expected cost of records if none fitted, as a multiple of the
    /// highest peak's cost.
    pub(crate) fn cheapest_excess(self, loss: f64) -> f64 {
        least_excess_where(|excess| loss * self.density(excess) <= excess.exp())
    }
}

/// Finds by bisection where a condition begins to hold.
fn least_excess_where(holds: impl Fn(f64) -> bool) -> f64 {
    if holds(0.0) {
        return 0.0;
    }
    let (mut too_low, mut enough) = (0.0_f64, MAX_EXCESS);
    for _ in 0..BISECTIONS {
        let middle = too_low.midpoint(enough);
        if holds(middle) {
            enough = middle;
        } else {
            too_low = middle;
        }
    }
    enough
}
