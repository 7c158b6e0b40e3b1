//! Advice for a script: the new booking, and what the runs say of the cluster.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Advice, Decision, Stated, WORTHWHILE_SAVING,
    booking::{self, Needs},
    caveats,
};
use crate::{
    finding::Finding,
    platform::{Booking, Per},
    sizing::{Measure, MemorySizing, Sizing},
};

impl Needs {
    fn of(platform: &str, sizing: &Sizing) -> Self {
        let whole = |cpus: MilliCpu| cpus.0.div_ceil(1000);
        let memory = sizing.memory.iter().chain(&sizing.other_memory);
        Self {
            memory: memory.map(|own| (own.measure, own.target)).collect(),
            cpu: sizing.cpu.map(|cpu| cpu.target),
            slots_had: sizing.circumstances.most_cpus_requested.map(whole),
            newest_slots: sizing
                .circumstances
                .newest_on(platform)
                .and_then(|grant| grant.cpu)
                .map(whole),
        }
    }
}

pub(super) fn advise(platform: &str, booking: &Booking, stated: Stated, sizing: &Sizing) -> Advice {
    let mut advice = booking::decide(booking, stated, &Needs::of(platform, sizing));
    let has_nothing_to_go_on =
        stated.is_empty() && (sizing.succeeded == 0 || sizing.memory.is_none());
    if matches!(advice.decision, Decision::Keep) && has_nothing_to_go_on {
        advice = Advice::declined(caveats::nothing_finished());
    }
    let measured = sizing.memory.as_ref().filter(|_| stated.memory.is_none());
    let own = [
        granted_otherwise(platform, booking, sizing),
        (sizing.may_have_been_refused && stated.memory.is_none()).then(refused_allocation),
        measured.and_then(|memory| only_accounting(booking, memory, sizing)),
        measured.and_then(|memory| unknown_enforcement(memory, sizing.need)),
        sizing.ends_in_silence.then(unfinished),
        measured.and_then(|memory| unset(booking, memory, &advice.decision)),
    ];
    let is_explained = own[1].is_some() || own[2].is_some();
    advice.findings.extend(own.into_iter().flatten());
    // A cluster's jobs are always measured without a cgroup.
    let applies = |found: &Finding| {
        found.code != "no-cgroup" && !(is_explained && found.code == "memory-lower-bound")
    };
    advice.findings.extend(
        caveats::of_evidence(stated, sizing)
            .into_iter()
            .filter(applies),
    );
    advice
}

fn unfinished() -> Finding {
    let message = "the newest run has not reported its end. A scheduler that kills a job for memory may kill its agent too";
    Finding::warning("run-unfinished", message)
        .fix("if the job is over, `recommend import` its accounting, which tells why")
}

fn refused_allocation() -> Finding {
    let message = "a run failed under a limit on address space. A refused allocation leaves no other trace, \
                   so nothing is lowered until a later job succeeds";
    Finding::warning("failed-under-limit", message)
        .fix("if its log speaks of memory, raise the request with --memory")
}

fn only_accounting(booking: &Booking, memory: &MemorySizing, sizing: &Sizing) -> Option<Finding> {
    let amount = booking.amounts.first()?;
    let is_unmeasured = matches!(memory.measure, Measure::AddressSpace { .. })
        && memory.whole_runs == 0
        && sizing.succeeded > 0;
    let now = booking
        .whole(amount)
        .filter(|now| memory.with_headroom < now.scaled(1.0 - WORTHWHILE_SAVING));
    let saving = now.map(|now| {
        format!(
            "; if that is close to it, about {} would do in place of {now}",
            memory.with_headroom
        )
    });
    let message = format!(
        "accounting shows {} resident, but {} limits address space, which only an agent measures{}",
        memory.peak,
        amount.name,
        saving.unwrap_or_default()
    );
    is_unmeasured.then(|| {
        Finding::warning("accounting-only", message)
            .fix("measure a run with `recommend instrument --wrap`")
    })
}

fn unknown_enforcement(memory: &MemorySizing, need: Bytes) -> Option<Finding> {
    let message = match memory.measure {
        _ if memory.peak < need.scaled(1.2) || memory.whole_runs == 0 => return None,
        Measure::Need => return None,
        Measure::SummedRss => "the scheduler may count shared pages once for each process",
        Measure::AddressSpace { is_summed: false } => {
            "the limit is on address space, and counts shared pages once for each process"
        }
        Measure::AddressSpace { is_summed: true } => {
            "this scheduler may add up the address space of all the processes"
        }
    };
    Some(Finding::note(
        "enforced-measure",
        format!("the job needs only {need}, but {message}"),
    ))
}

/// A lower bound cannot be weighed against a default that is not known.
fn unset(booking: &Booking, memory: &MemorySizing, decision: &Decision) -> Option<Finding> {
    let amount = booking
        .amounts
        .first()
        .filter(|amount| amount.value.get().is_none())?;
    let message = format!(
        "the script gives no size for {}, and the job needs at least {} in all",
        amount.name, memory.target.ample
    );
    (!memory.target.may_lower && !matches!(decision, Decision::Change(_))).then(|| {
        Finding::warning("request-unknown", message)
            .at(amount.value.line)
            .fix("give --memory")
    })
}

fn granted_otherwise(platform: &str, booking: &Booking, sizing: &Sizing) -> Option<Finding> {
    let grant = sizing.circumstances.newest_on(platform)?;
    let (fewest, slots) = (
        booking.slots.count.get()?,
        grant.cpu.map(|cpus| cpus.0.div_ceil(1000)),
    );
    let has_other_slots = slots
        .is_some_and(|slots| !(fewest..=booking.slots.most.unwrap_or(fewest)).contains(&slots));
    let slots = slots.unwrap_or(fewest);
    let written: Vec<_> = booking
        .amounts
        .iter()
        .filter_map(|amount| Some((amount, amount.value.get()?)))
        .collect();
    // Accounting multiplies by the slots, since it cannot tell how the site books.
    let explains = |granted: Bytes| {
        written.iter().any(|&(amount, value)| {
            let times = if amount.per == Per::Unknown {
                Some(1)
            } else {
                booking.times(amount, Some(slots))
            };
            let may_be_multiplied = matches!(amount.per, Per::Job | Per::Unknown);
            Some(granted) == times.map(|times| value * times)
                || (may_be_multiplied && granted == value * slots)
        })
    };
    let has_other_memory =
        !written.is_empty() && grant.memory.is_some_and(|granted| !explains(granted));
    let message = format!(
        "the newest run was granted {}{}, which is not what this file asks for. Unless the file has changed since, \
         a command line, a default or a verifier overrides it, and an edit may never reach the job",
        grant
            .memory
            .map(|size| format!("{size} and "))
            .unwrap_or_default(),
        MilliCpu::cpus(slots)
    );
    (has_other_slots || has_other_memory).then(|| Finding::warning("granted-differs", message))
}
