//! This module keeps a VM's list of accelerators in step with its machine.

use snugfit_engine::catalog::Machine;

use crate::{
    document::Edit,
    platform::{edit_target::EditTarget, field::Field},
};

/// The places of the model and the count in the first item of a list of accelerators.
#[derive(Clone)]
pub(crate) struct GpuTargets {
    model: EditTarget,
    count: EditTarget,
}

impl GpuTargets {
    pub(in crate::platform) fn new(
        accelerators: &Field<'_>,
        model_key: &str,
        count_key: &str,
    ) -> Self {
        let first = accelerators.first();
        Self {
            model: first.peek(model_key).edit_target(),
            count: first.peek(count_key).edit_target(),
        }
    }

    /// Returns the edits for a move from `old` to `new`. A type's own GPUs need not be listed.
    pub(crate) fn edits(&self, old: &Machine, new: &Machine) -> Vec<Edit> {
        let (Some(before), Some(after)) = (old.gpus(), new.gpus()) else {
            return Vec::new();
        };
        if before.model == after.model {
            Vec::new()
        } else if self.model.is_set {
            // Only the model's name is replaced, because it may be the end of a URL.
            vec![Edit::replace_words(
                &self.model.path,
                &before.model,
                after.model,
            )]
        } else if new.attached_gpus.is_some() {
            vec![
                self.model.text(&after.model),
                self.count.number(after.count),
            ]
        } else {
            Vec::new()
        }
    }
}
