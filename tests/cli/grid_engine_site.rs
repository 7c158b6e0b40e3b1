//! These tests cover Grid Engine sites with their own resources, environments and accounting.

use serde_json::json;

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, finding, memory_mib},
};

fn job(request: &str, body: &str) -> Sandbox {
    let script = format!("#!/bin/bash\n#$ -N w\n#$ {request}\n{body}\n");
    Sandbox::new()
        .with_examples("grid-engine")
        .with("job.sh", script)
}

fn with_qconf(sandbox: Sandbox, commands: &str) -> Sandbox {
    sandbox.with_command("qconf", commands)
}

#[test]
fn no_limit_is_added_beside_a_size_that_may_be_the_sites_name_for_memory() {
    let advise =
        |request: &str| job(request, "work").advise("job.sh --memory 12G --consumable yes");
    let result = advise("-pe smp 8 -l rmem=2G");
    assert_ne!(result["written"], true);
    assert_finding(&result, "uneditable", "rmem=2G");
    for request in ["-l tmpspace=20G,gpu=1,h_stack=256M", "-l rmem=2G,h_vmem=1G"] {
        assert_eq!(advise(request)["written"], true, "{request}");
    }
}

#[test]
fn the_fix_for_an_mpi_job_at_an_unknown_site_works_when_it_is_followed() {
    let sandbox = job("-pe threaded 16 -l h_vmem=1G", "mpirun -np 16 work");
    for flags in ["", "--consumable yes"] {
        let result = sandbox.advise(&format!("job.sh --memory 12G {flags}"));
        let fix = finding(&result, "site-unknown");
        assert!(
            fix.contains("qconf -sp") && !fix.contains("--consumable"),
            "{fix}"
        );
    }
    let result = sandbox.advise("job.sh --memory 12G --consumable yes --context qconf-sp.txt");
    assert_eq!(result["edits"][0]["to"], "768M");
}

#[test]
fn a_parallel_environment_that_the_site_lacks_is_an_error() {
    for (name, expected) in [
        ("smp", "error:bad-directive"),
        ("threaded", ""),
        ("thr*", ""),
    ] {
        let sandbox = job(&format!("-pe {name} 2"), "work");
        let sandbox = with_qconf(sandbox, "[ $1 = -spl ] && echo threaded");
        assert_eq!(faults(&sandbox.check("job.sh")), expected, "{name}");
    }
}

#[test]
fn a_qconf_that_hangs_is_named_as_the_cause() {
    let sandbox = with_qconf(job("-l h_vmem=1G", "work"), "exec sleep 60");
    assert_finding(
        &sandbox.check("job.sh"),
        "site-unknown",
        "qconf did not answer",
    );
}

/// The job has 1 GiB resident. Its address space is 14 GiB, which systemd does not report.
#[test]
fn open_cluster_schedulers_accounting_is_sized_by_resident_memory() {
    let json_line = |job: u64, maxvmem: u64| {
        let start = (1_796_119_200 + job * 86_400) * 1_000_000;
        let record = json!({
            "job_number": job, "task_number": 0, "job_name": "w", "owner": "alice", "slots": 1,
            "submission_time": start, "start_time": start, "failed": 0, "exit_status": 0,
            "category": "-l mem_free=4G",
            "usage": {
                "rusage": {"ru_wallclock": 600, "ru_maxrss": 1000},
                "eusage": {"cpu": 590.0, "maxvmem": maxvmem, "maxrss": 1 << 30},
            },
        });
        format!("{record}\n")
    };
    let qacct_block = |job: u64, maxvmem: u64| {
        format!(
            "qname all.q\nowner alice\njobname w\njobnumber {job}\ntaskid undefined\n\
             qsub_time 2026-12-0{job} 10:00:00.000001\nstart_time 2026-12-0{job} 10:00:01.000001\n\
             slots 1\nfailed 0\nexit_status 0\nru_wallclock 600\nru_maxrss 1000\ncpu 590.000\n\
             maxvmem {maxvmem}\nmaxrss 1073741824\n"
        )
    };
    for record in [json_line, qacct_block] {
        for maxvmem in [14 << 30, 0] {
            let accounting: String = (1..=5).map(|job| record(job, maxvmem)).collect();
            let sandbox = job("-l mem_free=4G", "work").with("accounting", &accounting);
            sandbox.recommend("import accounting").exits(0);
            let advised = memory_mib(&sandbox.advise("job.sh"));
            assert!(
                (1024..3072).contains(&advised),
                "{advised} from {accounting}"
            );

            // A sample of the address space cannot show what a limit on it would have refused.
            sandbox.write("job.sh", "#$ -N w -l h_vmem=32G\nwork\n");
            let result = sandbox.advise("job.sh");
            assert_ne!(result["written"], true);
            let has_guess = finding(&result, "accounting-only").contains("would do");
            assert_eq!(has_guess, maxvmem == 0);
        }
    }
}

#[test]
fn check_refuses_what_qsub_refuses_and_takes_the_options_of_other_variants() {
    for (request, words) in [
        ("-cwd word", "\"word\" for an unknown option"),
        ("-lh_vmem=1G", "has no option"),
        ("-j oe", "write y or n"),
        ("-N 1st", "starts with a letter"),
        ("-t 1-5%2", "-tc limits"),
        ("-l h_rt=1:00", "HOURS:MINUTES:SECONDS"),
        ("-o", "lacks a value"),
        ("-cwd\n#$HOME/old-command", "put a space after its #"),
    ] {
        assert_finding(
            &job(request, "work").check("job.sh"),
            "bad-directive",
            words,
        );
    }
    for request in [
        "-o -pe -binding env linear:1 -m a,b -j Y",
        "-adds l_hard gpu 1 -jc short -par 2",
        "{{ more_options }} -t 1-$TASKS",
    ] {
        assert_eq!(
            faults(&job(request, "work").check("job.sh")),
            "",
            "{request}"
        );
    }
    let scoped = job("-pe mpi 8 -scope slave -l h_vmem=1G", "work");
    scoped.recommend("check job.sh").exits(0);
    let refused = scoped.recommend("job.sh --memory 2G --write").exits(1);
    assert!(refused.stdout.contains("-scope"));
}

const QUEUES: &str = "qname short.q\npe_list NONE\nh_rt 01:00:00,[@big=02:00:00]\nh_vmem 2G\n\
    qname long.q\npe_list make \\\n  threaded\nh_rt INFINITY\nh_vmem INFINITY\n";

#[test]
fn a_job_is_checked_against_its_queues_and_each_fix_works() {
    let check = |request: &str| {
        let sandbox = job(request, "work").with("queues.txt", QUEUES);
        sandbox.check("job.sh --context queues.txt --consumable yes")
    };
    for (request, code) in [
        ("-l h_rt=3:00:00", "time-limit"),
        ("-l h_vmem=3G", "no-host-fits"),
        ("-pe threaded 2", "no-host-fits"),
    ] {
        assert_finding(&check(&format!("-q short.q {request}")), code, "long.q");
        for queues in [
            "-q long.q",
            "-q long.q -q short.q",
            "-soft -q short.q -hard",
            "-q unlisted.q",
        ] {
            assert_eq!(
                faults(&check(&format!("{queues} {request}"))),
                "",
                "{queues} {request}"
            );
        }
    }
    assert_eq!(faults(&check("-q short.q -l h_rt=2:00:00,h_vmem=2G")), "");
}

#[test]
fn no_request_above_a_queues_limit_is_written() {
    let sandbox = job("-q short.q -l h_vmem=1G,h_rt=600", "work").with("queues.txt", QUEUES);
    for flags in ["--memory 3G", "--time 3h"] {
        let result = sandbox.advise(&format!("job.sh --context queues.txt {flags}"));
        assert_eq!(result["written"], false, "{result}");
    }
}
