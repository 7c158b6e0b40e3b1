//! One container as a unit, and how a change is written into it and its environment.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    request::{Change, Form, Request},
    resource::Allocation,
};

use super::{
    environment::Environment,
    on_ec2::Surroundings,
    resources::{Parameter, Writer},
    source::{Format, Home},
};
use crate::{
    document::Edit,
    platform::{
        InstrumentOptions, Rewrite, UnitInfo, edit_target::EditTarget, launch::Launch, legacy::Unit,
    },
    prices::fargate,
};

pub(super) struct Container {
    pub(super) home: Home,
    pub(super) request: Request,
    pub(super) info: UnitInfo,
    pub(super) writer: Writer,
    /// Of every node range, since all have one type.
    pub(super) instance_types: Vec<EditTarget>,
    pub(super) pins: bool,
    pub(super) launch: Launch,
    pub(super) read_only: Option<(usize, String)>,
    pub(super) around: Surroundings,
    pub(super) faults: Vec<Finding>,
}

impl Container {
    fn parameter(&self, edit: &Edit) -> Option<&Parameter> {
        let Writer::Ecs(ecs) = &self.writer else {
            return None;
        };
        ecs.parameters
            .iter()
            .find(|parameter| parameter.path == edit.path)
    }

    fn own_edits(&self, change: &Change) -> Vec<Edit> {
        let memory = Some(change.allocation().unwrap_or_default().memory)
            .filter(|&size| self.request.memory().get() != Some(size));
        let cpu = Some(change.allocation().unwrap_or_default().cpu)
            .filter(|&cpu| self.request.cpu().get() != Some(cpu));
        let mut edits = self.writer.edits(memory, cpu);
        let machine = change
            .placement
            .iter()
            .map(|placement| &placement.machine.name);
        edits.extend(
            machine.flat_map(|name| self.instance_types.iter().map(|spot| spot.text(name))),
        );
        // The containers of one range all point at its type.
        edits.dedup();
        edits.retain(Edit::changes_value);
        edits
    }

    /// The environment, if its list has to change for the job to land on the returned type.
    fn environment_to_edit<'a>(&'a self, change: &'a Change) -> Option<(&'a Environment, &'a str)> {
        let (environment, machine) = (
            self.around.environment.as_ref()?,
            &change.placement.as_ref()?.machine,
        );
        let is_right = if self.pins {
            environment.list.items == [machine.name.clone()]
        } else {
            environment.lists(machine)
        };
        (!is_right).then_some((environment, &machine.name))
    }

    fn for_terraform(&self, change: &Change, own_edits: &[Edit]) -> Finding {
        let (address, request) = (
            self.home.title.as_deref().unwrap_or_default(),
            change.allocation().unwrap_or_default(),
        );
        let container = self
            .info
            .name
            .strip_prefix(address)
            .unwrap_or_default()
            .replace('/', ", ");
        let named = change
            .placement
            .as_ref()
            .filter(|_| !self.instance_types.is_empty());
        let named = named
            .map(|placement| format!(", the instance type to {}", placement.machine.name))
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
                environment
                    .home
                    .title
                    .clone()
                    .unwrap_or(environment.to_string())
            )
        });
        let steps: Vec<_> = (!own_edits.is_empty())
            .then_some(own)
            .into_iter()
            .chain(listed)
            .collect();
        let message = format!("Terraform owns these values: {}", steps.join("; "));
        Finding::new(Code::Terraform, message)
            .at(self.request.memory().line)
            .fix("make that change in the .tf files")
    }

    fn review_without_environment(&self, change: &Change, machine: &Machine) -> Vec<Finding> {
        let (now, warn) = (self.request.allocation(), |message| {
            Finding::new(Code::EnvironmentNeeded, message)
        });
        let rises = now.is_none_or(|now| {
            change
                .allocation()
                .unwrap_or_default()
                .times_within(now.memory, now.cpu)
                == 0
        });
        let is_pair = |load: Allocation| fargate::is_pair(load.memory, load.cpu);
        let findings = [
            rises.then(|| warn(format!("the job will wait for ever unless its environment allows a type as large as {}", machine.name))),
            (self.around.may_be_fargate && now.is_some_and(is_pair) && !is_pair(change.allocation().unwrap_or_default())).then(|| {
                warn("the job is taken to run on EC2, and Fargate would refuse the new pair".into()).fix("if it does, give its definition too")
            }),
        ];
        findings.into_iter().flatten().collect()
    }
}

impl Unit for Container {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn request(&self) -> &Request {
        &self.request
    }

    fn instrument(&self, wish: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        let (rewrite, findings) =
            self.launch
                .instrument(self.home.file, self.info.workload.as_deref(), wish);
        if self.home.format != Format::Terraform || rewrite.edits.is_empty() {
            return (rewrite, findings);
        }
        let steps: Vec<_> = rewrite
            .edits
            .iter()
            .map(|(_, edit)| edit.to_string())
            .collect();
        let message = format!("Terraform owns {}: {}", self.info.name, steps.join(", "));
        (
            Rewrite::default(),
            vec![
                Finding::with_severity(Code::Terraform, Severity::Error, message)
                    .fix("make that change in the .tf files"),
            ],
        )
    }

    fn check(&self) -> Vec<Finding> {
        let machine = self
            .request
            .machine_options()
            .and_then(|machine_options| machine_options.current_machine());
        [self.faults.clone(), self.around.reservation_notes(machine)].concat()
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
            Some(Finding::new(Code::Placeholder, message).at(parameter.line))
        });
        let listed = self.environment_to_edit(change);
        if self.home.format == Format::Terraform && (listed.is_some() || !edits.is_empty()) {
            obstacle = Some(self.for_terraform(change, &edits));
        }
        let displaced = listed
            .and(change.placement.as_ref())
            .and_then(|placement| self.around.displaced_by(&placement.machine));
        let obstacle = displaced
            .or_else(|| {
                self.around.outgrown_by(
                    change.allocation().unwrap_or_default() + self.request.constraints.sidecars,
                )
            })
            .or(obstacle);
        let mut rewrite = Rewrite {
            obstacle,
            ..Rewrite::in_file(self.home.file, edits)
        };
        if let Some((environment, name)) = listed {
            match environment
                .list
                .path
                .as_ref()
                .filter(|_| environment.is_editable())
            {
                Some(_) if self.pins => rewrite
                    .edits
                    .push((environment.home.file, environment.list.only(name))),
                Some(path) => rewrite
                    .edits
                    .push((environment.home.file, Edit::append_if_absent(path, name))),
                None => {
                    let only = if self.pins { " alone" } else { "" };
                    let message = format!(
                        "nothing is edited until {environment} lists {name}{only}, and that list cannot be edited here"
                    );
                    rewrite
                        .obstacle
                        .get_or_insert(Finding::new(Code::EnvironmentNeeded, message));
                }
            }
        }
        rewrite.blocked_by_placeholder(self.request.placeholder_line())
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let (machine_options, edits) = (self.request.machine_options(), self.own_edits(change));
        let machine = change
            .placement
            .as_ref()
            .map(|placement| &placement.machine)
            .or(machine_options.and_then(|machine_options| machine_options.current_machine()));
        let mut findings = self.around.reservation_notes(machine);
        findings.extend(edits.iter().filter_map(|edit| self.parameter(edit)).map(|Parameter { name, line, .. }| {
            let message = format!("this is the default of {name}; a stack that exists, or passes {name}, keeps its own value");
            Finding::new(Code::ParameterDefault, message).at(*line)
        }));
        if let Some((line, keys)) = self.read_only.as_ref().filter(|_| !edits.is_empty()) {
            findings.push(
                Finding::new(
                    Code::ReadOnlyKeys,
                    format!("remove {keys} before you register this"),
                )
                .at(*line),
            );
        }
        let listed = self.environment_to_edit(change);
        if listed.is_some() || !self.instance_types.is_empty() {
            findings.extend(machine_options.and_then(|machine_options| {
                machine_options.review_move(&change.placement.as_ref()?.machine)
            }));
        }
        if let Some((environment, _)) = listed {
            findings.push(if environment.is_best_fit() {
                let message = format!("Batch cannot update a BEST_FIT environment, so {environment} has to be replaced. Its other jobs may land elsewhere too");
                Finding::new(Code::EnvironmentReplaced, message)
            } else {
                Finding::new(Code::EnvironmentChanges, format!("update {environment} first. Its other jobs may land elsewhere too"))
            });
        }
        let is_unchecked =
            self.around.environment.is_none() && self.request.constraints.form == Form::Share;
        let placement = change.placement.iter().filter(|_| is_unchecked);
        findings.extend(
            placement
                .flat_map(|placement| self.review_without_environment(change, &placement.machine)),
        );
        findings
    }
}
