//! The folder in which Grid Engine's shepherd keeps a running job's settings. Anyone may read it.

use std::path::Path;

use snugfit_proto::{
    Allowance, Booked, ClusterTask, MilliCpu, Scheduler, grid_engine_seconds, grid_engine_size,
};

use super::{Job, Mark};
use crate::measure::kernel_file::read;

pub(crate) fn from_spool(folder: &Path) -> Option<Job> {
    let config = read(folder.join("config"))?;
    let main = read(folder.join("job_pid")).and_then(|pid| pid.trim().parse().ok());
    Some(Job {
        main,
        ..parse(&config)?
    })
}

fn parse(config: &str) -> Option<Job> {
    let value = |key: &str| {
        config
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    };
    let count = |key| value(key)?.parse::<u32>().ok().filter(|&count| count > 0);
    let slots = count("pe_slots").unwrap_or(1);
    let slots_here = count("host_slots").unwrap_or(slots);
    let rule = |name| match value(&format!("{name}_is_consumable_job")) {
        Some("1") => Booked::PerJob,
        Some("0") => Booked::PerSlot,
        _ => Booked::Unknown,
    };
    let times = |name, slots| {
        let size = grid_engine_size(value(name)?)?;
        Some(if rule(name) == Booked::PerJob {
            size
        } else {
            size * slots
        })
    };
    let requested = ["h_vmem", "h_data", "h_rss"]
        .into_iter()
        .find(|name| times(name, 1).is_some());
    Some(Job {
        task: ClusterTask {
            scheduler: Scheduler::GridEngine,
            job: value("job_id")?.parse().ok()?,
            array_index: count("ja_task_id").map(u64::from),
            submitted_at_s: value("submission_time").and_then(grid_engine_seconds),
            name: value("job_name")?.into(),
            owner: value("job_owner")?.into(),
        },
        allowance: Allowance {
            requested_memory: requested.and_then(|name| times(name, slots)),
            booked: rule(requested.unwrap_or("h_vmem")),
            requested_cpus: Some(MilliCpu::cpus(slots)),
            limit_address_space: ["h_vmem", "s_vmem"]
                .into_iter()
                .filter_map(|name| times(name, slots_here))
                .min(),
            ..Allowance::default()
        },
        spans_hosts: slots_here < slots,
        mark: Mark::Group(value("add_grp_id")?.parse().ok()?),
        main: None,
    })
}
