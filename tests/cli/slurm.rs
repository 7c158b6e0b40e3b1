//! These tests cover Slurm scripts.

use snugfit_proto::{Bytes, MilliCpu, Outcome};

use crate::support::{
    CommandExt, Sandbox,
    jobs::{cluster_runs, cluster_sample, faults, memory_mib},
};

fn job(rest: &str) -> Sandbox {
    Sandbox::new().with("job.sh", format!("#!/bin/bash\n{rest}"))
}

#[test]
fn the_directive_that_sbatch_takes_is_edited_in_its_own_form() {
    let scripts = [
        ("#SBATCH -c6 --mem=@\n", "8G", "1500M"),
        (
            "#SBATCH --mem=1G\n#SBATCH --mem @ # why\nwork\n#SBATCH --mem=1G\n",
            "16GB",
            "1500MB",
        ),
        (
            "#SBATCH -c 6\n #SBATCH --mem=1G\n# SBATCH --mem=1G\n#SBATCH --mem-per-c=@\n",
            "8G",
            "250M",
        ),
        (
            "#SBATCH -N3 --tasks-per-node=5 --mem-per-cpu=@\n",
            "1G",
            "100M",
        ),
        ("#SBATCH --mem=@ --comment --mem=1G\n", "8G", "1500M"),
        ("#SBATCH -N2 -n1 --mem=@\n", "8G", "1500M"),
        ("#SBATCH -O -n8 --mem-per-cpu=@\n", "8G", "1500M"),
        (
            "#SBATCH --gpus-per-task=1 -n1 --mem-per-gpu=@\n",
            "16G",
            "1500M",
        ),
        (
            "#SBATCH --gres=scratch:9,gpu:a100:2 --mem-per-gpu=@\n",
            "16G",
            "750M",
        ),
        (
            "#SBATCH --gres=gpu:4 --gpus-per-task=1 --mem-per-gpu=@\n",
            "4G",
            "375M",
        ),
        (
            "#SBATCH -G2 --ntasks-per-gpu=2 --mem-per-cpu=@\n",
            "4G",
            "375M",
        ),
        ("#SBATCH -G t4:3 --mem-per-gpu=@\n", "16G", "500M"),
        ("#SBATCH --gres=gpu:$N --mem-per-gpu=@\n", "16G", "1500M"),
        ("#SBATCH -N1 -n2 -c2 --mem-per-cpu=@\n", "3800", "375"),
        (
            "#SBATCH --mem=@\necho '#SBATCH --mem=1G' >next.sh\n",
            "8g",
            "1500M",
        ),
        ("#SBATCH --mem=1G\n#PBS -l mem=@\n", "2gb", "1500mb"),
    ];
    for (script, old, new) in scripts {
        let sandbox = job(&script.replace('@', old));
        sandbox.advise("job.sh --memory 1500M");
        assert_eq!(
            sandbox.read("job.sh"),
            job(&script.replace('@', new)).read("job.sh")
        );
    }
}

#[test]
fn fewer_cpus_keep_the_memory_that_the_job_has_in_all() {
    let sandbox = Sandbox::new().with_examples("slurm");
    sandbox.advise("align.sh --cpus 2");
    assert!(
        sandbox
            .read("align.sh")
            .contains("task=2\n#SBATCH --mem-per-cpu=24G\n")
    );
}

#[test]
fn shared_pages_count_for_each_process_unless_the_site_is_known_not_to() {
    let config = cluster_sample("slurm-scontrol-show-config.txt");
    let sites = [
        (None, 5000),
        (Some(config.clone()), 5000),
        (Some(config.replace("OverMemoryKill", "UsePss")), 1000),
    ];
    for (site, peak) in sites {
        let mut runs = cluster_runs("slurm", 1000, 20_000);
        for run in &mut runs {
            run.memory.rss_sum = Some(Bytes::mib(5000));
        }
        let flags = if site.is_some() {
            "--context site.txt"
        } else {
            ""
        };
        let sandbox = job("#SBATCH -J w -c6 --mem=48G\n")
            .with_runs(runs)
            .with("site.txt", site.unwrap_or_default());
        assert!(
            (peak..peak * 2).contains(&memory_mib(&sandbox.advise(&format!("job.sh {flags}"))))
        );
    }
}

#[test]
fn check_finds_what_sbatch_refuses_or_ignores() {
    let cases = [
        ("#SBATCH --mem=1.5G\n", "error:bad-directive"),
        ("#SBATCH --mem=1GiB\n", "error:bad-directive"),
        ("#SBATCH --mem = 1G\n", "error:bad-directive"),
        ("#SBATCH --mem=1G --mem-per-cpu=1G\n", "error:bad-directive"),
        ("#SBATCH --mem=1G\r\n", "error:line-ends"),
        ("#SBATCH -c6 --mem-per-cpu=8G\n", "error:no-host-fits"),
        ("#SBATCH -c17 --mem=1G\n", "error:no-host-fits"),
        (
            "#SBATCH --mem=1G\nset -e\n#SBATCH -c4\n",
            "warning:directive-ignored",
        ),
        ("#SBATCH --mem=16\n", "warning:unit-mistake"),
        ("#SBATCH --mem=1500K\n", ""),
        ("#SBATCH --job-name=Big run\n", "error:bad-directive"),
        ("#SBATCH --job-name='Big run' # one\n", ""),
        ("#SBATCH --time=1h\n", "error:bad-directive"),
        ("#SBATCH --mem-per=1G\n", "error:bad-directive"),
        ("#SBATCH --mail-user\n", "error:bad-directive"),
        ("#SBATCH --memory 1G\n", "warning:bad-directive"),
        (
            "#SBATCH --container-image debian --tres-bind=gres/gpu:single:1\n",
            "",
        ),
        ("#SBATCH {{ options }} --{{ name }} value\n", ""),
        ("#SBATCH --mem=1G\nping -c 2 host | head -n 5\n", ""),
        ("#SBATCH --mem=1G\nnice -n 10 work\n", ""),
        (
            "#SBATCH --mem=1G\nhead -n 1 in | nice -n 10 work -t 4\n",
            "warning:thread-floor",
        ),
        ("#SBATCH --mem=1G --exclusive\nwork --threads 16\n", ""),
    ];
    for (script, expected) in cases {
        let sandbox = job(script).with("nodes.txt", cluster_sample("slurm-scontrol-show-node.txt"));
        assert_eq!(
            faults(&sandbox.check("job.sh --context nodes.txt")),
            expected,
            "{script}"
        );
    }
}

#[test]
fn what_the_commands_count_on_is_not_taken_away() {
    let bodies = [
        "srun --mem-per-cpu=4G work",
        "srun --mem=$M work",
        "srun \\\n  --mem=47G work",
        "ulimit -v 50000000",
        "ulimit -v $LIMIT",
    ];
    for body in bodies {
        let sandbox = job(&format!("#SBATCH -J w -c6 --mem=48G\n{body}\n"));
        assert_eq!(
            sandbox
                .with_runs(cluster_runs("slurm", 1000, 1000))
                .advise("job.sh")["status"],
            "keep",
            "{body}"
        );
    }
}

#[test]
fn a_size_for_each_cpu_holds_for_a_small_step_a_smaller_grant_and_more_ranks() {
    let cases = [
        ("-c6", "srun -n1 -c $C work", 6000),
        ("-c12", "work --threads 12", 2000),
        ("-N1 -n12", "srun work", 2000),
    ];
    for (shape, body, least) in cases {
        let mut runs = cluster_runs("slurm", 1000, 1000);
        runs[0].outcome = Outcome::Failed;
        runs[0].allowance.requested_cpus = Some(MilliCpu::cpus(64));
        let sandbox =
            job(&format!("#SBATCH -J w {shape} --mem-per-cpu=8G\n{body}\n")).with_runs(runs);
        assert!(memory_mib(&sandbox.advise("job.sh")) >= least, "{body}");
    }
}

#[test]
fn the_wrapper_goes_below_both_kinds_of_directive() {
    let sandbox = job("#$ -l h_vmem=1G\n#SBATCH --mem=1G\nwork\n");
    sandbox
        .recommend("instrument job.sh --unit qsub --wrap --write")
        .exits(0);
    assert!(sandbox.read("job.sh").contains("1G\n#SBATCH --mem=1G\n[ "));
    sandbox.write("bare.sh", "#$ -cwd\nwork\n");
    assert!(
        sandbox
            .recommend("instrument bare.sh --wrap")
            .exits(1)
            .stdout
            .contains("names no shell")
    );
}

#[test]
fn a_size_for_each_gpu_is_never_lowered_below_what_one_run_needed_in_all() {
    let sandbox = job("#SBATCH -J w --gres=gpu:4 --mem-per-gpu=16G\nwork\n")
        .with_runs(cluster_runs("slurm", 1000, 1000));
    let total = memory_mib(&sandbox.advise("job.sh"));
    assert!((4000..8000).contains(&total), "{total}");
}

#[test]
fn a_variable_that_beats_a_directive_gets_a_warning() {
    let sandbox = job("#SBATCH --mem=8G\n");
    for (value, expected) in [("100M", "warning:directive-ignored"), ("8G", "")] {
        let mut check = sandbox.recommend_command("check job.sh --format json");
        let ran = check.env("SBATCH_MEM_PER_NODE", value).ran();
        assert_eq!(faults(&ran.exits(0).result()), expected);
    }
}
