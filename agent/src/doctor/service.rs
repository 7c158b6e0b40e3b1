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

/// The variables in one of systemd's environment files.
pub(super) struct ServiceSettings(BTreeMap<String, String>);

impl ServiceSettings {
    pub(super) fn read(file: &Path) -> io::Result<Self> {
        Ok(Self::parse(&fs::read_to_string(file)?))
    }

    /// Parses the file as systemd does. A line that systemd would skip, such as one that starts with
    /// `export` or a byte order mark, is skipped here too.
    fn parse(text: &str) -> Self {
        let mut variables = BTreeMap::new();
        for line in text.replace("\\\n", "").lines() {
            let Some((name, value)) = line.split_once('=') else {
                continue;
            };
            let name = name.trim();
            let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            if !name.is_empty() && name.chars().all(is_name) {
                variables.insert(name.into(), unquote(value.trim()).into());
            }
        }
        Self(variables)
    }

    /// Runs `doctor` again with these settings in place of the caller's environment. Flags that the
    /// caller gave come last, so that they win.
    pub(super) fn run_doctor(&self) -> io::Result<ExitStatus> {
        let options = self.0.get(OPTIONS).map_or("", String::as_str);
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
            .envs(&self.0)
            .status()
    }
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
    fn the_file_is_read_as_systemd_reads_it() {
        let text = "# A=1\r\n; B=2\nexport C=3\n D = \"x y\" \r\nE=--scope 'a b' \\\n-v\nF=1\nF=\n";
        let settings = Vec::from_iter(ServiceSettings::parse(text).0);
        let expected = [("D", "x y"), ("E", "--scope 'a b' -v"), ("F", "")];
        assert_eq!(
            settings,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
    }
}
