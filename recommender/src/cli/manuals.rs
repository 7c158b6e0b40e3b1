//! Man pages and shell completions of all three programs, for the packages.

use std::{fs, io, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;

/// Laid out as in `/usr/share`.
pub(super) fn write(share: &Path) -> io::Result<()> {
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
    Ok(())
}
