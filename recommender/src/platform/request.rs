//! What a unit asks for now, in terms that every platform shares.

use std::ops::RangeInclusive;

use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::{Booking, Hosting, Market};
use crate::{finding::Finding, placement::Demand, sizing::Measure};

pub(crate) struct Request {
    pub(crate) unit: String,
    /// Shorter names that `--unit` takes too.
    pub(crate) aliases: Vec<String>,
    /// From `SNUGFIT_WORKLOAD` in the file, or the platform's own stable name.
    pub(crate) workload: Option<String>,
    pub(crate) memory: Setting<Bytes>,
    pub(crate) cpu: Setting<MilliCpu>,
    pub(crate) machine: Setting<String>,
    pub(crate) tasks_per_machine: Setting<u32>,
    pub(crate) hosting: Hosting,
    pub(crate) rules: Rules,
    /// Assumptions made in reading it.
    pub(crate) findings: Vec<Finding>,
}

impl Request {
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.unit == name || self.aliases.iter().any(|alias| alias == name)
    }

    pub(crate) fn demand(&self) -> Option<Demand> {
        Some(Demand {
            memory: self.memory.get()?,
            cpu: self.cpu.get()?,
        })
    }

    pub(crate) fn market(&self) -> Option<&Market> {
        match &self.hosting {
            Hosting::Known(market) => Some(market),
            Hosting::Unknown { .. } | Hosting::Refused(_) | Hosting::Cluster(_) => None,
        }
    }

    pub(crate) fn booking(&self) -> Option<&Booking> {
        if let Hosting::Cluster(booking) = &self.hosting {
            Some(booking)
        } else {
            None
        }
    }

    /// Those that its memory is held to.
    pub(crate) fn measures(&self) -> Vec<Measure> {
        self.booking()
            .map_or(vec![Measure::Need], Booking::measures)
    }

    /// The line of a placeholder where the memory or the CPUs would be written.
    pub(crate) fn placeholder_line(&self) -> Option<usize> {
        self.memory
            .placeholder_line()
            .or(self.cpu.placeholder_line())
    }
}

/// How the platform and the job limit what the request may become.
#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) form: Form,
    /// In the whole job.
    pub(crate) tasks: Option<u32>,
    /// For one task.
    pub(crate) time_limit: Option<Millis>,
    /// The tasks' CPUs are part of the job's shape, so history does not change them.
    pub(crate) cpu_is_fixed: bool,
    /// CPUs come in multiples of this.
    pub(crate) cpu_step: Option<MilliCpu>,
    /// A task is killed at its request, so it cannot be living on more.
    pub(crate) memory_is_limit: bool,
    pub(crate) memory_floor: Option<Floor>,
    /// From the lowest to the highest limit inside the job that has to move with the request.
    pub(crate) inner_limits: Option<RangeInclusive<Bytes>>,
    /// What the task's other containers take of the same machine.
    pub(crate) beside: Demand,
    /// A submission can replace these numbers.
    pub(crate) may_be_overridden: bool,
    /// A given file that does.
    pub(crate) overridden_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// A part of a machine.
    #[default]
    Share,
    /// Exactly one of the sizes on offer.
    WholeSize,
    /// The machine itself, which runs one task for each of its `slots`.
    Node { slots: u32, slots_follow_cpus: bool },
}

/// Settings in the job that count on this much memory, whatever has been used so far.
#[derive(Clone, Debug)]
pub(crate) struct Floor {
    /// `None` if a variable hides it.
    pub(crate) size: Option<Bytes>,
    pub(crate) settings: String,
    pub(crate) line: usize,
}

impl Floor {
    /// With what a program needs beyond the heaps and buffers that its settings name.
    pub(crate) fn needed(&self) -> Bytes {
        let with_margin =
            |size: Bytes| Bytes::mib((size.scaled(1.1) + Bytes::mib(256)).whole_mib());
        self.size.map_or(Bytes(u64::MAX), with_margin)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Setting<T> {
    pub(crate) value: Value<T>,
    /// Of the value, or of the nearest thing around it.
    pub(crate) line: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value<T> {
    Written(T),
    /// Decided elsewhere, such as by the platform's default.
    Default(T),
    Unset,
    /// Some other tool fills it in.
    Placeholder,
}

impl<T: Clone> Setting<T> {
    pub(super) fn unset(line: usize) -> Self {
        Self {
            value: Value::Unset,
            line,
        }
    }

    /// The value in force.
    pub(crate) fn get(&self) -> Option<T> {
        match &self.value {
            Value::Written(value) | Value::Default(value) => Some(value.clone()),
            Value::Unset | Value::Placeholder => None,
        }
    }

    pub(crate) fn written(&self) -> Option<T> {
        self.get()
            .filter(|_| matches!(self.value, Value::Written(_)))
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        matches!(self.value, Value::Placeholder)
    }

    pub(super) fn placeholder_line(&self) -> Option<usize> {
        self.is_placeholder().then_some(self.line)
    }

    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Setting<U> {
        let value = match self.value {
            Value::Written(value) => Value::Written(convert(value)),
            Value::Default(value) => Value::Default(convert(value)),
            Value::Unset => Value::Unset,
            Value::Placeholder => Value::Placeholder,
        };
        Setting {
            value,
            line: self.line,
        }
    }

    pub(super) fn or_default(self, default: impl Into<Option<T>>) -> Self {
        match (&self.value, default.into()) {
            (Value::Unset, Some(default)) => Self {
                value: Value::Default(default),
                ..self
            },
            _ => self,
        }
    }
}
