//! Advice on a job's time limit. The limit takes no part in placement, so it is decided after the
//! memory and the CPUs, and allows for any slow-down that they cause.

use snugfit_proto::{MilliCpu, Millis};

use super::{Overrides, ResourceRequest, decide};
use crate::{
    finding::{Code, Finding, Severity},
    request::Request,
    resource::{Quantity, Resource, Value},
    sizing::{ResourceSizing, Sizing, TimeExplanation},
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
    let current = setting.get();
    let stated = overrides.resources.get(Resource::Time).copied();
    let estimate = advice.sizing.as_ref().map(|sizing| sizing.estimate);
    let timed_out_at = time.and_then(|time| time.timed_out_at);

    // On a cloud, a job without a limit runs until it ends, so any limit would be a cut. On a
    // cluster it gets the site's limit, which is evidently too low if a run has timed out.
    let wanted = match (setting.value, estimate) {
        (Value::Unset, Some(estimate)) if stated.is_none() => {
            let is_raise = timed_out_at.is_some() && request.scheduler_request().is_some();
            (is_raise || estimate.may_lower()).then_some(estimate.recommended)
        }
        _ => {
            let now = ResourceRequest {
                value: request.setting(Resource::Time).value,
                floor: None,
            };
            decide(now, stated, estimate).map(|decision| decision.value)
        }
    };
    let wanted = wanted
        .and_then(Quantity::time)
        .map(|limit| within_bounds(limit, request));
    let is_raise_after_timeout = timed_out_at.is_some() && wanted > current;
    let is_asked_for = stated.is_some() || sizing.goal.lowerable.contains(Resource::Time);
    if wanted != current && (is_raise_after_timeout || is_asked_for) {
        advice.new_limit = wanted;
    }

    let finding = match (current, wanted, time) {
        (_, _, Some(time)) if stated.is_some() => stated_too_low(wanted, time),
        (
            _,
            _,
            Some(TimeExplanation {
                timed_out_at: Some(timeout),
                ..
            }),
        ) => Some(timed_out(timeout, advice.new_limit.is_some(), request)),
        (Some(current), Some(wanted), Some(time)) if advice.new_limit.is_none() => {
            // The advice on CPUs has its own warning if it is they that bring a task near the
            // limit.
            let is_warned_of =
                wanted > current && time.slowdown > 0.0 && cpus < request.cpu().get();
            if is_warned_of {
                None
            } else {
                about_kept_limit(current, wanted, time, request)
            }
        }
        _ => None,
    };
    advice
        .findings
        .extend(finding.map(|finding| finding.at(setting.line)));
    advice
}

fn on_cpus(time: TimeExplanation, sizing: &Sizing, cpus: Option<MilliCpu>) -> TimeExplanation {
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

fn timed_out(timeout: Millis, is_raised: bool, request: &Request) -> Finding {
    let message = format!(
        "a run was ended by its time limit after {timeout}, and no later one has taken longer, so the \
         true run time is unknown"
    );
    let finding = Finding::new(Code::TimedOut, message);
    if is_raised && request.scheduler_request().is_some() {
        finding.fix(
            "check that the queue or partition allows the new limit, or the job may wait for ever",
        )
    } else {
        finding
    }
}

fn about_kept_limit(
    current: Millis,
    wanted: Millis,
    time: TimeExplanation,
    request: &Request,
) -> Option<Finding> {
    let fix = format!("add `--resources memory,cpu,time` to write {wanted}, or give --time");
    if wanted > current {
        let expected = Millis::from(f64::from(time.expected) * (1.0 + time.slowdown));
        let message = format!("a task may take {expected}, and the job's time limit is {current}");
        return Some(Finding::new(Code::TimeLimitTight, message).fix(fix));
    }
    if f64::from(current) <= GENEROUS_LIMIT * f64::from(wanted) {
        return None;
    }
    let gain = match request.scheduler_request() {
        Some(_) => {
            "the scheduler can start a shorter job sooner, in the gaps before larger ones (backfill)"
        }
        None => "a task that hangs would be ended, and stop costing money, that much sooner",
    };
    let message =
        format!("the time limit of {current} is kept, although {wanted} would do; {gain}");
    Some(Finding::new(Code::TimeLimitGenerous, message).fix(fix))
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
