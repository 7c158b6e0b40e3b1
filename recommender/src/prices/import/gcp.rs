//! `gcloud compute machine-types list --format=json`: shapes, and which zones offer them.

use serde::Deserialize;
use snugfit_engine::catalog::{Arch, Shape};
use snugfit_proto::MilliCpu;

use crate::prices::{Cloud, Imported, gcp::LOCAL_SSD_GIB};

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
    for found in types {
        if found
            .deprecated
            .and_then(|note| note.state)
            .is_some_and(|state| state != "ACTIVE")
        {
            continue;
        }
        let zone = found.zone.rsplit('/').next().unwrap_or_default();
        imported
            .zones
            .entry(zone.into())
            .or_default()
            .insert(found.name.clone());
        let (family, gpus) = (
            Cloud::Gcp.family_of(&found.name),
            found.accelerators.first(),
        );
        let is_arm = found
            .architecture
            .map_or(Cloud::Gcp.looks_like_arm(family), |arch| arch == "ARM64");
        imported.add_shape(Shape {
            family: family.into(),
            arch: if is_arm { Arch::Arm } else { Arch::X86 },
            cpus: MilliCpu::cpus(found.guest_cpus),
            memory_mib: found.memory_mb,
            gpu_type: gpus.map(|gpus| gpus.guest_accelerator_type.clone()),
            gpu_count: gpus.map_or(0, |gpus| gpus.guest_accelerator_count),
            local_ssd_gib: found
                .bundled_local_ssds
                .map_or(0, |ssds| u64::from(ssds.partition_count) * LOCAL_SSD_GIB),
            shared_core: found.is_shared_cpu,
            usable_mib: None,
            name: found.name.clone(),
        });
    }
    imported
}
