//! `docker run` options that hold a container to a size, whatever its task asks for.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    request::Change,
    resource::{Allocation, MemoryFloor},
};
use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    document::{Edit, Path},
    platform::{
        field::Field,
        launch::{Command, Launch},
        sizes::docker_size,
    },
};

static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    let flag =
        r"(?:--memory-swap|--memory-reservation|--memory|--shm-size|--cpus)(?:=|\s+)|-m(?:=|\s*)";
    Regex::new(&format!(r#"(?:^|\s)(({flag})["']?)([^\s"']+)"#)).expect("the pattern is valid")
});

static HOST_PORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|\s)(?:-p|--publish\b|--net(?:work)?[=\s]+host)")
        .expect("the pattern is valid")
});

/// Only one task on a machine can have a given port of the host.
pub(super) fn binds_ports(runnables: &Field<'_>) -> bool {
    let binds = |runnable: &Field<'_>| {
        runnable
            .peek("container.options")
            .text()
            .is_some_and(|options| HOST_PORT.is_match(options))
    };
    runnables.items().iter().any(binds)
}

static CPU_NEED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--(cpus|cpuset-cpus)[=\s]+["']?([\d.,-]+)"#).expect("the pattern is valid")
});

/// Docker refuses CPUs that the machine lacks. This counts the options that are never edited.
pub(super) fn fewest_vcpus(runnables: &Field<'_>) -> u32 {
    let of_runnable = |runnable: &Field<'_>| {
        let needs = CPU_NEED
            .captures_iter(runnable.peek("container.options").text()?)
            .filter_map(|found| match &found[1] {
                "cpus" => found[2]
                    .parse::<f64>()
                    .ok()
                    .filter(|_| runnable.peek("background").may_be_true()),
                _ => found[2]
                    .split([',', '-'])
                    .filter_map(|index| index.parse::<u16>().ok())
                    .max()
                    .map(|last| f64::from(last) + 1.0),
            });
        needs.map(|count| count.ceil() as u32).max()
    };
    runnables
        .items()
        .iter()
        .filter_map(of_runnable)
        .max()
        .unwrap_or(0)
}

/// Only a lone container can be wrapped, since the request has to hold all of a task's steps.
pub(super) fn launch(spec: &Field<'_>) -> Launch {
    let mut steps = spec.peek("runnables").items();
    steps.retain(|step| !step.peek("background").may_be_true() && !step.peek("barrier").is_set());
    let command = match &steps[..] {
        [only]
            if only
                .peek("container.options")
                .text()
                .is_some_and(|options| options.contains("--entrypoint")) =>
        {
            Err("its options set the entry point")
        }
        [only] if only.peek("container").is_set() => Command::read(
            Some(only.peek("container.entrypoint")),
            &only.peek("container.commands"),
        ),
        [_] => Err("it is a script, which runs outside any image"),
        _ => Err("it has not exactly one runnable in the foreground"),
    };
    let maps: Vec<_> = steps
        .iter()
        .chain([spec])
        .map(|owner| owner.peek("environment.variables"))
        .collect();
    // A container that lists volumes gets none of the task's by itself.
    let mounts_all = steps
        .iter()
        .all(|step| !step.peek("container.volumes").is_set());
    let is_read_only = |volume: &Field<'_>| {
        volume
            .peek("mountOptions")
            .texts()
            .iter()
            .flat_map(|text| text.split([' ', ',', '=']))
            .any(|word| word == "ro")
    };
    let is_shared = |volume: &&Field<'_>| {
        !is_read_only(volume)
            && mounts_all
            && (volume.peek("gcs").is_set() || volume.peek("nfs").is_set())
    };
    let mount = spec
        .peek("volumes")
        .items()
        .iter()
        .filter(is_shared)
        .find_map(|volume| volume.peek("mountPath").literal());
    Launch::with_maps(&maps, command, mount, spec.line)
}

/// An option as it is written.
struct Written<T> {
    /// Up to its value.
    lead: String,
    whole: String,
    /// `None` for a placeholder.
    value: Option<T>,
}

pub(super) struct Limits {
    path: Path,
    line: usize,
    memory: Option<Written<Bytes>>,
    with_swap: Option<Written<Bytes>>,
    soft: Option<Written<Bytes>>,
    shared: Option<Written<Bytes>>,
    cpu: Option<Written<MilliCpu>>,
}

impl Limits {
    /// A background container is a helper, whose limit says nothing of the task.
    pub(super) fn of_foreground(runnables: &Field<'_>) -> Vec<Self> {
        let foreground = runnables
            .items()
            .into_iter()
            .filter(|runnable| !runnable.peek("background").may_be_true());
        foreground
            .filter_map(|runnable| runnable.peek("container.options").if_set())
            .map(Self::parse)
            .collect()
    }

    fn parse(options: Field<'_>) -> Self {
        fn last<T>(text: &str, flags: &[&str], parse: fn(&str) -> Option<T>) -> Option<Written<T>> {
            let is_wanted =
                |flag: &str| flags.contains(&flag.trim_end_matches(['=', ' ', '\t', '\n']));
            let found = OPTION
                .captures_iter(text)
                .filter(|found| is_wanted(&found[2]))
                .last()?;
            Some(Written {
                lead: found[1].into(),
                whole: [&found[1], &found[3]].concat(),
                value: parse(&found[3]),
            })
        }
        let text = options.text().unwrap_or_default();
        // Zero and less mean no limit.
        let size =
            |flags| last(text, flags, docker_size).filter(|size| size.value != Some(Bytes(0)));
        Self {
            memory: size(&["--memory", "-m"]),
            with_swap: size(&["--memory-swap"]),
            soft: size(&["--memory-reservation"]),
            shared: size(&["--shm-size"]),
            cpu: last(text, &["--cpus"], |count| {
                count.parse::<f64>().ok().map(MilliCpu::from)
            }),
            path: options.path,
            line: options.line,
        }
    }

    pub(super) fn memory(&self) -> Option<Bytes> {
        self.memory.as_ref()?.value
    }

    pub(super) fn check(&self, machine: &Machine) -> Option<Finding> {
        let limit = self
            .cpu
            .as_ref()?
            .value
            .filter(|&limit| limit > machine.cpus)?;
        let message = format!(
            "--cpus asks for {limit}, and Docker refuses more than {}'s {}",
            machine.name, machine.cpus
        );
        Some(
            Finding::new(Code::ContainerLimit, message)
                .at(self.line)
                .fix("lower --cpus"),
        )
    }

    /// What is written to `/dev/shm` counts against the container's limit.
    pub(super) fn floor(&self) -> Option<MemoryFloor> {
        let size = self.memory().and(self.shared.as_ref())?.value;
        Some(MemoryFloor {
            size,
            settings: "--shm-size".into(),
            line: self.line,
        })
    }

    /// A limit comes down only to memory that is known to be enough.
    fn new_memory(&self, before: Option<Allocation>, change: &Change) -> Option<Bytes> {
        let (limit, request) = (
            self.memory()?,
            change.allocation().unwrap_or_default().memory,
        );
        let moves = before.is_none_or(|before| before.memory != request);
        let follows = if limit < request {
            moves || change.memory_is_known
        } else {
            change.memory_is_known
        };
        (follows && limit != request).then_some(request)
    }

    /// Docker refuses more CPUs than the machine has.
    fn new_cpu(&self, before: Option<Allocation>, change: &Change) -> Option<MilliCpu> {
        let limit = self.cpu.as_ref()?.value?;
        let exceeds_machine = change
            .placement
            .as_ref()
            .is_some_and(|placement| limit > placement.machine.cpus);
        let follows = exceeds_machine || before.is_some_and(|before| before.cpu == limit);
        Some(change.allocation().unwrap_or_default().cpu).filter(|&cpu| follows && cpu != limit)
    }

    pub(super) fn edits(&self, before: Option<Allocation>, change: &Change) -> Vec<Edit> {
        let resize = |option: &Written<Bytes>, size: Bytes| {
            Edit::replace_words(
                &self.path,
                &option.whole,
                format!("{}{}m", option.lead, size.whole_mib()),
            )
        };
        let mut edits = Vec::new();
        if let Some((option, size)) = self.memory.as_ref().zip(self.new_memory(before, change)) {
            edits.push(resize(option, size));
            // Docker refuses a total with swap below the limit, and a soft limit above it.
            let with_swap = self.with_swap.as_ref();
            edits.extend(
                with_swap
                    .and_then(|total| Some(resize(total, size + (total.value? - option.value?)))),
            );
            edits.extend(
                self.soft
                    .as_ref()
                    .filter(|soft| soft.value > Some(size))
                    .map(|soft| resize(soft, size)),
            );
        }
        let cpu = self.cpu.as_ref().zip(self.new_cpu(before, change));
        edits.extend(cpu.map(|(option, cpu)| {
            Edit::replace_words(
                &self.path,
                &option.whole,
                format!("{}{}", option.lead, f64::from(cpu)),
            )
        }));
        edits
    }

    pub(super) fn review(&self, before: Option<Allocation>, change: &Change) -> Vec<Finding> {
        let Allocation { memory, cpu } = change.allocation().unwrap_or_default();
        let warn = |message: String, fix: String| {
            Finding::new(Code::ContainerLimit, message)
                .at(self.line)
                .fix(fix)
        };
        let below = |option, limit: String| {
            format!("{option} holds this container to {limit}, less than the task's request")
        };
        let set_memory = || {
            format!(
                "if it does the task's main work, set --memory to {}m",
                memory.whole_mib()
            )
        };
        let mut findings = Vec::new();
        match self.memory.as_ref().map(|option| option.value) {
            Some(None) => findings.push(warn(
                "--memory is a placeholder, and is not edited".into(),
                set_memory(),
            )),
            Some(Some(limit)) if limit < memory && self.new_memory(before, change).is_none() => {
                findings.push(warn(below("--memory", limit.to_string()), set_memory()));
            }
            _ => {}
        }
        let cpu_limit = self.cpu.as_ref().and_then(|option| option.value);
        if let Some(limit) =
            cpu_limit.filter(|&limit| limit < cpu && self.new_cpu(before, change).is_none())
        {
            let fix = format!(
                "if it does the task's main work, set --cpus to {}",
                f64::from(cpu)
            );
            findings.push(warn(below("--cpus", limit.to_string()), fix));
        }
        if let Some(shared) = self
            .shared
            .as_ref()
            .and_then(|option| option.value)
            .filter(|&size| size > memory)
        {
            let message = format!(
                "--shm-size allows {shared}, more than the task's request, and what is written there counts"
            );
            findings.push(warn(
                message,
                "make sure that the request covers what the task puts in /dev/shm".into(),
            ));
        }
        findings
    }
}
