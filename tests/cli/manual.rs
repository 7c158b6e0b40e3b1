//! These tests cover the help, the commands in the guides, and the output on a terminal.

use std::fs;

use crate::support::{AGENT, COLLECTOR, CommandExt, RECOMMEND, Sandbox, in_repository};

/// A block of commands that contains one of these needs a service, a fixed port or a build, so it
/// is not run.
const SKIP_MARKERS: [&str; 15] = [
    "cargo test",
    "cargo install",
    "cargo bench",
    "cargo static-bench",
    "gcloud ",
    "aws ",
    "terraform ",
    "nextflow run",
    "qacct",
    "/var/lib",
    " serve ",
    "collector.internal",
    "ray ",
    "docker ",
    "sudo ",
];

#[test]
fn the_commands_in_the_readme_and_the_guides_work() {
    let guides = fs::read_dir(in_repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = guides
        .chain([in_repository("README.md")])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut blocks_run = 0;
    for page in pages {
        let sandbox = Sandbox::new().with("job.sh", "#!/bin/sh\n#SBATCH --mem=8G\n");
        sandbox
            .shell(&format!("cp -r {} .", in_repository("examples").display()))
            .exits(0);
        // The page for a cluster's users asks them to submit the job first. This run stands in for
        // that.
        if page.ends_with("cluster-users.md") {
            sandbox
                .agent("run --workload job.sh -- true")
                .ran()
                .exits(0);
        }
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap());
        for block in
            blocks.filter(|block| !SKIP_MARKERS.iter().any(|marker| block.contains(marker)))
        {
            // The examples shuffle millions of numbers only to have some memory to measure.
            let script = block
                .replace("cargo run --", "recommend")
                .replace("00000 -o /dev/null", "000 -o /dev/null");
            let folders = [
                std::path::Path::new(RECOMMEND).parent().unwrap(),
                &in_repository("tests/tools/no-scheduler"),
            ]
            .map(|folder| folder.display().to_string());
            let ran = sandbox
                .command("sh")
                .args([
                    "-ec",
                    &format!("PATH={}:$PATH\n{script}", folders.join(":")),
                ])
                .ran();
            assert!(ran.status.success(), "{}:\n{block}{ran:?}", page.display());
            blocks_run += 1;
        }
    }
    assert!(blocks_run >= 15, "{blocks_run}");
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let sandbox = Sandbox::new();
    sandbox.recommend("manuals share").exits(0);
    let mut commands =
        Vec::from([RECOMMEND, AGENT, COLLECTOR].map(|program| vec![program.to_owned()]));
    while let Some(words) = commands.pop() {
        let help = sandbox
            .command(&words[0])
            .args(&words[1..])
            .arg("--help")
            .ran()
            .exits(0)
            .stdout;
        let name = words.join("-").rsplit('/').next().unwrap().to_owned();
        assert!(help.contains("Example"), "{name}");
        assert!(
            sandbox
                .read(&format!("share/man/man1/{name}.1"))
                .contains("Example"),
            "{name}"
        );
        assert!(
            words.len() > 1
                || sandbox
                    .read(&format!("share/bash-completion/completions/{name}"))
                    .contains("--help")
        );
        let listed = help
            .split("Commands:\n")
            .nth(1)
            .unwrap_or_default()
            .lines()
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        commands.extend(
            names
                .filter(|name| *name != "help")
                .map(|name| [&words[..], &[name.into()]].concat()),
        );
    }
}

#[test]
fn only_a_terminal_without_no_color_gets_colour() {
    let sandbox = Sandbox::new().with("job.sh", "#!/bin/sh\n#SBATCH --mem=16\n");
    assert!(!sandbox.recommend("check job.sh").stdout.contains('\x1b'));
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        let (mut terminal, device) = pty_process::blocking::open().unwrap();
        let command = pty_process::blocking::Command::new(RECOMMEND)
            .args(["check", "job.sh"])
            .current_dir(sandbox.path(""));
        let command = command
            .env_clear()
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .env("PATH", sandbox.path("none"))
            .env("SNUGFIT_HOME", "home");
        let mut child = command.spawn(device).unwrap();
        let mut shown = Vec::new();
        // Reading a terminal ends in an error once the other side has closed.
        let _ = std::io::Read::read_to_end(&mut terminal, &mut shown);
        assert!(child.wait().unwrap().success());
        assert_eq!(shown.contains(&0x1b), is_coloured);
    }
}

#[test]
fn tables_fit_80_columns() {
    let long = "NFCORE_SAREK:".repeat(9);
    let mut run = crate::support::load::full_profile(&long, 1, 1);
    run.workload.scope = snugfit_proto::Name::fit(&long);
    let sandbox = Sandbox::new().with_runs(vec![run]).with_fleet();
    for words in [
        "list",
        "show render",
        "catalog",
        "backtest",
        "machines --platform aws-batch --memory 9G",
        "machines --platform gcp-batch --all",
    ] {
        let output = sandbox.recommend(words).exits(0).stdout;
        assert!(
            output.lines().all(|line| line.chars().count() <= 80),
            "{output}"
        );
    }
}
