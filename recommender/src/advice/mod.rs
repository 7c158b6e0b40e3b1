//! From a request, what the user stated and what history shows, to a decision. Pure.

pub(crate) mod booking;
mod caveats;
mod cluster;
mod housing;
mod wanted;
mod wants;

use snugfit_proto::{Bytes, MilliCpu, Millis};

use self::{housing::Housing, wanted::Wanted, wants::Wants};
use crate::{
    finding::Finding,
    placement::{Demand, Layout},
    platform::{Change, Form, Hosting, Request},
    sizing::Sizing,
};

/// A smaller saving is not worth a change to the file.
pub(crate) const WORTHWHILE_SAVING: f64 = 0.05;
/// A task that takes this share of its time limit may pass it on a slower day.
const NEAR_TIME_LIMIT: f64 = 0.8;
/// A smaller request was meant in GiB or as a formality, and says nothing of the task.
pub(crate) const PLAUSIBLE_MEMORY: Bytes = Bytes::mib(128);

/// What the user has decided by hand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stated {
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpu: Option<MilliCpu>,
    /// The market then has only that one.
    pub(crate) machine: bool,
    pub(crate) fill: bool,
    pub(crate) pin: bool,
}

impl Stated {
    pub(crate) fn is_empty(self) -> bool {
        self.memory.is_none() && self.cpu.is_none() && !self.moves_anyway()
    }

    /// These call for a change even if the task's needs stay as the file has them.
    fn moves_anyway(self) -> bool {
        self.machine || self.fill || self.pin
    }
}

pub(crate) enum Decision {
    Change(Change),
    Keep,
    NoAdvice,
}

pub(crate) struct Advice {
    pub(crate) decision: Decision,
    pub(crate) findings: Vec<Finding>,
    /// The next best places, the best first.
    pub(crate) alternatives: Vec<Layout>,
}

impl Advice {
    fn new(decision: Decision, findings: Vec<Finding>) -> Self {
        Self {
            decision,
            findings,
            alternatives: Vec::new(),
        }
    }

    fn declined(why: Finding) -> Self {
        Self::new(Decision::NoAdvice, vec![why])
    }
}

/// `sizing` has at least one run, or something is stated.
pub(crate) fn advise(platform: &str, request: &Request, stated: Stated, sizing: &Sizing) -> Advice {
    let mut advice = decide(platform, request, stated, sizing);
    let Decision::Change(Change {
        request: Demand { cpu, .. },
        ..
    }) = advice.decision
    else {
        return advice;
    };
    let is_near =
        |(time, limit): &(Millis, Millis)| f64::from(*time) >= NEAR_TIME_LIMIT * f64::from(*limit);
    let is_lowered = Some(cpu) < request.cpu.get() && cpu > MilliCpu(0);
    if let Some((time, limit)) = sizing
        .slowed_to(cpu)
        .zip(request.rules.time_limit)
        .filter(|own| is_lowered && is_near(own))
    {
        let is_avoided = time >= limit && stated.cpu.is_none();
        if is_avoided {
            let mut cautious = sizing.clone();
            cautious.cpu = None;
            advice = decide(platform, request, stated, &cautious);
        }
        advice
            .findings
            .push(caveats::near_time_limit(cpu, time, limit, is_avoided));
    }
    advice
}

fn decide(platform: &str, request: &Request, stated: Stated, sizing: &Sizing) -> Advice {
    if let Some(booking) = request.booking() {
        return cluster::advise(platform, booking, stated, sizing);
    }
    let advice = weigh(request, stated, sizing);
    // A file that was just corrected differs from its runs too, but it needs no change.
    let overridden = caveats::overridden(platform, request, sizing);
    match overridden.filter(|_| !matches!(advice.decision, Decision::Keep)) {
        None => advice,
        Some(why) if stated.is_empty() => Advice::declined(Finding::error("overridden", why)),
        Some(why) => {
            let mut advice = weigh(request, stated, &Sizing::default());
            advice.findings.push(Finding::warning("overridden", why));
            advice
        }
    }
}

fn weigh(request: &Request, stated: Stated, sizing: &Sizing) -> Advice {
    match &request.hosting {
        Hosting::Refused(why) => return Advice::declined(why.clone()),
        Hosting::Unknown { reason, line } if matches!(request.rules.form, Form::Node { .. }) => {
            return Advice::declined(Finding::error("machine-unknown", reason).at(*line));
        }
        _ => {}
    }
    let (wants, remarks) = match Wants::resolve(request, stated, sizing) {
        Ok(resolved) => resolved,
        Err(why) => return Advice::declined(why),
    };
    let mut advice = match &request.hosting {
        Hosting::Known(market) => Housing {
            request,
            market,
            wants,
            stated,
            sizing,
        }
        .decide(),
        Hosting::Unknown { reason, line } if stated.moves_anyway() => {
            let message =
                format!("--machine, --fill and --pin need to know the machine, and {reason}");
            Advice::declined(Finding::error("machine-unknown", message).at(*line))
        }
        Hosting::Unknown { reason, line } => {
            let finding =
                caveats::unknown_machine(reason, wants.demand(), request.rules.memory_is_limit);
            Advice::new(without_machine(request, wants), vec![finding.at(*line)])
        }
        Hosting::Refused(why) => Advice::declined(why.clone()),
        Hosting::Cluster(_) => Advice::new(without_machine(request, wants), Vec::new()),
    };
    advice.findings.extend(remarks);
    advice.findings.extend(caveats::of_evidence(stated, sizing));
    advice
}

/// With no machine there is no saving to weigh. Where a request is no limit, lowering it may also
/// overfill a machine, so there only raises and stated values are written.
fn without_machine(request: &Request, wants: Wants) -> Decision {
    fn settle<T: Copy>(now: Option<T>, wanted: Wanted<T>, falls_far: impl Fn(T, T) -> bool) -> T {
        now.filter(|&now| !wanted.must_apply && !falls_far(now, wanted.value))
            .unwrap_or(wanted.value)
    }
    let falls_far = |now: f64, new: f64| {
        request.rules.memory_is_limit && new <= now * (1.0 - WORTHWHILE_SAVING)
    };
    let settled = Demand {
        memory: settle(request.memory.get(), wants.memory, |now, new| {
            falls_far(now.0 as f64, new.0 as f64)
        }),
        cpu: settle(request.cpu.get(), wants.cpu, |now, new| {
            falls_far(now.into(), new.into())
        }),
    };
    if Some(settled) == request.demand() && !wants.must_apply() {
        return Decision::Keep;
    }
    Decision::Change(wants.change(settled, None))
}
