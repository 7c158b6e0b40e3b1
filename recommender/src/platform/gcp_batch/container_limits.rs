//! This module reads and edits the `docker run` options that limit a container's memory and CPUs.
//! Docker enforces them whatever the task requests, so they have to move with the request.

use std::{fmt::Display, sync::LazyLock};

use regex_lite::Regex;
use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    request::Change,
    resource::{Allocation, MemoryFloor},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::runnables::is_background;
use crate::{
    document::{Edit, Path},
    platform::{field::Field, sizes::docker_size},
};

/// Matches one limit. Group 1 is all that precedes the value, group 2 is the flag with its
/// separator, and group 3 is the value.
static LIMIT_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    let flag =
        r"(?:--memory-swap|--memory-reservation|--memory|--shm-size|--cpus)(?:=|\s+)|-m(?:=|\s*)";
    Regex::new(&format!(r#"(?:^|\s)(({flag})["']?)([^\s"']+)"#)).expect("the pattern is valid")
});

/// One option of `docker run`, as the file writes it.
struct DockerOption<T> {
    /// The option's text before its value, such as `--memory="`.
    prefix: String,
    /// The option's text up to the end of its value.
    text: String,
    /// The option's value, or `None` if it is a placeholder.
    value: Option<T>,
}

impl<T> DockerOption<T> {
    /// Finds the last option that has one of `flags`, which is the one that Docker obeys.
    fn find_last(options: &str, flags: &[&str], parse: fn(&str) -> Option<T>) -> Option<Self> {
        let found = LIMIT_OPTION
            .captures_iter(options)
            .filter(|found| flags.contains(&found[2].trim_end_matches(['=', ' ', '\t', '\n'])))
            .last()?;
        let (prefix, value) = (&found[1], &found[3]);
        Some(Self {
            prefix: prefix.into(),
            text: format!("{prefix}{value}"),
            value: parse(value),
        })
    }
}

/// A change of a task's request, as far as the limits of its containers depend on it.
pub(super) struct Resize {
    /// The present request, or `None` if a placeholder hides it.
    before: Option<Allocation>,
    after: Allocation,
    /// Whether the new memory is known to be all that a task needs.
    memory_is_known: bool,
    /// The CPUs of the machine that the change puts the job on, if it chooses one.
    machine_cpus: Option<MilliCpu>,
}

impl Resize {
    /// Returns `None` if the change leaves the memory or the CPUs unknown.
    pub(super) fn new(before: Option<Allocation>, change: &Change) -> Option<Self> {
        let placement = change.placement.as_ref();
        Some(Self {
            before,
            after: change.allocation()?,
            memory_is_known: change.memory_is_known,
            machine_cpus: placement.map(|placement| placement.machine.cpus),
        })
    }
}

/// The limits in the options of one container.
pub(super) struct ContainerLimits {
    /// The location of the container's `options`.
    path: Path,
    line: usize,
    memory: Option<DockerOption<Bytes>>,
    /// The option `--memory-swap`, which limits the sum of memory and swap.
    memory_and_swap: Option<DockerOption<Bytes>>,
    /// The option `--memory-reservation`, which is a soft limit.
    soft_memory: Option<DockerOption<Bytes>>,
    /// The option `--shm-size`, which is the size of `/dev/shm`.
    shared_memory: Option<DockerOption<Bytes>>,
    cpus: Option<DockerOption<MilliCpu>>,
}

impl ContainerLimits {
    /// Returns the limits of each foreground container. A background container only assists the
    /// task, so its limits say nothing about what the task needs.
    pub(super) fn parse_foreground(task_spec: &Field<'_>) -> Vec<Self> {
        let mut limits = Vec::new();
        for runnable in task_spec.peek("runnables").items() {
            let options = runnable.peek("container.options");
            if options.is_set() && !is_background(&runnable) {
                limits.push(Self::parse(options));
            }
        }
        limits
    }

    fn parse(options: Field<'_>) -> Self {
        let text = options.text().unwrap_or_default();
        let size_option = |flags| {
            let option = DockerOption::find_last(text, flags, docker_size)?;
            // Docker takes a size of zero or less to mean that there is no limit.
            (option.value != Some(Bytes(0))).then_some(option)
        };
        let parse_cpus = |count: &str| count.parse::<f64>().ok().map(MilliCpu::from);
        Self {
            memory: size_option(&["--memory", "-m"]),
            memory_and_swap: size_option(&["--memory-swap"]),
            soft_memory: size_option(&["--memory-reservation"]),
            shared_memory: size_option(&["--shm-size"]),
            cpus: DockerOption::find_last(text, &["--cpus"], parse_cpus),
            path: options.path,
            line: options.line,
        }
    }

    pub(super) fn memory_limit(&self) -> Option<Bytes> {
        self.memory.as_ref()?.value
    }

    fn cpu_limit(&self) -> Option<MilliCpu> {
        self.cpus.as_ref()?.value
    }

    /// Returns the size of `/dev/shm` as a floor if the container has a memory limit, because what
    /// is written there counts against that limit.
    pub(super) fn memory_floor(&self) -> Option<MemoryFloor> {
        self.memory_limit()?;
        Some(MemoryFloor {
            size: self.shared_memory.as_ref()?.value,
            settings: "--shm-size".into(),
            line: self.line,
        })
    }

    /// Returns a finding if `--cpus` is more than `machine` has, which Docker refuses.
    pub(super) fn check_on(&self, machine: &Machine) -> Option<Finding> {
        let limit = self.cpu_limit()?;
        if limit <= machine.cpus {
            return None;
        }
        let message = format!(
            "--cpus asks for {limit}, and Docker refuses more than {}'s {}",
            machine.name, machine.cpus
        );
        Some(self.finding(message).fix("lower --cpus"))
    }

    /// Returns the new value of `--memory`, or `None` if the option stays as it is.
    fn new_memory_limit(&self, resize: &Resize) -> Option<Bytes> {
        let limit = self.memory_limit()?;
        let request = resize.after.memory;
        let request_changes = resize.before.is_none_or(|before| before.memory != request);
        // A limit may rise with any new request, but comes down only to a size known to be enough.
        let follows_request = resize.memory_is_known || (limit < request && request_changes);
        (follows_request && limit != request).then_some(request)
    }

    /// Returns the new value of `--cpus`, or `None` if the option stays as it is. It follows the
    /// request if it was equal to it, or if Docker would refuse it on the new machine.
    fn new_cpu_limit(&self, resize: &Resize) -> Option<MilliCpu> {
        let limit = self.cpu_limit()?;
        let request = resize.after.cpu;
        let equalled_request = resize.before.is_some_and(|before| before.cpu == limit);
        let exceeds_machine = resize.machine_cpus.is_some_and(|cpus| limit > cpus);
        let follows_request = equalled_request || exceeds_machine;
        (follows_request && limit != request).then_some(request)
    }

    /// Returns the edits that keep the limits in step with the request.
    pub(super) fn edits(&self, resize: &Resize) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let Some(memory) = &self.memory
            && let Some(old_limit) = memory.value
            && let Some(new_limit) = self.new_memory_limit(resize)
        {
            edits.push(self.set_size(memory, new_limit));
            // Docker refuses a total of memory and swap that is below the memory limit.
            if let Some(option) = &self.memory_and_swap
                && let Some(old_total) = option.value
            {
                let swap = old_total - old_limit;
                edits.push(self.set_size(option, new_limit + swap));
            }
            // Docker also refuses a soft limit that is above the memory limit.
            if let Some(option) = &self.soft_memory
                && option
                    .value
                    .is_some_and(|soft_limit| soft_limit > new_limit)
            {
                edits.push(self.set_size(option, new_limit));
            }
        }
        if let Some(option) = &self.cpus
            && let Some(new_limit) = self.new_cpu_limit(resize)
        {
            let new_text = format!("{}{}", option.prefix, f64::from(new_limit));
            edits.push(Edit::replace_words(&self.path, &option.text, new_text));
        }
        edits
    }

    fn set_size(&self, option: &DockerOption<Bytes>, size: Bytes) -> Edit {
        let new_text = format!("{}{}m", option.prefix, size.whole_mib());
        Edit::replace_words(&self.path, &option.text, new_text)
    }

    /// Returns warnings about the limits that still disagree with the request after the edits.
    pub(super) fn review(&self, resize: &Resize) -> Vec<Finding> {
        let Allocation { memory, cpu } = resize.after;
        let mut findings = Vec::new();
        if let Some(option) = &self.memory {
            let fix = format!(
                "if it does the task's main work, set --memory to {}m",
                memory.whole_mib()
            );
            match option.value {
                None => {
                    let message = "--memory is a placeholder, and is not edited";
                    findings.push(self.finding(message).fix(fix));
                }
                Some(limit) if limit < memory && self.new_memory_limit(resize).is_none() => {
                    findings.push(self.below_request("--memory", limit).fix(fix));
                }
                Some(_) => {}
            }
        }
        if let Some(limit) = self.cpu_limit()
            && limit < cpu
            && self.new_cpu_limit(resize).is_none()
        {
            let cpus = f64::from(cpu);
            let fix = format!("if it does the task's main work, set --cpus to {cpus}");
            findings.push(self.below_request("--cpus", limit).fix(fix));
        }
        if let Some(option) = &self.shared_memory
            && let Some(size) = option.value
            && size > memory
        {
            let message = format!(
                "--shm-size allows {size}, more than the task's request, and what is written \
                 there counts"
            );
            let fix = "make sure that the request covers what the task puts in /dev/shm";
            findings.push(self.finding(message).fix(fix));
        }
        findings
    }

    fn below_request(&self, flag: &str, limit: impl Display) -> Finding {
        self.finding(format!(
            "{flag} holds this container to {limit}, less than the task's request"
        ))
    }

    fn finding(&self, message: impl Into<String>) -> Finding {
        Finding::new(Code::ContainerLimit, message).at(self.line)
    }
}
