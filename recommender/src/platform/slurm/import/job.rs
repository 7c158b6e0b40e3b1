//! This module makes a run of a Slurm job's row and the rows of its steps.

use std::time::Duration;

use snugfit_proto::{
    Bytes, ClusterTask, MilliCpu, Millis, Name, Outcome, PeakBasis, Profile, Scheduler, Source,
};

use super::{
    cells::Cells,
    steps::{Step, combined_peak},
    values::{parse_count, parse_exit_code, parse_seconds, parse_size},
};
use crate::import::{Defaults, InvalidField, Row, parse_number};

/// At most this many steps of a job are kept, which is also Slurm's default limit.
const MAX_STEPS: usize = 40_000;

/// A killed job whose peak is at least this share of its request is taken to have run out of
/// memory.
const OUT_OF_MEMORY_SHARE: f64 = 0.95;

pub(super) struct Job {
    pub(super) id: String,
    /// The number of the line that holds the job's row.
    line: u64,
    /// The run without its memory figures, or `None` if the job never started or has not ended.
    profile: Option<Profile>,
    allocation: Allocation,
    steps: Vec<Step>,
    /// Whether the job had any step, even one without a peak.
    has_step_rows: bool,
    /// Whether the job may have used memory that is in the peak of none of `steps`.
    has_uncounted_memory: bool,
    /// Whether SIGKILL ended the job or any of its steps.
    was_killed: bool,
    /// The CPU time of all steps, as far as Slurm's samples have seen it.
    sampled_cpu_s: Option<f64>,
}

/// The nodes and CPUs that a job was given.
#[derive(Clone, Copy)]
struct Allocation {
    nodes: u32,
    cpus: Option<u32>,
}

impl Job {
    pub(super) fn from_row(
        line: u64,
        cells: &Cells<'_>,
        defaults: Defaults<'_>,
    ) -> Result<Self, InvalidField> {
        let allocation = Allocation {
            nodes: cells.count(&["nnodes", "allocnodes"], "node")?.unwrap_or(1),
            cpus: cells.count(&["alloccpus", "ncpus", "reqcpus"], "cpu")?,
        };
        // An id such as `12_[3-9]` stands for array tasks that never started.
        let has_started = !cells.id().contains('[');
        let profile = match parse_outcome(&cells.state())? {
            Some(Outcome::Running) if !defaults.includes_running => None,
            Some(outcome) if has_started => {
                Some(parse_profile(cells, outcome, allocation, defaults)?)
            }
            _ => None,
        };
        Ok(Self {
            id: cells.id().into(),
            line,
            profile,
            allocation,
            steps: Vec::new(),
            has_step_rows: false,
            has_uncounted_memory: allocation.nodes > 1,
            was_killed: cells.was_killed(),
            sampled_cpu_s: None,
        })
    }

    /// Records that a row which may have been the job's largest step was left out. The job's peak
    /// can then raise a request, but can never lower one.
    pub(super) fn mark_step_missing(&mut self) {
        self.has_uncounted_memory = true;
    }

    /// Adds the row of a step. `name` is the part of the step's id after the dot.
    pub(super) fn add_step(&mut self, name: &str, cells: &Cells<'_>) -> Result<(), InvalidField> {
        let Some(profile) = &mut self.profile else {
            return Ok(());
        };
        self.has_step_rows = true;
        self.was_killed |= cells.was_killed();
        if cells.state() == "OUT_OF_MEMORY" {
            profile.outcome = Outcome::OutOfMemory;
        }
        if let Some(seconds) = cells
            .listed("tresusageintot", "cpu")
            .and_then(parse_seconds)
        {
            *self.sampled_cpu_s.get_or_insert_default() += seconds;
        }
        add_gpu_use(profile, cells);
        let spans_job = matches!(name, "batch" | "extern");
        let mut is_fully_counted = false;
        if let Some(peak) = self.step_peak(cells, spans_job)?
            && self.steps.len() < MAX_STEPS
        {
            is_fully_counted = peak.covers_all_tasks;
            self.steps.push(Step {
                spans_job,
                peak: peak.size,
                start: cells.time("start")?,
                elapsed_s: cells.elapsed_s()?.unwrap_or_default(),
            });
        }
        // The step `extern` holds only processes that were started outside Slurm, and is mostly
        // empty, so nothing is lost if it has no peak.
        if !is_fully_counted && name != "extern" {
            self.has_uncounted_memory = true;
        }
        Ok(())
    }

    /// Returns the peak of a step's tasks together, as far as its row shows it.
    fn step_peak(
        &self,
        cells: &Cells<'_>,
        spans_job: bool,
    ) -> Result<Option<StepPeak>, InvalidField> {
        let largest_task = cells
            .parse("maxrss", |text| parse_size(text, Bytes(1)))?
            .filter(|&size| size > Bytes(0));
        // A total over several nodes does not show what any one of them needs.
        if self.allocation.nodes != 1 {
            return Ok(largest_task.map(StepPeak::one_task));
        }
        if let Some(text) = cells.listed("tresusageintot", "mem")
            && let Some(total) = parse_size(text, Bytes(1))
        {
            let size = largest_task.map_or(total, |largest| largest.max(total));
            return Ok(Some(StepPeak::all_tasks(size)));
        }
        let Some(largest_task) = largest_task else {
            return Ok(None);
        };
        let has_one_task = spans_job || self.allocation.cpus == Some(1);
        Ok(Some(match cells.text("ntasks").and_then(parse_count) {
            Some(tasks) => StepPeak::all_tasks(largest_task * tasks),
            None if has_one_task => StepPeak::all_tasks(largest_task),
            None => StepPeak::one_task(largest_task),
        }))
    }

    pub(super) fn into_row(self) -> Row {
        let Some(mut profile) = self.profile else {
            return Row::NoRun;
        };
        let has_run = self.has_step_rows
            || profile.duration > Millis(0)
            || profile.outcome == Outcome::Succeeded;
        if !has_run {
            return Row::NoRun;
        }
        let peak = combined_peak(&self.steps, profile.duration.into());
        // Where Slurm enforces memory by polling, it records the kill as a plain end by SIGKILL.
        if self.was_killed
            && profile.outcome != Outcome::TimedOut
            && let Some(request) = profile.allowance.requested_memory
            && peak.size >= request.scaled(OUT_OF_MEMORY_SHARE)
        {
            profile.outcome = Outcome::OutOfMemory;
        }
        if let (None, Some(cpu_s)) = (profile.cpu.mean, self.sampled_cpu_s)
            && profile.duration > Millis(0)
        {
            profile.cpu.mean = Some(MilliCpu::from(cpu_s / f64::from(profile.duration)));
        }
        let memory = &mut profile.memory;
        memory.peak = (!self.steps.is_empty()).then_some(peak.size);
        memory.peak_may_be_missed = true;
        // The basis `LargestProcess` keeps a peak that may be too low from lowering a request.
        memory.peak_basis = if peak.is_guess || self.has_uncounted_memory {
            PeakBasis::LargestProcess
        } else {
            PeakBasis::SummedRss
        };
        memory.peak_is_lower_bound = profile.outcome != Outcome::Succeeded;
        Row::from_profile(self.line, Some(profile))
    }
}

/// Adds what a step's tasks used of their GPUs together. That is the most that one GPU can have held.
fn add_gpu_use(profile: &mut Profile, cells: &Cells<'_>) {
    /// Slurm records a larger value than this for a GPU that it cannot read.
    const MAX_MEMORY: Bytes = Bytes::mib(16 << 20);
    let total = |name| cells.listed("tresusageintot", name);
    let memory = total("gres/gpumem").and_then(|text| parse_size(text, Bytes(1)));
    let (Some(memory), Some(gpus @ 1..)) = (
        memory.filter(|&it| it < MAX_MEMORY),
        profile.allowance.requested_gpus,
    ) else {
        return;
    };
    let gpu = &mut profile.gpu;
    gpu.peak_memory = gpu.peak_memory.max(Some(memory));
    // The totals do not say which of several GPUs were used.
    gpu.used = gpu
        .used
        .max(Some(if memory == Bytes(0) { 0 } else { gpus }));
    if let Some(percent) = total("gres/gpuutil").and_then(|text| text.parse::<u32>().ok()) {
        let of_one = (percent / gpus).min(100) as u8;
        gpu.busy_percent = vec![of_one.max(gpu.busy_percent.first().copied().unwrap_or(0))];
    }
}

struct StepPeak {
    size: Bytes,
    /// Whether `size` covers every task of the step, and not only the largest.
    covers_all_tasks: bool,
}

impl StepPeak {
    fn all_tasks(size: Bytes) -> Self {
        Self {
            size,
            covers_all_tasks: true,
        }
    }

    fn one_task(size: Bytes) -> Self {
        Self {
            size,
            covers_all_tasks: false,
        }
    }
}

/// Returns the outcome that a job's state stands for, or `None` if the job has not started.
fn parse_outcome(state: &str) -> Result<Option<Outcome>, InvalidField> {
    Ok(Some(match state {
        "COMPLETED" => Outcome::Succeeded,
        "OUT_OF_MEMORY" => Outcome::OutOfMemory,
        "TIMEOUT" | "DEADLINE" => Outcome::TimedOut,
        "PREEMPTED" | "REQUEUED" | "NODE_FAIL" | "BOOT_FAIL" | "RESIZING" => Outcome::Preempted,
        "FAILED" | "CANCELLED" | "REVOKED" => Outcome::Failed,
        "RUNNING" | "SUSPENDED" | "COMPLETING" => Outcome::Running,
        "PENDING" => return Ok(None),
        other => return Err(InvalidField::new("a state", other)),
    }))
}

/// Returns all that a job's row says of its run. The use of memory is in the rows of the steps.
fn parse_profile(
    cells: &Cells<'_>,
    outcome: Outcome,
    allocation: Allocation,
    defaults: Defaults<'_>,
) -> Result<Profile, InvalidField> {
    let task = parse_task(cells, defaults.user)?;
    let started_at = cells.time("start")?.unwrap_or_default();
    let elapsed_s = cells.elapsed_s()?.unwrap_or_default();
    let duration = Millis::from(elapsed_s);
    let ended_at = started_at.checked_add(Duration::from_millis(duration.0));
    let mut profile = Profile {
        source: Source::Import,
        revision: 1,
        started_at,
        updated_at: ended_at.unwrap_or(started_at),
        duration,
        outcome,
        exit_code: cells.parse("exitcode", parse_exit_code)?,
        // Without a column for the user, the task's owner is only assumed to be whoever imports it.
        user: cells.text("user").map(Name::fit),
        cluster: cells.text("cluster").map(Name::fit),
        account: cells.text("account").map(Name::fit),
        partition: cells.text("partition").map(Name::fit),
        scheduler_state: Some(Name::fit(&cells.state())),
        ..task.profile(defaults.scope, "")
    };
    // Slurm loses the CPU time of a killed job's children, so the job has to have ended by itself.
    let has_exited = cells.state() == "FAILED" && profile.exit_code.is_some_and(|code| code < 128);
    if let Some(cpu_s) = cells.parse("totalcpu", parse_seconds)?
        && elapsed_s > 0.0
        && (outcome == Outcome::Succeeded || has_exited)
    {
        profile.cpu.mean = Some(MilliCpu::from(cpu_s / elapsed_s));
    }
    profile.allowance.requested_memory = requested_memory(cells, allocation)?;
    // The column may also hold a word, such as `UNLIMITED` or `Partition_Limit`.
    let time_limit_s = cells.text("timelimit").and_then(parse_seconds);
    profile.allowance.requested_time = time_limit_s.map(Into::into);
    profile.allowance.requested_gpus = cells.gpus().filter(|&count| count > 0);
    if let Some(cpus @ 1..) = allocation.cpus {
        profile.allowance.requested_cpus = Some(MilliCpu::cpus(cpus));
    }
    Ok(profile)
}

/// Returns the identity of a job, whose id has the form `JOB[+OFFSET][_INDEX]`.
fn parse_task(cells: &Cells<'_>, default_owner: &str) -> Result<ClusterTask, InvalidField> {
    let (job, index) = match cells.id().split_once('_') {
        Some((job, index)) => (job, Some(index)),
        None => (cells.id(), None),
    };
    // The number of a part of a heterogeneous job is its leader's number plus the offset.
    let (leader, offset) = job.split_once('+').unwrap_or((job, "0"));
    let leader: u64 = parse_number("a job's number", leader)?;
    let offset = parse_number("a job's number", offset)?;
    let array_index = match index {
        Some(index) => Some(parse_number("a task's number", index)?),
        None => None,
    };
    Ok(ClusterTask {
        scheduler: Scheduler::Slurm,
        job: leader.saturating_add(offset),
        array_index,
        submitted_at_s: None,
        name: cells.text("jobname").unwrap_or("unnamed").into(),
        owner: cells.text("user").unwrap_or(default_owner).into(),
    })
}

/// Returns the memory that the whole job requested. Older versions of Slurm print a request for
/// each CPU with a final `c`, and one for each node with a final `n`.
fn requested_memory(
    cells: &Cells<'_>,
    allocation: Allocation,
) -> Result<Option<Bytes>, InvalidField> {
    let Some(text) = cells.text("reqmem").or_else(|| cells.allocated("mem")) else {
        return Ok(None);
    };
    let text = text.trim_end_matches('?');
    let size = parse_size(text.trim_end_matches(['c', 'n']), Bytes::mib(1))
        .ok_or_else(|| InvalidField::new("reqmem", text))?;
    let total = match text.chars().last() {
        Some('c') => allocation.cpus.map(|cpus| size * cpus),
        Some('n') => Some(size * allocation.nodes),
        _ => Some(size),
    };
    Ok(total.filter(|&total| total > Bytes(0)))
}
