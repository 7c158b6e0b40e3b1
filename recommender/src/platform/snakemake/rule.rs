//! This module turns the advice on a rule into the resources that an executor plugin reads.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    advice::{NearMisses, RetryBounds},
    placement::Candidates,
    resource::{Allocation, MemoryFloor, Resource},
    sizing::{Goal, InputFormula},
};
use snugfit_proto::{Bytes, MilliCpu, Name, Profile, Source};

use super::{
    profile::{ProfileFile, Rule},
    workflow::{Workflow, compile},
};
use crate::{
    document::Content,
    platform::{Saving, Step, step_code},
};

static READS_MEMORY: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"\bresources(\.|\[['"]?|\.get\(['"])mem"#));
static LITERAL_REQUEST: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?m)\bmem_mb *= *(\d+) *(,|#|\r?$)"));
static THREADS_DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?m)^\s*threads *:\s*.*"));

/// A remote job runs inside another Snakemake, which shares its limit and is not in its benchmark.
const SNAKEMAKE_ITSELF: Bytes = Bytes::mib(200);
/// Snakemake's MB is a million bytes.
const MB: u64 = 1_000_000;

pub(super) fn is_rule_name(name: &str) -> bool {
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_word && name.starts_with(|c: char| !c.is_numeric())
}

pub(crate) struct Planner<'a> {
    pub(crate) workflow: Option<&'a Workflow>,
    pub(crate) near_misses: &'a NearMisses,
    pub(crate) profile: &'a ProfileFile,
    /// The name of the executor plugin.
    pub(crate) executor: Option<&'a str>,
    /// The machines of GCP Batch.
    pub(crate) machines: &'a Candidates,
}

impl Planner<'_> {
    pub(crate) fn plan(&self, name: Name, runs: &[Profile], goal: Goal) -> Rule {
        let runs = Vec::from_iter(runs.iter().cloned().map(with_snakemake_itself));
        let code = self
            .workflow
            .map(|it| it.code_of(name.as_str()))
            .unwrap_or_default();
        let setting = step_code::memory_floor(&code, 1);
        let bounds = RetryBounds {
            first: setting
                .as_ref()
                .and_then(MemoryFloor::needed)
                .unwrap_or_default(),
            second: self
                .profile
                .memory_of(name.as_str())
                .and_then(second_attempt)
                .or_else(|| literal_request(&code)),
        };
        let mut step = Step::new(name, &runs, goal, self.near_misses, bounds);
        let reason_to_keep = self.reason_to_keep(&step, &code, setting.as_ref());
        if reason_to_keep.is_some() {
            step.keep_request();
        } else if let Some(plan) = &mut step.plan {
            let commands = THREADS_DIRECTIVE.replace_all(&code, "");
            plan.cpus
                .take_if(|_| step_code::computes_with(&commands, "threads", &["{threads}"]));
        }
        // A formula could go below any request.
        let is_free = setting.is_none() && goal.lowerable.contains(Resource::Memory);
        let formula = step.formula().filter(|_| is_free && step.plan.is_some());
        let threads = step.plan.as_ref().and_then(|plan| plan.cpus);
        let mut resources = Vec::new();
        if self.executor == Some("googlebatch") {
            let own = runs
                .iter()
                .filter_map(|run| run.allowance.requested_cpus)
                .max();
            let cpus = threads.map(MilliCpu::cpus).or(own);
            resources.extend(
                cpus.and_then(|cpus| self.on_gcp(&step, cpus))
                    .into_iter()
                    .flatten(),
            );
        } else {
            if let Some(formula) = formula {
                step.saving = Saving::new(&runs, |run| Some(formula.at(run.input?)));
            }
            resources
                .extend(memory_in_mb(&step, formula).map(|value| ("mem_mb", Content::Text(value))));
        }
        // Both cloud plugins ignore `runtime`.
        if let Some(limit) = step.time_limit
            && !matches!(self.executor, Some("googlebatch" | "aws-batch"))
            && is_rule_name(step.name.as_str())
        {
            let minutes = limit.0.div_ceil(60_000);
            resources.push(("runtime", Content::Text(format!("{minutes} * attempt"))));
        }
        if let Some(size) = step.disk.filter(|_| is_rule_name(step.name.as_str())) {
            // Neither cloud plugin reads `disk_mb`, and Google's has a setting of its own.
            resources.push(match self.executor {
                Some("googlebatch") => (
                    "googlebatch_boot_disk_gb",
                    Content::Text(size.gib().to_string()),
                ),
                _ => (
                    "disk_mb",
                    Content::Text(format!("{} * attempt", size.0.div_ceil(1_000_000))),
                ),
            });
        }
        Rule {
            step,
            resources,
            threads,
            reason_to_keep,
        }
    }

    fn reason_to_keep(
        &self,
        step: &Step,
        code: &str,
        setting: Option<&MemoryFloor>,
    ) -> Option<&'static str> {
        let name = step.name.as_str();
        let mentions = |word| code.contains(word);
        if !is_rule_name(name) {
            Some("it is no single rule")
        } else if step.plan.is_none() {
            Some("its jobs failed, or were too brief for Snakemake's samples")
        } else if READS_MEMORY.is_match(code) {
            Some("its command reads its memory, and might do something else with less")
        } else if setting.is_some_and(|setting| setting.size.is_none()) {
            Some("its command has a heap or a buffer of an unknown size")
        } else if mentions("mem_mb_per_cpu") || self.profile.is_per_cpu(name) {
            Some("it requests memory for each CPU, which Slurm's plugin prefers to mem_mb")
        } else if self.executor == Some("googlebatch")
            && (mentions("accelerator") || mentions("gpu"))
        {
            Some("its machine has GPUs")
        } else {
            None
        }
    }

    /// GCP's plugin ignores `mem_mb` and `threads`, and never chooses a machine that fits.
    fn on_gcp(&self, step: &Step, cpu: MilliCpu) -> Option<[(&'static str, Content); 3]> {
        let (mut sizes, mut machines) = (Vec::new(), Vec::new());
        for &memory in &step.plan.as_ref()?.attempts {
            if let Some(placement) = self.machines.cheapest(Allocation { memory, cpu }) {
                sizes.push(memory.whole_mib().to_string());
                machines.push(format!("'{}'", placement.machine.name));
            }
        }
        Some([
            ("googlebatch_memory", Content::Text(by_attempt(&sizes)?)),
            ("googlebatch_cpu_milli", Content::Number(cpu.0.into())),
            (
                "googlebatch_machine_type",
                Content::Text(by_attempt(&machines)?),
            ),
        ])
    }
}

fn with_snakemake_itself(mut run: Profile) -> Profile {
    if run.source == Source::Import {
        run.memory.peak = run.memory.peak.map(|peak| peak + SNAKEMAKE_ITSELF);
    }
    run
}

/// Returns a Python expression for `mem_mb`. AWS's plugin takes the number as MiB, which is a
/// little more.
fn memory_in_mb(step: &Step, formula: Option<InputFormula>) -> Option<String> {
    let plan = step.plan.as_ref()?;
    let mb = |size: Bytes| size.0.div_ceil(MB);
    let Some(formula) = formula else {
        return by_attempt(&Vec::from_iter(
            plan.attempts.iter().map(|&it| mb(it).to_string()),
        ));
    };
    // Snakemake's `input.size_mb` is in MiB, despite its name.
    let slope = formula.per_input_byte * Bytes::mib(1).0 as f64 / MB as f64;
    let line = format!(
        "int(({} + {} * input.size_mb) * attempt)",
        mb(formula.fixed),
        (slope * 1000.0).ceil() / 1000.0
    );
    Some(match plan.own_request {
        Some(own) => format!("max({line}, {} if attempt > 1 else 0)", own.0 / MB),
        None => line,
    })
}

/// Returns the `mem_mb` in a rule's code if that is a plain number. A plain benchmark lacks it.
fn literal_request(code: &str) -> Option<Bytes> {
    let mb: u32 = LITERAL_REQUEST.captures(code)?[1].parse().ok()?;
    Some(Bytes(MB) * mb)
}

/// Returns the second attempt of an expression that [`memory_in_mb`] has made.
fn second_attempt(expression: &str) -> Option<Bytes> {
    let size = |mb: &str| Some(Bytes(MB) * mb.parse::<u32>().ok()?);
    if let Some(before) = expression.strip_suffix(" if attempt > 1 else 0)") {
        return size(before.rsplit(' ').next()?);
    }
    let (list, _) = expression.split_once("][min(attempt")?;
    // The size was rounded up to MB, and must not grow each time that it is read.
    Some(size(list.split(", ").nth(1)?)?.floored_to_mib())
}

fn by_attempt(values: &[String]) -> Option<String> {
    let (list, count) = (values.join(", "), values.len());
    (count > 0).then(|| format!("[{list}][min(attempt, {count}) - 1]"))
}
