//! Which machine types Compute Engine lets a VM have, given its GPUs and disks.

use snugfit_engine::{
    catalog::Shape,
    finding::{Code, Finding, Severity},
};
use snugfit_proto::Bytes;

use super::{Vm, vm::Gpus};
use crate::prices::{
    custom::Custom,
    gcp::{Family, Generation, LOCAL_SSD_GIB},
};

/// For each number of GPUs, the most vCPUs of an N1. Each allows 6.5 GiB.
fn gpu_limits(model: &str) -> Option<&'static [(u32, u32)]> {
    match model {
        "nvidia-tesla-t4" => Some(&[(1, 48), (2, 48), (4, 96)]),
        "nvidia-tesla-v100" => Some(&[(1, 12), (2, 24), (4, 48), (8, 96)]),
        "nvidia-tesla-p4" => Some(&[(1, 24), (2, 48), (4, 96)]),
        "nvidia-tesla-p100" => Some(&[(1, 16), (2, 32), (4, 96)]),
        _ => None,
    }
}

/// The numbers of local SSDs that can be attached. `None` if that is not known.
fn ssd_counts(shape: &Shape, gpus: Option<&Gpus>) -> Option<Vec<u32>> {
    let powers = |least: u32, most: u32| {
        [1, 2, 4, 8, 16, 24]
            .into_iter()
            .filter(|n| (least..=most).contains(n))
            .collect()
    };
    let has_t4 = gpus.is_some_and(|gpus| gpus.model == "nvidia-tesla-t4");
    Some(match (shape.family.as_str(), shape.vcpus()) {
        _ if shape.local_ssd_gib > 0 => vec![(shape.local_ssd_gib / LOCAL_SSD_GIB) as u32],
        ("n1", _) => (1..=8).chain([16]).chain((!has_t4).then_some(24)).collect(),
        ("n2", ..=10) | ("n2d", ..=16) => powers(1, 24),
        ("n2", ..=20) | ("n2d", ..=48) => powers(2, 24),
        ("n2", ..=40) | ("n2d", ..=80) => powers(4, 24),
        ("n2", ..=80) | ("n2d", _) => powers(8, 24),
        ("n2", _) => powers(16, 24),
        ("c2", ..=8) | ("c2d", ..=16) => powers(1, 8),
        ("c2", ..=16) | ("c2d", ..=32) => powers(2, 8),
        ("c2", ..=30) | ("c2d", ..=56) | ("m3", ..=64) => powers(4, 8),
        ("c2" | "c2d" | "m3", _) => powers(8, 8),
        ("a2", _) => powers(shape.gpu_count.min(8), 8),
        ("g2", _) => vec![shape.gpu_count],
        ("g4", vcpus) => Vec::from_iter((vcpus >= 12).then_some(vcpus / 12)),
        ("m1", 40) => (1..=5).collect(),
        ("m1", 80) => (1..=8).collect(),
        ("e2" | "n4" | "n4a" | "n4d" | "t2a" | "t2d" | "h3" | "m1" | "m2" | "m4", _) => Vec::new(),
        ("c3" | "c3d" | "c4" | "c4a" | "c4d" | "c4n", _) => Vec::new(),
        _ => return None,
    })
}

fn listed(counts: impl IntoIterator<Item = u32>) -> String {
    counts
        .into_iter()
        .map(|count| count.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

impl Vm {
    /// Whether the rules for its GPUs and SSDs on `shape` are known at all.
    pub(super) fn has_known_rules(&self, shape: &Shape) -> bool {
        let knows_gpus =
            |gpus: &Gpus| shape.gpu_type.is_some() || gpu_limits(&gpus.model).is_some();
        self.gpus.as_ref().is_none_or(knows_gpus)
            && (self.local_ssds == 0 || ssd_counts(shape, None).is_some())
    }

    /// For a name that is in no catalog because there can be no such type.
    pub(crate) fn name_breach(&self) -> Option<Finding> {
        let name = self
            .machine
            .get()
            .filter(|name| name.contains("-custom-") && name.starts_with(['c', 't']))?;
        let message = format!("{name} is not legal: the C and T families have no custom types");
        Some(
            Finding::new(Code::IllegalShape, message)
                .at(self.machine.line)
                .fix("name a predefined type, or a custom N2 or N4"),
        )
    }

    /// Why Compute Engine would refuse this VM as a `shape`.
    pub(super) fn breaches(&self, shape: &Shape) -> Vec<Finding> {
        let few_cpus = (shape.vcpus() < self.fewest_vcpus).then(|| {
            let message = format!(
                "a container's options name {} CPUs, more than {} has",
                self.fewest_vcpus, shape.name
            );
            Finding::new(Code::ContainerLimit, message).fix("lower them, or name a larger type")
        });
        let at_machine = [
            few_cpus,
            custom_breach(shape),
            self.gpu_breach(shape),
            self.ssd_breach(shape),
        ];
        let at_machine = at_machine
            .into_iter()
            .flatten()
            .map(|finding| finding.at(self.machine.line));
        at_machine.chain(self.disk_breaches(shape)).collect()
    }

    fn gpu_breach(&self, shape: &Shape) -> Option<Finding> {
        let (gpus, name) = (self.gpus.as_ref()?, &shape.name);
        if let Some(model) = &shape.gpu_type {
            let own = Gpus {
                model: model.clone(),
                count: shape.gpu_count,
            };
            let breach = Finding::with_severity(
                Code::IllegalShape,
                Severity::Warning,
                format!("{name} comes with {own}, not {gpus}"),
            );
            return (own != *gpus)
                .then(|| breach.fix("leave the accelerators out, or name a type that has them"));
        }
        let limits = gpu_limits(&gpus.model);
        if ["-l4", "a100", "h100"]
            .iter()
            .any(|model| gpus.model.contains(model))
        {
            let message = format!(
                "{} comes only with types of its own, and {name} is none",
                gpus.model
            );
            return Some(Finding::new(Code::IllegalShape, message).fix("name a G2, A2 or A3 type"));
        }
        if shape.family != "n1" {
            let message =
                format!("GPUs can be attached only to N1 types, and {name} has none of its own");
            return Some(
                Finding::new(Code::IllegalShape, message)
                    .fix("name an N1 type, or one that comes with this GPU"),
            );
        }
        // The other models' limits are not confirmed by Google's own tables.
        let is_certain = gpus.model.ends_with("t4") || gpus.model.ends_with("v100");
        let refuse =
            |message, fix| Finding::refusal(Code::IllegalShape, is_certain, message).fix(fix);
        let Some(&(_, vcpus)) = limits?.iter().find(|(count, _)| *count == gpus.count) else {
            let counts = listed(limits?.iter().map(|&(count, _)| count));
            return Some(refuse(
                format!("a VM cannot have {gpus}"),
                format!("ask for one of {counts}"),
            ));
        };
        let memory = Bytes::mib(6656) * vcpus;
        (shape.vcpus() > vcpus || shape.memory() > memory).then(|| {
            let message =
                format!("{gpus} allows at most {vcpus} vCPUs and {memory}, and {name} has more");
            refuse(message, "name a smaller type, or ask for more GPUs".into())
        })
    }

    fn ssd_breach(&self, shape: &Shape) -> Option<Finding> {
        let (name, asked) = (&shape.name, self.local_ssds);
        let counts = ssd_counts(shape, self.gpus.as_ref())
            .filter(|counts| asked > 0 && !counts.contains(&asked))?;
        let (message, fix) = match counts[..] {
            [] => (
                format!("{name} takes no local SSD"),
                "name a type that does, such as an N2".into(),
            ),
            _ => (
                format!("{name} cannot have {asked} local SSDs of {LOCAL_SSD_GIB} GiB"),
                format!("ask for one of {}", listed(counts)),
            ),
        };
        // Some bundled disks are larger than the attachable ones, so their number is not sure.
        Some(Finding::refusal(Code::IllegalShape, shape.local_ssd_gib == 0, message).fix(fix))
    }

    fn disk_breaches(&self, shape: &Shape) -> impl Iterator<Item = Finding> {
        let family = Family::named(&shape.family);
        let refused = self
            .disks
            .iter()
            .filter(move |disk| family.takes_disk(&disk.kind) == Some(false));
        refused.map(move |disk| {
            let is_old = family.generation == Generation::UpToSecond;
            let is_certain = family.is_general_purpose && (disk.is_boot || !is_old);
            let other = if family.generation == Generation::Fourth {
                "hyperdisk-balanced"
            } else {
                "pd-balanced"
            };
            let message = format!(
                "{} cannot use a {} disk, so its VMs fail to start",
                shape.name, disk.kind
            );
            Finding::refusal(Code::IllegalShape, is_certain, message)
                .at(disk.line)
                .fix(format!("set the disk's type to {other}"))
        })
    }
}

pub(super) fn custom_breach(shape: &Shape) -> Option<Finding> {
    let breach = Custom::parse(&shape.name)?.breach()?;
    let nearest = if breach.nearest.is_empty() {
        "none".into()
    } else {
        breach.nearest.join(", ")
    };
    let message = format!(
        "{} is not legal: {}. Nearest legal names: {nearest}",
        shape.name, breach.rule
    );
    let fix = breach
        .nearest
        .last()
        .map_or("name a predefined type".into(), |name| {
            format!("set the machine type to {name}")
        });
    Some(Finding::refusal(Code::IllegalShape, breach.is_certain, message).fix(fix))
}
