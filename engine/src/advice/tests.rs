//! Table tests of [`decide`] and [`advise`]. The estimates are given directly, so no number here
//! depends on a model.

use std::{rc::Rc, sync::Arc};

use jiff::civil::Date;
use proptest::prelude::*;
use snugfit_proto::{Bytes, MilliCpu, Outcome, PeakBasis, Profile};

use super::{Basis, Overrides, ResourceRequest, Verdict, advise, decide};
use crate::{
    catalog::{Machine, Price, PriceOrigin, Shape, SpeedClass, Tariff, UsdPerHour},
    finding::{Code, Finding},
    placement::{
        Candidates, CurrentPlacement, MachineOptions, Per, Placement, RequestField,
        SchedulerRequest, SchedulerWording, Slots, Spread,
    },
    request::{Capacity, Constraints, Request},
    resource::{Measure, MemoryFloor, Quantity, Resource, Resources, Setting, Value},
    sizing::{Estimate, Goal, LowerBoundReason, Sizing},
    test_support::seeded,
};

fn mib(count: u64) -> Quantity {
    Bytes::mib(count).into()
}

fn measured(size: u64) -> Option<Estimate> {
    Some(Estimate::exactly(mib(size), None))
}

fn at_least(size: u64) -> Option<Estimate> {
    Some(Estimate::exactly(
        mib(size),
        Some(LowerBoundReason::UnresolvedKill),
    ))
}

#[test]
fn decide_follows_its_table() {
    use Basis::{AboveLowerBound, File, LowerBound, Measured, PlatformDefault, Stated};
    let written = |size| Value::Written(mib(size));
    let range = Some(Estimate {
        keeps_higher_request: false,
        minimum: mib(700),
        recommended: mib(1000),
        lower_bound_only: None,
    });
    // Each row has the request, its floor, the stated value and the estimate. It ends with the
    // expected value, its basis and whether it must be applied.
    let table = [
        (
            written(800),
            None,
            Some(300),
            measured(900),
            Some((300, Stated, true)),
        ),
        (
            written(800),
            Some(700),
            Some(800),
            None,
            Some((800, Stated, false)),
        ),
        (
            written(800),
            None,
            None,
            measured(300),
            Some((300, Measured, false)),
        ),
        (
            written(800),
            None,
            None,
            measured(900),
            Some((900, Measured, true)),
        ),
        (
            written(800),
            None,
            None,
            range,
            Some((800, Measured, false)),
        ),
        (
            written(600),
            None,
            None,
            range,
            Some((1000, Measured, true)),
        ),
        (
            written(800),
            Some(500),
            None,
            measured(300),
            Some((500, Measured, false)),
        ),
        (
            written(800),
            None,
            None,
            at_least(300),
            Some((800, AboveLowerBound, false)),
        ),
        (
            written(800),
            None,
            None,
            at_least(800),
            Some((800, LowerBound, false)),
        ),
        (
            written(800),
            None,
            None,
            at_least(900),
            Some((900, LowerBound, true)),
        ),
        (written(800), None, None, None, Some((800, File, false))),
        (
            Value::Default(mib(800)),
            None,
            None,
            None,
            Some((800, PlatformDefault, false)),
        ),
        (
            Value::Placeholder,
            None,
            None,
            measured(300),
            Some((300, Measured, true)),
        ),
        (Value::Placeholder, None, None, at_least(300), None),
        (Value::Unset, None, None, None, None),
    ];
    for (row, (value, floor, stated, estimate, expected)) in table.into_iter().enumerate() {
        let request = ResourceRequest {
            value,
            floor: floor.map(mib),
        };
        let decision = decide(request, stated.map(mib), estimate);
        assert_eq!(
            decision.map(|decision| (decision.value, decision.basis, decision.must_apply)),
            expected.map(|(size, basis, must_apply)| (mib(size), basis, must_apply)),
            "row {row}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_decision_covers_the_estimate_and_settles(
        current in 1..100_u64,
        size in 1..100_u64,
        heap in prop::option::of(1..100_u64),
        is_lower_bound: bool,
    ) {
        let estimate = if is_lower_bound { at_least(size) } else { measured(size) };
        let decide_for = |current: Quantity| {
            let mut request = ResourceRequest::from_amount(Some(current));
            if let Some(heap) = heap {
                request = request.with_floor(Some(mib(heap)), Some(current));
            }
            decide(request, None, estimate).unwrap().value
        };
        let decided = decide_for(mib(current));
        prop_assert!(decided >= mib(size));
        prop_assert!(!is_lower_bound || decided >= mib(current));
        prop_assert!(heap.is_none_or(|heap| decided >= mib(heap.min(current))));
        prop_assert_eq!(decide_for(decided), decided);
    }
}

/// Returns the sizing of a few successful runs, with its memory estimate replaced.
fn sizing_with(estimate: Option<Estimate>) -> Sizing {
    let Some(estimate) = estimate else {
        return Sizing::default();
    };
    let mut run = Profile {
        outcome: Outcome::Succeeded,
        duration: 60.0.into(),
        ..Profile::default()
    };
    run.memory.peak = Some(Bytes::mib(1));
    run.memory.peak_basis = PeakBasis::Need;
    let mut sizing = Sizing::from_runs(&vec![run; 5], &[Measure::Need], Goal::default());
    sizing.resources.get_mut(Resource::Memory).unwrap().estimate = estimate;
    sizing
}

fn stated(memory_mib: Option<u64>, cpus: Option<u32>) -> Overrides {
    let resources = Resources::default()
        .with(Resource::Memory, memory_mib.map(Bytes::mib))
        .with(Resource::Cpu, cpus.map(MilliCpu::cpus));
    Overrides {
        resources,
        ..Overrides::default()
    }
}

fn written<T>(value: T) -> Setting<T> {
    Setting {
        value: Value::Written(value),
        line: 1,
    }
}

fn request(memory_mib: u64, cpus: u32, capacity: Capacity) -> Request {
    Request {
        platform: "test",
        resources: Resources::default()
            .with_setting(Resource::Memory, written(Bytes::mib(memory_mib)))
            .with_setting(Resource::Cpu, written(MilliCpu::cpus(cpus))),
        machine: Setting::unset(1),
        tasks_per_machine: Setting::unset(1),
        capacity,
        constraints: Constraints::default(),
        assumptions: Vec::new(),
    }
}

fn heap(size_mib: u64) -> MemoryFloor {
    MemoryFloor {
        size: Some(Bytes::mib(size_mib)),
        settings: "-Xmx".into(),
        line: 2,
    }
}

/// Describes the verdict, and then the code of each finding.
fn outcome(request: &Request, overrides: Overrides, estimate: Option<Estimate>) -> String {
    let advice = advise(request, &overrides, &sizing_with(estimate));
    let mut words = match advice.verdict {
        Verdict::Keep => vec!["keep".into()],
        Verdict::NoAdvice => vec!["no advice".into()],
        Verdict::Change(change) => {
            let mut words: Vec<_> = change.resources.values().map(ToString::to_string).collect();
            words.extend(
                change
                    .placement
                    .map(|placement| format!("on {}", placement.machine.name)),
            );
            words.extend(
                change
                    .field_values
                    .iter()
                    .flatten()
                    .map(|size| format!("writing {size}")),
            );
            words
        }
    };
    words.extend(
        advice
            .findings
            .iter()
            .map(|finding| finding.code.to_string()),
    );
    words.join(", ")
}

/// Returns a machine with two CPUs, whose price follows its memory.
fn machine(name: &str, memory_mib: u64) -> Machine {
    let size = Bytes::mib(memory_mib);
    let origin = PriceOrigin {
        region: "here".into(),
        tariff: Tariff::OnDemand,
        date: Date::ZERO,
        file: None,
    };
    Machine {
        shape: Arc::new(Shape {
            name: name.into(),
            family: name.into(),
            cpus: MilliCpu::cpus(2),
            memory_mib,
            ..Shape::default()
        }),
        memory_total: size,
        reported_memory: None,
        usable: size,
        admitted: size,
        speed: SpeedClass(0),
        is_custom: false,
        sustained_cpu: None,
        price: Some(Price {
            hourly: UsdPerHour(size.gib()),
            origin: Arc::new(origin),
        }),
        prepaid: None,
        attached_gpus: None,
    }
}

/// Returns a job that requests 6000 MiB and one CPU, alone on the medium one of three machines.
fn job_on_medium_machine() -> Request {
    let machines = vec![
        machine("small", 2000),
        machine("medium", 8000),
        machine("large", 32_000),
    ];
    let current = CurrentPlacement::exact(Placement {
        machine: machines[1].clone(),
        tasks_per_machine: 1,
    });
    let options = MachineOptions::new(Some(current), Candidates::among(machines), |_| None);
    request(6000, 1, options.into())
}

#[test]
fn a_cloud_job_moves_only_to_fit_or_to_save() {
    let none = Overrides::default();
    let table = [
        (none, measured(1500), "1500 MiB, 1 CPU, on small"),
        (none, measured(3000), "keep"),
        (none, measured(7000), "7000 MiB, 1 CPU, on medium"),
        (none, measured(9000), "9000 MiB, 1 CPU, on large"),
        (none, measured(40_000), "no advice, no-machine-fits"),
        (none, at_least(1500), "no advice, only-lower-bounds"),
        (
            none,
            at_least(7000),
            "7000 MiB, 1 CPU, on medium, room-kept, memory-lower-bound",
        ),
        (
            stated(Some(1500), None),
            measured(9000),
            "1500 MiB, 1 CPU, on small, no-headroom",
        ),
        (
            stated(None, Some(2)),
            measured(1500),
            "2000 MiB, 2 CPUs, on small, leftover-memory",
        ),
        (
            Overrides { fill: true, ..none },
            None,
            "8000 MiB, 2 CPUs, on medium",
        ),
    ];
    for (overrides, estimate, expected) in table {
        assert_eq!(
            outcome(&job_on_medium_machine(), overrides, estimate),
            expected
        );
    }
}

#[test]
fn a_heap_setting_holds_a_cloud_job_on_its_machine() {
    let mut job = job_on_medium_machine();
    job.constraints.memory_floor = Some(heap(4000));
    assert_eq!(
        outcome(&job, Overrides::default(), measured(1500)),
        "keep, memory-floor"
    );
    assert_eq!(
        outcome(&job, stated(Some(1500), None), None),
        "1500 MiB, 1 CPU, on small, memory-floor, no-headroom"
    );
}

#[test]
fn without_a_machine_only_a_request_that_is_also_a_limit_is_lowered() {
    let table = [
        (true, measured(3000), "3000 MiB, 1 CPU, machine-unknown"),
        (true, measured(5800), "keep, machine-unknown"),
        (true, measured(6001), "6001 MiB, 1 CPU, machine-unknown"),
        (false, measured(3000), "keep, machine-unknown"),
        (false, measured(6001), "6001 MiB, 1 CPU, machine-unknown"),
    ];
    for (memory_is_limit, estimate, expected) in table {
        let mut job = request(6000, 1, Capacity::unknown(1, "a template decides"));
        job.constraints.memory_is_limit = memory_is_limit;
        assert_eq!(outcome(&job, Overrides::default(), estimate), expected);
    }
}

struct PlainWording;

impl SchedulerWording for PlainWording {
    fn one_host_fix(&self) -> &'static str {
        "use one host"
    }

    fn sized_steps_fix(&self) -> &'static str {
        "request memory for the job"
    }

    fn unknown_site(
        &self,
        _: &RequestField,
        _: u32,
        _: Bytes,
        _: Bytes,
    ) -> (Finding, Vec<Finding>) {
        (
            Finding::new(Code::SiteUnknown, "the site is unknown"),
            Vec::new(),
        )
    }
}

/// Returns a script that has four slots and writes 2000 MiB in its one memory field.
fn script(per: Per, spread: Spread, heap: Option<MemoryFloor>) -> Request {
    let field = RequestField {
        name: "memory".into(),
        value: written(Bytes::mib(2000)),
        per,
        measure: Measure::Need,
        is_reserved: Some(true),
    };
    let script = SchedulerRequest {
        fields: vec![field],
        slots: Slots {
            count: written(4),
            range_end: None,
            step: 1,
            spread,
            are_fixed: false,
            noun: "slot",
        },
        heap,
        threads: None,
        workers_follow_slots: false,
        has_sized_steps: false,
        wording: &PlainWording,
    };
    request(8000, 4, Capacity::Cluster(Rc::new(script)))
}

#[test]
fn a_script_gets_the_value_that_the_scheduler_multiplies_into_its_need() {
    let none = Overrides::default();
    let per_slot = script(Per::Slot, Spread::OneHost, None);
    let per_job = script(Per::Job, Spread::OneHost, None);
    let unknown = script(Per::Unknown, Spread::OneHost, None);
    let spread = script(Per::Slot, Spread::Anywhere { at_least: 1 }, None);
    let with_heap = script(Per::Slot, Spread::OneHost, Some(heap(4000)));
    let table = [
        (
            &per_slot,
            none,
            measured(1000),
            "1000 MiB, 4 CPUs, writing 250 MiB",
        ),
        (&per_slot, none, measured(7800), "keep"),
        (&per_slot, none, at_least(1000), "keep, memory-lower-bound"),
        (
            &per_slot,
            none,
            at_least(9000),
            "9000 MiB, 4 CPUs, writing 2250 MiB, memory-lower-bound",
        ),
        (
            &per_slot,
            stated(None, Some(2)),
            None,
            "8000 MiB, 2 CPUs, writing 4000 MiB",
        ),
        (
            &per_slot,
            Overrides { fill: true, ..none },
            None,
            "no advice, machine-refused",
        ),
        (
            &per_job,
            none,
            measured(1000),
            "1000 MiB, 4 CPUs, writing 1000 MiB",
        ),
        (&unknown, none, measured(1000), "no advice, site-unknown"),
        (
            &spread,
            none,
            measured(1000),
            "4000 MiB, 4 CPUs, writing 1000 MiB, slots-spread",
        ),
        (
            &with_heap,
            none,
            measured(1000),
            "4656 MiB, 4 CPUs, writing 1164 MiB, memory-floor",
        ),
        (
            &with_heap,
            stated(Some(1000), None),
            None,
            "no advice, memory-floor, no-headroom",
        ),
    ];
    for (script, overrides, estimate, expected) in table {
        assert_eq!(outcome(script, overrides, estimate), expected);
    }
}
