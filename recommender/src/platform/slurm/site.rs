//! This module reads a site's settings from what `scontrol show` prints about its configuration,
//! its nodes and its partitions.

use std::{cell::OnceCell, collections::BTreeMap};

use snugfit_engine::resource::Measure;
use snugfit_proto::Bytes;

use super::{
    nodes::{self, Node},
    options::{MEM, MEM_PER_CPU},
    partitions::{self, Partition},
};
use crate::{document::lines::numbered, platform::SiteCommands};

pub(super) const SCONTROL: &str = "scontrol";

pub(super) struct SlurmSite {
    /// The settings from the given files. If no file describes the site, the cell stays empty until
    /// `scontrol` is asked.
    settings: OnceCell<Settings>,
}

impl SlurmSite {
    pub(super) fn from_texts(texts: &[&str]) -> Self {
        let settings = if texts.is_empty() {
            OnceCell::new()
        } else {
            OnceCell::from(Settings::parse(texts))
        };
        Self { settings }
    }

    pub(super) fn settings(&self, commands: &SiteCommands) -> &Settings {
        self.settings.get_or_init(|| {
            let show = |subject| {
                // Without `--all`, hidden partitions and their nodes are left out.
                let output = commands.output(SCONTROL, &["--all", "show", subject]);
                output.unwrap_or_default()
            };
            let config = show("config");
            // If `scontrol` cannot show the configuration, it cannot show the nodes either.
            if config.is_empty() {
                return Settings::parse(&[]);
            }
            Settings::parse(&[&config, &show("node"), &show("partition")])
        })
    }
}

/// What is known of a site's settings.
pub(super) struct Settings {
    /// The memory figure that the site holds a job to.
    pub(super) measure: Measure,
    /// Whether a job's `MaxRSS` includes the page cache.
    pub(super) accounting_includes_cache: bool,
    pub(super) default_memory: Option<DefaultMemory>,
    pub(super) max_memory_per_cpu: Option<Bytes>,
    /// Whether a plugin sees each submission, and so may choose the job's partition.
    pub(super) may_route_jobs: bool,
    pub(super) nodes: Vec<Node>,
    pub(super) partitions: Vec<Partition>,
}

/// The memory that a job gets if it requests none.
#[derive(Clone, Copy)]
pub(super) struct DefaultMemory {
    /// The option that would request the same memory with `size` as its value.
    pub(super) option: &'static str,
    pub(super) size: Bytes,
}

impl DefaultMemory {
    /// Returns the default among the settings of a site or a partition, given the size of each key.
    pub(super) fn find(size_of: impl Fn(&str) -> Option<Bytes>) -> Option<Self> {
        let keys = [("DefMemPerCPU", MEM_PER_CPU), ("DefMemPerNode", MEM)];
        keys.into_iter().find_map(|(key, option)| {
            let size = size_of(key)?;
            Some(Self { option, size })
        })
    }
}

impl Settings {
    /// Returns whether the text is the output of `scontrol show config`, `node` or `partition`.
    pub(super) fn occur_in(text: &str) -> bool {
        parse_parameters(text).any(|(key, _)| key == "JobAcctGatherType")
            || nodes::parse(text).next().is_some()
            || partitions::parse(text).next().is_some()
    }

    fn parse(texts: &[&str]) -> Self {
        let parameters = texts.iter().flat_map(|text| parse_parameters(text));
        let config = Config(parameters.collect());
        Self {
            measure: config.measure(),
            accounting_includes_cache: config.accounting_includes_cache(),
            default_memory: DefaultMemory::find(|key| config.number(key).map(Bytes::mib)),
            max_memory_per_cpu: config.number("MaxMemPerCPU").map(Bytes::mib),
            may_route_jobs: config
                .0
                .get("JobSubmitPlugins")
                .is_some_and(|list| *list != "(null)"),
            nodes: texts.iter().flat_map(|text| nodes::parse(text)).collect(),
            partitions: texts
                .iter()
                .flat_map(|text| partitions::parse(text))
                .collect(),
        }
    }
}

/// The values that `scontrol show config` prints, by their keys.
struct Config<'a>(BTreeMap<&'a str, &'a str>);

impl Config<'_> {
    fn measure(&self) -> Measure {
        if self.number("VSizeFactor").is_some() {
            return Measure::AddressSpace { is_summed: true };
        }
        // Slurm polls a job's processes and adds up their resident memory. That sum is harmless if
        // it counts each shared page once (UsePss), or if only a cgroup enforces the limit.
        let counts_shared_pages_once = self.mentions("JobAcctGatherParams", "usepss");
        let only_cgroup_enforces = self.mentions("TaskPlugin", "cgroup")
            && !self.mentions("JobAcctGatherParams", "overmemorykill");
        if counts_shared_pages_once || only_cgroup_enforces {
            Measure::Need
        } else {
            Measure::SummedRss
        }
    }

    /// From release 23.11, the cgroup plugin counts the page cache unless it is told not to.
    fn accounting_includes_cache(&self) -> bool {
        let release = || -> Option<(u32, u32)> {
            let mut numbers = self.0.get("SLURM_VERSION")?.split('.');
            Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        };
        self.mentions("JobAcctGatherType", "cgroup")
            && !self.mentions("JobAcctGatherParams", "no_file_cache")
            && release().is_some_and(|release| release >= (23, 11))
    }

    /// Returns whether the key's value contains `word`, which has to be given in lower case.
    fn mentions(&self, key: &str, word: &str) -> bool {
        let value = self.0.get(key);
        value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
    }

    /// Returns the number with which the key's value starts. Zero gives `None`, because Slurm
    /// prints zero for a limit that is not set.
    fn number(&self, key: &str) -> Option<u64> {
        let first_word = self.0.get(key)?.split(' ').next()?;
        first_word.parse().ok().filter(|&number| number > 0)
    }
}

/// Returns the key and the value of each `KEY = VALUE` line.
fn parse_parameters(text: &str) -> impl Iterator<Item = (&str, &str)> {
    numbered(text)
        .filter_map(|(_, line)| line.split_once(" = "))
        .map(|(key, value)| (key.trim(), value.trim()))
}
