//! A compute environment: the instance types that it may launch, and how it picks among them.

use std::fmt;

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::{Code, Finding},
    placement::{Pool, Strategy},
};

use super::source::{self, Format, Home};
use crate::{
    document::Problem,
    platform::{PlacementOptions, context::Place, edit_target::List, field::Field},
    prices::{PriceList, ShapeTraits},
};

/// AWS changes the bundles without notice.
pub(super) const DEFAULT_X86: [&str; 4] = ["m6i", "c6i", "r6i", "c7i"];
const DEFAULT_ARM: [&str; 4] = ["m6g", "c6g", "r6g", "c7g"];

#[derive(Clone)]
pub(super) struct Environment {
    pub(super) home: Home,
    pub(super) name: String,
    /// In Batch, where `name` is that in its template.
    real_name: Option<String>,
    /// `None` if a placeholder hides it.
    pub(super) is_fargate: Option<bool>,
    may_be_spot: bool,
    pub(super) tariff: Tariff,
    pub(super) strategy: String,
    pub(super) max_vcpus: Option<u32>,
    /// `None` if Batch does not launch its instances, or a placeholder hides them.
    pub(super) types: Option<Vec<String>>,
    pub(super) list: List,
    is_plain_list: bool,
    pub(super) place: Option<Place>,
    line: usize,
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "environment {} ({}:{})",
            self.name, self.home.file_name, self.line
        )
    }
}

impl Environment {
    /// `None` if it can run no ECS job.
    pub(super) fn read(field: &Field<'_>, home: Home) -> Result<Option<Self>, Problem> {
        let resources = field.at("computeResources")?;
        let is_hidden = resources.is_placeholder() || resources.peek("type").is_placeholder();
        let setting = |key| {
            if resources.is_placeholder() {
                Ok(resources.peek(key))
            } else {
                resources.at(key)
            }
        };
        let (kind, list) = (setting("type")?, setting("instanceTypes")?);
        let kind = kind.literal().unwrap_or_default().to_uppercase();
        let entries = list
            .items()
            .iter()
            .map(Field::literal)
            .collect::<Option<Vec<_>>>();
        // A CloudFormation parameter holds its list as one text.
        let types = entries.map(|entries| {
            entries
                .iter()
                .flat_map(|entry| entry.split(','))
                .map(|entry| entry.trim().to_lowercase())
                .collect::<Vec<_>>()
        });
        let (name, strategy) = (
            field.at("computeEnvironmentName")?,
            setting("allocationStrategy")?,
        );
        let environment = Self {
            name: home
                .title
                .as_deref()
                .or(name.text())
                .unwrap_or("with no name")
                .into(),
            real_name: name.literal().map(String::from),
            is_fargate: (!is_hidden).then(|| kind.starts_with("FARGATE")),
            may_be_spot: is_hidden || kind.ends_with("SPOT"),
            tariff: if kind.ends_with("SPOT") {
                Tariff::Spot
            } else {
                Tariff::OnDemand
            },
            strategy: strategy
                .text()
                .unwrap_or(if strategy.is_set() {
                    "an unknown strategy"
                } else {
                    "BEST_FIT"
                })
                .to_uppercase(),
            max_vcpus: setting("maxvCpus")?.count()?.get(),
            types: types.filter(|types| !types.is_empty() && !resources.is_placeholder()),
            is_plain_list: list.is_list()
                && list
                    .items()
                    .iter()
                    .chain([&list])
                    .all(|item| item.parameter.is_none()),
            list: list.list(),
            place: source::place(field, &["computeEnvironmentArn", "arn"]),
            line: list.line,
            home,
        };
        let says = |key, value| field.peek(key).text() == Some(value);
        let is_eks =
            field.peek("eksConfiguration").is_set() || says("containerOrchestrationType", "EKS");
        Ok(
            (!is_eks && !says("state", "DISABLED") && !says("status", "INVALID"))
                .then_some(environment),
        )
    }

    pub(super) fn is_wished(&self, options: &PlacementOptions) -> bool {
        options
            .environment
            .as_ref()
            .is_none_or(|name| *name == self.name || Some(name) == self.real_name.as_ref())
    }

    pub(super) fn is_editable(&self) -> bool {
        self.is_plain_list && !self.home.is_context && self.home.format != Format::Terraform
    }

    /// Batch cannot update such a one's instance types.
    pub(super) fn is_best_fit(&self) -> bool {
        self.strategy == "BEST_FIT"
    }

    /// Every other strategy may pass `maxvCpus` by one instance.
    pub(super) fn can_launch(&self, machine: &Machine) -> bool {
        let is_strict = self.is_best_fit() && !self.may_be_spot;
        !machine.shared_core
            && self
                .max_vcpus
                .is_none_or(|most| !is_strict || machine.vcpus() <= most)
    }

    pub(super) fn pool(&self, prices: &PriceList) -> Pool {
        let types = self.types.as_deref().unwrap_or_default();
        // A size that is named keeps its own place, apart from its family's.
        let place_of = |machine: &Machine| {
            let named = types.iter().position(|entry| *entry == machine.name);
            named.or_else(|| types.iter().position(|entry| covers(entry, machine)))
        };
        let members = prices.known().filter(|machine| self.can_launch(machine));
        Pool {
            members: members
                .filter_map(|machine| Some((place_of(machine)?, machine.clone())))
                .collect(),
            strategy: match self.strategy.as_str() {
                "BEST_FIT" => Strategy::Cheapest,
                "BEST_FIT_PROGRESSIVE" => Strategy::CheapestPerCpu,
                "BEST_FIT_PROGRESSIVE_ORDERED" | "SPOT_CAPACITY_OPTIMIZED_PRIORITIZED" => {
                    Strategy::InOrder
                }
                _ => Strategy::Unpredictable,
            },
            is_open: self.is_editable() || self.home.format == Format::Terraform,
        }
    }

    /// Whatever `maxvCpus` says.
    pub(super) fn lists(&self, machine: &Machine) -> bool {
        self.types
            .iter()
            .flatten()
            .any(|entry| covers(entry, machine))
    }

    pub(super) fn unknown_types(&self, prices: &PriceList) -> Vec<&str> {
        let is_unknown = |entry: &&String| !prices.known().any(|machine| covers(entry, machine));
        self.types
            .iter()
            .flatten()
            .filter(is_unknown)
            .map(String::as_str)
            .collect()
    }

    pub(super) fn faults(&self, prices: &PriceList) -> Vec<Finding> {
        let listed: Vec<&Machine> = prices
            .known()
            .filter(|machine| self.lists(machine))
            .collect();
        let mut faults = Vec::new();
        if let Some(burstable) = listed
            .iter()
            .filter(|machine| machine.shared_core)
            .max_by_key(|m| m.family.starts_with("t3"))
        {
            let message = format!(
                "{self} lists {}, and Batch takes no burstable types",
                burstable.family
            );
            faults.push(
                Finding::refusal(
                    Code::IllegalShape,
                    burstable.family.starts_with("t3"),
                    message,
                )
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

/// A family or a bundle leaves out the metal sizes.
fn covers(entry: &str, machine: &Machine) -> bool {
    let families = match entry {
        "optimal" | "default_x86_64" => &DEFAULT_X86[..],
        "default_arm64" => &DEFAULT_ARM[..],
        _ => &[entry][..],
    };
    entry == machine.name || (families.contains(&machine.family.as_str()) && !machine.is_metal())
}
