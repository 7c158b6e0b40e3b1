//! The amounts that a workload's runs call for.

use crate::resource::Quantity;

/// The amounts that the runs call for. This is all that [`decide`](crate::advice::decide) knows of
/// the runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// A request below this amount has to be raised.
    pub minimum: Quantity,
    /// The amount to write when the request changes. It is at least the minimum.
    pub recommended: Quantity,
    /// Why a task may need more than any run has shown. If there is such a reason, the estimate can
    /// raise a request and cannot lower one.
    pub lower_bound_only: Option<LowerBoundReason>,
    /// Whether the user has asked that runs do not lower this resource.
    pub keeps_higher_request: bool,
}

impl Estimate {
    /// Makes an estimate whose minimum is also the recommended amount.
    pub fn exactly(
        amount: impl Into<Quantity>,
        lower_bound_only: Option<LowerBoundReason>,
    ) -> Self {
        let amount = amount.into();
        Self {
            minimum: amount,
            recommended: amount,
            lower_bound_only,
            keeps_higher_request: false,
        }
    }

    pub fn may_lower(&self) -> bool {
        self.lower_bound_only.is_none()
    }

    /// Applies `adjust` to both amounts.
    #[must_use]
    pub fn map(self, adjust: impl Fn(Quantity) -> Quantity) -> Self {
        Self {
            minimum: adjust(self.minimum),
            recommended: adjust(self.recommended),
            ..self
        }
    }
}

/// Why a request may not go down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LowerBoundReason {
    /// No run both succeeded and measured all that its task used.
    NoCompleteRun,
    /// A run that was cut short had already used clearly more than every run that succeeded.
    IncompleteRunUsedMore,
    /// A run was killed or lost, and no later success has got further.
    UnresolvedKill,
    /// A run was ended by its time limit, and no later success has got further.
    UnresolvedTimeout,
    /// A task was killed for memory at a size that is not known, and has not succeeded since.
    KillAtUnknownSize,
    /// The next input is so much larger than those of the runs that they cannot predict its need.
    InputOutOfRange,
    /// A run failed under a limit on address space, where a refused allocation leaves no other
    /// trace.
    FailedUnderLimit,
    /// A run went wrong under a lower limit than any success had, and none has succeeded at that
    /// limit since.
    HarmUnderLowerLimit,
    /// A run thrashed or filled its heap, and no later run has gone well.
    Squeezed,
    /// A run could not get the CPUs that it wanted, because its host was overloaded.
    HostOverloaded,
    /// A run used all that it was allowed, and might have used more.
    ReachedLimit,
}
