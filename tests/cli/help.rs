//! These tests cover `--help`, and the man pages and the page of the manual that come from it.

use std::{fs, path::Path};

use crate::support::{AGENT, COLLECTOR, CommandExt, RECOMMEND, Sandbox, manual::assert_generated};

/// Returns the words and the help of every command that has a man page, in alphabetical order.
fn help_of_all_commands(sandbox: &Sandbox) -> Vec<(String, String)> {
    sandbox.recommend("manuals share").exits(0);
    let mut pages = Vec::new();
    for entry in fs::read_dir(sandbox.path("share/man/man1")).unwrap() {
        let path = entry.unwrap().path();
        pages.push(path.file_stem().unwrap().to_str().unwrap().to_owned());
    }
    pages.sort();

    let mut commands = Vec::new();
    for program in [RECOMMEND, AGENT, COLLECTOR] {
        let name = Path::new(program).file_name().unwrap().to_str().unwrap();
        for subcommands in pages.iter().filter_map(|page| page.strip_prefix(name)) {
            let subcommands = subcommands.replace('-', " ");
            let mut command = sandbox.command(program);
            command
                .args(subcommands.split_whitespace())
                .arg("-h")
                .env_clear();
            let help = command.env("COLUMNS", "100").ran().exits(0).stdout;
            commands.push((format!("{name}{subcommands}"), help));
        }
    }
    commands
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let sandbox = Sandbox::new();
    let commands = help_of_all_commands(&sandbox);
    assert!(commands.len() > 30, "{commands:?}");
    for (words, help) in commands {
        assert!(help.contains("Example"), "{words}");
        let man_page = sandbox.read(&format!("share/man/man1/{}.1", words.replace(' ', "-")));
        assert!(man_page.contains("Example"), "{words}");
        if !words.contains(' ') {
            let completions = sandbox.read(&format!("share/bash-completion/completions/{words}"));
            assert!(completions.contains("--help"));
        }
    }
}

#[test]
fn the_groups_in_the_help_leave_out_no_command() {
    let commands = help_of_all_commands(&Sandbox::new());
    let (_, overview) = &commands[0];
    for (words, _) in &commands {
        if let ["recommend", command] = Vec::from_iter(words.split(' '))[..] {
            assert!(overview.contains(&format!("\n  {command}  ")), "{command}");
        }
    }
}

#[test]
fn the_manual_has_the_help_of_every_command() {
    let mut sections = String::new();
    for (words, help) in help_of_all_commands(&Sandbox::new()) {
        let lines = Vec::from_iter(help.lines().map(str::trim_end));
        sections += &format!("\n## `{words}`\n\n```text\n{}\n```\n", lines.join("\n"));
    }
    assert_generated("docs/reference/commands.md", &sections);
}
