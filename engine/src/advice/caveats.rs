//! Findings about the evidence behind a piece of advice, on any kind of platform.

use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::Overrides;
use crate::{
    finding::{Code, Finding},
    resource::Resource,
    sizing::{MemoryExplanation, ResourceSizing, Sizing},
    wording::counted,
};

/// With fewer successes than this, the user is told that the evidence is thin.
const FEW_RUNS: usize = 3;
/// No real batch task finishes in less time than this.
const SUSPICIOUSLY_BRIEF: Millis = Millis(1000);

pub(super) fn only_lower_bounds() -> Finding {
    let message = "the runs show only the least that a task needs, and the request is above that; \
                   measure a run like the next that succeeds, or give --memory and --cpus";
    Finding::new(Code::OnlyLowerBounds, message)
}

pub(super) fn cpu_rounded(rounded: MilliCpu) -> Finding {
    let message = format!("--cpus is rounded up to {rounded}, which the platform takes");
    Finding::new(Code::CpuRounded, message)
}

pub(super) fn near_time_limit(
    cpus: MilliCpu,
    time: Millis,
    limit: Millis,
    keeps_cpus: bool,
) -> Finding {
    let outcome = if keeps_cpus {
        ", so CPUs are not lowered"
    } else {
        ""
    };
    let message = format!(
        "on {cpus} the slowest task would take about {time}, and the job's limit is \
         {limit}{outcome}"
    );
    Finding::new(Code::NearTimeLimit, message).fix("raise the limit, or give more with --cpus")
}

/// Returns what the user should know about the limits of the runs, or about the values that were
/// stated in their place.
pub(super) fn about_evidence(overrides: &Overrides, sizing: &Sizing) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(stated) = overrides.resources.memory() {
        findings.extend(about_stated_memory(stated, sizing.memory()));
    } else if let Some(memory) = sizing.resources.get(Resource::Memory) {
        findings.extend(about_measured_memory(memory, sizing));
    }
    if !overrides.resources.contains(Resource::Cpu)
        && let Some(limit) = sizing.cpu().and_then(|cpu| cpu.reached_limit)
    {
        let message = format!(
            "a run used all of its {limit}, so CPUs are not lowered; more may help, and may take \
             more memory"
        );
        findings.push(Finding::new(Code::CpuAtLimit, message));
    }
    if let Some(cpu) = sizing.cpu()
        && cpu.overloaded_runs > 0
    {
        let message = format!(
            "{} waited for CPUs that other work on the host was using; the waiting counts as use, so \
             the task may need fewer CPUs than are advised",
            counted(cpu.overloaded_runs as u64, "run")
        );
        findings.push(
            Finding::new(Code::HostOverloaded, message)
                .fix("measure a run on a host that is not overloaded"),
        );
    }
    findings
}

fn about_stated_memory(stated: Bytes, measured: Option<&MemoryExplanation>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(measured) = measured {
        let reached = measured
            .killed_at
            .map_or(measured.peak, |size| size.max(measured.peak));
        if stated < reached {
            let message = format!("--memory is less than the {reached} that a run has reached");
            findings.push(Finding::new(Code::BelowMeasuredPeak, message));
        } else if let Some(harm) = measured.harm
            && stated <= harm.limit
        {
            let message = format!(
                "--memory is no more than the {} under which a run went wrong",
                harm.limit
            );
            findings.push(Finding::new(Code::BelowMeasuredPeak, message));
        }
    }
    let message = "snugfit adds no headroom to --memory, so a task that needs any more than that does not fit";
    findings.push(Finding::new(Code::NoHeadroom, message));
    findings
}

fn about_measured_memory(memory: &ResourceSizing, sizing: &Sizing) -> Vec<Finding> {
    let mut findings = Vec::new();
    let Some(measured) = memory.explanation.memory() else {
        return findings;
    };
    let summary = &sizing.summary;
    if let Some(size) = measured.killed_at {
        let message = format!(
            "a run was killed at {size} and no later one got further, so the true need is unknown"
        );
        findings.push(Finding::new(Code::OutOfMemory, message));
    } else if !memory.estimate.may_lower()
        && !measured.is_input_novel
        && measured.harm.is_none()
        && measured.squeeze.is_none()
    {
        let message = "runs that were cut short may have needed more, so memory is not lowered";
        findings.push(Finding::new(Code::MemoryLowerBound, message));
    }
    if summary.longest < SUSPICIOUSLY_BRIEF {
        let message = "no run lasted a second; make sure that the command did the task's real work";
        findings.push(Finding::new(Code::BriefRuns, message));
    }
    if measured.has_changed {
        let message = "the peaks have moved to another level, so only the runs since then count";
        findings.push(Finding::new(Code::WorkloadChanged, message));
    }
    if sizing.goal.input.is_some() && !summary.has_inputs {
        let message = "no run has an input size, so --input-bytes changes nothing";
        let fix = "measure runs with `snugfit-agent run --input PATH`";
        findings.push(Finding::new(Code::InputUnknown, message).fix(fix));
    }
    if measured.is_input_novel {
        let message =
            "this input is over twice the largest that a run has had, so its need is a guess";
        findings.push(Finding::new(Code::InputNovel, message).fix("measure one run of that size"));
    }
    if !memory.retries.is_empty() {
        let message =
            "only the first attempt is written, and some tasks are expected to fail at it";
        let fix = "have your engine retry with the later sizes, or use --policy safe";
        findings.push(Finding::new(Code::NeedsRetries, message).fix(fix));
    }
    if measured.peak_may_be_missed {
        let message = "a brief peak may have been missed, so the margin is wider";
        findings.push(Finding::new(Code::PeakMayBeMissed, message));
    }
    let outlook = sizing.describe_outlook();
    if (1..FEW_RUNS).contains(&summary.succeeded) || outlook.is_some() {
        let mut message =
            "this rests on few jobs; make sure that one had your largest input".to_owned();
        if let Some(outlook) = outlook {
            message += &format!(". {outlook}");
        }
        findings.push(Finding::new(Code::FewRuns, message));
    }
    if summary.measured_without_cgroup > 0 {
        let message =
            "measured without a cgroup, which can miss short-lived processes and tmpfs files";
        findings.push(Finding::new(Code::NoCgroup, message));
    }
    findings
}
