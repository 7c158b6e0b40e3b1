//! These tests check that the installed programs work away from the checkout.

use std::{fs, path::Path};

use crate::support::{AGENT, CommandExt, Sandbox, in_repository};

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

#[test]
#[ignore = "system test"]
fn pip_installs_the_wheel_of_a_release_and_its_programs_correct_a_job() {
    let job = fs::read_to_string(in_repository("examples/gcp-batch/shuffle.json")).unwrap();
    let sandbox = Sandbox::in_folder("/var/tmp").with("job.json", job);
    let release = format!(
        "PATH='{}':$PATH '{}' dist '{}'",
        in_repository("target/validators/bin").display(),
        in_repository("deploy/release").display(),
        Path::new(AGENT).parent().unwrap().display()
    );
    sandbox.shell(&release).exits(0);
    let checked = sandbox
        .shell("cd dist && sha256sum --check SHA256SUMS-*")
        .exits(0)
        .stdout;
    for extension in [".tar.gz", ".deb", ".rpm", ".whl"] {
        assert!(checked.contains(&format!("{extension}: OK")), "{checked}");
    }

    let script =
        "python3 -m venv venv && venv/bin/pip -q install --no-index --find-links dist snugfit &&
        PATH=$PWD/venv/bin:/usr/bin:/bin && snugfit-collector --version >&2 &&
        snugfit-agent run --workload shuffle -- shuf -i 1-5000000 -o /dev/null &&
        recommend job.json --workload shuffle --write --format json";
    let result = sandbox.shell(script).exits(0).result();
    let written = &sandbox.json("job.json")["taskGroups"][0]["taskSpec"]["computeResource"];
    assert_eq!(written["memoryMib"], result["recommended"]["memory_mib"]);
    assert!(written["memoryMib"].as_u64().unwrap() < 16000, "{written}");
    sandbox.shell("grep -q 'Copyright.*Tokio' venv/lib/*/site-packages/snugfit-*/licenses/THIRD-PARTY-NOTICES").exits(0);
    assert!(sandbox.path("venv/share/man/man1/recommend.1").exists());
}
