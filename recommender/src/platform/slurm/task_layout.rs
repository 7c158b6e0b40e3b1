//! This module works out how many tasks a script asks Slurm for, and on how many nodes.

use super::{
    gpus,
    options::{NODES, NTASKS, NTASKS_PER_GPU, NTASKS_PER_NODE, parse_count},
};
use crate::platform::cluster::Directives;

/// How a script lays out its tasks. In Slurm's terms a task is one of a job's parallel processes.
pub(super) struct TaskLayout {
    /// The number of tasks, or `None` if a placeholder or an invalid value hides it.
    pub(super) tasks: Option<u32>,
    /// The number of tasks that each node is sure to get.
    pub(super) fewest_tasks_per_node: u32,
    /// The number of nodes that the job is sure to get.
    pub(super) fewest_nodes: u32,
    pub(super) is_on_one_node: bool,
}

impl TaskLayout {
    pub(super) fn from_directives(directives: &Directives) -> Self {
        let node_range = directives.get(NODES).map(|nodes| {
            let text = nodes.text.as_str();
            text.split_once('-').unwrap_or((text, text))
        });
        let fewest_nodes = match node_range {
            Some((fewest, _)) => parse_count(fewest),
            None => Some(1),
        };
        let tasks_per_node = directives.setting_or(NTASKS_PER_NODE, parse_count, 1).get();
        let tasks = match (directives.get(NTASKS), fewest_nodes, tasks_per_node) {
            (Some(tasks), ..) => parse_count(&tasks.text),
            (None, Some(nodes), _) if directives.contains(NTASKS_PER_GPU) => {
                let per_gpu = directives.setting_or(NTASKS_PER_GPU, parse_count, 1).get();
                let counts = gpus::stated_count(directives, nodes).zip(per_gpu);
                counts.map(|(gpus, per_gpu)| gpus.saturating_mul(per_gpu))
            }
            (None, Some(nodes), Some(per_node)) => Some(nodes.saturating_mul(per_node)),
            (None, ..) => None,
        };
        let is_on_one_node = match node_range {
            Some((_, most)) => parse_count(most) == Some(1) || tasks == Some(1),
            None => tasks.is_some_and(|tasks| tasks <= tasks_per_node.unwrap_or(1)),
        };
        // Together with `--ntasks`, `--ntasks-per-node` is only an upper limit.
        let fewest_tasks_per_node = match tasks_per_node {
            Some(per_node) if !directives.contains(NTASKS) => per_node,
            _ => 1,
        };
        // `sbatch` drops the nodes for which there is no task.
        let fewest_nodes = fewest_nodes.unwrap_or(1).min(tasks.unwrap_or(u32::MAX));
        Self {
            tasks,
            fewest_tasks_per_node,
            fewest_nodes,
            is_on_one_node,
        }
    }
}
