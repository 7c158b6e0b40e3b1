//! This module makes a node type a unit, which can be resolved, checked, edited and reviewed.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    request::{Change, Request},
    resource::{Resource, Resources, Setting},
    sizing::Sizing,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{entry::Role, functions, instrument::InstrumentError, node_type::NodeType};
use crate::{
    document::Edit,
    platform::{Context, InstrumentOptions, ResolvedUnit, Rewrite, Unit, UnitInfo},
};

pub(super) const PLATFORM_NAME: &str = "ray";

impl Unit for NodeType {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        let error = match &self.naming_edit {
            Err(error) => *error,
            Ok(_) if options.name.is_some() || options.wrap.is_some() => {
                InstrumentError::UnsupportedFlag
            }
            Ok(edit) => return (Rewrite::in_file(self.file, edit.clone()), Vec::new()),
        };
        (Rewrite::default(), vec![error.to_finding()])
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let mut assumptions = Vec::new();
        let machine = self
            .config
            .resolve(&self.cluster, context, &mut assumptions);
        let machine_type = self.config.machine_type();
        let line = machine_type.line;

        // A node states no memory or CPUs. It requests whatever its machine has.
        let mut memory = Setting::<Bytes>::unset(line);
        let mut cpu = Setting::<MilliCpu>::unset(line);
        if let Some(current) = &machine.current {
            memory = memory.or_default(current.usable);
            cpu = cpu.or_default(current.cpus);
        }
        let request = Request {
            platform: PLATFORM_NAME,
            resources: Resources::default()
                .with_setting(Resource::Memory, memory)
                .with_setting(Resource::Cpu, cpu),
            machine: machine_type,
            tasks_per_machine: Setting::unset(line),
            capacity: machine.capacity,
            constraints: self.constraints(machine.current.as_ref()),
            assumptions,
        };
        Box::new(ResolvedNodeType {
            node: self,
            request,
            current_machine: machine.current,
            gpu_count: machine.gpu_count,
            vm_faults: machine.faults,
        })
    }
}

/// A node type whose machine has been looked up in the catalog.
struct ResolvedNodeType<'a> {
    node: &'a NodeType,
    request: Request,
    /// The machine that the file names, or `None` if the catalog does not have it.
    current_machine: Option<Machine>,
    /// The number of GPUs that the node has, or `None` if it is not known.
    gpu_count: Option<u32>,
    vm_faults: Vec<Finding>,
}

impl ResolvedUnit for ResolvedNodeType<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let declared = &self.node.declared;
        let mut findings = self.vm_faults.clone();
        findings.extend(declared.check_values());
        if let Some(machine) = &self.current_machine {
            findings.extend(declared.check_on(machine, self.gpu_count));
        }
        if self.node.is_first {
            findings.extend_from_slice(&self.node.cluster.faults);
        }
        if let Some(machine) = &self.current_machine {
            findings.extend(self.node.check_head_size(machine));
            let note = self.memory_note(machine, declared.slots_on(machine));
            findings
                .push(note.fix("if tasks need more, declare fewer CPUs or name a larger machine"));
        }
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let (Some(old), Some(placement)) = (&self.current_machine, &change.placement) else {
            return Rewrite::default();
        };
        let new = &placement.machine;
        let declared = &self.node.declared;
        let mut edits = declared.edits(old, new, self.slots_after(old, change));
        // Only the type's name is replaced, because it may be the end of a URL that has to stay.
        let path = &self.node.machine_type_path;
        edits.push(Edit::replace_words(path, &old.name, new.name.clone()));

        edits.extend(self.node.gpu_targets.edits(old, new));

        let cpu_placeholder = declared.cpus.placeholder_line();
        let placeholder_line = cpu_placeholder.or(declared.memory.placeholder_line());
        let mut rewrite = Rewrite::in_file(self.node.file, edits);
        rewrite.obstacle = declared.label_of_old_gpu(old, new);
        rewrite.blocked_by_placeholder(placeholder_line)
    }

    fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        let setting = self.node.disk.as_ref();
        setting
            .map(|it| it.rewrite(self.node.file, size))
            .unwrap_or_default()
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let Some(old) = &self.current_machine else {
            return Vec::new();
        };
        let new = match &change.placement {
            Some(placement) => &placement.machine,
            None => old,
        };
        let new_slots = self.slots_after(old, change);
        let mut findings = vec![self.memory_note(new, new_slots)];
        if new.name != old.name {
            findings.extend(self.review_new_machine(new));
        }
        findings.extend(self.review_slots(old, new, new_slots));
        findings
    }

    fn advise_on_function(
        &self,
        name: &str,
        sizing: &Sizing,
        keeps_machine: bool,
    ) -> Option<Finding> {
        // The room on a machine that is about to be replaced would only mislead.
        let machine = self.current_machine.as_ref().filter(|_| keeps_machine);
        functions::advise(name, sizing, &self.node.declared, machine)
    }
}

impl ResolvedNodeType<'_> {
    /// Returns the number of tasks that the node is to run at once after `change`. A machine that
    /// was chosen for its memory may have more CPUs, and those must not run more tasks.
    fn slots_after(&self, old: &Machine, change: &Change) -> u32 {
        let declared = &self.node.declared;
        let old_slots = declared.slots_on(old);
        let Some(allocation) = change.allocation() else {
            return old_slots;
        };
        let new_vcpus = allocation.cpu.0.div_ceil(1000);
        if new_vcpus == old.vcpus() && !change.cpu_is_stated {
            old_slots
        } else if declared.slots_follow_cpus(old) {
            new_vcpus
        } else {
            old_slots.min(new_vcpus)
        }
    }

    /// Returns a note on how `machine`'s memory is divided between the object store and the tasks.
    fn memory_note(&self, machine: &Machine, slots: u32) -> Finding {
        let declared = &self.node.declared;
        let store_size = declared.object_store_on(machine);
        let heaps = declared.heap_memory_on(machine);
        let store = if declared.object_store.is_placeholder() {
            "the object store's size is a variable; a full default one"
        } else {
            "a full object store"
        };
        let mut message = format!(
            "Ray kills workers past {} on {}; {store} of {store_size} leaves {heaps} for heaps",
            machine.usable, machine.name,
        );
        if slots > 0 {
            let per_task = self.heap_per_task(machine, slots).floored_to_mib();
            message += &format!(", or {per_task} for each of {slots} tasks at once");
        }
        Finding::new(Code::PerTaskTotal, message).at(self.request.machine.line)
    }

    fn heap_per_task(&self, machine: &Machine, slots: u32) -> Bytes {
        let heaps = self.node.declared.heap_memory_on(machine);
        Bytes(heaps.0 / u64::from(slots.max(1)))
    }

    /// Returns what the user should know before the node moves to another machine type.
    fn review_new_machine(&self, new: &Machine) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(machine_options) = self.request.machine_options() {
            findings.extend(machine_options.review_move(new));
        }
        if let Some(line) = self.node.docker_limit_line {
            let message = format!(
                "this Docker option sets a size, and is not edited; make it suit {}",
                new.name
            );
            findings.push(Finding::new(Code::ContainerLimit, message).at(line));
        }
        findings.push(match self.node.role {
            Role::Head => Finding::new(
                Code::NodesReplaced,
                "`ray up` will replace the head, which ends all that runs on the cluster",
            ),
            Role::Worker => Finding::with_severity(
                Code::NodesReplaced,
                Severity::Note,
                "`ray up` will replace the workers of this type",
            ),
        });
        findings
    }

    /// Returns a finding if the number of tasks that run at once changes in a way that matters, or
    /// if it does not follow the new machine's vCPUs.
    fn review_slots(&self, old: &Machine, new: &Machine, new_slots: u32) -> Option<Finding> {
        let declared = &self.node.declared;
        let old_slots = declared.slots_on(old);
        let tasks_get_less =
            self.heap_per_task(new, new_slots) < self.heap_per_task(old, old_slots);
        let finding = if new_slots > old_slots && tasks_get_less {
            let message = format!(
                "the node will run {new_slots} tasks at once instead of {old_slots}, with less \
                 memory for each"
            );
            Finding::new(Code::MoreTasksAtOnce, message)
        } else if new_slots < old_slots {
            let message = format!(
                "the node will run {new_slots} tasks at once instead of {old_slots}, and none \
                 that asks for more CPUs"
            );
            Finding::new(Code::FewerTasksAtOnce, message)
        } else if new_slots != new.vcpus() && new.vcpus() != old.vcpus() {
            let message = format!(
                "CPU stays at {new_slots} on {} vCPUs, so that as many tasks run at once as before",
                new.vcpus()
            );
            Finding::new(Code::ResourcesKept, message)
        } else {
            return None;
        };
        Some(finding.at(declared.cpus.line))
    }
}
