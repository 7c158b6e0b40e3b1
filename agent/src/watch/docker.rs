//! Reads the file that Docker keeps about each container. The agent never uses Docker's socket.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::platform::ContainerLabels;

/// The location of one container's `config.v2.json`.
pub(super) struct DockerRecord(PathBuf);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Contents {
    config: DockerConfig,
    state: State,
}

/// The settings with which a container was created.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct DockerConfig {
    /// The container's environment, as entries of the form `NAME=VALUE`.
    pub(super) env: Option<Vec<String>>,
    pub(super) labels: Option<ContainerLabels>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct State {
    running: bool,
    exit_code: i32,
    started_at: String,
    finished_at: String,
}

impl DockerRecord {
    pub(super) fn new(docker_root: &Path, container_id: &str) -> Self {
        Self(
            docker_root
                .join("containers")
                .join(container_id)
                .join("config.v2.json"),
        )
    }

    fn read(&self) -> Option<Contents> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    /// Returns the container's settings, or `None` if the container is not Docker's.
    pub(super) fn config(&self) -> Option<DockerConfig> {
        Some(self.read()?.config)
    }

    /// Returns the container's exit code. The result is `None` until Docker has recorded the end,
    /// and again after Docker has removed the container.
    pub(super) fn exit_code(&self) -> Option<i32> {
        let state = self.read()?.state;
        let has_finished = !state.running && state.finished_at > state.started_at;
        has_finished.then_some(state.exit_code)
    }
}
