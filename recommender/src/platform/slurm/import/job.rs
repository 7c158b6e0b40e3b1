//! A Slurm job, put together from its own row and those of its steps.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, ClusterTask, MilliCpu, Millis, Outcome, PeakBasis, Profile, Scheduler, Source,
};

use crate::import::{Defaults, local_time, number, unreadable};

/// Slurm's own default limit.
const MAX_STEPS: usize = 40_000;

/// By their titles, in small letters.
pub(super) struct Cells<'a>(pub(super) BTreeMap<&'a str, String>);

impl Cells<'_> {
    /// An empty cell means unknown, not zero.
    pub(super) fn text(&self, title: &str) -> Option<&str> {
        self.0
            .get(title)
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
    }

    fn parsed<T>(
        &self,
        title: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.text(title)
            .map(|text| parse(text).ok_or_else(|| unreadable(title, text)))
            .transpose()
    }

    /// From a list such as `cpu=6,mem=852M,node=1`.
    fn resource(&self, titles: &[&str], name: &str) -> Option<&str> {
        let mut items = titles
            .iter()
            .filter_map(|title| self.text(title))
            .flat_map(|list| list.split(','));
        items.find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
    }

    /// Large counts are printed as `1K`.
    fn count(&self, titles: &[&str], resource: &str) -> Option<u32> {
        let text = titles.iter().find_map(|title| self.text(title));
        u32::try_from(
            size(
                text.or(self.resource(&["alloctres", "reqtres"], resource))?,
                1,
            )?
            .0,
        )
        .ok()
    }

    fn time(&self, title: &str) -> Result<Option<Timestamp>, String> {
        let text = self
            .text(title)
            .filter(|text| !["Unknown", "None"].contains(text));
        let from_epoch = |text: &str| Timestamp::from_second(text.parse().ok()?).ok();
        text.map(|text| {
            from_epoch(text).map_or_else(|| local_time(title, text, &["%Y-%m-%dT%H:%M:%S"]), Ok)
        })
        .transpose()
    }

    fn elapsed(&self) -> Result<Option<f64>, String> {
        let between = self
            .time("start")?
            .zip(self.time("end")?)
            .map(|(start, end)| end.duration_since(start).as_secs_f64());
        Ok(self
            .parsed("elapsed", seconds)?
            .or(self.parsed("elapsedraw", |text| text.parse().ok())?)
            .or(between))
    }

    fn state(&self) -> String {
        self.text("state")
            .unwrap_or_default()
            .split([' ', '+'])
            .next()
            .unwrap_or_default()
            .to_ascii_uppercase()
    }
}

struct Step {
    is_script: bool,
    peak: Bytes,
    start: Option<Timestamp>,
    elapsed_s: f64,
}

pub(super) struct Job {
    pub(super) id: String,
    pub(super) line: u64,
    /// `None` if it has not ended.
    profile: Option<Profile>,
    nodes: u32,
    cpus: u32,
    steps: Vec<Step>,
    has_step_rows: bool,
    /// Some of its memory is in no figure.
    is_doubtful: bool,
    was_killed: bool,
}

impl Job {
    pub(super) fn read(
        line: u64,
        cells: &Cells<'_>,
        defaults: Defaults<'_>,
    ) -> Result<Self, String> {
        let outcome = match &*cells.state() {
            "COMPLETED" => Some(Outcome::Succeeded),
            "OUT_OF_MEMORY" => Some(Outcome::OutOfMemory),
            "TIMEOUT" | "DEADLINE" => Some(Outcome::TimedOut),
            "PREEMPTED" | "REQUEUED" | "NODE_FAIL" | "BOOT_FAIL" | "RESIZING" => {
                Some(Outcome::Preempted)
            }
            "FAILED" | "CANCELLED" | "REVOKED" => Some(Outcome::Failed),
            "PENDING" | "RUNNING" | "SUSPENDED" | "COMPLETING" => None,
            other => return Err(unreadable("a state", other)),
        };
        let id = cells.text("jobid").unwrap_or_default();
        let nodes = cells.count(&["nnodes", "allocnodes"], "node").unwrap_or(1);
        let cpus = cells.count(&["alloccpus", "ncpus", "reqcpus"], "cpu");
        // `12_[3-9]` stands for tasks that never started.
        let profile = outcome
            .filter(|_| !id.contains('['))
            .map(|outcome| Self::story(cells, outcome, (nodes, cpus), defaults));
        Ok(Self {
            id: id.into(),
            line,
            profile: profile.transpose()?,
            nodes,
            cpus: cpus.unwrap_or(u32::MAX),
            steps: Vec::new(),
            has_step_rows: false,
            is_doubtful: nodes > 1,
            was_killed: was_killed(cells),
        })
    }

    fn story(
        cells: &Cells<'_>,
        outcome: Outcome,
        (nodes, cpus): (u32, Option<u32>),
        defaults: Defaults<'_>,
    ) -> Result<Profile, String> {
        let id = cells.text("jobid").unwrap_or_default();
        let (job, index) = id
            .split_once('_')
            .map_or((id, None), |(job, index)| (job, Some(index)));
        // A part of a heterogeneous job has the number after its leader's.
        let (leader, offset) = job.split_once('+').unwrap_or((job, "0"));
        let task = ClusterTask {
            scheduler: Scheduler::Slurm,
            job: number::<u64>("a job's number", leader)?
                .saturating_add(number("a job's number", offset)?),
            array_index: index
                .map(|index| number("a task's number", index))
                .transpose()?,
            submitted_at_s: None,
            name: cells.text("jobname").unwrap_or("unnamed").into(),
            owner: cells.text("user").unwrap_or(defaults.user).into(),
        };
        let (started_at, elapsed) = (
            cells.time("start")?.unwrap_or_default(),
            cells.elapsed()?.unwrap_or_default(),
        );
        let duration = Millis::from(elapsed);
        let exit_code = cells.parsed("exitcode", |text| {
            let (status, signal) = text.split_once(':')?;
            let (status, signal): (u8, u8) = (status.parse().ok()?, signal.parse().ok()?);
            Some(if signal > 0 {
                128 + i32::from(signal)
            } else {
                status.into()
            })
        });
        let mut profile = Profile {
            source: Source::Import,
            revision: 1,
            started_at,
            updated_at: started_at
                .checked_add(Duration::from_millis(duration.0))
                .unwrap_or(started_at),
            duration,
            outcome,
            exit_code: exit_code?,
            ..task.profile(defaults.scope, "")
        };
        // The time of a killed job's children is lost.
        let cpu_time = cells
            .parsed("totalcpu", seconds)?
            .filter(|_| elapsed > 0.0 && outcome == Outcome::Succeeded);
        profile.cpu.mean = cpu_time.map(|time| MilliCpu::from(time / elapsed));
        let asked = cells
            .text("reqmem")
            .or(cells.resource(&["alloctres", "reqtres"], "mem"))
            .unwrap_or("0")
            .trim_end_matches('?');
        let times = if asked.ends_with('c') {
            cpus.unwrap_or(0)
        } else if asked.ends_with('n') {
            nodes
        } else {
            1
        };
        let each = size(asked.trim_end_matches(['c', 'n']), 1 << 20)
            .ok_or_else(|| unreadable("reqmem", asked))?;
        profile.allowance.requested_memory = Some(each * times).filter(|&size| size > Bytes(0));
        profile.allowance.requested_cpus = cpus.filter(|&cpus| cpus > 0).map(MilliCpu::cpus);
        Ok(profile)
    }

    pub(super) fn doubt(&mut self) {
        self.is_doubtful = true;
    }

    pub(super) fn add_step(&mut self, name: &str, cells: &Cells<'_>) -> Result<(), String> {
        let Some(profile) = &mut self.profile else {
            return Ok(());
        };
        self.has_step_rows = true;
        self.was_killed |= was_killed(cells);
        if cells.state() == "OUT_OF_MEMORY" {
            profile.outcome = Outcome::OutOfMemory;
        }
        let largest_task = cells
            .parsed("maxrss", |text| size(text, 1))?
            .filter(|&size| size > Bytes(0));
        let all_tasks = cells
            .resource(&["tresusageintot"], "mem")
            .and_then(|text| size(text, 1))
            .filter(|_| self.nodes == 1);
        let is_script = ["batch", "extern"].contains(&name);
        let tasks = cells
            .count(&["ntasks"], "")
            .or((is_script || self.cpus == 1).then_some(1))
            .filter(|_| self.nodes == 1);
        let peak = all_tasks.max(
            largest_task.map(|size| size * tasks.filter(|_| all_tasks.is_none()).unwrap_or(1)),
        );
        let is_whole = peak.is_some()
            && (all_tasks.is_some() || tasks.is_some())
            && self.steps.len() < MAX_STEPS;
        self.is_doubtful |= !is_whole && name != "extern";
        if let Some(peak) = peak.filter(|_| self.steps.len() < MAX_STEPS) {
            self.steps.push(Step {
                is_script,
                peak,
                start: cells.time("start")?,
                elapsed_s: cells.elapsed()?.unwrap_or_default(),
            });
        }
        Ok(())
    }

    pub(super) fn into_profile(mut self) -> Option<Profile> {
        let mut profile = self.profile.take().filter(|own| {
            self.has_step_rows || own.duration > Millis(0) || own.outcome == Outcome::Succeeded
        })?;
        let (scripts, steps): (Vec<_>, Vec<_>) = self.steps.iter().partition(|step| step.is_script);
        let (at_once, is_sure) = at_once(steps, profile.duration.into());
        let peak = scripts.iter().map(|step| step.peak).sum::<Bytes>() + at_once;
        // A kill by polling reads as an ordinary failure by SIGKILL.
        let asked = profile.allowance.requested_memory;
        if self.was_killed
            && profile.outcome != Outcome::TimedOut
            && asked.is_some_and(|asked| peak >= asked.scaled(0.95))
        {
            profile.outcome = Outcome::OutOfMemory;
        }
        let memory = &mut profile.memory;
        (memory.peak, memory.peak_may_be_missed) = ((!self.steps.is_empty()).then_some(peak), true);
        memory.peak_basis = if is_sure && !self.is_doubtful {
            PeakBasis::SummedRss
        } else {
            PeakBasis::LargestProcess
        };
        memory.peak_is_lower_bound = profile.outcome != Outcome::Succeeded;
        Some(profile)
    }
}

fn was_killed(cells: &Cells<'_>) -> bool {
    cells
        .text("exitcode")
        .map_or(cells.state() == "CANCELLED", |code| code.ends_with(":9"))
}

/// The most that steps can have held together, and whether that is sure. Slurm gives no such figure.
fn at_once(mut steps: Vec<&Step>, job_s: f64) -> (Bytes, bool) {
    let timed: Option<Vec<_>> = steps
        .iter()
        .map(|step| Some((step.start?.as_second(), step)))
        .collect();
    if let Some(timed) = timed {
        let events = timed.into_iter().flat_map(|(start, step)| {
            [
                (start, true, step.peak),
                (
                    start.saturating_add((step.elapsed_s as i64).max(1)),
                    false,
                    step.peak,
                ),
            ]
        });
        let mut events: Vec<_> = events.collect();
        events.sort();
        let levels = events
            .into_iter()
            .scan(Bytes(0), |held, (_, starts, peak)| {
                *held = if starts { *held + peak } else { *held - peak };
                Some(*held)
            });
        return (levels.max().unwrap_or_default(), true);
    }
    let overlapping = (steps.iter().map(|step| step.elapsed_s).sum::<f64>() / job_s.max(1.0))
        .ceil()
        .max(1.0) as usize;
    steps.sort_by_key(|step| std::cmp::Reverse(step.peak));
    (
        steps.iter().take(overlapping).map(|step| step.peak).sum(),
        overlapping >= steps.len(),
    )
}

/// `bare` is the unit of a number that has none.
fn size(text: &str, bare: u64) -> Option<Bytes> {
    let power = text
        .chars()
        .last()
        .and_then(|letter| "KMGTP".find(letter.to_ascii_uppercase()));
    let (count, unit) = power.map_or((text, bare), |power| {
        (&text[..text.len() - 1], 1024 << (10 * power))
    });
    Some(
        Bytes(unit).scaled(
            count
                .parse()
                .ok()
                .filter(|count: &f64| count.is_finite() && *count >= 0.0)?,
        ),
    )
}

/// Of `[DAYS-][HH:]MM:SS[.mmm]`.
fn seconds(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let within_day = clock.split(':').try_fold(0.0, |sum, part| {
        Some(sum * 60.0 + part.parse::<f64>().ok()?)
    })?;
    Some(days.parse::<f64>().ok()? * 86_400.0 + within_day)
        .filter(|time| time.is_finite() && *time >= 0.0)
}
