//! The EC2 instance types that a task could move to, under the user's flags.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    placement::{Candidates, MachineOptions, Pool, WiderCandidates},
    request::Capacity,
};

use super::selector::MachineSelector;
use crate::{
    platform::{
        Families,
        context::any_family,
        ec2::{GpuModel, MachineRequirements},
    },
    prices::Cloud,
};

/// The position of a type that is appended to an environment's list, which is after every entry.
const END_OF_LIST: usize = usize::MAX;

/// The reason why a job cannot use the type that `--machine` names.
#[derive(Debug, thiserror::Error)]
enum MachineError {
    #[error("{explanation}")]
    NotInCatalog { explanation: String },
    #[error("Batch takes no burstable types")]
    Burstable,
    #[error("the environment has another architecture")]
    OtherArchitecture,
    #[error("it has more vCPUs than the environment's maxvCpus")]
    TooManyVcpus,
    #[error("it has fewer GPUs than the job asks for")]
    TooFewGpus,
}

/// Returns where the task lands as it stands, and where it could land.
pub(super) fn on_ec2(selector: &MachineSelector<'_, '_>) -> Capacity {
    let flags = selector.context.options;
    if flags.pin && selector.environment.is_none() {
        let message = "--pin edits a compute environment; give its file too";
        return Capacity::Refused(Finding::new(Code::MachineRefused, message));
    }
    let pool = match selector.pool() {
        Ok(pool) => pool,
        Err(unknown) => return unknown,
    };
    let current = selector.current_placement(&pool);
    let current_machine = current.as_ref().map(|current| &current.placement.machine);
    let requirements = requirements(selector, current_machine, &pool);
    let options = match &flags.machine {
        Some(name) => match find_required_machine(selector, name, &requirements) {
            Ok(machine) => single_machine(selector, machine, pool),
            Err(error) => return Capacity::refused(name, &error.to_string()),
        },
        None => free_choice(selector, &requirements, pool),
    };
    let gpu_model = match requirements.gpu_model {
        Some(GpuModel::Named(model)) => Some(model),
        Some(GpuModel::Any) | None => None,
    };
    Capacity::from(MachineOptions {
        current,
        is_assumed: selector.is_guess() && flags.machine.is_none(),
        local_ssd_gib: requirements.local_ssd_gib,
        gpu_model,
        ..options
    })
}

/// Returns what a new type has to offer. A job can count on a feature, such as local disks, only
/// if it cannot land without that feature.
fn requirements(
    selector: &MachineSelector<'_, '_>,
    current: Option<&Machine>,
    pool: &Pool,
) -> MachineRequirements {
    let mut requirements = match current.or_else(|| slowest_type(selector, pool)) {
        Some(machine) => MachineRequirements::from_machine(machine),
        None => MachineRequirements::default(),
    };
    let pool_families = pool.machines().map(|machine| machine.family.clone());
    requirements.current_families.extend(pool_families);
    requirements.current_families.dedup();

    let may_land_on = |machine: &Machine| current.is_none() || selector.admits(machine);
    let may_lack_ssd = pool
        .machines()
        .any(|machine| may_land_on(machine) && machine.local_ssd_gib == 0);
    if may_lack_ssd || selector.is_guess() {
        requirements.local_ssd_gib = 0;
    }
    requirements.must_keep_family &= pool
        .machines()
        .all(|machine| MachineRequirements::from_machine(machine).must_keep_family);
    if selector.min_gpus > 0 {
        requirements.gpu_count = selector.min_gpus;
        // Without an environment, the job has no model that it could be counting on.
        if selector.environment.is_none() || requirements.gpu_model.is_none() {
            requirements.gpu_model = Some(GpuModel::Any);
        }
    } else if pool.machines().any(|machine| machine.gpu_type.is_none()) {
        requirements.gpu_count = 0;
        requirements.gpu_model = None;
    }
    requirements
}

/// Returns the slowest of the types in the pool and those that the environment lists.
fn slowest_type<'a>(selector: &'a MachineSelector<'_, '_>, pool: &'a Pool) -> Option<&'a Machine> {
    let mut types: Vec<&Machine> = pool.machines().collect();
    if let Some(environment) = selector.environment {
        let known = selector.prices.known();
        types.extend(known.filter(|machine| environment.lists(machine)));
    }
    types
        .into_iter()
        .min_by_key(|machine| (machine.speed, machine.cpus))
}

/// Returns the options of a job for which `--machine` is not given.
fn free_choice(
    selector: &MachineSelector<'_, '_>,
    requirements: &MachineRequirements,
    pool: Pool,
) -> MachineOptions {
    let flags = selector.context.options;
    // With a pool, Batch picks among its members. Without one, the job is made to land on a type.
    let meeting = |requirements: &MachineRequirements, families: &Families, pool: Option<Pool>| {
        let mut candidates = requirements.candidates(&selector.prices, families);
        candidates
            .machines
            .retain(|machine| selector.can_launch(machine) && selector.suits_other_ranges(machine));
        selector.with_packing(candidates, pool)
    };
    let candidates_in = |families: &Families, pool| meeting(requirements, families, pool);
    // Without an environment the job has no model of its own, and one that names its type keeps it.
    let any_gpu = requirements
        .with_any_gpu()
        .filter(|_| selector.environment.is_some() && selector.named_type().is_none());
    let with_any_gpu =
        any_gpu.map(|any| meeting(&any, &flags.families, (!flags.pin).then(|| pool.clone())));
    let after_step = |step: &str, pool: Option<Pool>| WiderCandidates {
        candidates: candidates_in(&flags.families, pool),
        step: step.into(),
    };

    let mut wider = Vec::new();
    let candidates = if selector.named_type().is_some() {
        wider.push(after_step("--machine and that type", None));
        let named = Candidates::among(pool.machines().cloned().collect());
        selector.with_packing(named, None)
    } else if flags.pin {
        wider.extend(any_family(&flags.families, |any| candidates_in(any, None)));
        candidates_in(&flags.families, None)
    } else if selector.environment.is_none() {
        wider.push(after_step("an environment that lands the job there", None));
        candidates_in(&flags.families, Some(pool))
    } else {
        let open_pool = Pool {
            is_open: true,
            ..pool.clone()
        };
        if !pool.is_open {
            let step = "that type in the environment's instanceTypes";
            wider.push(after_step(step, Some(open_pool.clone())));
        }
        wider.extend(any_family(&flags.families, |any| {
            candidates_in(any, Some(open_pool))
        }));
        wider.push(after_step("--pin", None));
        candidates_in(&flags.families, Some(pool))
    };

    let mut options = MachineOptions::new(None, candidates, Cloud::Aws.speed_of_type());
    options.wider = wider;
    options.with_any_gpu = with_any_gpu;
    if let Some(environment) = selector.environment
        && let Some(max_vcpus) = environment.max_vcpus
    {
        options.restriction += &format!(", within a maxvCpus of {max_vcpus}");
    }
    options
}

/// Returns the type that `--machine` names, if the job can run on it.
fn find_required_machine(
    selector: &MachineSelector<'_, '_>,
    name: &str,
    requirements: &MachineRequirements,
) -> Result<Machine, MachineError> {
    let Some(machine) = selector.prices.find(name) else {
        let explanation = selector.prices.describe_unknown(name);
        return Err(MachineError::NotInCatalog { explanation });
    };
    if machine.shared_core {
        Err(MachineError::Burstable)
    } else if selector.environment.is_some() && machine.arch != requirements.arch {
        Err(MachineError::OtherArchitecture)
    } else if !selector.can_launch(&machine) {
        Err(MachineError::TooManyVcpus)
    } else if machine.gpu_count < selector.min_gpus {
        Err(MachineError::TooFewGpus)
    } else {
        Ok(machine)
    }
}

/// Returns the options of a job that `--machine` restricts to `machine`.
fn single_machine(
    selector: &MachineSelector<'_, '_>,
    machine: Machine,
    mut pool: Pool,
) -> MachineOptions {
    // Unless the job names its type or `--pin` narrows the environment, the new type is only added
    // to the list, and Batch still picks among all of its entries.
    let batch_picks = selector.environment.is_some()
        && selector.named_type().is_none()
        && !selector.context.options.pin;
    if !pool.machines().any(|member| member.name == machine.name) {
        pool.members.push((END_OF_LIST, machine.clone()));
    }
    let candidates = selector.with_packing(Candidates::among(vec![machine]), None);
    MachineOptions {
        deciding_pool: batch_picks.then(|| selector.pool_alone(pool)),
        restriction: "--machine allows no other".into(),
        ..MachineOptions::new(None, candidates, Cloud::Aws.speed_of_type())
    }
}
