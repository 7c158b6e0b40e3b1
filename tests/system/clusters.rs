//! These tests run the whole loop on real schedulers: they submit an oversized job, measure it,
//! rewrite it and submit it again.

use serde_json::{Value, json};

use crate::support::{
    cell::Cell,
    eventually,
    jobs::{assert_finding, finding},
    mib,
};

const TRUE_PEAK_MIB: f64 = 800.0;
/// This script is the example `pipeline.sh` at a tenth of its sizes.
const PHASES: &str = r#"set -e
./hold 200 0.3
for _ in $(seq "${NSLOTS:-$SLURM_CPUS_PER_TASK}"); do ./hold 50 0.3 & done
wait
./hold 800 1.2
"#;
const QSUB: &str = "qsub -sync y";
const SBATCH: &str = "sbatch --wait";
const ACCOUNTING: &str = "$SGE_ROOT/default/common/accounting";

fn grid_engine_script(cell: &Cell, name: &str, request: &str, body: &str) {
    let text = format!("#!/bin/bash\n#$ -N {name} -cwd -j y\n#$ {request}\n{body}");
    write_for_all(cell, name, &text);
}

fn slurm_script(cell: &Cell, name: &str, request: &str, body: &str) {
    write_for_all(
        cell,
        name,
        &format!("#!/bin/bash\n#SBATCH -J {name} {request}\n{body}"),
    );
}

fn write_for_all(cell: &Cell, name: &str, text: &str) {
    cell.sandbox.write(&format!("{name}.sh"), text);
    cell.sandbox
        .shell(&format!("chown 42001:42001 {name}.sh"))
        .exits(0);
}

fn wrap(cell: &mut Cell, name: &str) {
    cell.output(
        "alice",
        &format!("recommend instrument {name}.sh --wrap --write"),
    );
}

#[track_caller]
fn rewrite(cell: &mut Cell, user: &str, words: &str) -> Value {
    cell.run(
        user,
        &format!("recommend {words} --scope alice --write --format json"),
    )
    .exits(0)
    .result()
}

#[track_caller]
fn assert_snug(run: &Value) {
    let booked = mib(&run["requested_memory_bytes"]);
    assert_eq!(run["outcome"], "succeeded", "{run}");
    assert!(
        (TRUE_PEAK_MIB..=2.0 * TRUE_PEAK_MIB).contains(&booked),
        "{booked} MiB in {run}"
    );
}

#[track_caller]
fn assert_import_adds_nothing(cell: &mut Cell, user: &str, source: &str, jobs: usize) {
    let expected = format!("Profiles imported: 0. Known already: {jobs}. Problems: 0.\n");
    eventually(&expected, || {
        let output = cell.output(user, &format!("{source} | recommend import -"));
        assert!(output.starts_with("Profiles imported: 0."), "{output}");
        output == expected
    });
}

/// The cases run at the same time, because each has its own cluster and mostly waits for it.
#[test]
#[ignore = "system test"]
fn the_loop_closes_on_both_schedulers() {
    std::thread::scope(|scope| {
        scope.spawn(a_user_with_no_root_closes_the_loop_where_memory_is_per_slot);
        scope.spawn(a_watched_host_closes_the_loop_where_memory_is_per_job);
        scope.spawn(a_limit_on_address_space_keeps_java_running_and_a_refused_job_its_size);
        scope.spawn(slurm_closes_the_loop_with_both_forms_of_memory);
    });
}

/// Slurm's shortest limit is a minute, and it may take half a minute more to end a job.
#[test]
#[ignore = "system test"]
fn a_job_that_timed_out_runs_to_its_end_after_the_advice() {
    let on_grid_engine = || {
        let mut cell = Cell::grid_engine("YES");
        grid_engine_script(&cell, "slow", "-l h_vmem=200M,h_rt=5", "./hold 50 15\n");
        wrap(&mut cell, "slow");
        assert!(
            !cell
                .run("alice", &format!("{QSUB} slow.sh"))
                .status
                .success()
        );
        eventually("the accounting names the timeout", || {
            let import = format!("recommend import {ACCOUNTING}; recommend export");
            cell.run("alice", &import).stdout.contains("timed_out")
        });
        assert_only_time_is_raised(&mut cell);
        cell.submit(1, &format!("{QSUB} slow.sh"));
    };
    // Here nothing is imported, so the agent's profile has to show the timeout.
    let on_slurm = || {
        let mut cell = Cell::slurm();
        slurm_script(&cell, "slow", "--mem=200M --time=1", "./hold 50 100\n");
        wrap(&mut cell, "slow");
        assert!(
            !cell
                .run("alice", &format!("{SBATCH} slow.sh"))
                .status
                .success()
        );
        cell.runs("alice", "slow", 1);
        assert_only_time_is_raised(&mut cell);
        cell.submit(1, &format!("{SBATCH} slow.sh"));
    };
    std::thread::scope(|scope| {
        scope.spawn(on_grid_engine);
        scope.spawn(on_slurm);
    });
}

#[track_caller]
fn assert_only_time_is_raised(cell: &mut Cell) {
    let result = rewrite(cell, "alice", "slow.sh");
    finding(&result, "timed-out");
    assert_eq!(result["evidence"]["out_of_memory"], 0);
    assert_eq!(result["edits"].as_array().unwrap().len(), 1, "{result}");
    assert_eq!(result["recommended"]["memory_mib"], 200);
}

fn a_user_with_no_root_closes_the_loop_where_memory_is_per_slot() {
    let mut cell = Cell::grid_engine("YES");
    grid_engine_script(&cell, "fixed", "-pe threaded 6 -l h_vmem=850M", PHASES);
    let original = cell.sandbox.read("fixed.sh");
    wrap(&mut cell, "fixed");
    cell.submit(5, &format!("{QSUB} fixed.sh"));
    let run = &cell.runs("alice", "fixed", 5)[0];
    let granted =
        ["requested_memory_bytes", "requested_cpus", "memory_booked"].map(|key| &run[key]);
    assert_eq!(json!(granted), json!([5100_u64 << 20, 6.0, "per_slot"]));
    for source in [&format!("cat {ACCOUNTING}"), "qacct -j"] {
        assert_import_adds_nothing(&mut cell, "alice", source, 5);
    }
    let wrapped = cell.sandbox.read("fixed.sh");

    write_for_all(&cell, "verified", &wrapped);
    for (name, flags) in [("suggest", ""), ("apply", "--apply")] {
        let verifier = format!("#!/bin/sh\nexec recommend jsv --deadline-ms 5000 {flags}\n");
        cell.sandbox.write(name, verifier);
    }
    cell.output("root", "chmod 755 suggest apply");
    cell.output("alice", "recommend jsv --refresh");
    let held = cell.output(
        "alice",
        "qsub -h -jsv ./suggest verified.sh 2>&1; qstat -j 6; qdel 6",
    );
    assert!(
        held.contains("snugfit suggests h_vmem=") && held.contains("h_vmem=850M"),
        "{held}"
    );
    cell.submit(1, &format!("{QSUB} -jsv ./apply verified.sh"));
    let halved = &cell.runs("alice", "fixed", 6)[0];
    assert_eq!(mib(&halved["requested_memory_bytes"]), 2550.0);
    let opted_out =
        "qsub -h -jsv ./apply -v SNUGFIT_JSV=off verified.sh; qstat -j fixed; qdel fixed";
    assert!(cell.output("alice", opted_out).contains("h_vmem=850M"));
    let asked = "qsub -h -jsv ./apply -v SNUGFIT_JSV=explain -N new verified.sh 2>&1; qdel new";
    assert!(cell.output("alice", asked).contains("three separate jobs"));

    rewrite(&mut cell, "alice", "fixed.sh --cpus 6");
    cell.submit(1, &format!("{QSUB} fixed.sh"));
    assert_snug(&cell.runs("alice", "fixed", 7)[0]);
    rewrite(&mut cell, "alice", "fixed.sh");
    cell.submit(1, &format!("{QSUB} fixed.sh"));
    assert_snug(&cell.runs("alice", "fixed", 8)[0]);

    write_for_all(
        &cell,
        "range",
        &original
            .replace("threaded 6", "threaded 3-6")
            .replace("fixed", "range"),
    );
    wrap(&mut cell, "range");
    cell.submit(5, &format!("{QSUB} range.sh"));
    assert_finding(
        &rewrite(&mut cell, "alice", "range.sh"),
        "slot-range",
        "3 slots book",
    );
    cell.submit(1, &format!("{QSUB} -pe threaded 3 range.sh"));
    assert_snug(&cell.runs("alice", "range", 6)[0]);

    // A real `qsub` tells the verifier the size of an array, whose tasks then get more headroom.
    cell.output("alice", "recommend jsv --refresh");
    let [single, array] = ["", "-t 1-5000"].map(|tasks| {
        let submit = format!("qsub -h {tasks} -jsv ./suggest verified.sh 2>&1; qdel -u alice");
        let output = cell.output("alice", &submit);
        let (_, suggestion) = output.split_once("suggests h_vmem=").expect(&output);
        let (slot_mib, _) = suggestion.split_once('M').unwrap();
        slot_mib.parse::<u64>().unwrap()
    });
    assert!(single < array, "{single} {array}");
}

fn a_watched_host_closes_the_loop_where_memory_is_per_job() {
    let mut cell = Cell::grid_engine("JOB");
    cell.watch();
    grid_engine_script(&cell, "whole", "-pe threaded 6 -l h_vmem=5100M", PHASES);
    cell.submit(5, &format!("{QSUB} whole.sh"));
    assert_eq!(cell.runs("root", "whole", 5)[0]["memory_booked"], "per_job");
    rewrite(&mut cell, "root", "whole.sh");
    cell.submit(1, &format!("{QSUB} whole.sh"));
    assert_snug(&cell.runs("root", "whole", 6)[0]);

    let detaches =
        "setsid env -i sh -c './hold 100 2 &'\n./hold 50 2.5\nexit $((SGE_TASK_ID - 1))\n";
    grid_engine_script(&cell, "array", "-t 1-2 -l h_vmem=1G", detaches);
    cell.run("alice", &format!("{QSUB} array.sh"));
    for run in cell.runs("root", "array", 2) {
        let outcome = if run["task_id"] == "1" {
            "succeeded"
        } else {
            "failed"
        };
        assert_eq!(run["outcome"], outcome);
        assert!(
            (150.0..160.0).contains(&mib(&run["peak_memory_bytes"])),
            "{run}"
        );
    }
    assert_import_adds_nothing(&mut cell, "root", &format!("cat {ACCOUNTING}"), 8);
}

fn a_limit_on_address_space_keeps_java_running_and_a_refused_job_its_size() {
    let mut cell = Cell::grid_engine("YES");
    let program = "class Fill { public static void main(String[] words) throws Exception {
        java.util.Arrays.fill(new byte[150 << 20], (byte) 1); Thread.sleep(1000); } }";
    cell.sandbox.write("Fill.java", program);
    cell.output("alice", "/usr/bin/javac Fill.java");
    grid_engine_script(
        &cell,
        "java",
        "-l h_vmem=10G",
        "/usr/bin/java -Xmx256m Fill\n",
    );
    grid_engine_script(
        &cell,
        "refused",
        "-l h_vmem=800M",
        "./hold 200 1\n./hold ${SIZE:-100} 0\n",
    );
    wrap(&mut cell, "java");
    wrap(&mut cell, "refused");

    cell.submit(5, &format!("{QSUB} java.sh"));
    let result = rewrite(&mut cell, "alice", "java.sh");
    assert!(
        result["recommended"]["memory_mib"].as_u64().unwrap() < 5 * 1024,
        "{result}"
    );
    cell.submit(1, &format!("{QSUB} java.sh"));

    cell.submit(3, &format!("{QSUB} refused.sh"));
    cell.run("alice", &format!("{QSUB} -v SIZE=800 refused.sh"))
        .exits(1);
    let result = rewrite(&mut cell, "alice", "refused.sh");
    assert_eq!(result["status"], "keep");
    finding(&result, "failed-under-limit");
}

fn slurm_closes_the_loop_with_both_forms_of_memory() {
    let mut cell = Cell::slurm();
    let steps = "srun --overlap -n1 ./hold 100 2 &\nsetsid ./hold 60 2 &\n./hold 40 2.5\nwait\n";
    slurm_script(&cell, "cpu", "-c 6 --mem-per-cpu=850M", PHASES);
    slurm_script(&cell, "steps", "--array=3-4 --mem=500M", steps);
    let assert_steps_are_counted = |runs: &[Value]| {
        for run in &runs[..2] {
            assert!(
                (200.0..220.0).contains(&mib(&run["peak_memory_bytes"])),
                "{run}"
            );
            assert_eq!(
                (&run["outcome"], mib(&run["requested_memory_bytes"])),
                (&json!("succeeded"), 500.0)
            );
        }
    };
    let unwrapped_steps = cell.sandbox.read("steps.sh");
    wrap(&mut cell, "cpu");
    wrap(&mut cell, "steps");
    cell.submit(5, &format!("{SBATCH} cpu.sh"));
    assert_eq!(
        rewrite(&mut cell, "alice", "cpu.sh --cpus 6")["edits"][0]["path"],
        "--mem-per-cpu"
    );
    cell.submit(
        1,
        &format!("({SBATCH} steps.sh & {SBATCH} cpu.sh && wait $!)"),
    );
    assert_snug(&cell.runs("alice", "cpu", 6)[0]);
    assert_steps_are_counted(&cell.runs("alice", "steps", 2));

    cell.watch();
    slurm_script(&cell, "node", "-c 6 --mem=5100M", PHASES);
    write_for_all(&cell, "steps", &unwrapped_steps);
    cell.submit(5, &format!("{SBATCH} node.sh"));
    cell.runs("root", "node", 5);
    rewrite(&mut cell, "root", "node.sh");
    assert!(cell.sandbox.read("node.sh").contains(" --mem="));
    cell.submit(
        1,
        &format!("({SBATCH} steps.sh & {SBATCH} node.sh && wait $!)"),
    );
    assert_snug(&cell.runs("root", "node", 6)[0]);
    assert_steps_are_counted(&cell.runs("root", "steps", 4));

    let columns =
        "JobID,User,State,ExitCode,Start,End,Elapsed,TotalCPU,AllocCPUS,ReqMem,MaxRSS,JobName";
    assert_import_adds_nothing(
        &mut cell,
        "root",
        &format!("sacct --allusers --parsable2 --format={columns}"),
        16,
    );
}
