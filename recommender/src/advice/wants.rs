//! What a task should have, before any machine is chosen.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Stated, caveats,
    wanted::{Basis, Wanted},
};
use crate::{
    finding::Finding,
    placement::{Demand, Layout},
    platform::{Change, Form, Request},
    sizing::{Sizing, Target},
};

#[derive(Clone, Copy)]
pub(super) struct Wants {
    pub(super) memory: Wanted<Bytes>,
    pub(super) cpu: Wanted<MilliCpu>,
}

impl Wants {
    /// With remarks on how they came about.
    pub(super) fn resolve(
        request: &Request,
        stated: Stated,
        sizing: &Sizing,
    ) -> Result<(Self, Vec<Finding>), Finding> {
        let rules = &request.rules;
        let mut remarks = Vec::new();
        let insisted = request
            .market()
            .filter(|_| stated.machine)
            .and_then(|market| market.choices.machines.first());
        let is_node = matches!(rules.form, Form::Node { .. });
        let in_steps = |cpu: MilliCpu| {
            MilliCpu(
                cpu.0
                    .next_multiple_of(rules.cpu_step.map_or(1, |step| step.0)),
            )
        };
        let stated_cpu = stated
            .cpu
            .map(in_steps)
            .or(insisted.filter(|_| is_node).map(|machine| machine.cpus));
        remarks.extend(
            stated
                .cpu
                .zip(stated_cpu)
                .filter(|(given, whole)| given != whole)
                .map(|(_, whole)| caveats::cpu_rounded(whole)),
        );

        let measured_cpu = sizing
            .cpu
            .filter(|_| !rules.cpu_is_fixed && stated_cpu.is_none())
            .map(|cpu| cpu.target);
        let attainable_cpu = measured_cpu.map(|target| within_reach(target, request));
        remarks.extend(
            measured_cpu
                .filter(|_| measured_cpu != attainable_cpu)
                .map(|cpu| caveats::cpu_out_of_reach(cpu.ample)),
        );
        let unknown = |what, flag, line| caveats::unknown_request(what, flag).at(line);

        let crowding =
            Crowding::of(request, stated_cpu, sizing).filter(|_| stated.memory.is_none());
        let measured = sizing
            .memory
            .as_ref()
            .map(|memory| crowding.map_or(memory.target, |more| more.raise(memory.target)));
        let mut memory = Wanted::resolve(&request.memory, stated.memory, measured)
            .ok_or_else(|| unknown("memory", "--memory", request.memory.line))?;
        let mut cpu = Wanted::resolve(&request.cpu, stated_cpu, attainable_cpu)
            .ok_or_else(|| unknown("CPU", "--cpus", request.cpu.line))?;
        if let Some(more) = crowding.filter(|_| measured.is_some() || insisted.is_none()) {
            memory.value = if measured.is_none() {
                more.scale(memory.value)
            } else {
                memory.value
            };
            remarks.push(caveats::crowded(more.before, more.after));
        }
        // The user has asked for the machine's size, and only the file's word stands against it.
        if let Some(machine) = insisted.filter(|_| stated.fill || is_node) {
            let room = Demand {
                memory: machine.usable,
                cpu: machine.cpus,
            } - rules.beside;
            (memory, cpu) = (memory.yielding_to(room.memory), cpu.yielding_to(room.cpu));
        }
        remarks.extend(hold_floor(&mut memory, request));
        let inner_is_short = rules
            .inner_limits
            .as_ref()
            .is_some_and(|limits| *limits.start() < memory.value);
        memory.must_apply |= inner_is_short && memory.basis.decides_the_value();

        // A raise that took all of a machine's memory must not read as no advice the next time.
        let current = request.market().and_then(|market| market.current.as_ref());
        let is_filled = memory.basis == Basis::AboveLowerBound
            && current.is_some_and(|now| now.layout.room().memory == memory.value);
        if !memory.basis.decides_the_value()
            && !cpu.basis.decides_the_value()
            && !stated.moves_anyway()
            && !is_filled
        {
            return Err(caveats::nothing_finished());
        }
        Ok((Self { memory, cpu }, remarks))
    }

    pub(super) fn demand(self) -> Demand {
        Demand {
            memory: self.memory.value,
            cpu: self.cpu.value,
        }
    }

    pub(super) fn change(self, request: Demand, layout: Option<Layout>) -> Change {
        let (memory_is_known, cpu_is_stated) = (
            self.memory.basis.is_whole_need(),
            self.cpu.basis == Basis::Stated,
        );
        Change {
            layout,
            memory_is_known,
            cpu_is_stated,
            ..Change::none(request)
        }
    }

    pub(super) fn must_apply(self) -> bool {
        self.memory.must_apply || self.cpu.must_apply
    }
}

/// Too few CPUs only slow a task, so a wish for more than there are must not cost it its memory.
fn within_reach(target: Target<MilliCpu>, request: &Request) -> Target<MilliCpu> {
    let Some(choices) = request.market().map(|market| &market.choices) else {
        return target;
    };
    let machines = choices
        .machines
        .iter()
        .chain(choices.pool.iter().flat_map(|pool| pool.machines()));
    let most = machines
        .map(|machine| machine.cpus - request.rules.beside.cpu)
        .max()
        .unwrap_or(target.ample)
        .max(MilliCpu::cpus(1));
    Target {
        least: target.least.min(most),
        ample: target.ample.min(most),
        ..target
    }
}

/// A heap or a buffer can fill up to its setting, whatever the runs so far have used.
fn hold_floor(memory: &mut Wanted<Bytes>, request: &Request) -> Option<Finding> {
    let (floor, now) = (request.rules.memory_floor.as_ref()?, request.memory.get());
    let current = request.market().and_then(|market| market.current.as_ref());
    let room = current
        .filter(|_| !request.rules.memory_is_limit)
        .map(|now| now.layout.room().memory);
    let limit = request
        .rules
        .inner_limits
        .as_ref()
        .map(|limits| *limits.end());
    // The job has never had more than this, so its settings cannot count on more.
    let allowed = limit
        .into_iter()
        .chain(now.max(room))
        .min()
        .or(floor.size.map(|_| floor.needed()))?;
    let least = floor.needed().min(allowed);
    let size = floor
        .size
        .map_or("an unknown amount".into(), |size| size.to_string());
    let counts_on = format!("the job's settings ({}) count on {size}", floor.settings);
    let finding =
        if memory.value >= least || !matches!(memory.basis, Basis::Measured | Basis::Stated) {
            return None;
        } else if memory.basis == Basis::Measured {
            memory.value = least;
            Finding::note(
                "memory-floor",
                format!("{counts_on}, so a task keeps the use of {least}; --memory overrides that"),
            )
        } else {
            Finding::warning(
                "memory-floor",
                format!("{counts_on}, which {} may not hold", memory.value),
            )
            .fix("lower those settings too")
        };
    Some(finding.at(floor.line))
}

/// A node will run more tasks at once than it did when its memory was measured or chosen.
#[derive(Clone, Copy)]
struct Crowding {
    before: MilliCpu,
    after: MilliCpu,
}

impl Crowding {
    fn of(request: &Request, stated_cpu: Option<MilliCpu>, sizing: &Sizing) -> Option<Self> {
        let Form::Node {
            slots,
            slots_follow_cpus,
        } = request.rules.form
        else {
            return None;
        };
        let slots = MilliCpu::cpus(slots);
        let changed = stated_cpu.filter(|&cpu| Some(cpu) != request.cpu.get());
        let after = changed.map_or(slots, |cpu| {
            if slots_follow_cpus {
                cpu
            } else {
                slots.min(cpu)
            }
        });
        let before = if sizing.memory.is_some() {
            sizing.circumstances.cpus.unwrap_or(slots)
        } else {
            slots
        };
        (after > before).then_some(Self { before, after })
    }

    fn scale(self, memory: Bytes) -> Bytes {
        Bytes::mib(
            memory
                .scaled(f64::from(self.after) / f64::from(self.before))
                .whole_mib(),
        )
    }

    fn raise(self, target: Target<Bytes>) -> Target<Bytes> {
        Target {
            least: self.scale(target.least),
            ample: self.scale(target.ample),
            ..target
        }
    }
}
