//! Tests of the recognition of runtimes and of their heaps, against a fake kernel.

use std::{fs, os::unix::fs::symlink};

use nix::{sys::stat::Mode, unistd::mkfifo};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use snugfit_proto::{Bytes, Heap, Runtime};

use super::{
    jvm::JvmHistory,
    perf_data::PerfData,
    settings::{HeapSetting, Invocation},
};
use crate::{
    kernel::{
        cgroup::Version,
        fake::{FakeKernel, FakeProcess, fake_pid},
    },
    measure::{Probe, Roots},
};

const JVM_MAPS: &str = "0-1 r-xp 0 fd:00 7 /jdk/libjvm.so\n\
    1-2 rw-s 0 fd:00 8 /tmp/hsperfdata_app/1\n";

/// Returns the counters of a JVM with a heap of 100 + 200 MiB. Sizes are in MiB.
fn perf_file(old: i64, young_collections: i64, full_collections: i64) -> Vec<u8> {
    let counters = [
        ("sun.gc.generation.0.maxCapacity", 100 << 20),
        ("sun.gc.generation.1.maxCapacity", 200 << 20),
        ("sun.gc.generation.0.space.1.used", 5 << 20),
        ("sun.gc.generation.1.space.0.used", old << 20),
        ("sun.gc.collector.0.invocations", young_collections),
        ("sun.gc.collector.1.invocations", full_collections),
    ];
    let mut file = vec![0xca, 0xfe, 0xc0, 0xc0, 1, 2];
    file.resize(24, 0);
    file.extend([32, counters.len() as i32].map(i32::to_le_bytes).concat());
    for (name, value) in counters {
        let data_offset = 21 + name.len() as i32;
        let header = [data_offset + 8, 20, 0, 0, data_offset];
        file.extend(header.map(i32::to_le_bytes).concat());
        file.extend(name.bytes().chain([0]).chain(value.to_le_bytes()));
    }
    file
}

fn history(readings: &[[i64; 3]]) -> JvmHistory {
    let mut history = JvmHistory::default();
    for &[old, young, full] in readings {
        history.add(PerfData::parse(&perf_file(old, young, full)).unwrap());
    }
    history
}

fn start(fake: &FakeKernel, process: FakeProcess, maps: &str) -> Probe {
    let pid = fake_pid(process.number);
    fake.set_process(&process);
    fake.write(format!("proc/{pid}/maps"), maps);
    let mut probe = Probe::for_process(&fake.kernel, pid);
    probe.adopt(pid);
    probe
}

fn process(number: i32, anon: u64, environment: &'static [&'static str]) -> FakeProcess {
    FakeProcess {
        number,
        name: "work",
        anon,
        environment,
        ..FakeProcess::default()
    }
}

fn heap(probe: &mut Probe, exit_code: i32) -> Option<Heap> {
    probe.sample(&Roots::Adopted, true);
    let readings = probe.readings();
    let peak = readings.memory.peak.unwrap();
    readings.heaps.heap(Some(exit_code), peak)
}

fn perf_path() -> String {
    format!("proc/{}/root/tmp/hsperfdata_app/1", fake_pid(1))
}

#[test]
fn a_jvms_counters_are_read_through_its_root_and_outlive_it() {
    let fake = FakeKernel::new(Version::V2);
    fake.write(perf_path(), perf_file(0, 0, 0));
    let mut probe = start(&fake, process(1, 200, &[]), JVM_MAPS);
    assert_eq!(heap(&mut probe, 0).unwrap().live, None);
    fake.write(perf_path(), perf_file(80, 3, 0));
    fake.remove_process(1);
    let expected = Heap {
        runtime: Runtime::Jvm,
        limit_percent: Some(25),
        max: Some(Bytes::mib(300)),
        live: Some(Bytes::mib(85)),
        was_full: false,
    };
    assert_eq!(heap(&mut probe, 0), Some(expected));
}

#[test]
fn a_link_or_a_pipe_in_place_of_the_counters_is_not_read() {
    for is_link in [true, false] {
        let fake = FakeKernel::new(Version::V2);
        fake.write(perf_path(), perf_file(80, 3, 0));
        let path = fake.path(perf_path());
        fs::rename(&path, fake.path("elsewhere")).unwrap();
        if is_link {
            symlink(fake.path("elsewhere"), &path).unwrap();
        } else {
            mkfifo(&path, Mode::S_IRWXU).unwrap();
        }
        let mut probe = start(&fake, process(1, 200, &[]), JVM_MAPS);
        assert_eq!(heap(&mut probe, 0).unwrap().max, None);
    }
}

#[test]
fn only_full_collections_that_leave_the_old_generation_full_are_thrashing() {
    assert!(history(&[[199, 9, 2], [199, 9, 4], [199, 9, 6]]).has_thrashed());
    assert!(!history(&[[190, 9, 2], [190, 9, 9]]).has_thrashed());
    assert!(!history(&[[199, 9, 2], [50, 9, 6], [199, 19, 9]]).has_thrashed());
    assert!(history(&[[199, 9, 2], [7, 9, 6]]).explains_failure());
    assert!(!history(&[[50, 9, 0]]).explains_failure());
}

#[test]
fn a_small_helper_neither_hides_a_large_heap_nor_speaks_for_another_program() {
    let fake = FakeKernel::new(Version::V2);
    let node = "0-1 r-xp 0 fd:00 7 /usr/bin/node\n";
    let large = || process(1, 900, &["NODE_OPTIONS=--max_old_space_size=1000"]);
    start(&fake, process(2, 30, &[]), node);
    let mut probe = start(&fake, large(), node);
    probe.adopt(fake_pid(2));
    let failed = heap(&mut probe, 1).unwrap();
    assert_eq!(failed.max, Some(Bytes::mib(1000)));
    assert!(!failed.was_full && heap(&mut probe, 134).unwrap().was_full);

    let mut probe = start(&fake, large(), "");
    probe.adopt(fake_pid(2));
    assert_eq!(heap(&mut probe, 0), None);
}

#[test]
fn each_runtimes_settings_are_read_in_its_own_order() {
    let invocation = |words: &'static str, environment| Invocation {
        words: words.split(' ').collect(),
        environment,
    };
    let fixed = |mib| HeapSetting::Fixed(Bytes::mib(mib));
    let percent = HeapSetting::PercentOfLimit;
    for (words, environment, expected) in [
        ("java -jar a.jar -Xmx1g", "JAVA_OPTS=-Xmx1g", percent(25)),
        (
            "java -cp . -Xmx2g A",
            "JAVA_TOOL_OPTIONS=-Xmx1g",
            fixed(2048),
        ),
        (
            "java -Xmx2g A",
            "_JAVA_OPTIONS=-XX:MaxHeapSize=1G",
            fixed(1024),
        ),
        ("java -XX:MaxRAMPercentage=62.5 A", "", percent(62)),
        ("java -XX:MaxRAM=400m A", "", fixed(100)),
    ] {
        assert_eq!(invocation(words, environment).jvm_setting(""), expected);
    }
    assert_eq!(invocation("javac", "").jvm_setting("-Xmx8m"), fixed(8));
    let node = |words| invocation(words, "").node_setting();
    assert_eq!(node("node --max-old-space-size=64 a.js"), fixed(64));
    assert_eq!(node("node a.js --max-old-space-size=64"), percent(50));
    let dotnet = |environment| invocation("app", environment).dotnet_setting();
    assert_eq!(dotnet(""), percent(75));
    assert_eq!(dotnet("DOTNET_GCHeapHardLimit=0xC800000"), fixed(200));
    assert_eq!(dotnet("COMPlus_GCHeapHardLimitPercent=1E"), percent(30));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_counters_never_panic_or_show_more_live_data_than_heap(
        damage in vec((0..370usize, any::<u8>()), 0..6),
        length in 0..1500usize,
    ) {
        let mut file = perf_file(80, 3, 2);
        for (position, byte) in damage {
            let position = position % file.len();
            file[position] = byte;
        }
        file.truncate(length);
        let mut history = history(&[[199, 1, 1]]);
        if let Some(counters) = PerfData::parse(&file) {
            history.add(counters);
        }
        history.explains_failure();
        prop_assert!(history.live() <= history.max_heap());
    }
}
