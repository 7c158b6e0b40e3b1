//! What the user has decided by hand.

use crate::resource::{Quantity, Resources};

/// The values and choices that the user has stated on the command line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// The amounts for one task. Each replaces the estimate, and gets no headroom.
    pub resources: Resources<Quantity>,
    /// Whether the user has named a machine type. The candidates then hold only that type.
    pub machine: bool,
    /// Whether the tasks should get all that the chosen machine offers.
    pub fill: bool,
    /// Whether a pool of machine types should be narrowed to the chosen type.
    pub pin: bool,
}

impl Overrides {
    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && !self.concern_machine()
    }

    /// Returns whether the overrides call for a change even if a task's needs stay as they are.
    pub(super) fn concern_machine(&self) -> bool {
        self.machine || self.fill || self.pin
    }
}
