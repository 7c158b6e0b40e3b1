//! These tests compare the measured memory need with the true one, for every shape and method.

use serde_json::Value;

use crate::support::{mib, shapes::Rig};

#[track_caller]
fn assert_all_by(method: &str, profiles: &[Value]) {
    assert!(
        profiles
            .iter()
            .all(|p| p["method"] == method && p["outcome"] == "succeeded"),
        "{profiles:?}"
    );
}

#[test]
#[ignore = "system test"]
fn cgroup_v1_gets_every_shape() {
    let rig = Rig::build();
    let profiles = rig.with_cgroup();
    assert_all_by("cgroup_v1", &profiles);
    assert_eq!(rig.misses(&profiles), []);

    let profile = |name| {
        &profiles[rig
            .shapes
            .iter()
            .position(|shape| shape.name == name)
            .unwrap()]
    };
    assert!((8232.0..8250.0).contains(&mib(&profile("virtual")["peak_address_space_bytes"])));
    assert!((1240.0..1270.0).contains(&mib(&profile("cow")["peak_rss_sum_bytes"])));
    assert!(mib(&profile("cache")["peak_with_cache_bytes"]) > 400.0);
    assert_eq!(profile("steady")["peak_may_be_missed"], false);
}

#[test]
#[ignore = "system test"]
fn cgroup_v2_gets_every_shape_with_and_without_a_resettable_peak() {
    let rig = Rig::build();
    for kernel in ["6.12", "6.1"] {
        let profiles = rig.with_cgroup_v2(kernel);
        assert_all_by("cgroup_v2", &profiles);
        assert_eq!(rig.misses(&profiles), [], "on {kernel}");
    }
}

#[test]
#[ignore = "system test"]
fn the_process_tree_gets_every_shape_without_privileges() {
    let rig = Rig::build();
    let profiles = rig.without_privileges();
    assert_all_by("proc", &profiles);
    assert_eq!(rig.misses(&profiles), []);
}
