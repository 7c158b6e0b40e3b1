//! `docker run` options that hold a container to a size, whatever its task asks for.

use snugfit_proto::{Bytes, MilliCpu};

use super::field::Field;
use crate::{finding::Finding, placement::Demand};

pub(super) struct Limits {
    memory: Option<Bytes>,
    cpu: Option<MilliCpu>,
    line: usize,
}

impl Limits {
    /// A background container is a helper, whose limit says nothing of the task.
    pub(super) fn of_foreground(runnables: &Field<'_>) -> Vec<Self> {
        let mut runnables = runnables.items();
        runnables
            .retain(|runnable| !runnable.at("background").is_ok_and(|flag| flag.may_be_true()));
        let options = runnables.iter().flat_map(|runnable| runnable.at("container.options"));
        options
            .map(|options| Self::parse(options.text().unwrap_or_default(), options.line))
            .collect()
    }

    fn parse(options: &str, line: usize) -> Self {
        let words: Vec<&str> = options
            .split([' ', '\t', '\n', '=', '"', '\''])
            .filter(|word| !word.is_empty())
            .collect();
        let after = |flag: &str| words.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1]);
        let joined = || words.iter().find_map(|word| word.strip_prefix("-m"));
        let memory = after("--memory").or(after("-m")).or_else(joined).and_then(docker_size);
        let cpu = after("--cpus").and_then(|count| count.parse::<f64>().ok()).map(MilliCpu::from);
        Self { memory, cpu, line }
    }

    pub(super) fn review(&self, request: Demand) -> impl Iterator<Item = Finding> {
        let below = |option, limit: String, value: String| {
            let message = format!(
                "{option} holds this container to {limit}, less than the task's request, and is not \
                 edited; if it does the task's main work, set it to {value}"
            );
            Finding::warning("container-limit", message).at(self.line)
        };
        let memory = self.memory.filter(|&limit| limit < request.memory);
        let memory = memory.map(|limit| {
            below("--memory", limit.to_string(), format!("{}m", request.memory.whole_mib()))
        });
        let cpu = self.cpu.filter(|&limit| limit < request.cpu);
        let cpu =
            cpu.map(|limit| below("--cpus", limit.to_string(), f64::from(request.cpu).to_string()));
        memory.into_iter().chain(cpu)
    }
}

/// Bytes, or a number with a binary unit such as `2g` or `512MB`.
fn docker_size(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = text[number.len()..].chars().next().map_or(Some(0), |unit| "bkmgt".find(unit))?;
    Some(Bytes(1 << (10 * power)).scaled(number.parse().ok()?))
}
