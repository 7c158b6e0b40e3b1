//! These tests cover the import of profiles from a folder that tasks wrote to, and the advice for
//! their job.

use crate::support::{Sandbox, jobs::gcp_job, run_of};

#[test]
fn a_bucket_is_imported_once_and_its_job_is_found() {
    let sandbox = Sandbox::new()
        .with("job.yaml", gcp_job("", "", ""))
        .with("bucket/results.json", "{\n\"rows\": 3}");
    for index in 0..3 {
        let variables =
            format!("SNUGFIT_HOME=bucket/snugfit BATCH_JOB_ID=etl-7 BATCH_TASK_INDEX={index}");
        sandbox
            .shell(&format!("{variables} $AGENT run -- true"))
            .exits(0);
    }
    let import = || {
        sandbox
            .recommend("import bucket")
            .exits(0)
            .says("hold no profile: 1")
            .stdout
    };
    assert_eq!(
        import(),
        "Profiles imported: 3. Known already: 0. Problems: 0.\n"
    );
    assert_eq!(
        import(),
        "Profiles imported: 0. Known already: 3. Problems: 0.\n"
    );

    for job in ["etl-7", "projects/p/locations/l/jobs/etl-7"] {
        assert_eq!(
            sandbox
                .recommend(&format!("job.yaml --job {job} --format json"))
                .exits(0)
                .result()["evidence"]["runs"],
            3
        );
    }
    sandbox
        .recommend("job.yaml --job etl-8")
        .exits(1)
        .says("no runs of job \"etl-8\"");
    sandbox
        .shell("BATCH_JOB_ID=etl-7 BATCH_TASK_INDEX=0 $AGENT run --workload load -- true")
        .exits(0);
    sandbox
        .recommend("job.yaml --job etl-7")
        .exits(2)
        .says("\"etl-7\", \"load\"");
}

#[test]
fn an_export_comes_back_whole_however_it_was_saved() {
    let source =
        Sandbox::new().with_runs((0..600).map(|index| run_of("w", index + 1, 1)).collect());
    source.measure("--workload real", "true");
    let export = source.recommend("export").exits(0).stdout;
    let sandbox = Sandbox::new().with(
        "saved.txt",
        format!("\u{feff}{}", export.replace('\n', "\r\n\r\n")),
    );
    let collector = sandbox.collector("store");
    for flag in [String::new(), collector.flag()] {
        sandbox
            .recommend(&format!("import saved.txt {flag}"))
            .exits(0);
        assert_eq!(sandbox.recommend(&format!("export {flag}")).stdout, export);
    }
}

#[test]
fn a_bad_line_is_named_and_the_rest_are_kept() {
    let line = || run_of("w", 1, 1).to_json_line();
    let newer = line().replace("\"schema\":1", "\"schema\":2");
    let sandbox = Sandbox::new().with(
        "runs.jsonl",
        [line(), "{\"schema\n".into(), newer, line()].concat(),
    );
    sandbox.write("folder/cut.json", &line()[..50]);
    sandbox.write("long.jsonl", "{".repeat(2 << 20));
    let ran = sandbox
        .recommend("import runs.jsonl folder long.jsonl missing")
        .exits(2);
    ran.says("runs.jsonl:2: it is not a profile")
        .says("runs.jsonl:3: it has schema 2")
        .says("cut.json:1")
        .says("over 1 MiB")
        .says("missing");
    assert_eq!(sandbox.export("").len(), 2);
    sandbox.shell("mkdir empty").exits(0);
    sandbox
        .recommend("import empty")
        .exits(2)
        .says("no profiles found");
}
