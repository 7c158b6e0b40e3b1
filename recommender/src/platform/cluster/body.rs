//! What a script's commands say about its size.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_proto::Bytes;

use super::Threads;
use crate::{
    document::lines::numbered,
    platform::{Floor, sizes},
};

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
static STEP_MEMORY: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bsrun\b.*?--mem[= ]+(\d+)(\w*)"));
static SLOT_COUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(NSLOTS|SLURM_(JOB_)?CPUS_\w+|nproc)\b"));
static MPI: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(mpirun|mpiexec|PE_HOSTFILE)\b"));

pub(crate) struct Body {
    pub(crate) heap: Option<Floor>,
    pub(crate) threads: Option<Threads>,
    pub(crate) follows_slots: bool,
    pub(crate) uses_mpi: bool,
}

impl Body {
    pub(crate) fn read(text: &str) -> Self {
        let commands = || numbered(text).filter(|(_, line)| !line.trim_start().starts_with('#'));
        let any = |pattern: &Regex| commands().any(|(_, line)| pattern.is_match(line));
        let heaps = commands().flat_map(|(line, text)| sizes::java_heaps(text, line));
        let steps = commands().filter_map(|(line, text)| {
            let found = STEP_MEMORY.captures(text)?;
            let size = match &found[2] {
                "" => found[1].parse().ok().map(Bytes::mib),
                unit => sizes::docker_size(&[&found[1], unit].concat()),
            };
            Some(Floor { size, settings: "srun --mem".into(), line })
        });
        let threads = commands().flat_map(|(line, text)| {
            THREADS.captures_iter(text).filter_map(move |found| {
                Some(Threads { count: found[2].parse().ok()?, words: found[1].into(), line })
            })
        });
        Self {
            heap: heaps.chain(steps).max_by_key(Floor::needed),
            threads: threads.max_by_key(|threads| threads.count),
            follows_slots: any(&SLOT_COUNT),
            uses_mpi: any(&MPI),
        }
    }
}
