//! This module reads what `scontrol show node` prints.

use std::collections::BTreeMap;

use snugfit_proto::Bytes;

use crate::platform::cluster::Host;

/// Slurm gives a node this much memory if its configuration states none.
pub(super) const UNSET_MEMORY: Bytes = Bytes::mib(1);

pub(super) struct Node {
    /// The node with the CPUs and the memory that are left for jobs.
    pub(super) host: Host,
    pub(super) partitions: Vec<String>,
}

/// The description of one node or partition, which is its name followed by `KEY=VALUE` words.
pub(super) struct Record<'a>(&'a str);

impl<'a> Record<'a> {
    /// Returns the records in a text, each of which starts after `name_key`.
    pub(super) fn split(text: &'a str, name_key: &'static str) -> impl Iterator<Item = Self> {
        text.split(name_key).skip(1).map(Self)
    }

    pub(super) fn name(&self) -> Option<&'a str> {
        self.0.split_whitespace().next()
    }

    pub(super) fn text(&self, key: &str) -> Option<&'a str> {
        let mut words = self.0.split_whitespace();
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// Returns `None` for `UNLIMITED` and for zero, both of which stand for a value that is not
    /// set.
    pub(super) fn number(&self, key: &str) -> Option<u32> {
        self.text(key)?.parse().ok().filter(|&number| number > 0)
    }

    pub(super) fn size(&self, key: &str) -> Option<Bytes> {
        Some(Bytes::mib(self.number(key)?.into()))
    }
}

pub(super) fn parse(text: &str) -> impl Iterator<Item = Node> {
    Record::split(text, "NodeName=").filter_map(|record| parse_node(&record))
}

fn parse_node(record: &Record<'_>) -> Option<Node> {
    let kept_for_system = record.size("MemSpecLimit").unwrap_or_default();
    let partitions = record.text("Partitions").into_iter();
    Some(Node {
        host: Host {
            name: record.name()?.into(),
            // The effective CPUs leave out the cores that are kept for the system.
            cpus: record.number("CPUEfctv").or(record.number("CPUTot"))?,
            memory: record.size("RealMemory")? - kept_for_system,
            capacities: BTreeMap::new(),
        },
        partitions: partitions
            .flat_map(|list| list.split(','))
            .map(String::from)
            .collect(),
    })
}
