//! This module names a node's workload in the command that starts Ray on it.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::entry::NodeEntry;
use crate::document::Edit;

/// Matches `ray start`. Group 1 includes any folder in front of the program's name.
static RAY_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[\s;&|"'])((?:[\w.~$/-]*/)?ray start)\b"#).expect("the pattern is valid")
});

/// The reason why a node type cannot be instrumented.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum InstrumentError {
    #[error("the file has no plain `ray start` command for it")]
    NoStartCommand,
    #[error("its name or the cluster's is not safe in a command")]
    UnsafeName,
    #[error("a node takes neither --workload nor --wrap")]
    UnsupportedFlag,
}

impl InstrumentError {
    pub(super) fn to_finding(self) -> Finding {
        let message = format!("this node type is left as it is, since {self}");
        Finding::new(Code::CannotInstrument, message)
            .fix("give `snugfit-agent watch` its --ray-cluster and --ray-node-type")
    }
}

/// Returns the edit that names the workload in the start command of `entry`, or `None` if no edit
/// is needed. All worker types share one start command, so only the first of them edits it.
pub(super) fn naming_edit(
    entry: &NodeEntry<'_>,
    all_entries: &[NodeEntry<'_>],
    cluster_name: Option<&str>,
) -> Result<Option<Edit>, InstrumentError> {
    let start = entry.start_commands().into_iter().find_map(|command| {
        let text = command.text()?;
        let ray_start = RAY_START.captures(text)?.get(1)?.as_str();
        Some((command.path, text, ray_start))
    });
    let Some((path, command, ray_start)) = start else {
        return Err(InstrumentError::NoStartCommand);
    };
    let cluster_name = match cluster_name {
        Some(name) if is_safe_in_shell(name) && is_safe_in_shell(entry.name) => name,
        _ => return Err(InstrumentError::UnsafeName),
    };
    if command.contains(Workload::VARIABLE) {
        return Ok(None);
    }

    let same_role: Vec<_> = all_entries
        .iter()
        .filter(|other| other.role == entry.role)
        .collect();
    let node_type = match same_role[..] {
        [only] => only.name,
        [first, ..] if first.name == entry.name => "$RAY_NODE_TYPE_NAME",
        _ => return Ok(None),
    };
    let variable = Workload::VARIABLE;
    let named_start = format!("env {variable}={cluster_name}/{node_type} {ray_start}");
    Ok(Some(Edit::replace_words(&path, ray_start, named_start)))
}

fn is_safe_in_shell(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
