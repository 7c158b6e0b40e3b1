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
    options::{self, CPUS_PER_GPU, CPUS_PER_TASK, EXCLUSIVE, MEM, MEM_PER_CPU},
    site::{Settings, SlurmSite},
    task_layout::TaskLayout,
    wording::{self, Wording},
};
use crate::platform::{
    Context, SiteCommands,
    cluster::{DirectiveTarget, Directives, NewDirective, Resolution, Script, Site},
};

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
        let mut assumptions = Vec::new();
        let (memory_option, value) = memory(&script.directives, settings, &mut assumptions);
        let per = if memory_option == MEM {
            Per::Host {
                hosts: layout.fewest_nodes,
            }
        } else {
            Per::Slot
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
        let max_per_cpu = settings.max_memory_per_cpu;
        Resolution {
            request: Rc::new(SchedulerRequest {
                fields: vec![field],
                slots,
                heap: script.commands.memory_floor.clone(),
                threads: script.commands.threads.clone(),
                workers_follow_slots: script.commands.workers_follow_slots || has_several_tasks,
                has_sized_steps,
                wording: &Wording,
            }),
            memory_targets: vec![target(memory_option)],
            slots_target: target(CPUS_PER_TASK),
            hosts: settings.hosts.clone(),
            check_memory: Box::new(move |reviewed| {
                wording::check_memory_per_cpu(reviewed, max_per_cpu?)
            }),
            assumptions,
        }
    }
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
    settings: &Settings,
    assumptions: &mut Vec<Finding>,
) -> (&'static str, Setting<Bytes>) {
    for option in [MEM, MEM_PER_CPU] {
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
    match settings.default_memory {
        Some(default) => (default.option, unset.or_default(default.size)),
        None => (MEM, unset),
    }
}

/// Returns the CPUs of all of the job's tasks together.
fn slots(script: &Script, layout: &TaskLayout, has_sized_steps: bool) -> Slots {
    let directives = &script.directives;
    let cpus_per_task = directives.setting_or(CPUS_PER_TASK, options::parse_count, 1);
    let count = match layout.tasks {
        Some(tasks) if !directives.contains(CPUS_PER_GPU) => {
            cpus_per_task.map(|cpus| cpus.saturating_mul(tasks))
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
            at_least: fewest_per_task.saturating_mul(layout.fewest_tasks_per_node),
        }
    };
    let step = layout.tasks.unwrap_or(1);
    Slots {
        count,
        range_end: None,
        step,
        spread,
        are_fixed: step > 1
            || script.commands.uses_mpi
            || has_sized_steps
            || directives.contains(EXCLUSIVE)
            || directives.contains(PBS_PROCESSORS_PER_NODE),
        noun: "CPU",
    }
}
