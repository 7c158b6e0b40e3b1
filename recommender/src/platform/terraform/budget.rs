//! The limits on an evaluation. A few lines of locals can double a value again and again.

use std::cell::Cell;

use super::value::Value;

/// The number of values that all expressions together may produce.
const MAX_WORK: usize = 20_000_000;
const MAX_VALUE_SIZE: usize = 200_000;
const MAX_VALUE_DEPTH: usize = 48;
/// The number of expressions that may be under evaluation at once, which bounds the stack.
const MAX_NESTING: usize = 100;
/// An evaluation costs as much time as copying this many values.
const WORK_PER_EXPRESSION: usize = 8;

#[derive(Default)]
pub(super) struct Budget {
    work: Cell<usize>,
    nesting: Cell<usize>,
}

impl Budget {
    /// Returns whether any limit was reached, after which no result can be trusted.
    pub(super) fn is_exhausted(&self) -> bool {
        self.work.get() > MAX_WORK
    }

    fn add(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_add(work));
        !self.is_exhausted()
    }

    pub(super) fn allows_text(&self, bytes: usize) -> bool {
        self.add(WORK_PER_EXPRESSION + bytes / 16)
    }

    /// Returns the result of `evaluate`, or an unknown value if that would pass a limit.
    pub(super) fn spend(&self, evaluate: impl FnOnce() -> Value) -> Value {
        let nesting = self.nesting.get();
        if nesting < MAX_NESTING && self.add(WORK_PER_EXPRESSION) {
            self.nesting.set(nesting + 1);
            let value = evaluate();
            self.nesting.set(nesting);
            if value.size() <= MAX_VALUE_SIZE
                && value.depth <= MAX_VALUE_DEPTH
                && self.add(value.size())
            {
                return value;
            }
        }
        self.add(usize::MAX);
        Value::unknown("it is too large to evaluate")
    }
}
