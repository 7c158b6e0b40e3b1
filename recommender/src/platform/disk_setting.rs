//! This module reads and edits the size of a disk in a YAML or JSON file.

use snugfit_engine::{
    request::Disk,
    resource::{Setting, Value},
};
use snugfit_proto::Bytes;

use super::{FileId, Rewrite, edit_target::EditTarget, field::Field};

pub(super) const MIB: Bytes = Bytes::mib(1);
pub(super) const GIB: Bytes = Bytes::mib(1024);

/// A job's disk, with the place in the file that sizes it.
#[derive(Clone)]
pub(super) struct DiskSetting {
    pub(super) disk: Disk,
    target: EditTarget,
    unit: Bytes,
}

impl DiskSetting {
    /// Reads a size that counts in `unit`, and has `describe` say what kind of disk it sizes. Returns
    /// `None` if something other than keys lies on the way to it.
    pub(super) fn read(
        parent: &Field<'_>,
        keys: &str,
        unit: Bytes,
        describe: impl FnOnce(Setting<Bytes>) -> Disk,
    ) -> Option<Self> {
        let field = parent.at(keys).ok()?;
        let value = match field.whole_number() {
            Some(count) => Value::Written(Bytes(count.saturating_mul(unit.0))),
            None if field.is_set() => Value::Placeholder,
            None => Value::Unset,
        };
        Some(Self {
            disk: describe(Setting {
                value,
                line: field.line,
            }),
            target: field.edit_target(),
            unit,
        })
    }

    pub(super) fn rewrite(&self, file: FileId, size: Bytes) -> Rewrite {
        let edit = self.target.number(size.0.div_ceil(self.unit.0));
        Rewrite::in_file(file, [edit]).blocked_by_placeholder(self.disk.size.placeholder_line())
    }
}
