//! These tests check the engine's search for the cheapest placement against the built-in prices.

use std::{rc::Rc, sync::LazyLock};

use proptest::{prelude::*, sample::Index};
use snugfit_engine::{
    catalog::{Machine, Prepaid},
    placement::{Candidates, Concurrency, Placement, Pool, Strategy},
    resource::Allocation,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    cloud::Cloud,
    custom::{self, Custom},
    custom_rules::FAMILIES,
    price_list::{PriceList, Reserve},
    tests::default_prices,
};

fn prices(cloud: Cloud) -> Rc<PriceList> {
    default_prices(cloud, Reserve::Fixed(Bytes::mib(512)))
}

/// Every legal and priced custom type of two families, cheapest first. They are found by trying
/// every size, so that the list does not depend on the search that is being tested.
static ALL_CUSTOM: LazyLock<Vec<Machine>> = LazyLock::new(|| {
    let prices = prices(Cloud::Gcp);
    let mut machines = Vec::new();
    for (family, is_extended) in [("n2d", true), ("e2", false)] {
        let rules = FAMILIES
            .iter()
            .find(|rules| rules.family == family)
            .unwrap();
        for vcpus in 1..=96 {
            for mib in (256..=900 * 1024).step_by(256) {
                let custom = Custom {
                    rules,
                    vcpus,
                    mib,
                    is_extended,
                };
                if custom.is_legal() {
                    machines.push(prices.find(&custom.to_string()).unwrap());
                }
            }
        }
    }
    machines.retain(|machine| machine.price.is_some());
    // Positive floats sort in the order of their bits.
    machines.sort_by_cached_key(|machine| machine.hourly().unwrap().0.to_bits());
    machines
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

fn allocation(mib: u64, milli: u32) -> Allocation {
    Allocation {
        memory: Bytes::mib(mib),
        cpu: MilliCpu(milli),
    }
}

fn on_e2(mib: u64, cpus: u32, at_once: u32, total: u32) -> (String, u32) {
    let mut candidates = candidates(Cloud::Gcp, Concurrency::Waves { at_once, total });
    candidates.machines.retain(|machine| machine.family == "e2");
    let placement = candidates.cheapest(allocation(mib, cpus * 1000)).unwrap();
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
    let mut left = total;
    let mut bill = 0.0;
    while left > 0 {
        let wave = left.min(at_once);
        let free = machine.prepaid.as_ref().map_or(0, |paid| paid.machines);
        let on_demand = wave.div_ceil(per_machine).saturating_sub(free);
        if on_demand > 0 && machine.prepaid.as_ref().is_some_and(|paid| paid.is_named) {
            return None;
        }
        left -= wave;
        bill += f64::from(on_demand) * machine.hourly()?.0;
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
        reserved in prop::option::weighted(0.3, (any::<Index>(), 1..5u32, any::<bool>())),
    ) {
        let task = allocation((mib >> shift) + 1, (milli >> shift) + 1);
        let total = at_once + more;
        let cloud = if is_gcp { Cloud::Gcp } else { Cloud::Aws };
        let mut candidates = candidates(cloud, Concurrency::Waves { at_once, total });
        candidates.gpus_per_task = gpus;
        if let Some((index, machines, is_named)) = reserved {
            let prepaid = Prepaid { reservation: "r".into(), zone: "z".into(), machines, is_named };
            candidates.machines.push(index.get(&candidates.machines).reserved(prepaid));
        }
        let list = prices(cloud);
        let custom_types = move |load: Allocation| {
            let tailored = custom::smallest_fitting(&list, load.memory, load.cpu).into_iter();
            tailored.filter(|machine| ["n2d", "e2"].contains(&&*machine.family)).collect()
        };
        candidates.custom_types = is_gcp.then_some(Rc::new(custom_types));

        let fits = |machine: &Machine, tasks: u32| {
            task.memory * tasks <= machine.usable
                && task.cpu * tasks <= machine.cpus
                && gpus * tasks <= machine.gpu_count
        };
        let mut bills = Vec::new();
        for machine in &candidates.machines {
            for tasks in (1..=20).take_while(|&tasks| fits(machine, tasks)) {
                bills.extend(bill(machine, tasks, at_once, total));
            }
        }
        if is_gcp {
            // No custom type is prepaid, so the cheapest one that fits has the lowest bill. A type
            // that is too small for some number of tasks is too small for every larger number.
            let mut custom_types = ALL_CUSTOM.iter().peekable();
            for tasks in 1..=20 {
                while custom_types.next_if(|machine| !fits(machine, tasks)).is_some() {}
                if let Some(cheapest) = custom_types.peek() {
                    bills.extend(bill(cheapest, tasks, at_once, total));
                }
            }
        }
        let lowest = bills.into_iter().min_by(f64::total_cmp);
        let found = candidates.cheapest(task);
        prop_assert_eq!(found.is_some(), lowest.is_some());
        if let Some((Placement { machine, tasks_per_machine }, lowest)) = found.zip(lowest) {
            prop_assert!(Custom::parse(&machine.name).is_none_or(Custom::is_legal));
            prop_assert!(fits(&machine, tasks_per_machine));
            prop_assert!(tasks_per_machine <= at_once.min(20));
            let found_bill = bill(&machine, tasks_per_machine, at_once, total).unwrap();
            prop_assert!(found_bill <= lowest * 1.0011);
        }
    }

    #[test]
    fn a_pool_lands_the_job_on_the_type_that_was_added_for_it(
        (mib, cpus) in (1..300_000u64, 1..64u32),
        listed in prop::collection::vec(any::<Index>(), 1..40),
        strategy in prop::sample::select(&[
            Strategy::Cheapest,
            Strategy::CheapestPerCpu,
            Strategy::InOrder,
            Strategy::Unpredictable,
        ][..]),
    ) {
        let mut candidates = candidates(Cloud::Aws, Concurrency::all_at_once(1));
        let members = listed.iter().map(|index| index.get(&candidates.machines).clone()).enumerate();
        let mut pool = Pool { members: members.collect(), strategy, is_open: true };
        candidates.pool = Some(pool.clone());
        let task = allocation(mib, cpus * 1000);
        let before = candidates.pool_choice(task);
        let chosen = candidates.cheapest(task).unwrap();
        if let Some(before) = before {
            let limit = before.machine.hourly().unwrap().times(1.0011);
            prop_assert!(chosen.machine.hourly().unwrap() <= limit);
        }
        pool.members.push((usize::MAX, chosen.machine.clone()));
        candidates.pool = Some(pool);
        prop_assert_eq!(candidates.pool_choice(task), Some(chosen));
    }
}
