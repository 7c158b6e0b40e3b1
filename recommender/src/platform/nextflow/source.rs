//! This module searches a pipeline's scripts and configs for what a new config must not disturb.
//!
//! It matches text and does not parse Groovy. Wherever it is in doubt, it reports the dependence,
//! which costs only a saving.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use ignore::WalkBuilder;
use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use crate::{
    document::{Problem, file},
    platform::step_code,
};

/// A config that snugfit has written begins with these words, and is no part of the pipeline.
pub(crate) const SIGNATURE: &str = "// From snugfit";
const MAX_FILE: Bytes = Bytes::mib(4);
/// These folders hold a pipeline's runs and its tests, and not its code.
const SKIPPED_FOLDERS: [&str; 3] = ["work", "results", "tests"];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?m)^\s*(?:process\s+(\w+)\s*\{|workflow\b[^\n]*\{|def\s+\w+\s*\()")
});
static INCLUDE: LazyLock<Regex> = LazyLock::new(|| compile(r"\binclude\s*\{([^}]*)\}"));
static ALIAS: LazyLock<Regex> = LazyLock::new(|| compile(r"(\w+)\s+as\s+(\w+)"));
static LABEL: LazyLock<Regex> = LazyLock::new(|| compile(r#"\blabel\s*\(?\s*['"](\w+)"#));
static SELECTOR: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"\bwith(Name|Label)\s*:\s*(?:'([^']*)'|"([^"]*)"|([^\s{]+))\s*\{"#));
/// A function that is given the whole task may read its memory.
static READS_MEMORY: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\btask\??\.(memory|getMemory)|(\w\(|,)\s*task\s*[,)]"));

/// What a pipeline's code says about one process.
#[derive(Default)]
pub(super) struct Facts {
    /// Whether the process's command may change with its memory.
    reads_memory: bool,
    pub(super) computes_with_cpus: bool,
    /// A setting in the command, such as `-Xmx`, that counts on some memory.
    pub(super) memory_floor: Option<MemoryFloor>,
    /// Whether the pipeline handles the process's failures in a way of its own.
    pub(super) has_own_strategy: bool,
    /// The other names under which the process is included.
    pub(super) aliases: BTreeSet<String>,
    /// The name of the process of which this one is an alias.
    pub(super) original: Option<String>,
}

impl Facts {
    /// Returns whether less memory might change the command, or starve a heap of an unknown size.
    pub(super) fn depends_on_memory(&self) -> bool {
        self.reads_memory
            || self
                .memory_floor
                .as_ref()
                .is_some_and(|it| it.size.is_none())
    }
}

/// The settings that a config gives to the processes that a selector matches.
struct Block {
    is_by_label: bool,
    is_negated: bool,
    /// The selector, or `None` if it is not understood, in which case it may match anything.
    pattern: Option<Regex>,
    text: String,
}

#[derive(Default)]
pub(crate) struct Source {
    /// The text of each process, with the helper functions and templates that it may use.
    processes: BTreeMap<String, String>,
    /// Pairs of a process's name and of an alias of it.
    aliases: BTreeSet<(String, String)>,
    blocks: Vec<Block>,
    /// The text of the configs outside their selectors.
    common: String,
}

impl Source {
    /// Reads the pipeline in a folder. An error names the file at fault.
    pub(crate) fn read(folder: &Path) -> Result<Self, (PathBuf, Problem)> {
        let mut source = Self::default();
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).hidden(true).follow_links(true);
        walk.filter_entry(|entry| {
            !SKIPPED_FOLDERS
                .iter()
                .any(|name| entry.file_name() == *name)
        });
        for entry in walk.build().flatten() {
            let path = entry.path();
            let read = || file::read_text(path, MAX_FILE).map_err(|error| (path.into(), error));
            match path.extension().and_then(|extension| extension.to_str()) {
                _ if !path.is_file() => {}
                Some("nf") => source.add_script(&without_comments(&read()?), path, folder),
                Some("config") => {
                    let text = read()?;
                    if !text.starts_with(SIGNATURE) {
                        source.add_config(&without_comments(&text));
                    }
                }
                _ => {}
            }
        }
        if source.processes.is_empty() {
            let problem =
                Problem::new("no .nf file in it has a process; give the pipeline's folder");
            return Err((folder.into(), problem));
        }
        Ok(source)
    }

    fn add_script(&mut self, text: &str, path: &Path, root: &Path) {
        for include in INCLUDE.captures_iter(text) {
            let pairs = ALIAS.captures_iter(&include[1]);
            self.aliases
                .extend(pairs.map(|pair| (pair[1].into(), pair[2].into())));
        }
        let (mut bodies, mut helpers) = (Vec::<(Option<&str>, String)>::new(), String::new());
        let mut end = text.len();
        for header in Vec::from_iter(DEFINITION.captures_iter(text))
            .into_iter()
            .rev()
        {
            let start = header.get(0).map_or(0, |whole| whole.start());
            let name = header.get(1).map(|name| name.as_str());
            // A function that is defined inside a process cuts that process's text in two.
            match name {
                Some(_) => bodies.push((name, text[start..end].into())),
                None => helpers += &text[start..end],
            }
            end = start;
        }
        helpers += &text[..end];
        for (name, body) in bodies {
            let all = self
                .processes
                .entry(name.unwrap_or_default().into())
                .or_default();
            if body.contains("template") {
                for folder in [path.with_file_name("templates"), root.join("templates")] {
                    *all += &templates_named_in(&body, &folder);
                }
            }
            *all += &(body + &helpers);
        }
    }

    fn add_config(&mut self, mut text: &str) {
        while let Some(selector) = SELECTOR.captures(text) {
            let whole = selector.get(0).expect("a match has a range");
            let pattern = selector.iter().skip(2).flatten().next();
            let pattern = pattern.map_or("", |pattern| pattern.as_str());
            let (block, rest) = split_at_closing_brace(&text[whole.end()..]);
            self.common += &text[..whole.start()];
            self.blocks.push(Block {
                is_by_label: &selector[1] == "Label",
                is_negated: pattern.starts_with('!'),
                pattern: Regex::new(&format!("^(?:{})$", pattern.trim_start_matches('!'))).ok(),
                text: block.into(),
            });
            text = rest;
        }
        self.common += text;
    }

    /// Returns the facts about a process with this full name, unless the pipeline has no such
    /// process.
    pub(super) fn facts(&self, full_name: &str) -> Option<Facts> {
        let name = full_name.rsplit(':').next()?;
        let originals = self.aliases.iter().filter(|(_, alias)| alias == name);
        let originals = Vec::from_iter(originals.map(|(original, _)| original.as_str()));
        let names = [&[full_name, name], &originals[..]].concat();
        let bodies = names.iter().filter_map(|&name| self.processes.get(name));
        let mut text: String = bodies.map(String::as_str).collect();
        if text.is_empty() {
            return None;
        }
        let labels = Vec::from_iter(LABEL.captures_iter(&text).map(|label| label[1].to_owned()));
        let labels = Vec::from_iter(labels.iter().map(String::as_str));
        for block in &self.blocks {
            let candidates = if block.is_by_label { &labels } else { &names };
            let is_selected = block.pattern.as_ref().is_none_or(|pattern| {
                candidates.iter().any(|name| pattern.is_match(name)) != block.is_negated
            });
            if is_selected {
                text += &block.text;
            }
        }
        let aliases = self.aliases.iter().filter(|(original, _)| original == name);
        Some(Facts {
            reads_memory: READS_MEMORY.is_match(&text) || reads_memory_in_all(&self.common),
            computes_with_cpus: step_code::computes_with(
                &text,
                "task.cpus",
                &["${task.cpus}", "$task.cpus"],
            ),
            memory_floor: step_code::memory_floor(&text, 1),
            has_own_strategy: text.contains("errorStrategy")
                || text.contains("maxRetries")
                || is_lenient(&self.common),
            aliases: aliases.map(|(_, alias)| alias.clone()).collect(),
            original: originals.first().map(|&original| original.into()),
        })
    }
}

/// Without a selector, `task.memory` usually goes to the scheduler, and only `ext` reaches a
/// command.
fn reads_memory_in_all(common: &str) -> bool {
    let mut lines = common.lines();
    lines.any(|line| line.contains("ext.") && READS_MEMORY.is_match(line))
}

/// Returns whether the strategy for all processes may go on where the one that snugfit writes would
/// stop.
fn is_lenient(common: &str) -> bool {
    let has_word =
        |word| common.contains(&format!("'{word}'")) || common.contains(&format!("\"{word}\""));
    let mut strategies = common
        .split("errorStrategy")
        .skip(1)
        .filter_map(|rest| rest.lines().next());
    let is_by_status = |line: &str| line.contains("exitStatus") && !line.contains("attempt");
    common.contains("errorStrategy") && has_word("ignore")
        || has_word("retry") && strategies.any(|line| !is_by_status(line))
}

fn templates_named_in(body: &str, folder: &Path) -> String {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let named = files.filter(|file| body.contains(&*file.file_name().to_string_lossy()));
    named
        .flat_map(|file| file::read_text(&file.path(), MAX_FILE))
        .collect()
}

fn without_comments(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect()
}

/// Splits a text that begins inside braces at the brace that closes them.
fn split_at_closing_brace(text: &str) -> (&str, &str) {
    let mut depth = 1_usize;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return text.split_at(index),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    (text, "")
}
