//! A builder for the files and the history of one case.

use serde_json::Value;
use snugfit_proto::Profile;

use crate::support::{
    Sandbox,
    jobs::{definition, gcp_job},
};

/// A job file in a scratch folder, with the other files that are passed along with it.
pub(super) struct Job {
    sandbox: Sandbox,
    /// The command-line arguments that name the files.
    paths: String,
}

impl Job {
    pub(super) fn new(name: &str, contents: impl ToString) -> Self {
        Self {
            sandbox: Sandbox::new().with(name, contents),
            paths: name.into(),
        }
    }

    /// Adds a file that `recommend` may edit.
    pub(super) fn with_file(mut self, name: &str, contents: impl ToString) -> Self {
        self.sandbox.write(name, contents.to_string());
        self.paths += &format!(" {name}");
        self
    }

    /// Adds a file that `recommend` only reads.
    pub(super) fn with_context(mut self, name: &str, contents: impl ToString) -> Self {
        self.paths += " --context";
        self.with_file(name, contents)
    }

    /// Records runs, which have to belong to the workload `w`.
    pub(super) fn with_runs(self, runs: Vec<Profile>) -> Self {
        self.sandbox.spool(runs);
        self
    }

    pub(super) fn check(self, flags: &str) -> Value {
        self.run("check", flags)
    }

    pub(super) fn advise(self, flags: &str) -> Value {
        self.run("advise --workload w", flags)
    }

    pub(super) fn verify(self) -> Value {
        self.run("verify --workload w", "")
    }

    pub(super) fn instrument(self, flags: &str) -> Value {
        self.run("instrument", flags)
    }

    fn run(self, command: &str, flags: &str) -> Value {
        let words = format!("{command} {} {flags} --format json", self.paths);
        self.sandbox.recommend(&words).json()
    }
}

/// Returns a GCP Batch job with these keys in its `computeResource`, task group and policy.
pub(super) fn gcp(resource: &str, group: &str, policy: &str) -> Job {
    Job::new("job.yaml", gcp_job(resource, group, policy))
}

/// Returns an AWS Batch job definition that has no compute environment.
pub(super) fn aws(vcpus: u32, mib: u64) -> Job {
    Job::new("job.json", definition(vcpus.into(), mib))
}

/// Returns a Slurm script with one directive.
pub(super) fn slurm(options: &str, commands: &str) -> Job {
    let script = format!("#!/bin/sh\n#SBATCH {options}\n{commands}\n");
    Job::new("job.sh", script)
}

/// Returns a Grid Engine script with one directive.
pub(super) fn grid_engine(options: &str, commands: &str) -> Job {
    Job::new("job.sh", format!("#!/bin/sh\n#$ {options}\n{commands}\n"))
}
