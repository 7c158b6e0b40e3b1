//! These tests use a client that Python's grpcio generates from the .proto files.

use crate::support::{CommandExt, Sandbox, in_repository};

#[test]
#[ignore = "system test"]
fn python_reports_and_reads_over_tls() {
    let sandbox = Sandbox::new()
        .with_certificates()
        .with("tokens", "write w\nread r\n");
    let collector = sandbox.collector_with(
        "store",
        "--tokens tokens --tls-cert server.pem --tls-key server.key",
    );
    let python = || sandbox.command(in_repository("target/validators/bin/python"));
    let mut protoc = python();
    protoc
        .args([
            "-m",
            "grpc_tools.protoc",
            "--python_out=.",
            "--grpc_python_out=.",
            "-I",
        ])
        .arg(in_repository("proto"));
    protoc
        .args(["snugfit/v1/collector.proto", "snugfit/v1/profile.proto"])
        .ran()
        .exits(0);
    let mut client = python();
    client
        .arg(in_repository("tests/tools/validators/grpc_client.py"))
        .env("PYTHONPATH", ".");
    let output = client
        .arg(collector.url.trim_start_matches("https://"))
        .ran()
        .exits(0)
        .stdout;
    assert_eq!(
        output,
        "VERDICT_STORED\nPERMISSION_DENIED\nfrom-python 1073741824\n"
    );
}
