//! Where a job may run, and how many of its tasks at once.

use snugfit_engine::{
    finding::{Code, Finding},
    placement::Concurrency,
    resource::{Setting, Value},
};
use snugfit_proto::Millis;

use super::{Fields, reservation::segment_after};
use crate::{
    document::Problem,
    platform::{context::Place, field::Field},
    prices::Cloud,
};

const MAX_TASKS_AT_ONCE: u32 = 5000;

pub(super) struct Locations {
    pub(super) place: Option<Place>,
    pub(super) zones: Vec<String>,
    pub(super) has_placeholder: bool,
}

impl Locations {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, Problem> {
        let listed = fields
            .job
            .at("allocationPolicy.location.allowedLocations")?
            .items();
        let disks = fields.policy.at("disks")?.items();
        let disks: Vec<_> = disks.iter().map(|disk| disk.peek("existingDisk")).collect();
        let named = |fields: &[Field<'_>], kind| -> Vec<_> {
            let name = |field: &Field<'_>| {
                Some((
                    segment_after(field.literal()?, kind)?.to_owned(),
                    field.line,
                ))
            };
            fields.iter().filter_map(name).collect()
        };
        let zones = Some(named(&disks, "zones"))
            .filter(|pinned| !pinned.is_empty())
            .unwrap_or(named(&listed, "zones"));
        let of_zones = zones
            .iter()
            .map(|(zone, line)| (Cloud::region_of(zone).to_owned(), *line));
        let of_job = named(&[fields.job.at("name")?], "locations");
        let region = named(&listed, "regions")
            .into_iter()
            .chain(of_zones)
            .chain(of_job)
            .next();
        Ok(Self {
            place: region.map(|(region, line)| Place { region, line }),
            zones: zones.into_iter().map(|(zone, _)| zone).collect(),
            has_placeholder: listed.iter().any(Field::is_placeholder),
        })
    }
}

pub(super) fn task_count(group: &Field<'_>) -> Result<Setting<u32>, Problem> {
    let environments = group.at("taskEnvironments")?;
    Ok(match environments.items().len() {
        _ if environments.is_placeholder() => Setting {
            value: Value::Placeholder,
            line: environments.line,
        },
        0 => group.at("taskCount")?.count()?.or_default(1),
        listed => Setting {
            value: Value::Written(listed as u32),
            line: environments.line,
        },
    })
}

/// Written as `3600s`, or as `{seconds: 3600}`.
pub(super) fn time_limit(spec: &Field<'_>) -> Option<Millis> {
    let text = spec
        .peek("maxRunDuration")
        .text()
        .or(spec.peek("maxRunDuration.seconds").text())?;
    text.trim_end_matches('s')
        .parse()
        .ok()
        .filter(|&seconds: &f64| seconds > 0.0)
        .map(Millis::from)
}

pub(super) fn concurrency(
    group: &Field<'_>,
    findings: &mut Vec<Finding>,
) -> Result<Concurrency, Problem> {
    let count = task_count(group)?;
    let parallelism = group.at("parallelism")?.count()?;
    if group.at("schedulingPolicy")?.text() == Some("IN_ORDER") {
        return Ok(Concurrency::Waves {
            at_once: 1,
            total: count.get().unwrap_or(1),
        });
    }
    let (total, limit) = (
        count.get(),
        count.get().into_iter().chain(parallelism.get()).min(),
    );
    if let Some(open) = [count, parallelism]
        .into_iter()
        .find(Setting::is_placeholder)
    {
        let assumed = limit.map_or("enough tasks to fill each machine".into(), |n| {
            format!("{n} at once")
        });
        let message = format!("the number of tasks is a placeholder; assuming {assumed}");
        findings.push(
            Finding::new(Code::TaskCountAssumed, message)
                .at(open.line)
                .fix("check the file once it is filled in"),
        );
    }
    let at_once = limit.map(|tasks| tasks.min(MAX_TASKS_AT_ONCE));
    Ok(
        at_once.map_or(Concurrency::Unknown, |at_once| Concurrency::Waves {
            at_once,
            total: total.unwrap_or(at_once),
        }),
    )
}
