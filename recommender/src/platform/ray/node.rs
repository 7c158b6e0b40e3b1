//! A node type as a unit. Its request is the whole node: heaps, object store and Ray itself.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    request::{Change, Constraints, Form, Request},
    resource::{MemoryFloor, Resource, Resources, Setting, Value},
};
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{
    cloud::{Host, machine_key},
    cluster::{Cluster, Entry},
    resources::Declared,
};
use crate::{
    document::{Edit, Path, Problem},
    platform::{Context, FileId, InstrumentOptions, Rewrite, UnitInfo, legacy::Unit},
};

/// Ray's guide starts the head of a large cluster at 32 GB, and heads of 8 GB have died there.
const LARGE_CLUSTER: u64 = 10;
const SMALL_HEAD: Bytes = Bytes::mib(16 * 1024);

pub(super) struct NodeType {
    file: FileId,
    request: Request,
    info: UnitInfo,
    declared: Declared,
    now: Option<Machine>,
    machine_path: Path,
    /// Names the workload in a start command that lacks one; or why that cannot be done.
    unnamed_start: Result<Option<Edit>, &'static str>,
    is_head: bool,
    docker_limit: Option<usize>,
    faults: Vec<Finding>,
}

impl NodeType {
    pub(super) fn read(
        file: FileId,
        entry: &Entry<'_>,
        cluster: &Cluster<'_>,
        context: Context<'_>,
    ) -> Result<Self, Problem> {
        let Host {
            machine,
            capacity,
            now,
            gpus,
            assumptions,
            mut faults,
        } = Host::read(&entry.config, cluster, context)?;
        let declared = Declared::read(entry);
        faults.extend(declared.check(now.as_ref(), gpus));
        if cluster
            .node_types
            .first()
            .is_some_and(|first| first.name == entry.name)
        {
            faults.extend(cluster.faults.iter().cloned());
        }
        let is_large = entry.is_head && cluster.max_workers >= LARGE_CLUSTER;
        if let Some(small) = now
            .as_ref()
            .filter(|machine| is_large && machine.memory() < SMALL_HEAD)
        {
            let message = format!(
                "{} has {} for the head of up to {} workers, and a cluster dies with its head",
                small.name,
                small.memory(),
                cluster.max_workers
            );
            faults.push(
                Finding::new(Code::HeadTooSmall, message)
                    .at(machine.line)
                    .fix("start from 8 CPUs and 32 GiB, with CPU: 0"),
            );
        }
        let slots = now.as_ref().map_or(0, |machine| declared.slots(machine));
        let store = &declared.object_store;
        let floor = |size, settings: &str, line| MemoryFloor {
            size,
            settings: settings.into(),
            line,
        };
        let floors = [
            (store.value != Value::Unset)
                .then(|| floor(store.get(), "the object store", store.line)),
            is_large.then(|| floor(Some(SMALL_HEAD), "max_workers", machine.line)),
        ];
        let info = UnitInfo {
            name: entry.name.into(),
            aliases: Vec::new(),
            workload: Some(format!(
                "{}/{}",
                cluster.name.unwrap_or("default"),
                entry.name
            )),
            ..UnitInfo::default()
        };
        let request = Request {
            platform: "ray",
            resources: Resources::default()
                .with_setting(
                    Resource::Memory,
                    Setting::<Bytes>::unset(machine.line)
                        .or_default(now.as_ref().map(|machine| machine.usable)),
                )
                .with_setting(
                    Resource::Cpu,
                    Setting::<MilliCpu>::unset(machine.line)
                        .or_default(now.as_ref().map(|machine| machine.cpus)),
                ),
            tasks_per_machine: Setting::unset(machine.line),
            machine,
            capacity,
            constraints: Constraints {
                form: Form::Node {
                    slots,
                    slots_follow_cpus: now.as_ref().is_some_and(|now| declared.follows(now)),
                },
                // Another number of CPUs would run another number of tasks than was measured.
                cpu_is_fixed: slots > 0 || is_large,
                cpu_step: Some(MilliCpu::cpus(1)),
                memory_floor: floors
                    .into_iter()
                    .flatten()
                    .max_by_key(|floor| (floor.size.is_none(), floor.needed())),
                ..Constraints::default()
            },
            assumptions,
        };
        let machine_path = entry.config.at(machine_key(cluster.cloud))?.path;
        Ok(Self {
            file,
            info,
            request,
            declared,
            now,
            machine_path,
            unnamed_start: unnamed_start(entry, cluster),
            is_head: entry.is_head,
            docker_limit: entry.docker_limit,
            faults,
        })
    }

    /// A machine that was chosen for its memory may have more CPUs, which must not run more tasks.
    fn slots_after(&self, old: &Machine, change: &Change) -> u32 {
        let (now, wanted) = (
            self.declared.slots(old),
            change.allocation().unwrap_or_default().cpu.0.div_ceil(1000),
        );
        match wanted {
            _ if wanted == old.vcpus() && !change.cpu_is_stated => now,
            _ if self.declared.follows(old) => wanted,
            _ => now.min(wanted),
        }
    }

    fn memory_note(&self, machine: &Machine, slots: u32) -> Finding {
        let (store, heaps) = (
            self.declared.store_on(machine),
            self.declared.heaps_on(machine),
        );
        let each = heaps.0.checked_div(slots.into()).map(|each| {
            format!(
                ", or {} for each of {slots} tasks at once",
                Bytes(each).floored_to_mib()
            )
        });
        let kind = if self.declared.object_store.is_placeholder() {
            "the object store's size is a variable; a full default one"
        } else {
            "a full object store"
        };
        let message = format!(
            "Ray kills workers past {} on {}; {kind} of {store} leaves {heaps} for heaps{}",
            machine.usable,
            machine.name,
            each.unwrap_or_default()
        );
        Finding::new(Code::PerTaskTotal, message)
            .at(self.request.machine.line)
            .fix("if tasks need more, declare fewer CPUs or name a larger machine")
    }
}

/// All workers share their start command, so the first type's edit serves for the rest.
fn unnamed_start(entry: &Entry<'_>, cluster: &Cluster<'_>) -> Result<Option<Edit>, &'static str> {
    let (path, words, is_named) = entry
        .start_command()
        .ok_or("the file has no plain `ray start` command for it")?;
    let alike: Vec<_> = cluster
        .node_types
        .iter()
        .filter(|other| other.is_head == entry.is_head)
        .collect();
    let is_plain = |name: &&str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let names = cluster
        .name
        .filter(is_plain)
        .zip(Some(entry.name).filter(is_plain));
    let (cluster_name, own) = names.ok_or("its name or the cluster's is not safe in a command")?;
    let name = format!(
        "{cluster_name}/{}",
        if alike.len() == 1 {
            own
        } else {
            "$RAY_NODE_TYPE_NAME"
        }
    );
    let edit = Edit::replace_words(
        &path,
        &words,
        format!("env {}={name} {words}", Workload::VARIABLE),
    );
    Ok((!is_named && alike[0].name == entry.name).then_some(edit))
}

impl Unit for NodeType {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn request(&self) -> &Request {
        &self.request
    }

    fn instrument(&self, wish: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        let is_plain = wish.name.is_none() && wish.wrap.is_none();
        match self.unnamed_start.clone().and_then(|start| {
            if is_plain {
                Ok(start)
            } else {
                Err("a node takes neither --workload nor --wrap")
            }
        }) {
            Ok(edit) => (Rewrite::in_file(self.file, edit), Vec::new()),
            Err(why) => {
                let refusal = Finding::new(
                    Code::CannotInstrument,
                    format!("this node type is left as it is, since {why}"),
                );
                (
                    Rewrite::default(),
                    vec![
                        refusal.fix(
                            "give `snugfit-agent watch` its --ray-cluster and --ray-node-type",
                        ),
                    ],
                )
            }
        }
    }

    fn check(&self) -> Vec<Finding> {
        let note = self
            .now
            .iter()
            .map(|machine| self.memory_note(machine, self.declared.slots(machine)));
        self.faults.iter().cloned().chain(note).collect()
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let Some((old, placement)) = self.now.as_ref().zip(change.placement.as_ref()) else {
            return Rewrite::default();
        };
        // The name may end a URL, which stays.
        let machine = Edit::replace_words(
            &self.machine_path,
            &old.name,
            placement.machine.name.clone(),
        );
        let resources = self
            .declared
            .edits(old, &placement.machine, self.slots_after(old, change));
        let placeholder = self
            .declared
            .cpu
            .placeholder_line()
            .or(self.declared.memory.placeholder_line());
        Rewrite::in_file(self.file, resources.into_iter().chain([machine]))
            .blocked_by_placeholder(placeholder)
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let Some(old) = &self.now else {
            return Vec::new();
        };
        let new = change
            .placement
            .as_ref()
            .map_or(old, |placement| &placement.machine);
        let (before, after) = (self.declared.slots(old), self.slots_after(old, change));
        let mut findings = vec![Finding {
            fix: None,
            ..self.memory_note(new, after)
        }];
        findings.extend(self.request.machine_options().and_then(|machine_options| {
            machine_options.review_move(&change.placement.as_ref()?.machine)
        }));
        if new.name != old.name {
            let message = format!(
                "this Docker option sets a size, and is not edited; make it suit {}",
                new.name
            );
            findings.extend(
                self.docker_limit
                    .map(|line| Finding::new(Code::ContainerLimit, message).at(line)),
            );
            findings.push(match self.is_head {
                true => Finding::new(
                    Code::NodesReplaced,
                    "`ray up` will replace the head, which ends all that runs on the cluster",
                ),
                false => Finding::with_severity(
                    Code::NodesReplaced,
                    Severity::Note,
                    "`ray up` will replace the workers of this type",
                ),
            });
        }
        let each =
            |machine, slots: u32| self.declared.heaps_on(machine).0 / u64::from(slots.max(1));
        if after > before && each(new, after) < each(old, before) {
            let message = format!(
                "the node will run {after} tasks at once instead of {before}, with less memory for each"
            );
            findings.push(Finding::new(Code::MoreTasksAtOnce, message).at(self.declared.cpu.line));
        } else if after < before {
            let message = format!(
                "the node will run {after} tasks at once instead of {before}, and none that asks for more CPUs"
            );
            findings.push(Finding::new(Code::FewerTasksAtOnce, message).at(self.declared.cpu.line));
        } else if after != new.vcpus() && new.vcpus() != old.vcpus() {
            let message = format!(
                "CPU stays at {after} on {} vCPUs, so that as many tasks run at once as before",
                new.vcpus()
            );
            findings.push(Finding::new(Code::ResourcesKept, message).at(self.declared.cpu.line));
        }
        findings
    }
}
