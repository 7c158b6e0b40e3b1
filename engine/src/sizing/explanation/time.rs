//! The figures behind a time limit, and the sentence that shows them.

use snugfit_proto::Millis;

use crate::sizing::{Estimate, LowerBoundReason, time::GROWTH_AFTER_TIMEOUT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeExplanation {
    /// The longest run that was not ended by a time limit.
    pub longest: Millis,
    /// The time that such a run would take with the next input.
    pub expected: Millis,
    /// The share of the expected time that is added to it.
    pub margin: f64,
    /// The longest run that a time limit has ended, unless a later success has taken longer.
    pub timed_out_at: Option<Millis>,
    pub(crate) lower_bound_only: Option<LowerBoundReason>,
    /// The share by which the advised CPUs are predicted to lengthen the slowest task.
    pub slowdown: f64,
}

impl TimeExplanation {
    pub(in crate::sizing) fn describe(&self, estimate: Estimate) -> String {
        let mut slower = String::new();
        if self.slowdown >= 0.005 {
            slower = format!(" + {:.0}% on the advised CPUs", self.slowdown * 100.0);
        }
        let limit = estimate.recommended;
        if let Some(timeout) = self.timed_out_at
            && (limit > self.with_margin().into() || self.longest == Millis(0))
        {
            return format!(
                "timed out at {timeout}{slower}, times {GROWTH_AFTER_TIMEOUT} = {limit}; a limit below {} is raised",
                estimate.minimum
            );
        }
        let mut text = format!("longest {}", self.longest);
        if self.expected > self.longest {
            text += &format!("; at this input {}", self.expected);
        }
        let verb = if estimate.may_lower() {
            "allows a limit of"
        } else {
            "calls for a limit of at least"
        };
        format!(
            "{text}{slower} + {:.0}%, rounded up, {verb} {limit}",
            self.margin * 100.0
        )
    }
}
