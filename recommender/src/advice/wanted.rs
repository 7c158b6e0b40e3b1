//! One resource's new value, and what it rests on.

use crate::{platform::Setting, sizing::Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    Stated,
    /// Shown by runs that finished.
    Measured,
    /// Runs show that the task needs at least this much.
    LowerBound,
    /// Runs show a minimum, and the file asks for more already.
    AboveLowerBound,
    /// Only the file speaks.
    File,
    /// Not even the file does.
    PlatformDefault,
}

impl Basis {
    pub(super) fn is_whole_need(self) -> bool {
        matches!(self, Self::Stated | Self::Measured)
    }

    pub(super) fn decides_the_value(self) -> bool {
        self.is_whole_need() || self == Self::LowerBound
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted<T> {
    pub(super) value: T,
    /// A raise or a stated value, which is written whether or not it saves anything.
    pub(super) must_apply: bool,
    pub(super) basis: Basis,
}

impl<T: Copy + Ord> Wanted<T> {
    /// No more than `most`, unless something shows that the task needs it.
    pub(super) fn yielding_to(self, most: T) -> Self {
        let is_hearsay = matches!(self.basis, Basis::File | Basis::PlatformDefault);
        if is_hearsay {
            Self {
                value: self.value.min(most),
                ..self
            }
        } else {
            self
        }
    }

    /// `None` if the file has a placeholder and nothing else gives a value. A lower bound gives
    /// none, since the placeholder may stand for far more.
    pub(super) fn resolve(
        setting: &Setting<T>,
        stated: Option<T>,
        measured: Option<Target<T>>,
    ) -> Option<Self> {
        let now = setting.get();
        let (value, basis) = match (stated, measured) {
            (Some(value), _) => {
                return Some(Self {
                    value,
                    must_apply: now != Some(value),
                    basis: Basis::Stated,
                });
            }
            (
                None,
                Some(Target {
                    least,
                    ample,
                    may_lower: true,
                }),
            ) => (
                now.filter(|now| (least..=ample).contains(now))
                    .unwrap_or(ample),
                Basis::Measured,
            ),
            (None, Some(Target { least, ample, .. })) if now? < least => (ample, Basis::LowerBound),
            (None, Some(Target { ample, .. })) if now? == ample => (ample, Basis::LowerBound),
            (None, Some(_)) => (now?, Basis::AboveLowerBound),
            (None, None) if setting.written().is_some() => (now?, Basis::File),
            (None, None) => (now?, Basis::PlatformDefault),
        };
        Some(Self {
            value,
            must_apply: now < Some(value),
            basis,
        })
    }
}
