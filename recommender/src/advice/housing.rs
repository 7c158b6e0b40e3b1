//! Whether a unit stays on its machine, and where it goes if not.

use snugfit_proto::MilliCpu;

use super::{
    Advice, Decision, PLAUSIBLE_MEMORY, Stated, WORTHWHILE_SAVING, caveats, wanted::Basis,
    wants::Wants,
};
use crate::{
    catalog::{Cloud, Machine},
    finding::Finding,
    placement::{Choices, Demand, Layout},
    platform::{Current, Floor, Form, Market, Request, Rules},
    sizing::Sizing,
};

const ALTERNATIVES: usize = 3;

pub(super) struct Housing<'a> {
    pub(super) request: &'a Request,
    pub(super) market: &'a Market,
    pub(super) wants: Wants,
    pub(super) stated: Stated,
    pub(super) sizing: &'a Sizing,
}

impl Housing<'_> {
    pub(super) fn decide(&self) -> Advice {
        let (market, beside) = (self.market, self.request.rules.beside);
        let demand = self.demand_keeping_room();
        let (load, choices) = (demand + beside, self.as_fast_as_measured(&market.choices));
        let mut ranked = choices.ranked(load, ALTERNATIVES + 2);
        ranked.sort_by_key(|layout| self.loss_on(&layout.machine, &choices).is_some());
        let is_beaten = |here: &Layout, best: &Layout| {
            let loses = |layout: &Layout| self.loss_on(&layout.machine, &choices).is_some();
            if loses(here) == loses(best) {
                self.saves(here, best)
            } else {
                loses(here)
            }
        };
        let unmoved = self
            .unmoved(&choices, load)
            .filter(|here| !ranked.first().is_some_and(|best| is_beaten(here, best)));
        let Some(mut layout) = unmoved.or(ranked.first().cloned()) else {
            return Advice::declined(caveats::nothing_fits(load, market));
        };

        let current = market.current.as_ref();
        let mut findings = caveats::of_room(self.wants.demand(), demand);
        findings.extend(current.and_then(|current| caveats::of_current(self.request, current)));
        let loss = self.loss_on(&layout.machine, &choices);
        let kept = current.filter(|now| {
            let is_as_good = now.layout == layout
                || (choices.pool.is_some()
                    && (loss.is_some() || !self.saves(&now.layout, &layout)));
            !self.wants.must_apply() && !self.stated.fill && is_as_good && self.is_sound(now)
        });
        findings.extend(loss.map(|loss| caveats::weaker(&layout.machine, &loss, kept.is_some())));
        let decision = if let Some(now) = kept {
            layout = now.layout.clone();
            Decision::Keep
        } else {
            let request = self.request_on(&layout, &mut findings);
            let landing = market
                .picker
                .as_ref()
                .and_then(|picker| picker.landing(request + beside));
            if let Some(other) = landing.filter(|other| other.machine.name != layout.machine.name) {
                return Advice::declined(caveats::lands_elsewhere(&layout.machine, &other.machine));
            }
            findings.extend(self.room_lost_unmeasured(&layout, request));
            Decision::Change(self.wants.change(request, Some(layout.clone())))
        };
        findings.extend(self.wider_savings(&layout, load));
        ranked.retain(|other| {
            other.machine.name != layout.machine.name && self.request.rules.form != Form::WholeSize
        });
        ranked.truncate(ALTERNATIVES);
        Advice {
            decision,
            findings,
            alternatives: ranked,
        }
    }

    fn as_fast_as_measured(&self, choices: &Choices) -> Choices {
        let cloud = self.market.cloud;
        let types = self.sizing.circumstances.machine_types.iter();
        let own = types.filter(|name| Cloud::of_type(name) == cloud);
        choices.clone().no_slower_than(
            own.map(|name| cloud.speed_of(cloud.family_of(name)))
                .max()
                .unwrap_or_default(),
        )
    }

    /// A pool picks by the request alone, so a new request can cost a job what it has now.
    fn loss_on(&self, machine: &Machine, choices: &Choices) -> Option<String> {
        let Market {
            local_ssd_gib,
            gpu_model,
            is_assumed,
            ..
        } = self.market;
        let now = self.market.machine_now().filter(|_| !is_assumed)?;
        if gpu_model.is_some() && machine.gpu_type != *gpu_model {
            Some(format!(
                "another GPU than the {} that the job has now",
                gpu_model.as_deref()?
            ))
        } else if machine.local_ssd_gib < *local_ssd_gib {
            Some(format!(
                "{} GiB of local SSD, and the job has {local_ssd_gib} GiB now",
                machine.local_ssd_gib
            ))
        } else {
            let is_slower = machine.speed < now.speed && !choices.is_fast_enough(machine);
            is_slower.then(|| format!("a slower class of processor than {}", now.name))
        }
    }

    /// Where the tasks would run if only their request changed.
    fn unmoved(&self, choices: &Choices, load: Demand) -> Option<Layout> {
        if choices.pool.is_some() {
            return choices.landing(load);
        }
        let Current {
            layout, may_stay, ..
        } = self.market.current.as_ref()?;
        let cpu_rises = self
            .request
            .cpu
            .get()
            .is_some_and(|now| self.wants.cpu.value > now);
        let outruns_shared_core = layout.machine.sustained_cpu().is_some_and(|sustained| {
            cpu_rises
                || self
                    .sizing
                    .cpu
                    .is_some_and(|cpu| cpu.mean * layout.tasks_per_machine > sustained)
        });
        let is_fast_enough =
            self.request.machine.get().is_some() || choices.is_fast_enough(&layout.machine);
        (*may_stay && layout.holds(load) && is_fast_enough && !outruns_shared_core)
            .then(|| layout.clone())
    }

    fn saving(&self, from: &Layout, to: &Layout) -> Option<f64> {
        let cost = |layout: &Layout| layout.extra_cost_per_task(self.market.choices.concurrency);
        Some(cost(from)?.saved_by(cost(to)?)).filter(|&share| share >= WORTHWHILE_SAVING)
    }

    fn saves(&self, from: &Layout, to: &Layout) -> bool {
        self.saving(from, to).is_some()
    }

    /// The platform accepts the file, and the tasks fit however tightly it packs them.
    fn is_sound(&self, current: &Current) -> bool {
        let densest = Layout {
            tasks_per_machine: current.densest,
            ..current.layout.clone()
        };
        current.may_stay
            && current.is_admitted
            && densest.holds(self.wants.demand() + self.request.rules.beside)
    }

    fn request_on(&self, layout: &Layout, findings: &mut Vec<Finding>) -> Demand {
        let (rules, wanted) = (&self.request.rules, self.wants.demand());
        let room = layout.room() - rules.beside;
        if rules.form == Form::WholeSize {
            return room;
        } else if self.stated.fill {
            // More CPUs would change the ranks of an MPI job, or the tasks that a node runs at once.
            let step = rules.cpu_step.map_or(1, |step| step.0);
            let is_counted =
                rules.form != Form::Share || (rules.cpu_is_fixed && !rules.memory_is_limit);
            return Demand {
                cpu: if is_counted {
                    wanted.cpu
                } else {
                    MilliCpu(room.cpu.0 / step * step).max(wanted.cpu)
                },
                ..room
            };
        }
        let is_measured = matches!(self.wants.memory.basis, Basis::Measured | Basis::LowerBound);
        let is_alone = rules.form == Form::Share && rules.beside == Demand::default();
        let takes_all_cpus = wanted.cpu * layout.tasks_per_machine == layout.machine.cpus;
        let memory = self.smallest_twin(layout).room().memory;
        if !is_measured
            || !is_alone
            || !takes_all_cpus
            || self.market.is_assumed
            || memory <= wanted.memory
        {
            return wanted;
        }
        findings.push(caveats::leftover(memory - wanted.memory));
        Demand { memory, ..wanted }
    }

    /// A pool's types of one nominal size differ a little, and none should be ruled out by that.
    fn smallest_twin(&self, layout: &Layout) -> Layout {
        let size = |machine: &Machine| (machine.cpus, machine.memory());
        let members = self
            .market
            .choices
            .pool
            .iter()
            .flat_map(|pool| pool.machines());
        let twins = members.filter(|member| {
            size(member) == size(&layout.machine) && member.usable < layout.machine.usable
        });
        Layout {
            machine: twins
                .min_by_key(|twin| twin.usable)
                .unwrap_or(&layout.machine)
                .clone(),
            ..layout.clone()
        }
    }

    /// What a task can use now. Spare CPUs count only on a machine that someone chose.
    fn room(&self) -> Demand {
        let asked = self.request.demand().unwrap_or(self.wants.demand());
        let part = self
            .market
            .current
            .as_ref()
            .map_or(asked, |now| now.layout.room() - self.request.rules.beside);
        Demand {
            memory: if self.request.rules.memory_is_limit {
                asked.memory
            } else {
                part.memory
            },
            cpu: if self.request.machine.get().is_some() {
                part.cpu
            } else {
                asked.cpu
            },
        }
    }

    /// Where a request is not a limit, a task may be living on its whole part of the machine. While
    /// nothing shows what it needs, that part must not shrink, unless the user names the machine.
    fn demand_keeping_room(&self) -> Demand {
        let (Wants { memory, cpu }, room) = (self.wants, self.room());
        let keeps = |basis: Basis| match basis {
            Basis::LowerBound | Basis::AboveLowerBound => true,
            Basis::PlatformDefault => !self.stated.machine,
            Basis::Stated | Basis::Measured | Basis::File => false,
        };
        let is_formality =
            memory.basis == Basis::File && memory.value < PLAUSIBLE_MEMORY && !self.stated.machine;
        // A task may use what its own limits and settings allow, whatever the request says.
        let Rules {
            inner_limits,
            memory_floor,
            ..
        } = &self.request.rules;
        let allowed = inner_limits
            .as_ref()
            .map(|limits| *limits.end())
            .or(memory_floor.as_ref().map(Floor::needed));
        let allowed = allowed
            .filter(|_| memory.basis == Basis::File)
            .unwrap_or_default()
            .min(room.memory);
        Demand {
            memory: memory.value.max(if keeps(memory.basis) || is_formality {
                room.memory
            } else {
                allowed
            }),
            cpu: if keeps(cpu.basis) {
                cpu.value.max(room.cpu)
            } else {
                cpu.value
            },
        }
    }

    fn room_lost_unmeasured(
        &self,
        layout: &Layout,
        request: Demand,
    ) -> impl Iterator<Item = Finding> {
        let (before, part) = (self.room(), layout.room() - self.request.rules.beside);
        let after = if self.request.rules.memory_is_limit {
            Demand {
                memory: request.memory,
                ..part
            }
        } else {
            part
        };
        let is_hearsay = |basis| matches!(basis, Basis::File | Basis::PlatformDefault);
        let memory =
            (is_hearsay(self.wants.memory.basis) && after.memory < before.memory).then(|| {
                caveats::unmeasured("memory-unmeasured", "memory", before.memory, after.memory)
            });
        let cpu = (is_hearsay(self.wants.cpu.basis) && after.cpu < before.cpu)
            .then(|| caveats::unmeasured("cpu-unmeasured", "CPU use", before.cpu, after.cpu));
        memory.into_iter().chain(cpu)
    }

    /// Each further step is shown only if it beats those before it.
    fn wider_savings(&self, chosen: &Layout, load: Demand) -> Vec<Finding> {
        let (mut best, mut findings) = (chosen.clone(), Vec::new());
        for wider in &self.market.wider {
            let cheaper = self
                .as_fast_as_measured(&wider.choices)
                .cheapest(load)
                .filter(|other| self.saves(&best, other));
            if let Some((saving, cheaper)) =
                cheaper.and_then(|cheaper| Some((self.saving(chosen, &cheaper)?, cheaper)))
            {
                findings.push(caveats::cheaper_with(
                    wider,
                    &cheaper,
                    saving,
                    cheaper.machine.speed < chosen.machine.speed,
                ));
                best = cheaper;
            }
        }
        findings
    }
}
