//! This module finds the rules of a Snakefile. It matches text, and does not run any Python.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex_lite::Regex;
use snugfit_proto::Bytes;

use crate::document::file;

/// Snakemake looks for a workflow in these places.
const SNAKEFILES: [&str; 4] = [
    "Snakefile",
    "snakefile",
    "workflow/Snakefile",
    "workflow/snakefile",
];
const MAX_FILE: Bytes = Bytes::mib(4);

pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?m)^[ \t]*(?:(?:rule|checkpoint)|use rule (\w+) (?:from \w+ )?as) +(\w+)(?: with)? *:",
    )
});
static INCLUDE: LazyLock<Regex> = LazyLock::new(|| compile(r#"(?m)^\s*include *:\s*['"]([^'"]+)"#));
/// The group holds all up to the rule's next directive.
static BENCHMARK: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?s)\bbenchmark *:(.*?)(?:\n\s*\w+ *:|\n\S|$)"));
static STRING: LazyLock<Regex> = LazyLock::new(|| compile(r#""([^"]*)"|'([^']*)'"#));
static WILDCARD: LazyLock<Regex> = LazyLock::new(|| compile(r"\{+[^{}]*\}+"));
/// This matches a function, whose body is the lines that are indented or empty.
static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?m)^def (\w+)\(.*(?:\n(?:[ \t)].*|\r?$))*"));

pub(crate) struct Workflow {
    /// The folder in which Snakemake is started.
    pub(crate) folder: PathBuf,
    rules: Vec<RuleText>,
    /// The name and the text of each function.
    functions: Vec<(String, String)>,
}

struct RuleText {
    name: String,
    /// The name of the rule of which this one is a changed copy.
    parent: Option<String>,
    body: String,
}

impl Workflow {
    /// Returns the workflow in the nearest folder at or above `path` that has one.
    pub(crate) fn find(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let (folder, snakefile) = path.ancestors().find_map(|folder| {
            let mut places = SNAKEFILES.into_iter().map(|name| folder.join(name));
            Some((folder, places.find(|place| place.is_file())?))
        })?;
        let (mut rules, mut pending, mut seen) = (Vec::new(), vec![snakefile], BTreeSet::new());
        let mut functions = Vec::new();
        while let Some(file) = pending.pop() {
            if file.canonicalize().is_ok_and(|real| seen.insert(real))
                && let Ok(text) = file::read_text(&file, MAX_FILE)
            {
                let includes = INCLUDE.captures_iter(&text);
                pending.extend(includes.map(|include| file.with_file_name(&include[1])));
                functions.extend(
                    FUNCTION
                        .captures_iter(&text)
                        .map(|it| (it[1].into(), it[0].into())),
                );
                rules.extend(rules_in(&FUNCTION.replace_all(&text, "")));
            }
        }
        Some(Self {
            folder: folder.into(),
            rules,
            functions,
        })
    }

    /// Returns the one rule whose benchmark a file is, if its path shows that.
    pub(super) fn rule_of_benchmark(&self, path: &Path) -> Option<&str> {
        let path = path.strip_prefix(&self.folder).unwrap_or(path).to_str()?;
        let by_pattern = self.rules.iter().filter_map(|rule| {
            let fixed_length = matched_length(rule.benchmark_pattern()?, path)?;
            Some((fixed_length, rule))
        });
        let mut candidates = Vec::from_iter(by_pattern);
        // A file that has been moved may still have its rule's name in its path.
        if candidates.is_empty() {
            let is_in_path =
                |rule: &&RuleText| path.split(['/', '.']).any(|part| part == rule.name);
            candidates.extend(self.rules.iter().filter(is_in_path).map(|rule| (0, rule)));
        }
        let longest = candidates.iter().map(|&(length, _)| length).max()?;
        let best = candidates.iter().filter(|&&(length, _)| length == longest);
        let mut names = BTreeSet::from_iter(best.map(|(_, rule)| rule.name.as_str()));
        names.pop_first().filter(|_| names.is_empty())
    }

    /// Returns the text of a rule, with that of the rule that it copies and of the functions that
    /// it names.
    pub(super) fn code_of(&self, name: &str) -> String {
        let own = self.rules.iter().find(|rule| rule.name == name);
        let names = [Some(name), own.and_then(|rule| rule.parent.as_deref())];
        let rules = self
            .rules
            .iter()
            .filter(|rule| names.contains(&Some(&rule.name)));
        let mut code: String = rules.map(|rule| rule.body.as_str()).collect();
        let mut unused = Vec::from_iter(&self.functions);
        while let Some(index) = unused.iter().position(|(name, _)| code.contains(name)) {
            code = code + "\n" + &unused.swap_remove(index).1;
        }
        code
    }
}

impl RuleText {
    /// A path may be joined from several strings, of which the last is its end.
    fn benchmark_pattern(&self) -> Option<&str> {
        let directive = BENCHMARK.captures(&self.body)?.get(1)?.as_str();
        let last = STRING.captures_iter(directive).last()?;
        Some(last.get(1).or(last.get(2))?.as_str())
    }
}

fn rules_in(text: &str) -> Vec<RuleText> {
    let headers = RULE.captures_iter(text);
    let rule = |(header, body): (regex_lite::Captures<'_>, &str)| RuleText {
        name: header[2].into(),
        parent: header.get(1).map(|parent| parent.as_str().into()),
        body: body.into(),
    };
    headers.zip(RULE.split(text).skip(1)).map(rule).collect()
}

/// Returns the length of a pattern's fixed parts, if the pattern matches the end of a path.
fn matched_length(pattern: &str, path: &str) -> Option<usize> {
    let mut parts = Vec::from_iter(WILDCARD.split(pattern));
    let length = parts.iter().map(|part| part.len()).sum();
    let mut rest = path.strip_suffix(parts.pop()?)?;
    for part in parts.into_iter().rev() {
        rest = &rest[..rest.rfind(part)?];
    }
    Some(length)
}
