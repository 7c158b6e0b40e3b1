//! Scripts for Slurm's `sbatch`.

mod directives;
mod import;
mod site;

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{Per, RequestField, SchedulerRequest, Slots, Spread},
    resource::{Measure, Setting, Value},
};
use snugfit_proto::{Bytes, Scheduler};

use self::site::Site;
use super::{
    Context, File, PlacementOptions, Platform,
    cluster::{Body, Dialect, Directives, Reading, Target, Wording},
    interface::Markers,
};
use crate::{document::Problem, import::HistoryFormat, platform::legacy::Units};

const DIALECT: Dialect = Dialect {
    scheduler: Scheduler::Slurm,
    unit: "sbatch",
    occurs_in: directives::occur_in,
    read: directives::read,
    export: "#SBATCH --export=ALL,",
    has_bare_mib: true,
};

const MARKERS: Markers = Markers::of_scripts(
    "Slurm",
    "#SBATCH",
    &["sh", "bash", "sl", "sbatch", "slurm", "job"],
);

pub(super) struct Slurm;

impl Platform for Slurm {
    fn name(&self) -> &'static str {
        Scheduler::Slurm.platform()
    }

    fn claims_text(&self, text: &str) -> bool {
        directives::occur_in(text) || Site::claims(text)
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(
        &self,
        files: &[&File],
        options: &PlacementOptions,
    ) -> Vec<Result<super::Units, Problem>> {
        super::legacy::parse(read_all, files, options)
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &import::FORMATS
    }

    fn safest_measure(&self) -> Measure {
        Measure::SummedRss
    }
}

fn read_all(files: &[&File], context: Context<'_>) -> Vec<Result<Units, Problem>> {
    let site = Site::of(DIALECT.site_texts(files), context.site.is_enabled());
    DIALECT.units(files, |file| read(file, &site))
}

/// How a script lays out its tasks. A count is `None` where a placeholder hides it.
struct Shape {
    tasks: Option<u32>,
    /// The fewest on one node.
    tasks_per_node: u32,
    /// The fewest.
    nodes: u32,
    is_one_node: bool,
}

impl Shape {
    fn of(directives: &Directives) -> Self {
        let count = |name| {
            directives
                .get(name)
                .map(|value| directives::count(&value.text))
        };
        let nodes = directives.get("--nodes").map(|nodes| {
            let (low, high) = nodes
                .text
                .split_once('-')
                .unwrap_or((&nodes.text, &nodes.text));
            (directives::count(low), directives::count(high))
        });
        let fewest = nodes.map_or(Some(1), |(low, _)| low);
        let per_node = count("--ntasks-per-node");
        let tasks = count("--ntasks")
            .unwrap_or_else(|| Some(fewest?.saturating_mul(per_node.unwrap_or(Some(1))?)));
        let is_one_node = match nodes {
            Some((_, high)) => high == Some(1),
            None => tasks.is_some_and(|tasks| tasks <= per_node.flatten().unwrap_or(1)),
        };
        // With --ntasks beside it, --ntasks-per-node is only the most.
        let tasks_per_node = per_node
            .flatten()
            .filter(|_| directives.get("--ntasks").is_none())
            .unwrap_or(1);
        Self {
            tasks,
            tasks_per_node,
            nodes: fewest.unwrap_or(1),
            is_one_node,
        }
    }
}

fn read(file: &File, site: &Site) -> Result<Reading, Problem> {
    let (directives, body) = (
        directives::read(file.document.text()),
        Body::read(file.document.text()),
    );
    for (name, what) in [
        ("hetjob", "a heterogeneous job"),
        ("--mem-per-gpu", "memory for each GPU"),
    ] {
        if let Some(found) = directives.get(name) {
            return Err(Problem::at(
                found.line,
                format!("{what} is not sized; `recommend show` gives the job's peak"),
            ));
        }
    }
    let (line, shape) = (
        directives.last_in_header.unwrap_or(1),
        Shape::of(&directives),
    );
    let per_task = directives
        .get("--cpus-per-task")
        .map(|cpus| cpus.setting(directives::count));
    let per_task = per_task.unwrap_or(Setting {
        value: Value::Default(1),
        line,
    });
    let at_least = per_task
        .get()
        .unwrap_or(1)
        .saturating_mul(shape.tasks_per_node);
    let count = match shape
        .tasks
        .filter(|_| directives.get("--cpus-per-gpu").is_none())
    {
        Some(tasks) => per_task.map(|cpus| cpus.saturating_mul(tasks)),
        None => Setting {
            value: Value::Placeholder,
            line: per_task.line,
        },
    };

    let written = ["--mem", "--mem-per-cpu"].into_iter().find_map(|name| {
        let mut value = directives.get(name)?.setting(directives::size);
        if value.get() == Some(Bytes(0)) {
            value.value = Value::Unset;
        }
        Some((name, value))
    });
    let assumptions = written
        .iter()
        .filter(|(name, _)| directives.get(name).is_some_and(|own| own.text == "0"));
    let assumptions = assumptions.map(|(name, value)| {
        Finding::new(
            Code::PerTaskTotal,
            format!("{name}=0 books all of a node's memory"),
        )
        .at(value.line)
        .fix("ask for what the job needs")
    });
    let assumptions = assumptions.collect();
    let (name, value) = written.unwrap_or_else(|| {
        let (name, default) = site
            .default_memory
            .map_or(("--mem", None), |(name, size)| (name, Some(size)));
        (name, Setting::unset(line).or_default(default))
    });
    let per = if name == "--mem" {
        Per::Host { hosts: shape.nodes }
    } else {
        Per::Slot
    };
    let target = |name: &str| Target {
        name: name.into(),
        new: Ok(format!("#SBATCH {name}=")),
    };
    let step = shape.tasks.unwrap_or(1);
    Ok(Reading {
        memory: vec![target(name)],
        slots: target("--cpus-per-task"),
        booking: SchedulerRequest {
            wording: &Wording,
            fields: vec![RequestField {
                name: name.into(),
                value,
                per,
                measure: site.measure,
                is_reserved: Some(true),
            }],
            slots: Slots {
                count,
                range_end: None,
                step,
                spread: if shape.is_one_node {
                    Spread::OneHost
                } else {
                    Spread::Tasks { at_least }
                },
                are_fixed: step > 1
                    || body.uses_mpi
                    || body.has_sized_steps
                    || ["--exclusive", "ppn"]
                        .iter()
                        .any(|name| directives.get(name).is_some()),
                noun: "CPU",
            },
            heap: body.heap,
            threads: body.threads,
            workers_follow_slots: body.workers_follow_slots || step > 1,
            has_sized_steps: body.has_sized_steps,
        },
        directives,
        hosts: site.hosts.clone(),
        most_per_slot: site.most_per_cpu,
        assumptions,
    })
}
