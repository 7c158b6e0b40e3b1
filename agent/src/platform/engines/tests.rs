use std::path::{Path, PathBuf};

use super::{Invocation, nextflow, wdl};

/// Returns the step and the task that a command in a folder shows by itself. Bars separate its
/// words.
fn names(command: &str, folder: &str) -> Option<String> {
    let task = Invocation::new(command.split('|'), folder.into())
        .recognise()?
        .task;
    let [step, task] = [task.step, task.task].map(|name| name.unwrap_or("?".into()));
    Some(format!("{step} {task}"))
}

#[test]
fn commands_and_folders_name_their_step() {
    let hash = "ab/0123456789abcdef0123456789abcd";
    let on_aws = format!("bash|-c|aws s3 cp s3://b/{hash}/.command.run - | bash");
    for (command, folder, expected) in [
        (&*on_aws, "/", Some("? ?")),
        (
            "bash|/spool/slurm_script",
            &format!("/w/{hash}"),
            Some("? ?"),
        ),
        (
            "python|-m|snakemake|--target-jobs|map:s=a,lane=1|--force",
            "/",
            Some("map {lane=1,s=a}"),
        ),
        (
            "sh|-c|cd x && python -m snakemake --target-jobs 'b:' 'a:n=1' --force",
            "/",
            Some("group:a+b ?"),
        ),
        ("python|/bin/snakemake|-j|9", "/", None),
        (
            "bash|/c/two/15d3/call-hold_it/shard-2/attempt-2/execution/script",
            "/",
            Some("two.hold_it shard-2"),
        ),
        ("cat|/c/two/15d3/call-make/execution/out.bin", "/", None),
        (
            "bash|../command",
            "/efs/20261226_083911_my_flow/call-hold_it-0-20/work",
            Some("my_flow.hold_it shard-0"),
        ),
        (
            "bash|../command",
            "/r/call-qc-1/call-trim/work2",
            Some("qc.trim call"),
        ),
        ("bash|job.sh", "/home/alice/call-variants/work", None),
    ] {
        assert_eq!(names(command, folder).as_deref(), expected, "{command}");
    }
}

#[test]
fn a_job_name_of_cromwell_names_its_call_unless_it_may_have_been_cut() {
    let step = |name: &str| wdl::from_job_name(name)?.step;
    assert_eq!(
        step("job-15d3d0f1-twoholdit-3-1-0a1b2c3d").unwrap(),
        "twoholdit"
    );
    assert_eq!(
        step(&format!("job-15d3d0f1-{}-1-0a1b2c3d", "x".repeat(39))),
        None
    );
    assert_eq!(step("job-nightly-etl-1-final"), None);
}

#[test]
fn a_nextflow_wrapper_names_its_task_and_its_inputs() {
    let wrapper = "#!/bin/bash\n### ---\n### name: 'A:B (it's 1)'\n\nnxf_stage() {\n    true\n    \
        rm -f a\\ b.fq\n    rm -f .command.sh\n    ln -s /x a\\ b.fq\n}\nrm -f other\n";
    assert_eq!(nextflow::task_name(wrapper), Some("A:B (it's 1)"));
    assert_eq!(
        nextflow::staged_inputs(wrapper, Path::new("/w")).unwrap(),
        [PathBuf::from("/w/a b.fq")]
    );
    assert_eq!(
        nextflow::task_name("# NEXTFLOW TASK: old (1)\n"),
        Some("old (1)")
    );
    assert_eq!(nextflow::task_name("### name: 'A'\n### array:\n"), None);
}
