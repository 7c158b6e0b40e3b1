//! These tests check that a task stays inside its limits, and that a kill is seen even when the
//! command exits with 0.

use serde_json::{Value, json};

use crate::support::{CommandExt, current_v1_cgroup, json_lines, mib, shapes::Rig};

/// This script runs tasks under a memory limit and prints one profile on each line. `$1` is a new
/// cgroup's folder, `$2` is the file of its limit, and `$3` is a folder on a real disk. The cgroup
/// can be removed only if the agent has left nothing below it.
const SCENARIO: &str = r#"
    group=$1; out=$3/profile.json; export SNUGFIT_HOME=$3/home
    mkdir "$group" || exit
    trap 'rmdir "$group" || exit 1' EXIT
    once() { sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" "$@" >/dev/null 2>&1; }
    # While a victim's memory is being freed, the kernel now and then kills its shell as well.
    inside() { for _ in 1 2 3; do once "$@"; [ $? = 137 ] || break; done; cat "$out" && rm "$out"; }
    echo 100M >"$group/$2"
    for method in cgroup proc; do
        inside ./snugfit-agent run --method $method --json "$out" -- \
            sh -c './shapes steady; exit 0'
    done
    inside sh -c '(sleep 1; ./shapes steady) &
        ./snugfit-agent run --method proc --json "$0" -- sh -c "sleep 6; true"; wait' "$out"
    inside ./snugfit-agent run --json "$out" -- \
        sh -c './snugfit-agent run -- ./shapes steady; exit 0'
    echo 300M >"$group/$2"
    inside ./snugfit-agent run --method cgroup --json "$out" -- ./shapes cachespike "$3"
    inside ./snugfit-agent run --method cgroup --json "$out" -- ./shapes cachecospike "$3"
"#;

fn check(output: &str, cgroup_method: &str) {
    let profiles = json_lines(output);
    let [
        killed,
        killed_in_proc,
        bystander,
        nested,
        spike,
        joint_spike,
    ] = &profiles[..]
    else {
        panic!("{output}")
    };
    let fields = [
        "method",
        "outcome",
        "exit_code",
        "peak_is_lower_bound",
        "limit_memory_bytes",
    ];
    let summary = |profile: &Value| json!(fields.map(|field| &profile[field]));
    assert_eq!(
        summary(killed),
        json!([cgroup_method, "out_of_memory", 0, true, 100 << 20])
    );
    assert_eq!(summary(nested), summary(killed));
    assert_eq!(
        summary(killed_in_proc),
        json!(["proc", "out_of_memory", 0, true, 100 << 20])
    );
    assert_eq!(
        summary(bystander),
        json!(["proc", "succeeded", 0, false, 100 << 20])
    );
    assert!(
        (90.0..=100.0).contains(&mib(&killed["peak_memory_bytes"])),
        "{killed}"
    );
    // Cache has filled these to their limit, so the kernel's peak counter cannot move.
    for profile in [spike, joint_spike] {
        assert!(
            (231.0..249.0).contains(&mib(&profile["peak_memory_bytes"])),
            "{profile}"
        );
    }
}

#[test]
#[ignore = "system test"]
fn under_a_v1_limit() {
    let group = format!("{}/limits-test-{}", current_v1_cgroup(), std::process::id());
    let arguments = ["-c", SCENARIO, "sh", &group, "memory.limit_in_bytes", "."];
    check(
        &Rig::build()
            .sandbox
            .command("sh")
            .args(arguments)
            .ran()
            .exits(0)
            .stdout,
        "cgroup_v1",
    );
}

#[test]
#[ignore = "system test"]
fn under_a_v2_limit() {
    let rig = Rig::build();
    for kernel in ["6.12", "6.1"] {
        check(
            &rig.in_vm(
                kernel,
                SCENARIO,
                &["/sys/fs/cgroup/job", "memory.max", "/disk"],
            ),
            "cgroup_v2",
        );
    }
}

#[test]
#[ignore = "system test"]
fn a_task_sees_its_v1_limit_and_follows_a_change_to_it() {
    let script = r#"mkdir "$0" || exit
        trap 'rmdir "$0" || exit 1' EXIT
        echo 100M >"$0/memory.limit_in_bytes"
        sh -c 'echo $$ >"$0/cgroup.procs" &&
            exec "$AGENT" run --method cgroup -- sh -c "$1" "$0"' "$0" '
            cat "$0"/snugfit-*/memory.limit_in_bytes
            echo 300M >"$0/memory.limit_in_bytes"; sleep 1; ./shapes steady'"#;
    let group = format!("{}/follow-test-{}", current_v1_cgroup(), std::process::id());
    let ran = Rig::build()
        .sandbox
        .command("sh")
        .args(["-c", script, &group])
        .ran()
        .exits(0);
    assert_eq!(ran.stdout, "104857600\nneed_mib=200\n");
}

#[test]
#[ignore = "system test"]
fn a_shared_v2_cgroup_is_left_as_it_is() {
    let script = r#"export SNUGFIT_HOME=/disk/home; group=/sys/fs/cgroup/shared
        ./snugfit-agent run -- sh -c 'sleep 60 >/dev/null & echo $! >/disk/daemon'
        cat "/proc/$(cat /disk/daemon)/cgroup"
        mkdir $group; echo $$ >$group/cgroup.procs
        ./snugfit-agent run --json /disk/p.json -- cat /proc/self/cgroup
        grep -o '"method":"[a-z]*"' /disk/p.json
        ./snugfit-agent run --method cgroup -- true 2>/dev/null; echo $?
        find /sys/fs/cgroup -mindepth 1 -type d"#;
    let expected = "0::/\n0::/shared\n\"method\":\"proc\"\n125\n/sys/fs/cgroup/shared\n";
    assert_eq!(Rig::build().in_vm("6.12", script, &[]), expected);
}
