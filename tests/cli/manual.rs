//! These tests keep the manual's commands and links working. The system tests follow its tutorials.

use std::{fs, path::Path};

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::{
    CommandExt, RECOMMEND, Sandbox, in_repository,
    manual::{blocks, pages},
};

#[test]
fn the_commands_in_the_manual_work() {
    let folders = [
        Path::new(RECOMMEND).parent().unwrap(),
        &in_repository("tests/tools/no-scheduler"),
    ]
    .map(|folder| folder.display().to_string());
    let mut blocks_run = 0;
    for path in pages() {
        if path.starts_with(in_repository("docs/tutorials")) {
            continue;
        }
        let sandbox = Sandbox::new();
        sandbox
            .shell(&format!("cp -r {} .", in_repository("examples").display()))
            .exits(0);
        let page = fs::read_to_string(&path).unwrap();
        // Commands that need a service, root or a build are in `bash` blocks, which are not run.
        for block in blocks(&page)
            .into_iter()
            .filter(|block| block.language == "sh")
        {
            // The examples shuffle millions of numbers only to have some memory to measure.
            let script = page[block.contents]
                .replace("cargo run --", "recommend")
                .replace("00000 -o /dev/null", "000 -o /dev/null");
            assert!(
                !script.contains("cargo "),
                "{} would start a build",
                path.display()
            );
            let script = format!("PATH={}:$PATH\n{script}", folders.join(":"));
            let ran = sandbox.command("sh").args(["-ec", &script]).ran();
            assert!(ran.status.success(), "{}:\n{script}{ran:?}", path.display());
            blocks_run += 1;
        }
    }
    assert!(blocks_run >= 15, "{blocks_run}");
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let is_found = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            if !is_found && !file.starts_with("https://") {
                broken.push(format!("{}: {dest_url}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// GitHub makes a heading's anchor of its letters, digits, hyphens and underscores, in lower case
/// and with hyphens for spaces.
fn has_heading(path: &Path, anchor: &str) -> bool {
    let page = fs::read_to_string(path).unwrap();
    page.lines()
        .filter(|line| line.starts_with('#'))
        .any(|line| {
            let mut heading = line
                .trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-");
            heading.retain(|character| character.is_alphanumeric() || "-_".contains(character));
            heading == anchor
        })
}
