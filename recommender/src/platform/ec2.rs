//! The EC2 instance types that could replace a job's present one, for AWS Batch and Ray alike.

use snugfit_engine::{
    catalog::{Arch, Machine, SpeedClass},
    placement::{Candidates, SpeedFloor},
};

use super::Families;
use crate::prices::{PriceList, ShapeTraits, aws};

/// The features that a new instance type must offer, because the job has them where it runs and may
/// depend on them.
#[derive(Clone, Debug, Default)]
pub(super) struct MachineRequirements {
    pub(super) arch: Arch,
    pub(super) speed: SpeedClass,
    /// The families that the job or its environment names.
    pub(super) current_families: Vec<String>,
    /// The GPU model that the job requires, or `None` if it requires no GPU.
    pub(super) gpu_model: Option<GpuModel>,
    pub(super) gpu_count: u32,
    pub(super) local_ssd_gib: u64,
    /// Whether the job has to stay in `current_families`, because they have accelerators or hard
    /// disks that the catalog cannot compare with those of other families.
    pub(super) must_keep_family: bool,
}

#[derive(Clone, Debug)]
pub(super) enum GpuModel {
    /// Any NVIDIA model will do.
    Any,
    Named(String),
}

impl MachineRequirements {
    /// Returns the requirements of a job that runs on `machine`.
    pub(super) fn from_machine(machine: &Machine) -> Self {
        let has_hard_disks = machine.family.starts_with(['d', 'h']);
        let has_other_accelerators =
            aws::has_accelerators(&machine.family) && machine.gpu_count == 0;
        Self {
            arch: machine.arch,
            speed: machine.speed,
            current_families: vec![machine.family.clone()],
            gpu_model: machine.gpu_type.clone().map(GpuModel::Named),
            gpu_count: machine.gpu_count,
            local_ssd_gib: machine.local_ssd_gib,
            must_keep_family: has_hard_disks || has_other_accelerators,
        }
    }

    /// Returns the requirements of the job if it may change the model of its GPUs, and with it the
    /// processor and the local disks that come with that model.
    pub(super) fn with_any_gpu(&self) -> Option<Self> {
        (self.gpu_count > 0).then(|| Self {
            gpu_model: Some(GpuModel::Any),
            local_ssd_gib: 0,
            speed: SpeedClass::default(),
            must_keep_family: false,
            ..self.clone()
        })
    }

    /// Returns the types in `families` that meet the requirements.
    pub(super) fn candidates(&self, prices: &PriceList, families: &Families) -> Candidates {
        let is_candidate = |machine: &&Machine| {
            self.allows_family(&machine.family, families)
                && !machine.shared_core
                && !machine.is_metal()
                && machine.arch == self.arch
                && self.lost_feature(machine).is_none()
        };
        let machines = prices.offered().filter(is_candidate).cloned().collect();
        let mut candidates = Candidates::among(machines);
        if *families == Families::Usual {
            candidates.speed = Some(SpeedFloor {
                class: self.speed,
                current_family: None,
            });
        }
        candidates
    }

    fn allows_family(&self, family: &str, families: &Families) -> bool {
        if !families.allow(family) {
            return false;
        }
        if self.current_families.iter().any(|name| name == family) {
            return true;
        }
        let needs_gpu = self.gpu_model.is_some();
        if self.must_keep_family || aws::has_accelerators(family) != needs_gpu {
            return false;
        }
        needs_gpu || *families != Families::Usual || aws::is_general_purpose(family)
    }

    /// Describes what the job would lose on `machine`. Returns `None` if it would lose nothing.
    pub(super) fn lost_feature(&self, machine: &Machine) -> Option<&'static str> {
        let has_gpu_model = match &self.gpu_model {
            None => true,
            Some(GpuModel::Any) => machine.gpu_type.is_some(),
            Some(GpuModel::Named(model)) => machine.gpu_type.as_ref() == Some(model),
        };
        if !has_gpu_model || machine.gpu_count < self.gpu_count {
            Some("it lacks the GPUs that the job has now")
        } else if machine.local_ssd_gib < self.local_ssd_gib {
            Some("it has less local SSD than the job has now")
        } else {
            None
        }
    }
}
