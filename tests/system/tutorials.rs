//! These tests follow each tutorial of the manual, from its first command to its last.
//!
//! A page's `sh` blocks run in one shell, which has no network but loopback. A `text` block shows
//! the output of the `sh` block before it, and `UPDATE_DOCS=1` rewrites it. The file of the same name
//! in `tests/tools/tutorials` provides the stand-ins for what cannot run here, such as a cloud.

use std::{fs, ops::Range, path::PathBuf};

use crate::support::{
    AGENT, Ran, Sandbox,
    cell::Cell,
    in_repository,
    manual::{blocks, is_updating},
    without_price_warning,
};

/// Measurements move the numbers and some notes, so only this many words of an output must agree.
const WORDS_COMPARED: usize = 8;

struct Tutorial {
    name: &'static str,
    path: PathBuf,
    page: String,
    steps: Vec<Step>,
}

/// The places in the page of some commands, and of their output if the page shows it.
struct Step {
    commands: Range<usize>,
    output: Option<Range<usize>>,
}

impl Tutorial {
    fn read(name: &'static str) -> Self {
        let path = in_repository(&format!("docs/tutorials/{name}.md"));
        let page = fs::read_to_string(&path).unwrap();
        let mut steps: Vec<Step> = Vec::new();
        for block in blocks(&page) {
            match block.language.as_str() {
                "sh" => steps.push(Step {
                    commands: block.contents,
                    output: None,
                }),
                "text" => steps.last_mut().unwrap().output = Some(block.contents),
                _ => {}
            }
        }
        Self {
            name,
            path,
            page,
            steps,
        }
    }

    /// Copies the script and its stand-ins to the sandbox, where every user can read them.
    fn prepare(&self, sandbox: &Sandbox) {
        let mut script = format!(
            "set -e\nCHECKOUT='{}'\n. tools/common.sh\n. \"$TOP/tools/{}.sh\"\n",
            in_repository("").display(),
            self.name
        );
        for (index, step) in self.steps.iter().enumerate() {
            let commands = &self.page[step.commands.clone()];
            script += &format!("{{\n{commands}}} >\"$TOP/output.{index}\" 2>&1\nwait_for_jobs\n");
        }
        sandbox.write("tutorial", script);
        let tools = in_repository("tests/tools/tutorials");
        let programs = std::path::Path::new(AGENT).parent().unwrap().display();
        let copy = format!(
            "cp -r '{}' tools && mkdir bin && cp '{programs}'/recommend '{programs}'/snugfit-agent \
             '{programs}'/snugfit-collector bin",
            tools.display()
        );
        sandbox.shell(&copy).exits(0);
    }

    /// Asserts that every step has worked and printed what the page shows, and that the job has held.
    fn check(&self, sandbox: &Sandbox, ran: &Ran) {
        let outputs: Vec<_> = (0..self.steps.len())
            .map_while(|index| fs::read_to_string(sandbox.path(&format!("output.{index}"))).ok())
            .map(|output| without_price_warning(&output))
            .collect();
        let transcript = outputs.join("\n-----\n");
        assert!(ran.status.success(), "{transcript}\n{ran:?}");
        assert!(transcript.contains(": held\n"), "{transcript}");

        let mut page = self.page.clone();
        for (step, output) in self.steps.iter().zip(&outputs).rev() {
            let Some(shown) = step.output.clone() else {
                continue;
            };
            if is_updating() {
                let folder = sandbox.path("").display().to_string();
                page.replace_range(shown, &output.replace(&folder, "/home/alice/"));
            } else {
                let shown = &page[shown];
                assert_eq!(opening(output), opening(shown), "{transcript}");
                assert_eq!(fixed_lines(output), fixed_lines(shown), "{transcript}");
            }
        }
        if is_updating() {
            fs::write(&self.path, page).unwrap();
        }
    }
}

/// Returns the first words of an output that hold no number.
fn opening(output: &str) -> Vec<&str> {
    let is_word = |word: &&str| !word.contains(|character: char| character.is_ascii_digit());
    output
        .split_whitespace()
        .filter(is_word)
        .take(WORDS_COMPARED)
        .collect()
}

/// Returns the lines of an output that no measurement moves.
fn fixed_lines(output: &str) -> Vec<&str> {
    let starts = [
        "Profiles imported",
        "Wrote ",
        "Workload ",
        "--- ",
        "-#",
        "-  ",
    ];
    output
        .lines()
        .filter(|line| starts.iter().any(|start| line.starts_with(start)))
        .collect()
}

fn follow(name: &'static str) {
    let tutorial = Tutorial::read(name);
    let sandbox = Sandbox::in_folder("/var/tmp");
    tutorial.prepare(&sandbox);
    let ran = sandbox.shell("unshare --net sh -c 'ip link set lo up && exec bash tutorial'");
    tutorial.check(&sandbox, &ran);
}

fn follow_on_slurm(name: &'static str, user: &str) {
    let tutorial = Tutorial::read(name);
    let mut cell = Cell::slurm();
    tutorial.prepare(&cell.sandbox);
    let ran = cell.run(user, "bash tutorial");
    tutorial.check(&cell.sandbox, &ran);
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_gcp_batch() {
    follow("gcp-batch");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_aws_batch() {
    follow("aws-batch");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_ray() {
    follow("ray");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_a_clusters_user() {
    follow_on_slurm("cluster-user", "alice");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_a_clusters_administrator() {
    follow_on_slurm("cluster-administrator", "root");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_nextflow() {
    follow("nextflow");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_snakemake() {
    follow("snakemake");
}

#[test]
#[ignore = "system test"]
fn the_tutorial_for_wdl() {
    follow("wdl");
}
