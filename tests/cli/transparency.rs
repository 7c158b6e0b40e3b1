//! These tests check that a command under `snugfit-agent run` behaves as it does alone.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    os::unix::process::{CommandExt as _, ExitStatusExt},
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use crate::support::{AGENT, CommandExt, Running, Sandbox, eventually};

/// This script appends the name of each signal to the file `heard`, and exits on SIGWINCH. It idles
/// in `wait`, which a trap interrupts at once in any shell.
const LISTENER: &str = r#"for name in INT TERM USR1 40; do trap "echo $name >>heard" $name; done
    trap 'exit 7' WINCH; : >heard; echo $$ >pid; while :; do sleep 0.05 & wait; done 2>/dev/null"#;

fn state(pid: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .ok()?
        .rsplit_once(") ")?
        .1
        .chars()
        .next()
}

fn wait_for_pid(sandbox: &Sandbox) -> Pid {
    let read = || {
        fs::read_to_string(sandbox.path("pid"))
            .ok()?
            .strip_suffix('\n')?
            .parse()
            .ok()
    };
    eventually("the command starts", || read().is_some());
    Pid::from_raw(read().unwrap())
}

/// Starts `LISTENER` under the agent, and returns the agent and the script's process id. The agent
/// leads a process group, as it does under a shell or a scheduler.
fn listener(sandbox: &Sandbox) -> (Running, Pid) {
    let agent = Running::start(sandbox.agent("run -- sh -c").arg(LISTENER).process_group(0));
    let command = wait_for_pid(sandbox);
    let children = format!("/proc/{0}/task/{0}/children", agent.pid());
    eventually("the agent starts its second child", || {
        fs::read_to_string(&children)
            .unwrap()
            .split_whitespace()
            .count()
            == 2
    });
    (agent, command)
}

fn assert_signals_received(sandbox: &Sandbox, lines: &str) {
    eventually(lines, || sandbox.read("heard").len() >= lines.len());
    assert_eq!(sandbox.read("heard"), lines);
}

#[test]
fn streams_and_the_exit_status_pass_through() {
    let ran = Sandbox::new()
        .shell(r#"printf 'in\0' | "$AGENT" run -- sh -c 'cat; echo err >&2; exit 42'"#);
    assert_eq!(
        (&*ran.stdout, &*ran.stderr, ran.status.code()),
        ("in\0", "err\n", Some(42))
    );
}

#[test]
fn the_command_inherits_what_it_would_have_inherited() {
    let sandbox = Sandbox::new();
    let probes = [
        "grep -E '^Sig(Blk|Ign)' /proc/self/status",
        "ls /proc/self/fd",
        "cat /proc/self/limits /proc/self/oom_score_adj",
        "env",
    ];
    for set_up in [
        "",
        "trap '' PIPE HUP;",
        "exec 7</dev/null <&-;",
        "ulimit -n 100;",
    ] {
        for probe in probes {
            let output = |agent| {
                sandbox
                    .shell(&format!("{set_up} exec env {agent} {probe}"))
                    .exits(0)
                    .stdout
            };
            assert_eq!(output("\"$AGENT\" run --"), output(""), "{set_up} {probe}");
        }
    }
}

#[test]
fn a_failure_to_start_exits_as_env_does() {
    let sandbox = Sandbox::new();
    sandbox.write("not-executable", "");
    sandbox
        .agent("run -- ./missing")
        .ran()
        .exits(127)
        .says("./missing");
    sandbox
        .agent("run -- ./not-executable")
        .ran()
        .exits(126)
        .says("Permission denied");
    sandbox
        .agent("run --method magic -- true")
        .ran()
        .exits(125)
        .says("magic");
    assert_eq!(sandbox.spooled(), 0);
}

#[test]
fn death_by_a_signal_is_passed_on_as_such() {
    let sandbox = Sandbox::new();
    for signal in [2, 9, 11, 13, 15, 40] {
        let script = format!("ulimit -c 0; kill -{signal} $$");
        let ran = sandbox
            .agent("run --json profile.json -- sh -c")
            .arg(script)
            .ran();
        assert_eq!(ran.status.signal(), Some(signal));
        assert_eq!(sandbox.json("profile.json")["exit_code"], 128 + signal);
    }
}

#[test]
fn a_signal_to_the_agent_reaches_the_command() {
    let sandbox = Sandbox::new();
    let (mut agent, _) = listener(&sandbox);
    agent.signal(Signal::SIGTERM);
    assert_signals_received(&sandbox, "TERM\n");
    sandbox.shell(&format!("kill -40 {}", agent.pid())).exits(0);
    assert_signals_received(&sandbox, "TERM\n40\n");
    agent.signal(Signal::SIGWINCH);
    assert_eq!(agent.wait().code(), Some(7));
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    let sandbox = Sandbox::new();
    let (mut agent, _) = listener(&sandbox);
    killpg(agent.pid(), Signal::SIGUSR1).unwrap();
    assert_signals_received(&sandbox, "USR1\n");
    // Signals are relayed in order, so a second USR1 would come before this one.
    agent.signal(Signal::SIGTERM);
    assert_signals_received(&sandbox, "USR1\nTERM\n");
    agent.signal(Signal::SIGUSR1);
    assert_signals_received(&sandbox, "USR1\nTERM\nUSR1\n");
    agent.signal(Signal::SIGWINCH);
    assert_eq!(agent.wait().code(), Some(7));
}

#[test]
fn the_agent_stops_and_goes_on_with_the_command() {
    let sandbox = Sandbox::new();
    let (mut agent, command) = listener(&sandbox);
    agent.signal(Signal::SIGTSTP);
    eventually("both stop", || {
        state(agent.pid()) == Some('T') && state(command) == Some('T')
    });
    agent.signal(Signal::SIGCONT);
    eventually("the command goes on", || state(command) == Some('S'));

    kill(command, Signal::SIGSTOP).unwrap();
    eventually("the command stops alone", || state(command) == Some('T'));
    kill(command, Signal::SIGCONT).unwrap();
    kill(command, Signal::SIGWINCH).unwrap();
    assert_eq!(agent.wait().code(), Some(7));
}

#[test]
fn killing_the_agent_kills_the_command() {
    let sandbox = Sandbox::new();
    let (agent, command) = listener(&sandbox);
    agent.signal(Signal::SIGKILL);
    eventually("the command dies", || {
        matches!(state(command), None | Some('Z'))
    });
    // The next run also removes any cgroup that the killed agent has left.
    drop(agent);
    sandbox.agent("run -- true").ran().exits(0);
}

#[test]
fn the_command_has_the_terminal_and_one_ctrl_c() {
    let sandbox = Sandbox::new();

    let (mut terminal, pts) = pty_process::blocking::open().unwrap();
    let script = format!(
        "test -t 0 && test -t 1 && read -r line </dev/tty && echo $line >typed; {LISTENER}"
    );
    let command =
        pty_process::blocking::Command::new(AGENT).args(["run", "--", "sh", "-c", &script]);
    let command = command
        .current_dir(sandbox.path(""))
        .env("SNUGFIT_HOME", "home")
        .env_remove("SNUGFIT_COLLECTOR");
    let mut agent = Running(command.spawn(pts).unwrap());

    terminal.write_all(b"hello\n").unwrap();
    wait_for_pid(&sandbox);
    assert_eq!(sandbox.read("typed"), "hello\n");
    terminal.write_all(b"\x03").unwrap();
    assert_signals_received(&sandbox, "INT\n");
    agent.signal(Signal::SIGTERM);
    assert_signals_received(&sandbox, "INT\nTERM\n");
    terminal.resize(pty_process::Size::new(30, 100)).unwrap();
    assert_eq!(agent.wait().code(), Some(7));
}

#[test]
fn a_pipe_closes_when_the_command_closes_it() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.agent("run -- sh -c");
    command
        .arg("echo done; exec >&-; read -r _")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut agent = Running::start(&mut command);
    let mut output = String::new();
    agent
        .0
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut output)
        .unwrap();
    assert_eq!((&*output, agent.0.try_wait().unwrap()), ("done\n", None));
    agent.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(agent.wait().success());
}

#[test]
fn a_daemon_is_left_running_where_it_would_have_been() {
    let sandbox = Sandbox::new();
    sandbox
        .agent("run -- sh -c")
        .arg("sleep 600 >/dev/null 2>&1 & echo $! >pid")
        .ran()
        .exits(0);
    let daemon = wait_for_pid(&sandbox);
    let cgroups = fs::read_to_string(format!("/proc/{daemon}/cgroup")).unwrap();
    let was_alive = state(daemon).is_some_and(|state| state != 'Z');
    kill(daemon, Signal::SIGKILL).unwrap();
    assert!(was_alive);
    assert_eq!(cgroups, fs::read_to_string("/proc/self/cgroup").unwrap());
}

#[test]
fn a_signal_from_the_command_goes_to_its_would_be_parent() {
    let script = r#"trap 'echo parent heard' USR1
        "$AGENT" run -- sh -c 'kill -USR1 $PPID; sleep 1'; echo $?"#;
    assert_eq!(Sandbox::new().shell(script).stdout, "parent heard\n0\n");
}

#[test]
fn a_signal_after_the_command_has_ended_does_not_change_the_status() {
    let sandbox = Sandbox::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let words = format!("run --collector {} -- true", silent.local_addr().unwrap());
    let mut agent = Running::start(sandbox.agent(&words).stderr(Stdio::null()));
    let _reporting = silent.accept().unwrap();
    agent.signal(Signal::SIGTERM);
    assert!(agent.wait().success());
}

#[test]
fn the_json_copy_harms_neither_the_output_nor_the_start() {
    let sandbox = Sandbox::new();
    sandbox
        .shell(r#"echo earlier >log; "$AGENT" run --json /dev/stdout -- echo result >>log"#)
        .exits(0);
    assert!(
        sandbox
            .read("log")
            .starts_with("earlier\nresult\n{\"schema\":1")
    );
    let unread = sandbox.shell(r#"mkfifo unread; "$AGENT" run --json unread -- echo ran"#);
    assert_eq!(unread.exits(0).says("gave up waiting").stdout, "ran\n");
}
