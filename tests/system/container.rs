//! The agent as a container's entry point, under Docker's limits.

use serde_json::{Value, json};

use crate::support::{Sandbox, mib, shapes::Rig};

/// Holds the agent, the shapes and a shell. Removed on drop.
struct Image {
    sandbox: Sandbox,
    name: String,
}

impl Image {
    fn build() -> Self {
        let (sandbox, name) =
            (Rig::build().sandbox, format!("snugfit-test-{}", std::process::id()));
        let script = format!(
            r"mkdir root && cp snugfit-agent shapes /bin/sh root &&
            ldd root/* | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L --parents -t root &&
            tar -C root -c . | docker import - {name}"
        );
        sandbox.shell(&script).exits(0);
        Self { sandbox, name }
    }

    fn measure(&self, options: &str, script: &str, exit_code: i32) -> Value {
        let command = format!(
            "docker run --rm --network none -e SNUGFIT_HOME=/home {options} {} \
             /snugfit-agent run --json /dev/stderr -- /sh -c '{script}' 2>profile.json",
            self.name
        );
        self.sandbox.shell(&command).exits(exit_code);
        let stderr = self.sandbox.read("profile.json");
        serde_json::from_str(stderr.lines().last().unwrap()).unwrap()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.sandbox.shell(&format!("docker rmi {}", self.name));
    }
}

#[test]
#[ignore = "system test"]
fn the_containers_own_cgroup_gives_the_need_the_kill_and_the_quota() {
    let image = Image::build();
    let roomy = image.measure("--memory 400m --shm-size 256m", "/shapes shmfile", 0);
    assert!((194.0..208.0).contains(&mib(&roomy["peak_memory_bytes"])), "{roomy}");

    let killed = image.measure("--memory 100m --memory-swap 100m", "exec /shapes steady", 137);
    assert_eq!(
        json!([killed["outcome"], killed["limit_memory_bytes"]]),
        json!(["out_of_memory", 100 << 20])
    );

    let throttled = image.measure("--cpus 0.5", "ulimit -t 1; while :; do :; done", 137);
    assert_eq!(json!([throttled["outcome"], throttled["limit_cpus"]]), json!(["failed", 0.5]));
    assert!(throttled["cpu_throttled_s"].as_f64().unwrap() > 0.0, "{throttled}");
}
