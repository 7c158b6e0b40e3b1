//! A shape is one of the workloads in `tests/tools/shapes.c`, whose true memory need is known.

use std::fs;

use serde_json::Value;

use super::{AGENT, CommandExt, Sandbox, in_repository, json_lines, mib};

pub(crate) struct Shape {
    pub(crate) name: String,
    pub(crate) need_mib: f64,
}

impl Shape {
    /// Returns whether a measurement is within 3% plus 2 MiB of the true need.
    pub(crate) fn is_matched_by(&self, measured_mib: f64) -> bool {
        (measured_mib - self.need_mib).abs() <= self.need_mib * 0.03 + 2.0
    }
}

/// A sandbox that holds `shapes` and `snugfit-agent`, and is open to every user.
pub(crate) struct Rig {
    pub(crate) sandbox: Sandbox,
    pub(crate) shapes: Vec<Shape>,
}

impl Rig {
    /// This script measures every shape and prints one profile on each line. `$1` is the method,
    /// and `$2` is a folder on a real disk.
    const MEASURE_ALL: &str = r#"for shape in $(./shapes list | cut -d' ' -f1); do
        SNUGFIT_HOME=$2/home ./snugfit-agent run --method "$1" --json "$2/profile.json" \
            -- ./shapes "$shape" "$2" >/dev/null && cat "$2/profile.json" || exit
    done"#;

    pub(crate) fn build() -> Self {
        let sandbox = Sandbox::in_folder("/var/tmp");
        let source = in_repository("tests/tools/shapes.c");
        sandbox
            .command("cc")
            .args(["-O2", "-o", "shapes"])
            .arg(source)
            .ran()
            .exits(0);
        fs::copy(AGENT, sandbox.path("snugfit-agent")).unwrap();
        sandbox.shell("chmod 777 .").exits(0);
        let list = sandbox.shell("./shapes list").exits(0).stdout;
        let shape = |(name, need): (&str, &str)| Shape {
            name: name.into(),
            need_mib: need.parse().unwrap(),
        };
        Self {
            shapes: list
                .lines()
                .filter_map(|line| line.split_once(' '))
                .map(shape)
                .collect(),
            sandbox,
        }
    }

    pub(crate) fn with_cgroup(&self) -> Vec<Value> {
        let mut shell = self.sandbox.command("sh");
        json_lines(
            &shell
                .args(["-c", Self::MEASURE_ALL, "sh", "cgroup", "."])
                .ran()
                .exits(0)
                .stdout,
        )
    }

    /// Measures every shape as the user `nobody`, and lets the agent choose the method.
    pub(crate) fn without_privileges(&self) -> Vec<Value> {
        let mut shell = self.sandbox.command("setpriv");
        shell.args([
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
            "sh",
            "-c",
        ]);
        shell
            .arg(format!("mkdir nobody; {}", Self::MEASURE_ALL))
            .args(["sh", "auto", "nobody"]);
        json_lines(&shell.ran().exits(0).stdout)
    }

    pub(crate) fn with_cgroup_v2(&self, kernel: &str) -> Vec<Value> {
        json_lines(&self.in_vm(kernel, Self::MEASURE_ALL, &["cgroup", "/disk"]))
    }

    /// Runs a script in an emulated machine that has cgroup v2, and gives its output.
    pub(crate) fn in_vm(&self, kernel: &str, script: &str, arguments: &[&str]) -> String {
        let mut vm = self
            .sandbox
            .command(in_repository("tests/tools/in-cgroup2-vm"));
        vm.env("VM_KERNEL", kernel)
            .env("VM_TIMEOUT", "600")
            .args([".", "sh", "-c", script, "sh"]);
        vm.args(arguments).ran().exits(0).stdout
    }

    /// Returns the name and the measured MiB of each shape that was not measured accurately.
    pub(crate) fn misses(&self, profiles: &[Value]) -> Vec<(&str, f64)> {
        assert_eq!((self.shapes.len(), profiles.len()), (19, 19));
        let measured = self
            .shapes
            .iter()
            .zip(profiles)
            .map(|(shape, p)| (shape, mib(&p["peak_memory_bytes"])));
        measured
            .filter(|(shape, peak)| !shape.is_matched_by(*peak))
            .map(|(s, peak)| (&*s.name, peak))
            .collect()
    }
}
