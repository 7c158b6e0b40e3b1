//! What a cluster file says of all its nodes.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    finding::{Code, Finding},
    resource::{Setting, Value},
};
use snugfit_proto::Workload;

use crate::{
    document::{Path, Problem},
    platform::{context::Place, field::Field},
    prices::Cloud,
};

static START_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--(num-cpus|num-gpus|memory|object-store-memory)[= ]+["']?([^\s"';]+)"#)
        .expect("the pattern is valid")
});

static RAY_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[\s;&|"'])((?:[\w.~$/-]*/)?ray start)\b"#).expect("the pattern is valid")
});

pub(super) struct Cluster<'a> {
    pub(super) name: Option<&'a str>,
    /// `None` for a provider that the catalog lacks.
    pub(super) cloud: Option<Cloud>,
    pub(super) place: Option<Place>,
    pub(super) zones: Vec<String>,
    pub(super) node_types: Vec<Entry<'a>>,
    pub(super) max_workers: u64,
    pub(super) faults: Vec<Finding>,
}

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) line: usize,
    pub(super) config: Field<'a>,
    /// `None` in a file from before Ray 2.0.
    pub(super) resources: Option<Field<'a>>,
    pub(super) is_head: bool,
    start_commands: Field<'a>,
    /// The line of a Docker option that sets a size.
    pub(super) docker_limit: Option<usize>,
}

impl Entry<'_> {
    /// The command that starts Ray, its words for that, and whether it names a workload already.
    pub(super) fn start_command(&self) -> Option<(Path, String, bool)> {
        self.start_commands.items().iter().find_map(|command| {
            let words = RAY_START.captures(command.text()?)?[1].to_owned();
            Some((
                command.path.clone(),
                words,
                command.text()?.contains(Workload::VARIABLE),
            ))
        })
    }

    /// The value of an option of `ray start`.
    pub(super) fn start_flag(&self, name: &str) -> Setting<u64> {
        let in_command = |command: &Field<'_>| {
            let (_, options) = command.text()?.split_once("ray start")?;
            let number = START_FLAG
                .captures_iter(options)
                .find(|found| &found[1] == name)?[2]
                .replace('_', "")
                .parse();
            Some(Setting {
                value: number.map_or(Value::Placeholder, Value::Default),
                line: command.line,
            })
        };
        self.start_commands
            .items()
            .iter()
            .find_map(in_command)
            .unwrap_or(Setting::unset(self.line))
    }
}

impl<'a> Cluster<'a> {
    pub(super) fn read(root: &Field<'a>) -> Result<Self, Problem> {
        let (provider, types, head) = (
            root.at("provider")?,
            root.at("available_node_types")?,
            root.at("head_node_type")?,
        );
        let cloud = match provider
            .at("type")?
            .text()
            .map(str::to_lowercase)
            .as_deref()
        {
            Some("gcp") => Some(Cloud::Gcp),
            Some("aws") => Some(Cloud::Aws),
            _ => None,
        };
        let default_head = if cloud == Some(Cloud::Gcp) {
            "ray_head_default"
        } else {
            "ray.head.default"
        };
        let head_name = head.text().unwrap_or(default_head);
        let entry = |name, owner: &Field<'a>, config, resources, is_head| {
            let role = if is_head { "head" } else { "worker" };
            let options = [
                root.peek("docker.run_options"),
                root.peek(&format!("docker.{role}_run_options")),
                owner.peek("docker.worker_run_options"),
            ];
            let sets_size = |option: &Field<'_>| {
                option.text().is_some_and(|text| {
                    ["--memory", "--cpus", "--shm-size"]
                        .iter()
                        .any(|flag| text.contains(flag))
                })
            };
            let docker_limit = options
                .iter()
                .flat_map(Field::items)
                .find(sets_size)
                .map(|option| option.line);
            let start_commands = root.peek(&format!("{role}_start_ray_commands"));
            Entry {
                name,
                line: owner.line,
                config,
                resources,
                is_head,
                start_commands,
                docker_limit,
            }
        };
        let mut node_types = Vec::new();
        for (name, field) in types.entries() {
            node_types.push(entry(
                name,
                &field,
                field.at("node_config")?,
                Some(field.at("resources")?),
                name == head_name,
            ));
        }
        for (key, is_head) in [("head_node", true), ("worker_nodes", false)] {
            let config = root.at(key)?;
            node_types.extend(
                (!types.is_set() && !config.entries().is_empty())
                    .then(|| entry(key, &config, config.clone(), None, is_head)),
            );
        }
        if node_types.is_empty() {
            return Err(Problem::at(
                types.line,
                "there are no available_node_types, so Ray's defaults apply; add the types to size them",
            ));
        }

        let mut faults = Vec::new();
        if !head.is_placeholder() && types.is_set() && !node_types.iter().any(|entry| entry.is_head)
        {
            let message =
                format!("the head's node type is {head_name}, and available_node_types lacks it");
            faults.push(
                Finding::new(Code::IllegalShape, message)
                    .at(head.line)
                    .fix("set head_node_type to one of them"),
            );
        }
        let most = root.at("max_workers")?;
        let least = types
            .entries()
            .iter()
            .filter_map(|(_, field)| field.peek("min_workers").whole_number())
            .fold(0, u64::saturating_add);
        if most.whole_number().is_some_and(|most| least > most) {
            let message =
                format!("the node types' min_workers add up to {least}, more than max_workers");
            faults.push(
                Finding::new(Code::IllegalShape, message)
                    .at(most.line)
                    .fix("raise max_workers"),
            );
        }
        let (region, zones) = (provider.at("region")?, provider.at("availability_zone")?);
        Ok(Self {
            name: root.at("cluster_name")?.literal(),
            cloud,
            place: region.literal().map(|name| Place {
                region: name.to_lowercase(),
                line: region.line,
            }),
            zones: Vec::from_iter(zones.text().map(String::from)),
            node_types,
            max_workers: most.whole_number().unwrap_or(0),
            faults,
        })
    }
}
