//! These tests cover kills, power cuts, full disks, network file systems and failing name look-ups.

use std::{sync::mpsc, thread};

use snugfit_proto::{Bytes, MilliCpu, Millis, Profile, Receipt, Store, Timeline, Upkeep};

use crate::support::{
    CommandExt, Sandbox, eventually, is_thorough,
    jobs::gcp_job,
    load::{Load, assert_kept},
    run_of,
};

/// A mounted file system that is unmounted when this value is dropped.
struct Mount<'a>(&'a Sandbox, &'a str);

impl<'a> Mount<'a> {
    fn new(sandbox: &'a Sandbox, command: &str, folder: &'a str) -> Self {
        sandbox
            .shell(&format!("mkdir -p {folder} && {command} {folder}"))
            .exits(0);
        Self(sandbox, folder)
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        self.0.shell(&format!("umount {}", self.1));
    }
}

/// Returns a profile near the size limit, where sled's pages are largest.
fn large_profile() -> Profile {
    let memory = vec![Bytes(1 << 40); 370];
    let cpu = vec![MilliCpu(64_000); 370];
    Profile {
        timeline: Some(Timeline {
            step: Millis(250),
            memory,
            cpu,
        }),
        ..run_of("etl", 1, 1)
    }
}

/// Copying the image of a mounted file system keeps only what had reached the device, as a power
/// cut does. It does not model a drive's own cache.
#[test]
#[ignore = "system test"]
fn what_was_acknowledged_or_spooled_survives_a_power_cut() {
    for round in (1..=5).cycle().take(if is_thorough() { 1000 } else { 20 }) {
        let sandbox = Sandbox::new();
        sandbox
            .shell(
                "truncate -s 400M live.img && mkfs.ext4 -q -E \
            lazy_itable_init=0,lazy_journal_init=0 live.img",
            )
            .exits(0);
        let live = Mount::new(&sandbox, "mount -o loop,commit=600 live.img", "live");
        let collector = sandbox.collector("live/new/store");
        let (client, (sender, receiver)) = (collector.client(), mpsc::channel());
        let load = thread::spawn(move || {
            for _ in 0..2000 {
                let batch: Vec<Profile> = (0..round).map(|_| large_profile()).collect();
                let Ok(receipts) = client.report(batch.clone()) else {
                    return;
                };
                let stored = batch
                    .into_iter()
                    .zip(receipts)
                    .filter(|(_, receipt)| *receipt == Receipt::Stored);
                for (profile, _) in stored {
                    sender.send(profile).unwrap();
                }
            }
        });
        let mut acknowledged: Vec<Profile> = receiver.iter().take(round * round * 15).collect();
        drop(collector);
        load.join().unwrap();
        acknowledged.extend(receiver);
        // The agent runs in only some rounds, because its syncs could hide a missing one in the
        // collector.
        let spooled = usize::from(round == 4);
        for _ in 0..spooled {
            sandbox
                .agent("run -- true")
                .env("SNUGFIT_HOME", "live/new/home")
                .ran()
                .exits(0);
        }
        sandbox
            .shell("cp --sparse=always live.img cut.img")
            .exits(0);
        drop(live);

        let _cut = Mount::new(&sandbox, "mount -o loop cut.img", "cut");
        let collector = sandbox.collector("cut/new/store");
        let client = collector.client();
        assert!(acknowledged.len() >= round * round * 15);
        for profile in acknowledged {
            assert_eq!(
                client.profile(&profile.id).unwrap(),
                Some(profile),
                "round {round}"
            );
        }
        assert_eq!(client.verify().unwrap().faults, Vec::<String>::new());
        let mut flush = sandbox.agent(&format!("flush {}", collector.flag()));
        flush
            .env("SNUGFIT_HOME", "cut/new/home")
            .ran()
            .exits(0)
            .says(&format!("delivered: {spooled}"));
    }
}

#[test]
#[ignore = "system test"]
fn kills_under_load_lose_and_double_nothing() {
    let sandbox = Sandbox::new();
    let mut collector = sandbox.collector("store");
    let url = collector.url.clone();
    let load = Load::start(&collector.url, 4);
    for round in 0..if is_thorough() { 1000 } else { 50 } {
        load.wait_for(20 + round * 7 % 90);
        drop(collector);
        collector = sandbox.collector_at(url.trim_start_matches("http://"), "store");
    }
    assert_kept(&collector.client(), &load.finish());
}

#[test]
#[ignore = "system test"]
fn a_disk_that_fills_under_load_loses_nothing() {
    let sandbox = Sandbox::new();
    let _disk = Mount::new(&sandbox, "mount -t tmpfs -o size=200m tmpfs", "disk");
    let collector = sandbox.collector_with("disk/store", "--metrics 127.0.0.1:0");
    let url = collector.url.clone();
    let load = Load::start(&collector.url, 4);
    load.wait_for(500);
    sandbox.shell("cat /dev/zero >disk/filler").exits(1);
    eventually("the health check fails", || {
        !collector.get("healthz").contains("200 OK")
    });
    drop(collector);
    sandbox.shell("rm disk/filler").exits(0);
    let collector = sandbox.collector_at(url.trim_start_matches("http://"), "disk/store");
    load.wait_for(500);
    assert_kept(&collector.client(), &load.finish());
}

#[test]
#[ignore = "system test"]
fn a_full_disk_costs_the_agent_a_warning() {
    let sandbox = Sandbox::new();
    let _home = Mount::new(&sandbox, "mount -t tmpfs -o size=64k tmpfs", "home");
    sandbox.shell("cat /dev/zero >home/filler").exits(1);
    sandbox
        .shell(r#""$AGENT" run -- sh -c 'exit 9'"#)
        .exits(9)
        .says("No space left");
    assert_eq!(sandbox.spooled(), 0);
}

#[test]
#[ignore = "system test"]
fn a_collector_short_of_space_has_agents_keep_their_profiles() {
    let sandbox = Sandbox::new();
    let _disk = Mount::new(&sandbox, "mount -t tmpfs -o size=100m tmpfs", "disk");
    let collector = sandbox.collector("disk/store");
    sandbox.shell("head -c 90M /dev/zero >disk/filler").exits(0);
    sandbox
        .agent(&format!("run {} -- true", collector.flag()))
        .ran()
        .exits(0)
        .says("less than 64 MiB free");
    assert_eq!(sandbox.spooled(), 1);

    sandbox.shell("rm disk/filler").exits(0);
    sandbox
        .agent(&format!("flush {}", collector.flag()))
        .ran()
        .exits(0);
    assert_eq!(
        (sandbox.spooled(), sandbox.export(&collector.flag()).len()),
        (0, 1)
    );
}

#[test]
#[ignore = "system test"]
fn on_a_network_file_system_the_spool_is_the_record() {
    let sandbox = Sandbox::new();
    let _home = Mount::new(&sandbox, "mkdir server && bindfs server", "home");
    sandbox.agent("run -- true").ran().exits(0);
    assert_eq!((sandbox.export("").len(), sandbox.export("").len()), (1, 1));
    sandbox.write("run.jsonl", run_of("w", 1, 1).to_json_line());
    for _ in 0..2 {
        sandbox.recommend("import run.jsonl").exits(0);
    }
    assert_eq!((sandbox.export("").len(), sandbox.spooled()), (2, 2));
    assert_eq!(sandbox.shell("ls home").stdout, "spool\n");

    // Each reading of the spool warns of this file, so the warnings count the readings.
    sandbox.write("home/spool/later.json", r#"{"schema":2}"#);
    for folder in ["a", "b", "c"] {
        sandbox.write(
            &format!("jobs/{folder}/job.yaml"),
            gcp_job("memoryMib: 900", "", ""),
        );
    }
    let ran = sandbox.recommend("jobs/");
    assert_eq!(ran.stderr.matches("later.json").count(), 1, "{ran:?}");
}

/// The agent runs in namespaces with no network. A FIFO in place of /etc/hosts makes the look-up
/// hang.
#[test]
#[ignore = "system test"]
fn a_name_look_up_that_fails_or_hangs_costs_a_warning() {
    let sandbox = Sandbox::new();
    let run = |set_up: &str| {
        let script = format!(r#"{set_up} "$AGENT" run --collector collector.invalid:7733 -- true"#);
        sandbox
            .command("unshare")
            .args(["--net", "--mount", "sh", "-c", &script])
            .ran()
            .exits(0)
    };
    run("").says("waits in the spool");
    run("mkfifo hosts && mount --bind hosts /etc/hosts &&").says("gave up waiting");
    assert_eq!(sandbox.spooled(), 2);
}
