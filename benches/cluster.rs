//! This benchmark times the import of a large accounting file, and the job submission verifier on a
//! large history. It prints a table of `docs/figures.md`.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs::File,
    io::{BufWriter, Write},
    time::Instant,
};

use snugfit_proto::Workload;
use support::{
    CommandExt, RECOMMEND, Sandbox,
    jobs::{cluster_runs, cluster_sample},
};

const WORKLOADS: u64 = 2000;
const CALLS: usize = 200;

fn import(lines: u64) {
    let sandbox = Sandbox::new();
    let sample = cluster_sample("ge-accounting-seed-YES.txt");
    let record = sample
        .lines()
        .find(|line| line.contains(":pe6_850M:"))
        .unwrap();
    let mut fields: Vec<String> = record.split(':').map(String::from).collect();
    let mut file = BufWriter::new(File::create(sandbox.path("accounting")).unwrap());
    for job in 1..=lines {
        fields[4] = format!("job{}", job % WORKLOADS);
        fields[5] = job.to_string();
        for (position, delay) in [(8, 0), (9, 5), (10, 9)] {
            fields[position] = (1_790_000_000 + job + delay).to_string();
        }
        writeln!(file, "{}", fields.join(":")).unwrap();
    }
    drop(file);
    let mut timed = sandbox.command("/usr/bin/time");
    let ran = timed
        .args(["-f", "%e %M", RECOMMEND, "import", "accounting"])
        .ran()
        .exits(0);
    assert!(ran.stdout.contains(&format!("imported: {lines}.")));
    let (seconds, kib) = ran.stderr.trim().split_once(' ').unwrap();
    let mib = kib.parse::<u64>().unwrap() / 1024;
    println!("| Importing {lines} accounting lines | {seconds} s, {mib} MiB resident |");
}

fn verify() {
    let sandbox = Sandbox::new().with_examples("grid-engine");
    let runs = (0..WORKLOADS).flat_map(|index| {
        cluster_runs("grid-engine", 800, 810)
            .into_iter()
            .map(move |mut run| {
                run.workload = Workload::named(Some("alice"), &format!("job{index}"));
                run.to_json_line()
            })
    });
    sandbox.write("runs.jsonl", runs.collect::<String>());
    sandbox.recommend("import runs.jsonl").exits(0);
    sandbox
        .recommend("jsv --refresh --context qconf-sc.txt --context qconf-sp.txt")
        .exits(0);
    let job = "START\nPARAM CONTEXT client\nPARAM USER alice\nPARAM CMDNAME pipeline.sh\n\
        PARAM N job777\nPARAM l_hard h_vmem=8G\nPARAM pe_name threaded\nPARAM pe_min 6\n\
        PARAM pe_max 6\nBEGIN\nQUIT\n";
    sandbox.write("job", job);
    let time = || {
        let start = Instant::now();
        let job = File::open(sandbox.path("job")).unwrap();
        assert!(
            sandbox
                .recommend_command("jsv --apply")
                .stdin(job)
                .ran()
                .stdout
                .contains("CORRECT")
        );
        start.elapsed().as_secs_f64() * 1000.0
    };
    let mut times: Vec<f64> = std::iter::repeat_with(time).take(CALLS).collect();
    times.sort_by(f64::total_cmp);
    let median = times[CALLS / 2];
    let slowest = times[CALLS - 1];
    println!(
        "| The verifier, from start to exit | median {median:.1} ms, slowest {slowest:.1} ms |"
    );
}

fn main() {
    println!("| work | takes |\n| --- | --- |");
    verify();
    for lines in [100_000, 1_000_000] {
        import(lines);
    }
}
