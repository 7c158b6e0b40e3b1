//! Tests of the working set, the hidden cache and the refaults against a fake kernel.

use std::{fs, os::unix::fs::symlink};

use snugfit_proto::{Bytes, MemoryUse};

use crate::{
    kernel::{
        cgroup::Version,
        fake::{FakeCgroup, FakeKernel, FakeProcess, fake_pid},
    },
    measure::{DiskSampler, InheritedLimits, Probe, Roots},
};

const CGROUP: FakeCgroup = FakeCgroup {
    name: "job",
    member: 1,
    anon: 10,
    cache: 0,
    peak: 10,
    faulted: 10,
    limit: 1000,
    cpu_seconds: 1,
    oom_kills: 0,
    refaults: 0,
};

/// Returns a process whose `io` is what it read, wrote, read from disk and wrote to disk, in MiB.
fn process(number: i32, cpu_seconds: u64, io: [u64; 4]) -> FakeProcess {
    FakeProcess {
        number,
        name: "work",
        cgroup: "job",
        anon: 10,
        cpu_seconds,
        io: Some(io),
        ..FakeProcess::default()
    }
}

fn open_file(fake: &FakeKernel, mib: u64) {
    let file = fs::File::create(fake.path("data")).unwrap();
    file.set_len(Bytes::mib(mib).0).unwrap();
    let folder = fake.path(format!("proc/{}/fd", fake_pid(1)));
    fs::create_dir_all(&folder).unwrap();
    symlink(fake.path("data"), folder.join("3")).unwrap();
}

fn tree(fake: &FakeKernel) -> Probe {
    let limits = InheritedLimits::for_process(&fake.kernel, fake_pid(1));
    let mut probe = Probe::new(limits, None, DiskSampler::for_child(&fake.kernel));
    probe.adopt(fake_pid(1));
    probe
}

/// Returns the working set, the hidden cache and the refaults, in MiB.
fn in_mib(memory: MemoryUse) -> [Option<u64>; 3] {
    [memory.working_set, memory.hidden_cache, memory.refaults].map(|size| Some(size?.whole_mib()))
}

#[test]
fn a_cgroups_working_set_is_the_cache_that_was_read_again() {
    // The columns are the counts of bytes, the cache, the refaults and the expected result.
    let cases = [
        ([300, 0, 300, 0], 300, 0, [Some(0), None, Some(0)]),
        ([2400, 0, 300, 0], 300, 0, [Some(300), None, Some(0)]),
        ([2400, 2400, 300, 0], 300, 0, [Some(300), None, Some(0)]),
        ([300, 300, 0, 300], 300, 0, [Some(300), None, Some(0)]),
        ([0, 300, 0, 300], 300, 0, [Some(0), None, Some(0)]),
        ([2400, 0, 0, 0], 0, 0, [Some(0), Some(300), Some(0)]),
        ([20, 0, 0, 0], 0, 0, [Some(0), None, Some(0)]),
        ([300, 0, 300, 0], 70, 300, [Some(0), None, Some(0)]),
    ];
    for version in [Version::V1, Version::V2] {
        for (io, cache, refaults, expected) in cases {
            let fake = FakeKernel::new(version);
            fake.set_process(&process(1, 1, io));
            open_file(&fake, 300);
            fake.set_cgroup(FakeCgroup {
                cache,
                refaults,
                ..CGROUP
            });
            let mut probe = Probe::for_container(&fake.kernel, fake_pid(1)).unwrap();
            probe.sample(&Roots::Cgroup(fake.memory_folder("job")), true);
            assert_eq!(in_mib(probe.readings().memory), expected, "{io:?}");
        }
    }
}

#[test]
fn hidden_cache_is_bounded_by_the_machines_cache_and_unknown_counts_stay_unknown() {
    let fake = FakeKernel::new(Version::V2);
    fake.write("proc/meminfo", "Cached: 204800 kB\nShmem: 102400 kB\n");
    for (io, expected) in [
        (None, [None, None, None]),
        (Some([900, 0, 0, 0]), [Some(0), Some(100), None]),
        (Some([900, 900, 0, 0]), [Some(0), None, None]),
    ] {
        fake.set_process(&FakeProcess {
            io,
            ..process(1, 1, [0; 4])
        });
        let mut probe = tree(&fake);
        probe.sample(&Roots::Adopted, true);
        assert_eq!(in_mib(probe.readings().memory), expected);
    }
}

#[test]
fn a_childs_reads_count_once_whether_or_not_its_parent_waits_for_it() {
    for parent_read in [0, 500] {
        let fake = FakeKernel::new(Version::V2);
        fake.set_process(&FakeProcess {
            children: &[2],
            ..process(1, 1, [0; 4])
        });
        fake.set_process(&FakeProcess {
            parent: 1,
            ..process(2, 1, [500, 0, 0, 0])
        });
        let mut probe = tree(&fake);
        probe.sample(&Roots::Adopted, true);
        fake.remove_process(2);
        fake.set_process(&process(1, 2, [parent_read, 0, 0, 0]));
        probe.sample(&Roots::Adopted, true);
        assert_eq!(in_mib(probe.readings().memory)[1], Some(500));
    }
}

#[test]
fn the_enclosing_cgroups_refaults_count_only_if_the_task_read_that_much_twice() {
    for (read, expected) in [(300, 0), (900, 600)] {
        let fake = FakeKernel::new(Version::V2);
        fake.set_process(&process(1, 1, [read, 0, read, 0]));
        open_file(&fake, 300);
        fake.set_cgroup(CGROUP);
        let mut probe = tree(&fake);
        fake.set_cgroup(FakeCgroup {
            refaults: 5000,
            ..CGROUP
        });
        probe.sample(&Roots::Adopted, true);
        assert_eq!(in_mib(probe.readings().memory)[2], Some(expected));
    }
}

/// Returns the working set of a process whose resident file pages have these sizes, a second apart,
/// and which then unmaps them. `disk_share` is 1 if the pages came from disk, and 0 if not.
fn working_set_of_mapping(sizes: impl Iterator<Item = u64>, disk_share: u64) -> Option<u64> {
    let fake = FakeKernel::new(Version::V2);
    let maps = "0-100000 r-xp 0 fd:00 7 /bin/work\n100000-20100000 r--s 0 fd:00 8 /index\n";
    fake.write(format!("proc/{}/maps", fake_pid(1)), maps);
    let mut probe = tree(&fake);
    for (second, size) in (1..).zip(sizes.chain([1])) {
        fake.set_process(&FakeProcess {
            mapped_files: size,
            ..process(1, second, [0, 0, size * disk_share, 0])
        });
        probe.sample(&Roots::Adopted, true);
    }
    in_mib(probe.readings().memory)[0]
}

#[test]
fn a_mapping_is_streamed_only_if_it_grew_steadily_from_disk_until_its_end() {
    let steady = || (1..=20).map(|step| step * 20);
    assert_eq!(working_set_of_mapping(steady(), 1), Some(1));
    assert_eq!(working_set_of_mapping(steady(), 0), Some(400));
    let then_used = steady().chain([400; 3]);
    assert_eq!(working_set_of_mapping(then_used, 1), Some(400));
    let slowing = [20, 100, 180]
        .into_iter()
        .chain((0..=20).map(|step| 240 + step * 8));
    assert_eq!(working_set_of_mapping(slowing, 1), Some(400));
}
