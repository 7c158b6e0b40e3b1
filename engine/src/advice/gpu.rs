//! Advice on a job's GPUs. Nothing predicts a task's run time on another model, so the model changes
//! only if the user asks, and a cheaper one is otherwise only offered.

use snugfit_proto::Bytes;

use super::{Advice, Overrides, Plan, Verdict, WORTHWHILE_SAVING};
use crate::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    gpu::Gpus,
    placement::Placement,
    request::{Capacity, Request},
    resource::Resource,
    sizing::Sizing,
    wording::counted,
};

/// The memory that each GPU has to have.
#[derive(Clone, Copy)]
struct Need {
    /// The least on the job's present model, and on any other.
    on_same_model: Bytes,
    on_other_model: Bytes,
}

impl Need {
    fn new(overrides: &Overrides, sizing: &Sizing) -> Option<Self> {
        if let Some(stated) = overrides.resources.gpu_memory() {
            return Some(Self {
                on_same_model: stated,
                on_other_model: stated,
            });
        }
        let estimate = sizing.estimate(Resource::Gpu).filter(|it| it.may_lower())?;
        Some(Self {
            on_same_model: estimate.minimum.bytes()?,
            on_other_model: estimate.recommended.bytes()?,
        })
    }

    /// Returns whether a placement's GPUs hold all the tasks that share them.
    fn is_met_on(self, placement: &Placement, shares_gpus: bool, current: &Gpus) -> bool {
        let tasks = if shares_gpus {
            placement.tasks_per_machine
        } else {
            1
        };
        let together = Self {
            on_same_model: self.on_same_model * tasks,
            on_other_model: self.on_other_model * tasks,
        };
        together.is_met_by(&placement.machine, current)
    }

    fn is_met_by(self, machine: &Machine, current: &Gpus) -> bool {
        match machine.gpus() {
            Some(gpus) if gpus.model == current.model => {
                gpus.memory().is_none_or(|size| size >= self.on_same_model)
            }
            Some(gpus) => !gpus.is_outdated() && gpus.memory() >= Some(self.on_other_model),
            None => false,
        }
    }
}

/// Returns whether the tasks on a machine all see its GPUs, as they do unless the platform deals them out.
fn shares_gpus(request: &Request) -> bool {
    request
        .machine_options()
        .is_some_and(|it| it.candidates.gpus_per_task == 0)
}

fn current_gpus(request: &Request) -> Option<Gpus> {
    request.current_placement()?.machine.gpus()
}

/// Returns whether the user has allowed a move to another model.
pub(super) fn may_change_model(request: &Request, overrides: &Overrides, sizing: &Sizing) -> bool {
    let is_asked_for = overrides.resources.contains(Resource::Gpu)
        || sizing.goal.lowerable.contains(Resource::Gpu);
    is_asked_for && current_gpus(request).is_some() && Need::new(overrides, sizing).is_some()
}

/// Returns the request with every model that holds the task among its candidates.
fn with_any_model(request: &Request, need: Need, current: &Gpus) -> Option<Request> {
    let mut widened = request.clone();
    let Capacity::Machines(options) = &mut widened.capacity else {
        return None;
    };
    options.candidates = options.with_any_gpu.take()?;
    // Tasks that shared a large GPU may not fit a smaller one together, so each gets its own.
    if shares_gpus(request) {
        options.candidates.gpus_per_task = current.count;
    }
    options
        .candidates
        .machines
        .retain(|machine| need.is_met_by(machine, current));
    options.restriction = format!("only types whose GPUs have {} count", need.on_other_model);
    (options.gpu_model, options.local_ssd_gib, options.wider) = (None, 0, Vec::new());
    if let Some(now) = &mut options.current {
        now.may_stay &= need.is_met_on(&now.placement, shares_gpus(request), current);
    }
    Some(widened)
}

/// Advises through `place`, which chooses the machine of a request, and adds the advice on GPUs.
pub(super) fn advise(
    request: &Request,
    overrides: &Overrides,
    sizing: &Sizing,
    place: impl Fn(&Request) -> Advice,
) -> Advice {
    let (Some(need), Some(current)) = (Need::new(overrides, sizing), current_gpus(request)) else {
        return place(request);
    };
    let widened = with_any_model(request, need, &current);
    let plan_of = |advice: &Advice| match &advice.verdict {
        Verdict::Change(change) => Plan::after(request, change),
        Verdict::Keep | Verdict::NoAdvice => Plan::current(request),
    };
    let holds_task = |plan: &Plan| {
        plan.pricing
            .as_ref()
            .is_none_or(|it| need.is_met_on(&it.placement, shares_gpus(request), &current))
    };
    let mut advice = place(request);
    let (staying, moved) = (plan_of(&advice), widened.as_ref().map(place));
    if may_change_model(request, overrides, sizing) {
        advice = moved.unwrap_or(advice);
        if let Some(gpu) = sizing.gpu().filter(|gpu| gpu.peak > need.on_other_model) {
            let message = format!(
                "--gpu-memory is less than the {} that a run has held",
                gpu.peak
            );
            advice.findings.push(Finding::with_severity(
                Code::GpuRefused,
                Severity::Warning,
                message,
            ));
        }
        let plan = plan_of(&advice);
        if !holds_task(&plan) && !matches!(advice.verdict, Verdict::NoAdvice) {
            return Advice::declined(too_small(&plan, need));
        }
        advice.findings.extend(
            about_move(&staying, &plan, &current).map(|text| Finding::new(Code::GpuChanges, text)),
        );
    } else if let Some(plan) = moved.as_ref().map(plan_of).filter(holds_task)
        && saving(&staying, &plan) >= Some(WORTHWHILE_SAVING)
        && let Some(text) = about_move(&staying, &plan, &current)
    {
        let fix = "add `--resources memory,cpu,gpu` to make that move";
        advice
            .findings
            .push(Finding::new(Code::CheaperGpu, text).fix(fix));
    }
    advice
}

fn saving(from: &Plan, to: &Plan) -> Option<f64> {
    Some(from.extra_cost()?.saved_by(to.extra_cost()?))
}

fn too_small(plan: &Plan, need: Need) -> Finding {
    let machine = plan.machine.as_deref().unwrap_or_default();
    let message = format!(
        "the job would run on {machine}, whose GPU does not have the {} that a task needs",
        need.on_other_model
    );
    Finding::new(Code::GpuRefused, message)
        .fix("name a machine with --machine, and on AWS add --pin")
}

/// Describes a move to another model, and what it leaves open.
fn about_move(staying: &Plan, moved: &Plan, current: &Gpus) -> Option<String> {
    let (old, new) = (
        &staying.pricing.as_ref()?.placement.machine,
        &moved.pricing.as_ref()?.placement.machine,
    );
    let model = moved
        .gpu_model
        .as_ref()
        .filter(|model| **model != current.model)?;
    let mut text = format!("{model} on {} has enough memory", new.name);
    if let (Some(before), Some(after)) = (staying.cost(), moved.cost()) {
        text += &format!(
            ", for {after} a task-hour against {before} at best on {}",
            current.model
        );
        if after < before {
            text += &format!(
                ". Its run time there cannot be predicted, and the move stops paying if it takes {:.1} times as long",
                before.0 / after.0
            );
        }
    }
    text += ". Check your time limit, your quota, that your zone has the model, and that your code and driver support it";
    if new.local_ssd_gib < old.local_ssd_gib {
        text += &format!(
            ". It has {} GiB of local SSD in place of {}",
            new.local_ssd_gib, old.local_ssd_gib
        );
    }
    Some(text)
}

/// Returns the error for `--gpu-memory` on a job whose GPUs cannot be chosen.
pub(super) fn refuse_stated(request: &Request, overrides: &Overrides) -> Option<Finding> {
    let message = "this job has no cloud machine with a known GPU, so --gpu-memory does not apply";
    let is_refused = overrides.resources.contains(Resource::Gpu) && current_gpus(request).is_none();
    is_refused.then(|| Finding::new(Code::GpuRefused, message))
}

/// Returns what the runs show about the GPUs of a job that has `plan`.
pub(super) fn about_use(plan: &Plan, sizing: &Sizing) -> Vec<Finding> {
    let mut findings = Vec::new();
    let requested = plan.gpus.or(sizing.summary.requested_gpus).unwrap_or(0);
    match sizing.summary.most_gpus_used {
        Some(0) if requested > 0 => {
            let message = format!(
                "the job has {}, and no run was seen to use any",
                counted(requested, "GPU")
            );
            let fix = "check that the program can find them, or stop asking for them; Slurm's accounting also shows no use for a part of a GPU (MIG)";
            findings.push(Finding::new(Code::GpuUnused, message).fix(fix));
        }
        Some(used) if used < requested => {
            let message = format!("the job has {requested} GPUs, and no run used more than {used}");
            findings.push(
                Finding::new(Code::GpuUnused, message)
                    .fix(format!("ask for {used}, or make the program use them all")),
            );
        }
        _ => {}
    }
    let Some(gpu) = sizing.gpu() else {
        return findings;
    };
    if let Some(share) = gpu
        .total
        .or(plan.resources.gpu_memory())
        .and_then(|total| gpu.reserved_share(total))
    {
        let message = format!(
            "the peak is {:.0}% of the GPU's memory, which is what JAX, TensorFlow or vLLM reserve whatever they need",
            share * 100.0
        );
        let fix = "measure a run with that turned off, as with XLA_PYTHON_CLIENT_PREALLOCATE=false or TF_FORCE_GPU_ALLOW_GROWTH=true";
        findings.push(Finding::new(Code::GpuMemoryReserved, message).fix(fix));
    } else if gpu.includes_others {
        let message = "the driver did not say which processes held the GPU's memory, so the peak includes any other work on that GPU";
        findings.push(Finding::new(Code::GpuMemoryReserved, message));
    }
    let least = sizing
        .estimate(Resource::Gpu)
        .and_then(|it| it.minimum.bytes());
    if let Some((least, size)) = least.zip(plan.resources.gpu_memory())
        && least > size
    {
        let message = format!("a task may need {least} on each GPU, and the job's have {size}");
        findings.push(
            Finding::with_severity(Code::GpuRefused, Severity::Warning, message)
                .fix("give --gpu-memory"),
        );
    }
    let enough_cpus = sizing
        .estimate(Resource::Cpu)
        .and_then(|it| it.recommended.cpus());
    if gpu.is_busy() && enough_cpus.is_some() && enough_cpus < plan.resources.cpu() {
        findings.push(Finding::new(
            Code::CpusFeedGpu,
            "runs do not lower the CPUs, since they feed a busy GPU; --cpus does",
        ));
    }
    findings
}
