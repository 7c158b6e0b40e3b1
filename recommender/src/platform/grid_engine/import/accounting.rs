//! Grid Engine's accounting file: one job a line, in fields separated by colons.

use jiff::Timestamp;
use snugfit_proto::{Bytes, ClusterTask, Profile, Scheduler, grid_engine_seconds};

use super::record::Record;
use crate::import::{number, unreadable};

const FIELDS: usize = 45;
/// Counted from one, as in accounting(5).
const CATEGORY: usize = 40;

pub(super) fn starts_here(line: &str) -> bool {
    line.starts_with("# Version: ") || read(line, None).is_ok()
}

pub(super) fn read(line: &str, scope: Option<&str>) -> Result<Option<Profile>, String> {
    let fields: Vec<&str> = line.split(':').collect();
    if fields.len() < FIELDS {
        return Err(format!(
            "it has {} fields, and an accounting record has at least {FIELDS}",
            fields.len()
        ));
    }
    // The category may hold colons of its own. It is followed by a number, a task's name and a number.
    let is_number = |index: usize| {
        fields
            .get(index)
            .is_some_and(|field| field.parse::<f64>().is_ok())
    };
    let ends_category = |&extra: &usize| {
        is_number(CATEGORY + extra)
            && !is_number(CATEGORY + extra + 1)
            && is_number(CATEGORY + extra + 2)
    };
    let extra = (0..=fields.len() - FIELDS).find(ends_category).unwrap_or(0);
    let field =
        |position: usize| fields[position - 1 + if position > CATEGORY { extra } else { 0 }];
    let seconds = |name, position| {
        grid_engine_seconds(field(position)).ok_or_else(|| unreadable(name, field(position)))
    };
    let size = |name, position, unit: u64| {
        Ok::<_, String>(Bytes(unit).scaled(number(name, field(position))?))
    };
    let (job, started) = (
        number("a job's number", field(6))?,
        seconds("the start time", 10)?,
    );
    let record = Record {
        task: ClusterTask {
            scheduler: Scheduler::GridEngine,
            job,
            array_index: Some(number("a task's number", field(36))?).filter(|&index| index > 0),
            submitted_at_s: Some(seconds("the submission time", 9)?),
            name: field(5).into(),
            owner: field(4).into(),
        },
        started_at: Timestamp::from_second(started)
            .map_err(|_| unreadable("the start time", field(10)))?,
        wall_s: number("ru_wallclock", field(14))?,
        cpu_s: number("cpu", field(37))?,
        failed: number("failed", field(12))?,
        exit_status: number("exit_status", field(13))?,
        slots: number("slots", field(35))?,
        largest_process: size("ru_maxrss", 17, 1024)?,
        sampled_sum: size("maxvmem", 43, 1)?,
        category: &fields[CATEGORY - 1..=CATEGORY - 1 + extra].join(":"),
        is_part: field(42) != "NONE",
    };
    Ok((started > 0).then(|| record.into_profile(scope)))
}
