//! The checks of a container's request that need no list of instance types.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::Request,
    resource::Value,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::environment::{Environment, LaunchType};

const MIN_MEMORY: Bytes = Bytes::mib(4);
/// ECS counts CPU in units of which this many make one vCPU, whereas Batch counts vCPUs.
const ECS_UNITS_PER_VCPU: u32 = 1024;

/// Returns what Batch would refuse, or what looks mistaken, in the amounts that the file states.
pub(super) fn stated_amounts(request: &Request, launch_type: LaunchType) -> Vec<Finding> {
    let mut findings = Vec::new();
    let memory = request.memory();
    if memory.written().is_some_and(|size| size < MIN_MEMORY) {
        let message = format!("Batch takes no less than {MIN_MEMORY}");
        let finding = Finding::new(Code::IllegalShape, message).at(memory.line);
        findings.push(finding.fix("give the memory in MiB"));
    }
    let line = request.cpu().line;
    let Some(cpu) = request.cpu().written() else {
        return findings;
    };
    let is_whole = cpu.0 % 1000 == 0;
    if cpu == MilliCpu(0) || (launch_type == LaunchType::Ec2 && !is_whole) {
        let count = f64::from(cpu);
        let message = format!("on EC2, vCPUs are a whole number from 1, not {count}");
        let rounded_up = cpu.0.div_ceil(1000).max(1);
        let fix = format!("ask for {rounded_up}, or set platformCapabilities to FARGATE");
        let is_certain = cpu < MilliCpu::cpus(1);
        let finding = Finding::refusal(Code::IllegalShape, is_certain, message);
        findings.push(finding.at(line).fix(fix));
    }
    let vcpus = cpu.0 / 1000;
    if vcpus >= ECS_UNITS_PER_VCPU / 2 && vcpus % (ECS_UNITS_PER_VCPU / 4) == 0 {
        let meant = f64::from(vcpus) / f64::from(ECS_UNITS_PER_VCPU);
        let message =
            format!("{vcpus} vCPUs looks like ECS's CPU units, in which it means {meant} vCPUs");
        let finding = Finding::new(Code::UnitMistake, message).at(line);
        findings.push(finding.fix(format!("ask for {meant}")));
    }
    findings
}

/// Returns a warning if the memory or the vCPUs are missing. A task's only container needs both.
pub(super) fn missing_amount(request: &Request) -> Option<Finding> {
    let missing = match (request.memory().value, request.cpu().value) {
        (Value::Unset, _) => "MEMORY",
        (_, Value::Unset) => "VCPU",
        _ => return None,
    };
    let message = format!("no {missing} is given here, so the fit is not checked");
    Some(
        Finding::with_severity(Code::RequestUnknown, Severity::Warning, message)
            .at(request.memory().line)
            .fix("add it, or give the job definition too"),
    )
}

/// Returns a finding if `job_cpus`, the total of all the job's containers and nodes, exceeds the
/// environment's `maxvCpus`. AWS does not document that they count together, so the finding is an
/// error only if this container exceeds the limit by itself.
pub(super) fn max_vcpus(
    request: &Request,
    environment: &Environment,
    job_cpus: MilliCpu,
) -> Option<Finding> {
    let max_vcpus = environment.max_vcpus?;
    let limit = MilliCpu::cpus(max_vcpus);
    if job_cpus <= limit {
        return None;
    }
    let message = format!(
        "the job can never start: it takes {job_cpus}, and {environment} has a maxvCpus of \
         {max_vcpus}"
    );
    let is_certain = request.cpu().get().is_some_and(|cpu| cpu > limit);
    Some(
        Finding::refusal(Code::NeverScheduled, is_certain, message)
            .at(request.cpu().line)
            .fix("raise maxvCpus, or ask for fewer"),
    )
}
