//! This module relates the names and scopes that a user types to the recorded workloads.

use std::env;

use nix::unistd::{Uid, User};
use snugfit_proto::{Name, Workload, WorkloadSummary};

use super::groups::suggest_groups;

/// At most this many workloads are suggested in place of one that has no runs.
const MAX_SUGGESTIONS: usize = 3;

/// Returns whether the workload has the given scope and name. `None` matches any scope or name.
pub(crate) fn matches(workload: &Workload, scope: Option<&str>, name: Option<&str>) -> bool {
    scope.is_none_or(|scope| workload.scope == Name::fit(scope))
        && name.is_none_or(|name| workload.name == Name::fit(name))
}

/// Returns a message that says that `wanted` has no runs, and suggests the `known` workloads whose
/// names are most like its name.
pub(crate) fn describe_missing(wanted: &Workload, known: &[WorkloadSummary]) -> String {
    let message = format!("no runs of {wanted} are recorded");
    if known.is_empty() {
        return message;
    }
    let mut candidates: Vec<&Workload> = known.iter().map(|summary| &summary.workload).collect();
    candidates.sort_by_cached_key(|&candidate| {
        let distance = strsim::damerau_levenshtein(wanted.name.as_str(), candidate.name.as_str());
        (distance, candidate)
    });
    let mut suggestions = Vec::new();
    for Workload { scope, name } in candidates.into_iter().take(MAX_SUGGESTIONS) {
        if scope.is_empty() || *scope == wanted.scope {
            suggestions.push(format!("\"{name}\""));
        } else {
            suggestions.push(format!("\"{name}\" with --scope {scope}"));
        }
    }
    let mut hints = format!("nearest: {}", suggestions.join(", "));
    let in_scope = known
        .iter()
        .map(|summary| &summary.workload)
        .filter(|it| it.scope == wanted.scope);
    let groups = suggest_groups(in_scope.chain([wanted]));
    if let Some(group) = groups.iter().find(|group| group.would_hold(&wanted.name)) {
        hints += &format!(
            "; if such names do the same work, put {} below [groups] in snugfit.toml",
            group.to_toml()
        );
    }
    format!("{message} ({hints})")
}

/// Returns the name of the user who runs this program. On a cluster, that name is the scope of the
/// user's workloads.
pub(crate) fn user_name() -> Option<String> {
    if let Ok(name) = env::var("USER")
        && !name.is_empty()
    {
        return Some(name);
    }
    match User::from_uid(Uid::current()) {
        Ok(Some(user)) => Some(user.name),
        Ok(None) | Err(_) => None,
    }
}
