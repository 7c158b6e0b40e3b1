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

    pub(super) fn is_preempted(&self) -> bool {
        self.metadata.is_preempted()
    }

    /// Makes a final report if the task has ended, and a checkpoint otherwise.
    pub(super) fn report(&mut self, task: &mut WatchedTask) {
        self.report_amended(task, |_| ());
    }

    /// Does the same as [`Self::report`], but first lets `amend` change the profile.
    pub(super) fn report_amended(
        &mut self,
        task: &mut WatchedTask,
        amend: impl FnOnce(&mut Profile),
    ) {
        self.machine.machine_type = self.metadata.machine_type();
        let Some(mut profile) = task.next_profile(&self.machine, self.is_preempted()) else {
            return;
        };
        amend(&mut profile);
        self.reports.push(if task.has_ended() {
            Report::Final(profile.as_read_at(timestamp_now()))
        } else {
            Report::Checkpoint(profile)
        });
    }

    pub(super) fn take_reports(&mut self) -> Vec<Report> {
        mem::take(&mut self.reports)
    }
}
