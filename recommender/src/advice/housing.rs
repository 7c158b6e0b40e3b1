//! Whether a unit stays on its machine, and where it goes if not.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Advice, Decision, WORTHWHILE_SAVING, caveats,
    wanted::{Basis, Wanted},
};
use crate::{
    finding::Finding,
    placement::{Demand, Layout},
    platform::{Change, Current, Market, Request},
};

/// A smaller request was meant in GiB or as a formality, and says nothing of the task.
const PLAUSIBLE_MEMORY: Bytes = Bytes::mib(128);

pub(super) struct Housing<'a> {
    pub(super) request: &'a Request,
    pub(super) market: &'a Market,
    pub(super) memory: Wanted<Bytes>,
    pub(super) cpu: Wanted<MilliCpu>,
    pub(super) mean_cpu: Option<MilliCpu>,
}

impl Housing<'_> {
    pub(super) fn decide(&self) -> Advice {
        let (wanted, demand) = (self.wanted(), self.demand_keeping_room());
        let cheapest = self.market.choices.cheapest(demand);
        let current = self.market.current.as_ref();
        let staying = current.filter(|current| self.may_stay(current, demand, cheapest.as_ref()));
        let Some(layout) = staying.map(|current| current.layout.clone()).or(cheapest) else {
            return Advice::declined(caveats::nothing_fits(demand, self.market));
        };

        let mut findings = caveats::of_room(wanted, demand);
        findings.extend(current.and_then(|current| caveats::of_current(self.request, current)));
        findings.extend(self.room_lost_unmeasured(layout.room()));
        let must_change = self.memory.must_apply || self.cpu.must_apply;
        let decision = if !must_change && staying.is_some_and(|current| is_sound(current, wanted)) {
            Decision::Keep
        } else {
            Decision::Change(Change { request: wanted, layout: Some(layout) })
        };
        Advice { decision, findings }
    }

    fn wanted(&self) -> Demand {
        Demand { memory: self.memory.value, cpu: self.cpu.value }
    }

    /// A task's part of its machine now. Spare CPUs count only on a machine that someone chose.
    fn room(&self) -> Demand {
        let room =
            self.market.current.as_ref().map_or(self.wanted(), |current| current.layout.room());
        if self.request.machine.get().is_some() {
            room
        } else {
            Demand { cpu: self.cpu.value, ..room }
        }
    }

    /// A request is not a limit, so a task may be living on its whole part of the machine. Where
    /// nothing shows what it needs, that part must not shrink.
    fn demand_keeping_room(&self) -> Demand {
        let (Self { memory, cpu, .. }, room) = (self, self.room());
        let is_formality = memory.basis == Basis::File && memory.value < PLAUSIBLE_MEMORY;
        let mut demand = self.wanted();
        if memory.basis.task_may_need_more() || is_formality {
            demand.memory = demand.memory.max(room.memory);
        }
        if cpu.basis.task_may_need_more() {
            demand.cpu = demand.cpu.max(room.cpu);
        }
        demand
    }

    fn may_stay(&self, current: &Current, demand: Demand, cheapest: Option<&Layout>) -> bool {
        let Layout { machine, tasks_per_machine } = &current.layout;
        let cost = |layout: &Layout| layout.cost_per_task(self.market.choices.concurrency);
        let is_beaten = cheapest
            .is_some_and(|best| cost(&current.layout).saved_by(cost(best)) >= WORTHWHILE_SAVING);
        let cpu_rises = self.request.cpu.get().is_some_and(|now| self.cpu.value > now);
        let outruns_shared_core = machine.shared_core.is_some_and(|sustained| {
            cpu_rises || self.mean_cpu.is_some_and(|mean| mean * *tasks_per_machine > sustained)
        });
        current.is_wished && current.layout.holds(demand) && !outruns_shared_core && !is_beaten
    }

    fn room_lost_unmeasured(&self, after: Demand) -> impl Iterator<Item = Finding> {
        let before = self.room();
        let memory =
            (self.memory.basis == Basis::File && after.memory < before.memory).then(|| {
                caveats::unmeasured("memory-unmeasured", "memory", before.memory, after.memory)
            });
        let cpu = (self.cpu.basis == Basis::File && after.cpu < before.cpu)
            .then(|| caveats::unmeasured("cpu-unmeasured", "CPU use", before.cpu, after.cpu));
        memory.into_iter().chain(cpu)
    }
}

/// The platform accepts the file, and the tasks fit however tightly it packs them.
fn is_sound(current: &Current, wanted: Demand) -> bool {
    let densest = Layout { tasks_per_machine: current.densest, ..current.layout.clone() };
    current.is_admitted && densest.holds(wanted)
}
