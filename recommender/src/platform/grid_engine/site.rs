//! A cell's settings, from what `qconf` and `qhost` print.

use std::{collections::BTreeMap, rc::Rc};

use snugfit_engine::placement::Spread;
use snugfit_proto::{Bytes, grid_engine_size};

use crate::{
    document::lines::numbered,
    platform::{
        Consumable,
        cluster::{Host, ask},
    },
};

#[derive(Clone, Copy)]
pub(super) struct Complex {
    pub(super) consumable: Consumable,
    pub(super) default: Option<Bytes>,
}

#[derive(Clone)]
pub(super) struct Environment {
    pub(super) spread: Spread,
    /// Its execd adds up resident memory. Other makes add up address space.
    pub(super) is_son_of_grid_engine: bool,
}

#[derive(Default)]
pub(super) struct Site {
    complexes: BTreeMap<String, Complex>,
    environments: BTreeMap<String, Environment>,
    pub(super) hosts: Rc<[Host]>,
    /// Whether `qconf` may be asked for what the files leave out.
    may_ask: bool,
}

impl Site {
    pub(super) fn claims(text: &str) -> bool {
        let starts =
            |key: &str| numbered(text).any(|(_, line)| line.split_whitespace().next() == Some(key));
        numbered(text).any(|(_, line)| complex(line).is_some())
            || (starts("pe_name") && starts("allocation_rule"))
            || (starts("hostname") && starts("complex_values"))
            || (starts("qname") && starts("pe_list"))
            || (starts("HOSTNAME") && text.contains("MEMTOT"))
    }

    pub(super) fn of<'a>(texts: impl Iterator<Item = &'a str>, may_ask: bool) -> Self {
        let mut texts: Vec<String> = texts.map(String::from).collect();
        if may_ask && texts.is_empty() {
            let hosts = ask("qconf", &["-sel"]);
            texts.push(ask_for_each("-se", &hosts));
        }
        let mut site = Self {
            may_ask,
            ..Self::default()
        };
        let mut hosts = BTreeMap::new();
        for text in &texts {
            site.complexes
                .extend(numbered(text).filter_map(|(_, line)| complex(line)));
            site.environments.extend(environments(text));
            for host in listed_hosts(text) {
                hosts.entry(host.name.clone()).or_insert(host);
            }
            hosts.extend(described_hosts(text).map(|host| (host.name.clone(), host)));
        }
        if may_ask && site.complexes.is_empty() {
            site.complexes
                .extend(ask("qconf", &["-sc"]).lines().filter_map(complex));
        }
        Self {
            hosts: hosts.into_values().collect(),
            ..site
        }
    }

    pub(super) fn complex(&self, name: &str) -> Option<Complex> {
        self.complexes.get(name).copied()
    }

    /// A name with a wildcard may match several, and so is not known.
    pub(super) fn environment(&self, name: &str) -> Option<Environment> {
        let may_ask = self.may_ask && name.starts_with(char::is_alphanumeric);
        let asked = || {
            environments(&ask("qconf", &["-sp", name]))
                .pop()
                .map(|(_, found)| found)
        };
        self.environments
            .get(name)
            .cloned()
            .or_else(|| may_ask.then(asked)?)
    }

    pub(super) fn is_son_of_grid_engine(&self) -> bool {
        self.environments
            .values()
            .any(|own| own.is_son_of_grid_engine)
            || (self.may_ask
                && self.environments.is_empty()
                && ask("qconf", &["-help"]).starts_with("SGE 8.1."))
    }
}

/// The resources and every parallel environment, as `qconf` on the PATH gives them.
pub(crate) fn all_settings(_: &crate::platform::SiteCommands) -> Vec<String> {
    vec![
        ask("qconf", &["-sc"]),
        ask_for_each("-sp", &ask("qconf", &["-spl"])),
    ]
}

fn ask_for_each(option: &str, names: &str) -> String {
    let arguments: Vec<_> = names
        .split_whitespace()
        .flat_map(|name| [option, name])
        .collect();
    if arguments.is_empty() {
        String::new()
    } else {
        ask("qconf", &arguments)
    }
}

fn complex(line: &str) -> Option<(String, Complex)> {
    let words: Vec<_> = line.split_whitespace().take(7).collect();
    let [name, _, kind, "<=" | ">=" | "==", _, consumable, default] = words[..] else {
        return None;
    };
    let consumable = match &*consumable.to_ascii_uppercase() {
        "YES" => Consumable::Yes,
        // Once on each host, which for the script's own comes to the same.
        "JOB" | "HOST" => Consumable::Job,
        "NO" => Consumable::No,
        _ => return None,
    };
    (kind.eq_ignore_ascii_case("MEMORY") && !name.starts_with('#')).then(|| {
        (
            name.into(),
            Complex {
                consumable,
                default: grid_engine_size(default),
            },
        )
    })
}

/// The `key value` listings that each start with `first_key`.
fn listings(text: &str, first_key: &str) -> Vec<BTreeMap<String, String>> {
    let (mut listings, mut continued) = (Vec::<BTreeMap<String, String>>::new(), None);
    for (_, line) in numbered(text) {
        let line = line.trim();
        let (key, value) = match continued {
            Some(key) => (key, line),
            None => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        listings.extend((key == first_key && continued.is_none()).then(BTreeMap::new));
        continued = value.ends_with('\\').then_some(key);
        if let Some(listing) = listings.last_mut() {
            *listing.entry(key.into()).or_default() += value.trim_end_matches('\\').trim();
        }
    }
    listings
}

fn environments(text: &str) -> Vec<(String, Environment)> {
    let read = |listing: BTreeMap<String, String>| {
        let spread = match &**listing.get("allocation_rule")? {
            "$pe_slots" => Spread::OneHost,
            rule => Spread::Anywhere {
                at_least: rule.parse().unwrap_or(1).max(1),
            },
        };
        // No other make has this key.
        let is_son_of_grid_engine = listing.contains_key("qsort_args");
        Some((
            listing.get("pe_name")?.clone(),
            Environment {
                spread,
                is_son_of_grid_engine,
            },
        ))
    };
    listings(text, "pe_name")
        .into_iter()
        .filter_map(read)
        .collect()
}

/// From `qconf -se`.
fn described_hosts(text: &str) -> impl Iterator<Item = Host> {
    listings(text, "hostname")
        .into_iter()
        .filter_map(|listing| {
            let values = |key: &str| -> BTreeMap<String, Bytes> {
                let items = listing
                    .get(key)
                    .into_iter()
                    .flat_map(|list| list.split([',', ' ']));
                let pairs = items.filter_map(|item| item.split_once('='));
                pairs
                    .filter_map(|(name, value)| Some((name.into(), grid_engine_size(value)?)))
                    .collect()
            };
            Some(Host {
                name: listing.get("hostname")?.clone(),
                cpus: listing.get("processors")?.parse().ok()?,
                memory: *values("load_values").get("mem_total")?,
                capacities: values("complex_values"),
            })
        })
}

/// From `qhost`. What its `-F` shows is what is left at the moment, and so no capacity.
fn listed_hosts(text: &str) -> impl Iterator<Item = Host> {
    let rows = numbered(text).map(|(_, line)| line.split_whitespace().collect::<Vec<_>>());
    let mut rows = rows.skip_while(|row| row.first() != Some(&"HOSTNAME"));
    let titles = rows.next().unwrap_or_default();
    rows.filter_map(move |row| {
        let cell = |title| row.get(titles.iter().position(|own| *own == title)?);
        Some(Host {
            name: (*row.first()?).into(),
            cpus: cell("NCPU")?.parse().ok()?,
            memory: grid_engine_size(cell("MEMTOT")?)?,
            capacities: BTreeMap::new(),
        })
    })
}
