//! A container whose machines are known, and how a change is written into it and its environment.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    request::{Change, Form, Request},
    resource::Allocation,
};
use snugfit_proto::Bytes;
use snugfit_proto::Millis;

use super::{
    container::ResourceFields, effective::EffectiveContainer, environment::Environment,
    impact::Ec2Impact, parameter::Parameter,
};
use crate::{
    document::Edit,
    platform::{ResolvedUnit, Rewrite, edit_target::EditTarget},
    prices::fargate,
};

pub(super) struct ResolvedContainer<'a> {
    pub(super) container: EffectiveContainer<'a>,
    pub(super) request: Request,
    pub(super) faults: Vec<Finding>,
    pub(super) impact: Ec2Impact<'a>,
}

/// An environment whose `instanceTypes` has to change for the job to land on `machine`.
#[derive(Clone, Copy)]
struct TypeListChange<'a> {
    environment: &'a Environment,
    machine: &'a Machine,
}

impl ResolvedUnit for ResolvedContainer<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let mut findings = self.faults.clone();
        findings.extend(self.impact.reservation_notes(self.current_machine()));
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let Some(allocation) = change.allocation() else {
            return Rewrite::default();
        };
        let machine = new_machine(change);
        let edits = self.job_edits(allocation, machine);
        let obstacle = self.obstacle(allocation, machine, &edits);
        let mut rewrite = Rewrite::in_file(self.container.job.source.file, edits);
        rewrite.obstacle = obstacle;
        if let Some(list_change) = self.type_list_change(machine) {
            self.edit_type_list(list_change, &mut rewrite);
        }
        rewrite.blocked_by_placeholder(self.request.placeholder_line())
    }

    fn rewrite_time_limit(&self, limit: Millis) -> Rewrite {
        self.container.rewrite_time_limit(limit)
    }

    fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        self.container.rewrite_disk(size)
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let machine = new_machine(change);
        let landing = machine.or(self.current_machine());
        let mut findings = self.impact.reservation_notes(landing);
        let Some(allocation) = change.allocation() else {
            return findings;
        };
        findings.extend(self.review_edits(&self.job_edits(allocation, machine)));
        let Some(machine) = machine else {
            return findings;
        };
        let list_change = self.type_list_change(Some(machine));
        if (list_change.is_some() || self.names_instance_type())
            && let Some(options) = self.request.machine_options()
        {
            findings.extend(options.review_move(machine));
        }
        if let Some(TypeListChange { environment, .. }) = list_change {
            findings.push(environment.how_to_update());
            if let Some((old, new)) = self
                .current_machine()
                .and_then(Machine::gpus)
                .zip(machine.gpus())
                && new.memory() < old.memory()
            {
                let message = format!(
                    "a job cannot name its GPU, so every other GPU job of {environment} may land on the smaller {} too",
                    new.model
                );
                findings.push(
                    Finding::new(Code::GpuChanges, message)
                        .fix("give this job an environment of its own"),
                );
            }
        }
        if self.impact.environment.is_none() && self.request.constraints.form == Form::Share {
            findings.extend(self.review_without_environment(allocation, machine));
        }
        findings
    }
}

impl ResolvedContainer<'_> {
    fn current_machine(&self) -> Option<&Machine> {
        self.request.machine_options()?.current_machine()
    }

    /// Iterates over the places where any of the job's node ranges names an instance type. They are
    /// edited together, because all ranges must have the same type.
    fn instance_type_targets(&self) -> impl Iterator<Item = &EditTarget> {
        let containers = self.container.job.containers.iter();
        containers
            .filter_map(|container| container.node_range.as_ref())
            .filter(|range| range.instance_type.get().is_some())
            .map(|range| &range.instance_type_target)
    }

    fn names_instance_type(&self) -> bool {
        self.instance_type_targets().next().is_some()
    }

    /// Returns the edits of the job's own file.
    fn job_edits(&self, allocation: Allocation, machine: Option<&Machine>) -> Vec<Edit> {
        let memory = if_changed(self.request.memory().get(), allocation.memory);
        let cpu = if_changed(self.request.cpu().get(), allocation.cpu);
        let mut edits = self.container.fields.edits(memory, cpu);
        if let Some(machine) = machine {
            for target in self.instance_type_targets() {
                edits.push(target.text(&machine.name));
            }
        }
        // The containers of one range share its instance type, so they yield the same edit.
        edits.dedup();
        edits.retain(Edit::changes_value);
        edits
    }

    /// Returns the CloudFormation parameter whose default `edit` changes.
    fn edited_parameter(&self, edit: &Edit) -> Option<&Parameter> {
        let ResourceFields::Ecs(fields) = &self.container.fields else {
            return None;
        };
        let mut parameters = fields.parameters.iter();
        parameters.find(|parameter| parameter.path == edit.path)
    }

    fn type_list_change<'a>(&'a self, machine: Option<&'a Machine>) -> Option<TypeListChange<'a>> {
        let environment = self.impact.environment?;
        let machine = machine?;
        let is_up_to_date = if self.impact.pin {
            environment.type_list.items == [machine.name.as_str()]
        } else {
            environment.lists(machine)
        };
        (!is_up_to_date).then_some(TypeListChange {
            environment,
            machine,
        })
    }

    /// Adds the edit of the environment to `rewrite`, or blocks `rewrite` if that cannot be made.
    fn edit_type_list(&self, change: TypeListChange<'_>, rewrite: &mut Rewrite) {
        let environment = change.environment;
        let name = &change.machine.name;
        if self.impact.is_environment_editable
            && let Some(path) = &environment.type_list.path
        {
            let edit = if self.impact.pin {
                environment.type_list.only(name)
            } else {
                Edit::append_if_absent(path, name)
            };
            rewrite.edits.push((environment.source.file, edit));
        } else if rewrite.obstacle.is_none() {
            let alone = if self.impact.pin { " alone" } else { "" };
            let message = format!(
                "nothing is edited until {environment} lists {name}{alone}, and that list cannot \
                 be edited here"
            );
            rewrite.obstacle = Some(Finding::new(Code::EnvironmentNeeded, message));
        }
    }

    /// Returns the gravest reason why the job's `edits` must not be written.
    fn obstacle(
        &self,
        allocation: Allocation,
        machine: Option<&Machine>,
        edits: &[Edit],
    ) -> Option<Finding> {
        let list_change = self.type_list_change(machine);
        if let Some(change) = list_change
            && let Some(finding) = self.impact.displaced_job(change.machine)
        {
            return Some(finding);
        }
        let task = allocation + self.request.constraints.sidecars;
        if let Some(finding) = self.impact.outgrown_environment(task) {
            return Some(finding);
        }
        if self.container.job.source.is_terraform() {
            let mut steps = Vec::new();
            if !edits.is_empty() {
                steps.push(self.terraform_job_step(allocation, machine));
            }
            if let Some(change) = list_change {
                steps.push(self.terraform_environment_step(change));
            }
            if !steps.is_empty() {
                let message = format!("Terraform owns these values: {}", steps.join("; "));
                let finding = Finding::new(Code::Terraform, message).at(self.request.memory().line);
                return Some(finding.fix("make that change in the .tf files"));
            }
        }
        for edit in edits {
            if let Some(parameter) = self.edited_parameter(edit)
                && let Err(error) = parameter.validate_default(&edit.to.to_string())
            {
                let name = &parameter.name;
                let message = format!("parameter {name} {error}, so nothing is edited");
                return Some(Finding::new(Code::Placeholder, message).at(parameter.line));
            }
        }
        None
    }

    /// Describes what the user has to change in the Terraform resource of the job.
    fn terraform_job_step(&self, allocation: Allocation, machine: Option<&Machine>) -> String {
        let source = &self.container.job.source;
        let address = source.resource_id.as_deref().unwrap_or_default();
        let unit_name = self.container.unit_name();
        let within_resource = unit_name.strip_prefix(address).unwrap_or_default();
        let instance_type = match machine {
            Some(machine) if self.names_instance_type() => {
                format!(", the instance type to {}", machine.name)
            }
            _ => String::new(),
        };
        format!(
            "in {address}{}, set vCPUs to {}{instance_type} and memory to {}",
            within_resource.replace('/', ", "),
            f64::from(allocation.cpu),
            allocation.memory.whole_mib()
        )
    }

    /// Describes what the user has to change in the environment of a job that Terraform manages.
    fn terraform_environment_step(&self, change: TypeListChange<'_>) -> String {
        let resource = match &change.environment.source.resource_id {
            Some(id) => id.clone(),
            None => change.environment.to_string(),
        };
        let verb = if self.impact.pin { "allow only" } else { "add" };
        let name = &change.machine.name;
        format!("in {resource}, {verb} the instance type {name}")
    }

    /// Returns what the user should know before deploying the edited file.
    fn review_edits(&self, edits: &[Edit]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for edit in edits {
            if let Some(Parameter { name, line, .. }) = self.edited_parameter(edit) {
                let message = format!(
                    "this is the default of {name}; a stack that exists, or passes {name}, keeps \
                     its own value"
                );
                findings.push(Finding::new(Code::ParameterDefault, message).at(*line));
            }
        }
        if !edits.is_empty()
            && let Some(keys) = &self.container.job.read_only_keys
        {
            let message = format!("remove {} before you register this", keys.names.join(", "));
            findings.push(Finding::new(Code::ReadOnlyKeys, message).at(keys.line));
        }
        findings
    }

    /// Returns the risks of the new request that cannot be ruled out without the job's environment.
    fn review_without_environment(&self, new: Allocation, machine: &Machine) -> Vec<Finding> {
        let mut findings = Vec::new();
        let current = self.request.allocation();
        let may_rise =
            current.is_none_or(|current| new.times_within(current.memory, current.cpu) == 0);
        if may_rise {
            let message = format!(
                "the job will wait for ever unless its environment allows a type as large as {}",
                machine.name
            );
            findings.push(Finding::new(Code::EnvironmentNeeded, message));
        }
        let suits_fargate = |size: Allocation| fargate::is_pair(size.memory, size.cpu);
        if self.impact.may_be_fargate && current.is_some_and(suits_fargate) && !suits_fargate(new) {
            let message = "the job is taken to run on EC2, and Fargate would refuse the new pair";
            let fix = "if it does, give its definition too";
            findings.push(Finding::new(Code::EnvironmentNeeded, message).fix(fix));
        }
        findings
    }
}

fn new_machine(change: &Change) -> Option<&Machine> {
    Some(&change.placement.as_ref()?.machine)
}

/// Returns `new` unless it is the amount that is already in force.
fn if_changed<T: PartialEq>(current: Option<T>, new: T) -> Option<T> {
    match current {
        Some(current) if current == new => None,
        _ => Some(new),
    }
}
