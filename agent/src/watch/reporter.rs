//! Turns watched tasks into reports, and holds the reports until they are uploaded.

use std::{mem, sync::Arc};

use snugfit_proto::{Machine, Profile};

use super::{cloud::InstanceMetadata, task::WatchedTask};
use crate::{measure::timestamp_now, upload::Report};

pub(super) struct Reporter {
    machine: Machine,
    metadata: Arc<InstanceMetadata>,
    reports: Vec<Report>,
}

impl Reporter {
    pub(super) fn new(machine: Machine, metadata: Arc<InstanceMetadata>) -> Self {
        Self {
            machine,
            metadata,
            reports: Vec::new(),
        }
    }

    /// Makes a final report if the task has ended, and a checkpoint otherwise.
    pub(super) fn report(&mut self, task: &mut WatchedTask) {
        if let Some(profile) = self.next_profile(task) {
            self.add(profile, task.has_ended());
        }
    }

    /// Returns the next revision of the task's profile, or `None` if the task is left to `run`.
    pub(super) fn next_profile(&mut self, task: &mut WatchedTask) -> Option<Profile> {
        self.machine.machine_type = self.metadata.machine_type();
        task.next_profile(&self.machine, self.metadata.is_preempted())
    }

    pub(super) fn add(&mut self, profile: Profile, is_final: bool) {
        self.reports.push(if is_final {
            Report::Final(profile.as_read_at(timestamp_now()))
        } else {
            Report::Checkpoint(profile)
        });
    }

    pub(super) fn take_reports(&mut self) -> Vec<Report> {
        mem::take(&mut self.reports)
    }
}
