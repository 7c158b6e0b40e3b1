//! Tests of the samplers against a fake /proc and fake cgroups.

use std::time::Duration;

use snugfit_proto::{Bytes, Method};

use super::{limits::InheritedLimits, probe::Probe, tree::Roots};
use crate::kernel::{
    cgroup::Version,
    fake::{FakeCgroup, FakeKernel, FakeProcess, fake_pid},
};

const VERSIONS: [Version; 2] = [Version::V1, Version::V2];

/// A container with 40 MiB of heap under 300 MiB of cache.
const CONTAINER: FakeCgroup = FakeCgroup {
    name: "job",
    member: 1,
    anon: 40,
    cache: 300,
    peak: 340,
    faulted: 40,
    limit: 1000,
    cpu_seconds: 1,
    oom_kills: 0,
    refaults: 0,
};

fn mib(count: u64) -> Option<Bytes> {
    Some(Bytes::mib(count))
}

fn process(number: i32, anon: u64) -> FakeProcess {
    FakeProcess {
        number,
        name: "work",
        cgroup: "job",
        anon,
        ..FakeProcess::default()
    }
}

/// Returns a probe that has sampled [`CONTAINER`] once.
fn container(version: Version) -> (FakeKernel, Probe) {
    let fake = FakeKernel::new(version);
    fake.set_process(&process(1, 40));
    fake.set_cgroup(CONTAINER);
    let mut probe = Probe::for_container(&fake.kernel, fake_pid(1)).unwrap();
    assert_eq!(sample_container(&fake, &mut probe), mib(40));
    (fake, probe)
}

fn sample_container(fake: &FakeKernel, probe: &mut Probe) -> Option<Bytes> {
    probe
        .sample(&Roots::Cgroup(fake.memory_folder("job")), true)
        .need
}

/// Returns a probe for the tree below process 1, which has not been sampled yet.
fn tree(fake: &FakeKernel) -> Probe {
    let mut probe = Probe::new(
        InheritedLimits::for_process(&fake.kernel, fake_pid(1)),
        None,
        super::DiskSampler::for_child(&fake.kernel),
    );
    probe.adopt(fake_pid(1));
    probe
}

fn sample_tree(probe: &mut Probe) -> Option<Bytes> {
    probe.sample(&Roots::Adopted, true).need
}

#[test]
fn a_cgroups_peak_leaves_out_the_cache() {
    for (version, method) in [
        (Version::V1, Method::CgroupV1),
        (Version::V2, Method::CgroupV2),
    ] {
        let (_fake, mut probe) = container(version);
        let readings = probe.readings();
        assert_eq!(readings.method, method);
        assert_eq!(readings.memory.peak, mib(40));
        assert_eq!(readings.memory.with_cache, mib(340));
        assert_eq!(readings.limits.allowance.limit_memory, mib(1000));
    }
}

#[test]
fn a_cgroups_spike_between_two_samples_is_measured() {
    for version in VERSIONS {
        let (fake, mut probe) = container(version);
        fake.set_cgroup(FakeCgroup {
            peak: 540,
            faulted: 240,
            ..CONTAINER
        });
        assert_eq!(sample_container(&fake, &mut probe), mib(240));
        assert_eq!(probe.readings().memory.peak, mib(240));
    }
}

#[test]
fn a_cgroups_brief_file_is_not_heap_but_casts_doubt_on_the_peak() {
    for version in VERSIONS {
        let (fake, mut probe) = container(version);
        assert!(!probe.readings().memory.peak_may_be_missed);
        fake.set_cgroup(FakeCgroup {
            peak: 540,
            ..CONTAINER
        });
        assert_eq!(sample_container(&fake, &mut probe), mib(40));
        assert!(probe.readings().memory.peak_may_be_missed);
    }
}

#[test]
fn a_cgroup_gives_its_cpu_time_and_its_kills() {
    for version in VERSIONS {
        let (fake, mut probe) = container(version);
        assert_eq!(probe.readings().kills.certain, Some(0));
        fake.set_cgroup(FakeCgroup {
            cpu_seconds: 7,
            oom_kills: 2,
            ..CONTAINER
        });
        sample_container(&fake, &mut probe);
        assert_eq!(probe.cpu_time(), Duration::from_secs(7));
        assert_eq!(probe.readings().kills.certain, Some(2));
    }
}

#[test]
fn a_vanished_cgroup_gives_no_sample_and_keeps_its_last_readings() {
    for version in VERSIONS {
        let (fake, mut probe) = container(version);
        fake.set_cgroup(FakeCgroup {
            oom_kills: 1,
            ..CONTAINER
        });
        probe.refresh_limits();
        fake.remove_process(1);
        fake.remove_cgroup("job");
        assert_eq!(sample_container(&fake, &mut probe), None);
        let readings = probe.readings();
        assert_eq!(readings.memory.peak, mib(40));
        assert_eq!(readings.kills.certain, Some(1));
        assert_eq!(readings.limits.allowance.limit_memory, mib(1000));
        assert_eq!(probe.cpu_time(), Duration::from_secs(1));
    }
}

#[test]
fn a_tree_adds_up_its_processes_without_their_mapped_files() {
    let fake = FakeKernel::new(Version::V2);
    fake.set_process(&FakeProcess {
        children: &[2],
        mapped_files: 400,
        ..process(1, 100)
    });
    fake.set_process(&process(2, 50));
    fake.set_process(&process(3, 999));
    let mut probe = tree(&fake);
    assert_eq!(sample_tree(&mut probe), mib(150));
    let readings = probe.readings();
    assert_eq!(readings.method, Method::Proc);
    assert_eq!(readings.memory.rss, mib(500));
    assert_eq!(readings.memory.rss_sum, mib(550));
}

#[test]
fn a_tree_counts_a_heap_that_forks_share_once() {
    let fake = FakeKernel::new(Version::V2);
    let fork = |number| FakeProcess {
        proportional: Some(110),
        ..process(number, 200)
    };
    fake.set_process(&FakeProcess {
        children: &[2],
        ..fork(1)
    });
    fake.set_process(&fork(2));
    assert_eq!(sample_tree(&mut tree(&fake)), mib(220));
}

#[test]
fn a_trees_spike_between_two_samples_is_measured() {
    let fake = FakeKernel::new(Version::V2);
    fake.set_process(&process(1, 40));
    let mut probe = tree(&fake);
    assert_eq!(sample_tree(&mut probe), mib(40));
    fake.set_process(&FakeProcess {
        peak_rss: 300,
        ..process(1, 40)
    });
    assert_eq!(sample_tree(&mut probe), mib(300));
    assert_eq!(sample_tree(&mut probe), mib(40));
    assert_eq!(probe.readings().memory.peak, mib(300));
}

#[test]
fn a_vanished_process_keeps_its_cpu_time_and_its_part_of_the_peak() {
    let fake = FakeKernel::new(Version::V2);
    fake.set_process(&FakeProcess {
        children: &[2],
        cpu_seconds: 1,
        ..process(1, 10)
    });
    fake.set_process(&FakeProcess {
        cpu_seconds: 4,
        ..process(2, 90)
    });
    let mut probe = tree(&fake);
    sample_tree(&mut probe);
    fake.remove_process(2);
    fake.set_process(&FakeProcess {
        cpu_seconds: 2,
        ..process(1, 10)
    });
    assert_eq!(sample_tree(&mut probe), mib(10));
    assert_eq!(probe.cpu_time(), Duration::from_secs(6));
    assert_eq!(probe.readings().memory.peak, mib(100));
}

#[test]
fn a_shared_count_of_kills_is_only_a_sign_of_a_kill() {
    for version in VERSIONS {
        let fake = FakeKernel::new(version);
        fake.set_process(&process(1, 40));
        let set_kills = |oom_kills| {
            fake.set_cgroup(FakeCgroup {
                oom_kills,
                ..CONTAINER
            });
        };
        set_kills(5);
        let mut probe = tree(&fake);
        assert!(!probe.readings().kills.is_shared_kill_recent);
        set_kills(6);
        let kills = probe.readings().kills;
        assert!(kills.is_shared_kill_recent && !kills.has_suspect);
        assert_eq!(kills.certain, Some(0));
    }
}

#[test]
fn what_cannot_be_read_is_unknown_and_not_zero() {
    let fake = FakeKernel::new(Version::V2);
    assert!(Probe::for_container(&fake.kernel, fake_pid(1)).is_none());
    let mut probe = tree(&fake);
    sample_tree(&mut probe);
    let readings = probe.readings();
    assert_eq!(readings.memory.rss, None);
    assert_eq!(readings.waited, None);
    assert_eq!(readings.kills.certain, None);
    assert_eq!(readings.limits.throttled, None);
    assert_eq!(readings.limits.allowance.limit_memory, None);
}
