//! These tests cover how the output reads on a terminal.

use crate::support::{
    RECOMMEND, Sandbox,
    jobs::{gcp_job, runs},
};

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

#[test]
fn advice_opens_with_what_to_do_and_keeps_minor_notes_for_verbose() {
    let job = gcp_job(
        "memoryMib: 16000, cpuMilli: 4000",
        "taskCount: 100",
        "machineType: e2-highmem-4",
    );
    let sandbox = Sandbox::new()
        .with("job.yaml", job)
        .with_runs(runs(1000, 1));
    let advise = |flags| {
        sandbox
            .recommend(&format!("job.yaml --workload w {flags}"))
            .exits(0)
    };
    let result = advise("--format json").result();
    let memory = &result["recommended"]["memory_mib"];
    let [brief, verbose] = ["", "--verbose"].map(|flags| advise(flags).stdout);

    let (_title, rest) = brief.split_once('\n').unwrap();
    let headline = on_one_line(rest.split("\n\n").next().unwrap());
    assert!(
        headline.starts_with(&format!("Ask for {memory} MiB")),
        "{headline}"
    );
    assert!(
        headline.contains("That saves") && headline.contains("any task of the job"),
        "{headline}"
    );

    let findings = result["findings"].as_array().unwrap();
    let notes = findings
        .iter()
        .filter(|finding| finding["severity"] == "note")
        .count();
    let shown = brief.matches("\nnote: ").count();
    assert_eq!(verbose.matches("\nnote: ").count(), notes);
    assert!(
        brief.contains(&format!("--verbose shows {} minor", notes - shown)),
        "{brief}"
    );
}

#[test]
fn the_arithmetic_ends_at_the_number_in_the_table() {
    let jobs = [
        "#!/bin/sh\n#SBATCH -c 7 --mem-per-cpu=4G\n",
        "#!/bin/sh\n#SBATCH --mem=32G\njava -Xmx8g Main\n",
        &gcp_job(
            "memoryMib: 60000, cpuMilli: 8000",
            "",
            "machineType: e2-highmem-8",
        ),
    ];
    for job in jobs {
        let sandbox = Sandbox::new().with("./job", job).with_runs(runs(1000, 7));
        let advise = |flags| {
            sandbox
                .recommend(&format!("./job --workload w {flags}"))
                .exits(0)
        };
        let memory = advise("--format json").result()["recommended"]["memory_mib"].clone();
        let text = advise("").stdout;
        let (before_trust, _) = text.split_once("\n  Trust").unwrap();
        assert!(
            on_one_line(before_trust).ends_with(&format!(" {memory} MiB")),
            "{text}"
        );
    }
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_stated_size_gets_no_invented_reason_and_a_risk_that_names_its_size() {
    let sandbox = Sandbox::new()
        .with("job.sh", "#!/bin/sh\n#SBATCH --mem=16G\n")
        .with(
            "job.yaml",
            gcp_job("memoryMib: 16000", "", "machineType: e2-highmem-4"),
        )
        .with_runs(runs(1000, 1));
    let advise = |words| {
        on_one_line(
            &sandbox
                .recommend(&format!("{words} --workload w"))
                .exits(0)
                .stdout,
        )
    };
    let estimate = sandbox
        .recommend("job.sh --workload w --format json")
        .result()["recommended"]["memory_mib"]
        .clone();
    let raised = advise("job.sh --memory 32G");
    assert!(
        raised.contains("That is 100% more memory. About 1 task in"),
        "{raised}"
    );
    assert!(
        raised.contains(&format!("will need more than {estimate} MiB.")),
        "{raised}"
    );
    let moved = advise("job.yaml --memory 2G --machine n2-highmem-64");
    assert!(moved.contains("% more. "), "{moved}");
}
