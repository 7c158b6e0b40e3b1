//! These cases cover the findings about Grid Engine and Slurm scripts.

use snugfit_proto::{Bytes, MilliCpu, Outcome, Profile};

use super::job::{Job, grid_engine, slurm};
use crate::support::jobs::{cluster_runs, cluster_sample};

/// Grid Engine options that request the 6 CPUs and 48 GiB which [`cluster_runs`] were granted.
const SIX_SLOTS: &str = "-pe smp 6 -l h_vmem=8G";
/// Slurm options that request the same.
const SIX_CPUS: &str = "-c 6 --mem=48G";

/// Returns a Slurm script for a cluster with one node, which has 16 CPUs and 16000 MiB.
fn on_small_node(options: &str) -> Job {
    let node = cluster_sample("slurm-scontrol-show-node.txt");
    slurm(options, "work").with_context("node.txt", node)
}

/// Returns runs that used 1000 MiB and `cpus`.
fn runs_using(platform: &str, cpus: u32) -> Vec<Profile> {
    let mut runs = cluster_runs(platform, 1000, 1000);
    for run in &mut runs {
        run.cpu.mean = Some(MilliCpu::cpus(cpus));
        run.cpu.levels[0].cores = MilliCpu::cpus(cpus);
    }
    runs
}

/// Returns runs that used one CPU on average, and have no finer record of their use.
fn runs_with_only_a_mean() -> Vec<Profile> {
    let mut runs = runs_using("slurm", 1);
    for run in &mut runs {
        run.cpu.levels.clear();
    }
    runs
}

/// Returns runs under a limit on address space, the newest of which has this outcome.
fn runs_ending_in(outcome: Outcome) -> Vec<Profile> {
    let mut runs = cluster_runs("grid-engine", 1000, 1000);
    let newest = runs.last_mut().unwrap();
    newest.outcome = outcome;
    newest.allowance.limit_address_space = Some(Bytes::mib(48 * 1024));
    runs
}

/// Returns runs that have only resident memory, as those from a scheduler's accounting do.
fn runs_without_address_space() -> Vec<Profile> {
    let mut runs = cluster_runs("grid-engine", 1000, 1000);
    for run in &mut runs {
        run.memory.address_space = None;
        run.memory.address_space_sum = None;
    }
    runs
}

cases! {
    bad_directive: error, "sbatch refuses \"1.5G\" for --mem",
        slurm("--mem=1.5G", "work").check("");
    no_shebang: error, "no #! on its first line",
        Job::new("job.sh", "#SBATCH --mem=1G\nwork\n").check("");
    line_ends: error, "Windows line ends",
        Job::new("job.sh", "#!/bin/sh\r\n#SBATCH --mem=1G\r\nwork\r\n").check("");
    directive_ignored: warning, "after the first command, which is on line 3",
        slurm("--mem=1G", "work\n#SBATCH -c 4").check("");
    directive_below: warning, "qsub reads directives anywhere",
        grid_engine("-cwd", "work\n#$ -l h_vmem=1G").check("");
    no_host_fits: error, "the largest, node01, offers 16000 MiB",
        on_small_node("--mem=20G").check("");
    blocks_host: warning, "75% of node01's memory, for 1 of its 16 CPUs",
        on_small_node("--mem=12000M").check("");
    cpus_raised: warning, "at most 2048 MiB for each CPU",
        slurm("--mem=8G", "work")
            .with_context("config.txt", "JobAcctGatherType = none\nMaxMemPerCPU = 2048\n")
            .check("");
    slot_range: warning, "has to hold at the fewest",
        grid_engine("-pe smp 2-6 -l h_vmem=8G", "work").check("--consumable yes");
    site_unknown: warning, "books 49152 MiB if the site counts it per slot",
        grid_engine(SIX_SLOTS, "work").check("");
    consumable_job: note, "`consumable JOB` for h_vmem",
        grid_engine(SIX_SLOTS, "work").check("--consumable yes");
    not_reserved: note, "sets no memory aside",
        grid_engine("-l h_vmem=8G", "work").check("--consumable no");
    one_host_assumed: note, "all the slots are on one host",
        grid_engine(SIX_SLOTS, "work").check("--consumable yes");
    memory_floor: warning, "and --mem gives 4096 MiB",
        slurm("--mem=4G", "java -Xmx8g Work").check("");
    thread_floor: warning, "looks like more threads than the job's 2 CPUs",
        slurm("-c 2 --mem=1G", "work --threads 8").check("");

    idle_cpus: note, "asks for 64 CPUs, and no run used more than 1.0 on average",
        slurm("-c 64 --mem=48G", "work").with_runs(runs_with_only_a_mean()).advise("");
    shorter_queue_fits: note, "is within the limit of `--partition=short`",
        slurm("-c 6 --mem=48G --time=7-0", "work")
            .with_runs(runs_using("slurm", 6))
            .with_context("partitions.txt", "PartitionName=short MaxTime=12:00:00\nPartitionName=long MaxTime=UNLIMITED\n")
            .advise("");
    more_hosts_fit: note, "fits 1 of the 1 host that the job may use, and the old one fits 0",
        on_small_node("--mem=20G").advise("--memory 4G");
    slots_spread: warning, "the job may be spread over hosts",
        slurm("--ntasks=4 --mem-per-cpu=8G", "work").advise("--memory 4G --cpus 4");
    granted_differs: warning, "the newest run was granted 49152 MiB",
        slurm("-c 6 --mem=8G", "work").with_runs(runs_using("slurm", 6)).advise("");
    uses_more_cpus: warning, "and asks for 6 CPUs",
        slurm(SIX_CPUS, "work --threads $SLURM_CPUS_PER_TASK")
            .with_runs(runs_using("slurm", 12))
            .advise("");
    slots_kept: note, "would do for the CPU use measured",
        slurm(SIX_CPUS, "mpirun work").with_runs(runs_using("slurm", 1)).advise("");
    enforced_measure: note, "the job needs only 1000 MiB",
        grid_engine(SIX_SLOTS, "work")
            .with_runs(cluster_runs("grid-engine", 1000, 9000))
            .advise("--consumable yes");
    accounting_only: warning, "accounting shows 1000 MiB resident",
        grid_engine(SIX_SLOTS, "work")
            .with_runs(runs_without_address_space())
            .advise("--consumable yes --cpus 6");
    failed_under_limit: warning, "a run failed under a limit on address space",
        grid_engine(SIX_SLOTS, "work")
            .with_runs(runs_ending_in(Outcome::Failed))
            .advise("--consumable yes");
    run_unfinished: warning, "the newest run has not reported its end",
        grid_engine(SIX_SLOTS, "work")
            .with_runs(runs_ending_in(Outcome::Lost))
            .advise("--consumable yes");
}
