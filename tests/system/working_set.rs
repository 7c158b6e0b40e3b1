//! These tests run real programs under real cgroups, and check the working set, the hidden cache,
//! the refaults and the heap that the agent records.

use std::{fs, ops::Range};

use serde_json::{Value, json};

use crate::support::{CommandExt, in_repository, json_lines, mib, shapes::Rig};

/// These shell functions print a profile. `$1` is the method, and `$2` is a folder on a real disk.
/// `limited` runs its command under a limit, in a new cgroup below the script's own.
const PRELUDE: &str = r#"
    method=$1; disk=$2; export SNUGFIT_HOME=$disk/home
    if [ -d /sys/fs/cgroup/memory ]; then
        group=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/test-$$
        limit_file=memory.limit_in_bytes
    else
        group=/sys/fs/cgroup/test-$$; limit_file=memory.max
    fi
    agent="./snugfit-agent run --method $method --json $disk/profile.json --"
    measure() { $agent "$@" >/dev/null 2>&1; cat "$disk/profile.json"; rm "$disk/profile.json"; }
    limited() {
        mkdir "$group" && echo "$1" >"$group/$limit_file" || exit; shift
        sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" $agent "$@" >/dev/null 2>&1
        cat "$disk/profile.json"; rm "$disk/profile.json"; rmdir "$group"
    }
"#;

const FILE_USES: &str = r#"
    file=$disk/data; dd if=/dev/zero of="$file" bs=1M count=200 2>/dev/null
    cold() { ./files evict "$file"; "$@"; }
    cold measure ./files read "$file" 1
    measure ./files read "$file" 4
    cold measure ./files read "$file" 4
    cold measure sh -c './files read "$0"; ./files read "$0"; :' "$file"
    cold measure ./files scan "$file" 1
    cold measure ./files scan "$file" 2
    cold measure ./files index "$file"
    cold measure ./files populate "$file"
    cold measure sh -c 'cat "$0" | cat | cat' "$file"
    measure sh -c 'dd if=/dev/zero bs=64k count=8000 | cat'
    measure sh -c 'dd if=/dev/zero of="$0" bs=1M count=200; ./files read "$0"' "$disk/copy"
    cold limited 80M ./files read "$file" 4
    limited 80M ./files read "$file" 1
"#;

const NONE: Range<f64> = 0.0..32.0;
const WHOLE_FILE: Range<f64> = 190.0..230.0;

fn rig() -> Rig {
    let rig = Rig::build();
    let mut compiler = rig.sandbox.command("cc");
    compiler.args(["-O2", "-o", "files"]);
    compiler
        .arg(in_repository("tests/tools/files.c"))
        .ran()
        .exits(0);
    rig
}

fn run_on_host(rig: &Rig, method: &str, script: &str) -> Vec<Value> {
    let mut shell = rig.sandbox.command("sh");
    shell.args(["-c", &format!("{PRELUDE}{script}"), "sh", method, "."]);
    json_lines(&shell.ran().exits(0).stdout)
}

fn check_file_uses(profiles: &[Value]) {
    // The columns are the use of the file, its working set, and its hidden cache.
    let expected = [
        ("read once", NONE, None),
        ("read from a warm cache", NONE, Some(WHOLE_FILE)),
        ("read four times", WHOLE_FILE, None),
        ("read by two processes", WHOLE_FILE, None),
        ("mapped and scanned once", NONE, None),
        ("mapped and scanned twice", WHOLE_FILE, None),
        ("loaded as an index", WHOLE_FILE, None),
        ("populated", WHOLE_FILE, None),
        ("sent through pipes", NONE, None),
        ("pipes alone", NONE, None),
        ("written and read back", WHOLE_FILE, None),
    ];
    let [roomy @ .., thrashing, tight_stream] = profiles else {
        panic!("{profiles:?}")
    };
    assert_eq!(roomy.len(), expected.len());
    let mut misses = Vec::new();
    for (profile, (name, working_set, hidden)) in roomy.iter().zip(expected) {
        let fields = ["working_set_bytes", "hidden_cache_bytes", "refault_bytes"];
        let [kept, found_hidden, refaults] = fields.map(|field| &profile[field]);
        let is_hidden_right = match hidden {
            Some(range) => !found_hidden.is_null() && range.contains(&mib(found_hidden)),
            None => found_hidden.is_null(),
        };
        // A host that reclaims memory proactively causes some refaults under any limit.
        if !working_set.contains(&mib(kept)) || !is_hidden_right || mib(refaults) > 250.0 {
            misses.push(format!("{name}: {kept}, {found_hidden}, {refaults}"));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
    assert!(mib(&thrashing["refault_bytes"]) > 300.0, "{thrashing}");
    assert!(mib(&tight_stream["refault_bytes"]) < 32.0, "{tight_stream}");
}

#[test]
#[ignore = "system test"]
fn cgroup_v1_tells_a_working_set_from_a_stream() {
    check_file_uses(&run_on_host(&rig(), "cgroup", FILE_USES));
}

#[test]
#[ignore = "system test"]
fn the_process_tree_tells_a_working_set_from_a_stream() {
    check_file_uses(&run_on_host(&rig(), "proc", FILE_USES));
}

#[test]
#[ignore = "system test"]
fn cgroup_v2_tells_a_working_set_from_a_stream() {
    let script = format!("{PRELUDE}{FILE_USES}");
    let output = rig().in_vm("6.12", &script, &["cgroup", "/disk"]);
    check_file_uses(&json_lines(&output));
}

/// Returns each profile's runtime, its share of the limit, and whether its heap was full.
fn heap_summaries(profiles: &[Value]) -> Value {
    let fields = ["runtime", "limit_percent", "was_full"];
    let summary = |profile: &Value| json!(fields.map(|field| &profile["heap"][field]));
    profiles.iter().map(summary).collect()
}

#[test]
#[ignore = "system test"]
fn a_jvms_heap_is_measured_whatever_starts_it() {
    let rig = Rig::build();
    let source = in_repository("tests/tools/Retain.java");
    fs::copy(source, rig.sandbox.path("Retain.java")).unwrap();
    let script = r#"
        javac Retain.java || exit
        limited 1024M sh -c 'java Retain 100; :'
        limited 1024M sh -c 'java Retain 1; java -Xmx300m Retain 100'
        limited 512M java Retain 200
        limited 512M java Retain 105
        limited 1024M java -XX:+UseG1GC -XX:MaxRAMPercentage=10 Retain 200
        limited 1024M unshare --pid --fork --mount-proc \
            sh -c 'mount -t tmpfs none /tmp && java Retain 100'
    "#;
    let profiles = run_on_host(&rig, "cgroup", script);
    let expected = json!([
        ["jvm", 25, false],
        ["jvm", null, false],
        ["jvm", 25, true],
        ["jvm", 25, true],
        ["jvm", 10, true],
        ["jvm", 25, false],
    ]);
    assert_eq!(heap_summaries(&profiles), expected);
    assert!(mib(&profiles[4]["heap"]["max_bytes"]) < 130.0);
    for (index, max) in [(0, 256.0), (1, 300.0), (5, 256.0)] {
        let heap = &profiles[index]["heap"];
        assert_eq!(mib(&heap["max_bytes"]), max);
        assert!((100.0..180.0).contains(&mib(&heap["live_bytes"])), "{heap}");
    }
}

#[test]
#[ignore = "system test"]
fn an_abort_of_node_shows_a_full_heap_only_near_the_maximum() {
    let script = r#"
        ulimit -c 0
        # The heap grows by about 40 MiB between two samples, however fast the machine is.
        fill='const kept = []; setInterval(() => kept.push(new Array(1e5).fill(0.5)), 5)'
        limited 512M node -e 'setTimeout(() => {}, 500)'
        limited 512M node -e 'setTimeout(() => process.abort(), 500)'
        limited 512M node -e "$fill"
        limited 512M env NODE_OPTIONS=--max-old-space-size=64 node -e "$fill"
    "#;
    let profiles = run_on_host(&Rig::build(), "cgroup", script);
    let expected = json!([
        ["node", 50, false],
        ["node", 50, false],
        ["node", 50, true],
        ["node", null, true],
    ]);
    assert_eq!(heap_summaries(&profiles), expected);
    assert_eq!(mib(&profiles[3]["heap"]["max_bytes"]), 64.0);
}
