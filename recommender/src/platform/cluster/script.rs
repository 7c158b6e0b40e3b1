//! A script as a unit.

use std::{collections::BTreeMap, path::Path, rc::Rc};

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    placement::SchedulerRequest,
    request::{Capacity, Change, Constraints, Request},
    resource::{Resource, Resources, Setting, Value},
};
use snugfit_proto::{Bytes, MilliCpu, Scheduler};

use super::{Directives, Host, Written, limits, review::Review, wrap};
use crate::{
    document::{Edit, Problem, lines},
    platform::{
        File, FileId, InstrumentOptions, Rewrite, UnitInfo,
        legacy::{Unit, Units},
    },
};

/// What differs between the schedulers, once a script has been read.
pub(crate) struct Dialect {
    pub(crate) scheduler: Scheduler,
    pub(crate) unit: &'static str,
    pub(crate) occurs_in: fn(&str) -> bool,
    pub(crate) read: fn(&str) -> Directives,
    /// The start of a directive that sets a variable for the job.
    pub(crate) export: &'static str,
    /// Whether a size with no unit is in MiB.
    pub(crate) has_bare_mib: bool,
}

impl Dialect {
    /// Those of `files` that are no script, and so describe the site.
    pub(crate) fn site_texts<'a>(&self, files: &[&'a File]) -> impl Iterator<Item = &'a str> {
        files
            .iter()
            .map(|file| file.document.text())
            .filter(|text| !(self.occurs_in)(text))
    }

    /// One for each script, and none for the other files.
    pub(crate) fn units(
        &'static self,
        files: &[&File],
        read: impl Fn(&File) -> Result<Reading, Problem>,
    ) -> Vec<Result<Units, Problem>> {
        let units = |file: &&File| -> Result<Units, Problem> {
            if !(self.occurs_in)(file.document.text()) {
                return Ok(Vec::new());
            }
            Ok(vec![Box::new(Script::new(file, self, read(file)?))])
        };
        files.iter().map(units).collect()
    }
}

/// Where a value is to be written.
pub(crate) struct Target {
    /// As in [`Directives::values`].
    pub(crate) name: String,
    /// The start of a directive that sets it, or why there can be none.
    pub(crate) new: Result<String, &'static str>,
}

/// What a scheduler's own reader makes of a script.
pub(crate) struct Reading {
    pub(crate) directives: Directives,
    pub(crate) booking: SchedulerRequest,
    /// One for each amount.
    pub(crate) memory: Vec<Target>,
    pub(crate) slots: Target,
    pub(crate) hosts: Rc<[Host]>,
    /// The most memory that the site gives with one slot.
    pub(crate) most_per_slot: Option<Bytes>,
    pub(crate) assumptions: Vec<Finding>,
}

pub(crate) struct Script {
    pub(super) file: FileId,
    pub(super) text: String,
    pub(super) dialect: &'static Dialect,
    pub(super) directives: Directives,
    booking: Rc<SchedulerRequest>,
    memory: Vec<Target>,
    slots: Target,
    hosts: Rc<[Host]>,
    most_per_slot: Option<Bytes>,
    request: Request,
    info: UnitInfo,
}

impl Script {
    pub(crate) const JOB_NAME: &str = "job name";

    fn new(file: &File, dialect: &'static Dialect, reading: Reading) -> Self {
        let Reading {
            directives,
            booking,
            memory,
            slots,
            hosts,
            most_per_slot,
            assumptions,
        } = reading;
        let (booking, line) = (Rc::new(booking), directives.last_in_header.unwrap_or(1));
        let mut findings = assumptions;
        let name = directives
            .get(snugfit_proto::Workload::VARIABLE)
            .or(directives.get(Self::JOB_NAME));
        findings.extend(name.filter(|name| name.literal().is_none()).map(|name| {
            let message = "the job's name is a placeholder, so the file's name stands for it; --workload gives another";
            Finding::new(Code::WorkloadUnnamed, message).at(name.line)
        }));
        // Both schedulers name a job after its file.
        let file_name = Path::new(&file.name)
            .file_name()
            .map(|name| name.to_string_lossy().into());
        let whole = booking
            .fields
            .first()
            .map_or(Setting::unset(line), |amount| {
                let value = match (&amount.value.value, booking.total(amount)) {
                    (Value::Placeholder, _) => Value::Placeholder,
                    (_, whole) => whole.map_or(Value::Unset, Value::Default),
                };
                Setting {
                    value,
                    line: amount.value.line,
                }
            });
        let info = UnitInfo {
            name: dialect.unit.into(),
            aliases: vec![dialect.scheduler.platform().into()],
            workload: name.and_then(Written::literal).or(file_name),
            tasks: limits::array_size(&directives),
            is_on_cluster: true,
            ..UnitInfo::default()
        };
        let request = Request {
            platform: dialect.scheduler.platform(),
            resources: Resources::default()
                .with_setting(Resource::Memory, whole)
                .with_setting(Resource::Cpu, booking.slots.count.map(MilliCpu::cpus)),
            machine: Setting::unset(line),
            tasks_per_machine: Setting::unset(line),
            capacity: Capacity::Cluster(booking.clone()),
            constraints: Constraints {
                time_limit: limits::time_limit(&directives),
                cpu_step: Some(MilliCpu::cpus(1)),
                ..Constraints::default()
            },
            assumptions: findings,
        };
        let text = file.document.text().into();
        Self {
            file: file.id,
            text,
            dialect,
            directives,
            booking,
            memory,
            slots,
            hosts,
            most_per_slot,
            request,
            info,
        }
    }

    /// In the unit that the script has, if that gives a whole number.
    fn size(&self, size: Bytes, old: Option<&Written>) -> String {
        let old = old.map_or("M", |old| &old.text);
        let unit = old.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (mib, is_slurm) = (size.whole_mib(), self.dialect.has_bare_mib);
        let (count, letter) = match unit.starts_with(['g', 'G']) && mib.is_multiple_of(1024) {
            true => (mib / 1024, 'G'),
            false => (mib, 'M'),
        };
        match unit.as_bytes() {
            [] if is_slurm => mib.to_string(),
            [_, b'B'] if is_slurm => format!("{count}{letter}B"),
            [_, b'b'] if is_slurm => format!("{count}{}b", letter.to_ascii_lowercase()),
            _ => format!("{count}{letter}"),
        }
    }

    /// Each new value, with where it goes.
    fn new_values(&self, change: &Change) -> Vec<(&Target, String)> {
        let sizes = self
            .memory
            .iter()
            .zip(&change.field_values)
            .filter_map(|(target, size)| {
                Some((
                    target,
                    self.size((*size)?, self.directives.get(&target.name)),
                ))
            });
        let slots = change
            .slots
            .map(|slots| (&self.slots, (slots / self.booking.slots.step).to_string()));
        slots.into_iter().chain(sizes).collect()
    }

    /// Reads the result as the scheduler would.
    fn changes_only(&self, edits: &[Edit], new: &[(&Target, String)]) -> bool {
        let texts = |directives: &Directives| -> BTreeMap<String, String> {
            directives
                .values
                .iter()
                .map(|(name, value)| (name.clone(), value.text.clone()))
                .collect()
        };
        let mut expected = texts(&self.directives);
        expected.extend(
            new.iter()
                .map(|(target, value)| (target.name.clone(), value.clone())),
        );
        lines::with_edits(&self.text, edits)
            .is_ok_and(|text| texts(&(self.dialect.read)(&text)) == expected)
    }

    fn review_of<'a>(&'a self, change: Option<&'a Change>) -> Review<'a> {
        let (booking, hosts, most_per_slot) = (&*self.booking, &*self.hosts, self.most_per_slot);
        Review {
            scheduler: self.dialect.scheduler,
            booking,
            hosts,
            most_per_slot,
            change,
        }
    }
}

impl Unit for Script {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        [
            self.directives.faults.clone(),
            self.review_of(None).findings(),
        ]
        .concat()
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let refused = |why: &str| Rewrite {
            edits: Vec::new(),
            obstacle: Some(Finding::new(Code::Uneditable, why).at(self.request.memory().line)),
        };
        let (new, mut edits, mut placeholder) = (self.new_values(change), Vec::new(), None);
        for (Target { name, new }, value) in &new {
            let old = self.directives.get(name);
            placeholder =
                placeholder.or(old.filter(|old| old.is_placeholder()).map(|old| old.line));
            edits.push(match (old, new) {
                (Some(old), _) => {
                    Edit::replace_in_line(&self.text, old.line, old.range(), name, value.clone())
                }
                (None, Ok(start)) => {
                    let line = self.directives.last_in_header.unwrap_or(1);
                    Edit::insert_line_after(&self.text, line, name, format!("{start}{value}"))
                }
                (None, Err(why)) => return refused(why),
            });
        }
        if !self.changes_only(&edits, &new) {
            let steps: Vec<_> = edits.iter().map(Edit::to_string).collect();
            return refused(&format!(
                "the edits would not take effect. By hand, {}",
                steps.join(", ")
            ));
        }
        Rewrite::in_file(self.file, edits).blocked_by_placeholder(placeholder)
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let traps =
            self.directives.faults.iter().filter(|fault| {
                [Code::DirectiveIgnored, Code::DirectiveBelow].contains(&fault.code)
            });
        let findings = self.review_of(Some(change)).findings().into_iter();
        // Errors reach the user through `check`.
        findings
            .filter(|found| found.severity != Severity::Error)
            .chain(traps.cloned())
            .collect()
    }

    fn instrument(&self, wish: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        match wrap::edits(self, wish) {
            Ok(edits) => (Rewrite::in_file(self.file, edits), Vec::new()),
            Err(refusal) => (Rewrite::default(), vec![refusal]),
        }
    }
}
