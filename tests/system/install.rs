//! These tests check that the installed programs work away from the checkout.

use crate::support::{CommandExt, Sandbox, in_repository};

/// The git form installs the last commit, not the working tree.
#[test]
#[ignore = "system test"]
fn cargo_install_gives_three_working_binaries() {
    let repository = env!("CARGO_MANIFEST_DIR");
    for source in [
        &["--path", repository][..],
        &["--git", &format!("file://{repository}"), "snugfit"],
    ] {
        let sandbox = Sandbox::in_folder("/var/tmp");
        let mut cargo = sandbox.command(env!("CARGO"));
        cargo
            .args(["install", "--locked", "--debug", "--root", "."])
            .args(source);
        cargo
            .arg("--target-dir")
            .arg(in_repository("target"))
            .ran()
            .exits(0);
        assert_eq!(
            sandbox.shell("ls bin").stdout,
            "recommend\nsnugfit-agent\nsnugfit-collector\n"
        );

        sandbox.write("job.yaml", "taskGroups: {taskSpec: {}}\n");
        let script = "bin/snugfit-collector --version && bin/snugfit-agent run --workload w -- \
            true && bin/recommend job.yaml --workload w --memory 60GiB --write";
        sandbox.shell(script).exits(0);
        assert!(sandbox.read("job.yaml").contains("e2-highmem-8"));
    }
}
