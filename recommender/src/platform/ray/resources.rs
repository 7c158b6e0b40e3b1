//! What a node type declares to Ray's scheduler. Nothing in Ray compares it with the machine.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Bytes;

use super::cluster::Entry;
use crate::{
    document::Edit,
    platform::{edit_target::EditTarget, field::Field},
};

/// The default object store: this share of a node's memory, up to this much.
const STORE_SHARE: f64 = 0.3;
const MAX_DEFAULT_STORE: Bytes = Bytes(200_000_000_000);
/// Ray refuses a smaller object store, and a smaller `memory` was meant in another unit too.
const LEAST_PLAUSIBLE: Bytes = Bytes::mib(75);

pub(super) struct Declared {
    pub(super) cpu: Setting<u64>,
    gpu: Setting<u64>,
    pub(super) memory: Setting<Bytes>,
    pub(super) object_store: Setting<Bytes>,
    /// Of `CPU`, `GPU` and `memory`. `None` in a file from before Ray 2.0.
    spots: Option<[EditTarget; 3]>,
    faults: Vec<Finding>,
}

impl Declared {
    pub(super) fn read(entry: &Entry<'_>) -> Self {
        let field = |key| {
            entry
                .resources
                .as_ref()
                .map(|resources| resources.entry(key))
        };
        // Anything but a whole number is left alone, like a placeholder.
        // `resources` beats the options of `ray start`.
        let number = |key, flag| match field(key).and_then(Field::if_set) {
            Some(field) => Setting {
                value: field
                    .whole_number()
                    .map_or(Value::Placeholder, Value::Written),
                line: field.line,
            },
            None => entry.start_flag(flag),
        };
        let entries = entry.resources.iter().flat_map(Field::entries);
        let malformed = entries.filter(|(_, value)| {
            !value.is_placeholder() && (value.is_quoted() || value.whole_number().is_none())
        });
        let faults = malformed.map(|(key, value)| {
            let message = format!("Ray takes only whole numbers in resources, and {key} is none");
            Finding::new(Code::IllegalShape, message)
                .at(value.line)
                .fix("write a whole number with no quotes; memory is in bytes")
        });

        Self {
            cpu: number("CPU", "num-cpus"),
            gpu: number("GPU", "num-gpus"),
            memory: number("memory", "memory").map(Bytes),
            object_store: number("object_store_memory", "object-store-memory").map(Bytes),
            spots: entry.resources.as_ref().map(|resources| {
                ["CPU", "GPU", "memory"].map(|key| resources.entry(key).edit_target())
            }),
            faults: faults.collect(),
        }
    }

    /// How many tasks of one CPU run at once.
    pub(super) fn slots(&self, machine: &Machine) -> u32 {
        self.cpu.get().map_or(machine.vcpus(), |count| {
            count.try_into().unwrap_or(u32::MAX)
        })
    }

    /// Fewer CPUs than the machine has, and so also `CPU: 0`, are taken as meant.
    pub(super) fn follows(&self, machine: &Machine) -> bool {
        self.slots(machine) >= machine.vcpus()
    }

    pub(super) fn store_on(&self, machine: &Machine) -> Bytes {
        self.object_store.get().unwrap_or(
            machine
                .memory_total
                .scaled(STORE_SHARE)
                .min(MAX_DEFAULT_STORE),
        )
    }

    pub(super) fn heaps_on(&self, machine: &Machine) -> Bytes {
        (machine.usable - self.store_on(machine)).floored_to_mib()
    }

    pub(super) fn edits(&self, old: &Machine, new: &Machine, slots: u32) -> Vec<Edit> {
        let Some([cpu, gpu, memory]) = &self.spots else {
            return Vec::new();
        };
        let is_detected = self.cpu.written().is_none() && slots == self.slots(new);
        let growth = self.heaps_on(new).0 as f64 / self.heaps_on(old).0.max(1) as f64;
        let logical = self
            .memory
            .get()
            .filter(|&size| size >= LEAST_PLAUSIBLE && old.name != new.name);
        let logical =
            logical.map(|size| size.scaled(growth).min(self.heaps_on(new)).floored_to_mib());
        let gpus_follow = old.gpu_count > 0 && self.gpu.get() == Some(old.gpu_count.into());
        let edits = [
            (!is_detected).then(|| cpu.number(slots)),
            gpus_follow.then(|| gpu.number(new.gpu_count)),
            logical.map(|size| memory.number(size.0)),
        ];
        edits.into_iter().flatten().collect()
    }

    /// `machine` and `gpus` are what the node really has, where that is known.
    pub(super) fn check(&self, machine: Option<&Machine>, gpus: Option<u32>) -> Vec<Finding> {
        let mut findings = self.faults.clone();
        for (key, size) in [
            ("memory", &self.memory),
            ("the object store", &self.object_store),
        ] {
            if let Some(Bytes(bytes)) = size
                .get()
                .filter(|&size| size < LEAST_PLAUSIBLE && size > Bytes(0))
            {
                let message = format!("{key} is in bytes, and {bytes} looks like another unit");
                findings.push(
                    Finding::new(Code::UnitMistake, message)
                        .at(size.line)
                        .fix("multiply it out"),
                );
            }
        }
        let Some(machine) = machine else {
            return findings;
        };
        let mut mismatch = |line, key: &str, declared: String, real: String| {
            let message = format!(
                "{key} is declared as {declared}, and {} has {real}; Ray believes the file",
                machine.name
            );
            findings.push(
                Finding::new(Code::ResourcesMismatch, message)
                    .at(line)
                    .fix(format!("lower {key}, or name a larger machine")),
            );
        };
        if self.slots(machine) > machine.vcpus() {
            mismatch(
                self.cpu.line,
                "CPU",
                self.slots(machine).to_string(),
                machine.vcpus().to_string(),
            );
        }
        if let Some((declared, real)) = self
            .gpu
            .get()
            .zip(gpus)
            .filter(|&(declared, real)| declared > real.into())
        {
            mismatch(self.gpu.line, "GPU", declared.to_string(), real.to_string());
        }
        if let Some(declared) = self.memory.get().filter(|&size| size > machine.usable) {
            mismatch(
                self.memory.line,
                "memory",
                declared.to_string(),
                format!("{} before Ray kills workers", machine.usable),
            );
        }
        if let Some(store) = self
            .object_store
            .get()
            .filter(|&size| size > machine.usable)
        {
            let message = format!(
                "an object store of {store} does not fit {}, which has {} usable",
                machine.name, machine.usable
            );
            let refusal = Finding::refusal(Code::NeverScheduled, store > machine.memory(), message);
            findings.push(
                refusal
                    .at(self.object_store.line)
                    .fix("make the store smaller, or the machine larger"),
            );
        }
        findings
    }
}
