//! This module reads, checks and edits the resources that a node type declares to Ray's scheduler.
//! Ray believes these numbers, and never compares them with the machine.

use std::fmt::Display;

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Bytes;

use super::entry::NodeEntry;
use crate::{
    document::Edit,
    platform::{edit_target::EditTarget, field::Field},
    prices::Cloud,
};

/// By default, the object store takes this share of a node's memory.
const DEFAULT_STORE_SHARE: f64 = 0.3;
/// The default object store is never larger than this.
const MAX_DEFAULT_STORE: Bytes = Bytes(200_000_000_000);
/// A smaller size was probably meant in another unit than bytes. Ray refuses a smaller object
/// store.
const MIN_PLAUSIBLE_SIZE: Bytes = Bytes::mib(75);

/// The amounts that Ray's scheduler takes a node to have.
pub(super) struct DeclaredResources {
    pub(super) cpus: Setting<u64>,
    gpus: Setting<u64>,
    /// The key in `resources` that names the model of the GPUs, with its line.
    gpu_label: Option<(String, usize)>,
    pub(super) memory: Setting<Bytes>,
    pub(super) object_store: Setting<Bytes>,
    /// The places to write to, or `None` in a file from before Ray 2.0, which has no `resources`.
    edit_targets: Option<EditTargets>,
    /// What is wrong with the values, whatever the machine is.
    faults: Vec<Finding>,
}

/// The keys of `resources` that the advice may write.
struct EditTargets {
    cpus: EditTarget,
    gpus: EditTarget,
    memory: EditTarget,
}

impl DeclaredResources {
    pub(super) fn parse(entry: &NodeEntry<'_>, cloud: Option<Cloud>) -> Self {
        let resources = entry.resources.as_ref();
        let mut faults = resources.map(check_whole_numbers).unwrap_or_default();
        // On AWS the autoscaler fills in `resources` from the machine, and they beat any flag.
        let mut count = |key: &str, flag: &str| {
            let amount = declared_amount(entry, key, flag);
            let is_silent = resources.is_some_and(|it| !it.entry(key).is_set());
            if cloud != Some(Cloud::Aws) || !is_silent || amount.value == Value::Unset {
                return amount;
            }
            faults.push(ignored_flag(key, flag, &amount));
            Setting::unset(entry.definition.line)
        };
        let (cpus, gpus) = (count("CPU", "num-cpus"), count("GPU", "num-gpus"));
        let object_store =
            declared_amount(entry, "object_store_memory", "object-store-memory").map(Bytes);
        faults.extend(check_shared_memory(&object_store, entry.shared_memory()));
        let keys = resources.map(Field::entries).unwrap_or_default();
        let label = keys
            .iter()
            .find(|(key, _)| key.starts_with("accelerator_type:"));
        Self {
            cpus,
            gpus,
            gpu_label: label.map(|(key, value)| ((*key).into(), value.line)),
            memory: declared_amount(entry, "memory", "memory").map(Bytes),
            object_store,
            edit_targets: resources.map(|resources| EditTargets {
                cpus: resources.entry("CPU").edit_target(),
                gpus: resources.entry("GPU").edit_target(),
                memory: resources.entry("memory").edit_target(),
            }),
            faults,
        }
    }

    /// Returns the node's slots on `machine`, which is how many tasks of one CPU it runs at once.
    pub(super) fn slots_on(&self, machine: &Machine) -> u32 {
        match self.cpus.get() {
            Some(declared) => declared.try_into().unwrap_or(u32::MAX),
            None => machine.vcpus(),
        }
    }

    /// Returns whether the slots should follow the vCPUs when the node leaves `machine`. A node
    /// that declares fewer CPUs than it has, such as `CPU: 0`, is taken to do so on purpose.
    pub(super) fn slots_follow_cpus(&self, machine: &Machine) -> bool {
        self.slots_on(machine) >= machine.vcpus()
    }

    pub(super) fn object_store_on(&self, machine: &Machine) -> Bytes {
        let default_size = machine.memory_total.scaled(DEFAULT_STORE_SHARE);
        let declared = self.object_store.get();
        declared.unwrap_or(default_size.min(MAX_DEFAULT_STORE))
    }

    /// Returns the memory that a full object store leaves for all the workers' heaps together.
    pub(super) fn heap_memory_on(&self, machine: &Machine) -> Bytes {
        (machine.usable - self.object_store_on(machine)).floored_to_mib()
    }

    /// Returns the edits that make the declared resources suit a move from `old` to `new`, after
    /// which the node is to have `slots` slots.
    pub(super) fn edits(&self, old: &Machine, new: &Machine, slots: u32) -> Vec<Edit> {
        let Some(targets) = &self.edit_targets else {
            return Vec::new();
        };
        let mut edits = Vec::new();
        // If `resources` has no CPU count and Ray would arrive at the right one, none is added.
        if self.cpus.written().is_some() || slots != self.slots_on(new) {
            edits.push(targets.cpus.number(slots));
        }
        let declares_all_gpus = old.gpu_count > 0 && self.gpus.get() == Some(old.gpu_count.into());
        if declares_all_gpus {
            edits.push(targets.gpus.number(new.gpus().map_or(0, |gpus| gpus.count)));
        }
        // The declared memory keeps its share of the memory that is available for heaps.
        if old.name != new.name
            && let Some(declared) = self.memory.get()
            && declared >= MIN_PLAUSIBLE_SIZE
        {
            let (old_heaps, new_heaps) = (self.heap_memory_on(old), self.heap_memory_on(new));
            let growth = new_heaps.0 as f64 / old_heaps.0.max(1) as f64;
            let memory = declared.scaled(growth).min(new_heaps).floored_to_mib();
            edits.push(targets.memory.number(memory.0));
        }
        edits
    }

    /// Returns the reason why a move to another model has to be made by hand. Tasks may ask for the
    /// model by its label, so a new label would leave them waiting, and the old one would mislead them.
    pub(super) fn label_of_old_gpu(&self, old: &Machine, new: &Machine) -> Option<Finding> {
        let (label, line) = self.gpu_label.as_ref()?;
        let model = new
            .gpus()
            .filter(|gpus| Some(gpus) != old.gpus().as_ref())?
            .model;
        let message = format!(
            "nothing is edited until {label} is changed for {model}, here and in the tasks that ask for it"
        );
        Some(Finding::new(Code::GpuChanges, message).at(*line))
    }

    /// Returns the faults that can be seen without knowing the machine.
    pub(super) fn check_values(&self) -> Vec<Finding> {
        let mut findings = self.faults.clone();
        findings.extend(check_unit("memory", &self.memory));
        findings.extend(check_unit("the object store", &self.object_store));
        findings
    }

    /// Returns a finding for each resource of which the node declares more than `machine` has. The
    /// node's real number of GPUs, if it is known, is `gpu_count`.
    pub(super) fn check_on(&self, machine: &Machine, gpu_count: Option<u32>) -> Vec<Finding> {
        let name = &machine.name;
        let excess = |key: &str, declared: &dyn Display, real: &dyn Display| {
            let message = format!(
                "{key} is declared as {declared}, and {name} has {real}; Ray believes the file"
            );
            Finding::new(Code::ResourcesMismatch, message)
                .fix(format!("lower {key}, or name a larger machine"))
        };
        let mut findings = Vec::new();
        let slots = self.slots_on(machine);
        if slots > machine.vcpus() {
            findings.push(excess("CPU", &slots, &machine.vcpus()).at(self.cpus.line));
        }
        if let (Some(declared), Some(real)) = (self.gpus.get(), gpu_count)
            && declared > real.into()
        {
            findings.push(excess("GPU", &declared, &real).at(self.gpus.line));
        }
        if let Some(declared) = self.memory.get()
            && declared > machine.usable
        {
            let real = format!("{} before Ray kills workers", machine.usable);
            findings.push(excess("memory", &declared, &real).at(self.memory.line));
        }
        if let Some(store) = self.object_store.get()
            && store > machine.usable
        {
            let message = format!(
                "an object store of {store} does not fit {name}, which has {} usable",
                machine.usable
            );
            let is_certain = store > machine.memory();
            let refusal = Finding::refusal(Code::NeverScheduled, is_certain, message);
            let fix = "make the store smaller, or the machine larger";
            findings.push(refusal.at(self.object_store.line).fix(fix));
        }
        findings
    }
}

/// Returns the value of `key` in the node's `resources`, or else that of `flag` in its `ray start`
/// command. A value that is not a whole number counts as a placeholder, so that it is left alone.
fn declared_amount(entry: &NodeEntry<'_>, key: &str, flag: &str) -> Setting<u64> {
    if let Some(resources) = &entry.resources
        && let Some(field) = resources.entry(key).if_set()
    {
        let value = field
            .whole_number()
            .map_or(Value::Placeholder, Value::Written);
        let line = field.line;
        return Setting { value, line };
    }
    entry.start_flag(flag)
}

fn ignored_flag(key: &str, flag: &str, amount: &Setting<u64>) -> Finding {
    let message = format!(
        "--{flag} has no effect, because on AWS the autoscaler declares all the machine's {key}s"
    );
    let number = amount.get().map_or("N".into(), |number| number.to_string());
    let finding = Finding::new(Code::ResourcesMismatch, message).at(amount.line);
    finding.fix(format!(
        "write `{key}: {number}` in the node type's resources"
    ))
}

fn check_shared_memory(store: &Setting<Bytes>, shared_memory: Option<Bytes>) -> Option<Finding> {
    let (size, available) = (store.get()?, shared_memory?);
    let message = format!(
        "the object store of {size} is larger than the --shm-size of {available}, so Ray keeps it on \
         disk or refuses to start"
    );
    // Ray uses at most 95% of the shared memory, and its own launcher adds a tenth.
    let fix = format!(
        "write --shm-size={}m, or make the store smaller",
        size.scaled(1.1).whole_mib()
    );
    (size > available).then(|| {
        Finding::new(Code::ResourcesMismatch, message)
            .at(store.line)
            .fix(fix)
    })
}

fn check_whole_numbers(resources: &Field<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, value) in resources.entries() {
        let is_whole_number = value.whole_number().is_some() && !value.is_quoted();
        if !is_whole_number && !value.is_placeholder() {
            let message = format!("Ray takes only whole numbers in resources, and {key} is none");
            let error = Finding::new(Code::IllegalShape, message).at(value.line);
            findings.push(error.fix("write a whole number with no quotes; memory is in bytes"));
        }
    }
    findings
}

/// Returns a finding if a size is so small that it was probably not meant in bytes.
fn check_unit(name: &str, setting: &Setting<Bytes>) -> Option<Finding> {
    let size = setting.get()?;
    if size == Bytes(0) || size >= MIN_PLAUSIBLE_SIZE {
        return None;
    }
    let message = format!("{name} is in bytes, and {} looks like another unit", size.0);
    let finding = Finding::new(Code::UnitMistake, message).at(setting.line);
    Some(finding.fix("multiply it out"))
}
