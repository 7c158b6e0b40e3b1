//! GCP Batch's script runnables, which run on the host and have no cgroup of their own.

use std::path::Path;

use snugfit_proto::Workload;

use super::Process;
use crate::{
    Task,
    task::{Fallback, Variables},
};

pub(crate) struct Script {
    pub(crate) task: Task,
    pub(crate) main: Process,
}

impl Script {
    /// The topmost process that has Batch's variables, outside any container.
    pub(crate) fn recognise(
        main: &Process,
        variables: &Variables,
        scope: Option<&str>,
    ) -> Option<Self> {
        let marks = |process: &Process| {
            process
                .variables()
                .filter(|variables| variables.are_gcp_batchs())
        };
        if !variables.are_gcp_batchs()
            || Process::of(main.parent).as_ref().and_then(marks).is_some()
            || main.has_runtime_for_parent()
        {
            return None;
        }
        let (workload, platform) = (
            Workload::guessed(scope, &main.name, Path::new("/")),
            "gcp-batch",
        );
        let fallback = Fallback {
            workload,
            part: "",
            id: main.profile_id(platform, ""),
            platform,
        };
        Some(Self {
            task: Task::identify(variables, scope, fallback),
            main: main.clone(),
        })
    }

    /// Its parent has ended, so it is part of some runnable rather than the start of one.
    pub(crate) fn is_orphan(&self) -> bool {
        self.main.parent.as_raw() == 1
    }
}
