//! Advice on a job's time limit. The limit takes no part in placement, so it is decided after the
//! memory and the CPUs, and allows for any slow-down that they cause.

use snugfit_proto::{MilliCpu, Millis};

use super::{Overrides, ResourceRequest, decide};
use crate::{
    finding::{Code, Finding, Severity},
    request::Request,
    resource::{Quantity, Resource, Value},
    sizing::{Estimate, ResourceSizing, Sizing, TimeExplanation},
};

/// A limit of more than this multiple of the advised one deserves a note.
const GENEROUS_LIMIT: f64 = 2.0;
/// No batch job is meant to have a shorter limit than this.
const SHORTEST_PLAUSIBLE_LIMIT: Millis = Millis(60_000);

#[derive(Debug, Default)]
pub struct TimeAdvice {
    /// The limit to write, or `None` to leave the job's limit as it is.
    pub new_limit: Option<Millis>,
    /// What the runs call for on the advised CPUs.
    pub sizing: Option<ResourceSizing>,
    pub(super) findings: Vec<Finding>,
}

/// Advises on the limit of a job whose tasks will get `new_cpus`, if the advice changes those.
pub(super) fn advise(
    request: &Request,
    overrides: &Overrides,
    sizing: &Sizing,
    new_cpus: Option<MilliCpu>,
) -> TimeAdvice {
    let mut advice = TimeAdvice::default();
    if !request.resources.contains(Resource::Time) {
        return advice;
    }
    // The file may have fewer CPUs than the runs had, because earlier advice has lowered them.
    let cpus = new_cpus.or(request.cpu().get());
    let time = sizing.time().map(|&time| on_cpus(time, sizing, cpus));
    advice.sizing = time.map(TimeExplanation::into_sizing);
    let setting = request.time_limit();
    let stated = overrides.resources.get(Resource::Time).copied();
    let estimate = advice.sizing.as_ref().map(|sizing| sizing.estimate);
    let timed_out_at = time.and_then(|time| time.timed_out_at);

    let unbounded = wanted_limit(request, stated, estimate, timed_out_at.is_some());
    let wanted = unbounded.map(|limit| within_bounds(limit, request));
    let is_raise_after_timeout =
        timed_out_at.is_some() && wanted.is_some_and(|it| is_raise(request, it));
    let is_asked_for = stated.is_some() || sizing.goal.lowerable.contains(Resource::Time);
    if wanted != setting.get() && (is_raise_after_timeout || is_asked_for) {
        advice.new_limit = wanted;
    }

    let mut findings = Vec::new();
    if let Some(wanted) = wanted
        && is_asked_for
        && Some(wanted) != unbounded
    {
        let message = format!("the nearest time limit that the platform allows is {wanted}");
        findings.push(Finding::new(Code::TimeLimitTight, message));
    }
    if stated.is_some() {
        findings.extend(time.and_then(|time| stated_too_low(wanted, time)));
    } else if let Some(timeout) = timed_out_at {
        let is_raised_on_cluster =
            advice.new_limit.is_some() && request.scheduler_request().is_some();
        findings.push(timed_out(timeout, is_raised_on_cluster));
    } else if let (Some(wanted), Some(time), None) = (wanted, time, advice.new_limit) {
        // The advice on CPUs has its own warning if it is they that bring a task near the limit.
        let is_slowed_now = time.slowdown > 0.0 && cpus != request.cpu().get();
        if !(is_slowed_now && is_raise(request, wanted)) {
            findings.extend(about_kept_limit(wanted, time, request));
        }
    }
    advice.findings = Vec::from_iter(findings.into_iter().map(|it| it.at(setting.line)));
    advice
        .findings
        .extend(timed_out_at.and_then(|timeout| inner_limit_reached(timeout, request)));
    advice
}

/// Returns the limit that the job should have, whether or not the user wants it written.
fn wanted_limit(
    request: &Request,
    stated: Option<Quantity>,
    estimate: Option<Estimate>,
    has_timed_out: bool,
) -> Option<Millis> {
    let value = request.setting(Resource::Time).value;
    if stated.is_some() || value.get().is_some() {
        let now = ResourceRequest { value, floor: None };
        return decide(now, stated, estimate)?.value.time();
    }
    let estimate = estimate?;
    let limit = estimate.recommended.time()?;
    (estimate.may_lower() || has_timed_out && is_raise(request, limit)).then_some(limit)
}

/// Returns whether `limit` gives a task more time than it has now, or may do so.
fn is_raise(request: &Request, limit: Millis) -> bool {
    match request.time_limit().value {
        Value::Written(current) | Value::Default(current) => limit > current,
        Value::Placeholder => true,
        // On a cloud, a job without a limit runs until it ends. On a cluster it gets the site's.
        Value::Unset => {
            request.scheduler_request().is_some() && !request.constraints.has_unlimited_time
        }
    }
}

/// Names the limit of a part of the task that has probably caused a timeout.
fn inner_limit_reached(timeout: Millis, request: &Request) -> Option<Finding> {
    /// The other parts of a task are taken to need at most this share of its time.
    const OTHER_PARTS: f64 = 0.5;
    let plausible = f64::from(timeout) * (1.0 - OTHER_PARTS)..=f64::from(timeout) * 1.1;
    let mut limits = request.constraints.inner_time_limits.iter();
    let inner = limits.find(|it| it.get().is_some_and(|it| plausible.contains(&it.into())))?;
    let message = format!(
        "this part of the task has its own time limit of {}, which is not edited",
        inner.get()?
    );
    let finding = Finding::new(Code::TimeLimitTight, message);
    Some(finding.at(inner.line).fix("raise it too"))
}

pub(super) fn on_cpus(
    time: TimeExplanation,
    sizing: &Sizing,
    cpus: Option<MilliCpu>,
) -> TimeExplanation {
    let Some(slowest) = cpus.and_then(|cpus| sizing.slowest_time_on(cpus)) else {
        return time;
    };
    TimeExplanation {
        slowdown: f64::from(slowest) / f64::from(sizing.summary.longest) - 1.0,
        ..time
    }
}

fn within_bounds(limit: Millis, request: &Request) -> Millis {
    let constraints = &request.constraints;
    let limit = limit.max(constraints.shortest_time_limit.unwrap_or_default());
    constraints
        .longest_time_limit
        .map_or(limit, |longest| limit.min(longest))
}

fn stated_too_low(limit: Option<Millis>, time: TimeExplanation) -> Option<Finding> {
    let reached = time.longest.max(time.timed_out_at.unwrap_or_default());
    let message = format!("--time is no more than the {reached} that a run has taken");
    (limit? <= reached).then(|| Finding::new(Code::TimeLimitTight, message))
}

pub(super) fn timed_out(timeout: Millis, may_outgrow_queue: bool) -> Finding {
    let message = format!(
        "a run was ended by its time limit after {timeout}, and no later one has taken longer, so the \
         true run time is unknown"
    );
    let finding = Finding::new(Code::TimedOut, message);
    if may_outgrow_queue {
        finding.fix(
            "check that the queue or partition allows the new limit, or the job may wait for ever",
        )
    } else {
        finding
    }
}

fn about_kept_limit(wanted: Millis, time: TimeExplanation, request: &Request) -> Option<Finding> {
    let current = request.time_limit().get()?;
    let fix = format!("add `--resources memory,cpu,time` to write {wanted}, or give --time");
    if wanted > current {
        let expected = Millis::from(f64::from(time.expected) * (1.0 + time.slowdown));
        let message = format!("a task may take {expected}, and the job's time limit is {current}");
        return Some(Finding::new(Code::TimeLimitTight, message).fix(fix));
    }
    let gain = match request.scheduler_request() {
        Some(_) => {
            "; the scheduler can start a shorter job sooner, in the gaps before larger ones (backfill)"
        }
        None => "; a task that hangs would be ended, and stop costing money, that much sooner",
    };
    Some(generous(current, wanted, gain)?.fix(fix))
}

/// Returns a note if the `current` limit is far above the `wanted` one. `gain` ends its sentence.
pub(super) fn generous(current: Millis, wanted: Millis, gain: &str) -> Option<Finding> {
    let message = format!("the time limit of {current} is kept, although {wanted} would do{gain}");
    let is_generous = f64::from(current) > GENEROUS_LIMIT * f64::from(wanted);
    is_generous.then(|| Finding::new(Code::TimeLimitGenerous, message))
}

/// Returns what is wrong with a job's time limit as it stands.
pub(super) fn check(request: &Request) -> Option<Finding> {
    let setting = request.time_limit();
    let limit = setting.written()?;
    let constraints = &request.constraints;
    let (severity, message) = match (
        constraints.shortest_time_limit,
        constraints.longest_time_limit,
    ) {
        (Some(shortest), _) if limit < shortest => (
            Severity::Error,
            format!("the time limit is {limit}, and the platform refuses one below {shortest}"),
        ),
        (_, Some(longest)) if limit > longest => (
            Severity::Warning,
            format!("the time limit is {limit}, but the platform ends a task after {longest}"),
        ),
        _ if limit < SHORTEST_PLAUSIBLE_LIMIT => (
            Severity::Warning,
            format!("the time limit is only {limit}, so it may have been meant in another unit"),
        ),
        _ => return None,
    };
    let finding = Finding::with_severity(Code::TimeLimit, severity, message);
    Some(
        finding
            .at(setting.line)
            .fix("correct it, or have `recommend --time 2h --write` do so"),
    )
}
