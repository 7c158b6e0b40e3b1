//! Reads the settings of the packaged service, so that `doctor` can check what it would really use.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs, io,
    path::Path,
    process::{Command, ExitStatus},
};

/// The unit sets this home folder, unless the file of settings names another.
const SERVICE_HOME: &str = "/var/lib/snugfit-agent";
/// The unit adds the words of this variable to the command line.
const OPTIONS: &str = "SNUGFIT_OPTIONS";
/// The service reads these variables.
const KNOWN_VARIABLES: [&str; 12] = [
    OPTIONS,
    "SNUGFIT_COLLECTOR",
    "SNUGFIT_DOCKER_ROOT",
    "SNUGFIT_HOME",
    "SNUGFIT_RAY_CLUSTER",
    "SNUGFIT_RAY_NODE_TYPE",
    "SNUGFIT_RAY_TOKEN_FILE",
    "SNUGFIT_TLS_CA",
    "SNUGFIT_TLS_CERT",
    "SNUGFIT_TLS_KEY",
    "SNUGFIT_TOKEN",
    "SNUGFIT_TOKEN_FILE",
];

/// The variables in one of systemd's environment files.
pub(super) struct ServiceSettings {
    variables: BTreeMap<String, String>,
    /// The numbers of the lines that systemd skips, or that misspell one of snugfit's variables.
    pub(super) ignored_lines: Vec<usize>,
}

impl ServiceSettings {
    pub(super) fn read(file: &Path) -> io::Result<Self> {
        Ok(Self::parse(&fs::read_to_string(file)?))
    }

    /// Parses the file as systemd does. A line that systemd would skip, such as one that starts with
    /// `export` or a byte order mark, is skipped here too.
    fn parse(text: &str) -> Self {
        let mut variables = BTreeMap::new();
        let mut ignored_lines = Vec::new();
        for (index, line) in text.replace("\\\n", "").lines().enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            match line
                .split_once('=')
                .map(|(name, value)| (name.trim(), value.trim()))
            {
                Some((name, value))
                    if !name.is_empty() && name.chars().all(is_letter) && !is_misspelt(name) =>
                {
                    variables.insert(name.into(), unquote(value).into());
                }
                _ => ignored_lines.push(index + 1),
            }
        }
        Self {
            variables,
            ignored_lines,
        }
    }

    /// Runs `doctor` again with these settings in place of the caller's environment. Flags that the
    /// caller gave come last, so that they win.
    pub(super) fn run_doctor(&self) -> io::Result<ExitStatus> {
        let options = self.variables.get(OPTIONS).map_or("", String::as_str);
        let options = shlex::split(options)
            .ok_or_else(|| io::Error::other(format!("{OPTIONS} has an unmatched quote")))?;
        let mut given: Vec<OsString> = env::args_os().skip(1).collect();
        if let Some(subcommand) = given.iter().position(|word| word == "doctor") {
            given.remove(subcommand);
        }
        Command::new(env::current_exe()?)
            .args(["doctor", "--as-service"])
            .args(options)
            .args(given)
            .env_clear()
            .env("SNUGFIT_HOME", SERVICE_HOME)
            .envs(&self.variables)
            .status()
    }
}

/// Returns whether a variable looks like one of snugfit's, but is not read by the agent.
fn is_misspelt(name: &str) -> bool {
    name.starts_with("SNUGFIT_") && !KNOWN_VARIABLES.contains(&name)
}

fn unquote(value: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some(rest) = value.strip_prefix(quote)
            && let Some(inner) = rest.strip_suffix(quote)
        {
            return inner;
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_variable_is_reported_and_that_of_any_flag_is_not() {
        let text = "# note\nSNUGFIT_COLECTOR=a\nexport SNUGFIT_TOKEN=b\nRUST_LOG=c\n";
        assert_eq!(ServiceSettings::parse(text).ignored_lines, [2, 3]);
        let mut command = crate::command();
        command.build();
        for flag in command.find_subcommand("watch").unwrap().get_arguments() {
            let name = flag.get_env().and_then(|name| name.to_str());
            assert!(!name.is_some_and(is_misspelt), "{name:?}");
        }
    }

    #[test]
    fn the_file_is_read_as_systemd_reads_it() {
        let text = "# A=1\r\n; B=2\nexport C=3\n D = \"x y\" \r\nE=--scope 'a b' \\\n-v\nF=1\nF=\n";
        let settings = Vec::from_iter(ServiceSettings::parse(text).variables);
        let expected = [("D", "x y"), ("E", "--scope 'a b' -v"), ("F", "")];
        assert_eq!(
            settings,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
    }
}
