//! A specimen is a job file with the flags of a change and the only text that the change may touch.
//! There is one for every shape of file. The system tests give the results to the providers' own
//! validators.

use std::{fs, path::Path};

use super::{Sandbox, in_repository};

pub(crate) struct Specimen {
    pub(crate) path: &'static str,
    pub(crate) flags: &'static str,
    pub(crate) replaced: &'static [(&'static str, &'static str)],
}

const fn specimen(
    path: &'static str,
    flags: &'static str,
    replaced: &'static [(&'static str, &'static str)],
) -> Specimen {
    Specimen {
        path,
        flags,
        replaced,
    }
}

pub(crate) const SPECIMENS: &[Specimen] = &[
    specimen(
        "tests/fixtures/jobs/aws-legacy.json",
        "--memory 30000M --cpus 8",
        &[("\"vcpus\": 4", "\"vcpus\": 8"), ("15000", "30000")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-described.json",
        "--memory 3000M --cpus 2",
        &[("4096", "3000")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-fargate.json",
        "--memory 2500M",
        &[("0.25", "0.5"), ("512", "3072")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-containers.json",
        "--unit main --memory 20000M",
        &[("12000", "20000")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-nodes.json",
        "--unit 1: --memory 20000M --machine m6i.2xlarge",
        &[("9000", "20000"), ("c6i", "m6i")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-eks.json",
        "--memory 3G --cpus 1.1",
        &[("2048Mi", "3072Mi"), ("0.5", "1.25")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-submission.json",
        "--memory 7000M --cpus 2",
        &[(
            "\"9000\"}",
            "\"7000\"},\n      {\"type\": \"VCPU\", \"value\": \"2\"}",
        )],
    ),
    specimen(
        "tests/fixtures/jobs/aws-stack.yaml",
        "--unit Align --memory 3000M --families c6i",
        &[("4096", "3000")],
    ),
    specimen(
        "tests/fixtures/jobs/aws-stack.yaml",
        "--unit count --memory 30000M",
        &[
            ("14000", "30000"),
            ("c6i.large\n", "c6i.large\n          - r6a.xlarge\n"),
        ],
    ),
    specimen(
        "tests/fixtures/jobs/aws-stack.json",
        "--memory 3G",
        &[("2048", "3072")],
    ),
    specimen(
        "tests/fixtures/jobs/gcp-loose.yaml",
        "--memory 7000M --cpus 2 --machine n2-standard-2",
        &[
            ("8000", "7000"),
            ("9000m", "8000m"),
            ("\"4000\"", "\"2000\""),
            ("cpus 4", "cpus 2"),
            ("standard-4", "standard-2"),
        ],
    ),
    specimen(
        "tests/fixtures/jobs/ray-aws.yaml",
        "--unit ray.head.default --memory 28G --cpus 8",
        &[("m6a.large", "m6a.2xlarge")],
    ),
    specimen(
        "tests/fixtures/jobs/ray-aws.yaml",
        "--unit ray.worker.default --memory 50G",
        &[
            ("m6a.xlarge", "r6a.2xlarge"),
            ("resources: {}", "resources: {CPU: 4}"),
        ],
    ),
    specimen(
        "examples/aws-batch/job-definition.json",
        "--machine m6a.8xlarge --fill",
        &[("131072", "125978")],
    ),
    specimen(
        "examples/ray/cluster.yaml",
        "--unit head_gpu --memory 24GiB",
        &[("custom-6-16384", "custom-6-26624")],
    ),
    specimen(
        "examples/ray/cluster.yaml",
        "--unit head_gpu --memory 24GiB --cpus 8",
        &[
            ("custom-6-16384", "n1-standard-8"),
            ("\"CPU\": 6", "\"CPU\": 8"),
        ],
    ),
];

impl Specimen {
    pub(crate) fn name(&self) -> &str {
        Path::new(self.path).file_name().unwrap().to_str().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        fs::read_to_string(in_repository(self.path)).unwrap()
    }

    /// Converts the file with `saved`, applies the advice, and returns the sandbox that holds the
    /// result.
    pub(crate) fn rewritten(&self, saved: fn(&str) -> String) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write(self.name(), saved(&self.text()));
        sandbox.advise(&format!("{} {}", self.name(), self.flags));
        sandbox
    }
}
