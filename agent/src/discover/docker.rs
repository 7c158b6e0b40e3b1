//! What Docker writes to disk about a container. Its socket is never used.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::task::Variables;

#[derive(Clone)]
pub(crate) struct Docker {
    config: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Record {
    config: Config,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    env: Option<Vec<String>>,
    labels: Option<Ecs>,
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct Ecs {
    #[serde(rename = "com.amazonaws.ecs.task-definition-family")]
    pub(super) family: Option<String>,
    #[serde(rename = "com.amazonaws.ecs.container-name")]
    pub(super) container: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct State {
    running: bool,
    exit_code: i32,
    started_at: String,
    finished_at: String,
}

impl Docker {
    pub(super) fn of(root: &Path, id: &str) -> Self {
        Self {
            config: root.join("containers").join(id).join("config.v2.json"),
        }
    }

    fn read(&self) -> Option<Record> {
        serde_json::from_slice(&fs::read(&self.config).ok()?).ok()
    }

    /// `None` if the container is not Docker's.
    pub(super) fn marks(&self) -> Option<(Variables, Ecs)> {
        let Config { env, labels } = self.read()?.config;
        Some((
            Variables::parse(env.iter().flatten().map(String::as_str)),
            labels.unwrap_or_default(),
        ))
    }

    /// `None` until Docker has noted the end, and once it has removed the container.
    pub(crate) fn exit_code(&self) -> Option<i32> {
        let State {
            running,
            exit_code,
            started_at,
            finished_at,
        } = self.read()?.state;
        (!running && finished_at > started_at).then_some(exit_code)
    }
}
