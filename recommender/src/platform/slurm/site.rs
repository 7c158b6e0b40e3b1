//! A cluster's settings, from `scontrol show config` and `scontrol show node`.

use std::{collections::BTreeMap, rc::Rc};

use snugfit_engine::resource::Measure;
use snugfit_proto::Bytes;

use crate::{
    document::lines::numbered,
    platform::cluster::{Host, ask},
};

pub(super) struct Site {
    pub(super) measure: Measure,
    /// With the option that it stands in for.
    pub(super) default_memory: Option<(&'static str, Bytes)>,
    pub(super) most_per_cpu: Option<Bytes>,
    pub(super) hosts: Rc<[Host]>,
}

impl Site {
    pub(super) fn claims(text: &str) -> bool {
        settings(text).any(|(key, _)| key == "JobAcctGatherType") || hosts(text).next().is_some()
    }

    pub(super) fn of<'a>(texts: impl Iterator<Item = &'a str>, may_ask: bool) -> Self {
        let mut texts: Vec<String> = texts.map(String::from).collect();
        if may_ask && texts.is_empty() {
            texts.push(ask("scontrol", &["show", "config"]));
            texts.extend((!texts[0].is_empty()).then(|| ask("scontrol", &["show", "node"])));
        }
        let settings: BTreeMap<_, _> = texts.iter().flat_map(|text| settings(text)).collect();
        let has = |key, word: &str| {
            settings
                .get(key)
                .is_some_and(|value| value.to_ascii_lowercase().contains(word))
        };
        let number = |key| {
            settings
                .get(key)?
                .split(' ')
                .next()?
                .parse()
                .ok()
                .filter(|&number| number > 0)
        };
        let polls = has("JobAcctGatherParams", "overmemorykill");
        let measure = if number("VSizeFactor").is_some() {
            Measure::AddressSpace { is_summed: true }
        } else if has("JobAcctGatherParams", "usepss") || (has("TaskPlugin", "cgroup") && !polls) {
            Measure::Need
        } else {
            Measure::SummedRss
        };
        let defaults = [
            ("--mem-per-cpu", "DefMemPerCPU"),
            ("--mem", "DefMemPerNode"),
        ];
        Self {
            measure,
            default_memory: defaults
                .into_iter()
                .find_map(|(name, key)| Some((name, Bytes::mib(number(key)?)))),
            most_per_cpu: number("MaxMemPerCPU").map(Bytes::mib),
            hosts: texts.iter().flat_map(|text| hosts(text)).collect(),
        }
    }
}

fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    numbered(text)
        .filter_map(|(_, line)| line.split_once(" = "))
        .map(|(key, value)| (key.trim(), value.trim()))
}

fn hosts(text: &str) -> impl Iterator<Item = Host> {
    text.split("NodeName=").skip(1).filter_map(|record| {
        let number = |key| {
            record
                .split_whitespace()
                .find_map(|word| word.strip_prefix(key))?
                .parse::<u32>()
                .ok()
        };
        Some(Host {
            name: record.split_whitespace().next()?.into(),
            cpus: number("CPUTot=")?,
            memory: Bytes::mib(number("RealMemory=")?.into()),
            capacities: BTreeMap::new(),
        })
    })
}
