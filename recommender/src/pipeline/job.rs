//! The use case of `recommend job`: find the runs of one job in the history and in the scheduler's
//! accounting, and size the job that follows it. Nothing is stored.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Read},
};

use jiff::{SignedDuration, Timestamp};
use snugfit_engine::{
    resource::{Resource, Resources},
    sizing::{Goal, Peers, tasks_in_largest_job},
};
use snugfit_proto::{
    MAX_CLOCK_GAP, MAX_SENT_PROFILE, Name, Outcome, Profile, Sample, Scheduler, ShortName, Source,
    Timelines, Workload,
};

use super::{
    accounting::{LOOK_BACK, Records, look_up},
    error::Error,
    peers::PeerFinder,
    runs, size,
};
use crate::{
    history::{self, History, JobId},
    platform::{self, Accounting, AccountingError, JobQuery, PLATFORMS},
    report::{JobReport, Report},
    terminal,
};

/// A run that started this long before the newest one belongs to an earlier job of the same number.
const MAX_JOB_SPAN: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Returns a report for each workload that the job ran. The id `-` reads a profile from stdin.
pub(crate) fn job(
    id: &str,
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<JobReport>, Error> {
    let runs = if id == "-" {
        with_accounting(read_profile()?, scope)
    } else {
        find_runs(id, scope, history)?
    };
    let mut by_workload = BTreeMap::<Workload, Vec<Profile>>::new();
    for run in runs {
        let workload = history.groups().workload_for(&run.workload);
        by_workload
            .entry(workload)
            .or_default()
            .push(run.as_read_at(Timestamp::now()));
    }
    let mut reports = Vec::new();
    for (workload, mut tasks) in by_workload {
        let next = next_request(&workload, &tasks, scope, history).unwrap_or_else(|error| {
            terminal::print_to_stderr(format_args!(
                "warning: there is no advice, since the earlier runs cannot be read: {error}"
            ));
            None
        });
        tasks.sort_by_cached_key(|run| {
            let task = run.task_id.as_ref().map(Name::as_str);
            (task.map(str::len), run.task_id.clone(), run.started_at)
        });
        reports.push(JobReport {
            workload,
            tasks,
            next,
        });
    }
    Ok(reports)
}

fn read_profile() -> Result<Profile, Error> {
    /// A profile's JSON is several times as large as its binary form.
    const MAX_BYTES: u64 = 16 * MAX_SENT_PROFILE as u64;
    let mut json = Vec::new();
    let read = io::stdin().take(MAX_BYTES).read_to_end(&mut json);
    read.map_err(|source| Error::CannotRead {
        path: "-".into(),
        source,
    })?;
    Profile::from_json(&json).map_err(Error::NoProfileOnStdin)
}

fn accounting_of(run: &Profile) -> Option<&'static dyn Accounting> {
    platform::named(run.platform.as_str())?.accounting()
}

fn numbered(id: JobId<'_>) -> Option<JobQuery<'static>> {
    Some(JobQuery::Numbered {
        job: id.job.parse().ok()?,
        task: id.task.and_then(|task| task.parse().ok()),
    })
}

/// Adds to a measured run what only its scheduler knows, such as its time limit.
fn with_accounting(run: Profile, scope: Option<&str>) -> Vec<Profile> {
    let ask = || {
        let query = numbered(JobId {
            job: run.job_id.as_ref()?.as_str(),
            task: run.task_id.as_ref().map(Name::as_str),
        })?;
        look_up(accounting_of(&run)?, query, scope).ok()
    };
    let mut records = ask().unwrap_or_default().runs;
    records.retain(|record| record.id == run.id);
    combine(vec![run], records)
}

/// Asks each scheduler whose command is installed, until one knows the job. A machine may have the
/// commands of a scheduler that it does not use, so a failure counts only if none has answered.
fn ask_any_scheduler(id: JobId<'_>, scope: Option<&str>) -> Result<Records, AccountingError> {
    let (mut has_answer, mut failure) = (false, None);
    for accounting in PLATFORMS
        .iter()
        .filter_map(|platform| platform.accounting())
    {
        match numbered(id).map(|query| look_up(accounting, query, scope)) {
            Some(Ok(answer)) if answer.has_unstarted || !answer.runs.is_empty() => {
                return Ok(answer);
            }
            Some(Ok(_)) => has_answer = true,
            Some(Err(AccountingError::NotInstalled(_))) | None => {}
            Some(Err(error)) => failure = Some(error),
        }
    }
    match failure {
        Some(error) if !has_answer => Err(error),
        _ => Ok(Records::default()),
    }
}

fn find_runs(text: &str, scope: Option<&str>, history: &History) -> Result<Vec<Profile>, Error> {
    let id = JobId::parse(text);
    let (answer, failure) = match ask_any_scheduler(id, scope) {
        Ok(answer) => (answer, None),
        Err(error) => (Records::default(), Some(error)),
    };
    let Records {
        runs: mut records,
        has_unstarted,
    } = answer;

    // Slurm also gives each task of an array a number of its own, under which nothing is stored.
    let newest_record = records
        .iter()
        .max_by_key(|record| record.started_at)
        .cloned();
    let job = newest_record
        .as_ref()
        .and_then(|record| record.job_id.clone());
    let stored = history.read(|store| match store.profile(&Name::fit(text))? {
        Some(run) => Ok(vec![run]),
        None => history::runs_of_job(
            store,
            job.as_ref().map_or(id.job, Name::as_str),
            Timelines::Include,
        ),
    });
    let mut stored = match stored {
        Ok(stored) => stored,
        // The failure is reported when the earlier runs are read for the advice.
        Err(_) if !records.is_empty() => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    let is_whole_job = job.as_ref().is_none_or(|job| job.as_str() == id.job);
    stored.retain(|run| {
        let is_wanted_task = match (id.task, &newest_record) {
            (_, Some(record)) if !is_whole_job => run.task_id == record.task_id,
            (Some(task), _) => run.id.as_str() == text || run.task_id == Some(Name::fit(task)),
            (None, _) => true,
        };
        is_wanted_task && history::matches(&run.workload, scope, None)
    });
    // A job that has not started has no runs, so any stored ones are those of an earlier job.
    if has_unstarted && records.is_empty() {
        return Err(Error::JobNotStarted(text.into()));
    }
    let Some(newest) = newest_record.or(stored.first().cloned()) else {
        return Err(match failure {
            Some(error) => error.into(),
            None => Error::JobNotRecorded(text.into()),
        });
    };
    stored.retain(|run| is_same_job(run, &newest));
    records.retain(|run| is_same_job(run, &newest));
    Ok(combine(stored, records))
}

/// Returns whether two runs with the same job id belong to one job. Clusters reuse their numbers.
fn is_same_job(a: &Profile, b: &Profile) -> bool {
    let agree = |a: &Option<ShortName>, b: &Option<ShortName>| a.is_none() || b.is_none() || a == b;
    a.platform == b.platform
        && agree(&a.user, &b.user)
        && agree(&a.cluster, &b.cluster)
        && a.started_at.duration_since(b.started_at).abs() <= MAX_JOB_SPAN
}

/// Merges each of the scheduler's records with the stored run that it describes, or else adds it.
fn combine(mut runs: Vec<Profile>, records: Vec<Profile>) -> Vec<Profile> {
    let mut by_task = BTreeMap::<_, Vec<usize>>::new();
    for (index, run) in runs.iter().enumerate() {
        by_task
            .entry((run.job_id.clone(), run.task_id.clone()))
            .or_default()
            .push(index);
    }
    for record in records {
        let gap = |index: &usize| {
            runs[*index]
                .started_at
                .duration_since(record.started_at)
                .abs()
        };
        // A store adds a suffix to the id of a job whose number and name another job has had.
        let is_same_run = |index: &usize| {
            let run = &runs[*index];
            run.id.as_str().starts_with(record.id.as_str())
                && is_same_job(run, &record)
                && gap(index) <= MAX_CLOCK_GAP
        };
        let candidates = by_task.get(&(record.job_id.clone(), record.task_id.clone()));
        match candidates
            .into_iter()
            .flatten()
            .copied()
            .filter(is_same_run)
            .min_by_key(gap)
        {
            Some(index) => runs[index] = runs[index].clone().merge(record),
            None => runs.push(record),
        }
    }
    runs.sort_by_key(|run| Reverse(run.started_at));
    runs
}

/// Sizes the next job from all the runs of the workload, because this job may have been a small
/// one. Returns `None` if none of its `tasks` has ended.
fn next_request(
    workload: &Workload,
    tasks: &[Profile],
    scope: Option<&str>,
    history: &History,
) -> Result<Option<Report>, Error> {
    let Some(last) = tasks.iter().find(|run| run.outcome != Outcome::Running) else {
        return Ok(None);
    };
    let (stored, peers): (Vec<Profile>, Peers) = history.read(|store| {
        let peers = PeerFinder::new(store).peers_of(workload)?;
        Ok((runs::for_sizing(store, workload)?, peers))
    })?;
    let mut records = forerunners(last, workload, scope, history)?;
    // The job's own runs may be both stored and listed by the scheduler.
    records = combine(records, tasks.to_vec());
    let mut all_runs = combine(stored, records);
    for run in &mut all_runs {
        *run = run.clone().as_read_at(Timestamp::now());
        platform::infer_job(run);
    }
    // Only a cluster job's script shows whether its commands count on a number of CPUs or tasks.
    let lowerable: &[Resource] = match Scheduler::of(last) {
        Some(_) => &[Resource::Memory],
        None => &[Resource::Memory, Resource::Cpu],
    };
    let goal = Goal {
        peers,
        tasks: tasks_in_largest_job(&all_runs),
        lowerable: Resources::set_of(lowerable),
        ..Goal::default()
    };
    let mut report = size::advise_after(last, &Sample::from_runs(&all_runs), goal, None);
    report.workload = Some(workload.clone());
    Ok(Some(report))
}

/// Returns the recent jobs of the same user and workload that the scheduler has on record.
fn forerunners(
    last: &Profile,
    workload: &Workload,
    scope: Option<&str>,
    history: &History,
) -> Result<Vec<Profile>, AccountingError> {
    let (Some(accounting), Some(user)) = (accounting_of(last), &last.user) else {
        return Ok(Vec::new());
    };
    let is_group = history.groups().is_group(&workload.name);
    let query = JobQuery::EndedSince {
        time: Timestamp::now() - LOOK_BACK,
        user: Some(user.as_str()),
        name: (!is_group).then_some(workload.name.as_str()),
    };
    let mut records = match look_up(accounting, query, scope) {
        Ok(records) => records.runs,
        Err(AccountingError::NotInstalled(_)) => Vec::new(),
        // A site may keep no accounting at all, and an agent's runs are then the whole history.
        Err(AccountingError::Failed(..)) if last.source != Source::Import => Vec::new(),
        Err(error) => return Err(error),
    };
    records.retain(|record| history.groups().workload_for(&record.workload) == *workload);
    Ok(records)
}
