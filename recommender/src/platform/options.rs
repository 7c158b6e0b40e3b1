//! What the user has said about where a job may run.

use serde::{Deserialize, Serialize};

/// The flags and the configured defaults that affect a job's machine or cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlacementOptions {
    /// The region from `--region`, which counts before the job file's own.
    pub(crate) region: Option<String>,
    /// The region from `snugfit.toml`, which applies to job files that name none.
    pub(crate) default_region: Option<String>,
    pub(crate) families: Families,
    /// The only machine type that the job may use.
    pub(crate) machine: Option<String>,
    /// The name of the compute environment that the jobs run in.
    pub(crate) environment: Option<String>,
    /// Whether a compute environment may be narrowed to the chosen type.
    pub(crate) pin: bool,
    pub(crate) consumable: Option<Consumable>,
}

impl PlacementOptions {
    /// Returns whether a job may stay on the machine type with this name and family.
    pub(super) fn accept(&self, name: &str, family: &str) -> bool {
        match &self.machine {
            Some(only) => only == name,
            None => self.families.allow(family),
        }
    }

    /// Returns only the options that describe the site, without those that ask for another machine.
    /// A job is checked under these.
    pub(crate) fn site_only(&self) -> Self {
        Self {
            families: Families::default(),
            machine: None,
            pin: false,
            ..self.clone()
        }
    }
}

/// The machine families that a job may move to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Families {
    /// The general-purpose families that are no slower than the job's own.
    #[default]
    Usual,
    Any,
    Only(Vec<String>),
}

impl Families {
    pub(crate) fn allow(&self, family: &str) -> bool {
        match self {
            Self::Usual | Self::Any => true,
            Self::Only(names) => names.iter().any(|name| name == family),
        }
    }
}

/// How a cluster sets memory aside for a job. The variants' comments are the help of
/// `--consumable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consumable {
    /// The request is set aside once for each slot
    Yes,
    /// The request is set aside once for the whole job
    Job,
    /// Nothing is set aside, though limits are still multiplied by the slots
    No,
}
