//! These tests compare how snugfit and a real Slurm read the same scripts.

use serde_json::Value;

use crate::support::{cell::Cell, eventually, noise};

const SCRIPTS: u64 = 300;
/// A script takes at most one entry from each row. Most entries are valid, in some spelling.
const CHOICES: [&[&str]; 7] = [
    &[
        "-c 2",
        "-c3",
        "-Hc2",
        "--cpus-per-t=4",
        "--cpus-per-task 2",
        "-c +2",
        "-c 0",
        "--cpus-per=2",
    ],
    &[
        "-n 2",
        "-n3 -N1",
        "--ntasks=4",
        "--tasks-per-node=3",
        "--task 2",
        "--ntasks-per-n=2 -N1",
        "-N2 -n1",
        "--ntask=2",
    ],
    &[
        "--mem=1G",
        "--mem 1500",
        "--mem=+2gb",
        "--mem-per-cpu=300M",
        "--mem-per-c 1g",
        "'--mem=700'",
        "--mem=1.5G",
        "--mem=70G",
    ],
    &[
        "-t 90",
        "--time=1:30",
        "--time 0-2",
        "-t2:00:00",
        "--time=0-1:2:3",
        "-t 1-",
        "--time=1h",
        "-t 1:",
    ],
    &[
        "-J 'a b'",
        "--job-name=\"a # b\"",
        "-J a\\#b",
        "--j x",
        "-Ja",
        "-J a b",
    ],
    &[
        "--comment --mem=9G",
        "-o -c4",
        "--mail-user\n#SBATCH me",
        "--nice",
        "--requeue",
        "--exclusive=user",
        "-k",
        "--reboot=1",
        r#"--comment="a \"b c\" d""#,
        "--bogus",
        "-Z",
    ],
    &[
        "-p batch",
        "--part=batch",
        "-pbatch",
        "--partition batch",
        "-p short",
    ],
];

fn script(seed: u64) -> String {
    let mut text = String::from("#!/bin/sh\n#SBATCH --no-requeue");
    for (row, choices) in (0..).zip(CHOICES) {
        let draw = noise(seed * 100 + row) as usize;
        if let Some(choice) = choices.get(draw % (choices.len() * 3 / 2)) {
            text += [" ", "\n#SBATCH ", " # why\n\n#SBATCH\t"][draw / 1000 % 3];
            text += choice;
        }
    }
    text + "\ntrue\n"
}

/// Returns the CPUs and the MiB that snugfit takes a script to request.
fn requested(result: &Value) -> (f64, f64) {
    let figure = |key: &str| result["current"][key].as_f64().unwrap();
    (figure("cpu_milli") / 1000.0, figure("memory_mib"))
}

/// Returns the CPUs and the MiB in the `TRES=` line of `scontrol show job`.
fn booked(description: &str) -> (f64, f64) {
    let (_, list) = description.split_once(" TRES=").expect(description);
    let value = |key| {
        list.split(',')
            .find_map(|item| item.strip_prefix(key))
            .unwrap()
    };
    let memory = value("mem=");
    let (number, unit) = memory.split_at(memory.len() - 1);
    let mib_per_unit = if unit == "G" { 1024.0 } else { 1.0 };
    (
        value("cpu=").parse().unwrap(),
        number.parse::<f64>().unwrap() * mib_per_unit,
    )
}

#[test]
#[ignore = "system test"]
fn check_accepts_what_sbatch_accepts_and_books_the_same() {
    let mut cell = Cell::slurm();
    let mut accepted = 0;
    for seed in 0..SCRIPTS {
        let text = script(seed);
        cell.sandbox.write("job.sh", &text);
        let slurm = cell.run(
            "alice",
            "sbatch --test-only job.sh; job=$(sbatch -H --parsable job.sh)
             scontrol show job $job; scancel $job",
        );
        let result = cell
            .run("alice", "recommend check job.sh --format json")
            .result();
        let objects =
            |finding: &Value| finding["severity"] == "error" || finding["code"] == "bad-directive";
        let has_objection = result["findings"].as_array().unwrap().iter().any(objects);
        assert_eq!(
            has_objection,
            !slurm.status.success(),
            "{text}{}{result}",
            slurm.stderr
        );
        if !has_objection {
            accepted += 1;
            assert_eq!(requested(&result), booked(&slurm.stdout), "{text}");
        }
    }
    assert!(
        (SCRIPTS / 4..SCRIPTS * 3 / 4).contains(&accepted),
        "{accepted}"
    );
}

#[test]
#[ignore = "system test"]
fn a_job_that_its_partition_never_starts_is_an_error() {
    let mut cell = Cell::slurm();
    cell.sandbox
        .write("job.sh", "#!/bin/sh\n#SBATCH -p batch --time=2-0\ntrue\n");
    let checked = cell.run("alice", "recommend check job.sh").exits(1);
    assert!(checked.stdout.contains("time-limit"), "{}", checked.stdout);
    cell.output("alice", "sbatch job.sh");
    eventually("Slurm gives the same reason", || {
        cell.output("alice", "squeue -ho %r")
            .contains("PartitionTimeLimit")
    });
}

#[test]
#[ignore = "system test"]
fn accounting_is_imported_from_another_users_pipe() {
    let mut cell = Cell::slurm();
    cell.submit(1, "sbatch --wait --wrap true");
    let import = "sacct -a --parsable2 --format=JobID,User,State,ExitCode,Start,End,Elapsed,\
        TotalCPU,AllocCPUS,ReqMem,MaxRSS,JobName | as-user alice recommend import -";
    eventually("the job is imported", || {
        cell.run("root", import)
            .stdout
            .contains("Profiles imported: 1.")
    });
}

/// Slurm applies these options only when it starts a job, so a held job does not show their effect.
#[test]
#[ignore = "system test"]
fn a_running_job_has_what_check_says() {
    let mut cell = Cell::slurm();
    for options in ["-O -n4", "-O -n4 -c3", "--mincpus=4", "--mincpus=2 -c3"] {
        let script = format!(
            "#!/bin/sh\n#SBATCH {options} --mem-per-cpu=100 -o out\nscontrol show job $SLURM_JOB_ID\n"
        );
        cell.sandbox.write("job.sh", script);
        let description = cell.output("alice", "sbatch --wait job.sh; cat out");
        let result = cell
            .run("alice", "recommend check job.sh --format json")
            .result();
        assert_eq!(requested(&result), booked(&description), "{options}");
    }
}
