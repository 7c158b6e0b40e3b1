//! This module lays out `--help`, which groups the commands by task and the flags by topic.

use clap::{Command, builder::StyledStr};

// These are the headings under which a command's help lists its flags.
pub(super) const SELECTION: &str = "Which runs to use, and which part of the file";
pub(super) const SIZING: &str = "Sizing from runs";
pub(super) const STATED: &str = "Sizes that you state, in place of those from runs";
pub(super) const MACHINES: &str = "Machines and prices";
pub(super) const AWS: &str = "AWS Batch";
pub(super) const GRID_ENGINE: &str = "Grid Engine";
pub(super) const OUTPUT: &str = "Output";

const GROUPS: [(&str, &[&str]); 5] = [
    (
        "Correct a job",
        &["check", "advise", "verify", "size", "nextflow", "snakemake"],
    ),
    ("Record runs", &["instrument", "import"]),
    ("See what was used", &["job", "list", "show", "report"]),
    ("Compare machines", &["machines", "catalog"]),
    ("Administer", &["export", "forget", "backtest", "jsv"]),
];

/// Replaces clap's single list of commands with the groups, and puts the examples before the flags.
pub(super) fn with_grouped_commands(program: Command) -> Command {
    let styles = program.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        groups += &format!("\n{heading}{title}:{heading:#}\n");
        for command in names
            .iter()
            .filter_map(|name| program.find_subcommand(name))
        {
            let about = command
                .get_about()
                .map(StyledStr::to_string)
                .unwrap_or_default();
            groups += &format!("  {literal}{:12}{literal:#}{about}\n", command.get_name());
        }
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}{{after-help}}\n{groups}\n{heading}Options:{heading:#}\n{{options}}"
    );
    program.help_template(template)
}
