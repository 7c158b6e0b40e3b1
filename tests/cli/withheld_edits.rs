//! These tests show that an edit which the result calls withheld is never written.

use serde_json::{Value, json};

use crate::support::{Sandbox, jobs::cluster_runs};

/// Both schedulers read this script, and each of them gives its job 1000 MiB.
const SCRIPT: &str = "#!/bin/sh\n#$ -N w\n#$ -l h_vmem=1000M\n#SBATCH -J w\n#SBATCH --mem=1000M\n";

/// Returns a sandbox in which the runs need over 5000 MiB, and Slurm's only node has 4000 MiB.
fn script_that_outgrows_slurm() -> Sandbox {
    Sandbox::new()
        .with("job.sh", SCRIPT)
        .with("nodes.txt", "NodeName=small CPUTot=8 RealMemory=4000\n")
        .with_runs(cluster_runs("grid-engine", 5000, 5000))
}

fn summary(result: &Value) -> Value {
    json!([result["unit"], result["status"], result["written"]])
}

#[test]
fn one_schedulers_edit_is_written_without_the_others_withheld_edit() {
    for (flags, written_file) in [("--write", "job.sh"), ("--output new.sh", "new.sh")] {
        let sandbox = script_that_outgrows_slurm();
        let words = format!("job.sh --context nodes.txt --format json {flags}");
        let output = sandbox.recommend(&words).exits(1).json();
        let [grid_engine, slurm] = [&output["results"][0], &output["results"][1]];
        assert_eq!(summary(grid_engine), json!(["qsub", "change", true]));
        assert_eq!(summary(slurm), json!(["sbatch", "no_advice", false]));
        assert_eq!(slurm["findings"][0]["code"], "breaks-job");
        assert_eq!(slurm["edits"], json!([]));

        let new_value = grid_engine["edits"][0]["to"].as_str().unwrap();
        let expected = SCRIPT.replace("h_vmem=1000M", &format!("h_vmem={new_value}"));
        assert_ne!(expected, SCRIPT);
        assert_eq!(sandbox.read(written_file), expected);
    }
}
