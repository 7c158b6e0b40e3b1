//! These tests cover what a Slurm site's nodes and partitions say about a script.

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, finding},
};

const NODES: &str = "\
NodeName=r1 CPUEfctv=14 CPUTot=16 RealMemory=128000 MemSpecLimit=8000 Partitions=debug,core
NodeName=f1 CPUEfctv=16 CPUTot=16 RealMemory=512000 Partitions=fat
";
const PARTITIONS: &str = "\
PartitionName=debug
   Default=YES DefaultTime=NONE MaxTime=00:30:00 DefMemPerCPU=1024 MaxMemPerCPU=3968
PartitionName=core
   Default=NO MaxTime=2-00:00:00 DefMemPerNode=UNLIMITED
PartitionName=fat
   Default=NO MaxTime=UNLIMITED
";
const JOB: &str = "job.sh --context nodes.txt --context partitions.txt";

fn job(options: &str) -> Sandbox {
    Sandbox::new()
        .with("job.sh", format!("#!/bin/bash\n#SBATCH {options}\nwork\n"))
        .with("nodes.txt", NODES)
        .with("partitions.txt", PARTITIONS)
}

#[test]
fn a_job_is_held_to_what_its_own_partitions_allow() {
    let cases = [
        ("-p core -c14 --mem=120000", ""),
        ("-p core -c14 --mem=120001", "error:no-host-fits"),
        ("-p core -c15 --mem=1G", "error:no-host-fits"),
        ("-p core,fat -c15 --mem=200G", ""),
        ("-p $QUEUE -c15 --mem=200G", ""),
        ("-M other -p elsewhere --mem=1T", ""),
        ("-p debug --mem=8G", "warning:cpus-raised"),
        ("-p debug --time=30", ""),
        ("-p debug --time=04:00:00", "error:time-limit"),
        ("-p debug --qos=long --time=04:00:00", "warning:time-limit"),
        ("--time=04:00:00", "warning:time-limit"),
        ("-p debug,fat --time=9-0", ""),
        ("-p debug --time=04:00:00 --time-min=10", ""),
        ("-c15 --mem=50G", ""),
        ("-p core -c5 --gpus=8 --mem-per-gpu=40G", ""),
        (
            "-p core -N1 --gpus=8 --mem-per-gpu=40G",
            "error:no-host-fits",
        ),
        ("-p core,short", "error:bad-directive"),
    ];
    for (options, expected) in cases {
        assert_eq!(faults(&job(options).check(JOB)), expected, "{options}");
    }
}

#[test]
fn a_job_without_a_request_gets_its_partitions_default() {
    assert_eq!(job("-c2").check(JOB)["current"]["memory_mib"], 2048);
}

#[test]
fn a_plugin_may_choose_the_partition_of_a_job_that_names_none() {
    let config = "JobAcctGatherType = none\nJobSubmitPlugins = lua\n";
    let sandbox = job("--time=4-0 -c16 --mem=400G").with("config.txt", config);
    assert_eq!(
        faults(&sandbox.check(&format!("{JOB} --context config.txt"))),
        ""
    );
}

#[test]
fn no_time_limit_is_written_that_would_keep_the_job_from_starting() {
    let result = job("-p debug --time=20").advise(&format!("{JOB} --time 3h"));
    assert_ne!(result["written"], true);
    let fix = finding(&result, "time-limit");
    assert!(fix.contains("00:30:00, or use --partition=core"), "{fix}");
    let followed = job("--partition=core --time=20").advise(&format!("{JOB} --time 3h"));
    assert_eq!(followed["written"], true);
}

#[test]
fn a_node_whose_memory_is_unset_is_named_as_the_cause() {
    let sandbox = job("--mem=3000").with("nodes.txt", "NodeName=c1 CPUTot=8 RealMemory=1\n");
    let result = sandbox.check("job.sh --context nodes.txt");
    assert_finding(&result, "no-host-fits", "c1");
    let fix = finding(&result, "no-host-fits");
    assert!(fix.contains("RealMemory is unset"), "{fix}");
}
