//! This module works out what a script requests from Slurm at a given site.

use std::rc::Rc;

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{Per, RequestField, SchedulerRequest, Slots, Spread},
    resource::{Measure, Setting, Value},
};
use snugfit_proto::Bytes;

use super::{
    commands::starts_sized_step,
    directives::{PBS_PROCESSORS_PER_NODE, PREFIX},
    gpus,
    options::{
        self, CPUS_PER_GPU, CPUS_PER_TASK, EXCLUSIVE, MEM, MEM_PER_CPU, MEM_PER_GPU, MIN_CPUS,
        OVERCOMMIT, PARTITION, TIME,
    },
    partitions::JobPartitions,
    site::{DefaultMemory, SCONTROL, SlurmSite},
    task_layout::TaskLayout,
    wording::{self, Wording},
};
use crate::platform::{
    Context, SiteCommands,
    cluster::{DirectiveTarget, Directives, NewDirective, Resolution, Script, Site},
};

/// The variables of the submitter's environment that replace a directive, each with its option.
const OVERRIDING_VARIABLES: [(&str, &str); 5] = [
    ("SBATCH_MEM_PER_NODE", MEM),
    ("SBATCH_MEM_PER_CPU", MEM_PER_CPU),
    ("SBATCH_MEM_PER_GPU", MEM_PER_GPU),
    ("SBATCH_TIMELIMIT", TIME),
    (PARTITION_VARIABLE, PARTITION),
];
const PARTITION_VARIABLE: &str = "SBATCH_PARTITION";

impl Site for SlurmSite {
    fn accounting_includes_cache(&self, commands: &SiteCommands) -> bool {
        self.settings(commands).accounting_includes_cache
    }

    fn measures(&self, _script: &Script, commands: &SiteCommands) -> Vec<Measure> {
        vec![self.settings(commands).measure]
    }

    fn resolve(&self, script: &Script, context: Context<'_>) -> Resolution {
        let settings = self.settings(context.site);
        let layout = TaskLayout::from_directives(&script.directives);
        let is_overridden = context.site.variable(PARTITION_VARIABLE).is_some();
        let partitions = JobPartitions::new(settings, &script.directives, is_overridden);
        let mut assumptions = overridden_directives(&script.directives, context.site);
        assumptions.extend(context.site.time_out_of(SCONTROL));
        let default_memory = partitions.default_memory();
        let (memory_option, value) = memory(&script.directives, default_memory, &mut assumptions);
        let per = match memory_option {
            MEM => Per::Host {
                hosts: layout.fewest_nodes,
            },
            MEM_PER_GPU => gpus::multiplier(&script.directives, &layout).unwrap_or_else(|| {
                let message = "the script does not spell out its number of GPUs, so one GPU's \
                               memory has to hold the whole job";
                assumptions.push(Finding::new(Code::PerTaskTotal, message).at(value.line));
                Per::Gpu {
                    in_all: 1,
                    on_host: 1,
                }
            }),
            _ => Per::Slot,
        };
        let field = RequestField {
            name: memory_option.into(),
            value,
            per,
            measure: settings.measure,
            is_reserved: Some(true),
        };
        let has_sized_steps = script.commands.texts().any(starts_sized_step);
        let slots = slots(script, &layout, has_sized_steps);
        let has_several_tasks = slots.step > 1;
        let max_per_cpu = partitions.max_memory_per_cpu();
        // With a value, as in `--exclusive=user`, the job shares its node with some others.
        let exclusive = script.directives.get(EXCLUSIVE);
        let has_whole_node = exclusive.is_some_and(|value| value.text.is_empty());
        Resolution {
            request: Rc::new(SchedulerRequest {
                fields: vec![field],
                slots,
                heap: script.commands.memory_floor.clone(),
                threads: script.commands.threads.clone().filter(|_| !has_whole_node),
                workers_follow_slots: script.commands.workers_follow_slots || has_several_tasks,
                has_sized_steps,
                wording: &Wording,
            }),
            memory_targets: vec![target(memory_option)],
            slots_target: target(CPUS_PER_TASK),
            hosts: partitions.hosts(),
            longest_time: partitions.longest_time(),
            queue_choices: partitions.choices(),
            faults: Vec::from_iter(partitions.check_existence()),
            check_memory: Box::new(move |reviewed| {
                wording::check_memory_per_cpu(reviewed, max_per_cpu?)
            }),
            assumptions,
        }
    }
}

/// Returns a warning for each directive that a variable of this process's environment replaces.
fn overridden_directives(directives: &Directives, commands: &SiteCommands) -> Vec<Finding> {
    let warning = |(variable, option): (&str, &str)| {
        let (written, value) = (directives.get(option)?, commands.variable(variable)?);
        if value == written.text {
            return None;
        }
        let message = format!(
            "{variable} is {value:?} in this environment, and sbatch takes that in place of {option}"
        );
        let finding = Finding::new(Code::DirectiveIgnored, message).at(written.line);
        Some(finding.fix(format!("run `unset {variable}` before you submit the job")))
    };
    OVERRIDING_VARIABLES
        .into_iter()
        .filter_map(warning)
        .collect()
}

fn target(option: &str) -> DirectiveTarget {
    DirectiveTarget {
        name: option.into(),
        if_missing: NewDirective::StartsWith(format!("{PREFIX} {option}=")),
    }
}

/// Returns the option that gives the job its memory, and that option's value. Any remark on how the
/// value is understood is added to `assumptions`.
fn memory(
    directives: &Directives,
    default: Option<DefaultMemory>,
    assumptions: &mut Vec<Finding>,
) -> (&'static str, Setting<Bytes>) {
    for option in [MEM, MEM_PER_CPU, MEM_PER_GPU] {
        let Some(token) = directives.get(option) else {
            continue;
        };
        if token.text == "0" {
            let message = format!("{option}=0 books all of a node's memory");
            let note = Finding::new(Code::PerTaskTotal, message).at(token.line);
            assumptions.push(note.fix("ask for what the job needs"));
        }
        let value = token.setting(options::parse_size);
        // Zero stands for all of a node's memory, so it tells no size.
        if value.get() == Some(Bytes(0)) {
            return (option, Setting::unset(token.line));
        }
        return (option, value);
    }
    let unset = Setting::unset(directives.header_end());
    match default {
        Some(default) => (default.option, unset.or_default(default.size)),
        None => (MEM, unset),
    }
}

/// Returns the CPUs of all of the job's tasks together.
fn slots(script: &Script, layout: &TaskLayout, has_sized_steps: bool) -> Slots {
    let directives = &script.directives;
    let cpus_per_task = directives.setting_or(CPUS_PER_TASK, options::parse_count, 1);
    // With `--overcommit`, the tasks on a node share the CPUs of a single one.
    let is_overcommitted = directives.contains(OVERCOMMIT);
    let (tasks, fewest_tasks_per_node) = if is_overcommitted {
        (Some(layout.fewest_nodes), 1)
    } else {
        (layout.tasks, layout.fewest_tasks_per_node)
    };
    let fewest_on_node = directives
        .setting_or(MIN_CPUS, options::parse_count, 1)
        .get();
    let fewest_in_all = fewest_on_node
        .unwrap_or(1)
        .saturating_mul(layout.fewest_nodes);
    let count = match tasks {
        Some(tasks) if !directives.contains(CPUS_PER_GPU) => {
            cpus_per_task.map(|cpus| cpus.saturating_mul(tasks).max(fewest_in_all))
        }
        // The total depends on a number of tasks or of GPUs that is not known.
        _ => Setting {
            value: Value::Placeholder,
            line: cpus_per_task.line,
        },
    };
    let spread = if layout.is_on_one_node {
        Spread::OneHost
    } else {
        let fewest_per_task = cpus_per_task.get().unwrap_or(1);
        Spread::Tasks {
            at_least: fewest_per_task.saturating_mul(fewest_tasks_per_node),
        }
    };
    let step = tasks.unwrap_or(1);
    Slots {
        count,
        range_end: None,
        step,
        spread,
        are_fixed: step > 1
            || script.commands.uses_mpi
            || has_sized_steps
            || is_overcommitted
            || directives.contains(MIN_CPUS)
            || directives.contains(EXCLUSIVE)
            || directives.contains(PBS_PROCESSORS_PER_NODE),
        noun: "CPU",
    }
}
