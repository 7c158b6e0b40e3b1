//! The command `remove`, with which an administrator deletes bad data.

use std::{collections::BTreeMap, fmt::Write};

use clap::{ArgGroup, Args};
use jiff::Timestamp;
use snugfit_proto::{
    Cursor, MAX_BATCH, Name, Profile, ProfileId, ShortName, StoreError, Upkeep, Workload, Writer,
    read_all, text,
};

use crate::server::TOKEN_ID_DIGITS;

/// The summary names at most this many workloads.
const WORKLOADS_SHOWN: usize = 20;

const SELECTING_FLAGS: [&str; 9] = [
    "id",
    "since",
    "until",
    "written_by",
    "received_since",
    "received_until",
    "scope",
    "workload",
    "machine",
];

// A profile is removed if it meets all the conditions that are given.
#[derive(Args)]
#[command(group(ArgGroup::new("condition").multiple(true)))]
#[command(group(ArgGroup::new("selection").multiple(true).required(true).args(SELECTING_FLAGS)))]
pub(crate) struct Removal {
    /// Only the profile with this id; it can be repeated
    #[arg(long, value_name = "ID", group = "condition", value_parser = name::<1024>)]
    id: Vec<ProfileId>,
    /// Only runs that started at this day or time, in UTC, or later
    #[arg(long, value_name = "TIME", group = "condition", value_parser = text::timestamp)]
    since: Option<Timestamp>,
    /// Only runs that started before this day or time
    #[arg(long, value_name = "TIME", group = "condition", value_parser = text::timestamp)]
    until: Option<Timestamp>,
    /// Only runs that this token reported; `snugfit-collector tokens` prints the ids
    #[arg(long, value_name = "TOKEN_ID", group = "condition", value_parser = token_id)]
    written_by: Option<ShortName>,
    /// Only runs that a token reported at this time or later, whatever start they claim
    #[arg(long, value_name = "TIME", group = "condition", value_parser = text::timestamp)]
    received_since: Option<Timestamp>,
    /// Only runs that a token reported before this time
    #[arg(long, value_name = "TIME", group = "condition", value_parser = text::timestamp)]
    received_until: Option<Timestamp>,
    /// Only runs in this scope
    #[arg(long, value_name = "NAME", group = "condition")]
    scope: Option<String>,
    /// Only runs of workloads with this name
    #[arg(long, value_name = "NAME", group = "condition")]
    workload: Option<String>,
    /// Clear what agents have reported of this machine type's memory; it can be repeated
    #[arg(long, value_name = "TYPE", value_parser = name::<80>, conflicts_with = "condition")]
    machine: Vec<ShortName>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

fn name<const MAX: usize>(text: &str) -> Result<Name<MAX>, String> {
    Name::try_from(text.to_owned()).map_err(|problem| format!("it {problem}"))
}

fn token_id(text: &str) -> Result<ShortName, String> {
    if text.len() == TOKEN_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(Name::fit(&text.to_ascii_lowercase()));
    }
    Err(format!(
        "a token's id is {TOKEN_ID_DIGITS} hexadecimal digits; `snugfit-collector tokens FILE` prints it"
    ))
}

/// What a removal has deleted, or would delete.
#[derive(Default)]
struct Tally {
    runs: BTreeMap<Workload, u64>,
    machine_types: u64,
}

impl Removal {
    /// Returns whether a period ends no later than it starts, which can only be a mistake.
    pub(crate) fn has_empty_period(&self) -> bool {
        let periods = [
            self.since.zip(self.until),
            self.received_since.zip(self.received_until),
        ];
        periods
            .iter()
            .flatten()
            .any(|(since, until)| since >= until)
    }

    /// Removes what the conditions select, and returns a summary for the user.
    pub(crate) fn run(&self, store: &dyn Upkeep) -> Result<String, StoreError> {
        let mut tally = Tally::default();
        if !self.id.is_empty() {
            let mut ids = self.id.clone();
            ids.sort();
            ids.dedup();
            for id in &ids {
                self.remove_matching(store, Vec::from_iter(store.profile(id)?), &mut tally)?;
            }
        } else if self.selects_runs() {
            let mut next = Some(Cursor::default());
            while let Some(cursor) = next {
                let page = store.dump(&cursor)?;
                next = cursor.after(&page);
                self.remove_matching(store, page.items, &mut tally)?;
            }
        }
        if self.dry_run {
            let mut known = read_all(usize::MAX, |cursor| store.machines(cursor))?;
            known.retain(|summary| self.machine.contains(&summary.machine_type));
            tally.machine_types = known.len() as u64;
        } else {
            for machine_types in self.machine.chunks(MAX_BATCH) {
                tally.machine_types += store.remove(&[], machine_types)?.machine_types;
            }
        }
        Ok(tally.describe(self.dry_run))
    }

    fn remove_matching(
        &self,
        store: &dyn Upkeep,
        profiles: Vec<Profile>,
        tally: &mut Tally,
    ) -> Result<(), StoreError> {
        let mut ids = Vec::new();
        for profile in profiles.into_iter().filter(|run| self.matches(run)) {
            *tally.runs.entry(profile.workload).or_default() += 1;
            ids.push(profile.id);
        }
        if !self.dry_run && !ids.is_empty() {
            tally.machine_types += store.remove(&ids, &[])?.machine_types;
        }
        Ok(())
    }

    fn selects_runs(&self) -> bool {
        let names = self.scope.is_some() || self.workload.is_some();
        names || self.since.is_some() || self.until.is_some() || self.selects_writers()
    }

    fn selects_writers(&self) -> bool {
        self.written_by.is_some() || self.received_since.is_some() || self.received_until.is_some()
    }

    fn matches(&self, run: &Profile) -> bool {
        let has_name = |wanted: &Option<String>, name: &Name| {
            wanted.as_ref().is_none_or(|text| Name::fit(text) == *name)
        };
        let is_selected = |writer: &Writer| {
            self.written_by
                .as_ref()
                .is_none_or(|id| *id == writer.token_id)
                && is_within(writer.received_at, self.received_since, self.received_until)
        };
        has_name(&self.scope, &run.workload.scope)
            && has_name(&self.workload, &run.workload.name)
            && is_within(run.started_at, self.since, self.until)
            && (!self.selects_writers() || run.written_by.iter().any(is_selected))
    }
}

fn is_within(time: Timestamp, since: Option<Timestamp>, until: Option<Timestamp>) -> bool {
    since.is_none_or(|since| time >= since) && until.is_none_or(|until| time < until)
}

impl Tally {
    fn describe(&self, is_dry_run: bool) -> String {
        let mut text = String::new();
        for (workload, count) in self.runs.iter().take(WORKLOADS_SHOWN) {
            let _ = writeln!(text, "{count} of {workload}");
        }
        if let Some(others @ 1..) = self.runs.len().checked_sub(WORKLOADS_SHOWN) {
            let _ = writeln!(text, "and runs of {others} more workloads");
        }
        let (removed, cleared) = if is_dry_run {
            ("to remove", "to clear")
        } else {
            ("removed", "cleared")
        };
        let total: u64 = self.runs.values().sum();
        let types = self.machine_types;
        let _ = writeln!(
            text,
            "Profiles {removed}: {total}. Machine types {cleared}: {types}."
        );
        text
    }
}
