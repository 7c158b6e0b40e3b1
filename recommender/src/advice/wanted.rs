//! One resource's new value, and how sure that is.

use crate::{platform::Setting, sizing::Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Basis {
    /// Stated, or shown by runs that finished.
    Known,
    /// Runs show a minimum and no more.
    LowerBound,
    /// Only the file speaks.
    File,
    /// Not even the file does.
    PlatformDefault,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted<T> {
    pub(super) value: T,
    /// A raise or a stated value, which is written whether or not it saves anything.
    pub(super) must_apply: bool,
    basis: Basis,
}

impl<T: Copy + Ord> Wanted<T> {
    /// `None` if the file has a placeholder and nothing else gives a value.
    pub(super) fn resolve(
        setting: &Setting<T>,
        stated: Option<T>,
        measured: Option<Target<T>>,
    ) -> Option<Self> {
        let now = setting.get();
        let (value, basis) = match (stated, measured) {
            (Some(value), _) => {
                return Some(Self { value, must_apply: now != Some(value), basis: Basis::Known });
            }
            (None, Some(Target { least, ample, may_lower: true })) => {
                (now.filter(|now| (least..=ample).contains(now)).unwrap_or(ample), Basis::Known)
            }
            // A placeholder may stand for far more than a lower bound.
            (None, Some(Target { least, ample, .. })) => {
                (if now? < least { ample } else { now? }, Basis::LowerBound)
            }
            (None, None) if setting.written().is_some() => (now?, Basis::File),
            (None, None) => (now?, Basis::PlatformDefault),
        };
        Some(Self { value, must_apply: now < Some(value), basis })
    }

    pub(super) fn says_anything(self) -> bool {
        self.must_apply || self.basis == Basis::Known
    }

    /// The task may need more than the value.
    pub(super) fn is_unknown(self) -> bool {
        matches!(self.basis, Basis::LowerBound | Basis::PlatformDefault)
    }

    /// Neither stated nor measured.
    pub(super) fn is_untouched(self) -> bool {
        matches!(self.basis, Basis::File | Basis::PlatformDefault)
    }

    pub(super) fn if_it_must(self, setting: &Setting<T>) -> T {
        setting.get().filter(|_| !self.must_apply).unwrap_or(self.value)
    }
}
