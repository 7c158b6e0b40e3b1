//! A job as Grid Engine describes it to a verifier.

use std::{collections::BTreeMap, path::Path};

use snugfit_proto::Workload;

use crate::document::file;

/// The parameters that the verifier uses. All others are dropped as they arrive.
pub(super) const USED_PARAMETERS: [&str; 13] = [
    "CONTEXT", "CLIENT", "USER", "CMDNAME", "N", "b", "l_hard", "pe_name", "pe_min", "pe_max",
    "t_min", "t_max", "t_step",
];
/// Grid Engine gives these names to jobs that have none. Such jobs have nothing in common.
const DEFAULT_NAMES: [&str; 4] = ["STDIN", "QLOGIN", "QRLOGIN", "INTERACTIVE"];

/// The variable with which a submitter tells the verifier how to treat a job.
pub(super) const MODE_VARIABLE: &str = "SNUGFIT_JSV";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Usual,
    /// The verifier also says why it leaves a job as it is.
    Explain,
    Off,
}

impl Mode {
    /// Any value but `explain` turns the verifier off, so that a misspelt `off` cuts no job.
    pub(super) fn from_value(value: &[u8]) -> Self {
        if value.eq_ignore_ascii_case(b"explain") {
            Self::Explain
        } else {
            Self::Off
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Submission {
    pub(super) mode: Mode,
    pub(super) parameters: BTreeMap<&'static str, String>,
    /// The value of `SNUGFIT_WORKLOAD` in the job's environment.
    pub(super) workload_variable: Option<String>,
    /// Whether some part of the submission could not be read. Such a job is accepted as it is.
    pub(super) is_garbled: bool,
}

impl Submission {
    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// Returns the job's workload, or `None` if the job has no name or does not come from `qsub`.
    pub(super) fn workload(&self, scope: Option<&str>) -> Option<Workload> {
        let script_name = self.get("CMDNAME").and_then(|path| path.rsplit('/').next());
        let name = self
            .workload_variable
            .as_deref()
            .or(self.get("N"))
            .or(script_name)?;
        let is_from_qsub = self.get("CLIENT").is_none_or(|client| client == "qsub");
        (is_from_qsub && !DEFAULT_NAMES.contains(&name))
            .then(|| Workload::named(scope.or(self.get("USER")), name))
    }

    /// Writes the submission as a script whose first line holds its resources. Returns `None` if a
    /// value could not be written as a directive and read back unchanged.
    pub(super) fn as_script(&self) -> Option<String> {
        let mut script = format!("#$ -l {}\n", self.word("l_hard")?);
        if self.get("pe_name").is_some() {
            let (fewest, most) = (self.number("pe_min")?, self.number("pe_max")?);
            script += &format!("#$ -pe {} {fewest}-{most}\n", self.word("pe_name")?);
        }
        if self.get("t_max").is_some() {
            let (first, last) = (self.number("t_min")?, self.number("t_max")?);
            let step = if self.get("t_step").is_some() {
                self.number("t_step")?
            } else {
                1
            };
            script += &format!("#$ -t {first}-{last}:{step}\n");
        } else {
            script += "#$ -t 1\n";
        }
        // The commands matter for the heap that they set. The script's own directives do not,
        // because they are among the parameters already.
        for line in self.script_text().unwrap_or_default().lines() {
            if !line.trim_start().starts_with('#') {
                script += line;
                script.push('\n');
            }
        }
        Some(script)
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    /// Returns a parameter's value if it is a single word with no quotes or comment in it.
    fn word(&self, name: &str) -> Option<&str> {
        let is_special = |c: char| c.is_whitespace() || c.is_control() || "#'\"".contains(c);
        self.get(name).filter(|value| !value.contains(is_special))
    }

    /// Reads the job's script. Only a verifier in the client does so, because the server runs as
    /// another user and perhaps on a host that does not have the file.
    fn script_text(&self) -> Option<String> {
        let is_binary = self.get("b") == Some("y");
        if self.get("CONTEXT") != Some("client") || is_binary {
            return None;
        }
        let path = Path::new(self.get("CMDNAME")?);
        if path.is_file() {
            file::read(path).ok()
        } else {
            None
        }
    }
}
