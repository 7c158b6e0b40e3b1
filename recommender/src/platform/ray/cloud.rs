//! A node type's machine, on either cloud.

use super::{RESERVE, cluster::Cluster};
use crate::{
    catalog::{Cloud, Machine, Tariff},
    document::Problem,
    finding::Finding,
    placement::{Choices, Layout},
    platform::{
        Current, Families, Hosting, Market, Setting, Situation, Wider,
        compute_engine::{Offer, Vm},
        ec2::Needs,
        field::Field,
    },
};

pub(super) struct Host {
    pub(super) machine: Setting<String>,
    pub(super) hosting: Hosting,
    /// The machine that the file names, if the catalog has it.
    pub(super) now: Option<Machine>,
    /// `None` if that is not known.
    pub(super) gpus: Option<u32>,
    pub(super) assumptions: Vec<Finding>,
    pub(super) faults: Vec<Finding>,
}

pub(super) fn machine_key(cloud: Option<Cloud>) -> &'static str {
    if cloud == Some(Cloud::Aws) {
        "InstanceType"
    } else {
        "machineType"
    }
}

impl Host {
    pub(super) fn read(
        config: &Field<'_>,
        cluster: &Cluster<'_>,
        situation: Situation<'_>,
    ) -> Result<Self, Problem> {
        let unknown = |reason| Self {
            machine: Setting::unset(config.line),
            hosting: Hosting::unknown(config.line, reason),
            now: None,
            gpus: None,
            assumptions: Vec::new(),
            faults: Vec::new(),
        };
        let mut host =
            unknown("the node type names no machine type, as a TPU or a template does not");
        match cluster.cloud {
            None => {
                return Ok(unknown(
                    "the catalog has machines only for the providers gcp and aws",
                ));
            }
            Some(cloud) if !config.at(machine_key(Some(cloud)))?.is_set() => {}
            Some(Cloud::Gcp) => host.on_gcp(config, cluster, situation)?,
            Some(Cloud::Aws) => host.on_aws(config, cluster, situation)?,
        }
        Ok(host)
    }

    fn on_gcp(
        &mut self,
        config: &Field<'_>,
        cluster: &Cluster<'_>,
        situation: Situation<'_>,
    ) -> Result<(), Problem> {
        let mut vm = Vm::of_instance(config)?;
        vm.zones.clone_from(&cluster.zones);
        if config.at("sourceInstanceTemplate")?.is_set() {
            vm.stay("takes its GPUs and disks from a template");
            vm.is_partly_hidden = true;
        }
        (self.machine, self.faults) = (vm.machine.clone(), Vec::from_iter(vm.name_breach()));
        let prices = situation.prices(
            Cloud::Gcp,
            cluster.place.as_ref(),
            (vm.tariff, RESERVE),
            &mut self.assumptions,
        );
        let market = Offer::new(prices, vm).and_then(|offer| {
            let Offer { vm, named, .. } = &offer;
            self.faults = offer.breaches();
            self.assumptions.extend(offer.kept_note(situation.wishes));
            self.now.clone_from(named);
            let gpus = vm
                .gpus
                .as_ref()
                .map(|gpus| gpus.count)
                .or(named.as_ref().map(|named| named.gpu_count));
            self.gpus = gpus.filter(|_| !vm.is_partly_hidden);
            let current = named
                .as_ref()
                .map(|named| alone_on(named, offer.may_stay(named, situation.wishes)));
            Ok(Market {
                current,
                ..offer.market(situation.wishes, |choices| choices)?
            })
        });
        self.hosting = market.map_or_else(|other| other, Hosting::from);
        Ok(())
    }

    fn on_aws(
        &mut self,
        config: &Field<'_>,
        cluster: &Cluster<'_>,
        situation: Situation<'_>,
    ) -> Result<(), Problem> {
        self.machine = config.at("InstanceType")?.name()?;
        let (wishes, line) = (situation.wishes, self.machine.line);
        let is_spot = config.peek("InstanceMarketOptions.MarketType").text() == Some("spot");
        let tariff = if is_spot {
            Tariff::Spot
        } else {
            Tariff::OnDemand
        };
        let prices = situation.prices(
            Cloud::Aws,
            cluster.place.as_ref(),
            (tariff, RESERVE),
            &mut self.assumptions,
        );
        self.now = self.machine.get().and_then(|name| prices.find(&name));
        let Some(now) = &self.now else {
            let reason = self
                .machine
                .get()
                .map_or("the instance type is a placeholder".into(), |name| {
                    prices.lacks(&name)
                });
            self.hosting = Hosting::unknown(line, reason);
            return Ok(());
        };
        self.gpus = Some(now.gpu_count).filter(|&count| count > 0 || now.gpu_type.is_none());
        let tied = ["CapacityReservationSpecification", "CpuOptions"]
            .into_iter()
            .find(|key| config.peek(key).is_set());
        let has_efa = config
            .peek("NetworkInterfaces")
            .items()
            .iter()
            .any(|card| card.peek("InterfaceType").is_set());
        let tied = tied.or(has_efa.then_some("InterfaceType"));
        let needs = Needs::of(now);
        // More GPUs would be paid for, and would change what the node's tasks can take.
        let choices = |families: &Families| {
            let mut choices = needs.choices(&prices, families);
            choices
                .machines
                .retain(|machine| machine.gpu_count == now.gpu_count);
            choices
        };
        let current = Some(alone_on(
            now,
            wishes.accept(&now.name, &now.family) || tied.is_some(),
        ));
        let only = |machine, restriction| Market {
            restriction,
            ..Market::new(Cloud::Aws, None, Choices::among(vec![machine]))
        };
        let market = match (&wishes.machine, tied) {
            (Some(name), _) => {
                let loss = |machine: &Machine| match tied.filter(|_| machine.name != now.name) {
                    Some(key) => Some(format!("{key} is tied to the present type")),
                    None => Needs {
                        local_ssd_gib: 0,
                        ..needs.clone()
                    }
                    .loss_on(machine)
                    .map(String::from),
                };
                let machine = prices.find(name).ok_or_else(|| prices.lacks(name));
                let machine = machine.and_then(|machine| loss(&machine).map_or(Ok(machine), Err));
                machine
                    .map(|machine| only(machine, "--machine allows no other".into()))
                    .map_err(|why| Hosting::refused(name, &why))
            }
            (None, Some(key)) => Ok(only(
                now.clone(),
                format!("{key} is tied to the present type"),
            )),
            (None, None) => Ok(Market {
                wider: Vec::from_iter(Wider::any_family(&wishes.families, choices)),
                ..Market::new(Cloud::Aws, None, choices(&wishes.families))
            }),
        };
        let local_ssd_gib = now.local_ssd_gib;
        self.hosting = market.map_or_else(
            |refused| refused,
            |market| {
                Market {
                    current,
                    local_ssd_gib,
                    ..market
                }
                .into()
            },
        );
        Ok(())
    }
}

fn alone_on(machine: &Machine, may_stay: bool) -> Current {
    Current {
        may_stay,
        ..Current::settled(Layout {
            machine: machine.clone(),
            tasks_per_machine: 1,
        })
    }
}
