//! Groups of names that count as one workload, such as `align_S001` and `align_S002`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use globset::{Glob, GlobSet};
use snugfit_proto::{Name, Workload};

/// A group is suggested only if its names start with this many characters in common.
const MIN_STEM_CHARACTERS: usize = 3;

/// The groups that `snugfit.toml` defines.
#[derive(Clone, Default)]
pub(crate) struct NameGroups {
    patterns: GlobSet,
    /// The name of the group to which each of the patterns belongs.
    groups: Vec<Name>,
}

impl NameGroups {
    /// Takes each pattern with its group's name.
    pub(crate) fn new(mut patterns: Vec<(String, String)>) -> Result<Self, globset::Error> {
        // The longest of several matching patterns wins, because it is the most specific.
        patterns.sort_by_key(|(_, pattern)| Reverse(pattern.len()));
        let mut builder = GlobSet::builder();
        for (_, pattern) in &patterns {
            builder.add(Glob::new(pattern)?);
        }
        Ok(Self {
            patterns: builder.build()?,
            groups: patterns.iter().map(|(group, _)| Name::fit(group)).collect(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub(crate) fn is_group(&self, name: &Name) -> bool {
        self.groups.contains(name)
    }

    /// Returns the name of the group that `name` belongs to, or else `name` itself.
    pub(crate) fn name_for(&self, name: &Name) -> Name {
        match self.patterns.matches(name.as_str()).first() {
            Some(&index) if !self.is_group(name) => self.groups[index].clone(),
            _ => name.clone(),
        }
    }

    /// Does the same for a workload. A group never joins workloads of different scopes.
    pub(crate) fn workload_for(&self, workload: &Workload) -> Workload {
        Workload {
            scope: workload.scope.clone(),
            name: self.name_for(&workload.name),
        }
    }
}

/// A group that might be worth defining.
pub(crate) struct SuggestedGroup {
    pub(crate) name: String,
    pub(crate) pattern: String,
    pub(crate) members: usize,
}

impl SuggestedGroup {
    pub(super) fn would_hold(&self, name: &Name) -> bool {
        group_by_numbers(name.as_str()).is_some_and(|(_, pattern)| pattern == self.pattern)
    }

    /// Returns the line that defines the group below `[groups]` in `snugfit.toml`.
    pub(crate) fn to_toml(&self) -> String {
        // TOML reads a string as JSON writes it.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        format!("{} = {}", quoted(&self.name), quoted(&self.pattern))
    }
}

/// Finds the names within one scope that differ only in their numbers. The largest group is first.
pub(crate) fn suggest_groups<'a>(
    workloads: impl Iterator<Item = &'a Workload>,
) -> Vec<SuggestedGroup> {
    let mut in_scope = BTreeMap::new();
    for workload in workloads {
        if let Some(group) = group_by_numbers(workload.name.as_str()) {
            *in_scope.entry((group, &workload.scope)).or_insert(0) += 1;
        }
    }
    let mut in_all_scopes = BTreeMap::new();
    for ((group, _), members) in in_scope.into_iter().filter(|&(_, members)| members > 1) {
        *in_all_scopes.entry(group).or_insert(0) += members;
    }
    let mut suggestions: Vec<SuggestedGroup> = Vec::new();
    let mut largest_first = Vec::from_iter(in_all_scopes);
    largest_first.sort_by_key(|&(_, members)| Reverse(members));
    let mut names = BTreeSet::new();
    for ((name, pattern), members) in largest_first {
        // TOML refuses a key that is given twice.
        if names.insert(name.clone()) {
            suggestions.push(SuggestedGroup {
                name,
                pattern,
                members,
            });
        }
    }
    suggestions
}

/// Returns a group's name, and the pattern that matches `name` with any other digits in it. The
/// pattern has no `*`, which would let in unrelated jobs such as `align_S1_to_S9_merge`.
fn group_by_numbers(name: &str) -> Option<(String, String)> {
    let is_digit = |character: char| character.is_ascii_digit();
    let (stem, _) = name.split_once(is_digit)?;
    let mut pattern = String::new();
    for (index, text) in name.split(is_digit).enumerate() {
        if index > 0 {
            pattern += "[0-9]";
        }
        pattern += &globset::escape(&text.replace('\\', "\\\\"));
    }
    // A single letter before the number, as in `align_S001`, belongs to the number.
    let is_separator = |character: char| !character.is_alphanumeric();
    let stem = match stem.rsplit_once(is_separator) {
        Some((words, last)) if last.len() <= 1 => words,
        _ => stem,
    };
    (stem.chars().count() >= MIN_STEM_CHARACTERS).then(|| (stem.into(), pattern))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_suggested_pattern_matches_the_name_that_it_came_from(name in "abc[ -~é]{0,12}[0-9][ -~]{0,6}") {
            let (group, pattern) = group_by_numbers(&name).unwrap();
            let groups = NameGroups::new(vec![(group.clone(), pattern)]).unwrap();
            prop_assert_eq!(groups.name_for(&Name::fit(&name)), Name::fit(&group));
        }
    }
}
