//! The EC2 types that could take another's place, for AWS Batch and Ray alike.

use snugfit_engine::{
    catalog::{Arch, Machine, SpeedClass},
    placement::{Candidates, SpeedFloor},
};

use super::Families;
use crate::prices::{PriceList, ShapeTraits, aws};

/// What a job has where it runs now, and may depend on.
#[derive(Clone, Debug, Default)]
pub(super) struct Needs {
    pub(super) arch: Arch,
    pub(super) speed: SpeedClass,
    /// The families that the job or its environment names.
    pub(super) own_families: Vec<String>,
    /// `None` inside stands for any NVIDIA model.
    pub(super) gpu_model: Option<Option<String>>,
    pub(super) gpu_count: u32,
    pub(super) local_ssd_gib: u64,
    /// It has chips or disks that the catalog cannot compare.
    pub(super) keeps_family: bool,
}

impl Needs {
    pub(super) fn of(now: &Machine) -> Self {
        let has_hard_disks = now.family.starts_with(['d', 'h']);
        Self {
            arch: now.arch,
            speed: now.speed,
            own_families: vec![now.family.clone()],
            gpu_model: now.gpu_type.clone().map(Some),
            gpu_count: now.gpu_count,
            local_ssd_gib: now.local_ssd_gib,
            keeps_family: has_hard_disks
                || (aws::has_accelerators(&now.family) && now.gpu_count == 0),
        }
    }

    pub(super) fn candidates(&self, prices: &PriceList, families: &Families) -> Candidates {
        let is_candidate = |machine: &&Machine| {
            let is_own = self.own_families.contains(&machine.family);
            let is_usual =
                is_own || self.gpu_model.is_some() || aws::is_general_purpose(&machine.family);
            families.allow(&machine.family)
                && (is_usual || *families != Families::Usual)
                && (is_own || aws::has_accelerators(&machine.family) == self.gpu_model.is_some())
                && (is_own || !self.keeps_family)
                && !machine.shared_core
                && !machine.is_metal()
                && machine.arch == self.arch
                && self.loss_on(machine).is_none()
        };
        let speed = (*families == Families::Usual).then_some(SpeedFloor {
            class: self.speed,
            current_family: None,
        });
        Candidates {
            speed,
            ..Candidates::among(prices.offered().filter(is_candidate).cloned().collect())
        }
    }

    /// What the job would lose on `machine`.
    pub(super) fn loss_on(&self, machine: &Machine) -> Option<&'static str> {
        let has_model = |model: &Option<String>| {
            model
                .as_ref()
                .map_or(machine.gpu_type.is_some(), |_| *model == machine.gpu_type)
        };
        if self
            .gpu_model
            .as_ref()
            .is_some_and(|model| !has_model(model))
            || machine.gpu_count < self.gpu_count
        {
            Some("it lacks the GPUs that the job has now")
        } else if machine.local_ssd_gib < self.local_ssd_gib {
            Some("it has less local SSD than the job has now")
        } else {
            None
        }
    }
}
