//! Reads the files that Docker keeps about each container. The agent never uses Docker's socket.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::platform::{ContainerLabels, ContainerResources, Invocation};

const CONFIG_FILE: &str = "config.v2.json";
const HOST_CONFIG_FILE: &str = "hostconfig.json";

/// The folder in which Docker keeps its files about one container.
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
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    working_dir: PathBuf,
}

impl DockerConfig {
    pub(super) fn invocation(&self) -> Invocation {
        let words = self.entrypoint.iter().chain(&self.cmd).flatten();
        Invocation::new(words.map(String::as_str), self.working_dir.clone())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct State {
    running: bool,
    #[serde(rename = "OOMKilled")]
    pub(super) oom_killed: bool,
    exit_code: i32,
    started_at: String,
    finished_at: String,
}

impl State {
    /// Returns the container's exit code, or `None` until Docker has recorded the end.
    pub(super) fn exit_code(&self) -> Option<i32> {
        let has_finished = !self.running && self.finished_at > self.started_at;
        has_finished.then_some(self.exit_code)
    }
}

impl DockerRecord {
    pub(super) fn new(docker_root: &Path, container_id: &str) -> Self {
        Self(docker_root.join("containers").join(container_id))
    }

    fn read<T: DeserializeOwned>(&self, file: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.0.join(file)).ok()?).ok()
    }

    /// Returns the container's settings, or `None` if the container is not Docker's.
    pub(super) fn config(&self) -> Option<DockerConfig> {
        Some(self.read::<Contents>(CONFIG_FILE)?.config)
    }

    pub(super) fn resources(&self) -> ContainerResources {
        self.read(HOST_CONFIG_FILE).unwrap_or_default()
    }

    /// Returns the container's state, or `None` once Docker has removed the container.
    pub(super) fn state(&self) -> Option<State> {
        Some(self.read::<Contents>(CONFIG_FILE)?.state)
    }
}
