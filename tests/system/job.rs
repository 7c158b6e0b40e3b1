//! These tests run `recommend job` and `recommend import --from` beside real schedulers.

use serde_json::{Value, json};

use crate::support::{cell::Cell, eventually, in_repository};

const BUSY: &str = r#"timeout 2 sh -c "while :; do :; done" || true"#;

/// Waits until the job's first task has ended, and returns the job.
fn ended_job(cell: &mut Cell, id: &str) -> Value {
    let mut job = Value::Null;
    eventually("the job is in the accounting", || {
        let ran = cell.run("alice", &format!("recommend job {id} --format json"));
        if ran.status.success() {
            job = ran.result();
        }
        job["tasks"][0]["outcome"]
            .as_str()
            .is_some_and(|outcome| outcome != "running")
    });
    job
}

#[test]
#[ignore = "system test"]
fn a_slurm_job_needs_no_setup_and_agrees_with_reportseff() {
    let mut cell = Cell::slurm();
    cell.output(
        "alice",
        &format!(
            "sbatch -J busy -c2 --mem=500M -t 5 --wrap './hold 200 3; {BUSY}'
             sbatch -J fails --mem-per-cpu=300M -t 2 --wrap './hold 100 3; {BUSY}; exit 3'
             sbatch -J killed --mem=100M -t 5 --wrap './hold 150 30'
             sbatch -J array --array=1-2 --mem=200M -t 1 --wrap './hold 50 3'
             while squeue -h | grep -q .; do sleep 0.5; done"
        ),
    );
    let reportseff = in_repository("target/validators/bin/reportseff");
    for (id, outcome) in [
        ("1", "succeeded"),
        ("2", "failed"),
        ("3", "out_of_memory"),
        ("4_2", "succeeded"),
    ] {
        let task = &ended_job(&mut cell, id)["tasks"][0];
        assert_eq!(task["outcome"], outcome, "{task}");
        let command = format!(
            "{} --parsable --format State,Elapsed,TimeEff,CPUEff,MemEff {id}",
            reportseff.display()
        );
        let theirs = cell.output("root", &command);
        let cells: Vec<_> = theirs.lines().last().unwrap().split('|').collect();
        assert_eq!(task["state"], cells[0]);
        assert_eq!(
            format!("00:00:{:02}", task["used"]["time_s"].as_f64().unwrap()),
            cells[1]
        );
        for (key, cell) in ["time", "cpu", "memory"].into_iter().zip(&cells[2..]) {
            // reportseff leaves out the CPU time of a killed job's children.
            if key == "cpu" && outcome == "out_of_memory" {
                continue;
            }
            let percent: f64 = cell.trim_end_matches('%').parse().unwrap_or(0.0);
            // reportseff drops the fraction of a second from the CPU time.
            let figure = |part: &str, key: &str| task[part][key].as_f64().unwrap();
            let cpu_seconds = figure("requested", "cpu_milli") / 1000.0 * figure("used", "time_s");
            let tolerance = 0.11
                + if key == "cpu" {
                    100.0 / cpu_seconds
                } else {
                    0.0
                };
            let difference = task["percent"][key].as_f64().unwrap() - percent;
            assert!(difference.abs() <= tolerance, "{key}: {theirs}{task}");
        }
    }
    assert_eq!(
        ended_job(&mut cell, "4")["tasks"].as_array().unwrap().len(),
        2
    );
    let next = &ended_job(&mut cell, "3")["next"]["recommended"]["memory_mib"];
    cell.submit(
        1,
        &format!("sbatch --wait --mem={next} --wrap './hold 150 3'"),
    );
}

#[test]
#[ignore = "system test"]
fn a_wrapped_slurm_job_prints_its_summary_and_json_accounting_matches_the_text() {
    let mut cell = Cell::slurm();
    cell.sandbox.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -J w --mem=900M -t 5 -o out\n./hold 200 3\n",
    );
    cell.output("root", "chown alice job.sh");
    cell.output(
        "alice",
        "recommend instrument job.sh --wrap --summary --write; sbatch --wait job.sh",
    );
    let log = cell.sandbox.read("out");
    for words in [
        "Job 1",
        "succeeded",
        "900 MiB",
        "5m00s",
        "Use over its",
        "Next time, ask for",
    ] {
        assert!(log.contains(words), "{words}: {log}");
    }
    let job = ended_job(&mut cell, "1");
    assert!(
        job["tasks"][0]["timeline"].is_object() && job["next"]["evidence"]["runs"] == 1,
        "{job}"
    );

    let export = |home: &str, import: &str| {
        format!("export SNUGFIT_HOME={home}; {import} >/dev/null; recommend export --format csv")
    };
    eventually("Slurm has recorded the end", || {
        cell.output("root", "sacct -aXno State")
            .contains("COMPLETED")
    });
    assert_eq!(
        cell.output(
            "alice",
            &export("json", "sacct --json | recommend import -")
        ),
        cell.output("alice", &export("text", "recommend import --from sacct")),
    );
}

fn assert_imports_each_job_once(cell: &mut Cell, command: &str, submit: &str) {
    let import = format!("recommend import --from {command} --all-users");
    assert!(cell.output("root", &import).contains("imported: 0."));
    for user in ["alice", "bob"] {
        cell.output(user, submit);
        eventually("the job is imported", || {
            cell.output("root", &import).contains("imported: 1.")
        });
    }
    assert!(cell.output("root", &import).contains("imported: 0."));
    let users = cell
        .run("root", "recommend list --by user --sort name --format json")
        .json();
    let names = json!([
        users["groups"][0]["name"],
        users["groups"][1]["name"],
        users["groups"][2]
    ]);
    assert_eq!(names, json!(["alice", "bob", null]));
}

#[test]
#[ignore = "system test"]
fn slurm_is_asked_for_the_jobs_since_the_last_import() {
    assert_imports_each_job_once(&mut Cell::slurm(), "sacct", "sbatch --wait --wrap true");
}

#[test]
#[ignore = "system test"]
fn grid_engine_is_asked_for_one_job_and_for_the_jobs_since_the_last_import() {
    let mut cell = Cell::grid_engine("YES");
    let submit = "qsub -sync y -cwd -A lab -N w -l h_vmem=400M,h_rt=100 -b y ./hold 100 2";
    assert_imports_each_job_once(&mut cell, "qacct", submit);
    let job = ended_job(&mut cell, "1");
    assert_eq!(
        json!([job["user"], job["account"], job["partition"]]),
        json!(["alice", "lab", "all.q"])
    );
    let percent = job["tasks"][0]["percent"]["memory"].as_f64().unwrap();
    assert!((25.0..30.0).contains(&percent), "{job}");
    // The store in the sandbox belongs to root by now.
    let unknown = cell.run("alice", "SNUGFIT_HOME=$HOME/history recommend job 99");
    unknown.exits(1);
}
