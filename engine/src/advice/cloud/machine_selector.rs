//! Whether a cloud job stays on its machine, and where it goes if it does not.

use snugfit_proto::{Bytes, MilliCpu};

use super::{findings, task_needs::TaskNeeds};
use crate::{
    advice::{Advice, Basis, Overrides, Verdict, WORTHWHILE_SAVING},
    catalog::Machine,
    finding::{Code, Finding},
    placement::{Candidates, CurrentPlacement, MachineOptions, Placement},
    request::{Form, Request},
    resource::{Allocation, Resource},
    sizing::{GpuExplanation, Sizing},
};

/// A smaller request was meant in GiB or was written as a formality, so it says nothing of the
/// task.
pub(in crate::advice) const LEAST_PLAUSIBLE_REQUEST: Bytes = Bytes::mib(128);
/// Advice lists at most this many machines beside the chosen one.
const ALTERNATIVES: usize = 3;

pub(super) struct MachineSelector<'a> {
    request: &'a Request,
    options: &'a MachineOptions,
    needs: &'a TaskNeeds,
    overrides: &'a Overrides,
    sizing: &'a Sizing,
    /// The job's candidates, less those that are slower than the machines of its runs.
    candidates: Candidates,
}

impl<'a> MachineSelector<'a> {
    pub(super) fn new(
        request: &'a Request,
        options: &'a MachineOptions,
        needs: &'a TaskNeeds,
        overrides: &'a Overrides,
        sizing: &'a Sizing,
    ) -> Self {
        let candidates = as_fast_as_measured(&options.candidates, options, sizing);
        Self {
            request,
            options,
            needs,
            overrides,
            sizing,
            candidates,
        }
    }

    pub(super) fn advise(&self) -> Advice {
        let mut remarks = Vec::new();
        let task = self.task_size(&mut remarks);
        // The load is what one task puts on a machine, together with its sidecars.
        let load = task + self.request.constraints.sidecars;

        // The chosen placement may be among the ranked ones, so a few more are needed than are
        // shown.
        let mut ranked = self.candidates.ranked(load, ALTERNATIVES + 2);
        ranked.sort_by_key(|placement| self.drawback_of(&placement.machine).is_some());
        let Some(best) = self.best_placement(load, ranked.first()) else {
            return Advice::declined(findings::no_machine_fits(load, self.options));
        };
        if let Some(current) = &self.options.current {
            remarks.extend(findings::request_exceeds_machine(self.request, current));
        }

        let drawback = self.drawback_of(&best.machine);
        let (verdict, chosen) = match &self.options.current {
            Some(current) if self.should_keep(current, &best) => {
                if let Some(drawback) = drawback {
                    remarks.push(findings::weaker_machine_avoided(&best.machine, &drawback));
                }
                (Verdict::Keep, current.placement.clone())
            }
            _ => {
                if let Some(drawback) = drawback {
                    remarks.push(findings::weaker_machine(&best.machine, &drawback));
                }
                let new_request = self.request_on(&best, &mut remarks);
                if let Some(refusal) = self.refusal_by_pool(new_request, &best.machine) {
                    return Advice::declined(refusal);
                }
                remarks.extend(self.unmeasured_losses(&best, new_request));
                (
                    Verdict::Change(self.needs.change(new_request, Some(best.clone())).into()),
                    best,
                )
            }
        };
        remarks.extend(self.savings_with_wider_candidates(&chosen, load));

        if self.request.constraints.form == Form::WholeSize {
            ranked.clear();
        }
        ranked.retain(|other| other.machine.name != chosen.machine.name);
        ranked.truncate(ALTERNATIVES);
        Advice {
            verdict,
            findings: remarks,
            alternatives: ranked,
            ..Advice::new(Verdict::Keep, Vec::new())
        }
    }

    /// Returns what each task must have room for.
    ///
    /// Where a request is not a limit, a task may be using its whole part of the machine. That part
    /// must not shrink while nothing shows what the task needs, unless the user names the machine.
    fn task_size(&self, remarks: &mut Vec<Finding>) -> Allocation {
        let (needed, room) = (self.needs.allocation, self.current_room());
        let keeps_room = |resource| match self.needs.basis(resource) {
            Basis::LowerBound | Basis::AboveLowerBound => true,
            Basis::PlatformDefault => !self.overrides.machine,
            Basis::Stated | Basis::Measured | Basis::File => false,
        };
        let is_from_file = self.needs.basis(Resource::Memory) == Basis::File;
        let is_formality =
            is_from_file && needed.memory < LEAST_PLAUSIBLE_REQUEST && !self.overrides.machine;

        let mut task = needed;
        if keeps_room(Resource::Memory) || is_formality {
            task.memory = needed.memory.max(room.memory);
        } else if is_from_file && let Some(allowed) = self.allowed_by_settings(room.memory) {
            task.memory = needed.memory.max(allowed);
        }
        let feeds_gpu = self.sizing.gpu().is_some_and(GpuExplanation::is_busy)
            && self.needs.basis(Resource::Cpu) != Basis::Stated
            && !self.overrides.machine;
        if keeps_room(Resource::Cpu) || feeds_gpu {
            task.cpu = needed.cpu.max(room.cpu);
        }
        if task.memory > needed.memory {
            remarks.push(findings::room_kept(Resource::Memory, task.memory.into()));
        }
        if task.cpu > needed.cpu && !feeds_gpu {
            remarks.push(findings::room_kept(Resource::Cpu, task.cpu.into()));
        }
        task
    }

    /// Returns how much of `room` the job's own limits or settings let a task use, if it has any. A
    /// task may use that much whatever its request says.
    fn allowed_by_settings(&self, room: Bytes) -> Option<Bytes> {
        let constraints = &self.request.constraints;
        let allowed = match (&constraints.inner_limits, &constraints.memory_floor) {
            (Some(limits), _) => *limits.end(),
            (None, Some(floor)) => floor.needed().unwrap_or(room),
            (None, None) => return None,
        };
        Some(allowed.min(room))
    }

    /// Returns what a task can use now. Spare CPUs count only on a machine that the file names.
    fn current_room(&self) -> Allocation {
        let mut room = self.request.allocation().unwrap_or(self.needs.allocation);
        if let Some(placement) = self.options.current_placement() {
            let share = placement.room() - self.request.constraints.sidecars;
            if !self.request.constraints.memory_is_limit {
                room.memory = share.memory;
            }
            if self.request.machine.get().is_some() {
                room.cpu = share.cpu;
            }
        }
        room
    }

    /// Chooses between staying and moving to the best `candidate`. A job moves only to avoid a
    /// drawback, or for a worthwhile saving.
    fn best_placement(&self, load: Allocation, candidate: Option<&Placement>) -> Option<Placement> {
        let Some(staying) = self.placement_without_moving(load) else {
            return candidate.cloned();
        };
        let Some(candidate) = candidate else {
            return Some(staying);
        };
        let has_drawback = |placement: &Placement| self.drawback_of(&placement.machine).is_some();
        let should_move = match (has_drawback(&staying), has_drawback(candidate)) {
            (true, false) => true,
            (false, true) => false,
            _ => self.worthwhile_saving(&staying, candidate).is_some(),
        };
        Some(if should_move {
            candidate.clone()
        } else {
            staying
        })
    }

    /// Returns where the tasks would run if only their request changed, provided that they can.
    fn placement_without_moving(&self, load: Allocation) -> Option<Placement> {
        if self.candidates.pool.is_some() {
            return self.candidates.pool_choice(load);
        }
        let current = self.options.current.as_ref()?;
        let placement = &current.placement;
        let is_named = self.request.machine.get().is_some();
        let is_fast_enough = is_named || self.candidates.is_fast_enough(&placement.machine);
        let can_stay = current.may_stay
            && placement.holds(load)
            && is_fast_enough
            && !self.overloads_shared_core(placement);
        can_stay.then(|| placement.clone())
    }

    /// Returns whether the tasks would use more CPU than a shared-core machine can keep up.
    fn overloads_shared_core(&self, placement: &Placement) -> bool {
        let Some(sustained) = placement.machine.sustained_cpu else {
            return false;
        };
        let cpus_rise = self
            .request
            .cpu()
            .get()
            .is_some_and(|now| self.needs.allocation.cpu > now);
        let measured = self.sizing.cpu();
        cpus_rise || measured.is_some_and(|cpu| cpu.mean * placement.tasks_per_machine > sustained)
    }

    /// Says what the job has now and would lose on `machine`. A pool picks a machine by the request
    /// alone, so a smaller request can land on a weaker one.
    fn drawback_of(&self, machine: &Machine) -> Option<String> {
        if self.options.is_assumed {
            return None;
        }
        let current = self.options.current_machine()?;
        let local_ssd_gib = self.options.local_ssd_gib;
        if let Some(model) = &self.options.gpu_model
            && machine.gpu_type.as_ref() != Some(model)
        {
            Some(format!("another GPU than the {model} that the job has now"))
        } else if machine.local_ssd_gib < local_ssd_gib {
            Some(format!(
                "{} GiB of local SSD, and the job has {local_ssd_gib} GiB now",
                machine.local_ssd_gib
            ))
        } else if machine.speed < current.speed && !self.candidates.is_fast_enough(machine) {
            Some(format!("a slower class of processor than {}", current.name))
        } else {
            None
        }
    }

    /// Returns whether the file should stay as it is, given that `best` is the best placement.
    fn should_keep(&self, current: &CurrentPlacement, best: &Placement) -> bool {
        if self.needs.must_apply() || self.overrides.fill || !self.is_sound(current) {
            return false;
        }
        if current.placement == *best {
            return true;
        }
        // In a pool, a smaller request lands elsewhere by itself, so the cut has to be worth it.
        self.candidates.pool.is_some()
            && (self.drawback_of(&best.machine).is_some()
                || self.worthwhile_saving(&current.placement, best).is_none())
    }

    /// Returns whether the platform accepts the file as it is, and the tasks fit however tightly
    /// the platform packs them.
    fn is_sound(&self, current: &CurrentPlacement) -> bool {
        let densest = Placement {
            tasks_per_machine: current.max_tasks_per_machine,
            ..current.placement.clone()
        };
        let load = self.needs.allocation + self.request.constraints.sidecars;
        current.may_stay && current.is_admitted && densest.holds(load)
    }

    /// Returns the share of the cost that a move saves, if that is enough to be worth an edit.
    fn worthwhile_saving(&self, from: &Placement, to: &Placement) -> Option<f64> {
        let concurrency = self.candidates.concurrency;
        let disk = self.candidates.disk.as_ref();
        let cost = |it: &Placement| {
            Some(it.extra_cost_per_task(concurrency)? + it.disk_cost_per_task(disk, concurrency))
        };
        let saving = cost(from)?.saved_by(cost(to)?);
        (saving >= WORTHWHILE_SAVING).then_some(saving)
    }

    /// Returns the request to write for a task on `placement`. It can be more than the task needs.
    fn request_on(&self, placement: &Placement, remarks: &mut Vec<Finding>) -> Allocation {
        let constraints = &self.request.constraints;
        let needed = self.needs.allocation;
        let room = placement.room() - constraints.sidecars;
        if constraints.form == Form::WholeSize {
            return room;
        }
        if self.overrides.fill {
            return Allocation {
                memory: room.memory,
                cpu: self.cpus_to_fill(room.cpu),
            };
        }

        // If the tasks take all of a machine's CPUs, nothing else can use its leftover memory, so
        // they may as well have it as extra headroom.
        let is_measured = matches!(
            self.needs.basis(Resource::Memory),
            Basis::Measured | Basis::LowerBound
        );
        let has_machine_to_itself = constraints.form == Form::Share
            && constraints.sidecars == Allocation::EMPTY
            && needed.cpu * placement.tasks_per_machine == placement.machine.cpus;
        let memory = self.on_smallest_equivalent(placement).room().memory;
        if is_measured
            && has_machine_to_itself
            && !self.options.is_assumed
            && memory > needed.memory
        {
            remarks.push(findings::leftover_memory(memory - needed.memory));
            return Allocation { memory, ..needed };
        }
        needed
    }

    /// Returns the CPUs that a task gets under `--fill`, where `available` is its part of the
    /// machine.
    fn cpus_to_fill(&self, available: MilliCpu) -> MilliCpu {
        let constraints = &self.request.constraints;
        let needed = self.needs.allocation.cpu;
        // More CPUs would change the ranks of an MPI job, or the tasks that a node runs at once.
        let count_matters = constraints.form != Form::Share
            || (constraints.cpu_is_fixed && !constraints.memory_is_limit);
        if count_matters {
            return needed;
        }
        let step = constraints.cpu_step.map_or(1, |step| step.0);
        MilliCpu(available.0 / step * step).max(needed)
    }

    /// Returns the placement on the pool's type with the least usable memory among those of the
    /// same advertised size. Such types differ a little, and a request should rule none of them
    /// out.
    fn on_smallest_equivalent(&self, placement: &Placement) -> Placement {
        let chosen = &placement.machine;
        let smallest = self
            .candidates
            .pool_machines()
            .filter(|member| member.cpus == chosen.cpus && member.memory() == chosen.memory())
            .filter(|member| member.usable < chosen.usable)
            .min_by_key(|member| member.usable);
        Placement {
            machine: smallest.unwrap_or(chosen).clone(),
            ..placement.clone()
        }
    }

    /// Refuses a request that the job's pool would put on another machine than the `named` one.
    fn refusal_by_pool(&self, request: Allocation, named: &Machine) -> Option<Finding> {
        let pool = self.options.deciding_pool.as_ref()?;
        let picked = pool
            .pool_choice(request + self.request.constraints.sidecars)?
            .machine;
        (picked.name != named.name).then(|| findings::lands_elsewhere(named, &picked))
    }

    /// Warns of each resource that a task gets less of, though its use was neither measured nor
    /// stated.
    fn unmeasured_losses(&self, placement: &Placement, new_request: Allocation) -> Vec<Finding> {
        let before = self.current_room();
        let mut after = placement.room() - self.request.constraints.sidecars;
        if self.request.constraints.memory_is_limit {
            after.memory = new_request.memory;
        }
        let mut warnings = Vec::new();
        if self.needs.basis(Resource::Memory).lacks_evidence() && after.memory < before.memory {
            let (before, after) = (before.memory.into(), after.memory.into());
            warnings.push(findings::unmeasured(
                Code::MemoryUnmeasured,
                "memory",
                before,
                after,
            ));
        }
        if self.needs.basis(Resource::Cpu).lacks_evidence() && after.cpu < before.cpu {
            let (before, after) = (before.cpu.into(), after.cpu.into());
            warnings.push(findings::unmeasured(
                Code::CpuUnmeasured,
                "CPU use",
                before,
                after,
            ));
        }
        warnings
    }

    /// Notes what the user would save by allowing more machines. Each further step is mentioned
    /// only if it also beats the steps before it.
    fn savings_with_wider_candidates(&self, chosen: &Placement, load: Allocation) -> Vec<Finding> {
        let mut best_so_far = chosen.clone();
        let mut notes = Vec::new();
        for wider in &self.options.wider {
            let candidates = as_fast_as_measured(&wider.candidates, self.options, self.sizing);
            if let Some(cheaper) = candidates.cheapest(load)
                && self.worthwhile_saving(&best_so_far, &cheaper).is_some()
                && let Some(saving) = self.worthwhile_saving(chosen, &cheaper)
            {
                notes.push(findings::cheaper_elsewhere(wider, &cheaper, chosen, saving));
                best_so_far = cheaper;
            }
        }
        notes
    }
}

/// Rules out the candidates that are slower than the fastest machine that a run was measured on.
fn as_fast_as_measured(
    candidates: &Candidates,
    options: &MachineOptions,
    sizing: &Sizing,
) -> Candidates {
    let measured_types = sizing.conditions.machine_types.iter();
    match measured_types
        .filter_map(|name| (options.speed_of_type)(name))
        .max()
    {
        Some(speed) => candidates.clone().no_slower_than(speed),
        None => candidates.clone(),
    }
}
