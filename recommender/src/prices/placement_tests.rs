use std::{rc::Rc, sync::LazyLock};

use proptest::prelude::*;
use snugfit_engine::{
    catalog::{Machine, Prepaid, Tariff},
    placement::{Candidates, Concurrency, Placement, Pool, Strategy},
    resource::Allocation,
};
use snugfit_proto::{Bytes, MilliCpu};

use crate::prices::{
    Catalog, Cloud, PriceList, Reserve,
    custom::{self, Custom},
};

fn prices(cloud: Cloud) -> Rc<PriceList> {
    Catalog::default().prices(
        cloud,
        cloud.default_region(),
        Tariff::OnDemand,
        Reserve::Fixed(Bytes::mib(512)),
    )
}

/// Every name that could be a custom type, kept if it is legal and has a price.
static ALL_CUSTOM: LazyLock<Vec<Machine>> = LazyLock::new(|| {
    let prices = prices(Cloud::Gcp);
    let shapes =
        (1..=96).flat_map(|vcpus| (256..=900 * 1024).step_by(256).map(move |mib| (vcpus, mib)));
    let names = shapes.flat_map(|(vcpus, mib)| {
        [
            format!("n2d-custom-{vcpus}-{mib}-ext"),
            format!("e2-custom-{vcpus}-{mib}"),
        ]
    });
    let legal = names.filter(|name| Custom::parse(name).unwrap().breach().is_none());
    legal.map(|name| prices.find(&name).unwrap()).collect()
});

fn candidates(cloud: Cloud, concurrency: Concurrency) -> Candidates {
    let machines = prices(cloud)
        .offered()
        .filter(|machine| !machine.shared_core)
        .cloned()
        .collect();
    Candidates {
        tasks_per_machine: 1..=20,
        concurrency,
        ..Candidates::among(machines)
    }
}

fn demand(mib: u64, milli: u32) -> Allocation {
    Allocation {
        memory: Bytes::mib(mib),
        cpu: MilliCpu(milli),
    }
}

fn on_e2(mib: u64, cpus: u32, at_once: u32, total: u32) -> (String, u32) {
    let mut candidates = candidates(Cloud::Gcp, Concurrency::Waves { at_once, total });
    candidates.machines.retain(|machine| machine.family == "e2");
    let placement = candidates.cheapest(demand(mib, cpus * 1000)).unwrap();
    (placement.machine.name.clone(), placement.tasks_per_machine)
}

#[test]
fn a_request_of_the_nominal_size_takes_the_next_machine() {
    assert_eq!(on_e2(8192, 2, 1, 1), ("e2-highmem-2".into(), 1));
}

#[test]
fn a_tie_goes_to_the_smaller_machine() {
    assert_eq!(on_e2(61440, 2, 4, 4), ("e2-highmem-8".into(), 1));
}

#[test]
fn tasks_share_a_machine_only_if_that_pays_over_the_whole_job() {
    assert_eq!(on_e2(9000, 1, 3, 3), ("e2-highmem-4".into(), 3));
    assert_eq!(on_e2(9000, 1, 1, 3), ("e2-highmem-2".into(), 1));
    // The fourth task would have the larger machine to itself.
    assert_eq!(on_e2(9000, 1, 3, 4), ("e2-highmem-2".into(), 1));
}

/// Runs the job wave by wave, and adds up the machines beyond the prepaid ones.
fn bill(machine: &Machine, per_machine: u32, at_once: u32, total: u32) -> Option<f64> {
    let (mut left, mut bill) = (total, 0.0);
    while left > 0 {
        let wave = left.min(at_once);
        let free = machine.prepaid.as_ref().map_or(0, |paid| paid.machines);
        let on_demand = wave.div_ceil(per_machine).saturating_sub(free);
        if on_demand > 0 && machine.prepaid.as_ref().is_some_and(|paid| paid.is_named) {
            return None;
        }
        (left, bill) = (
            left - wave,
            bill + f64::from(on_demand) * machine.hourly()?.0,
        );
    }
    Some(bill)
}

proptest! {
    #![proptest_config(crate::seeded(120))]

    #[test]
    fn the_result_is_legal_and_fits_and_brute_force_finds_nothing_cheaper(
        (mib, milli, shift) in (1..900_000u64, 1..100_000u32, 0..9u32),
        (at_once, more) in (1..50u32, 0..60u32),
        (is_gcp, gpus) in (any::<bool>(), prop::sample::select(&[0, 0, 0, 1, 2][..])),
        reserved in prop::option::weighted(0.3, (any::<prop::sample::Index>(), 1..5u32, any::<bool>())),
    ) {
        let (task, total) = (demand((mib >> shift) + 1, (milli >> shift) + 1), at_once + more);
        let cloud = if is_gcp { Cloud::Gcp } else { Cloud::Aws };
        let mut candidates = Candidates { gpus_per_task: gpus, ..candidates(cloud, Concurrency::Waves { at_once, total }) };
        if let Some((index, machines, is_named)) = reserved {
            let prepaid = Prepaid { reservation: "r".into(), zone: "z".into(), machines, is_named };
            candidates.machines.push(index.get(&candidates.machines).reserved(prepaid));
        }
        let list = prices(cloud);
        let custom_types = move |load: Allocation| {
            let tailored = custom::holding(&list, load.memory, load.cpu).into_iter();
            tailored.filter(|machine| ["n2d", "e2"].contains(&&*machine.family)).collect()
        };
        candidates.custom_types = is_gcp.then_some(Rc::new(custom_types));

        let fits = |m: &Machine, n: u32| task.memory * n <= m.usable && task.cpu * n <= m.cpus && gpus * n <= m.gpu_count;
        let all = candidates.machines.iter().chain(ALL_CUSTOM.iter().filter(|_| is_gcp));
        let bills = all.flat_map(|m| (1..=20).take_while(|&n| fits(m, n)).filter_map(|n| bill(m, n, at_once, total)));
        let (lowest, found) = (bills.min_by(f64::total_cmp), candidates.cheapest(task));
        prop_assert_eq!(found.is_some(), lowest.is_some());
        if let Some((Placement { machine, tasks_per_machine }, lowest)) = found.zip(lowest) {
            prop_assert!(Custom::parse(&machine.name).is_none_or(|custom| custom.breach().is_none()));
            prop_assert!(fits(&machine, tasks_per_machine) && tasks_per_machine <= at_once.min(20));
            prop_assert!(bill(&machine, tasks_per_machine, at_once, total).unwrap() <= lowest * 1.0011);
        }
    }

    #[test]
    fn a_pool_lands_the_job_on_the_type_that_was_added_for_it(
        (mib, cpus) in (1..300_000u64, 1..64u32),
        listed in prop::collection::vec(any::<prop::sample::Index>(), 1..40),
        strategy in prop::sample::select(&[Strategy::Cheapest, Strategy::CheapestPerCpu, Strategy::InOrder, Strategy::Unpredictable][..]),
    ) {
        let mut candidates = candidates(Cloud::Aws, Concurrency::all_at_once(1));
        let members = listed.iter().map(|index| index.get(&candidates.machines).clone()).enumerate();
        let mut pool = Pool { members: members.collect(), strategy, is_open: true };
        candidates.pool = Some(pool.clone());
        let task = demand(mib, cpus * 1000);
        let (before, chosen) = (candidates.pool_choice(task), candidates.cheapest(task).unwrap());
        prop_assert!(before.is_none_or(|before| chosen.machine.hourly() <= before.machine.hourly().map(|price| price.times(1.0011))));
        pool.members.push((usize::MAX, chosen.machine.clone()));
        candidates.pool = Some(pool);
        prop_assert_eq!(candidates.pool_choice(task), Some(chosen));
    }
}
