//! These helpers run containers on the real Docker engine, for an agent to watch.

use std::{
    process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use serde_json::Value;

use super::{Ran, Sandbox, shapes::Rig};

/// A Docker image that holds the agent, the `shapes` program and a few tools. Dropping it removes
/// the image and its containers.
pub(crate) struct Image {
    pub(crate) rig: Rig,
    pub(crate) name: String,
}

impl Image {
    pub(crate) fn build() -> Self {
        static BUILT: AtomicU32 = AtomicU32::new(0);
        let rig = Rig::build();
        let name = format!(
            "snugfit-test-{}-{}",
            process::id(),
            BUILT.fetch_add(1, Relaxed)
        );
        let script = format!(
            r"mkdir -p root/usr/local/bin && cp shapes /bin/sh /bin/sleep /bin/dd /bin/rm /usr/bin/fallocate root &&
            ldd root/* snugfit-agent | grep -o '[[:space:]]/[^ ]*' | sort -u |
                xargs cp -L --parents -t root &&
            cp snugfit-agent root/usr/local/bin && tar -C root -cf image.tar . &&
            docker import image.tar {name}"
        );
        rig.sandbox.shell(&script).exits(0);
        Self { rig, name }
    }

    /// Runs a container that has no network, and in which `/disk` is on a real disk.
    pub(crate) fn run(&self, options: &str, command: &str) -> Ran {
        let name = &self.name;
        let sandbox = &self.rig.sandbox;
        sandbox.shell(&format!(
            "docker run --rm --label {name} --network none --shm-size 256m \
             -v \"$PWD:/disk\" {options} {name} {command}"
        ))
    }

    /// Runs each shape in its own container, and returns the profiles that the agent in `watcher`
    /// records.
    pub(crate) fn watch_shapes(
        &self,
        watcher: &Sandbox,
        shapes: &[&str],
        options: &str,
    ) -> Vec<Value> {
        let watch = |(index, shape): (usize, &&str)| {
            let workload = format!("{shape}-{index}-{}", options.len());
            self.run(
                &format!("-e SNUGFIT_WORKLOAD={workload} {options}"),
                &format!("/shapes {shape} /disk"),
            )
            .exits(0);
            watcher.finished(&workload, "")
        };
        shapes.iter().enumerate().map(watch).collect()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let name = &self.name;
        self.rig.sandbox.shell(&format!(
            "docker ps -aq --filter label={name} | xargs -r docker rm -f; docker rmi {name}"
        ));
    }
}
