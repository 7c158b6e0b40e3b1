//! Recognising the files that define jobs in a form that snugfit does not read, so that a check of a
//! folder is never taken to have covered them.

use std::{path::Path, sync::LazyLock};

use regex_lite::Regex;

use super::discover::read_start;

const PROGRAM_EXTENSIONS: [&str; 11] = [
    "py", "ipynb", "ts", "js", "mjs", "go", "java", "kt", "cs", "rb", "scala",
];
const FOR_PROGRAM: &str = "snugfit does not read a program's source; `recommend size WORKLOAD` gives the request to put into it";
const FOR_KUBERNETES: &str = "snugfit does not read Kubernetes' files; `recommend size WORKLOAD` gives the request to put into it";
const FOR_TERRAFORM_JSON: &str =
    "snugfit does not read Terraform's JSON syntax; give the output of `terraform show -json`";

/// This pattern matches the use of an SDK, or of the CDK, for AWS Batch or GCP Batch.
static BATCH_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"aws[_-]batch|client-batch|[sS]ubmit_?[jJ]ob\b|[rR]egister_?[jJ]ob_?[dD]efinition|batch_v1|google-cloud/batch|batch/apiv1";
    Regex::new(pattern).expect("the pattern is valid")
});
static KUBERNETES_JOB: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)^\s{0,4}"?kind"?: *["']?(Job|CronJob|RayCluster|RayJob|Workflow|CronWorkflow|WorkflowTemplate)\b"#;
    Regex::new(pattern).expect("the pattern is valid")
});

fn is_program(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    PROGRAM_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Says why a file that the user has named is not read, if its format is a known one.
pub(super) fn reason(path: &Path, text: &str) -> Option<&'static str> {
    if is_program(path) {
        Some(FOR_PROGRAM)
    } else if path.to_string_lossy().ends_with(".tf.json") {
        Some(FOR_TERRAFORM_JSON)
    } else {
        KUBERNETES_JOB.is_match(text).then_some(FOR_KUBERNETES)
    }
}

/// Does the same for a file that was found in a folder, if it seems to define a job.
pub(super) fn reason_if_job(path: &Path) -> Option<&'static str> {
    let is_data = path
        .extension()
        .is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
    if !is_data && !is_program(path) {
        return None;
    }
    let start = read_start(path).ok()?;
    // The patterns are ASCII, so a character that was cut in two does not matter.
    let text = String::from_utf8_lossy(&start);
    let reason = reason(path, &text)?;
    (reason == FOR_KUBERNETES || BATCH_LIBRARY.is_match(&text)).then_some(reason)
}
