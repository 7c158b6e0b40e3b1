//! Where a container lands now, and where it could.

use std::rc::Rc;

use super::{
    MAX_JOBS_PER_INSTANCE,
    environment::{DEFAULT_X86, Environment},
    job::Nodes,
    reservation::{self, Reservation},
};
use crate::{
    catalog::{Arch, Cloud, Machine, PriceList, Tariff, aws, fargate},
    finding::Finding,
    placement::{Choices, Concurrency, Demand, Layout, Pool, Strategy},
    platform::{Current, Families, Hosting, Market, Wider, Wishes, ec2::Needs},
};

pub(super) fn on_fargate(
    load: Option<Demand>,
    arch: Arch,
    tariff: Tariff,
    wishes: &Wishes,
) -> Hosting {
    if let Some(name) = &wishes.machine {
        return Hosting::refused(name, "Fargate has no instance types");
    }
    let sizes = fargate::sizes(arch, tariff);
    let now = sizes.iter().find(|size| {
        load == Some(Demand {
            memory: size.usable,
            cpu: size.cpus,
        })
    });
    let current = now.map(|size| {
        Current::settled(Layout {
            machine: size.clone(),
            tasks_per_machine: 1,
        })
    });
    let restriction = "Fargate has nothing larger, so run it on EC2".into();
    Market {
        restriction,
        ..Market::new(Cloud::Aws, current, Choices::among(sizes))
    }
    .into()
}

/// A task on EC2.
pub(super) struct Search<'a> {
    pub(super) prices: Rc<PriceList>,
    pub(super) environment: Option<&'a Environment>,
    pub(super) reservations: Vec<&'a Reservation>,
    pub(super) wishes: &'a Wishes,
    /// Of all the task's containers.
    pub(super) load: Option<Demand>,
    pub(super) gpus: u32,
    pub(super) array_size: Option<u32>,
    pub(super) nodes: Option<&'a Nodes>,
    /// The most that a container of another node range asks for, since all ranges get one type.
    pub(super) other_ranges: Demand,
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

    pub(super) fn hosting(&self) -> Hosting {
        if self.wishes.pin && self.environment.is_none() {
            let message = "--pin edits a compute environment; give its file too";
            return Hosting::Refused(Finding::error("machine-refused", message));
        }
        let pool = match self.pool() {
            Ok(pool) => pool,
            Err(unknown) => return unknown,
        };
        let picker = self.limited(Choices::among(Vec::new()), Some(pool.clone()));
        let current = self.current(&picker, &pool);
        let needs = self.needs(current.as_ref().map(|now| &now.layout.machine), &pool);
        let market = match &self.wishes.machine {
            Some(name) => match self.insisted(name, &needs, pool) {
                Ok(market) => market,
                Err(why) => return Hosting::refused(name, &why),
            },
            None => self.open(&needs, pool),
        };
        let is_assumed = self.environment.is_none()
            && self.named_type().is_none()
            && self.wishes.machine.is_none();
        Market {
            current,
            is_assumed,
            local_ssd_gib: needs.local_ssd_gib,
            gpu_model: needs.gpu_model.flatten(),
            ..market
        }
        .into()
    }

    fn pool(&self) -> Result<Pool, Hosting> {
        let closed = |machines: Vec<Machine>| Pool {
            members: machines.into_iter().map(|m| (0, m)).collect(),
            strategy: Strategy::Cheapest,
            is_open: false,
        };
        let mut pool = if let Some((name, nodes)) = self.named_type().zip(self.nodes) {
            let lacks = || Hosting::unknown(nodes.instance_type.line, self.prices.lacks(&name));
            closed(vec![self.prices.find(&name).ok_or_else(lacks)?])
        } else if let Some(environment) = self.environment {
            environment.pool(&self.prices)
        } else {
            let x86 = || {
                self.prices
                    .offered()
                    .filter(|m| m.arch == Arch::X86 && !m.shared_core && !m.is_metal())
            };
            let is_likely = |machine: &&Machine| match &self.wishes.families {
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

    fn current(&self, picker: &Choices, pool: &Pool) -> Option<Current> {
        let barely = || {
            Some(Layout {
                machine: pool.pick(|machine| self.admits(machine))?.clone(),
                tasks_per_machine: 1,
            })
        };
        let layout = picker.landing(self.load?).or_else(barely)?;
        let machine = &layout.machine;
        let is_pinned = self.environment.is_some_and(|found| {
            found.types.as_deref() == Some(std::slice::from_ref(&machine.name))
        });
        let may_stay = match &self.wishes.machine {
            _ if self.wishes.pin => is_pinned && self.wishes.accept(&machine.name, &machine.family),
            Some(name) => *name == machine.name,
            None => true,
        };
        Some(Current {
            may_stay,
            ..Current::settled(layout)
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

    fn open(&self, needs: &Needs, pool: Pool) -> Market {
        let wished = &self.wishes.families;
        let among = |families: &Families, pool: Option<Pool>| {
            let mut choices = needs.choices(&self.prices, families);
            choices.machines.retain(|machine| {
                self.environment
                    .is_none_or(|found| found.can_launch(machine))
                    && self.suits_other_ranges(machine)
            });
            self.limited(choices, pool)
        };
        let wider = |choices, step: &str| {
            Some(Wider {
                choices,
                step: step.into(),
            })
        };
        let (choices, wider) = if self.named_type().is_some() {
            let own = self.limited(Choices::among(pool.machines().cloned().collect()), None);
            (
                own,
                vec![wider(among(wished, None), "--machine and that type")],
            )
        } else if self.wishes.pin {
            (
                among(wished, None),
                vec![Wider::any_family(wished, |any| among(any, None))],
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
                Wider::any_family(wished, |any| among(any, Some(opened))),
                wider(among(wished, None), "--pin"),
            ];
            (among(wished, Some(pool)), steps)
        };
        let market = Market {
            wider: wider.into_iter().flatten().collect(),
            ..Market::new(Cloud::Aws, None, choices)
        };
        match self.environment.and_then(|found| found.max_vcpus) {
            Some(most) => Market {
                restriction: format!("{}, within a maxvCpus of {most}", market.restriction),
                ..market
            },
            None => market,
        }
    }

    fn insisted(&self, name: &str, needs: &Needs, mut pool: Pool) -> Result<Market, String> {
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
            self.environment.is_some() && self.named_type().is_none() && !self.wishes.pin;
        Ok(Market {
            picker: is_picked.then(|| self.limited(Choices::among(Vec::new()), Some(pool))),
            restriction: "--machine allows no other".into(),
            ..Market::new(
                Cloud::Aws,
                None,
                self.limited(Choices::among(vec![machine]), None),
            )
        })
    }

    /// Each node of a multi-node job has an instance to itself.
    fn limited(&self, mut choices: Choices, pool: Option<Pool>) -> Choices {
        choices
            .machines
            .iter_mut()
            .for_each(|machine| reservation::apply(&self.reservations, machine));
        let (most, tasks) = self.nodes.map_or(
            (MAX_JOBS_PER_INSTANCE, self.array_size.unwrap_or(1)),
            |nodes| (1, nodes.count),
        );
        Choices {
            tasks_per_machine: 1..=most,
            gpus_per_task: self.gpus,
            concurrency: Concurrency::all_at_once(tasks),
            pool,
            ..choices
        }
    }
}
