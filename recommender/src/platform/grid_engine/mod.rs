//! Scripts for Grid Engine's `qsub`.

mod directives;
mod import;
pub(crate) mod jsv;
mod site;

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{Per, RequestField, SchedulerRequest, Slots, Spread},
    resource::{Measure, Setting, Value},
};
use snugfit_proto::{Booked, Bytes, Scheduler, grid_engine_size};

use self::site::Site;
use super::{
    Consumable, Context, File, PlacementOptions, Platform,
    cluster::{Body, Dialect, Directives, Reading, Target, Wording},
    interface::Markers,
};
use crate::{document::Problem, import::HistoryFormat, platform::legacy::Units};

pub(crate) use self::site::all_settings;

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

const MARKERS: Markers =
    Markers::of_scripts("Grid Engine", "#$", &["sh", "bash", "sge", "qsub", "job"]);

pub(super) struct GridEngine;

impl Platform for GridEngine {
    fn name(&self) -> &'static str {
        Scheduler::GridEngine.platform()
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
        Measure::AddressSpace { is_summed: true }
    }
}

fn read_all(files: &[&File], context: Context<'_>) -> Vec<Result<Units, Problem>> {
    let site = Site::of(DIALECT.site_texts(files), context.site.is_enabled());
    DIALECT.units(files, |file| Ok(read(file, &site, context)))
}

fn read(file: &File, site: &Site, context: Context<'_>) -> Reading {
    let options = context.options;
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
                && matches!(options.consumable, Some(Consumable::Yes | Consumable::No)) =>
        {
            let message = "--consumable is taken to mean that all the slots are on one host";
            assumptions.push(
                Finding::new(Code::OneHostAssumed, message)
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
        context,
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
        booking: SchedulerRequest {
            wording: &Wording,
            fields: amounts,
            slots: Slots {
                range_end: range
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
            workers_follow_slots: body.workers_follow_slots,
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
    context: Context<'_>,
    address_space: Measure,
) -> Vec<RequestField> {
    let options = context.options;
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
        let is_reserved = |name| {
            site.complex(name)
                .is_some_and(|own| own.consumable != Consumable::No)
        };
        let (name, kind) = unwritten()
            .find(|(name, _)| is_reserved(name))
            .unwrap_or(RESOURCES[0]);
        found.push((name, kind, Setting::unset(line)));
    }
    let amount = |(index, (name, kind, value)): (usize, (&str, Kind, _))| {
        let (stated, configured) = (
            options.consumable,
            site.complex(name).map(|own| own.consumable),
        );
        let consumable = match (index, name) {
            (0, _) => stated.or(configured),
            // It is seldom booked, and its limit is then not multiplied.
            (_, "h_rss") => configured,
            _ => configured.or(stated),
        };
        let per = match (consumable, context.booked) {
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
        let is_reserved = consumable
            .map(|own| own != Consumable::No)
            .or((per == Per::Job).then_some(true));
        RequestField {
            name: name.into(),
            value,
            per,
            measure,
            is_reserved,
        }
    };
    found.into_iter().enumerate().map(amount).collect()
}
