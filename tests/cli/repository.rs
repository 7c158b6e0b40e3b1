//! These tests cover snugfit in a team's repository: folders, failing a CI check, Markdown and
//! `snugfit.toml`.

use crate::support::{
    CommandExt, Sandbox, in_repository,
    jobs::{definition, environment, gcp_job, runs},
    run_of, without_price_warning,
};

fn repository() -> Sandbox {
    let sandbox = Sandbox::new()
        .with("docs/guide.md", "#SBATCH --mem=1.5G\n")
        .with("package.json", "{\"name\": \"x\"}")
        .with("ci/build.sh", "#!/bin/sh\nmake\n")
        .with("ci/odd.yaml", "a: [")
        .with("node_modules/job.yaml", "taskGroups: [")
        .with(".git/job.yaml", "taskGroups: [");
    sandbox
        .shell(&format!(
            "cp -r {} jobs",
            in_repository("examples").display()
        ))
        .exits(0);
    sandbox
}

#[test]
fn a_folder_is_searched_past_what_is_no_job_and_past_a_broken_one() {
    let sandbox = repository();
    let clean = sandbox.recommend("check .").exits(0);
    assert!(
        clean
            .stdout
            .lines()
            .last()
            .unwrap()
            .starts_with("14 jobs in 9 files: 0 errors, "),
        "{}",
        clean.stdout
    );
    assert!(clean.stdout.contains("lands on m6a.12xlarge"));
    assert_eq!(without_price_warning(&clean.stderr), "");
    sandbox.write("a/broken.yaml", "taskGroups: [");
    let ran = sandbox.recommend("check .").exits(2).says("a/broken.yaml:");
    assert!(
        ran.stdout.contains("14 jobs in 9 files")
            && ran.stdout.ends_with("1 file could not be read.\n")
    );
    sandbox.write("b/latin.sh", b"#!/bin/sh\n# caf\xe9\n#SBATCH --mem=1G\n");
    sandbox.write(
        "b/wide.yaml",
        Vec::from_iter(
            "\u{feff}taskGroups: []"
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        ),
    );
    let unmarked = "# café\ntaskGroups: []".encode_utf16();
    sandbox.write(
        "b/unmarked.yaml",
        Vec::from_iter(unmarked.flat_map(u16::to_le_bytes)),
    );
    sandbox
        .recommend("check b")
        .exits(2)
        .says("unmarked.yaml:1")
        .says("latin.sh:2")
        .says("wide.yaml:1");
    sandbox
        .shell("mkdir c && mv jobs/aws-batch/compute-environment.json c")
        .exits(0);
    sandbox
        .recommend("check jobs/aws-batch c")
        .exits(0)
        .says("c/compute-environment.json is not used");
    assert!(
        sandbox
            .recommend("check jobs/aws-batch c/compute-environment.json")
            .exits(0)
            .stdout
            .contains("m6a.12xlarge")
    );
    sandbox
        .recommend("report jobs --output jobs/ray/cluster.yaml")
        .exits(2)
        .says("one of the inputs");
    sandbox
        .recommend("check docs")
        .exits(2)
        .says("no job found");
    sandbox
        .recommend("advise jobs --memory 1G")
        .exits(2)
        .says("is a folder");
}

#[test]
fn advice_on_a_folder_writes_each_job_and_sums_up() {
    let sandbox = Sandbox::new()
        .with("a/w.json", definition(4.0, 16_000))
        .with("b/new.yaml", gcp_job("", "", ""))
        .with_runs(runs(1000, 1));
    let output = sandbox.recommend(". --write").exits(1).stdout;
    assert!(
        output.ends_with("2 jobs in 2 files: 1 to change, 0 to keep, 1 with no advice.\n"),
        "{output}"
    );
    assert!(!sandbox.read("a/w.json").contains("16000"));
}

#[test]
fn check_fails_on_what_it_is_told_to() {
    let sandbox = Sandbox::new()
        .with("job.sh", "#!/bin/sh\n#SBATCH --mem=16\n")
        .with("bad.sh", "#!/bin/sh\n#SBATCH --mem=1.5G\n");
    let cases = [
        ("job.sh", 0),
        ("job.sh --fail-on warning", 1),
        ("job.sh --fail-on warning --allow other,unit-mistake", 0),
        ("bad.sh --allow unit-mistake", 1),
        ("bad.sh --allow bad-directive", 0),
    ];
    for (words, status) in cases {
        sandbox.recommend(&format!("check {words}")).exits(status);
    }
}

#[test]
fn markdown_keeps_a_users_text_as_text() {
    let sandbox = Sandbox::new().with("<b>@all|.sh", "#!/bin/sh\n#SBATCH --mem=8G # ```\n");
    let output = sandbox
        .recommend("<b>@all|.sh --memory 2G --format markdown")
        .exits(0)
        .stdout;
    assert!(
        output.starts_with(
            "### \\<b\\>\\@&#8203;all\\|.sh: slurm sbatch\n\n**Ask for 2048 MiB of memory. That is 75% less memory.**\n"
        ),
        "{output}"
    );
    assert!(output.contains("|---|---|---|\n| Memory per task | 8192 MiB | 2048 MiB |\n"));
    assert!(output.contains("\n````diff\n") && output.ends_with("\n````\n"));
    assert!(
        sandbox
            .recommend("check . --format markdown")
            .exits(0)
            .stdout
            .ends_with("No findings.\n")
    );
}

#[test]
fn a_teams_file_gives_defaults_that_flags_override() {
    let sandbox = repository().with("jobs/w.yaml", gcp_job("memoryMib: 16000", "", ""));
    let collector = sandbox.collector("store");
    let team = format!(
        "\u{feff}region = 'europe-west4'\r\npolicy = 'Thrifty'\r\nfamilies = ['n2d']\r\n\
         collector = '{}'\r\n",
        collector.url
    );
    sandbox.write("snugfit.toml", team);
    sandbox.spool(runs(1000, 1));
    sandbox
        .agent(&format!("flush {}", collector.flag()))
        .ran()
        .exits(0);
    let advise = |flags: &str| {
        sandbox
            .recommend_command(&format!("w.yaml --workload w {flags}"))
            .current_dir(sandbox.path("jobs"))
            .ran()
    };
    let output = advise("").exits(0).stdout;
    assert!(
        ["europe-west4", "cheapest attempts", " n2d-"]
            .iter()
            .all(|words| output.contains(words)),
        "{output}"
    );
    let output = advise("--region us-central1 --policy safe --families n2")
        .exits(0)
        .stdout;
    assert!(
        !["europe-west4", "cheapest attempts", " n2d-"]
            .iter()
            .any(|words| output.contains(words)),
        "{output}"
    );
    assert!(advise("--collector=").exits(1).stdout.contains("no runs"));
    sandbox.write("snugfit.toml", "regoin = 'x'");
    advise("").exits(2).says("snugfit.toml: ").says("`regoin`");
}

#[test]
fn the_jobs_of_several_folders_each_keep_their_edit_to_a_shared_environment() {
    let sandbox = Sandbox::new().with("env.json", environment("BEST_FIT_PROGRESSIVE", "m6a"));
    for (name, peak_mib) in [("a", 800_000), ("b", 90_000)] {
        let mut job = definition(2.0, 4000);
        job["jobDefinitionName"] = name.into();
        sandbox.write(&format!("jobs/{name}/job.json"), job.to_string());
        sandbox.spool((0..10).map(|_| run_of(name, peak_mib, 1)));
    }
    sandbox.recommend("env.json jobs --write").exits(0);
    let types = &sandbox.json("env.json")["computeResources"]["instanceTypes"];
    assert_eq!(types[1], "r6a.32xlarge", "{types}");
    sandbox.recommend("check env.json jobs").exits(0);
}
