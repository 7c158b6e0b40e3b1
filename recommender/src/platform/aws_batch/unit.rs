//! One container as a unit, and how a change is written into it and its environment.

use super::{
    environment::Environment,
    resources::{Parameter, Writer},
    source::{Format, Home},
};
use crate::{
    catalog::Machine,
    document::Edit,
    finding::Finding,
    placement::Demand,
    platform::{Change, Form, Request, Rewrite, Unit, field::Spot},
};

pub(super) struct Container {
    pub(super) home: Home,
    pub(super) request: Request,
    pub(super) writer: Writer,
    /// Of every node range, since all have one type.
    pub(super) instance_types: Vec<Spot>,
    pub(super) environment: Option<Environment>,
    pub(super) pins: bool,
    /// With `--pin`, the other given jobs that can run in the environment now.
    pub(super) neighbours: Vec<Neighbour>,
    pub(super) read_only: Option<(usize, String)>,
    /// Each one's id and type, and why it cannot be used.
    pub(super) reservations: Vec<(String, String, Option<&'static str>)>,
    pub(super) faults: Vec<Finding>,
}

pub(super) struct Neighbour {
    pub(super) name: String,
    pub(super) load: Demand,
    pub(super) gpus: u32,
    pub(super) instance_type: Option<String>,
}

impl Container {
    fn displaced(&self, change: &Change) -> Option<Finding> {
        let machine = &change.layout.as_ref()?.machine;
        let is_displaced = |other: &&Neighbour| {
            other.load.times_within(machine.usable, machine.cpus) == 0
                || other.gpus > machine.gpu_count
                || other.instance_type.as_ref().is_some_and(|name| *name != machine.name)
        };
        let Neighbour { name, load, .. } = self.neighbours.iter().find(is_displaced)?;
        let message = format!(
            "pinned to {}, the environment could no longer run {name}, which asks for {load}",
            machine.name
        );
        Some(
            Finding::error("breaks-job", message)
                .fix("leave --pin out, or give this job an environment of its own"),
        )
    }

    fn parameter(&self, edit: &Edit) -> Option<&Parameter> {
        let Writer::Ecs(ecs) = &self.writer else { return None };
        ecs.parameters.iter().find(|parameter| parameter.path == edit.path)
    }

    fn own_edits(&self, change: &Change) -> Vec<Edit> {
        let memory =
            Some(change.request.memory).filter(|&size| self.request.memory.get() != Some(size));
        let cpu = Some(change.request.cpu).filter(|&cpu| self.request.cpu.get() != Some(cpu));
        let mut edits = self.writer.edits(memory, cpu);
        let machine = change.layout.iter().map(|layout| &layout.machine.name);
        edits.extend(
            machine.flat_map(|name| self.instance_types.iter().map(|spot| spot.text(name))),
        );
        // The containers of one range all point at its type.
        edits.dedup();
        edits.retain(Edit::changes_something);
        edits
    }

    /// The environment, if its list has to change for the job to land on the returned type.
    fn environment_to_edit<'a>(&'a self, change: &'a Change) -> Option<(&'a Environment, &'a str)> {
        let (environment, machine) = (self.environment.as_ref()?, &change.layout.as_ref()?.machine);
        let is_right = if self.pins {
            environment.list.items == [machine.name.clone()]
        } else {
            environment.lists(machine)
        };
        (!is_right).then_some((environment, &machine.name))
    }

    fn for_terraform(&self, change: &Change, own_edits: &[Edit]) -> Finding {
        let (address, request) = (self.home.title.as_deref().unwrap_or_default(), change.request);
        let container =
            self.request.unit.strip_prefix(address).unwrap_or_default().replace('/', ", ");
        let named = change.layout.as_ref().filter(|_| !self.instance_types.is_empty());
        let named = named
            .map(|layout| format!(", the instance type to {}", layout.machine.name))
            .unwrap_or_default();
        let own = format!(
            "in {address}{container}, set vCPUs to {}{named} and memory to {}",
            f64::from(request.cpu),
            request.memory.whole_mib()
        );
        let listed = self.environment_to_edit(change).map(|(environment, name)| {
            let verb = if self.pins { "allow only" } else { "add" };
            format!(
                "in {}, {verb} the instance type {name}",
                environment.home.title.clone().unwrap_or(environment.to_string())
            )
        });
        let steps: Vec<_> =
            (!own_edits.is_empty()).then_some(own).into_iter().chain(listed).collect();
        let message = format!("Terraform owns these values: {}", steps.join("; "));
        Finding::warning("terraform", message)
            .at(self.request.memory.line)
            .fix("make that change in the .tf files")
    }

    fn unused_reservations(&self, machine: Option<&Machine>) -> Vec<Finding> {
        let notes = self.reservations.iter().map(|(id, instance_type, bar)| {
            let unused = |why: &str| {
                Finding::note("reservation-unused", format!("reservation {id} is not used: {why}"))
            };
            match (bar, machine.and_then(|machine| machine.prepaid.as_ref())) {
                (Some(why), _) => unused(why).fix("nothing, unless the job was meant to use it"),
                (None, Some(paid)) if paid.reservation == *id => Finding::note(
                    "reservation-zone",
                    format!("reservation {id} is used only by instances in {}", paid.zone),
                )
                .fix("give the environment only subnets of that zone"),
                (None, _) => unused(&format!(
                    "it is for {instance_type}, and Batch does not seek out reservations"
                ))
                .fix(format!(
                    "if the job fits, --machine {instance_type} with --fill or --pin lands it there"
                )),
            }
        });
        notes.map(|note| note.at(self.request.memory.line)).collect()
    }
}

impl Unit for Container {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let machine = self.request.market().and_then(|market| market.machine_now());
        [self.faults.clone(), self.unused_reservations(machine)].concat()
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let edits = self.own_edits(change);
        let mut obstacle = edits.iter().find_map(|edit| {
            let parameter = self.parameter(edit)?;
            let message = format!(
                "parameter {} {}, so nothing is edited",
                parameter.name,
                parameter.refuses(&edit.to.to_string())?
            );
            Some(Finding::warning("placeholder", message).at(parameter.line))
        });
        let listed = self.environment_to_edit(change);
        if self.home.format == Format::Terraform && (listed.is_some() || !edits.is_empty()) {
            obstacle = Some(self.for_terraform(change, &edits));
        }
        let obstacle = listed.and_then(|_| self.displaced(change)).or(obstacle);
        let mut rewrite = Rewrite { obstacle, ..Rewrite::of(self.home.file, edits) };
        if let Some((environment, name)) = listed {
            match environment.list.path.as_ref().filter(|_| environment.is_editable()) {
                Some(_) if self.pins => {
                    rewrite.edits.push((environment.home.file, environment.list.only(name)))
                }
                Some(path) => {
                    rewrite.edits.push((environment.home.file, Edit::include(path, name)))
                }
                None => {
                    let only = if self.pins { " alone" } else { "" };
                    let message = format!(
                        "nothing is edited until {environment} lists {name}{only}, and that list cannot be edited here"
                    );
                    rewrite.obstacle.get_or_insert(Finding::warning("environment-needed", message));
                }
            }
        }
        rewrite.blocked_by_placeholder(self.request.placeholder_line())
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let (market, edits) = (self.request.market(), self.own_edits(change));
        let machine = change
            .layout
            .as_ref()
            .map(|layout| &layout.machine)
            .or(market.and_then(|market| market.machine_now()));
        let mut findings = self.unused_reservations(machine);
        findings.extend(edits.iter().filter_map(|edit| self.parameter(edit)).map(|Parameter { name, line, .. }| {
            let message = format!("this is the default of {name}; a stack that exists, or passes {name}, keeps its own value");
            Finding::note("parameter-default", message).at(*line)
        }));
        if let Some((line, keys)) = self.read_only.as_ref().filter(|_| !edits.is_empty()) {
            findings.push(
                Finding::note("read-only-keys", format!("remove {keys} before you register this"))
                    .at(*line),
            );
        }
        if let Some((environment, _)) = self.environment_to_edit(change) {
            findings.extend(market.and_then(|market| market.review_move(change)));
            findings.push(if environment.is_best_fit() {
                let message = format!("Batch cannot update a BEST_FIT environment, so {environment} has to be replaced. Its other jobs may land elsewhere too");
                Finding::warning("environment-replaced", message)
            } else {
                Finding::note("environment-changes", format!("update {environment} first. Its other jobs may land elsewhere too"))
            });
        }
        let rises = |now: Demand| change.request.times_within(now.memory, now.cpu) == 0;
        if let Some(layout) = change.layout.as_ref().filter(|_| {
            self.environment.is_none()
                && self.request.rules.form == Form::Share
                && self.request.demand().is_none_or(rises)
        }) {
            let message = format!(
                "the job will wait for ever unless its environment allows a type as large as {}",
                layout.machine.name
            );
            findings.push(Finding::warning("environment-needed", message));
        }
        findings
    }
}
