//! A compute environment: the instance types that it may launch, and how it picks among them.

use std::fmt;

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::{Code, Finding},
    placement::{Pool, Strategy},
};

use super::source::{Format, Source, place_from_arn};
use crate::{
    document::Problem,
    platform::{Context, PlacementOptions, context::Place, edit_target::List, field::Field},
    prices::{PriceList, ShapeTraits},
};

/// The families that `optimal` and `default_x86_64` stand for. AWS changes them without notice.
pub(super) const DEFAULT_X86_FAMILIES: [&str; 4] = ["m6i", "c6i", "r6i", "c7i"];
/// The families that `default_arm64` stands for. AWS changes them without notice.
const DEFAULT_ARM_FAMILIES: [&str; 4] = ["m6g", "c6g", "r6g", "c7g"];

/// The two kinds of compute environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LaunchType {
    Ec2,
    Fargate,
}

impl LaunchType {
    pub(super) fn other(self) -> Self {
        match self {
            Self::Ec2 => Self::Fargate,
            Self::Fargate => Self::Ec2,
        }
    }
}

impl fmt::Display for LaunchType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ec2 => "EC2",
            Self::Fargate => "Fargate",
        })
    }
}

pub(super) struct Environment {
    pub(super) source: Source,
    /// The name in messages. It is the resource's id if CloudFormation or Terraform declares it.
    pub(super) name: String,
    /// The name that the environment has in Batch itself.
    batch_name: Option<String>,
    /// The kind of environment, or `None` if a placeholder hides it.
    pub(super) launch_type: Option<LaunchType>,
    pub(super) tariff: Tariff,
    pub(super) allocation_strategy: String,
    pub(super) max_vcpus: Option<u32>,
    /// The types, families and bundles in `instanceTypes`, in lower case. The list is empty if
    /// Batch does not launch the instances, or if a placeholder hides any of the entries.
    instance_types: Vec<String>,
    /// The place in the file where `instanceTypes` is written.
    pub(super) type_list: List,
    /// Whether `instanceTypes` is a list that takes nothing from a CloudFormation parameter.
    is_literal_list: bool,
    /// Whether the environment has a service role other than Batch's service-linked one.
    has_own_role: bool,
    /// Whether CloudFormation replaces the environment when it cannot update it without a break.
    is_replaced_by_stack: bool,
    pub(super) place: Option<Place>,
    /// The line of `instanceTypes`.
    line: usize,
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "environment {} ({}:{})",
            self.name, self.source.file_name, self.line
        )
    }
}

impl Environment {
    /// Reads an environment. Returns `None` if it is valid but can run no ECS job.
    pub(super) fn read(field: &Field<'_>, source: Source) -> Result<Option<Self>, Problem> {
        let resources = field.at("computeResources")?;
        // If the whole block is a placeholder, each of its settings reads as unset.
        let setting = |key| {
            if resources.is_placeholder() {
                Ok(resources.peek(key))
            } else {
                resources.at(key)
            }
        };
        let resource_type = setting("type")?;
        let type_list = setting("instanceTypes")?;
        let name = field.at("computeEnvironmentName")?;
        let strategy = setting("allocationStrategy")?;
        let max_vcpus = setting("maxvCpus")?.count()?.get();
        if !runs_ecs_jobs(field) {
            return Ok(None);
        }

        let type_name = resource_type.literal().unwrap_or_default().to_uppercase();
        let launch_type = if resources.is_placeholder() || resource_type.is_placeholder() {
            None
        } else if type_name.starts_with("FARGATE") {
            Some(LaunchType::Fargate)
        } else {
            Some(LaunchType::Ec2)
        };
        let tariff = if type_name.ends_with("SPOT") {
            Tariff::Spot
        } else {
            Tariff::OnDemand
        };
        let allocation_strategy = match strategy.text() {
            Some(text) => text,
            None if strategy.is_set() => "an unknown strategy",
            None => "BEST_FIT",
        };
        let display_name = source.resource_id.as_deref().or(name.text());
        let role = field.peek("serviceRole");
        let uses_parameter = type_list.parameter.is_some()
            || type_list
                .items()
                .iter()
                .any(|item| item.parameter.is_some());
        Ok(Some(Self {
            name: display_name.unwrap_or("with no name").into(),
            batch_name: name.literal().map(String::from),
            launch_type,
            tariff,
            allocation_strategy: allocation_strategy.to_uppercase(),
            max_vcpus,
            instance_types: read_instance_types(&type_list),
            type_list: type_list.list(),
            is_literal_list: type_list.is_list() && !uses_parameter,
            has_own_role: role.is_set()
                && !role
                    .text()
                    .is_some_and(|it| it.ends_with("AWSServiceRoleForBatch")),
            is_replaced_by_stack: source.format == Format::CloudFormation
                && field
                    .peek("replaceComputeEnvironment")
                    .text()
                    .is_none_or(|it| !it.eq_ignore_ascii_case("false")),
            place: place_from_arn(field, &["computeEnvironmentArn", "arn"]),
            line: type_list.line,
            source,
        }))
    }

    /// Returns whether `--environment` names this environment or is not given.
    pub(super) fn is_selected(&self, options: &PlacementOptions) -> bool {
        options
            .environment
            .as_ref()
            .is_none_or(|name| self.is_called(name))
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        name == self.name || self.batch_name.as_deref() == Some(name)
    }

    /// Returns whether this call of `recommend` can edit the environment's `instanceTypes`.
    pub(super) fn is_editable(&self, context: Context<'_>) -> bool {
        self.is_literal_list && self.source.is_writable(context) && !self.source.is_terraform()
    }

    /// Returns whether the strategy is `BEST_FIT`, under which Batch cannot update the types.
    pub(super) fn is_best_fit(&self) -> bool {
        self.allocation_strategy == "BEST_FIT"
    }

    /// Tells the user what happens when an edit of the instance types is deployed.
    pub(super) fn how_to_update(&self) -> Finding {
        let cause = if self.is_best_fit() {
            "Batch cannot update a BEST_FIT environment"
        } else if self.has_own_role {
            "Batch updates the instance types only under its service-linked role"
        } else if self.is_replaced_by_stack {
            "CloudFormation updates the instance types only if ReplaceComputeEnvironment is false"
        } else {
            let message = format!(
                "update {self} first. That replaces its instances, and by default ends the jobs that \
                 are still running 30 minutes later. Its other jobs may land elsewhere too"
            );
            let fix = "update it while it is idle, or raise jobExecutionTimeoutMinutes in its updatePolicy";
            return Finding::new(Code::EnvironmentChanges, message).fix(fix);
        };
        let message =
            format!("{cause}, so {self} has to be replaced. Its other jobs may land elsewhere too");
        Finding::new(Code::EnvironmentReplaced, message)
            .fix("replace it while no job is running in it")
    }

    pub(super) fn strategy(&self) -> Strategy {
        match self.allocation_strategy.as_str() {
            "BEST_FIT" => Strategy::Cheapest,
            "BEST_FIT_PROGRESSIVE" => Strategy::CheapestPerCpu,
            "BEST_FIT_PROGRESSIVE_ORDERED" | "SPOT_CAPACITY_OPTIMIZED_PRIORITIZED" => {
                Strategy::InOrder
            }
            _ => Strategy::Unpredictable,
        }
    }

    /// Returns whether Batch would launch `machine` if the environment listed it. Batch launches no
    /// burstable types. It may exceed `maxvCpus` by one instance, except under `BEST_FIT` with
    /// On-Demand instances.
    pub(super) fn can_launch(&self, machine: &Machine) -> bool {
        if machine.shared_core {
            return false;
        }
        let may_be_spot = self.launch_type.is_none() || self.tariff == Tariff::Spot;
        match self.max_vcpus {
            Some(max_vcpus) if self.is_best_fit() && !may_be_spot => machine.vcpus() <= max_vcpus,
            _ => true,
        }
    }

    /// Returns the types that the environment lists and can launch.
    pub(super) fn pool(&self, prices: &PriceList, context: Context<'_>) -> Pool {
        let mut members = Vec::new();
        for machine in prices.known() {
            if self.can_launch(machine)
                && let Some(position) = self.position_in_list(machine)
            {
                members.push((position, machine.clone()));
            }
        }
        Pool {
            members,
            strategy: self.strategy(),
            // Under Terraform every change is made by hand, so a new type is as easy as any other.
            is_open: self.is_editable(context) || self.source.is_terraform(),
        }
    }

    /// Returns the position of the entry that admits `machine`. An entry that names the type itself
    /// counts before one that names its family.
    fn position_in_list(&self, machine: &Machine) -> Option<usize> {
        let entries = &self.instance_types;
        let exact = entries.iter().position(|entry| *entry == machine.name);
        exact.or_else(|| entries.iter().position(|entry| covers(entry, machine)))
    }

    /// Returns whether `instanceTypes` covers `machine`, even if `maxvCpus` rules it out.
    pub(super) fn lists(&self, machine: &Machine) -> bool {
        self.position_in_list(machine).is_some()
    }

    /// Returns whether `instanceTypes` has the name of `machine` as its only entry.
    pub(super) fn is_pinned_to(&self, machine: &Machine) -> bool {
        matches!(self.instance_types.as_slice(), [only] if *only == machine.name)
    }

    /// Returns whether the catalog has any of the types that the environment lists.
    pub(super) fn has_known_types(&self, prices: &PriceList) -> bool {
        prices.known().any(|machine| self.lists(machine))
    }

    /// Returns the entries of `instanceTypes` that match nothing in the catalog.
    pub(super) fn unknown_types(&self, prices: &PriceList) -> Vec<&str> {
        self.instance_types
            .iter()
            .map(String::as_str)
            .filter(|entry| !prices.known().any(|machine| covers(entry, machine)))
            .collect()
    }

    /// Returns what Batch would refuse in the environment's list of types.
    pub(super) fn faults(&self, prices: &PriceList) -> Vec<Finding> {
        let listed: Vec<&Machine> = prices
            .known()
            .filter(|machine| self.lists(machine))
            .collect();
        let mut faults = Vec::new();
        // Only the T3 families are certain to be refused, so one of those is reported if possible.
        let is_t3 = |machine: &Machine| machine.family.starts_with("t3");
        let burstable = listed.iter().filter(|machine| machine.shared_core);
        if let Some(machine) = burstable.max_by_key(|machine| is_t3(machine)) {
            let family = &machine.family;
            let message = format!("{self} lists {family}, and Batch takes no burstable types");
            faults.push(
                Finding::refusal(Code::IllegalShape, is_t3(machine), message)
                    .fix("remove it from instanceTypes"),
            );
        }
        if listed.iter().any(|machine| machine.arch != listed[0].arch) {
            let message = format!("{self} mixes x86 and Arm types, which Batch refuses");
            faults.push(
                Finding::new(Code::IllegalShape, message)
                    .fix("give each architecture an environment of its own"),
            );
        }
        faults
    }
}

/// Returns whether the environment is enabled and valid, and is not for EKS.
fn runs_ecs_jobs(environment: &Field<'_>) -> bool {
    let has_value = |key, value| environment.peek(key).text() == Some(value);
    let is_eks = environment.peek("eksConfiguration").is_set()
        || has_value("containerOrchestrationType", "EKS");
    !is_eks && !has_value("state", "DISABLED") && !has_value("status", "INVALID")
}

/// Returns the entries of `instanceTypes`, or none at all if a placeholder hides any of them.
fn read_instance_types(list: &Field<'_>) -> Vec<String> {
    let mut entries = Vec::new();
    for item in list.items() {
        let Some(text) = item.literal() else {
            return Vec::new();
        };
        // A CloudFormation parameter holds its list as one text with commas.
        entries.extend(text.split(',').map(|entry| entry.trim().to_lowercase()));
    }
    entries
}

/// Returns whether an entry of `instanceTypes` stands for `machine`. An entry names a type, a
/// family, or a bundle of families. Families and bundles leave out the bare-metal sizes.
fn covers(entry: &str, machine: &Machine) -> bool {
    let family = machine.family.as_str();
    let covers_family = match entry {
        "optimal" | "default_x86_64" => DEFAULT_X86_FAMILIES.contains(&family),
        "default_arm64" => DEFAULT_ARM_FAMILIES.contains(&family),
        _ => entry == family,
    };
    entry == machine.name || (covers_family && !machine.is_metal())
}
