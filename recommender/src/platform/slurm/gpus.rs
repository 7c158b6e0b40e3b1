//! This module works out how many GPUs a script asks Slurm for.

use snugfit_engine::placement::Per;

use super::{
    options::{GPUS, GPUS_PER_NODE, GPUS_PER_TASK, GRES, NODES, NTASKS, parse_count},
    task_layout::TaskLayout,
};
use crate::platform::cluster::Directives;

/// Returns the GPUs by which `--mem-per-gpu` is multiplied, or `None` if the script does not spell
/// out their number.
pub(super) fn multiplier(directives: &Directives, layout: &TaskLayout) -> Option<Per> {
    let for_tasks = || count_in(directives, GPUS_PER_TASK)?.checked_mul(layout.tasks?);
    let in_all = stated_count(directives, layout.fewest_nodes).max(for_tasks())?;
    // Slurm takes as many nodes as `--gpus` needs, unless the script limits the nodes or the tasks.
    let may_add_nodes =
        directives.contains(GPUS) && !directives.contains(NODES) && !directives.contains(NTASKS);
    let on_host = if layout.is_on_one_node && !may_add_nodes {
        in_all
    } else {
        let for_one_task = count_in(directives, GPUS_PER_TASK);
        count_per_node(directives).max(for_one_task).unwrap_or(1)
    };
    Some(Per::Gpu { in_all, on_host })
}

/// Returns the GPUs that a script asks for, for the whole job or for each of its `nodes`.
pub(super) fn stated_count(directives: &Directives, nodes: u32) -> Option<u32> {
    let for_nodes = count_per_node(directives).map(|each| each.saturating_mul(nodes));
    count_in(directives, GPUS).max(for_nodes)
}

fn count_per_node(directives: &Directives) -> Option<u32> {
    count_in(directives, GPUS_PER_NODE).or_else(|| count_in_gres(&directives.get(GRES)?.text))
}

fn count_in(directives: &Directives, option: &str) -> Option<u32> {
    count(&directives.get(option)?.text)
}

/// Adds up a list such as `2` or `a100:2,t4:1`.
fn count(list: &str) -> Option<u32> {
    let mut counts = list.split(',').map(|item| item.rsplit(':').next());
    counts.try_fold(0_u32, |sum, text| sum.checked_add(parse_count(text?)?))
}

/// Adds up the GPUs in a list such as `gpu:a100:2,scratch:10`. An item without a number is one GPU.
fn count_in_gres(list: &str) -> Option<u32> {
    if list.contains('$') {
        return None;
    }
    let gpus = list
        .split(',')
        .filter(|item| item.split(':').next() == Some("gpu"));
    gpus.map(|item| count(item).unwrap_or(1))
        .reduce(u32::saturating_add)
}
