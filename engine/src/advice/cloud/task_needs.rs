//! What one task of a cloud job should have, before any machine is chosen.

use snugfit_proto::{Bytes, MilliCpu};

use super::findings;
use crate::{
    advice::{Basis, Decision, Overrides, ResourceRequest, caveats, decide},
    catalog::Machine,
    finding::Finding,
    placement::Placement,
    request::{Change, Form, Request},
    resource::{Allocation, Quantity, Resource, Resources},
    sizing::{Estimate, Sizing},
};

/// The decision for each resource of a task.
pub(super) struct TaskNeeds {
    pub(super) decisions: Resources<Decision>,
    /// The decided memory and CPUs, which a cloud job always has.
    pub(super) allocation: Allocation,
}

impl TaskNeeds {
    /// Decides the memory and the CPUs. Returns the needs with remarks on how they came
    /// about, or the finding that prevents advice.
    pub(super) fn decide(
        request: &Request,
        overrides: &Overrides,
        sizing: &Sizing,
    ) -> Result<(Self, Vec<Finding>), Finding> {
        let mut remarks = Vec::new();
        let named_machine = named_machine(request, overrides);
        let stated_cpus = stated_cpus(request, overrides, named_machine, &mut remarks);
        let by_hand = overrides.resources.with(Resource::Cpu, stated_cpus);

        let mut estimates = Resources::from_fn(|resource| sizing.estimate(resource));
        let cpu_estimate = match stated_cpus {
            Some(_) => None,
            None => usable_cpu_estimate(request, sizing, &mut remarks),
        };
        estimates.set(Resource::Cpu, cpu_estimate);
        let more_slots = if by_hand.contains(Resource::Memory) {
            None
        } else {
            MoreSlots::detect(request, stated_cpus, sizing)
        };
        if let (Some(more_slots), Some(memory)) = (more_slots, estimates.get_mut(Resource::Memory))
        {
            *memory = memory.map(|size| more_slots.scale(size));
        }

        let mut decisions = Resources::default();
        for resource in Allocation::RESOURCES {
            let decision = decide(
                resource_request(request, resource),
                by_hand.get(resource).copied(),
                estimates.get(resource).copied(),
            );
            if decision.is_none() {
                return Err(findings::unknown_request(resource).at(request.setting(resource).line));
            }
            decisions.set(resource, decision);
        }

        if let (Some(more_slots), Some(memory)) = (more_slots, decisions.get_mut(Resource::Memory))
        {
            if estimates.contains(Resource::Memory) {
                remarks.push(more_slots.remark());
            } else if named_machine.is_none() {
                memory.value = more_slots.scale(memory.value);
                remarks.push(more_slots.remark());
            }
        }
        if let Some(machine) = named_machine
            && (overrides.fill || request.constraints.form.is_node())
        {
            shrink_to_machine(&mut decisions, machine, request);
        }
        if let Some(memory) = decisions.get_mut(Resource::Memory) {
            remarks.extend(remark_on_floor(request, *memory));
            memory.must_apply |= exceeds_inner_limit(request, *memory);
        }

        let needs = Self::from_decisions(decisions)
            .ok_or_else(|| findings::unknown_request(Resource::Memory).at(request.memory().line))?;
        let chooses_machine =
            overrides.concern_machine() || overrides.resources.contains(Resource::Gpu);
        if !needs.rests_on_something(request) && !chooses_machine {
            return Err(caveats::only_lower_bounds());
        }
        Ok((needs, remarks))
    }

    fn from_decisions(decisions: Resources<Decision>) -> Option<Self> {
        let allocation = values(&decisions).allocation()?;
        Some(Self {
            decisions,
            allocation,
        })
    }

    pub(super) fn basis(&self, resource: Resource) -> Basis {
        let decision = self.decisions.get(resource);
        decision.map_or(Basis::PlatformDefault, |decision| decision.basis)
    }

    pub(super) fn must_apply(&self) -> bool {
        self.decisions.values().any(|decision| decision.must_apply)
    }

    /// Returns the change that gives each task `allocation` on `placement`.
    pub(super) fn change(&self, allocation: Allocation, placement: Option<Placement>) -> Change {
        Change {
            resources: values(&self.decisions).with_allocation(allocation),
            placement,
            memory_is_known: self.basis(Resource::Memory).shows_whole_need(),
            cpu_is_stated: self.basis(Resource::Cpu) == Basis::Stated,
            ..Change::default()
        }
    }

    /// Returns whether the user or the runs have a say in any of the values.
    fn rests_on_something(&self, request: &Request) -> bool {
        // An earlier raise may have taken all of the machine's memory, which is more than the lower
        // bound. The next call should then keep the request, and not decline to advise.
        let fills_machine = self.basis(Resource::Memory) == Basis::AboveLowerBound
            && request
                .current_placement()
                .is_some_and(|placement| placement.room().memory == self.allocation.memory);
        fills_machine
            || self
                .decisions
                .values()
                .any(|decision| decision.basis.sets_the_value())
    }
}

fn values(decisions: &Resources<Decision>) -> Resources<Quantity> {
    Resources::from_fn(|resource| Some(decisions.get(resource)?.value))
}

/// Returns the machine that the user has named, which is then the only candidate.
fn named_machine<'a>(request: &'a Request, overrides: &Overrides) -> Option<&'a Machine> {
    if !overrides.machine {
        return None;
    }
    request.machine_options()?.candidates.machines.first()
}

/// Returns the CPUs that the user has stated, rounded up to a number that the platform accepts.
/// Naming a node's machine states its CPUs too.
fn stated_cpus(
    request: &Request,
    overrides: &Overrides,
    named_machine: Option<&Machine>,
    remarks: &mut Vec<Finding>,
) -> Option<MilliCpu> {
    let Some(stated) = overrides.resources.cpu() else {
        let machine = named_machine?;
        return request.constraints.form.is_node().then_some(machine.cpus);
    };
    let rounded = match request.constraints.cpu_step {
        Some(step) => MilliCpu(stated.0.next_multiple_of(step.0)),
        None => stated,
    };
    if rounded != stated {
        remarks.push(caveats::cpu_rounded(rounded));
    }
    Some(rounded)
}

/// Returns the CPU estimate, limited to the most that any candidate machine offers. Too few CPUs
/// only slow a task down, so an estimate that no machine can meet must not prevent advice on
/// memory.
fn usable_cpu_estimate(
    request: &Request,
    sizing: &Sizing,
    remarks: &mut Vec<Finding>,
) -> Option<Estimate> {
    if request.constraints.cpu_is_fixed {
        return None;
    }
    let estimate = sizing.estimate(Resource::Cpu)?;
    let Some(most_cpus) = most_cpus_on_offer(request) else {
        return Some(estimate);
    };
    let limited = estimate.map(|cpus| cpus.min(most_cpus.into()));
    if limited != estimate {
        remarks.push(findings::cpu_out_of_reach(estimate.recommended));
    }
    Some(limited)
}

fn most_cpus_on_offer(request: &Request) -> Option<MilliCpu> {
    let candidates = &request.machine_options()?.candidates;
    let machines = candidates.machines.iter().chain(candidates.pool_machines());
    let largest = machines.map(|machine| machine.cpus).max()?;
    Some((largest - request.constraints.sidecars.cpu).max(MilliCpu::cpus(1)))
}

fn resource_request(request: &Request, resource: Resource) -> ResourceRequest {
    let plain = ResourceRequest {
        value: request.setting(resource).value,
        floor: None,
    };
    match &request.constraints.memory_floor {
        Some(floor) if resource == Resource::Memory => {
            plain.with_floor(floor.needed(), memory_available(request))
        }
        _ => plain,
    }
}

/// Returns the most memory that a task can use as the job stands.
fn memory_available(request: &Request) -> Option<Bytes> {
    let constraints = &request.constraints;
    let machine_share = match request.current_placement() {
        Some(placement) if !constraints.memory_is_limit => Some(placement.room().memory),
        _ => None,
    };
    let outer = request
        .memory()
        .get()
        .into_iter()
        .chain(machine_share)
        .max();
    let inner = constraints
        .inner_limits
        .as_ref()
        .map(|limits| *limits.end());
    outer.into_iter().chain(inner).min()
}

/// Says that the job's own settings have held the memory up, or that a stated value is below them.
fn remark_on_floor(request: &Request, memory: Decision) -> Option<Finding> {
    let settings = request.constraints.memory_floor.as_ref()?;
    let floor = resource_request(request, Resource::Memory).floor?;
    if memory.is_held_by_floor {
        Some(findings::held_by_floor(settings, floor))
    } else if memory.basis == Basis::Stated && memory.value < floor {
        Some(findings::stated_below_floor(settings, memory.value))
    } else {
        None
    }
}

/// Returns whether a limit inside the job is below the decided memory, and so has to be raised.
fn exceeds_inner_limit(request: &Request, memory: Decision) -> bool {
    let Some(limits) = &request.constraints.inner_limits else {
        return false;
    };
    memory.basis.sets_the_value() && memory.value > Quantity::from(*limits.start())
}

/// The user has asked for the size of `machine`. A larger value gives way to that if only the old
/// request speaks for it.
fn shrink_to_machine(decisions: &mut Resources<Decision>, machine: &Machine, request: &Request) {
    let whole_machine = Allocation {
        memory: machine.usable,
        cpu: machine.cpus,
    };
    let room = Resources::default().with_allocation(whole_machine - request.constraints.sidecars);
    for (resource, &available) in room.iter() {
        if let Some(decision) = decisions.get_mut(resource)
            && decision.basis.lacks_evidence()
        {
            decision.value = decision.value.min(available);
        }
    }
}

/// A node will run more tasks at once than it did when its memory was measured or chosen, so it
/// needs more memory in proportion.
#[derive(Clone, Copy)]
struct MoreSlots {
    before: MilliCpu,
    after: MilliCpu,
}

impl MoreSlots {
    fn detect(request: &Request, stated_cpus: Option<MilliCpu>, sizing: &Sizing) -> Option<Self> {
        let Form::Node {
            slots,
            slots_follow_cpus,
        } = request.constraints.form
        else {
            return None;
        };
        let slots = MilliCpu::cpus(slots);
        let after = match stated_cpus {
            None => slots,
            Some(cpus) if request.cpu().get() == Some(cpus) => slots,
            Some(cpus) if slots_follow_cpus => cpus,
            Some(cpus) => slots.min(cpus),
        };
        let before = match sizing.conditions.fewest_cpus {
            Some(cpus) if sizing.resources.contains(Resource::Memory) => cpus,
            _ => slots,
        };
        (after > before).then_some(Self { before, after })
    }

    fn scale(self, memory: Quantity) -> Quantity {
        memory.scaled(f64::from(self.after) / f64::from(self.before))
    }

    fn remark(self) -> Finding {
        findings::more_tasks_at_once(self.before, self.after)
    }
}
