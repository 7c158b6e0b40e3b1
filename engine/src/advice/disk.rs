//! Advice on a job's disk. The disk limits the tasks that may share a machine, and its size then
//! follows the number that do.

use std::ops::RangeInclusive;

use snugfit_proto::Bytes;

use super::{Overrides, ResourceRequest, decide, decide::is_negligible_cut};
use crate::{
    finding::{Code, Finding},
    placement::Placement,
    request::{Capacity, Disk, DiskClass, DiskScope, Request},
    resource::{Quantity, Resource, Setting, Value},
    sizing::{DiskExplanation, Estimate, GROWTH_AFTER_FILLING, Sizing},
    wording::counted,
};

/// A file system keeps about this share of its disk for its own records and for the administrator.
const FILE_SYSTEM_SHARE: f64 = 0.1;
/// An image is also on the disk in packed form while it is pulled, and the next one may be larger.
const BASE_MARGIN: f64 = 1.5;
const THROUGHPUT_MARGIN: f64 = 1.25;
/// A disk of more than this multiple of the advised size deserves a note.
const GENEROUS_SIZE: f64 = 1.5;

#[derive(Debug, Default)]
pub struct DiskAdvice {
    /// The size to write, or `None` to leave the job's disk as it is.
    pub new_size: Option<Bytes>,
    pub(super) findings: Vec<Finding>,
}

/// What the runs call for on one kind of disk.
struct Need<'a> {
    disk: &'a Disk,
    facts: &'a DiskExplanation,
    /// The scratch space of one task.
    scratch: Estimate,
    /// What a run on the job's own platform found on the disk, if the system and the image are there.
    measured_base: Option<Bytes>,
}

impl<'a> Need<'a> {
    fn new(disk: &'a Disk, platform: &str, sizing: &'a Sizing) -> Option<Self> {
        let facts = sizing.disk()?;
        let on_platform = facts
            .used_before
            .iter()
            .find(|(name, _)| name.as_str() == platform);
        Some(Self {
            disk,
            facts,
            scratch: sizing.estimate(Resource::Disk)?,
            measured_base: disk.assumed_base.and(on_platform).map(|(_, &used)| used),
        })
    }

    /// Returns the estimate of the whole disk of a machine that has this many tasks.
    fn whole(&self, tasks: u32) -> Estimate {
        let (disk, facts) = (self.disk, self.facts);
        let bytes = |amount: Quantity| amount.bytes().unwrap_or_default();
        let with_file_system = |files: Bytes| files.scaled(1.0 / (1.0 - FILE_SYSTEM_SHARE));
        // The inputs may have been copied to a disk of their own before the measured command started.
        let recorded_input = facts.largest_input.unwrap_or_default();
        let input = if disk.assumed_base.is_none() || disk.holds_inputs {
            recorded_input.max(facts.most_read)
        } else {
            Bytes(0)
        };
        let known_input = if disk.holds_inputs {
            recorded_input
        } else {
            Bytes(0)
        };
        let base = disk
            .assumed_base
            .max(self.measured_base.map(|it| it.scaled(BASE_MARGIN)));
        let mut least = self.measured_base.unwrap_or(disk.system)
            + (bytes(self.scratch.minimum) + known_input) * tasks;
        let mut enough = with_file_system(
            base.unwrap_or_default() + (bytes(self.scratch.recommended) + input) * tasks,
        );
        // The disk that was filled must have been another one if it was larger than this, or if it was
        // clearly smaller than a disk that the machine has besides its boot disk.
        let is_extra = disk.assumed_base.is_none() && !disk.holds_inputs;
        let is_this_disk = |size: Bytes| {
            disk.whole(tasks).is_some_and(|whole| {
                size <= whole && (!is_extra || size >= whole.scaled(1.0 - FILE_SYSTEM_SHARE))
            })
        };
        if let Some(filled) = facts.filled.filter(|&size| is_this_disk(size)) {
            least = least.max(filled.scaled(GROWTH_AFTER_FILLING.0));
            enough = enough.max(filled.scaled(GROWTH_AFTER_FILLING.1));
        }
        let recommended = disk.within_bounds(enough.max(least));
        Estimate {
            minimum: least.min(recommended).into(),
            recommended: recommended.into(),
            ..self.scratch
        }
    }

    /// Returns the size that gives the tasks their throughput, or `None` if no known size does.
    fn size_for_throughput(&self, tasks: u32) -> Option<Bytes> {
        self.disk
            .class?
            .size_for((self.facts.per_second * tasks).scaled(THROUGHPUT_MARGIN))
    }

    /// Returns whether the runs can show that a smaller disk would do.
    fn may_lower(&self) -> bool {
        self.scratch.may_lower() && (!self.disk.holds_inputs || self.facts.largest_input.is_some())
    }

    /// Returns the size that the disk should have, whether or not the user wants it written.
    fn wanted(&self, current: Bytes, tasks: u32) -> Option<Bytes> {
        // Where the size does not decide the speed, a smaller disk is no slower.
        let speed_floor = match self.disk.class {
            Some(_) => self
                .size_for_throughput(tasks)
                .map_or(Bytes(0), |size| self.disk.within_bounds(size)),
            None => current,
        };
        let now = ResourceRequest {
            value: Value::Written(current.into()),
            floor: Some(speed_floor.min(current).into()),
        };
        let estimate = Estimate {
            keeps_higher_request: !self.may_lower(),
            ..self.whole(tasks)
        };
        let size = decide(now, None, Some(estimate))?.value;
        if is_negligible_cut(current.into(), size) {
            Some(current)
        } else {
            size.bytes()
        }
    }
}

/// Returns the request with the price of its disk, and with no more tasks on a machine than the disk
/// has room and throughput for. Returns `None` if the request can stay as it is.
pub(super) fn constrain(
    request: &Request,
    overrides: &Overrides,
    sizing: &Sizing,
) -> Option<Request> {
    let disk = request
        .constraints
        .disk
        .as_ref()
        .filter(|disk| !matches!(disk.scope, DiskScope::Elsewhere(_)))?;
    let disk = match overrides.resources.disk() {
        Some(share) if disk.scope == DiskScope::Task => disk.with_size(share),
        _ => disk.clone(),
    };
    let need = Need::new(&disk, request.platform, sizing).filter(|_| !disk.has_others);
    let is_resized = sizing.goal.lowerable.contains(Resource::Disk)
        && !overrides.resources.contains(Resource::Disk);
    let has_room_for = |tasks: u32| {
        let is_within_bounds = disk.scope != DiskScope::Task
            || disk.system + disk.size.get().unwrap_or_default() * tasks <= *disk.sizes.end();
        let Some((need, whole)) = need.as_ref().zip(disk.whole(tasks)) else {
            return is_within_bounds;
        };
        let room = if is_resized && need.may_lower() {
            *disk.sizes.end() - Bytes(1)
        } else {
            whole
        };
        let is_fast_enough = need
            .size_for_throughput(tasks)
            .is_some_and(|size| size <= whole);
        is_within_bounds
            && need.facts.filled.is_none()
            && is_fast_enough
            && need.whole(tasks).recommended <= room.into()
    };
    let mut constrained = request.clone();
    let Capacity::Machines(options) = &mut constrained.capacity else {
        return None;
    };
    let current = options
        .current_placement()
        .map_or(1, |placement| placement.tasks_per_machine);
    let wider = options.wider.iter_mut().map(|wider| &mut wider.candidates);
    for candidates in wider
        .chain(&mut options.with_any_gpu)
        .chain([&mut options.candidates])
    {
        let (fewest, most) = candidates.tasks_per_machine.clone().into_inner();
        let allowed = (current + 1..=most)
            .take_while(|&tasks| has_room_for(tasks))
            .last();
        candidates.tasks_per_machine = fewest..=allowed.unwrap_or(current.min(most)).max(fewest);
        candidates.disk = Some(disk.clone());
    }
    Some(constrained)
}

/// Advises on the disk of a job whose tasks will run on `placement`, if that is known.
pub(super) fn advise(
    request: &Request,
    overrides: &Overrides,
    sizing: &Sizing,
    placement: Option<&Placement>,
) -> DiskAdvice {
    let mut advice = DiskAdvice {
        new_size: None,
        findings: Vec::from_iter(filled(sizing)),
    };
    let Some(disk) = &request.constraints.disk else {
        return advice;
    };
    let tasks = placement
        .map(|it| it.tasks_per_machine)
        .or(request.tasks_per_machine.get())
        .unwrap_or(1)
        .max(1);
    let (need, stated) = (
        Need::new(disk, request.platform, sizing),
        overrides.resources.disk(),
    );
    if let DiskScope::Elsewhere(place) = disk.scope {
        advice
            .findings
            .extend(set_elsewhere(disk, place, need, stated, tasks));
    } else if let Some(share) = stated {
        let whole = disk.within_bounds(disk.system + share * tasks);
        let size = if disk.scope == DiskScope::Task {
            share
        } else {
            whole
        };
        advice.new_size = Some(size).filter(|&size| Some(size) != disk.size.get());
        let is_too_small = whole < disk.system + share * tasks
            || need.is_some_and(|it| it.whole(tasks).minimum > whole.into());
        let message = format!(
            "the disk will have {}, which is less than was stated or than the runs need",
            in_gib(whole)
        );
        advice
            .findings
            .extend(is_too_small.then(|| Finding::new(Code::DiskTight, message)));
    } else if let Some((need, current)) = need.zip(disk.whole(tasks)) {
        advise_from_runs(
            &mut advice,
            &need,
            current,
            tasks,
            sizing.goal.lowerable.contains(Resource::Disk),
        );
    }
    for finding in &mut advice.findings {
        finding.line = Some(disk.size.line);
    }
    advice
}

fn advise_from_runs(
    advice: &mut DiskAdvice,
    need: &Need<'_>,
    current: Bytes,
    tasks: u32,
    is_asked_for: bool,
) {
    let Some(wanted) = need.wanted(current, tasks) else {
        return;
    };
    let (disk, facts) = (need.disk, need.facts);
    let is_raise = wanted > current;
    let (now, new) = (in_gib(current), in_gib(wanted));
    let fix = "add `--resources memory,cpu,disk` to write that, or give --disk";
    if wanted != current && (is_asked_for || is_raise && facts.filled.is_some()) {
        advice.new_size = Some(disk.setting_for(wanted, tasks));
    } else if is_raise && !disk.has_others {
        let message =
            format!("each machine's disk has {now}, and its tasks may fill that; {new} would do");
        advice
            .findings
            .push(Finding::new(Code::DiskTight, message).fix(fix));
    } else if current > wanted.scaled(GENEROUS_SIZE) {
        let price = |disk: &Disk| disk.hourly(tasks).unwrap_or_default();
        let smaller = disk.with_size(disk.setting_for(wanted, tasks));
        let message = format!(
            "each machine's disk of {now} ({} an hour) is kept, although {new} ({}) would do",
            price(disk),
            price(&smaller)
        );
        advice
            .findings
            .push(Finding::new(Code::DiskGenerous, message).fix(fix));
    }
    if Quantity::from(wanted) > need.whole(tasks).recommended
        && need.may_lower()
        && is_asked_for
        && wanted > *disk.sizes.start()
    {
        let reason = match disk.class {
            Some(class) => format!(
                "a smaller {} would be slower than the {} a second that a task used",
                class.name, facts.per_second
            ),
            None => "the speed of a smaller disk of its type is not known".into(),
        };
        if disk.class.is_none()
            || need.size_for_throughput(tasks) > need.whole(tasks).recommended.bytes()
        {
            advice.findings.push(Finding::new(
                Code::DiskThroughput,
                format!("the disk has {new}, since {reason}"),
            ));
        }
    }
    if advice.new_size.is_some()
        && !is_raise
        && need.measured_base.is_none()
        && let Some(base) = disk.assumed_base
    {
        let message = format!(
            "no run on this platform shows what the system and the image take, so {} is allowed for them",
            in_gib(base)
        );
        advice.findings.push(
            Finding::new(Code::ImageSizeAssumed, message)
                .fix("give --disk if your image is larger"),
        );
    }
    if disk.assumed_base.is_none() && facts.largest_input.is_none() && is_asked_for && !is_raise {
        let (consequence, fix) = if disk.holds_inputs {
            ("the disk is not lowered", "measure a run with --input")
        } else {
            (
                "no room is left for files that were put on the disk before the measured command started",
                "give --disk if there are such files",
            )
        };
        let message = format!("no run has recorded the size of its input, so {consequence}");
        advice
            .findings
            .push(Finding::new(Code::ImageSizeAssumed, message).fix(fix));
    }
    if wanted != current {
        advice.findings.extend(uncertainty(facts));
    }
}

/// Says what a disk needs that the job's files do not size, unless its default size will do.
fn set_elsewhere(
    disk: &Disk,
    place: &str,
    need: Option<Need<'_>>,
    stated: Option<Bytes>,
    tasks: u32,
) -> Option<Finding> {
    let whole = match (stated, need) {
        (Some(share), _) => {
            disk.within_bounds(disk.assumed_base.unwrap_or_default() + share * tasks)
        }
        (None, need) => need?
            .whole(tasks)
            .recommended
            .bytes()
            .filter(|size| size > disk.sizes.start())?,
    };
    let message = format!(
        "{place} needs {} for the system, the image and {} on each machine; any other job there needs its own room too",
        in_gib(whole),
        counted(tasks, "task")
    );
    Some(Finding::new(Code::DiskElsewhere, message))
}

/// Returns a warning if a run has filled its disk, and no later one has got further.
pub(super) fn filled(sizing: &Sizing) -> Option<Finding> {
    let size = sizing.disk()?.filled?;
    let message = format!(
        "a run filled a disk of {size}, and no later one has held more, so its true need is unknown"
    );
    Some(
        Finding::new(Code::DiskFull, message)
            .fix("if the machine has several disks, make sure that the one of that size is raised"),
    )
}

fn uncertainty(facts: &DiskExplanation) -> Option<Finding> {
    let too_high = "may be too high, since other work wrote to the same file system";
    let too_low = "may be too low, since files may have been deleted unseen; the advice allows for the most that it can be";
    let doubt = match (facts.may_be_high, facts.upper_bound > facts.peak) {
        (true, true) => format!("{too_high}. It also {too_low}"),
        (true, false) => too_high.into(),
        (false, true) => too_low.into(),
        (false, false) => return None,
    };
    Some(Finding::new(
        Code::DiskUncertain,
        format!("the peak of scratch space {doubt}"),
    ))
}

fn in_gib(size: Bytes) -> String {
    format!("{:.0} GiB", size.gib())
}

/// Returns the size of the disk for one task of a workflow's step, if the user has asked for that or a
/// task has filled its disk. The engines put the system, the image and the inputs on the same disk.
pub fn step_disk(sizing: &Sizing) -> Option<Bytes> {
    const SIZES_GIB: RangeInclusive<u64> = 30..=10_000;
    let disk = Disk {
        assumed_base: Some(Disk::IMAGE_AND_SYSTEM),
        holds_inputs: true,
        ..Disk::shared(
            Setting::unset(1),
            SIZES_GIB,
            DiskClass::named("pd-balanced"),
        )
    };
    let need = Need::new(&disk, "", sizing)?;
    let is_asked_for = sizing.goal.lowerable.contains(Resource::Disk) && need.may_lower();
    let after_filling = need
        .facts
        .filled
        .map(|size| size.scaled(GROWTH_AFTER_FILLING.1));
    let size = need
        .whole(1)
        .recommended
        .bytes()
        .max(need.size_for_throughput(1))
        .max(after_filling)?;
    (is_asked_for || after_filling.is_some()).then(|| disk.within_bounds(size))
}
