//! This module merges the advice into a Snakemake profile. Profiles replace each other's top-level
//! keys as a whole, so the advice has to join the settings that are there.

use crate::{
    document::{Content, Document, Edit, Node, Path, Problem, Step},
    platform::{self, Saving},
};

const RESOURCES: &str = "set-resources";
const THREADS: &str = "set-threads";
const RETRIES: &str = "retries";

/// The advice for one rule.
pub(crate) struct Rule {
    pub(super) step: platform::Step,
    pub(super) resources: Vec<(&'static str, Content)>,
    pub(super) threads: Option<u32>,
    /// Why the rule's memory and threads are left as they are.
    pub(super) reason_to_keep: Option<&'static str>,
}

pub(crate) struct ProfileFile {
    /// The comments of a file that has no settings yet.
    preamble: String,
    document: Option<Document>,
}

/// A profile with the advice in it.
pub(crate) struct Merged {
    pub(crate) text: String,
    /// The number of rules that have got settings.
    pub(crate) sized: usize,
    pub(crate) saving: Option<Saving>,
    pub(crate) warnings: Vec<String>,
}

impl ProfileFile {
    pub(crate) fn parse(text: String) -> Result<Self, Problem> {
        let is_setting = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
        if !text.trim_start_matches('\u{feff}').lines().any(is_setting) {
            return Ok(Self {
                preamble: text,
                document: None,
            });
        }
        let document = Document::parse(text)?;
        if !document.root().is_mapping() {
            return Err(Problem::at(
                1,
                "this is no profile, which has a key for each option",
            ));
        }
        Ok(Self {
            preamble: String::new(),
            document: Some(document),
        })
    }

    pub(crate) fn executor(&self) -> Option<&str> {
        self.document.as_ref()?.root().get("executor")?.text()
    }

    /// Returns the value that the profile gives to a rule's `mem_mb`. In a list, it has its name in
    /// front.
    pub(super) fn memory_of(&self, rule: &str) -> Option<&str> {
        let root = self.document.as_ref()?.root();
        root.at(&entry(root, &[RESOURCES, rule, "mem_mb"])?)?.text()
    }

    pub(super) fn is_per_cpu(&self, rule: &str) -> bool {
        const KEY: &str = "mem_mb_per_cpu";
        self.document
            .as_ref()
            .map(Document::root)
            .is_some_and(|root| {
                entry(root, &[RESOURCES, rule, KEY]).is_some()
                    || entry(root, &["default-resources", KEY]).is_some()
            })
    }

    pub(crate) fn merge(self, rules: &[Rule]) -> Result<Merged, Problem> {
        let mut document = match self.document {
            Some(document) => document,
            None => {
                let comments: String = self.preamble.lines().map(|it| format!("{it}\n")).collect();
                Document::parse(format!("{comments}{RETRIES}: 0\n"))?
            }
        };
        let (mut warnings, mut sized, mut retries) = (Vec::new(), 0, 0);
        for rule in rules {
            let name = rule.step.name.to_string();
            warnings.extend(
                rule.reason_to_keep
                    .map(|it| format!("{name} is left as it is, since {it}")),
            );
            if let Some(plan) = &rule.step.plan
                && plan.own_request.is_none()
            {
                warnings.push(format!(
                    "the runs of {name} do not show its own request, so even its last attempt may \
                     get less; run Snakemake with --benchmark-extended"
                ));
            }
            for (key, value) in rule.resources.clone() {
                document = with_resource(&document, &name, key, value)?;
            }
            if let Some(threads) = rule.threads {
                document = with_entry(
                    &document,
                    &[THREADS, &name],
                    Content::Number(threads.into()),
                )?;
            }
            sized += usize::from(!rule.resources.is_empty());
            retries = retries.max(
                rule.step
                    .plan
                    .as_ref()
                    .map_or(0, |it| it.attempts.len() - 1),
            );
        }
        // Snakemake has an older name for the same option.
        let key = [RETRIES, "restart-times"]
            .into_iter()
            .find(|key| document.root().get(key).is_some());
        let key = key.unwrap_or(RETRIES);
        let present = document.root().get(key).and_then(Node::whole_number);
        if present.unwrap_or_default() < retries as u64 {
            document = with_entry(&document, &[key], Content::Number(retries as u64))?;
            warnings.push(format!(
                "with `{key}: {retries}`, Snakemake repeats every job that fails, of any rule"
            ));
        }
        Ok(Merged {
            text: document.text().into(),
            sized,
            saving: Saving::total(rules.iter().map(|rule| &rule.step)),
            warnings,
        })
    }
}

/// A rule may state its memory under any one of three names, and not under two.
fn with_resource(
    document: &Document,
    rule: &str,
    key: &str,
    value: Content,
) -> Result<Document, Problem> {
    let has = |key| entry(document.root(), &[RESOURCES, rule, key]).is_some();
    let (key, value) = match key {
        "mem_mb" if has("mem") => ("mem", Content::Text(format!("str({value}) + 'MB'"))),
        "mem_mb" if has("mem_mib") => ("mem_mib", value),
        _ => (key, value),
    };
    with_entry(document, &[RESOURCES, rule, key], value)
}

/// Returns the start of the item that stands for `keys` in an option that is written as a list,
/// such as `align:mem_mb=`.
fn item_prefix(keys: &[&str]) -> String {
    format!("{}=", keys[1..].join(":"))
}

/// Returns the path of the value that the profile has for `keys`, if it has one.
fn entry(root: &Node, keys: &[&str]) -> Option<Path> {
    let option = root.get(keys[0])?;
    if let Some(items) = option.items() {
        let prefix = item_prefix(keys);
        let is_entry = |item: &Node| item.text().is_some_and(|text| text.starts_with(&prefix));
        return Some(path_of(&keys[..1]).then(Step::Index(items.iter().rposition(is_entry)?)));
    }
    keys.iter().try_fold(root, |node, key| node.get(key))?;
    Some(path_of(keys))
}

fn with_entry(document: &Document, keys: &[&str], value: Content) -> Result<Document, Problem> {
    let root = document.root();
    let (path, value) = match root.get(keys[0]).and_then(Node::items) {
        Some(items) => {
            let new_item = path_of(&keys[..1]).then(Step::Index(items.len()));
            let text = format!("{}{value}", item_prefix(keys));
            (entry(root, keys).unwrap_or(new_item), Content::Text(text))
        }
        None => (path_of(keys), value),
    };
    if root.at(&path).and_then(Node::text) == Some(&value.to_string()) {
        return Ok(document.clone());
    }
    document.with_edits(&[Edit::set(&path, None, value)])
}

fn path_of(keys: &[&str]) -> Path {
    let add = |path: Path, key: &&str| path.then(Step::Key((*key).into()));
    keys.iter().fold(Path::default(), add)
}
