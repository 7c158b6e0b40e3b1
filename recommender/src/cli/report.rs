//! `recommend report`.

use std::collections::BTreeMap;

use indicatif::{ProgressBar, ProgressIterator};
use snugfit_proto::Workload;

use super::{
    Exit, Failure, advise,
    args::{AdviseArgs, ReportArgs},
    catalog, histories,
};
use crate::{
    catalog::{Cloud, Tariff},
    document::file,
    history::{self, History},
    platform::{BatchService, Situation, Wishes},
    render::{
        self,
        page::{self, Page},
    },
    report::{Report, Status},
    sizing::{Goal, RUNS_CONSIDERED},
    spending::{Rate, Spending, typical_and_worst},
};

pub(super) fn run(
    args: ReportArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let ReportArgs {
        paths,
        output,
        policy,
        place,
        families,
        workload,
    } = args;
    histories::refuse_overwriting(&[&paths[..], &place.context].concat(), Some(&output))?;
    let rate = rate(place.wishes())?;
    let advice = AdviseArgs {
        paths,
        policy,
        place,
        families,
        workload,
        ..AdviseArgs::default()
    };
    let files = if advice.paths.is_empty() {
        Vec::new()
    } else {
        advise::reports(&advice, scope, history)?
    };
    histories::refuse_overwriting(
        &Vec::from_iter(files.iter().map(|file| file.file.clone().into())),
        Some(&output),
    )?;
    let stored = histories::stored_workloads(history, scope, None)?;
    let mut wanted: BTreeMap<Workload, Vec<&Report>> =
        stored.into_iter().map(|own| (own, Vec::new())).collect();
    for (workload, file) in files
        .iter()
        .filter_map(|file| Some((file.workload.clone()?, file)))
    {
        wanted.entry(workload).or_default().push(file);
    }
    let goal = Goal {
        policy: policy.unwrap_or_default(),
        ..Goal::default()
    };
    let progress =
        ProgressBar::new(wanted.len() as u64).with_finish(indicatif::ProgressFinish::AndClear);
    let mut workloads = history.read_or_empty(|store| {
        let section = |(workload, files)| {
            let runs = store.map_or(Ok(Vec::new()), |store| {
                history::runs(store, &workload, RUNS_CONSIDERED)
            })?;
            let [typical, worst] = typical_and_worst(&runs).map(|run| {
                store
                    .zip(run)
                    .map_or(Ok(None), |(store, run)| store.profile(&run.id))
            });
            let spending = Spending::of(workload, &runs, goal, files, &rate);
            let details = page::details(&spending, &runs, &[typical?, worst?]);
            Ok((spending, details))
        };
        wanted
            .into_iter()
            .progress_with(progress)
            .map(section)
            .collect::<Result<Vec<_>, _>>()
    })?;
    workloads.sort_by(|(a, _), (b, _)| b.ledger.waste().total_cmp(&a.ledger.waste()));
    let unreadable: Vec<_> = files
        .iter()
        .filter(|file| file.status == Status::Unreadable)
        .collect();
    unreadable
        .iter()
        .for_each(|file| super::results::tell_fault(file));
    let (count, exit) = (
        workloads.len() as u64,
        if unreadable.is_empty() {
            Exit::Done
        } else {
            Exit::BadInput
        },
    );
    let page = Page {
        today: catalog::today(),
        rate: &rate,
        workloads,
        unreadable,
    }
    .render();
    file::write(&output, &page)
        .map_err(|error| Failure::Usage(format!("cannot write {}: {error}", output.display())))?;
    render::say(format_args!(
        "wrote {}, with {}",
        output.display(),
        render::counted(count, "workload")
    ));
    Ok(exit)
}

/// That of a plain machine in the region.
fn rate(wishes: Wishes) -> Result<Rate, Failure> {
    let region = wishes.region.clone().or(wishes.usual_region.clone());
    let is_aws = region
        .as_deref()
        .is_some_and(|region| Cloud::Aws.is_region(region));
    let (service, name) = if is_aws {
        (BatchService::AwsBatch, "m6i.2xlarge")
    } else {
        (BatchService::GcpBatch, "n2-standard-8")
    };
    let showroom = service.showroom(
        Tariff::OnDemand,
        Situation {
            wishes: &wishes,
            catalog: &catalog::load()?,
        },
    );
    let rate = showroom
        .prices
        .offered()
        .find(|machine| machine.name == name)
        .and_then(Rate::of);
    catalog::warn_of_age(rate.iter().map(|rate| &rate.origin));
    rate.ok_or_else(|| Failure::Usage(format!("{name} has no price there; give another --region")))
}
