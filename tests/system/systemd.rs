//! These tests install the built .deb in a container whose first process is Debian's systemd.

use crate::{
    deploy::packaged,
    support::{Ran, Sandbox, eventually, in_repository, json_lines, mib},
};

/// RHEL 8's list `@system-service` lacks these calls, which newer lists have.
const NEWER_CALLS: &str = "rseq clone3 pidfd_open pidfd_send_signal pidfd_getfd faccessat2 \
                           close_range openat2 epoll_pwait2 futex_waitv";
const UNITS: &str = "snugfit-collector snugfit-agent";
const CONFIGURE: &str = r#"dpkg -i snugfit_*.deb
    install -m 644 ca.pem server.pem server.key /etc/snugfit
    printf 'write w-secret\nread r-secret\n' >/etc/snugfit/tokens
    echo SNUGFIT_OPTIONS=--tokens /etc/snugfit/tokens --tls-cert /etc/snugfit/server.pem \
        --tls-key /etc/snugfit/server.key >>/etc/snugfit/collector.env
    printf '%s\n' SNUGFIT_COLLECTOR=https://127.0.0.1:7733 SNUGFIT_TOKEN=w-secret \
        SNUGFIT_TLS_CA=/etc/snugfit/ca.pem 'SNUGFIT_OPTIONS=--dmi none' >>/etc/snugfit/agent.env"#;

/// A container that has booted, with the sandbox as its working folder.
struct Machine {
    sandbox: Sandbox,
    name: String,
}

impl Machine {
    fn boot() -> Self {
        let machine = Self {
            sandbox: packaged().with_certificates(),
            name: format!("snugfit-test-systemd-{}", std::process::id()),
        };
        let tool = in_repository("tests/tools/boot-systemd");
        machine
            .sandbox
            .shell(&format!("'{}' {}", tool.display(), machine.name))
            .exits(0);
        eventually("systemd has booted", || {
            machine
                .shell("systemctl is-active multi-user.target")
                .status
                .success()
        });
        machine
    }

    fn shell(&self, script: &str) -> Ran {
        self.sandbox.write("script", script);
        self.sandbox
            .shell(&format!("docker exec {} sh -e script", self.name))
    }

    fn property(&self, unit: &str, name: &str) -> String {
        let shown = self.shell(&format!("systemctl show --value -p {name} {unit}"));
        shown.exits(0).stdout.trim().into()
    }

    /// Adds a line to the service section of both units, and starts them again.
    fn restart_with(&self, line: &str) {
        self.shell(&format!(
            "for unit in {UNITS}; do
                mkdir -p /etc/systemd/system/$unit.service.d
                printf '[Service]\\n{line}\\n' >>/etc/systemd/system/$unit.service.d/test.conf
            done
            systemctl daemon-reload; systemctl restart {UNITS} || true"
        ))
        .exits(0);
    }

    /// Runs another user's task, and checks that its profile reaches the collector.
    #[track_caller]
    fn assert_records(&self, job: &str) {
        self.shell(&format!(
            "BATCH_JOB_ID={job} BATCH_TASK_INDEX=0 setpriv --reuid 65534 \
             sh -c 'dd if=/dev/zero bs=60M count=1 | (sleep 3; cat >/dev/null)'; true"
        ));
        let export = format!(
            "SNUGFIT_TOKEN=r-secret recommend export --workload {job} \
             --collector https://127.0.0.1:7733 --tls-ca ca.pem"
        );
        eventually("the collector has the task's last report", || {
            let runs = json_lines(&self.shell(&export).stdout);
            runs.iter()
                .any(|run| run["outcome"] != "running" && mib(&run["peak_memory_bytes"]) >= 60.0)
        });
        for unit in UNITS.split(' ') {
            assert_eq!(self.property(unit, "NRestarts"), "0", "{unit}");
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.sandbox
            .shell(&format!("docker rm -f {0}; docker rmi {0}", self.name));
    }
}

#[test]
#[ignore = "system test"]
fn both_units_run_under_systemd_and_an_older_list_of_calls_and_stop_on_a_wrong_setting() {
    let machine = Machine::boot();
    machine.shell(CONFIGURE).exits(0);
    machine
        .shell(&format!("systemctl enable --now {UNITS}"))
        .exits(0);
    machine.assert_records("first");
    let report = machine.shell("snugfit-agent doctor").exits(0).stdout;
    assert!(
        report.contains("https://127.0.0.1:7733 takes reports"),
        "{report}"
    );

    // The paths are those that the manual gives.
    machine
        .shell(
            "SNUGFIT_TOKEN=r-secret recommend jsv --refresh --collector https://127.0.0.1:7733 \
                 --tls-ca ca.pem --snapshot /var/lib/snugfit-jsv/snapshot.jsonl
             setpriv --reuid 1000 --clear-groups --regid 1000 cat /var/lib/snugfit-jsv/snapshot.jsonl
             systemctl stop snugfit-collector
             snugfit-collector compact --store /var/lib/snugfit",
        )
        .exits(0);

    machine.restart_with(&format!("SystemCallFilter=~{NEWER_CALLS}"));
    machine.assert_records("older");

    machine
        .shell(&format!(
            "mv /etc/snugfit/ca.pem /etc/snugfit/tokens .; systemctl restart {UNITS} || true"
        ))
        .exits(0);
    for (unit, reason) in [("snugfit-agent", "ca.pem"), ("snugfit-collector", "tokens")] {
        eventually("the unit has stopped", || {
            machine.property(unit, "ActiveState") == "failed"
        });
        assert_eq!(machine.property(unit, "NRestarts"), "0");
        let journal = machine
            .shell(&format!("journalctl --no-pager -u {unit}"))
            .stdout;
        assert!(
            journal.contains(&format!("/etc/snugfit/{reason}")),
            "{journal}"
        );
    }

    // Without the units' setting the same list is fatal, which shows that the list is enforced.
    machine.restart_with("SystemCallErrorNumber=\\nRestart=no");
    eventually("the agent has died of SIGSYS", || {
        machine.property("snugfit-agent", "ExecMainStatus") == "31"
    });
}
