//! How the numbers in a cluster script add up to what its job gets.
//!
//! A slot is the scheduler's unit of CPU. Schedulers often multiply a memory request by the number
//! of slots, so the number in a script is not always the memory that the job gets.

use snugfit_proto::Bytes;

use crate::{
    finding::Finding,
    resource::{Measure, MemoryFloor, Setting},
};

/// What a script requests from a cluster's scheduler.
pub struct SchedulerRequest {
    /// The script's requests for memory. The first one is shown as the job's memory.
    pub fields: Vec<RequestField>,
    pub slots: Slots,
    /// The largest heap that the script's commands allow.
    pub heap: Option<MemoryFloor>,
    /// The largest number of threads that the script's commands set.
    pub threads: Option<Threads>,
    /// Whether the script's commands start as many workers as the job has slots.
    pub workers_follow_slots: bool,
    /// Whether a step of the script may take only some of the slots, and so get only their memory.
    pub has_sized_steps: bool,
    pub wording: &'static dyn SchedulerWording,
}

/// The messages that have to name a scheduler's own options and commands.
pub trait SchedulerWording {
    /// Tells the user how to declare that all of a job's slots are on one host.
    fn one_host_fix(&self) -> &'static str;

    /// Tells the user how to give every step of a script all of the job's memory.
    fn sized_steps_fix(&self) -> &'static str;

    /// Explains that the value of `field` depends on a setting of the site that was not given. The
    /// value is `per_slot` if the site multiplies it by the job's `slots`, and `total` otherwise.
    /// The first finding is the error, and any others are notes that go with it.
    fn unknown_site(
        &self,
        field: &RequestField,
        slots: u32,
        per_slot: Bytes,
        total: Bytes,
    ) -> (Finding, Vec<Finding>);
}

/// One option of a script that requests memory.
pub struct RequestField {
    pub name: String,
    /// The value as it is written, which may be for one slot or one host.
    pub value: Setting<Bytes>,
    pub per: Per,
    pub measure: Measure,
    /// Whether the scheduler sets the memory aside, so that the host has less for other jobs. This
    /// is `None` if the site's settings are not known.
    pub is_reserved: Option<bool>,
}

/// What the value of a [`RequestField`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Job,
    Slot,
    Host {
        hosts: u32,
    },
    /// The job has `in_all` GPUs, of which the host that runs its script is sure to get `on_host`.
    Gpu {
        in_all: u32,
        on_host: u32,
    },
    /// The site's settings decide between the job and a slot, and they were not given.
    Unknown,
}

/// The slots that a script requests.
pub struct Slots {
    /// The fewest slots that the job can be granted.
    pub count: Setting<u32>,
    /// The most slots that the job can be granted, if the script requests a range.
    pub range_end: Option<u32>,
    /// The number of slots has to be a multiple of this.
    pub step: u32,
    pub spread: Spread,
    /// Whether the number of slots is part of the job's shape, as it is with MPI. History does not
    /// change such a number.
    pub are_fixed: bool,
    /// The scheduler's own word for a slot.
    pub noun: &'static str,
}

/// How a job's slots may be spread over hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    OneHost,
    /// The slots may be on any hosts. The host that runs the script may get as few as `at_least`,
    /// however much of the work is done there.
    Anywhere {
        at_least: u32,
    },
    /// The slots may be spread as with `Anywhere`, but the script asks for tasks that each do an
    /// equal part of the work.
    Tasks {
        at_least: u32,
    },
    Unknown,
}

/// A number of threads that a command of the script sets.
#[derive(Clone, Debug)]
pub struct Threads {
    pub count: u32,
    /// The words of the command that set the number.
    pub words: String,
    pub line: usize,
}

impl SchedulerRequest {
    /// Returns the number by which the scheduler multiplies the field's value for a job of `slots`,
    /// or `None` if that is not known.
    pub fn multiplier(&self, field: &RequestField, slots: Option<u32>) -> Option<u32> {
        match field.per {
            Per::Job => Some(1),
            Per::Host { hosts } => Some(hosts),
            Per::Gpu { in_all, .. } => Some(in_all),
            Per::Slot => slots,
            Per::Unknown if slots == Some(1) => Some(1),
            Per::Unknown => None,
        }
    }

    /// Returns the part of the [multiplier](Self::multiplier) that the job is sure to get on the
    /// host that runs its script.
    pub fn multiplier_on_host(&self, field: &RequestField, slots: Option<u32>) -> Option<u32> {
        let multiplier = self.multiplier(field, slots)?;
        match field.per {
            Per::Host { .. } => return Some(1),
            Per::Gpu { on_host, .. } => return Some(on_host),
            Per::Job | Per::Slot | Per::Unknown => {}
        }
        match self.slots.spread {
            Spread::OneHost => Some(multiplier),
            Spread::Anywhere { at_least } | Spread::Tasks { at_least } => {
                Some(multiplier.min(at_least))
            }
            Spread::Unknown if multiplier == 1 => Some(1),
            Spread::Unknown => None,
        }
    }

    /// Returns the memory that the field gives the whole job, as the script stands and with the
    /// fewest slots.
    pub fn total(&self, field: &RequestField) -> Option<Bytes> {
        let multiplier = self.multiplier(field, self.slots.count.get())?;
        Some(field.value.get()? * multiplier)
    }
}

impl RequestField {
    /// Returns the total that this field has to give for the heap to fit, or `None` if a variable
    /// hides the heap's size.
    pub fn needed_for(&self, heap: &MemoryFloor) -> Option<Bytes> {
        /// Java 17 was measured to reserve 2.5 GiB of address space beyond its heap on two cores.
        const ADDRESS_SPACE_BEYOND_HEAP: Bytes = Bytes::mib(3 * 1024);
        if self.measure.is_address_space() {
            Some(Bytes::mib(
                (heap.size? + ADDRESS_SPACE_BEYOND_HEAP).whole_mib(),
            ))
        } else {
            heap.needed()
        }
    }
}
