//! This module finds what a script's commands say about the memory and the CPUs that it needs.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use snugfit_engine::{placement::Threads, resource::MemoryFloor};
use snugfit_proto::Bytes;

use super::dialect::Dialect;
use crate::{document::lines::numbered, platform::memory_settings};

/// This pattern matches an option or a variable that sets a number of threads. It errs on the side
/// of matching, because a false match only keeps the job's slots as they are.
static THREAD_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let nouns = "threads?n?|cores|cpus|jobs|procs?|processes|workers|parallel|cpus-per-task";
    let long_name = format!(r"(?i:[\w:.-]*(?:{nouns}))");
    let option = format!("(?:-{long_name} +|{long_name}=|-[tTj@pPc] *|-np? +)");
    compile(&format!(
        r#"(?:^|[\s"';(])({option}["']?(\d{{1,3}}))(?:$|[\s"';)])"#
    ))
});
/// This pattern matches the commands whose options only look like numbers of threads: standard
/// utilities that start none, the options of `nice`, and the submission of another job.
static WITHOUT_THREADS: LazyLock<Regex> = LazyLock::new(|| {
    let programs = "cut|free|head|nc|ping|qsub|read|sbatch|scp|shuf|split|ssh|tail|top|ulimit|wget";
    compile(&format!(
        r"(?:^|[|;&(`]|\b(?:if|while|until|then|do) )[\s!]*(?:{programs}) [^|;&)`]*|\b(?:io)?nice(?: +-[cn] *\d+)+"
    ))
});
static ULIMIT: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\bulimit\b.*? -[SH]?[vd] +(\d+|\W?\$)"));
static NPROC: LazyLock<Regex> = LazyLock::new(|| compile(r"\bnproc\b"));
static MPI_LAUNCHER: LazyLock<Regex> = LazyLock::new(|| compile(r"\b(mpirun|mpiexec)\b"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The commands of a script, and what they say about its size.
pub(crate) struct Commands {
    commands: Vec<Command>,
    /// The largest amount of memory that a command's own settings allow or require.
    pub(crate) memory_floor: Option<MemoryFloor>,
    /// The largest number of threads that a command sets.
    pub(crate) threads: Option<Threads>,
    /// Whether the commands start as many workers as the job has slots.
    pub(crate) workers_follow_slots: bool,
    pub(crate) uses_mpi: bool,
}

impl Commands {
    pub(super) fn read(text: &str, dialect: &dyn Dialect) -> Self {
        let commands = join_continued_lines(text);
        let mut floors = Vec::new();
        let mut thread_counts = Vec::new();
        let mut reads_slot_count = false;
        let mut uses_mpi = false;
        for Command { line, text } in &commands {
            floors.extend(memory_settings::in_command(text, *line));
            floors.extend(dialect.step_memory(text, *line));
            floors.extend(ulimit_floor(text, *line));
            thread_counts.extend(find_thread_counts(text, *line));
            reads_slot_count |= NPROC.is_match(text) || dialect.reads_slot_count(text);
            uses_mpi |= MPI_LAUNCHER.is_match(text) || dialect.reads_host_list(text);
        }
        Self {
            commands,
            memory_floor: MemoryFloor::largest(floors),
            threads: thread_counts
                .into_iter()
                .max_by_key(|threads| threads.count),
            workers_follow_slots: reads_slot_count || uses_mpi,
            uses_mpi,
        }
    }

    /// Returns the text of each command.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().map(|command| command.text.as_str())
    }
}

/// A line of a script that is not a comment, together with the lines that continue it.
struct Command {
    /// The number of the command's first line.
    line: usize,
    text: String,
}

fn join_continued_lines(script: &str) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    for (line, text) in numbered(script) {
        if text.trim_start().starts_with('#') {
            continue;
        }
        match commands.last_mut() {
            Some(previous) if previous.text.ends_with('\\') => {
                previous.text.push(' ');
                previous.text.push_str(text);
            }
            _ => commands.push(Command {
                line,
                text: text.into(),
            }),
        }
    }
    commands
}

fn find_thread_counts(command: &str, line: usize) -> Vec<Threads> {
    let threads = |captures: Captures<'_>| {
        Some(Threads {
            count: captures[2].parse().ok()?,
            words: captures[1].into(),
            line,
        })
    };
    let rest = WITHOUT_THREADS.replace_all(command, " ");
    THREAD_COUNT
        .captures_iter(&rest)
        .filter_map(threads)
        .collect()
}

/// Returns the memory limit that a `ulimit` command sets. That limit is a floor for the request,
/// because the command fails if the job's own limit is lower.
fn ulimit_floor(command: &str, line: usize) -> Option<MemoryFloor> {
    let kib: Option<u64> = ULIMIT.captures(command)?[1].parse().ok();
    Some(MemoryFloor {
        size: kib.map(|kib| Bytes(kib.saturating_mul(1024))),
        settings: "ulimit".into(),
        line,
    })
}
