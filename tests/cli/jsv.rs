//! These tests cover the job submission verifier, through the protocol that Grid Engine uses.

use std::fs::File;

use snugfit_proto::{Name, Outcome, Profile};

use crate::support::{CommandExt, Sandbox, in_repository, jobs::cluster_runs};

const JOB: &str = "START\nPARAM CONTEXT master\nPARAM CLIENT qsub\nPARAM USER alice\nPARAM N w\n\
    PARAM l_hard h_vmem=8G,h_rt=0:5:0\nPARAM pe_name threaded\nPARAM pe_min 6\nPARAM pe_max 6\n\
    BEGIN\n";
const UNCHANGED: &str = "SEND ENV\nSTARTED\nRESULT STATE ACCEPT\n";

fn site_with(runs: Vec<Profile>) -> Sandbox {
    let sandbox = Sandbox::new().with_examples("grid-engine").with_runs(runs);
    sandbox
        .recommend("jsv --refresh --context qconf-sc.txt --context qconf-sp.txt")
        .exits(0);
    sandbox
}

fn answer(sandbox: &Sandbox, flags: &str, input: &str) -> String {
    sandbox.write("input", format!("{input}QUIT\n"));
    // The verifier must not contact the collector, so its address has no listener.
    let words = format!("jsv --deadline-ms 60000 --collector http://127.0.0.1:1 {flags}");
    let input = File::open(sandbox.path("input")).unwrap();
    sandbox
        .recommend_command(&words)
        .stdin(input)
        .ran()
        .exits(0)
        .stdout
}

/// The snapshot is as the first release wrote it, but with a date far ahead so that it never
/// expires.
#[test]
fn it_suggests_by_default_and_corrects_when_told_to() {
    let sample =
        std::fs::read_to_string(in_repository("tests/fixtures/format-1/jsv.jsonl")).unwrap();
    let sandbox = Sandbox::new().with("home/jsv.jsonl", sample);
    let summary = "h_vmem=177M in place of 8G: 5 runs show that 1062 MiB in all is enough";
    let suggested =
        format!("SEND ENV\nSTARTED\nLOG INFO snugfit suggests {summary}\nRESULT STATE ACCEPT\n");
    assert_eq!(answer(&sandbox, "", &JOB.repeat(2)), suggested.repeat(2));
    let corrected = "SEND ENV\nSTARTED\nPARAM l_hard h_vmem=4G,h_rt=0:5:0\n\
        LOG INFO snugfit has set h_vmem=4G in place of 8G: 5 runs show that 1062 MiB in all is \
        enough. To keep your own request, submit with -v SNUGFIT_JSV=off\nRESULT STATE CORRECT\n";
    assert_eq!(answer(&sandbox, "--apply", JOB), corrected);
    let small_cut = answer(&sandbox, "--apply", &JOB.replace("8G", "300M"));
    assert!(small_cut.contains("l_hard h_vmem=177M,"), "{small_cut}");
}

/// The first release stored only the size for a single task, which is too small for an array.
#[test]
fn a_snapshot_with_no_sizes_for_arrays_leaves_an_array_unchanged() {
    let sample = std::fs::read_to_string(in_repository("tests/fixtures/format-1/jsv.jsonl"));
    let sandbox = Sandbox::new().with("home/jsv.jsonl", sample.unwrap());
    let array = |last: u32| {
        JOB.replace(
            "BEGIN",
            &format!("PARAM t_min 1\nPARAM t_max {last}\nPARAM t_step 1\nBEGIN"),
        )
    };
    assert!(answer(&sandbox, "--apply", &array(1)).ends_with("CORRECT\n"));
    assert_eq!(answer(&sandbox, "--apply", &array(5000)), UNCHANGED);
}

#[test]
fn any_doubt_about_the_job_leaves_it_unchanged() {
    let sandbox = site_with(cluster_runs("grid-engine", 800, 810));
    assert!(answer(&sandbox, "--apply", JOB).ends_with("CORRECT\n"));
    let doubts = [
        ("alice", "bob"),
        ("N w", "N other"),
        ("qsub", "qrsh"),
        ("8G", "9G"),
        ("8G", "lots"),
        ("threaded", "unknown"),
        (" 6\n", " 12\n"),
        ("pe_min 6", "pe_min x"),
        ("BEGIN", "PARAM t_min 1\nPARAM t_max many\nBEGIN"),
        (
            "BEGIN",
            "PARAM t_min 1\nPARAM t_max 9\nPARAM t_step 0\nBEGIN",
        ),
        ("BEGIN", "ENV ADD SNUGFIT_WORKLOAD other\nBEGIN"),
    ];
    for (old, new) in doubts {
        assert_eq!(
            answer(&sandbox, "--apply", &JOB.replace(old, new)),
            UNCHANGED,
            "{new}"
        );
    }
}

#[test]
fn any_doubt_about_the_history_or_the_snapshot_leaves_the_job_unchanged() {
    let runs = || cluster_runs("grid-engine", 800, 810);
    let mut failed_last = runs();
    failed_last[4].outcome = Outcome::Failed;
    for runs in [failed_last, runs()[..2].to_vec()] {
        assert_eq!(answer(&site_with(runs), "--apply", JOB), UNCHANGED);
    }
    let faults = [
        "rm",
        "truncate -s -9",
        r#"sed -i s/"schema\":1/schema\":2/""#,
        "sed -i '1s/\"2[0-9]*-/\"2001-/'",
    ];
    for fault in faults {
        let sandbox = site_with(runs());
        sandbox.shell(&format!("{fault} home/jsv.jsonl")).exits(0);
        assert_eq!(answer(&sandbox, "--apply", JOB), UNCHANGED, "{fault}");
    }
}

#[test]
fn a_snapshot_that_hangs_holds_up_no_job() {
    let sandbox = Sandbox::new().with("input", JOB.repeat(2));
    sandbox.shell("mkfifo stuck").exits(0);
    let input = File::open(sandbox.path("input")).unwrap();
    let ran = sandbox
        .recommend_command("jsv --snapshot stuck")
        .stdin(input)
        .ran();
    assert_eq!(ran.exits(0).stdout, UNCHANGED.repeat(2));
}

#[test]
fn the_tasks_of_one_array_are_too_little_evidence() {
    let mut runs = cluster_runs("grid-engine", 800, 810);
    for run in &mut runs {
        run.job_id = Some(Name::fit("7"));
    }
    assert_eq!(answer(&site_with(runs), "--apply", JOB), UNCHANGED);
}

#[test]
fn a_submitter_can_opt_out_or_ask_why_nothing_changed() {
    let sandbox = site_with(cluster_runs("grid-engine", 800, 810));
    let with_mode =
        |mode: &str| JOB.replace("BEGIN", &format!("ENV ADD SNUGFIT_JSV {mode}\nBEGIN"));
    for mode in ["off", "OFF", "no"] {
        assert_eq!(answer(&sandbox, "--apply", &with_mode(mode)), UNCHANGED);
    }
    let next_job = answer(&sandbox, "--apply", &(with_mode("off") + JOB));
    assert!(next_job.ends_with("CORRECT\n"), "{next_job}");
    let cases = [
        ("N w", "N other", "", "three separate jobs"),
        ("8G", "9G", "", "than any past run"),
        ("qsub", "qrsh", "", "does not come from qsub"),
        ("", "", "--snapshot missing", "snapshot is missing"),
    ];
    for (old, new, flags, reason) in cases {
        let answer = answer(&sandbox, flags, &with_mode("explain").replace(old, new));
        assert!(
            answer.contains(reason) && answer.ends_with("ACCEPT\n"),
            "{answer}"
        );
    }
}
