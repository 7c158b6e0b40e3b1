//! The ways to divide runs among those who answer for them, and among periods of time.

use jiff::Timestamp;
use snugfit_proto::{Profile, Scheduler};

/// A property by which the runs of all workloads can be added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breakdown {
    User,
    Account,
    Partition,
}

impl Breakdown {
    pub const ALL: [Self; 3] = [Self::User, Self::Account, Self::Partition];

    pub const fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Account => "account",
            Self::Partition => "partition",
        }
    }

    /// Returns the run's user, account or partition, if it has recorded that.
    pub fn value_of(self, run: &Profile) -> Option<&str> {
        let recorded = match self {
            Self::User => &run.user,
            Self::Account => &run.account,
            Self::Partition => &run.partition,
        };
        match recorded {
            Some(name) => Some(name.as_str()),
            // The scope of a cluster's job is its owner, unless someone has chosen another.
            None if self == Self::User && Scheduler::of(run).is_some() => {
                Some(run.workload.scope.as_str()).filter(|scope| !scope.is_empty())
            }
            None => None,
        }
    }
}

/// The times from `since` up to, and not including, `until`. The default is all time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeSpan {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TimeSpan {
    pub fn is_all_time(self) -> bool {
        self == Self::default()
    }

    pub fn starts_after(self, time: Timestamp) -> bool {
        self.since.is_some_and(|since| time < since)
    }

    pub fn contains(self, time: Timestamp) -> bool {
        // A run without a date is stored as starting at the Unix epoch, and is in no period.
        let is_undated = time == Timestamp::UNIX_EPOCH;
        self.is_all_time()
            || !is_undated
                && !self.starts_after(time)
                && self.until.is_none_or(|until| time < until)
    }
}
