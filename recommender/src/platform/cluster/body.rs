//! What a script's commands say about its size.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{placement::Threads, resource::MemoryFloor};
use snugfit_proto::Bytes;

use crate::{document::lines::numbered, platform::sizes};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// A number that is no count of threads only keeps the slots as they are, so this errs on that side.
static THREADS: LazyLock<Regex> = LazyLock::new(|| {
    let long = r"(?i:[\w:.-]*(?:threads?n?|cores|cpus|jobs|procs?|processes|workers|parallel|cpus-per-task))";
    pattern(&format!(
        r#"(?:^|[\s"';(])((?:-{long} +|{long}=|-[tTj@pPc] *|-np? +)["']?(\d{{1,3}}))(?:$|[\s"';)])"#
    ))
});
static STEP_MEMORY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bsrun\b.*?--mem(-per-\w+)?[= ]+["']?(\d*)(\w*)"#));
static ULIMIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bulimit\b.*? -[SH]?[vd] +(\d+|\W?\$)"));
static SIZED_STEP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bsrun\b.*? (-[cn]|--ntasks|--cpus-per-t|--exact|--exclusive)"));
static SLOT_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(NSLOTS|SLURM_(JOB_)?CPUS_\w+|SLURM_NTASKS|SLURM_NPROCS|nproc)\b")
});
static MPI: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(mpirun|mpiexec|PE_HOSTFILE)\b"));

pub(crate) struct Body {
    pub(crate) heap: Option<MemoryFloor>,
    pub(crate) threads: Option<Threads>,
    pub(crate) workers_follow_slots: bool,
    pub(crate) uses_mpi: bool,
    /// An `srun` asks for its own number of tasks or CPUs.
    pub(crate) has_sized_steps: bool,
}

impl Body {
    pub(crate) fn read(text: &str) -> Self {
        let commands = commands(text);
        let any = |pattern: &Regex| commands.iter().any(|(_, text)| pattern.is_match(text));
        let floors = commands.iter().flat_map(|(line, text)| {
            let own = [step_memory(text, *line), own_limit(text, *line)];
            sizes::java_heaps(text, *line).chain(own.into_iter().flatten())
        });
        let threads = commands.iter().flat_map(|(line, text)| {
            THREADS.captures_iter(text).filter_map(move |found| {
                Some(Threads {
                    count: found[2].parse().ok()?,
                    words: found[1].into(),
                    line: *line,
                })
            })
        });
        Self {
            heap: floors.max_by_key(|floor| (floor.size.is_none(), floor.needed())),
            threads: threads.max_by_key(|threads| threads.count),
            workers_follow_slots: any(&SLOT_COUNT) || any(&MPI),
            uses_mpi: any(&MPI),
            has_sized_steps: any(&SIZED_STEP),
        }
    }
}

/// With continued lines joined, each under the number of its first.
fn commands(text: &str) -> Vec<(usize, String)> {
    let mut commands: Vec<(usize, String)> = Vec::new();
    for (number, line) in numbered(text).filter(|(_, line)| !line.trim_start().starts_with('#')) {
        match commands.last_mut().filter(|(_, last)| last.ends_with('\\')) {
            Some((_, last)) => *last += &format!(" {line}"),
            None => commands.push((number, line.into())),
        }
    }
    commands
}

/// What a size for each CPU comes to is not known.
fn step_memory(command: &str, line: usize) -> Option<MemoryFloor> {
    let found = STEP_MEMORY.captures(command)?;
    let size = match &found[3] {
        _ if found.get(1).is_some() => None,
        "" => found[2].parse().ok().map(Bytes::mib),
        unit => sizes::docker_size(&[&found[2], unit].concat()),
    };
    Some(MemoryFloor {
        size,
        settings: "srun --mem".into(),
        line,
    })
}

/// It fails if the job's own limit is lower.
fn own_limit(command: &str, line: usize) -> Option<MemoryFloor> {
    let kib = ULIMIT.captures(command)?[1].parse().ok();
    let size = kib.map(|kib: u64| Bytes(kib.saturating_mul(1024)));
    Some(MemoryFloor {
        size,
        settings: "ulimit".into(),
        line,
    })
}
