//! The result of advising on one unit. Its JSON form is a promise; `docs/reference.md` describes it.

use serde::{Serialize, Serializer};
use snugfit_proto::{Bytes, MilliCpu, Workload};

use crate::{
    advice::Stated,
    catalog::UsdPerHour,
    document::Edit,
    finding::Finding,
    placement::{Concurrency, Layout},
    platform::{Change, Form, Request},
    sizing::Sizing,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Change,
    Keep,
    NoAdvice,
    Unreadable,
}

pub(crate) struct Report {
    pub(crate) file: String,
    pub(crate) platform: Option<&'static str>,
    pub(crate) unit: Option<String>,
    pub(crate) workload: Option<Workload>,
    pub(crate) status: Status,
    pub(crate) stated: Stated,
    pub(crate) sizing: Sizing,
    pub(crate) current: Option<Plan>,
    pub(crate) recommended: Option<Plan>,
    pub(crate) alternatives: Vec<Plan>,
    /// Each with the name of its file.
    pub(crate) edits: Vec<(String, Edit)>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) diff: String,
    pub(crate) written_to: Vec<String>,
    /// The finding for which the file could not be read, edited or written.
    pub(crate) fault: Option<Finding>,
}

impl Report {
    pub(crate) fn new(file: String, status: Status) -> Self {
        Self {
            file,
            platform: None,
            unit: None,
            workload: None,
            status,
            stated: Stated::default(),
            sizing: Sizing::default(),
            current: None,
            recommended: None,
            edits: Vec::new(),
            findings: Vec::new(),
            alternatives: Vec::new(),
            diff: String::new(),
            written_to: Vec::new(),
            fault: None,
        }
    }

    /// Takes back a change that turned out to be unsafe.
    pub(crate) fn withdraw(&mut self, why: Finding) {
        (self.status, self.recommended, self.diff) = (Status::NoAdvice, None, String::new());
        (self.edits, self.alternatives, self.findings) = (Vec::new(), Vec::new(), vec![why]);
    }

    pub(crate) fn fail(&mut self, fault: Finding) {
        self.findings.push(fault.clone());
        self.fault = Some(fault);
    }
}

/// A request and where it runs, before or after.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Plan {
    #[serde(rename = "memory_mib", serialize_with = "as_mib")]
    pub(crate) memory: Option<Bytes>,
    #[serde(rename = "cpu_milli", serialize_with = "as_milli")]
    pub(crate) cpu: Option<MilliCpu>,
    pub(crate) machine: Option<String>,
    pub(crate) tasks_per_machine: Option<u32>,
    #[serde(rename = "usd_per_task_hour", serialize_with = "as_micro_dollars")]
    pub(crate) cost: Option<UsdPerHour>,
    pub(crate) reservation: Option<String>,
    /// What is not paid for already.
    #[serde(
        rename = "extra_usd_per_task_hour",
        serialize_with = "as_micro_dollars"
    )]
    pub(crate) extra_cost: Option<UsdPerHour>,
    #[serde(skip)]
    pub(crate) is_on_cluster: bool,
    #[serde(skip)]
    pub(crate) machine_is_guessed: bool,
    #[serde(skip)]
    pub(crate) pricing: Option<Pricing>,
}

/// What a cost was worked out from.
#[derive(Clone, Debug)]
pub(crate) struct Pricing {
    pub(crate) layout: Layout,
    pub(crate) concurrency: Concurrency,
    /// It rests on an environment that was not given.
    pub(crate) is_assumed: bool,
}

impl Plan {
    pub(crate) fn current(request: &Request) -> Self {
        let layout = request
            .market()
            .and_then(|market| Some(&market.current.as_ref()?.layout));
        let is_chosen = request.machine.get().is_some() || request.rules.form == Form::WholeSize;
        Self {
            machine_is_guessed: layout.is_some() && !is_chosen,
            ..Self::on(request, layout)
        }
    }

    pub(crate) fn after(request: &Request, change: &Change) -> Self {
        // Zero stands for what a placeholder or an unknown site hides.
        let memory = Some(change.request.memory).filter(|&size| size > Bytes(0));
        let cpu = Some(change.request.cpu).filter(|&cpu| cpu > MilliCpu(0));
        Self {
            memory,
            cpu,
            ..Self::on(request, change.layout.as_ref())
        }
    }

    pub(crate) fn on(request: &Request, layout: Option<&Layout>) -> Self {
        let pricing = request
            .market()
            .zip(layout)
            .map(|(market, layout)| Pricing {
                layout: layout.clone(),
                concurrency: market.choices.concurrency,
                is_assumed: market.is_assumed,
            });
        Self {
            memory: request.memory.get(),
            cpu: request.cpu.get(),
            machine: layout
                .map(|layout| layout.machine.name.clone())
                .or(request.machine.get()),
            tasks_per_machine: layout
                .map(|layout| layout.tasks_per_machine)
                .or(request.tasks_per_machine.get()),
            cost: pricing
                .as_ref()
                .and_then(|on| on.layout.cost_per_task(on.concurrency)),
            extra_cost: pricing
                .as_ref()
                .and_then(|on| on.layout.extra_cost_per_task(on.concurrency)),
            reservation: layout
                .and_then(|layout| Some(layout.machine.prepaid.as_ref()?.reservation.clone())),
            is_on_cluster: request.booking().is_some(),
            machine_is_guessed: false,
            pricing,
        }
    }
}

fn as_mib<S: Serializer>(size: &Option<Bytes>, serializer: S) -> Result<S::Ok, S::Error> {
    size.map(Bytes::whole_mib).serialize(serializer)
}

fn as_milli<S: Serializer>(cpu: &Option<MilliCpu>, serializer: S) -> Result<S::Ok, S::Error> {
    cpu.map(|cpu| cpu.0).serialize(serializer)
}

fn as_micro_dollars<S: Serializer>(
    cost: &Option<UsdPerHour>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    cost.map(UsdPerHour::to_micro_dollars).serialize(serializer)
}
