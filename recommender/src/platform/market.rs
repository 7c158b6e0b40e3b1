//! Where a unit runs now, and where it could.

use std::rc::Rc;

use super::{Booking, Change, Families};
use crate::{
    catalog::{Cloud, Machine},
    finding::Finding,
    placement::{Choices, Demand, Layout},
};

pub(crate) enum Hosting {
    Known(Box<Market>),
    /// The machine is decided outside the given files, or is not in the catalog.
    Unknown {
        reason: String,
        line: usize,
    },
    /// The job cannot run where the command line wants it.
    Refused(Finding),
    /// A cluster's scheduler chooses among its own hosts.
    Cluster(Rc<Booking>),
}

impl Hosting {
    pub(super) fn unknown(line: usize, reason: impl Into<String>) -> Self {
        Self::Unknown {
            reason: reason.into(),
            line,
        }
    }

    pub(super) fn refused(machine_type: &str, why: &str) -> Self {
        let message = format!("--machine {machine_type} cannot be used: {why}");
        Self::Refused(Finding::error("machine-refused", message))
    }
}

pub(crate) struct Market {
    pub(crate) cloud: Cloud,
    pub(crate) current: Option<Current>,
    pub(crate) choices: Choices,
    /// The narrowest first.
    pub(crate) wider: Vec<Wider>,
    /// Why the choices are no wider, as the end of a sentence.
    pub(crate) restriction: String,
    /// The pool is a guess, so no saving is sure, and no machine's memory may be taken to the brim.
    pub(crate) is_assumed: bool,
    /// Has the last word on where the job lands, though the user has named a type.
    pub(crate) picker: Option<Choices>,
    /// What the job may be counting on, and a smaller request could lose.
    pub(crate) local_ssd_gib: u64,
    pub(crate) gpu_model: Option<String>,
}

/// Machines that are open only after some step.
pub(crate) struct Wider {
    pub(crate) choices: Choices,
    /// That step, to follow "with".
    pub(crate) step: String,
}

impl Wider {
    /// Nothing, if the user has asked for that already.
    pub(super) fn any_family(
        wished: &Families,
        choices: impl FnOnce(&Families) -> Choices,
    ) -> Option<Self> {
        let step = "--families any".into();
        (!matches!(wished, Families::Any)).then(|| Self {
            choices: choices(&Families::Any),
            step,
        })
    }
}

pub(crate) struct Current {
    pub(crate) layout: Layout,
    /// The most tasks that the platform might put on one machine, if the file leaves that open.
    pub(crate) densest: u32,
    /// False if the platform would refuse the request on this machine.
    pub(crate) is_admitted: bool,
    /// False if the machine is illegal, or the user's wishes rule it out.
    pub(crate) may_stay: bool,
}

impl Current {
    pub(super) fn settled(layout: Layout) -> Self {
        Self {
            densest: layout.tasks_per_machine,
            layout,
            is_admitted: true,
            may_stay: true,
        }
    }
}

impl Market {
    pub(super) fn new(cloud: Cloud, current: Option<Current>, choices: Choices) -> Self {
        let restriction =
            "only types that keep the job's architecture, GPUs and disks count".into();
        Self {
            cloud,
            current,
            choices,
            wider: Vec::new(),
            restriction,
            is_assumed: false,
            picker: None,
            local_ssd_gib: 0,
            gpu_model: None,
        }
    }

    pub(crate) fn machine_now(&self) -> Option<&Machine> {
        self.current.as_ref().map(|current| &current.layout.machine)
    }

    /// What all the tasks that run at once add up to, as the start of a sentence.
    pub(super) fn totals(&self, each: Demand) -> Option<String> {
        let (layout, concurrency) = (&self.current.as_ref()?.layout, self.choices.concurrency);
        let (tasks, machines) = (
            layout.tasks(concurrency).0,
            layout.machines_at_once(concurrency),
        );
        let price = layout
            .machine
            .hourly()
            .map(|price| format!(", {} an hour", price.times(machines.into())));
        Some(format!(
            "the request is per task: {tasks} at once ask for {:.0} GiB. That takes {machines} × {}{}, \
             and quota for {} vCPUs",
            (each.memory * tasks).whole_mib() as f64 / 1024.0,
            layout.machine.name,
            price.unwrap_or_default(),
            u64::from(layout.machine.vcpus()) * u64::from(machines),
        ))
    }

    /// What leaving a machine that the file names changes, besides the price.
    pub(super) fn review_move(&self, change: &Change) -> Option<Finding> {
        let (old, new) = (self.machine_now()?, &change.layout.as_ref()?.machine);
        let (from, to) = (&old.family, &new.family);
        if old.arch != new.arch {
            let message = format!(
                "{to} has another architecture than {from}; the image must be built for it"
            );
            return Some(Finding::warning("architecture-changes", message));
        }
        let message = format!(
            "this moves the job from {from} to {to}; check your quota and any reservation, and code \
             built for one processor. --families {from} stays"
        );
        (from != to).then(|| Finding::note("family-changes", message))
    }
}

impl From<Market> for Hosting {
    fn from(market: Market) -> Self {
        Self::Known(Box::new(market))
    }
}
