//! One container as a unit.

use std::rc::Rc;

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::Capacity,
};
use snugfit_proto::MilliCpu;

use super::{
    check,
    container::Container,
    effective::EffectiveContainer,
    eks,
    environment::{Environment, LaunchType},
    impact::Ec2Impact,
    inventory::Inventory,
    job::{ComputeKind, Job},
    on_ec2, on_fargate,
    resolved::ResolvedContainer,
};
use crate::platform::{
    Context, FileId, InstrumentOptions, ResolvedUnit, Rewrite, Unit, UnitInfo, interface::Units,
};

/// Returns a unit for each container in the file that can be advised on.
pub(super) fn units_in_file(inventory: &Rc<Inventory>, file: FileId) -> Units {
    let mut units = Units::new();
    for (job_index, job) in inventory.jobs.iter().enumerate() {
        if job.source.file != file || !inventory.has_units(job, |source| !source.is_context) {
            continue;
        }
        for (container_index, container) in job.containers.iter().enumerate() {
            units.push(Box::new(ContainerUnit {
                inventory: Rc::clone(inventory),
                job_index,
                container_index,
                info: EffectiveContainer::new(inventory, job, container).info(),
            }));
        }
    }
    units
}

struct ContainerUnit {
    inventory: Rc<Inventory>,
    job_index: usize,
    container_index: usize,
    info: UnitInfo,
}

impl ContainerUnit {
    fn job(&self) -> &Job {
        &self.inventory.jobs[self.job_index]
    }

    fn container(&self) -> &Container {
        &self.job().containers[self.container_index]
    }
}

impl Unit for ContainerUnit {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        let source = &self.job().source;
        let workload = self.info.workload.as_deref();
        let launch = &self.container().launch;
        let (rewrite, findings) = launch.instrument(source.file, workload, options);
        if !source.is_terraform() || rewrite.edits.is_empty() {
            return (rewrite, findings);
        }
        let steps: Vec<_> = rewrite
            .edits
            .iter()
            .map(|(_, edit)| edit.to_string())
            .collect();
        let message = format!("Terraform owns {}: {}", self.info.name, steps.join(", "));
        let refusal = Finding::with_severity(Code::Terraform, Severity::Error, message)
            .fix("make that change in the .tf files");
        (Rewrite::default(), vec![refusal])
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let container = EffectiveContainer::new(&self.inventory, self.job(), self.container());
        let mut request = container.request();
        let mut faults = container.stated.amounts.faults.clone();
        let mut impact = Ec2Impact::default();
        let line = request.memory().line;
        let compute_kind = container.definition.compute_kind;
        if container.defined.is_in_pod() {
            let reason = "what an EKS node leaves for pods depends on the cluster";
            request.capacity = Capacity::unknown(line, reason);
            request.constraints.cpu_step = Some(eks::CPU_STEP);
        } else if compute_kind == ComputeKind::ManagedInstances {
            let reason = "ECS chooses managed instances by rules of its own";
            request.capacity = Capacity::unknown(line, reason);
        } else if compute_kind == ComputeKind::Fargate
            || (compute_kind == ComputeKind::Unstated
                && suggests_fargate(request.cpu().get(), &self.inventory.environments))
        {
            on_fargate::resolve(&container, context, &mut request, &mut faults);
        } else {
            impact = on_ec2::resolve(&container, context, &mut request, &mut faults);
        }
        if let Some(line) = container.definition.next_page_line {
            let message = "this is only the first page of the definitions, so a newer revision may be missing";
            let fix =
                "run describe-job-definitions without --max-results, --max-items or --no-paginate";
            request
                .assumptions
                .push(Finding::new(Code::FirstPage, message).at(line).fix(fix));
        }
        if !container.has_sidecars() {
            faults.extend(check::missing_amount(&request));
        }
        Box::new(ResolvedContainer {
            container,
            request,
            faults,
            impact,
        })
    }
}

/// Returns whether a job that does not say where it runs is taken to run on Fargate. That is so if
/// it asks for less than one vCPU, which EC2 refuses, or if only Fargate environments were given.
fn suggests_fargate(cpu: Option<MilliCpu>, environments: &[Environment]) -> bool {
    let is_fraction = cpu.is_some_and(|cpu| cpu < MilliCpu::cpus(1));
    let is_fargate = |given: &Environment| given.launch_type == Some(LaunchType::Fargate);
    is_fraction || (!environments.is_empty() && environments.iter().all(is_fargate))
}
