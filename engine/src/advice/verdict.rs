//! The result of advising on one request.

use super::{DiskAdvice, TimeAdvice};
use crate::{finding::Finding, placement::Placement, request::Change};

/// What should happen to a request.
#[derive(Debug)]
pub enum Verdict {
    Change(Box<Change>),
    Keep,
    /// No advice can be given. The first finding says why.
    NoAdvice,
}

#[derive(Debug)]
pub struct Advice {
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    /// The next best placements, best first.
    pub alternatives: Vec<Placement>,
    /// The advice on the time limit, which may call for an edit even if the verdict is to keep the
    /// rest.
    pub time: TimeAdvice,
    /// The advice on the disk, of which the same holds.
    pub disk: DiskAdvice,
}

impl Advice {
    pub(super) fn new(verdict: Verdict, findings: Vec<Finding>) -> Self {
        Self {
            verdict,
            findings,
            alternatives: Vec::new(),
            time: TimeAdvice::default(),
            disk: DiskAdvice::default(),
        }
    }

    pub(super) fn declined(reason: Finding) -> Self {
        Self::new(Verdict::NoAdvice, vec![reason])
    }
}
