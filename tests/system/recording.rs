//! These tests put the agent beside troubled neighbours, tight limits and slow disks.

use serde_json::json;

use crate::support::{Running, Sandbox, cell::Cell, docker::Image, eventually};

#[test]
#[ignore = "system test"]
fn a_neighbours_kill_is_not_charged_to_a_watched_script() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    sandbox.shell("mkfifo gate").exits(0);
    let _agent = sandbox.watch("");
    let mut script = Running::start(
        sandbox
            .command("sh")
            .args(["-c", "cat gate; true"])
            .envs([("BATCH_JOB_ID", "bystander"), ("BATCH_TASK_INDEX", "0")]),
    );
    sandbox.run_where("bystander", "", |_| true);
    image
        .run("--memory 100m --memory-swap 100m", "/shapes steady")
        .exits(137);
    sandbox.write("gate", "");
    script.wait();
    assert_eq!(sandbox.finished("bystander", "")["outcome"], "succeeded");
}

#[test]
#[ignore = "system test"]
fn the_agent_stays_within_a_limit_on_cpu_time_that_it_shares_with_a_forking_task() {
    let sandbox = Sandbox::new();
    // Each inner shell has a limit of its own, so only the agent could reach the limit.
    let task = "for round in $(seq 50); do sh -c 'for i in $(seq 100); do sleep 20 & done'; done; sleep 21";
    sandbox.write("task", task);
    sandbox
        .shell("ulimit -t 1; exec $AGENT run --method proc --json profile.json -- sh task")
        .exits(0);
    let run = sandbox.json("profile.json");
    assert_eq!(
        json!([run["outcome"], run["peak_is_lower_bound"]]),
        json!(["succeeded", true])
    );
}

#[test]
#[ignore = "system test"]
fn a_profile_survives_a_disk_that_syncs_more_slowly_than_the_agent_waits() {
    let sandbox = Sandbox::new();
    sandbox
        .shell("strace -f -o trace -e inject=fsync:delay_enter=1200ms $AGENT run --workload slow -- true")
        .exits(0);
    assert!(sandbox.read("trace").contains("fsync("));
    assert_eq!(sandbox.finished("slow", "")["outcome"], "succeeded");
}

#[test]
#[ignore = "system test"]
fn slurms_own_records_meet_a_job_from_inside_an_array_and_one_that_ran_out_of_time() {
    let mut cell = Cell::slurm();
    cell.watch();
    assert!(
        cell.output("root", "snugfit-agent doctor --dmi dmi")
            .contains("slurmd runs here")
    );
    cell.sandbox.write(
        "parent.sh",
        "#!/bin/sh\nsbatch -J child --mem 50 --wrap 'sleep 2'\nsleep 2\n",
    );
    cell.output(
        "alice",
        "sbatch --wait -J parent --mem 50 --array 3-4 parent.sh",
    );
    assert!(
        cell.runs("root", "parent", 2)
            .iter()
            .all(|run| run["job_id"] == "1")
    );
    for run in cell.runs("root", "child", 2) {
        assert!(run["job_id"] != "1" && run["task_id"].is_null(), "{run}");
    }

    let job = cell.output(
        "alice",
        "sbatch --parsable -J late --mem 50 --time 1 --wrap 'sleep 600'",
    );
    eventually("the job runs", || {
        !cell
            .output("root", "recommend export --workload late || true")
            .is_empty()
    });
    cell.output(
        "root",
        &format!("scontrol update job={} EndTime=now", job.trim()),
    );
    assert_eq!(cell.runs("root", "late", 1)[0]["outcome"], "failed");
    let columns = "JobID,User,Cluster,State,ExitCode,Start,End,MaxRSS,JobName";
    let import = format!("sacct --allusers --parsable2 --format={columns} | recommend import -");
    eventually("accounting gives the reason", || {
        assert!(
            cell.output("root", &import)
                .starts_with("Profiles imported: 0.")
        );
        cell.runs("root", "late", 1)[0]["outcome"] == "timed_out"
    });
}

#[test]
#[ignore = "system test"]
fn a_victim_that_its_parent_does_not_reap_for_a_long_time_is_still_a_kill() {
    let image = Image::build();
    // `sleep` never waits for the child that it has inherited from the shell.
    let task = "/dd if=/dev/zero of=/dev/null bs=900M & exec /sleep 9";
    let command = format!(
        "/usr/local/bin/snugfit-agent run --method proc --json /disk/p.json -- /sh -c '{task}'"
    );
    image
        .run(
            "-e SNUGFIT_HOME=/home --memory 800m --memory-swap 800m",
            &command,
        )
        .exits(0);
    assert_eq!(image.rig.sandbox.json("p.json")["outcome"], "out_of_memory");
}
