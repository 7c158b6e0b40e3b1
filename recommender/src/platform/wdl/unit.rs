//! This module makes a task a unit, which can be resolved, checked, edited and reviewed.

use std::rc::Rc;

use snugfit_engine::{
    catalog::Tariff,
    finding::{Code, Finding},
    request::{Capacity, Change, Constraints, Disk, EngineCapacity, Request},
    resource::{MemoryFloor, Resource, Resources, Setting},
};
use snugfit_proto::{
    Bytes, MilliCpu,
    workflow_engine::{CromwellJob, WorkflowEngine},
};

use super::{
    amount::{self, Amount, Literal, Place},
    disk,
    lexer::Kind,
    machine,
    syntax::{self, Task},
};
use crate::{
    document::{Content, Document, Edit, Path, Step, lines},
    platform::{
        Call, Context, File, FileId, InstrumentOptions, ResolvedUnit, Rewrite, Unit, UnitInfo,
        gcp_batch, step_code,
    },
    prices::{Cloud, PriceList},
};

/// A number without a unit is in bytes, and nobody means fewer than these.
const LEAST_PLAUSIBLE_MEMORY: Bytes = Bytes::mib(1);
/// A request that is at most this much above the most for its CPUs has just missed that size.
const NEAR_MISS: f64 = 1.1;

pub(super) struct TaskUnit {
    info: UnitInfo,
    file: FileId,
    document: Rc<Document>,
    memory: Amount<Bytes>,
    cpus: Amount<MilliCpu>,
    disk: (Disk, Place),
    memory_floor: Option<MemoryFloor>,
    /// The line and the column of the brace that opens the task's requests.
    section: Option<(usize, usize)>,
    /// The line and the column of the first of those requests.
    first_attribute: Option<(usize, usize)>,
}

impl TaskUnit {
    pub(super) fn new(file: &File, task: &Task<'_>, calls: &[&syntax::Call<'_>]) -> Self {
        let recorded_as = |call: &&syntax::Call<'_>| {
            let full = format!("{}.{}", call.workflow, call.name);
            let mut workloads = vec![full.clone(), CromwellJob::shorten(&full), call.name.into()];
            workloads.dedup();
            Call { workloads }
        };
        let recorded = Vec::from_iter(calls.iter().map(recorded_as));
        // An option such as `-Xmx` may be the default of an input.
        let strings = task.code.iter().filter(|token| token.kind == Kind::Text);
        let texts = task.command.iter().chain(strings);
        let floors = texts.filter_map(|token| step_code::memory_floor(token.text, token.line));
        Self {
            info: UnitInfo {
                name: task.name.into(),
                aliases: calls.iter().map(|call| call.name.into()).collect(),
                workload: Some(
                    recorded
                        .first()
                        .map_or(task.name.into(), |it| it.workloads[0].clone()),
                ),
                calls: Some(recorded),
                ..UnitInfo::default()
            },
            file: file.id,
            document: file.document.clone(),
            memory: amount::memory(task, calls),
            cpus: amount::cpus(task, calls),
            disk: disk::read(task, file.document.text()),
            memory_floor: MemoryFloor::largest(floors),
            section: task.section.map(|brace| (brace.line, brace.column)),
            first_attribute: task
                .attributes
                .first()
                .map(|it| (it.name.line, it.name.column)),
        }
    }

    fn memory_literal(&self) -> Option<&Literal> {
        match &self.memory.place {
            Place::Literal(literal) => Some(literal),
            Place::Missing | Place::Elsewhere(_) => None,
        }
    }

    /// Returns the unit that the memory has to be stated in, if the literal does not hold its own.
    fn fixed_unit(&self) -> Option<Bytes> {
        self.memory_literal()
            .filter(|it| !it.holds_unit)?
            .unit_size(1000)
    }

    /// Returns the edit that sets an attribute. `whole` is its value, and `literal` is the same in
    /// the form of the present literal.
    fn edit(&self, attribute: &str, place: &Place, whole: String, literal: String) -> Rewrite {
        let text = self.document.text();
        let by_hand = |reason: &str| Rewrite {
            edits: vec![(
                self.file,
                Edit::set(
                    &Path::default().then(Step::Key(attribute.into())),
                    None,
                    Content::Text(whole.clone()),
                ),
            )],
            obstacle: Some(
                Finding::new(Code::Placeholder, format!("{reason}, so nothing is edited"))
                    .at(self.memory.setting.line),
            ),
        };
        let edit = match (place, self.section) {
            (Place::Literal(old), _) => {
                Edit::replace_in_line(text, old.line, old.range.clone(), &old.name, literal)
            }
            (Place::Elsewhere(reason), _) => return by_hand(reason),
            (Place::Missing, None) => return by_hand("the task has no runtime section"),
            (Place::Missing, Some((line, column))) => {
                let new = format!("{attribute}: {whole}");
                match self.first_attribute {
                    Some((first_line, indent)) if first_line > line => {
                        let first = lines::numbered(text)
                            .nth(first_line - 1)
                            .unwrap_or_default()
                            .1;
                        Edit::insert_line_after(
                            text,
                            line,
                            attribute,
                            format!("{}{new}", &first[..indent]),
                        )
                    }
                    _ => Edit::replace_in_line(
                        text,
                        line,
                        column + 1..column + 1,
                        attribute,
                        format!(" {new} "),
                    ),
                }
            }
        };
        Rewrite::in_file(self.file, [edit])
    }
}

impl Unit for TaskUnit {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    /// An agent knows a task by its call, so the task needs no name.
    fn instrument(&self, _options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        Default::default()
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let terms = (Tariff::OnDemand, gcp_batch::constants::RESERVE);
        let prices = context.prices(Cloud::Gcp, None, terms, &mut Vec::new());
        let catalog = prices.clone();
        let line = self.memory.setting.line;
        let request = Request {
            platform: WorkflowEngine::Wdl.platform(),
            resources: Resources::default()
                .with_setting(Resource::Memory, self.memory.setting)
                .with_setting(Resource::Cpu, self.cpus.setting),
            machine: Setting::unset(line),
            tasks_per_machine: Setting::unset(line),
            capacity: Capacity::Engine(EngineCapacity {
                memory_step: self.fixed_unit().unwrap_or(Bytes::mib(1)),
                with_system: Rc::new(move |need| machine::with_system(&catalog, need)),
            }),
            constraints: Constraints {
                memory_is_limit: true,
                disk: Some(self.disk.0.clone()),
                memory_floor: self.memory_floor.clone(),
                ..Constraints::default()
            },
            assumptions: Vec::new(),
        };
        Box::new(ResolvedTask {
            task: self,
            request,
            prices,
        })
    }
}

struct ResolvedTask<'a> {
    task: &'a TaskUnit,
    request: Request,
    prices: Rc<PriceList>,
}

impl ResolvedTask<'_> {
    /// Describes the machine that Cromwell makes of a request, whose memory is as Cromwell reads
    /// it.
    fn machine_note(&self, memory: Bytes, cpus: MilliCpu) -> Finding {
        let (vcpus, mib) = machine::shape(memory, cpus);
        let name = format!("custom-{vcpus}-{mib}");
        let mut message = format!("on GCP, Cromwell makes the request a whole machine, {name}");
        if let Some(machine) = self.prices.find(&name) {
            message += &format!(
                ", of which the task can use {}",
                machine.usable.floored_to_mib()
            );
            if let Some(price) = machine.hourly() {
                message += &format!(" ({price} an hour)");
            }
        }
        Finding::new(Code::PerTaskTotal, message).at(self.task.memory.setting.line)
    }
}

impl ResolvedUnit for ResolvedTask<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let task = self.task;
        let line = task.memory.setting.line;
        let as_cromwell_reads = task.memory_literal().and_then(|literal| literal.size(1024));
        let Some(memory) = as_cromwell_reads.or(task.memory.setting.get()) else {
            return Vec::new();
        };
        if memory < LEAST_PLAUSIBLE_MEMORY {
            let message = format!(
                "a memory with no unit is in bytes, and this is {}",
                memory.0
            );
            let mistake = Finding::new(Code::UnitMistake, message);
            return vec![mistake.at(line).fix("write a unit, as in \"4 GiB\"")];
        }
        let Some(cpus) = task.cpus.setting.get() else {
            return Vec::new();
        };
        let mut note = self.machine_note(memory, cpus);
        let mut fix = "allow for the system's share of the memory";
        if let Some(least) = task.memory.setting.get().filter(|&least| least < memory) {
            note.message += &format!(
                ". miniwdl reads the same request as {}",
                least.floored_to_mib()
            );
            fix = "write GiB or MiB, which mean the same to every engine";
        }
        let mut findings = vec![note.fix(fix)];
        let (own_vcpus, _) = machine::shape(Bytes(0), cpus);
        let most = Bytes::mib(own_vcpus * machine::MOST_MIB_PER_VCPU);
        if memory > most && memory <= most.scaled(NEAR_MISS) {
            let (vcpus, _) = machine::shape(memory, cpus);
            let message = format!(
                "on GCP, {memory} is just over the most for {own_vcpus} vCPUs, so Cromwell rents {vcpus}"
            );
            let warning = Finding::new(Code::SpillsToLarger, message).at(line);
            findings.push(warning.fix(format!("if the task needs no more, ask for \"{most}\"")));
        }
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let task = self.task;
        let mut rewrite = Rewrite::default();
        if let Some(memory) = change.resources.memory()
            && Some(memory) != task.memory.setting.get()
        {
            // Binary units mean the same to every engine.
            let size = match memory.whole_mib() {
                mib if mib.is_multiple_of(1024) => format!("{} GiB", mib / 1024),
                mib => format!("{mib} MiB"),
            };
            let in_fixed_unit = task
                .fixed_unit()
                .map(|unit| memory.0.div_ceil(unit.0).to_string());
            let whole = format!("\"{size}\"");
            rewrite = task.edit(
                "memory",
                &task.memory.place,
                whole,
                in_fixed_unit.unwrap_or(size),
            );
        }
        if let Some(cpus) = change.resources.cpu()
            && Some(cpus) != task.cpus.setting.get()
        {
            let count = cpus.0.div_ceil(1000).to_string();
            rewrite = rewrite.and(task.edit("cpu", &task.cpus.place, count.clone(), count));
        }
        rewrite
    }

    fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        let gib = size.gib().ceil();
        self.task.edit(
            "disks",
            &self.task.disk.1,
            format!("\"local-disk {gib} SSD\""),
            gib.to_string(),
        )
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let Some(new) = change
            .allocation()
            .filter(|&new| Some(new) != self.request.allocation())
        else {
            return Vec::new();
        };
        let literal = self.task.memory_literal();
        let units = self
            .task
            .fixed_unit()
            .zip(literal.and_then(|it| it.unit_size(1024)));
        let memory = units.map_or(new.memory, |(own, cromwells)| {
            Bytes(new.memory.0.div_ceil(own.0).saturating_mul(cromwells.0))
        });
        let mut note = self.machine_note(memory, new.cpu);
        if let Some(literal) = literal.filter(|literal| literal.is_in_variable) {
            note = note.fix(format!(
                "make sure that no inputs file sets {}",
                literal.name
            ));
        }
        vec![note]
    }
}
