//! This module parses a site's settings from what `qconf` and `qhost` print.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use snugfit_engine::placement::Spread;
use snugfit_proto::{Bytes, grid_engine_size};

use super::queues::Queue;
use crate::{
    document::lines::numbered,
    platform::{Consumable, cluster::Host},
};

/// A site's definition of one memory resource. Grid Engine calls such a definition a complex.
#[derive(Clone, Copy)]
pub(super) struct Complex {
    pub(super) consumable: Consumable,
    /// The value that a job gets if it does not request the resource.
    pub(super) default: Option<Bytes>,
}

/// A site's rule for giving a job several slots.
#[derive(Clone, Copy)]
pub(super) struct ParallelEnvironment {
    pub(super) spread: Spread,
    /// Whether the listing comes from Son of Grid Engine, which is one of Grid Engine's variants.
    pub(super) is_son_of_grid_engine: bool,
}

/// What is known of a site's settings.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) complexes: BTreeMap<String, Complex>,
    pub(super) environments: BTreeMap<String, ParallelEnvironment>,
    pub(super) hosts: Rc<[Host]>,
    pub(super) queues: Vec<Queue>,
    /// Whether `queues` came from `qconf`, and so holds all of the site's queues.
    pub(super) has_all_queues: bool,
    /// The names and shortcuts of all resources. The set is empty unless all of them are known.
    pub(super) resource_names: BTreeSet<String>,
}

impl Settings {
    /// Returns whether the text is the output of `qconf -sc`, `-sp`, `-se` or `-sq`, or of `qhost`.
    pub(super) fn occur_in(text: &str) -> bool {
        let has_key =
            |key: &str| numbered(text).any(|(_, line)| line.split_whitespace().next() == Some(key));
        parse_complexes(text).next().is_some()
            || (has_key("pe_name") && has_key("allocation_rule"))
            || (has_key("hostname") && has_key("complex_values"))
            || (has_key("qname") && has_key("pe_list"))
            || (has_key("HOSTNAME") && text.contains("MEMTOT"))
    }

    pub(super) fn parse(texts: &[&str]) -> Self {
        let mut complexes = BTreeMap::new();
        let mut environments = BTreeMap::new();
        let mut hosts = BTreeMap::new();
        for text in texts {
            complexes.extend(parse_complexes(text));
            environments.extend(parse_environments(text));
            // `qconf -se` counts before `qhost`, because only it gives a host's capacities.
            for host in parse_qhost(text) {
                hosts.entry(host.name.clone()).or_insert(host);
            }
            for host in listings(text, "hostname").iter().filter_map(parse_host) {
                hosts.insert(host.name.clone(), host);
            }
        }
        Self {
            complexes,
            environments,
            hosts: hosts.into_values().collect(),
            queues: texts.iter().flat_map(|text| parse_queues(text)).collect(),
            has_all_queues: false,
            resource_names: texts
                .iter()
                .flat_map(|text| parse_resource_names(text))
                .collect(),
        }
    }
}

/// Returns the memory resources, with their names, from the output of `qconf -sc`.
pub(super) fn parse_complexes(text: &str) -> impl Iterator<Item = (String, Complex)> {
    numbered(text).filter_map(|(_, line)| parse_complex(line))
}

/// Returns every name and shortcut in the output of `qconf -sc`, or none if that is only an excerpt.
pub(super) fn parse_resource_names(text: &str) -> BTreeSet<String> {
    /// Every site has these resources.
    const BUILT_IN: [&str; 3] = ["arch", "qname", "tmpdir"];
    let mut names = BTreeSet::new();
    for (_, line) in numbered(text) {
        let columns: Vec<_> = line.split_whitespace().take(8).collect();
        if let [name, shortcut, _, _, "YES" | "NO" | "FORCED", _, _, _] = columns[..] {
            names.extend([name.to_owned(), shortcut.to_owned()]);
        }
    }
    if !BUILT_IN.iter().all(|name| names.contains(*name)) {
        names.clear();
    }
    names
}

fn parse_queues(text: &str) -> Vec<Queue> {
    let listings = listings(text, "qname");
    listings.iter().filter_map(Queue::from_listing).collect()
}

fn parse_complex(line: &str) -> Option<(String, Complex)> {
    let columns: Vec<_> = line.split_whitespace().take(7).collect();
    let [name, _, kind, "<=" | ">=" | "==", _, consumable, default] = columns[..] else {
        return None;
    };
    if name.starts_with('#') || !kind.eq_ignore_ascii_case("MEMORY") {
        return None;
    }
    let consumable = match consumable.to_ascii_uppercase().as_str() {
        "YES" => Consumable::Yes,
        // `HOST` reserves the value once on each host. On the host that runs the script, that is
        // the same as once for the job.
        "JOB" | "HOST" => Consumable::Job,
        "NO" => Consumable::No,
        _ => return None,
    };
    let complex = Complex {
        consumable,
        default: grid_engine_size(default),
    };
    Some((name.into(), complex))
}

/// The `key value` lines with which `qconf` describes one object.
pub(super) type Listing<'a> = BTreeMap<&'a str, String>;

/// Splits the text into listings, each of which starts with `first_key`. A backslash at the end of
/// a line continues its value on the next line.
fn listings<'a>(text: &'a str, first_key: &str) -> Vec<Listing<'a>> {
    let mut listings: Vec<Listing<'a>> = Vec::new();
    let mut continued_key = None;
    for (_, line) in numbered(text) {
        let line = line.trim();
        let (key, value) = match continued_key {
            Some(key) => (key, line),
            None => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        if key == first_key && continued_key.is_none() {
            listings.push(Listing::new());
        }
        continued_key = value.ends_with('\\').then_some(key);
        if let Some(listing) = listings.last_mut() {
            let joined: &mut String = listing.entry(key).or_default();
            if !joined.is_empty() {
                joined.push(' ');
            }
            *joined += value.trim_end_matches('\\').trim();
        }
    }
    listings
}

/// Returns the parallel environments, with their names, from the output of `qconf -sp`.
pub(super) fn parse_environments(text: &str) -> Vec<(String, ParallelEnvironment)> {
    let listings = listings(text, "pe_name");
    listings.iter().filter_map(parse_environment).collect()
}

fn parse_environment(listing: &Listing<'_>) -> Option<(String, ParallelEnvironment)> {
    let spread = match listing.get("allocation_rule")?.as_str() {
        "$pe_slots" => Spread::OneHost,
        // A number is the slots on each host. Under any other rule a host may get a single slot.
        rule => Spread::Anywhere {
            at_least: rule.parse().unwrap_or(1).max(1),
        },
    };
    let environment = ParallelEnvironment {
        spread,
        // No other variant of Grid Engine has this key.
        is_son_of_grid_engine: listing.contains_key("qsort_args"),
    };
    Some((listing.get("pe_name")?.clone(), environment))
}

/// Parses one host from the output of `qconf -se`.
fn parse_host(listing: &Listing<'_>) -> Option<Host> {
    Some(Host {
        name: listing.get("hostname")?.clone(),
        cpus: listing.get("processors")?.parse().ok()?,
        memory: *parse_sizes(listing, "load_values").get("mem_total")?,
        capacities: parse_sizes(listing, "complex_values"),
    })
}

/// Returns the sizes in the list of `NAME=VALUE` items that the listing has under `key`.
fn parse_sizes(listing: &Listing<'_>, key: &str) -> BTreeMap<String, Bytes> {
    let mut sizes = BTreeMap::new();
    let Some(list) = listing.get(key) else {
        return sizes;
    };
    for item in list.split([',', ' ']) {
        if let Some((name, value)) = item.split_once('=')
            && let Some(size) = grid_engine_size(value)
        {
            sizes.insert(name.into(), size);
        }
    }
    sizes
}

/// Returns the hosts from the output of `qhost`. They have no capacities, because `qhost -F` shows
/// only what is left of a resource at the moment.
fn parse_qhost(text: &str) -> impl Iterator<Item = Host> {
    let mut rows = numbered(text)
        .map(|(_, line)| line.split_whitespace().collect::<Vec<_>>())
        .skip_while(|row| row.first() != Some(&"HOSTNAME"));
    let titles = rows.next().unwrap_or_default();
    rows.filter_map(move |row| {
        let cell = |column| row.get(titles.iter().position(|title| *title == column)?);
        Some(Host {
            name: (*row.first()?).into(),
            cpus: cell("NCPU")?.parse().ok()?,
            memory: grid_engine_size(cell("MEMTOT")?)?,
            capacities: BTreeMap::new(),
        })
    })
}
