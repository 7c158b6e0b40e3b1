//! A node type's machine, on either cloud.

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::Finding,
    placement::{Candidates, CurrentPlacement, MachineOptions, Placement},
    request::Capacity,
    resource::Setting,
};

use super::{RESERVE, cluster::Cluster};
use crate::{
    document::Problem,
    platform::{
        Context, Families,
        compute_engine::{Offer, Vm},
        context::any_family,
        ec2::Needs,
        field::Field,
    },
    prices::Cloud,
};

pub(super) struct Host {
    pub(super) machine: Setting<String>,
    pub(super) capacity: Capacity,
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
        context: Context<'_>,
    ) -> Result<Self, Problem> {
        let unknown = |reason| Self {
            machine: Setting::unset(config.line),
            capacity: Capacity::unknown(config.line, reason),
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
            Some(Cloud::Gcp) => host.on_gcp(config, cluster, context)?,
            Some(Cloud::Aws) => host.on_aws(config, cluster, context)?,
        }
        Ok(host)
    }

    fn on_gcp(
        &mut self,
        config: &Field<'_>,
        cluster: &Cluster<'_>,
        context: Context<'_>,
    ) -> Result<(), Problem> {
        let mut vm = Vm::of_instance(config)?;
        vm.zones.clone_from(&cluster.zones);
        if config.at("sourceInstanceTemplate")?.is_set() {
            vm.stay("takes its GPUs and disks from a template");
            vm.is_partly_hidden = true;
        }
        (self.machine, self.faults) = (vm.machine.clone(), Vec::from_iter(vm.name_breach()));
        let prices = context.prices(
            Cloud::Gcp,
            cluster.place.as_ref(),
            (vm.tariff, RESERVE),
            &mut self.assumptions,
        );
        let machine_options = Offer::new(prices, vm).and_then(|offer| {
            let Offer { vm, named, .. } = &offer;
            self.faults = offer.breaches();
            self.assumptions.extend(offer.kept_note(context.options));
            self.now.clone_from(named);
            let gpus = vm
                .gpus
                .as_ref()
                .map(|gpus| gpus.count)
                .or(named.as_ref().map(|named| named.gpu_count));
            self.gpus = gpus.filter(|_| !vm.is_partly_hidden);
            let current = named
                .as_ref()
                .map(|named| alone_on(named, offer.may_stay(named, context.options)));
            Ok(MachineOptions {
                current,
                ..offer.machine_options(context.options, |candidates| candidates)?
            })
        });
        self.capacity = machine_options.map_or_else(|other| other, Capacity::from);
        Ok(())
    }

    fn on_aws(
        &mut self,
        config: &Field<'_>,
        cluster: &Cluster<'_>,
        context: Context<'_>,
    ) -> Result<(), Problem> {
        self.machine = config.at("InstanceType")?.name()?;
        let (options, line) = (context.options, self.machine.line);
        let is_spot = config.peek("InstanceMarketOptions.MarketType").text() == Some("spot");
        let tariff = if is_spot {
            Tariff::Spot
        } else {
            Tariff::OnDemand
        };
        let prices = context.prices(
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
            self.capacity = Capacity::unknown(line, reason);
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
        let candidates = |families: &Families| {
            let mut candidates = needs.candidates(&prices, families);
            candidates
                .machines
                .retain(|machine| machine.gpu_count == now.gpu_count);
            candidates
        };
        let current = Some(alone_on(
            now,
            options.accept(&now.name, &now.family) || tied.is_some(),
        ));
        let only = |machine, restriction| MachineOptions {
            restriction,
            ..MachineOptions::new(
                None,
                Candidates::among(vec![machine]),
                Cloud::Aws.speed_of_type(),
            )
        };
        let machine_options = match (&options.machine, tied) {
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
                    .map_err(|why| Capacity::refused(name, &why))
            }
            (None, Some(key)) => Ok(only(
                now.clone(),
                format!("{key} is tied to the present type"),
            )),
            (None, None) => Ok(MachineOptions {
                wider: Vec::from_iter(any_family(&options.families, candidates)),
                ..MachineOptions::new(
                    None,
                    candidates(&options.families),
                    Cloud::Aws.speed_of_type(),
                )
            }),
        };
        let local_ssd_gib = now.local_ssd_gib;
        self.capacity = machine_options.map_or_else(
            |refused| refused,
            |machine_options| {
                MachineOptions {
                    current,
                    local_ssd_gib,
                    ..machine_options
                }
                .into()
            },
        );
        Ok(())
    }
}

fn alone_on(machine: &Machine, may_stay: bool) -> CurrentPlacement {
    CurrentPlacement {
        may_stay,
        ..CurrentPlacement::exact(Placement {
            machine: machine.clone(),
            tasks_per_machine: 1,
        })
    }
}
