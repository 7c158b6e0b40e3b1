//! These cases cover the findings about a Ray cluster's node types.

use serde_json::json;

use super::job::Job;
use crate::support::run_of;

/// Returns a cluster whose only node type is the head, an `n2-standard-2` that declares `cpus`.
fn head(cpus: u32, max_workers: u32) -> Job {
    let node = json!({"resources": {"CPU": cpus}, "node_config": {"machineType": "n2-standard-2"}});
    let cluster = json!({
        "provider": {"type": "gcp"},
        "max_workers": max_workers,
        "head_node_type": "head",
        "available_node_types": {"head": node},
    });
    Job::new("cluster.yaml", cluster)
}

cases! {
    remote_memory: warning, "room for 0 of them, and without `memory=` Ray may start 2",
        head(2, 0).with_runs(vec![run_of("w::load", 6000, 1)]).advise("");
    resources_mismatch: warning, "CPU is declared as 8, and n2-standard-2 has 2",
        head(8, 0).check("");
    head_too_small: warning, "for the head of up to 10 workers",
        head(2, 10).check("");
    nodes_replaced: warning, "will replace the head",
        head(2, 0).advise("--memory 12G --cpus 2");
    more_tasks_at_once: warning, "8 tasks at once instead of 2, with less memory for each",
        head(2, 0).advise("--memory 6G --cpus 8 --machine n2-highcpu-8");
    fewer_tasks_at_once: note, "instead of 2, and none that asks for more CPUs",
        head(2, 0).advise("--memory 6G --cpus 1");
    resources_kept: note, "CPU stays at 2 on 8 vCPUs",
        head(2, 0).advise("--memory 20G --cpus 2 --machine n2-standard-8");
}
