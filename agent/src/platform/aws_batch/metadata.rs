//! The service through which ECS tells a container about itself, on EC2 and on Fargate. It runs on
//! the container's own host, and needs no credentials.

use std::time::Duration;

use serde::Deserialize;
use snugfit_proto::Bytes;

use super::{CONTAINER_NAME_LABEL, ONLY_CONTAINER, SHARES_PER_VCPU, SHARES_WITHOUT_REQUEST};
use crate::platform::definition::{ContainerLabels, ContainerResources};

/// ECS puts the address of the service into this variable.
pub(super) const URL_VARIABLE: &str = "ECS_CONTAINER_METADATA_URI_V4";
const TIMEOUT: Duration = Duration::from_millis(500);
const MAX_RESPONSE_BYTES: u64 = 256 * 1024;

/// The description of a container or of its task.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Description {
    labels: ContainerLabels,
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    /// This counts shares for a container, and vCPUs for a task.
    #[serde(rename = "CPU")]
    cpu: f64,
    #[serde(rename = "Memory")]
    memory_mib: u64,
}

/// Returns what Docker's files would say about the container, or `None` if ECS does not answer.
pub(super) fn describe_container(url: &str) -> Option<(ContainerLabels, ContainerResources)> {
    let Description { labels, limits } = fetch(url)?;
    let mut resources = ContainerResources {
        memory: Bytes::mib(limits.memory_mib).0,
        cpu_shares: limits.cpu as u64,
    };
    // On Fargate the request of a job with one container belongs to its task.
    let is_alone = labels
        .get(CONTAINER_NAME_LABEL)
        .is_some_and(|name| name == ONLY_CONTAINER);
    if is_alone
        && (resources.memory == 0 || resources.cpu_shares <= SHARES_WITHOUT_REQUEST)
        && let Some(task) = fetch(&format!("{url}/task"))
    {
        resources = ContainerResources {
            memory: Bytes::mib(task.limits.memory_mib).0,
            cpu_shares: (task.limits.cpu * SHARES_PER_VCPU) as u64,
        };
    }
    Some((labels, resources))
}

fn fetch(url: &str) -> Option<Description> {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .build();
    let mut response = ureq::Agent::from(config).get(url).call().ok()?;
    let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES);
    serde_json::from_slice(&body.read_to_vec().ok()?).ok()
}
