//! This module reads the output of `gcloud compute machine-types list --format=json`, which gives
//! the shapes of types and the zones that offer them.

use serde::Deserialize;
use snugfit_engine::catalog::{Arch, Shape};
use snugfit_proto::MilliCpu;

use crate::prices::{cloud::Cloud, gcp::LOCAL_SSD_GIB, imported::Imported};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MachineType {
    name: String,
    zone: String,
    guest_cpus: u32,
    memory_mb: u64,
    #[serde(default)]
    is_shared_cpu: bool,
    architecture: Option<String>,
    #[serde(default)]
    accelerators: Vec<Accelerator>,
    bundled_local_ssds: Option<LocalSsds>,
    deprecated: Option<Deprecation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accelerator {
    guest_accelerator_type: String,
    guest_accelerator_count: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LocalSsds {
    #[serde(default)]
    partition_count: u32,
}

#[derive(Deserialize)]
struct Deprecation {
    state: Option<String>,
}

pub(super) fn read(types: Vec<MachineType>) -> Imported {
    let mut imported = Imported::default();
    for entry in types {
        if let Some(Deprecation { state: Some(state) }) = &entry.deprecated
            && state != "ACTIVE"
        {
            continue;
        }
        let zone = entry.zone.rsplit('/').next().unwrap_or_default();
        imported
            .zones
            .entry(zone.into())
            .or_default()
            .insert(entry.name.clone());
        let family = Cloud::Gcp.family_of(&entry.name);
        let gpus = entry.accelerators.first();
        let is_arm = match &entry.architecture {
            Some(architecture) => architecture == "ARM64",
            None => Cloud::Gcp.looks_like_arm(family),
        };
        imported.add_shape(Shape {
            family: family.into(),
            arch: if is_arm { Arch::Arm } else { Arch::X86 },
            cpus: MilliCpu::cpus(entry.guest_cpus),
            memory_mib: entry.memory_mb,
            gpu_type: gpus.map(|gpus| gpus.guest_accelerator_type.clone()),
            gpu_count: gpus.map_or(0, |gpus| gpus.guest_accelerator_count),
            local_ssd_gib: entry
                .bundled_local_ssds
                .map_or(0, |ssds| u64::from(ssds.partition_count) * LOCAL_SSD_GIB),
            shared_core: entry.is_shared_cpu,
            usable_mib: None,
            name: entry.name.clone(),
        });
    }
    imported
}
