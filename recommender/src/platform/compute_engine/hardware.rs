//! This module holds Compute Engine's rules on which machine types can have which GPUs and disks.

use snugfit_engine::{
    catalog::Shape,
    finding::{Code, Finding, Severity},
};
use snugfit_proto::Bytes;

use super::vm::{Disk, Gpus, Vm};
use crate::prices::{
    custom::Custom,
    gcp::{Family, Generation, LOCAL_SSD_GIB},
};

/// An N1 with GPUs may have 6.5 GiB of memory for each vCPU that its GPUs allow.
const MAX_MEMORY_PER_VCPU: Bytes = Bytes::mib(6656);

/// A GPU model whose name contains one of these cannot be attached, but comes with its own types.
const BUNDLED_GPU_MODELS: [&str; 3] = ["-l4", "a100", "h100"];

/// Returns each number of GPUs of this model that an N1 can attach, paired with the most vCPUs that
/// the N1 may then have. Returns `None` if the model's limits are not known.
fn n1_gpu_limits(model: &str) -> Option<&'static [(u32, u32)]> {
    match model {
        "nvidia-tesla-t4" => Some(&[(1, 48), (2, 48), (4, 96)]),
        "nvidia-tesla-v100" => Some(&[(1, 12), (2, 24), (4, 48), (8, 96)]),
        "nvidia-tesla-p4" => Some(&[(1, 24), (2, 48), (4, 96)]),
        "nvidia-tesla-p100" => Some(&[(1, 16), (2, 32), (4, 96)]),
        _ => None,
    }
}

/// Returns the numbers of local SSDs that a VM of this shape can have, or `None` if they are not
/// known. The list is empty if the shape takes no local SSD.
fn allowed_ssd_counts(shape: &Shape, gpus: Option<&Gpus>) -> Option<Vec<u32>> {
    let steps_between = |fewest: u32, most: u32| {
        let mut counts = vec![1, 2, 4, 8, 16, 24];
        counts.retain(|count| (fewest..=most).contains(count));
        counts
    };
    let has_t4 = gpus.is_some_and(|gpus| gpus.model == "nvidia-tesla-t4");
    Some(match (shape.family.as_str(), shape.vcpus()) {
        _ if shape.local_ssd_gib > 0 => vec![(shape.local_ssd_gib / LOCAL_SSD_GIB) as u32],
        ("n1", _) if has_t4 => (1..=8).chain([16]).collect(),
        ("n1", _) => (1..=8).chain([16, 24]).collect(),
        ("n2", ..=10) | ("n2d", ..=16) => steps_between(1, 24),
        ("n2", ..=20) | ("n2d", ..=48) => steps_between(2, 24),
        ("n2", ..=40) | ("n2d", ..=80) => steps_between(4, 24),
        ("n2", ..=80) | ("n2d", _) => steps_between(8, 24),
        ("n2", _) => steps_between(16, 24),
        ("c2", ..=8) | ("c2d", ..=16) => steps_between(1, 8),
        ("c2", ..=16) | ("c2d", ..=32) => steps_between(2, 8),
        ("c2", ..=30) | ("c2d", ..=56) | ("m3", ..=64) => steps_between(4, 8),
        ("c2" | "c2d" | "m3", _) => vec![8],
        ("a2", _) => steps_between(shape.gpu_count.min(8), 8),
        ("g2", _) => vec![shape.gpu_count],
        ("g4", ..12) => Vec::new(),
        ("g4", vcpus) => vec![vcpus / 12],
        ("m1", 40) => (1..=5).collect(),
        ("m1", 80) => (1..=8).collect(),
        ("e2" | "n4" | "n4a" | "n4d" | "t2a" | "t2d" | "h3" | "m1" | "m2" | "m4", _) => Vec::new(),
        ("c3" | "c3d" | "c4" | "c4a" | "c4d" | "c4n", _) => Vec::new(),
        _ => return None,
    })
}

impl Vm {
    /// Returns whether the rules for the VM's GPUs and local SSDs on `shape` are known.
    pub(super) fn has_known_rules(&self, shape: &Shape) -> bool {
        let gpu_rules_are_known = match &self.gpus {
            Some(gpus) => shape.gpu_type.is_some() || n1_gpu_limits(&gpus.model).is_some(),
            None => true,
        };
        let ssd_rules_are_known = self.local_ssds == 0 || allowed_ssd_counts(shape, None).is_some();
        gpu_rules_are_known && ssd_rules_are_known
    }

    /// Returns an error if the VM names a custom type in a family that has none. No catalog holds
    /// such a type, so the name is all that can be checked.
    pub(crate) fn check_type_name(&self) -> Option<Finding> {
        let name = self.machine_type.get()?;
        if !name.contains("-custom-") || !name.starts_with(['c', 't']) {
            return None;
        }
        let message = format!("{name} is not legal: the C and T families have no custom types");
        let finding = Finding::new(Code::IllegalShape, message).at(self.machine_type.line);
        Some(finding.fix("name a predefined type, or a custom N2 or N4"))
    }

    /// Returns the reasons why the VM would not work if it had the given shape.
    pub(super) fn check_on(&self, shape: &Shape) -> Vec<Finding> {
        let mut findings = Vec::new();
        findings.extend(self.check_min_vcpus(shape));
        findings.extend(check_custom_type(shape));
        if let Some(gpus) = &self.gpus {
            findings.extend(check_gpus(gpus, shape));
        }
        findings.extend(self.check_local_ssds(shape));
        for finding in &mut findings {
            finding.line = Some(self.machine_type.line);
        }
        for disk in &self.disks {
            findings.extend(check_disk(disk, shape));
        }
        findings
    }

    pub(super) fn check_min_vcpus(&self, shape: &Shape) -> Option<Finding> {
        let min_vcpus = self.min_vcpus?;
        if shape.vcpus() >= min_vcpus {
            return None;
        }
        let message = format!(
            "a container's options name {min_vcpus} CPUs, more than {} has",
            shape.name
        );
        Some(Finding::new(Code::ContainerLimit, message).fix("lower them, or name a larger type"))
    }

    fn check_local_ssds(&self, shape: &Shape) -> Option<Finding> {
        let (name, count) = (&shape.name, self.local_ssds);
        let allowed = allowed_ssd_counts(shape, self.gpus.as_ref())?;
        if count == 0 || allowed.contains(&count) {
            return None;
        }
        // Some bundled SSDs are larger than attachable ones, so their number is only an estimate.
        let is_certain = shape.local_ssd_gib == 0;
        let refusal = |message| Finding::refusal(Code::IllegalShape, is_certain, message);
        if allowed.is_empty() {
            let message = format!("{name} takes no local SSD");
            return Some(refusal(message).fix("name a type that does, such as an N2"));
        }
        let message = format!("{name} cannot have {count} local SSDs of {LOCAL_SSD_GIB} GiB");
        Some(refusal(message).fix(ask_for_one_of(allowed)))
    }
}

fn check_gpus(gpus: &Gpus, shape: &Shape) -> Option<Finding> {
    let (name, model) = (&shape.name, &gpus.model);
    if let Some(bundled_model) = &shape.gpu_type {
        let bundled = Gpus {
            model: bundled_model.clone(),
            count: shape.gpu_count,
        };
        if bundled == *gpus {
            return None;
        }
        let message = format!("{name} comes with {bundled}, not {gpus}");
        let warning = Finding::with_severity(Code::IllegalShape, Severity::Warning, message);
        return Some(warning.fix("leave the accelerators out, or name a type that has them"));
    }
    if BUNDLED_GPU_MODELS.iter().any(|part| model.contains(part)) {
        let message = format!("{model} comes only with types of its own, and {name} is none");
        return Some(Finding::new(Code::IllegalShape, message).fix("name a G2, A2 or A3 type"));
    }
    if shape.family != "n1" {
        let message =
            format!("GPUs can be attached only to N1 types, and {name} has none of its own");
        let fix = "name an N1 type, or one that comes with this GPU";
        return Some(Finding::new(Code::IllegalShape, message).fix(fix));
    }
    check_gpus_on_n1(gpus, shape)
}

fn check_gpus_on_n1(gpus: &Gpus, shape: &Shape) -> Option<Finding> {
    let limits = n1_gpu_limits(&gpus.model)?;
    // Google's own tables confirm the limits only for the T4 and the V100.
    let is_certain = gpus.model.ends_with("t4") || gpus.model.ends_with("v100");
    let refusal = |message| Finding::refusal(Code::IllegalShape, is_certain, message);
    let Some(&(_, max_vcpus)) = limits.iter().find(|(count, _)| *count == gpus.count) else {
        let fix = ask_for_one_of(limits.iter().map(|&(count, _)| count));
        return Some(refusal(format!("a VM cannot have {gpus}")).fix(fix));
    };
    let max_memory = MAX_MEMORY_PER_VCPU * max_vcpus;
    if shape.vcpus() <= max_vcpus && shape.memory() <= max_memory {
        return None;
    }
    let message = format!(
        "{gpus} allows at most {max_vcpus} vCPUs and {max_memory}, and {} has more",
        shape.name
    );
    Some(refusal(message).fix("name a smaller type, or ask for more GPUs"))
}

fn check_disk(disk: &Disk, shape: &Shape) -> Option<Finding> {
    let family = Family::named(&shape.family);
    if family.takes_disk(&disk.disk_type)? {
        return None;
    }
    let is_old_family = family.generation == Generation::UpToSecond;
    let is_certain = family.is_general_purpose && (disk.is_boot || !is_old_family);
    let supported_type = if family.generation == Generation::Fourth {
        "hyperdisk-balanced"
    } else {
        "pd-balanced"
    };
    let message = format!(
        "{} cannot use a {} disk, so its VMs fail to start",
        shape.name, disk.disk_type
    );
    let refusal = Finding::refusal(Code::IllegalShape, is_certain, message).at(disk.line);
    Some(refusal.fix(format!("set the disk's type to {supported_type}")))
}

/// Returns a finding if `shape` is a custom type whose vCPUs or memory break its family's rules.
pub(super) fn check_custom_type(shape: &Shape) -> Option<Finding> {
    let violation = Custom::parse(&shape.name)?.violation()?;
    let (nearest, fix) = match violation.nearest.last() {
        Some(name) => (
            violation.nearest.join(", "),
            format!("set the machine type to {name}"),
        ),
        None => ("none".into(), "name a predefined type".into()),
    };
    let message = format!(
        "{} is not legal: {}. Nearest legal names: {nearest}",
        shape.name, violation.rule
    );
    Some(Finding::refusal(Code::IllegalShape, violation.is_certain, message).fix(fix))
}

/// Words the fix for a number of GPUs or SSDs that is not among the allowed `counts`.
fn ask_for_one_of(counts: impl IntoIterator<Item = u32>) -> String {
    let counts: Vec<_> = counts.into_iter().map(|count| count.to_string()).collect();
    format!("ask for one of {}", counts.join(", "))
}
