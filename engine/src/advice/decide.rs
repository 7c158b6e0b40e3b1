//! The rule for raising or lowering a request. Every command that sizes anything goes through it.

use crate::{
    resource::{Quantity, Value},
    sizing::Estimate,
};

/// A saving of less than this share is not worth an edit of the user's file.
pub const WORTHWHILE_SAVING: f64 = 0.05;

/// What a task requests of one resource now.
#[derive(Clone, Copy, Debug)]
pub struct ResourceRequest {
    pub value: Value<Quantity>,
    /// An amount that the job's own settings count on. An estimate does not go below it.
    pub floor: Option<Quantity>,
}

impl ResourceRequest {
    /// Describes a request that is known only as an amount, such as the one that a past run had.
    pub fn from_amount(amount: Option<impl Into<Quantity>>) -> Self {
        Self {
            value: amount.map_or(Value::Unset, |amount| Value::Written(amount.into())),
            floor: None,
        }
    }

    /// Adds the floor of a setting inside the job, such as a heap size.
    ///
    /// The setting calls for `needed`, and the job can use at most `available` now. The job has
    /// never had more than that, so the floor is the smaller of the two. Either may be unknown.
    #[must_use]
    pub fn with_floor<Q: Into<Quantity>>(self, needed: Option<Q>, available: Option<Q>) -> Self {
        let known = needed.into_iter().chain(available);
        Self {
            floor: known.map(Into::into).min(),
            ..self
        }
    }
}

/// What a decision rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The user has stated the value.
    Stated,
    /// Runs that finished show that the value is enough.
    Measured,
    /// The runs show only that a task needs at least this value.
    LowerBound,
    /// The runs show only a lower bound, and the request is above it already.
    AboveLowerBound,
    /// There is no evidence, so the value that the file states stays.
    File,
    /// There is no evidence and the file states no value, so the platform's default stays.
    PlatformDefault,
}

impl Basis {
    /// Returns whether the value is known to be all that a task needs.
    pub fn shows_whole_need(self) -> bool {
        matches!(self, Self::Stated | Self::Measured)
    }

    /// Returns whether the value comes from the user or from the runs, and not from the old
    /// request.
    pub fn sets_the_value(self) -> bool {
        self.shows_whole_need() || self == Self::LowerBound
    }

    /// Returns whether nothing but the old request speaks for the value.
    pub fn lacks_evidence(self) -> bool {
        matches!(self, Self::File | Self::PlatformDefault)
    }
}

/// The new value of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub value: Quantity,
    pub basis: Basis,
    /// Whether the value has to be written even if it saves nothing. This holds for a raise, for a
    /// stated value that differs from the request, and for a request that had no value.
    pub must_apply: bool,
    /// Whether the estimate was below the request's floor, so that the floor became the value.
    pub is_held_by_floor: bool,
}

/// Decides what a task should request of one resource.
///
/// - A value that the user states `by_hand` is taken as it is.
/// - An estimate that may lower the request replaces it, though not below the floor. A request that
///   already lies between the estimate's minimum and its recommendation stays, and so does a
///   higher one if the user wants it kept.
/// - An estimate that is only a lower bound can raise the request, and never lowers it.
/// - Without an estimate, the request stays.
///
/// Returns `None` if the request is unknown and nothing else gives its value. A lower bound gives
/// none, because a placeholder may stand for far more.
pub fn decide(
    request: ResourceRequest,
    by_hand: Option<Quantity>,
    estimate: Option<Estimate>,
) -> Option<Decision> {
    let current = request.value.get();
    if let Some(value) = by_hand {
        return Some(Decision {
            value,
            basis: Basis::Stated,
            must_apply: current != Some(value),
            is_held_by_floor: false,
        });
    }

    // Whatever stands in for a missing request may be larger than any estimate.
    let estimate = estimate.filter(|it| current.is_some() || !it.keeps_higher_request);
    let (value, basis) = match estimate {
        Some(estimate) if estimate.may_lower() => {
            let enough = estimate.minimum..=estimate.recommended;
            match current {
                Some(current) if enough.contains(&current) => (current, Basis::Measured),
                Some(current) if estimate.keeps_higher_request && current > estimate.minimum => {
                    (current, Basis::Measured)
                }
                _ => (estimate.recommended, Basis::Measured),
            }
        }
        Some(estimate) => {
            let current = current?;
            // A request that an earlier call raised to the lower bound still rests on that bound.
            if current < estimate.minimum || current == estimate.recommended {
                (estimate.recommended, Basis::LowerBound)
            } else {
                (current, Basis::AboveLowerBound)
            }
        }
        None => match request.value {
            Value::Written(current) => (current, Basis::File),
            Value::Default(current) => (current, Basis::PlatformDefault),
            Value::Unset | Value::Placeholder => return None,
        },
    };

    let mut decision = Decision {
        value,
        basis,
        must_apply: current.is_none_or(|current| value > current),
        is_held_by_floor: false,
    };
    if let Some(floor) = request.floor
        && basis == Basis::Measured
        && value < floor
    {
        decision.value = floor;
        decision.is_held_by_floor = true;
    }
    Some(decision)
}

/// Returns whether going from `current` down to `new` saves too little to be worth an edit. It is
/// the test for a request that has no price.
pub(super) fn is_negligible_cut(current: Quantity, new: Quantity) -> bool {
    new < current && new.magnitude() > current.magnitude() * (1.0 - WORTHWHILE_SAVING)
}
