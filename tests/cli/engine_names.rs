//! These tests cover how the agent names the tasks of workflow engines. The tasks are laid out as
//! the engines lay them out, and the system tests use the real engines.

use std::process::Stdio;

use serde_json::json;

use crate::support::{AGENT, Running, Sandbox, in_repository, json_lines, mib};

#[test]
fn a_nextflow_task_gets_its_processs_name_and_its_input_and_counts_once() {
    let sandbox = Sandbox::new();
    let folder = "work/ab/0123456789abcdef0123456789abcd";
    let setup =
        format!("mkdir -p {folder} index; mkfifo gate; truncate -s 3M reads.fq index/a index/b");
    sandbox.shell(&setup).exits(0);
    let wrapper = format!(
        "#!/bin/sh\n### ---\n### name: 'NAMING:ALIGN (s1)'\nnxf_stage() {{\n    rm -f reads.fq\n    \
         rm -f index\n    ln -s $HERE/reads.fq $HERE/index .\n}}\nHERE=$PWD\ncd {folder}\nnxf_stage\n\
         touch .command.out\nsh $PWD/.command.sh $HERE\n"
    );
    sandbox.write(&format!("{folder}/.command.run"), wrapper);
    sandbox.write(&format!("{folder}/.command.sh"), "read -r _ <$1/gate");

    let _agent = sandbox.watch("");
    let mut command = sandbox.command("sh");
    command.args(["-c", &format!("cat {folder}/.command.run | sh")]);
    command.envs([
        ("BATCH_JOB_ID", "nf-ab012345-17"),
        ("BATCH_TASK_INDEX", "0"),
    ]);
    let mut task = Running::start(command.stdout(Stdio::null()));
    sandbox.run_where("NAMING:ALIGN", "", |run| run["input_bytes"] == 9 << 20);
    sandbox.write("gate", "\n");
    task.wait();
    let measured = sandbox.finished("NAMING:ALIGN", "");
    let names = ["platform", "task_id", "job_id"].map(|key| &measured[key]);
    assert_eq!(
        json!(names),
        json!(["nextflow", "NAMING:ALIGN (s1)", "nf-ab012345-17"])
    );
    assert!(sandbox.runs_of("nf-ab012345-17", "").is_empty());

    let start = measured["started_at"].as_str().unwrap();
    let row = |tag| format!("ab/01234{tag},NAMING:ALIGN (s{tag}),COMPLETED,{start},1s,1 MB,6 GB\n");
    let header = "hash,name,status,start,realtime,peak_rss,memory\n";
    sandbox.write("trace.txt", format!("{header}{}{}", row(1), row(2)));
    sandbox.recommend("import trace.txt").exits(0);
    sandbox.recommend("import trace.txt").exits(0);
    let runs = sandbox.runs_of("NAMING:ALIGN", "");
    assert_eq!(runs.len(), 2, "{runs:?}");
    let merged = runs.iter().find(|run| run["id"] == measured["id"]).unwrap();
    assert_eq!(merged["peak_memory_bytes"], measured["peak_memory_bytes"]);
    assert_eq!(merged["requested_memory_bytes"], 6_u64 << 30);
}

#[test]
fn cromwells_monitoring_script_records_the_task_beside_it() {
    for (shard, code, outcome) in [(0, 0, "succeeded"), (1, 3, "failed")] {
        let sandbox = Sandbox::new();
        let call = format!("flow/15d3d0f1/call-hold/shard-{shard}");
        let setup =
            format!("mkdir -p {call}/execution {call}/inputs; truncate -s 5M {call}/inputs/a");
        sandbox.shell(&setup).exits(0);
        // The task holds its memory until the monitor has reported that much.
        let script = format!(
            "dd if=/dev/zero bs=60M count=1 2>/dev/null | \
             (until grep -Eq '\"peak_memory_bytes\":[6-9][0-9]{{7}}' monitoring.log; do sleep 0.1; done)\n\
             echo {code} >rc.tmp; mv rc.tmp rc"
        );
        sandbox.write(&format!("{call}/execution/script"), script);
        let monitor = in_repository("deploy/cromwell-monitor.sh");
        let both = format!(
            "cd {call}/execution; SNUGFIT_AGENT={AGENT} SNUGFIT_HOME=$PWD/../agent {} >monitoring.log & \
             sh $PWD/script; wait",
            monitor.display()
        );
        sandbox.shell(&both).exits(0);
        let log = json_lines(&sandbox.read(&format!("{call}/execution/monitoring.log")));
        assert!(log.len() > 1, "a checkpoint comes before the final profile");

        sandbox
            .recommend(&format!("import {call}/execution"))
            .exits(0);
        let run = sandbox.finished("flow.hold", "");
        let facts =
            ["outcome", "task_id", "input_bytes", "peak_is_lower_bound"].map(|key| &run[key]);
        assert_eq!(
            json!(facts),
            json!([outcome, format!("shard-{shard}"), 5 << 20, code != 0])
        );
        assert!(
            (60.0..70.0).contains(&mib(&run["peak_memory_bytes"])),
            "{run}"
        );
    }
}

#[test]
fn a_failed_attempt_is_not_matched_with_the_profile_of_its_retry() {
    let mut retry = crate::support::run_of("A", 1000, 1);
    retry.platform = snugfit_proto::Name::fit("nextflow");
    retry.task_id = Some(snugfit_proto::Name::fit("A (1)"));
    retry.started_at = "2026-12-01T10:00:10Z".parse().unwrap();
    let trace = "hash,name,status,exit,start,realtime,peak_rss\n\
        aa/1,A (1),FAILED,137,2026-12-01T09:00:00Z,1h,-\n\
        aa/2,A (1),COMPLETED,0,2026-12-01T10:00:10Z,1h,900 MB\n";
    let sandbox = Sandbox::new()
        .with("trace.txt", trace)
        .with_runs(vec![retry]);
    sandbox.recommend("import trace.txt").exits(0);
    let runs = sandbox.runs_of("A", "");
    let facts = Vec::from_iter(runs.iter().map(|run| [&run["source"], &run["outcome"]]));
    assert_eq!(
        json!(facts),
        json!([["run", "succeeded"], ["import", "out_of_memory"]])
    );
}
