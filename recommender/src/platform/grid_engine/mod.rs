//! Scripts for Grid Engine's `qsub`.

mod directives;
mod site;

use snugfit_proto::{Booked, Bytes, Scheduler, grid_engine_size};

use self::site::Site;
pub(crate) use self::site::{Consumable, all_settings};
use super::{
    File, Platform, Setting, Situation, Units, Value, Wishes,
    cluster::{Amount, Body, Booking, Dialect, Directives, Per, Reading, Slots, Spread, Target},
};
use crate::{document::Problem, finding::Finding, sizing::Measure};

const DIALECT: Dialect = Dialect {
    scheduler: Scheduler::GridEngine,
    unit: "qsub",
    occurs_in: directives::occur_in,
    read: directives::read,
    export: "#$ -v ",
    has_bare_mib: false,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Multiplied by the slots unless it is consumable per job.
    AddressLimit,
    /// Some makes kill at it.
    ResidentLimit,
    /// It only chooses the host.
    Reservation,
}

/// Those that stand for a job's memory, the most telling first. A site's own `mem` may be any kind.
const RESOURCES: [(&str, Kind); 9] = [
    ("h_vmem", Kind::AddressLimit),
    ("h_data", Kind::AddressLimit),
    ("s_vmem", Kind::AddressLimit),
    ("mem", Kind::AddressLimit),
    ("m_mem_free", Kind::ResidentLimit),
    ("h_rss", Kind::ResidentLimit),
    ("mem_free", Kind::Reservation),
    ("virtual_free", Kind::Reservation),
    ("ram_free", Kind::Reservation),
];

pub(crate) fn memory_resources() -> impl Iterator<Item = &'static str> {
    RESOURCES.into_iter().map(|(name, _)| name)
}

pub(super) struct GridEngine;

impl Platform for GridEngine {
    fn name(&self) -> &'static str {
        Scheduler::GridEngine.platform()
    }

    fn claims_text(&self, text: &str) -> bool {
        directives::occur_in(text) || Site::claims(text)
    }

    fn read(&self, files: &[&File], situation: Situation<'_>) -> Vec<Result<Units, Problem>> {
        let site = Site::of(DIALECT.site_texts(files), situation.wishes.may_ask);
        DIALECT.units(files, |file| Ok(read(file, &site, situation.wishes)))
    }
}

fn read(file: &File, site: &Site, wishes: &Wishes) -> Reading {
    let (directives, body) = (
        directives::read(file.document.text()),
        Body::read(file.document.text()),
    );
    let (line, mut assumptions) = (directives.last_in_header.unwrap_or(1), Vec::new());
    let environment = directives
        .get("pe")
        .map(|name| site.environment(&name.text));
    let range = directives
        .get("slots")
        .map(|slots| slots.setting(directives::slot_range));
    let range = range.unwrap_or(Setting {
        value: Value::Default(1..=1),
        line,
    });
    let spread = match (
        environment
            .as_ref()
            .map(|known| known.as_ref().map(|own| own.spread)),
        range.get(),
    ) {
        (None, _) => Spread::OneHost,
        (Some(Some(Spread::Anywhere { at_least })), Some(range))
            if at_least > 1 && at_least >= *range.end() =>
        {
            Spread::OneHost
        }
        (Some(Some(spread)), _) => spread,
        (Some(None), _)
            if !body.uses_mpi
                && matches!(wishes.consumable, Some(Consumable::Yes | Consumable::No)) =>
        {
            let message = "--consumable is taken to mean that all the slots are on one host";
            assumptions.push(
                Finding::note("one-host-assumed", message)
                    .fix("give `qconf -sp NAME` as --context"),
            );
            Spread::OneHost
        }
        (Some(None), _) => Spread::Unknown,
    };
    let sums_resident = environment
        .flatten()
        .is_some_and(|own| own.is_son_of_grid_engine)
        || site.is_son_of_grid_engine();
    let amounts = amounts(
        &directives,
        site,
        wishes,
        Measure::AddressSpace {
            is_summed: !sums_resident,
        },
    );
    let memory = amounts.iter().map(|amount| Target {
        name: amount.name.clone(),
        new: Ok(format!("#$ -l {}=", amount.name)),
    });
    Reading {
        memory: memory.collect(),
        slots: Target {
            name: "slots".into(),
            new: Err("the script names no parallel environment; add `#$ -pe NAME 1`"),
        },
        booking: Booking {
            amounts,
            slots: Slots {
                most: range
                    .get()
                    .filter(|range| range.start() < range.end())
                    .map(|range| *range.end()),
                count: range.map(|range| *range.start()),
                step: 1,
                are_fixed: body.uses_mpi
                    || spread != Spread::OneHost
                    || directives.get("pe").is_none(),
                spread,
                noun: "slot",
            },
            heap: body.heap,
            threads: body.threads,
            follows_slots: body.follows_slots,
            has_sized_steps: false,
        },
        directives,
        hosts: site.hosts.clone(),
        most_per_slot: None,
        assumptions,
    }
}

/// Those that the script names, then the limits that the site sets by default.
fn amounts(
    directives: &Directives,
    site: &Site,
    wishes: &Wishes,
    address_space: Measure,
) -> Vec<Amount> {
    let line = directives.last_in_header.unwrap_or(1);
    let written = RESOURCES.into_iter().filter_map(|(name, kind)| {
        Some((name, kind, directives.get(name)?.setting(grid_engine_size)))
    });
    let unwritten = || {
        RESOURCES
            .into_iter()
            .filter(|(name, _)| directives.get(name).is_none())
    };
    let defaults = unwritten()
        .filter(|(_, kind)| *kind != Kind::Reservation)
        .filter_map(|(name, kind)| {
            let size = site
                .complex(name)?
                .default
                .filter(|&size| size > Bytes(0))?;
            Some((
                name,
                kind,
                Setting {
                    value: Value::Default(size),
                    line,
                },
            ))
        });
    let mut found: Vec<_> = written.chain(defaults).collect();
    if found.is_empty() {
        let is_booked = |name| {
            site.complex(name)
                .is_some_and(|own| own.consumable != Consumable::No)
        };
        let (name, kind) = unwritten()
            .find(|(name, _)| is_booked(name))
            .unwrap_or(RESOURCES[0]);
        found.push((name, kind, Setting::unset(line)));
    }
    let amount = |(index, (name, kind, value)): (usize, (&str, Kind, _))| {
        let (stated, configured) = (
            wishes.consumable,
            site.complex(name).map(|own| own.consumable),
        );
        let consumable = match (index, name) {
            (0, _) => stated.or(configured),
            // It is seldom booked, and its limit is then not multiplied.
            (_, "h_rss") => configured,
            _ => configured.or(stated),
        };
        let per = match (consumable, wishes.seen) {
            (Some(Consumable::Yes), _) => Per::Slot,
            (Some(Consumable::No), _) if kind == Kind::AddressLimit => Per::Slot,
            (Some(Consumable::No | Consumable::Job), _) => Per::Job,
            (None, Booked::PerSlot) if name == "h_vmem" => Per::Slot,
            (None, Booked::PerJob) if name == "h_vmem" => Per::Job,
            (None, _) => Per::Unknown,
        };
        let measure = if kind == Kind::AddressLimit {
            address_space
        } else {
            Measure::SummedRss
        };
        let is_booked = consumable
            .map(|own| own != Consumable::No)
            .or((per == Per::Job).then_some(true));
        Amount {
            name: name.into(),
            value,
            per,
            measure,
            is_booked,
        }
    };
    found.into_iter().enumerate().map(amount).collect()
}
