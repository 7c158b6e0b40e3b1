//! These tests check that a profile leaves the spool only when a store has acknowledged it, and
//! that a failed delivery never harms the task.

use std::{fs::File, net::TcpListener, time::SystemTime};

use snugfit_proto::Name;

use crate::support::{CommandExt, Sandbox, run_of};

/// Nothing can listen on port 0.
const DEAD: &str = "--collector http://127.0.0.1:0";

#[test]
fn what_a_dead_collector_missed_goes_with_the_next_run() {
    let sandbox = Sandbox::new();
    sandbox
        .agent(&format!("run {DEAD} -- sh -c"))
        .arg("exit 4")
        .ran()
        .exits(4)
        .says("waits in the spool");
    sandbox
        .agent(&format!("flush {DEAD}"))
        .ran()
        .exits(3)
        .says("127.0.0.1:0");
    assert_eq!(sandbox.spooled(), 1);

    let collector = sandbox.collector("store");
    let ran = sandbox
        .agent("run -- true")
        .env("SNUGFIT_COLLECTOR", &collector.url)
        .ran()
        .exits(0);
    assert_eq!(
        (
            &*ran.stderr,
            sandbox.spooled(),
            sandbox.export(&collector.flag()).len()
        ),
        ("", 0, 2)
    );
}

#[test]
fn a_collector_that_never_answers_is_given_up_on() {
    let sandbox = Sandbox::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let words = format!("run --collector {} -- true", silent.local_addr().unwrap());
    sandbox.agent(&words).ran().exits(0).says("gave up waiting");
    assert_eq!(sandbox.spooled(), 1);
}

#[test]
fn broken_settings_cost_a_warning() {
    let sandbox = Sandbox::new();
    sandbox
        .agent("run --collector ftp://127.0.0.1:0 -- true")
        .ran()
        .exits(0)
        .says("write http://HOST:PORT");
    sandbox
        .agent("run --json no/such/folder -- true")
        .ran()
        .exits(0)
        .says("no/such/folder");
    sandbox
        .agent("run --json /dev/full -- true")
        .ran()
        .exits(0)
        .says("No space left");
    sandbox
        .shell(r#"ulimit -f 0; exec "$AGENT" run -- true"#)
        .exits(0)
        .says("cannot save the profile");
    sandbox
        .shell(r#""$AGENT" run --json /dev/full -- true 2>/dev/full"#)
        .exits(0);
    assert_eq!(sandbox.spooled(), 4);
}

#[test]
fn with_no_usable_spool_the_collector_still_gets_the_profile() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    sandbox.write("home", "a file where the folder should be");
    sandbox
        .agent(&format!("run {} -- true", collector.flag()))
        .ran()
        .exits(0)
        .says("cannot save");
    assert_eq!(sandbox.export(&collector.flag()).len(), 1);
}

#[test]
fn a_local_read_does_not_take_what_is_owed_to_a_collector() {
    let sandbox = Sandbox::new();
    sandbox
        .agent(&format!("run --workload owed {DEAD} -- true"))
        .ran()
        .exits(0);
    sandbox.agent("run --workload local -- true").ran().exits(0);
    assert_eq!((sandbox.export("").len(), sandbox.spooled()), (2, 1));

    let collector = sandbox.collector("store");
    sandbox
        .agent(&format!("flush {}", collector.flag()))
        .ran()
        .exits(0)
        .says("delivered: 1");
    assert_eq!(sandbox.export(&collector.flag())[0]["workload"], "owed");
}

#[test]
fn bad_files_are_kept_aside_and_block_nothing() {
    let sandbox = Sandbox::new();
    let mut nameless = run_of("", 1, 1);
    nameless.id = Name::fit("nameless");
    sandbox.spool((0..250).map(|_| run_of("good", 1, 1)).chain([nameless]));
    sandbox.write("home/spool/torn.json", "{\"schema\":1,\"id");
    sandbox.write("home/spool/later.json", "{\"schema\":2}");
    sandbox.write("home/spool/being-written.tmp", "{");
    sandbox.write(
        "home/spool/abandoned.tmp",
        run_of("good", 1, 1).to_json_line(),
    );
    File::open(sandbox.path("home/spool/abandoned.tmp"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    let collector = sandbox.collector("store");
    let flushed = sandbox
        .agent(&format!("flush {}", collector.flag()))
        .ran()
        .exits(3);
    flushed
        .says("workload is empty")
        .says("not a profile")
        .says("upgrade snugfit");
    assert_eq!(sandbox.export(&collector.flag()).len(), 251);
    let left = sandbox.shell("cd home/spool && echo *.* rejected/*").stdout;
    assert_eq!(
        left,
        "being-written.tmp later.json rejected/nameless.json rejected/torn.json\n"
    );
}
