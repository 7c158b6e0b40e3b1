//! This module defines what a scheduler has to tell about a script once the site is known. A site
//! is one cluster, with the settings that its administrator has chosen.

use std::{collections::BTreeMap, rc::Rc};

use snugfit_engine::{
    finding::Finding,
    placement::{RequestField, SchedulerRequest},
    resource::Measure,
};
use snugfit_proto::Bytes;

use super::{
    directives::NewDirective,
    script::Script,
    time_limit::{LongestTime, QueueChoice},
};
use crate::platform::{Context, SiteCommands};

/// The value of `Slots::range_end` for a range such as `4-`, which has no upper end. The engine
/// takes the end of a range as a number, and this one is above any count that it is compared with.
pub(crate) const OPEN_RANGE_END: u32 = u32::MAX;

/// A cluster's settings. One value serves all the scripts that are parsed together. It starts with
/// what the given files say, and asks the scheduler's commands for the rest when that is needed.
pub(crate) trait Site {
    /// Returns the measure of each memory field that [`Self::resolve`] gives, in the same order.
    fn measures(&self, script: &Script, commands: &SiteCommands) -> Vec<Measure>;

    /// Returns whether the peaks in the site's accounting include the page cache.
    fn accounting_includes_cache(&self, _commands: &SiteCommands) -> bool {
        false
    }

    /// Works out what the script requests at this site.
    fn resolve(&self, script: &Script, context: Context<'_>) -> Resolution;
}

/// What a script requests at a site, and where new values are to be written.
pub(crate) struct Resolution {
    pub(crate) request: Rc<SchedulerRequest>,
    /// The target for each of the request's memory fields, in the same order.
    pub(crate) memory_targets: Vec<DirectiveTarget>,
    pub(crate) slots_target: DirectiveTarget,
    /// The hosts on which the job may run. The list is empty if they are not known.
    pub(crate) hosts: Rc<[Host]>,
    pub(crate) longest_time: Option<LongestTime>,
    pub(crate) queue_choices: Vec<QueueChoice>,
    /// The mistakes in the script that only the site's settings show.
    pub(crate) faults: Vec<Finding>,
    /// The scheduler's own check of the request's first memory field.
    pub(crate) check_memory: MemoryCheck,
    /// What had to be assumed in order to understand the script.
    pub(crate) assumptions: Vec<Finding>,
}

type MemoryCheck = Box<dyn Fn(&ReviewedField<'_>) -> Option<Finding>>;

/// A memory field with the numbers that are under review, which are the script's or the advised
/// ones.
pub(crate) struct ReviewedField<'a> {
    pub(crate) request: &'a SchedulerRequest,
    pub(crate) field: &'a RequestField,
    pub(crate) value: Bytes,
    pub(crate) slots: u32,
    /// Whether the review goes with advice. If not, the script is being checked as it stands.
    pub(crate) is_for_advice: bool,
}

/// The option to which a new value is written.
pub(crate) struct DirectiveTarget {
    /// The name under which the script's directives hold the option's value.
    pub(crate) name: String,
    pub(crate) if_missing: NewDirective,
}

/// One of the machines on which a cluster runs jobs.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) cpus: u32,
    pub(crate) memory: Bytes,
    /// The amount of each resource that the administrator lets jobs reserve, where that is known.
    pub(crate) capacities: BTreeMap<String, Bytes>,
}

impl Host {
    /// Returns the most memory that jobs can reserve on this host through `field`.
    pub(super) fn capacity_for(&self, field: &RequestField) -> Bytes {
        let configured = self.capacities.get(&field.name).copied();
        configured.unwrap_or(self.memory)
    }
}
