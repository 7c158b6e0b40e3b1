//! These tests cover `recommend job`.

use serde_json::{Value, json};
use snugfit_proto::{Name, Outcome};

use crate::support::{CommandExt, Sandbox, jobs::assert_finding, limited_run};

const HEADER: &str = "JobID|User|Account|Partition|State|ExitCode|Start|Elapsed|Timelimit|TotalCPU|\
    AllocCPUS|ReqMem|AllocTRES|MaxRSS|JobName";

/// Returns the rows of a job that had 4 CPUs, 8 GiB and two hours, and kept one CPU busy for one.
fn rows(id: &str, state: &str, exit: &str, peak: &str) -> String {
    let start = jiff::Timestamp::now().as_second() - 7200;
    format!(
        "{id}|alice|chem|big|{state}|{exit}|{start}|01:00:00|02:00:00|01:00:00|4|8G|gres/gpu:a100=2||w\n\
         {id}.batch||||{state}|{exit}|{start}|01:00:00||01:00:00|4|||{peak}|batch\n"
    )
}

/// Returns a sandbox whose `sacct` lists `job` by its number, and `others` too by their name.
fn with_sacct(job: &str, others: &str) -> Sandbox {
    let script = "cat job.txt; case $* in *--name=w*) cat others.txt; esac";
    Sandbox::new()
        .with("job.txt", format!("{HEADER}\n{job}"))
        .with("others.txt", others)
        .with_command("sacct", script)
}

fn report(sandbox: &Sandbox, id: &str) -> Value {
    sandbox
        .recommend(&format!("job {id} --format json"))
        .exits(0)
        .result()
}

#[test]
fn a_clusters_job_is_shown_from_its_accounting_and_nothing_is_stored() {
    let sandbox = with_sacct(&rows("12", "COMPLETED", "0:0", "2G"), "");
    let job = report(&sandbox, "12");
    assert_eq!(
        json!([job["user"], job["account"], job["partition"]]),
        json!(["alice", "chem", "big"])
    );
    let task = &job["tasks"][0];
    assert_eq!(
        task["percent"],
        json!({"memory": 25.0, "cpu": 25.0, "time": 50.0})
    );
    assert_eq!(task["requested"]["gpus"], 2);
    let next = job["next"]["recommended"]["memory_mib"].as_u64().unwrap();
    assert!((2049..8192).contains(&next), "{job}");
    let text = sandbox.recommend("job 12").exits(0).stdout;
    assert!(
        text.contains("succeeded") && text.contains(&format!("ask for {next} MiB")),
        "{text}"
    );
    assert!(!sandbox.path("home").exists());
}

#[test]
fn the_next_request_covers_larger_jobs_of_the_same_name() {
    let sandbox = with_sacct(
        &rows("12", "COMPLETED", "0:0", "1G"),
        &rows("9", "COMPLETED", "0:0", "6G"),
    );
    let next = &report(&sandbox, "12")["next"];
    assert_eq!(next["evidence"]["runs"], 2);
    assert!(
        next["recommended"]["memory_mib"].as_u64() > Some(6144),
        "{next}"
    );
    // An import adds the same two runs, which must not count twice.
    sandbox.write(
        "all.txt",
        sandbox.read("job.txt") + &sandbox.read("others.txt"),
    );
    sandbox.recommend("import all.txt").exits(0);
    assert_eq!(&report(&sandbox, "12")["next"], next);
}

#[test]
fn each_ending_is_named_and_none_of_them_lowers_a_request() {
    for (state, exit, reason, raised) in [
        (
            "OUT_OF_MEMORY",
            "0:125",
            "too much memory",
            Some("memory_mib"),
        ),
        ("TIMEOUT", "0:0", "its time limit", Some("time_limit_s")),
        ("CANCELLED by 7", "0:15", "was cancelled", None),
        ("FAILED", "3:0", "exit code 3", None),
        ("NODE_FAIL", "0:0", "lost its machine", None),
        ("RUNNING", "0:0", "still running", None),
    ] {
        let job_rows = rows("12", state, exit, "2G").replace("02:00:00", "01:00:00");
        let job = report(&with_sacct(&job_rows, ""), "12");
        let task = &job["tasks"][0];
        assert!(task["reason"].as_str().unwrap().contains(reason), "{job}");
        let next = &job["next"]["recommended"];
        match raised {
            Some(key) => {
                assert!(
                    next[key].as_u64() > task["requested"][key].as_u64(),
                    "{job}"
                );
                assert!(next["memory_mib"].as_u64() >= Some(8192), "{job}");
            }
            None => assert!(next.is_null(), "{job}"),
        }
    }
}

#[test]
fn a_job_that_is_unknown_waiting_or_out_of_reach_has_its_own_message() {
    with_sacct("", "")
        .recommend("job 12")
        .exits(1)
        .says("no runs of job");
    let waiting = "12|alice|||PENDING|0:0|Unknown|00:00:00|02:00:00|00:00:00|4|8G|||w\n";
    with_sacct(waiting, "")
        .recommend("job 12")
        .exits(1)
        .says("waiting to start");
    let down = Sandbox::new().with_command("sacct", "echo 'sacct: error: no slurmdbd' >&2; exit 1");
    down.recommend("job 12").exits(3).says("no slurmdbd");
}

#[test]
fn a_clouds_array_is_shown_from_the_history_with_its_worst_task() {
    let task = |index: u64, outcome| {
        let mut run = limited_run(index, 1000 + index, 4000);
        (run.job_id, run.task_id) = (
            Some(Name::fit("render-7")),
            Some(Name::fit(&index.to_string())),
        );
        (run.platform, run.outcome) = (Name::fit("gcp-batch"), outcome);
        run
    };
    let mut tasks = Vec::from_iter((0..30).map(|index| task(index, Outcome::Succeeded)));
    tasks[4] = task(4, Outcome::OutOfMemory);
    let sandbox = Sandbox::new().with_runs(tasks);
    let text = sandbox
        .recommend("job projects/p/locations/l/jobs/render-7")
        .exits(0)
        .stdout;
    assert!(
        text.contains("Task 4 is the one") && text.contains("30 runs, of which 1"),
        "{text}"
    );
    assert_eq!(
        report(&sandbox, "render-7")["tasks"]
            .as_array()
            .unwrap()
            .len(),
        30
    );
    assert_eq!(
        report(&sandbox, "render-7:11")["tasks"][0]["used"]["memory_mib"],
        1011
    );
}

#[test]
fn the_agent_prints_the_summary_on_stderr_and_keeps_the_commands_output_and_status() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("run --summary --workload etl -- sh -c");
    let ran = agent.arg("echo out; sleep 0.3; exit 7").ran().exits(7);
    assert_eq!(ran.stdout, "out\n");
    ran.says("exit code 7").says("Memory, peak");
    let alone = sandbox.shell("cp $AGENT agent && ./agent run --summary -- true");
    alone.exits(0).says("there is no summary");
}

#[test]
fn small_trials_do_not_size_a_job_that_spanned_hosts() {
    let spanning = rows("12", "COMPLETED", "0:0", "1G").replace("gres/gpu:a100=2", "node=4");
    let sandbox = with_sacct(&spanning, &rows("9", "COMPLETED", "0:0", "1G"));
    assert!(report(&sandbox, "12")["next"]["recommended"].is_null());
    assert!(
        sandbox
            .recommend("job 12")
            .stdout
            .contains("at least 1024 MiB")
    );
}

#[test]
fn a_clusters_job_keeps_its_cpus_and_its_time_limit() {
    let idle = rows("12", "COMPLETED", "0:0", "1G").replace("01:00:00|4|", "00:00:30|4|");
    let next = &report(
        &with_sacct(&idle.replace("02:00:00", "7-00:00:00"), ""),
        "12",
    )["next"];
    assert_eq!(next["recommended"]["cpu_milli"], 4000);
    assert!(next["recommended"]["time_limit_s"].is_null());
    assert_finding(next, "time-limit-generous", "is kept");
}

#[test]
fn an_earlier_job_with_the_same_number_is_left_out() {
    let earlier = rows("12", "FAILED", "1:0", "1G")
        .replace("alice", "bob")
        .replace("|w\n", "|v\n");
    let start = earlier.split('|').nth(6).unwrap().to_owned();
    let both = earlier.replace(&start, "1600000000") + &rows("12", "COMPLETED", "0:0", "1G");
    let output = with_sacct(&both, "")
        .recommend("job 12 --format json")
        .json();
    assert_eq!(output["results"].as_array().unwrap().len(), 1);
    assert_eq!(output["results"][0]["user"], "alice");
}

#[test]
fn output_that_is_not_understood_does_not_pass_for_no_jobs() {
    let sandbox = Sandbox::new().with_command("sacct", "echo Welcome to the cluster");
    for words in ["job 12", "import --from sacct --all-users"] {
        sandbox
            .recommend(words)
            .exits(3)
            .says("something other than its records");
    }
}
