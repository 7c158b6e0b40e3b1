//! This module reads what `scontrol show partition` prints, and works out what the partitions of a
//! job allow. A partition is a set of nodes with its own limits and defaults.

use std::rc::Rc;

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::{Bytes, Millis};

use super::{
    nodes::Record,
    options::{CLUSTERS, PARTITION, QOS, RESERVATION, TIME_MIN},
    site::{DefaultMemory, Settings},
};
use crate::platform::cluster::{
    BareNumber, Directives, Host, LongestTime, QueueChoice, parse_duration,
};

pub(super) struct Partition {
    name: String,
    is_default: bool,
    max_time: Option<Millis>,
    default_memory: Option<DefaultMemory>,
    max_memory_per_cpu: Option<Bytes>,
}

pub(super) fn parse(text: &str) -> impl Iterator<Item = Partition> {
    Record::split(text, "PartitionName=").filter_map(|record| {
        Some(Partition {
            name: record.name()?.into(),
            is_default: record.text("Default") == Some("YES"),
            max_time: parse_duration(record.text("MaxTime")?, BareNumber::Minutes),
            default_memory: DefaultMemory::find(|key| record.size(key)),
            max_memory_per_cpu: record.size("MaxMemPerCPU"),
        })
    })
}

/// The partitions in which a job may run.
pub(super) struct JobPartitions<'a> {
    settings: &'a Settings,
    directives: &'a Directives,
    /// The list is empty if the job's partitions are not known.
    names: Vec<&'a str>,
}

impl<'a> JobPartitions<'a> {
    /// `is_overridden` says whether the submitter's environment chooses the partition.
    pub(super) fn new(
        settings: &'a Settings,
        directives: &'a Directives,
        is_overridden: bool,
    ) -> Self {
        let names = match directives.get(PARTITION) {
            _ if is_overridden || directives.contains(CLUSTERS) => Vec::new(),
            Some(list) => list
                .literal()
                .into_iter()
                .flat_map(|list| list.split(','))
                .collect(),
            None if settings.may_route_jobs || directives.contains(RESERVATION) => Vec::new(),
            None => {
                let defaults = settings.partitions.iter().filter(|it| it.is_default);
                defaults.map(|it| it.name.as_str()).collect()
            }
        };
        Self {
            settings,
            directives,
            names,
        }
    }

    /// Returns the job's partitions, or none unless the site describes all of them.
    fn described(&self) -> Vec<&'a Partition> {
        let found: Option<_> = self.names.iter().map(|name| self.find(name)).collect();
        found.unwrap_or_default()
    }

    fn find(&self, name: &str) -> Option<&'a Partition> {
        self.settings.partitions.iter().find(|it| it.name == name)
    }

    /// Returns the hosts on which the job may run, as far as that is known.
    pub(super) fn hosts(&self) -> Rc<[Host]> {
        // The nodes that are known may be those of another cluster.
        if self.directives.contains(CLUSTERS) {
            return Rc::default();
        }
        // The command line may name any partition for a script that has none.
        let is_open = self.names.is_empty() || !self.directives.contains(PARTITION);
        let is_usable = |partitions: &[String]| {
            is_open
                || partitions.is_empty()
                || partitions
                    .iter()
                    .any(|it| self.names.contains(&it.as_str()))
        };
        let nodes = self.settings.nodes.iter();
        let usable = nodes.filter(|node| is_usable(&node.partitions));
        usable.map(|node| node.host.clone()).collect()
    }

    pub(super) fn default_memory(&self) -> Option<DefaultMemory> {
        let own = self.described().first().and_then(|it| it.default_memory);
        own.or(self.settings.default_memory)
    }

    pub(super) fn max_memory_per_cpu(&self) -> Option<Bytes> {
        let own = self
            .described()
            .first()
            .and_then(|it| it.max_memory_per_cpu);
        own.or(self.settings.max_memory_per_cpu)
    }

    /// Returns the longest time limit that any of the job's partitions takes, if they all have one.
    pub(super) fn longest_time(&self) -> Option<LongestTime> {
        // Slurm shortens the limit of such a job to what its partition allows.
        if self.directives.contains(TIME_MIN) {
            return None;
        }
        let with_limit = |it: &'a Partition| Some((it.max_time?, it.name.as_str()));
        let limits: Option<Vec<_>> = self.described().into_iter().map(with_limit).collect();
        let (limit, name) = limits?.into_iter().max()?;
        Some(LongestTime {
            limit,
            set_by: format!("the partition {name}"),
            // A quality of service and a reservation can each lift a partition's limit, and a
            // plugin or the command line can choose another partition.
            is_certain: self.directives.contains(PARTITION)
                && !self.settings.may_route_jobs
                && !self.directives.contains(QOS)
                && !self.directives.contains(RESERVATION),
        })
    }

    /// Returns the partitions that the job could name.
    pub(super) fn choices(&self) -> Vec<QueueChoice> {
        if self.directives.contains(CLUSTERS) {
            return Vec::new();
        }
        let choice = |partition: &Partition| QueueChoice {
            option: format!("--partition={}", partition.name),
            max_time: partition.max_time,
        };
        self.settings.partitions.iter().map(choice).collect()
    }

    /// Returns a finding if the script names a partition that the site does not list.
    pub(super) fn check_existence(&self) -> Option<Finding> {
        let list = self.directives.get(PARTITION)?;
        if self.settings.partitions.is_empty() || list.is_placeholder() {
            return None;
        }
        let missing = self.names.iter().find(|name| self.find(name).is_none())?;
        let message = format!("the site lists no partition {missing:?}, so sbatch refuses the job");
        let known = Vec::from_iter(self.settings.partitions.iter().map(|it| it.name.as_str()));
        // A plugin may replace the name before Slurm looks it up.
        let finding = Finding::refusal(Code::BadDirective, !self.settings.may_route_jobs, message);
        Some(finding.at(list.line).fix(format!(
            "name one of {}, or give all of `scontrol show partition` as --context",
            known.join(", ")
        )))
    }
}
