//! This module runs `recommend manuals`, which writes the man pages and shell completions of all
//! three programs for the packages.

use std::{fs, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{args::Cli, exit::Exit, failure::Failure};

/// Writes the files below `share`, in the same folders that `/usr/share` has for them.
pub(super) fn run(share: &Path) -> Result<Exit, Failure> {
    for mut program in [
        Cli::command(),
        snugfit_agent::command(),
        snugfit_collector::command(),
    ] {
        let name = program.get_name().to_owned();
        fs::create_dir_all(share.join("man/man1"))?;
        clap_mangen::generate_to(program.clone(), share.join("man/man1"))?;
        let completions = [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
            (
                Shell::Fish,
                "fish/vendor_completions.d",
                format!("{name}.fish"),
            ),
        ];
        for (shell, folder, file) in completions {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program, &name, &mut script);
            fs::create_dir_all(share.join(folder))?;
            fs::write(share.join(folder).join(file), script)?;
        }
    }
    Ok(Exit::Done)
}
