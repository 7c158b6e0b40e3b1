//! Where a container lands now, and where it could.

use std::rc::Rc;

use snugfit_engine::{
    catalog::{Arch, Machine, Tariff},
    finding::{Code, Finding},
    placement::{
        Candidates, Concurrency, CurrentPlacement, MachineOptions, Placement, Pool, Strategy,
        WiderCandidates,
    },
    request::Capacity,
    resource::Allocation,
};

use super::{
    MAX_JOBS_PER_INSTANCE,
    environment::{DEFAULT_X86, Environment},
    job::Nodes,
    reservation::{self, Reservation},
};
use crate::{
    platform::{Families, PlacementOptions, context::any_family, ec2::Needs},
    prices::{Cloud, PriceList, ShapeTraits, aws, fargate},
};

pub(super) fn on_fargate(
    load: Option<Allocation>,
    arch: Arch,
    tariff: Tariff,
    options: &PlacementOptions,
) -> Capacity {
    if let Some(name) = &options.machine {
        return Capacity::refused(name, "Fargate has no instance types");
    }
    let sizes = fargate::sizes(arch, tariff);
    let now = sizes.iter().find(|size| {
        load == Some(Allocation {
            memory: size.usable,
            cpu: size.cpus,
        })
    });
    let current = now.map(|size| {
        CurrentPlacement::exact(Placement {
            machine: size.clone(),
            tasks_per_machine: 1,
        })
    });
    let restriction = "Fargate has nothing larger, so run it on EC2".into();
    MachineOptions {
        restriction,
        ..MachineOptions::new(
            current,
            Candidates::among(sizes),
            Cloud::Aws.speed_of_type(),
        )
    }
    .into()
}

/// A task on EC2.
pub(super) struct Search<'a> {
    pub(super) prices: Rc<PriceList>,
    pub(super) environment: Option<&'a Environment>,
    pub(super) reservations: Vec<&'a Reservation>,
    pub(super) options: &'a PlacementOptions,
    /// Of all the task's containers.
    pub(super) load: Option<Allocation>,
    pub(super) gpus: u32,
    pub(super) array_size: Option<u32>,
    pub(super) nodes: Option<&'a Nodes>,
    /// The most that a container of another node range asks for, since all ranges get one type.
    pub(super) other_ranges: Allocation,
    /// The environment is only one of several that the job may run in.
    pub(super) is_ambiguous: bool,
}

impl Search<'_> {
    /// Whether Batch might run the task on `machine`, margin or no margin.
    pub(super) fn admits(&self, machine: &Machine) -> bool {
        machine.gpu_count >= self.gpus
            && self
                .load
                .is_some_and(|load| load.times_within(machine.admitted, machine.cpus) > 0)
    }

    pub(super) fn named_type(&self) -> Option<String> {
        self.nodes?.instance_type.get()
    }

    pub(super) fn capacity(&self) -> Capacity {
        if self.options.pin && self.environment.is_none() {
            let message = "--pin edits a compute environment; give its file too";
            return Capacity::Refused(Finding::new(Code::MachineRefused, message));
        }
        let pool = match self.pool() {
            Ok(pool) => pool,
            Err(unknown) => return unknown,
        };
        let deciding_pool = self.limited(Candidates::among(Vec::new()), Some(pool.clone()));
        let current = self.current(&deciding_pool, &pool);
        let needs = self.needs(current.as_ref().map(|now| &now.placement.machine), &pool);
        let machine_options = match &self.options.machine {
            Some(name) => match self.insisted(name, &needs, pool) {
                Ok(machine_options) => machine_options,
                Err(why) => return Capacity::refused(name, &why),
            },
            None => self.open(&needs, pool),
        };
        let is_assumed = self.environment.is_none()
            && self.named_type().is_none()
            && self.options.machine.is_none();
        MachineOptions {
            current,
            is_assumed,
            local_ssd_gib: needs.local_ssd_gib,
            gpu_model: needs.gpu_model.flatten(),
            ..machine_options
        }
        .into()
    }

    fn pool(&self) -> Result<Pool, Capacity> {
        let closed = |machines: Vec<Machine>| Pool {
            members: machines.into_iter().map(|m| (0, m)).collect(),
            strategy: Strategy::Cheapest,
            is_open: false,
        };
        let mut pool = if let Some((name, nodes)) = self.named_type().zip(self.nodes) {
            let lacks = || Capacity::unknown(nodes.instance_type.line, self.prices.lacks(&name));
            closed(vec![self.prices.find(&name).ok_or_else(lacks)?])
        } else if let Some(environment) = self.environment {
            environment.pool(&self.prices)
        } else {
            let x86 = || {
                self.prices
                    .offered()
                    .filter(|m| m.arch == Arch::X86 && !m.shared_core && !m.is_metal())
            };
            let is_likely = |machine: &&Machine| match &self.options.families {
                Families::Only(names) => names.contains(&machine.family),
                _ if self.gpus > 0 => machine.gpu_count > 0,
                _ => DEFAULT_X86.contains(&machine.family.as_str()),
            };
            let is_enough =
                self.load.is_none() || x86().filter(is_likely).any(|machine| self.admits(machine));
            closed(
                x86()
                    .filter(|machine| {
                        is_likely(machine) || !is_enough && !aws::has_accelerators(&machine.family)
                    })
                    .cloned()
                    .collect(),
            )
        };
        pool.members
            .iter_mut()
            .for_each(|(_, machine)| reservation::apply(&self.reservations, machine));
        pool.members
            .retain(|(_, machine)| self.suits_other_ranges(machine));
        pool.is_open &= !self.is_ambiguous;
        Ok(pool)
    }

    fn suits_other_ranges(&self, machine: &Machine) -> bool {
        self.named_type().is_some()
            || self.other_ranges.times_within(machine.usable, machine.cpus) > 0
    }

    fn current(&self, deciding_pool: &Candidates, pool: &Pool) -> Option<CurrentPlacement> {
        let barely = || {
            Some(Placement {
                machine: pool.pick(|machine| self.admits(machine))?.clone(),
                tasks_per_machine: 1,
            })
        };
        let placement = deciding_pool.pool_choice(self.load?).or_else(barely)?;
        let machine = &placement.machine;
        let is_pinned = self.environment.is_some_and(|found| {
            found.types.as_deref() == Some(std::slice::from_ref(&machine.name))
        });
        let may_stay = match &self.options.machine {
            _ if self.options.pin => {
                is_pinned && self.options.accept(&machine.name, &machine.family)
            }
            Some(name) => *name == machine.name,
            None => true,
        };
        Some(CurrentPlacement {
            may_stay,
            ..CurrentPlacement::exact(placement)
        })
    }

    /// A job can count on local disks only if it cannot land without them.
    fn needs(&self, now: Option<&Machine>, pool: &Pool) -> Needs {
        let listed = self
            .prices
            .known()
            .filter(|machine| self.environment.is_some_and(|found| found.lists(machine)));
        let slowest = pool
            .machines()
            .chain(listed)
            .min_by_key(|machine| (machine.speed, machine.cpus));
        let mut needs = now.or(slowest).map(Needs::of).unwrap_or_default();
        needs
            .own_families
            .extend(pool.machines().map(|machine| machine.family.clone()));
        needs.own_families.dedup();
        let mut possible = pool
            .machines()
            .filter(|machine| now.is_none() || self.admits(machine));
        if !possible.all(|machine| machine.local_ssd_gib > 0)
            || self.environment.is_none() && self.named_type().is_none()
        {
            needs.local_ssd_gib = 0;
        }
        needs.keeps_family &= pool
            .machines()
            .all(|machine| Needs::of(machine).keeps_family);
        if self.gpus > 0 {
            (needs.gpu_count, needs.gpu_model) = (
                self.gpus,
                Some(
                    needs
                        .gpu_model
                        .flatten()
                        .filter(|_| self.environment.is_some()),
                ),
            );
        } else if !pool.machines().all(|machine| machine.gpu_type.is_some()) {
            (needs.gpu_count, needs.gpu_model) = (0, None);
        }
        needs
    }

    fn open(&self, needs: &Needs, pool: Pool) -> MachineOptions {
        let wished = &self.options.families;
        let among = |families: &Families, pool: Option<Pool>| {
            let mut candidates = needs.candidates(&self.prices, families);
            candidates.machines.retain(|machine| {
                self.environment
                    .is_none_or(|found| found.can_launch(machine))
                    && self.suits_other_ranges(machine)
            });
            self.limited(candidates, pool)
        };
        let wider = |candidates, step: &str| {
            Some(WiderCandidates {
                candidates,
                step: step.into(),
            })
        };
        let (candidates, wider) = if self.named_type().is_some() {
            let own = self.limited(Candidates::among(pool.machines().cloned().collect()), None);
            (
                own,
                vec![wider(among(wished, None), "--machine and that type")],
            )
        } else if self.options.pin {
            (
                among(wished, None),
                vec![any_family(wished, |any| among(any, None))],
            )
        } else if self.environment.is_none() {
            (
                among(wished, Some(pool)),
                vec![wider(
                    among(wished, None),
                    "an environment that lands the job there",
                )],
            )
        } else {
            let opened = Pool {
                is_open: true,
                ..pool.clone()
            };
            let steps = vec![
                wider(
                    among(wished, Some(opened.clone())),
                    "that type in the environment's instanceTypes",
                )
                .filter(|_| !pool.is_open),
                any_family(wished, |any| among(any, Some(opened))),
                wider(among(wished, None), "--pin"),
            ];
            (among(wished, Some(pool)), steps)
        };
        let machine_options = MachineOptions {
            wider: wider.into_iter().flatten().collect(),
            ..MachineOptions::new(None, candidates, Cloud::Aws.speed_of_type())
        };
        match self.environment.and_then(|found| found.max_vcpus) {
            Some(most) => MachineOptions {
                restriction: format!(
                    "{}, within a maxvCpus of {most}",
                    machine_options.restriction
                ),
                ..machine_options
            },
            None => machine_options,
        }
    }

    fn insisted(
        &self,
        name: &str,
        needs: &Needs,
        mut pool: Pool,
    ) -> Result<MachineOptions, String> {
        let machine = self
            .prices
            .find(name)
            .ok_or_else(|| self.prices.lacks(name))?;
        let bars = [
            (machine.shared_core, "Batch takes no burstable types"),
            (
                self.environment.is_some() && machine.arch != needs.arch,
                "the environment has another architecture",
            ),
            (
                self.environment
                    .is_some_and(|found| !found.can_launch(&machine)),
                "it has more vCPUs than the environment's maxvCpus",
            ),
            (
                machine.gpu_count < self.gpus,
                "it has fewer GPUs than the job asks for",
            ),
        ];
        if let Some((_, why)) = bars.into_iter().find(|(applies, _)| *applies) {
            return Err(why.into());
        }
        if !pool.machines().any(|member| member.name == name) {
            pool.members.push((usize::MAX, machine.clone()));
        }
        let is_picked =
            self.environment.is_some() && self.named_type().is_none() && !self.options.pin;
        Ok(MachineOptions {
            deciding_pool: is_picked
                .then(|| self.limited(Candidates::among(Vec::new()), Some(pool))),
            restriction: "--machine allows no other".into(),
            ..MachineOptions::new(
                None,
                self.limited(Candidates::among(vec![machine]), None),
                Cloud::Aws.speed_of_type(),
            )
        })
    }

    /// Each node of a multi-node job has an instance to itself.
    fn limited(&self, mut candidates: Candidates, pool: Option<Pool>) -> Candidates {
        candidates
            .machines
            .iter_mut()
            .for_each(|machine| reservation::apply(&self.reservations, machine));
        let (most, tasks) = self.nodes.map_or(
            (MAX_JOBS_PER_INSTANCE, self.array_size.unwrap_or(1)),
            |nodes| (1, nodes.count),
        );
        Candidates {
            tasks_per_machine: 1..=most,
            gpus_per_task: self.gpus,
            concurrency: Concurrency::all_at_once(tasks),
            pool,
            ..candidates
        }
    }
}
