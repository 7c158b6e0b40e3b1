//! These tests give rewritten files to the providers' own validators, which check a file's
//! structure but not whether its values are allowed.

use crate::support::{CommandExt, Sandbox, in_repository, specimens::SPECIMENS};

/// Each entry names a file and a replacement that makes it invalid. A validator that accepts the
/// result checks nothing.
const CONTROLS: [(&str, &str, &str); 6] = [
    ("job-definition.json", "\"125978\"", "125978"),
    ("compute-environment.json", "maxvCpus", "maxVcpus"),
    ("aws-submission.json", "\"7000\"", "7000"),
    ("aws-stack.yaml", "Vcpus", "VCpus"),
    ("render.json", "taskCountPerNode", "tasksPerNode"),
    ("cluster.yaml", "\"CPU\": 2", "\"CPU\": 0.5"),
];

#[test]
#[ignore = "system test"]
fn rewritten_files_pass_and_spoilt_ones_do_not() {
    let mut files: Vec<_> = SPECIMENS
        .iter()
        .map(|specimen| {
            (
                specimen.name(),
                specimen.rewritten(str::to_owned).read(specimen.name()),
            )
        })
        .collect();
    let examples = Sandbox::new()
        .with_examples("aws-batch")
        .with_examples("gcp-batch");
    examples.advise("job-definition.json compute-environment.json --memory 128GiB");
    examples
        .advise("render.json --context reservations.json --memory 30000MiB --region us-central1");
    examples.write(
        "etl.yaml",
        examples.read("etl.yaml").replace("${shards}", "8"),
    );
    examples.advise("etl.yaml --memory 60GiB");
    files.extend(
        ["compute-environment.json", "render.json", "etl.yaml"]
            .map(|name| (name, examples.read(name))),
    );

    let sandbox = Sandbox::new();
    let validate = |texts: Vec<(&str, String)>| {
        let mut validate = sandbox.command(in_repository("tests/tools/validate"));
        for (index, (name, text)) in texts.iter().enumerate() {
            sandbox.write(&format!("{index}-{name}"), text);
            validate.arg(format!("{index}-{name}"));
        }
        validate.ran()
    };
    let spoil = |(name, old, new): (&'static str, &str, &str)| {
        (
            name,
            files
                .iter()
                .find(|(other, _)| *other == name)
                .unwrap()
                .1
                .replace(old, new),
        )
    };
    let refusals = validate(CONTROLS.map(spoil).into()).exits(1).stdout;
    assert_eq!(
        refusals
            .lines()
            .filter(|line| line.starts_with("invalid "))
            .count(),
        CONTROLS.len(),
        "{refusals}"
    );
    let count = files.len();
    assert_eq!(validate(files).exits(0).stdout.lines().count(), count);
}
