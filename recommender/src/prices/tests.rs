//! These tests cover the memory, speed and prices of machine types, and the rules of custom types.

use std::rc::Rc;

use proptest::prelude::*;
use snugfit_engine::catalog::{Shape, Tariff};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    aws,
    catalog::Catalog,
    cloud::Cloud,
    custom::{self, Custom},
    custom_rules::FAMILIES,
    import,
    imported::Imported,
    price_list::{PriceList, Reserve},
};

thread_local! {
    /// The catalog is shared by the cases of a property test, so that each list is built once.
    static CATALOG: Catalog = Catalog::default();
}

pub(super) fn default_prices(cloud: Cloud, reserve: Reserve) -> Rc<PriceList> {
    CATALOG.with(|catalog| catalog.prices(cloud, cloud.default_region(), Tariff::OnDemand, reserve))
}

fn list(cloud: Cloud, reserve: Bytes) -> Rc<PriceList> {
    default_prices(cloud, Reserve::Fixed(reserve))
}

#[test]
fn gcp_memory_stays_below_what_real_guests_reported() {
    let iowa = list(Cloud::Gcp, Bytes::mib(512));
    let reported = [
        ("e2-highcpu-2", 1965),
        ("e2-medium", 3913),
        ("n4-standard-8", 32092),
        ("n2-highmem-64", 515_981),
    ];
    for (name, mem_total) in reported {
        assert!(
            iowa.find(name).unwrap().memory_total <= Bytes::mib(mem_total),
            "{name}"
        );
    }
    assert_eq!(iowa.find("e2-highmem-8").unwrap().usable, Bytes::mib(63588));
}

#[test]
fn aws_memory_comes_from_the_table_or_else_the_formula() {
    let measured = list(Cloud::Aws, aws::ECS_RESERVE)
        .find("m6a.8xlarge")
        .unwrap();
    assert_eq!(
        [measured.usable, measured.admitted],
        [125_978, 126_106].map(Bytes::mib)
    );
    let by_formula = |family: &str| {
        let shape = Shape {
            usable_mib: None,
            family: family.into(),
            ..Shape::clone(&measured)
        };
        (aws::memory_total(&shape) - aws::ECS_RESERVE).whole_mib()
    };
    assert_eq!(
        ["m6a", "g6", "c5", "vt1"].map(by_formula),
        [125_872, 123_513, 124_823, 121_284]
    );
}

#[test]
fn every_type_leaves_less_than_it_admits_and_admits_no_more_than_it_has() {
    for cloud in Cloud::ALL {
        for machine in list(cloud, aws::ECS_RESERVE).known() {
            assert!(
                machine.usable < machine.admitted && machine.admitted <= machine.memory(),
                "{}",
                machine.name
            );
        }
    }
}

#[test]
fn speed_classes_follow_the_processor() {
    let class = |family| aws::speed(family).0;
    assert_eq!(
        ["t3", "r5a", "m5n", "r6id", "m6a", "r6a", "m7i", "m7a"].map(class),
        [0, 0, 1, 2, 3, 3, 4, 5]
    );
}

#[test]
fn custom_types_are_priced_by_their_parts() {
    let iowa = list(Cloud::Gcp, Bytes(0));
    let price = |name| Some(iowa.find(name)?.hourly()?.to_string());
    assert_eq!(price("n1-custom-4-20480").unwrap(), "$0.222");
    assert_eq!(price("custom-1-20480-ext").unwrap(), "$0.191");
    assert_eq!(price("e2-custom-4-20480").unwrap(), "$0.153");
    assert_eq!(
        [price("c2-custom-4-8192"), price("n4-custom-2-32768-ext")],
        [None, None]
    );
}

#[test]
fn each_family_has_its_own_custom_rules() {
    let legal = "custom-1-1024 custom-96-638976 custom-4-3840 n2-custom-36-18432 \
        n2-custom-2-32768-ext n2d-custom-48-24576 e2-custom-32-131072 \
        n4-custom-2-4096 n4d-custom-96-786432 n4a-custom-3-6144";
    let illegal = "custom-5-16384 custom-6-16000 custom-1-7168 custom-4-3584 custom-0-1024 \
        n2-custom-34-34816 n2-custom-84-86016 n2d-custom-12-12288 \
        e2-custom-32-131328 e2-custom-2-32768-ext n4-custom-4-4096 n4d-custom-6-8192 \
        n4a-custom-65-133120 n2-custom-2-768";
    for (names, is_legal) in [(legal, true), (illegal, false)] {
        for name in names.split_whitespace() {
            assert_eq!(
                Custom::parse(name).unwrap().violation().is_none(),
                is_legal,
                "{name}"
            );
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn the_nearest_names_are_legal(
        family in 0..FAMILIES.len(),
        vcpus in 0..120u32,
        mib: u32,
        shift in 0..24u32,
        ext in "(-ext)?",
    ) {
        let name = format!("{}-custom-{vcpus}-{}{ext}", FAMILIES[family].family, mib >> shift);
        if let Some(violation) = Custom::parse(&name).unwrap().violation() {
            for nearest in violation.nearest {
                prop_assert!(Custom::parse(&nearest).unwrap().is_legal(), "{name} gave {nearest}");
            }
        }
    }

    #[test]
    fn a_tailored_type_holds_its_load_and_one_step_less_does_not(
        mib in 1..700_000u64,
        milli in 1..96_000u32,
        is_ray: bool,
    ) {
        let reserve = if is_ray { Reserve::Share(0.05) } else { Reserve::Fixed(Bytes::mib(512)) };
        let prices = default_prices(Cloud::Gcp, reserve);
        for machine in custom::smallest_fitting(&prices, Bytes::mib(mib), MilliCpu(milli)) {
            prop_assert!(machine.usable >= Bytes::mib(mib) && machine.cpus.0 >= milli);
            let ext = if machine.family == "e2" { "" } else { "-ext" };
            let less = machine.memory_mib - 256;
            let smaller = format!("{}-custom-{}-{less}{ext}", machine.family, machine.vcpus());
            let is_legal = Custom::parse(&smaller).unwrap().violation().is_none();
            prop_assert!(!is_legal || prices.find(&smaller).unwrap().usable < Bytes::mib(mib));
        }
    }

    #[test]
    fn any_sheet_is_read_or_refused(
        rows in r#"(("?m6a\.large"?|x\.y|é|us-east-1|\$?[01]([.,][0-9]{1,3})?|)[,;\r\n]){0,12}"#,
    ) {
        let label = import::Label { file: "f", date: jiff::civil::date(2026, 1, 1), region: None };
        let sheet = format!("name,region,usd_per_hour\n{rows}");
        if let Ok(read) = import::read(&sheet, &label, &Imported::default()) {
            let mut prices = read.prices.iter().flat_map(|set| set.usd_per_hour.values());
            prop_assert!(prices.all(|price| price.0 > 0.0));
        }
    }
}
