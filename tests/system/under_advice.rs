//! These tests run real programs under the memory that is advised for them, and under too little.
//! `--nocapture` shows the figures.
#![allow(clippy::print_stdout)]

use serde_json::Value;

use crate::support::{CommandExt, Sandbox, in_repository, jobs::assert_finding};

const GENEROUS_MIB: u64 = 4096;
/// This script runs the command `$1` under the agent with a limit of `$0` MiB, from a cold cache.
/// GNU time counts the reads from disk, so that the verdict does not rest on the agent.
const UNDER_LIMIT: &str = r#"
    group=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/advised-$$
    mkdir "$group" || exit
    trap 'rmdir "$group"' EXIT
    echo "$0M" >"$group/memory.limit_in_bytes"
    find . -type f -size +1M -exec sync {} \; -exec dd if={} iflag=nocache count=0 status=none \;
    sh -c 'echo $$ >"$0/cgroup.procs" &&
        exec time -qo blocks -f %I "$AGENT" run --workload w -- sh -c "$1"' "$group" "$1""#;
const KRAKEN_DATABASE: &str = r"
    mkdir -p db/taxonomy
    printf '%s\t|\t1\t|\t%s\t|\n' 1 'no rank' 2 species >db/taxonomy/nodes.dmp
    printf '%s\t|\t%s\t|\t\t|\tscientific name\t|\n' 1 root 2 one >db/taxonomy/names.dmp
    kraken2-build --db db --add-to-library genome.fa --no-masking &&
    kraken2-build --db db --build --load-factor 0.05";

struct Outcome {
    has_succeeded: bool,
    read_mib: f64,
}

/// A Slurm job whose script hides its command, as a wrapper script does.
struct Job {
    sandbox: Sandbox,
    command: &'static str,
}

impl Job {
    /// Runs the shell script `prepare` to make the command's input. In that script `$TOOLS` is the
    /// folder of the test tools.
    fn new(prepare: &str, command: &'static str) -> Self {
        let script = format!("#!/bin/sh\n#SBATCH -J w --mem={GENEROUS_MIB}M\n./start\n");
        let sandbox = Sandbox::in_folder("/var/tmp").with("job.sh", script);
        let mut shell = sandbox.command("sh");
        shell.env("TOOLS", in_repository("tests/tools"));
        shell.args(["-ec", prepare]).ran().exits(0);
        Self { sandbox, command }
    }

    /// Runs the command under the memory that the job file requests.
    fn run(&self) -> Outcome {
        let limit = self.requested_mib().to_string();
        let mut shell = self.sandbox.command("sh");
        let status = shell
            .args(["-c", UNDER_LIMIT, &limit, self.command])
            .output();
        let blocks: f64 = self.sandbox.read("blocks").trim().parse().unwrap();
        Outcome {
            has_succeeded: status.unwrap().status.success(),
            read_mib: blocks / 2048.0,
        }
    }

    fn requested_mib(&self) -> u64 {
        let result = self
            .sandbox
            .recommend("check job.sh --format json")
            .result();
        result["current"]["memory_mib"].as_u64().unwrap()
    }

    fn write_advice(&self, flags: &str) -> Value {
        let words = format!("job.sh --write --format json {flags}");
        self.sandbox.recommend(&words).exits(0).result()
    }

    /// Measures three runs, follows the advice, and checks that the next run is as good as those.
    fn assert_advice_does_no_harm(&self) {
        let before = [self.run(), self.run(), self.run()];
        assert!(before.iter().all(|run| run.has_succeeded));
        let advice = self.write_advice("");
        let (mib, after) = (self.requested_mib(), self.run());
        let usual_reads = before[2].read_mib;
        println!(
            "| {} | {} | {mib} | {usual_reads:.0} | {:.0} |",
            self.command, advice["evidence"]["peak_memory_mib"], after.read_mib
        );
        assert!(mib < GENEROUS_MIB / 2, "{advice}");
        assert!(after.has_succeeded, "{advice}");
        assert!(after.read_mib < 1.25 * usual_reads + 32.0, "{advice}");
        self.sandbox.recommend("verify job.sh").exits(0);
    }

    /// Cuts the job to `mib` by hand, and checks that the harm is reported with `sign` and undone.
    fn assert_cut_is_undone(&self, mib: u64, sign: &str) {
        assert!(self.run().has_succeeded);
        self.write_advice(&format!("--memory {mib}MiB"));
        self.run();

        let verified = self.sandbox.recommend("verify job.sh --format json");
        let verified = verified.exits(1).result();
        assert_eq!(verified["status"], "regressed");
        assert_eq!(verified["way_back"]["memory_mib"], GENEROUS_MIB);
        assert_finding(&self.write_advice(""), "harmed-by-cut", sign);
        assert_eq!(self.requested_mib(), GENEROUS_MIB);

        assert!(self.run().has_succeeded);
        self.sandbox.recommend("verify job.sh").exits(0);
    }
}

fn jvm_job() -> Job {
    Job::new("javac -d . $TOOLS/Retain.java", "java -cp . Retain 100")
}

#[test]
#[ignore = "system test"]
fn samtools_sorts_under_its_advice() {
    let prepare = "$TOOLS/make-sequences 1000000 600000";
    Job::new(prepare, "samtools sort -o sorted.bam reads.sam").assert_advice_does_no_harm();
}

#[test]
#[ignore = "system test"]
fn minimap2_aligns_under_its_advice() {
    let prepare = "$TOOLS/make-sequences 20000000 20000";
    Job::new(prepare, "minimap2 -ax sr genome.fa reads.fq >out.sam").assert_advice_does_no_harm();
}

#[test]
#[ignore = "system test"]
fn bwa_aligns_under_its_advice() {
    let prepare = "$TOOLS/make-sequences 8000000 30000; bwa index genome.fa";
    Job::new(prepare, "bwa mem genome.fa reads.fq >out.sam").assert_advice_does_no_harm();
}

#[test]
#[ignore = "system test"]
fn kraken2_keeps_its_mapped_index_under_its_advice() {
    let prepare = format!("$TOOLS/make-sequences 8000000 200000\n{KRAKEN_DATABASE}");
    let command = "kraken2 --db db --memory-mapping --output - reads.fq";
    Job::new(&prepare, command).assert_advice_does_no_harm();
}

#[test]
#[ignore = "system test"]
fn a_jvm_keeps_enough_heap_under_its_advice() {
    jvm_job().assert_advice_does_no_harm();
}

#[test]
#[ignore = "system test"]
fn a_cut_that_kills_is_reported_and_undone() {
    let job = Job::new("cc -O2 -o hold $TOOLS/hold.c", "./hold 200 1");
    job.assert_cut_is_undone(100, "killed");
}

#[test]
#[ignore = "system test"]
fn a_cut_that_fills_a_heap_is_reported_and_undone() {
    jvm_job().assert_cut_is_undone(300, "heap was full");
}

#[test]
#[ignore = "system test"]
fn a_cut_that_causes_thrashing_is_reported_and_undone() {
    let prepare = "cc -O2 -o files $TOOLS/files.c; head -c 200M /dev/zero >index";
    Job::new(prepare, "./files index index").assert_cut_is_undone(60, "reading the same files");
}
