//! How the numbers in a script come to what its job has.

use snugfit_proto::Bytes;

use crate::{
    finding::Finding,
    platform::{Floor, Setting},
    sizing::Measure,
};

pub(crate) struct Booking {
    /// The one that is shown as the job's memory comes first.
    pub(crate) amounts: Vec<Amount>,
    pub(crate) slots: Slots,
    /// What the script's commands count on.
    pub(crate) heap: Option<Floor>,
    pub(crate) threads: Option<Threads>,
    /// Its commands start as many workers as it has slots.
    pub(crate) follows_slots: bool,
    /// A step may take only some of the slots, and so get only their memory.
    pub(crate) has_sized_steps: bool,
}

/// One request for memory, such as `h_vmem` or `--mem`.
pub(crate) struct Amount {
    pub(crate) name: String,
    /// As it is written, so maybe for one slot.
    pub(crate) value: Setting<Bytes>,
    pub(crate) per: Per,
    pub(crate) measure: Measure,
    /// Whether the host has that much less for other jobs. `None` if it is not known.
    pub(crate) is_booked: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Per {
    Job,
    Slot,
    Host {
        hosts: u32,
    },
    /// Only the site's settings tell.
    Unknown,
}

/// Grid Engine's slots, or Slurm's CPUs.
pub(crate) struct Slots {
    /// The fewest that can be granted.
    pub(crate) count: Setting<u32>,
    /// If it is a range.
    pub(crate) most: Option<u32>,
    /// They come in multiples of this.
    pub(crate) step: u32,
    pub(crate) spread: Spread,
    /// Their number is the job's shape, as in MPI, so history does not change it.
    pub(crate) are_fixed: bool,
    pub(crate) noun: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spread {
    OneHost,
    /// The script's own host may get as few as this, whatever it goes on to do there.
    Anywhere {
        at_least: u32,
    },
    /// As `Anywhere`, but the user has asked for tasks that each take an equal part.
    Tasks {
        at_least: u32,
    },
    Unknown,
}

/// A number of threads that a command sets.
#[derive(Clone, Debug)]
pub(crate) struct Threads {
    pub(crate) count: u32,
    pub(crate) words: String,
    pub(crate) line: usize,
}

impl Booking {
    pub(crate) fn measures(&self) -> Vec<Measure> {
        self.amounts.iter().map(|amount| amount.measure).collect()
    }

    /// How many times over a job with `slots` gets the amount.
    pub(crate) fn times(&self, amount: &Amount, slots: Option<u32>) -> Option<u32> {
        match amount.per {
            Per::Job => Some(1),
            Per::Host { hosts } => Some(hosts),
            Per::Slot => slots,
            Per::Unknown => slots.filter(|&slots| slots == 1),
        }
    }

    /// How many of those times it is sure to get on the script's own host.
    pub(crate) fn times_on_host(&self, amount: &Amount, slots: Option<u32>) -> Option<u32> {
        let times = self.times(amount, slots)?;
        match (amount.per, self.slots.spread) {
            (Per::Host { .. }, _) => Some(1),
            (_, Spread::OneHost) => Some(times),
            (_, Spread::Anywhere { at_least } | Spread::Tasks { at_least }) => {
                Some(times.min(at_least))
            }
            (_, Spread::Unknown) => (times == 1).then_some(1),
        }
    }

    /// What the job has in all as the script stands, at the fewest slots.
    pub(crate) fn whole(&self, amount: &Amount) -> Option<Bytes> {
        Some(amount.value.get()? * self.times(amount, self.slots.count.get())?)
    }
}

impl Amount {
    /// What the job has to be given in all, for a heap to fit.
    pub(crate) fn floor_for(&self, heap: &Floor) -> Bytes {
        /// Java 17 reserved 2.5 GiB beyond its heap on two cores.
        const JAVA_RESERVES: Bytes = Bytes::mib(3 * 1024);
        match (self.measure, heap.size) {
            (Measure::AddressSpace { .. }, Some(size)) => {
                Bytes::mib((size + JAVA_RESERVES).whole_mib())
            }
            _ => heap.needed(),
        }
    }

    pub(crate) fn consumable_job_note(&self) -> Finding {
        let message = format!(
            "for the administrator: `consumable JOB` for {} in `qconf -mc` stops the multiplication. It gives up \
             the guard on a job's total, since execd still kills only at slots × the request, so a job can overfill \
             its host; and scripts that ask per slot then fail",
            self.name
        );
        Finding::note("consumable-job", message).fix("nothing, in the script")
    }
}
