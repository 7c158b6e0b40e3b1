//! A Kubernetes container's limits and requests, under Batch's rules for them.

use snugfit_engine::{
    finding::{Code, Finding},
    resource::Setting,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::resources::{Resources, Writer};
use crate::{
    document::{Edit, Problem},
    platform::{edit_target::EditTarget, field::Field, sizes::docker_size},
};

pub(super) const CPU_STEP: MilliCpu = MilliCpu(250);

/// Each pair is the limit, then the request.
#[derive(Clone)]
pub(super) struct Spots {
    memory: [EditTarget; 2],
    cpu: [EditTarget; 2],
    cpu_now: [Option<MilliCpu>; 2],
}

pub(super) fn read(container: &Field<'_>) -> Result<Resources, Problem> {
    let kinds = [
        container.at("resources.limits")?,
        container.at("resources.requests")?,
    ];
    let [memory, cpu] = ["memory", "cpu"].map(|key| kinds.clone().map(|kind| kind.entry(key)));
    let size = |field: &Field<'_>| {
        field.setting(field.text().and_then(docker_size), "a size such as 2048Mi")
    };
    let count = |field: &Field<'_>| match field
        .text()
        .and_then(|text| text.strip_suffix('m')?.parse().ok())
    {
        Some(milli) => field.setting(Some(MilliCpu(milli)), "a number of CPUs"),
        None => field.cpus(),
    };
    let (sizes, counts) = (
        [size(&memory[0])?, size(&memory[1])?],
        [count(&cpu[0])?, count(&cpu[1])?],
    );

    let mut faults = Vec::new();
    let mut refuse = |line, message: &str, fix: String| {
        faults.push(Finding::new(Code::IllegalShape, message).at(line).fix(fix))
    };
    for (field, size) in memory.iter().zip(&sizes) {
        let is_in_mi = field
            .text()
            .and_then(|text| text.strip_suffix("Mi"))
            .is_some_and(|n| n.parse::<u64>().is_ok());
        if let Some(size) = size.get().filter(|_| !is_in_mi) {
            refuse(
                field.line,
                "on EKS, Batch takes memory only as a whole number of Mi",
                format!("write {}Mi", size.whole_mib()),
            );
        }
    }
    if sizes[0]
        .get()
        .zip(sizes[1].get())
        .is_some_and(|(limit, request)| limit != request)
    {
        refuse(
            sizes[1].line,
            "on EKS, the memory request must equal the limit",
            "make them equal".into(),
        );
    }
    for count in counts
        .iter()
        .filter(|count| count.get().is_some_and(|cpu| cpu.0 % CPU_STEP.0 != 0))
    {
        refuse(
            count.line,
            "on EKS, CPUs go in steps of 0.25",
            "round it up".into(),
        );
    }
    if counts[0]
        .get()
        .zip(counts[1].get())
        .is_some_and(|(limit, request)| limit < request)
    {
        refuse(
            counts[0].line,
            "on EKS, the CPU limit must be at least the request",
            "raise the limit".into(),
        );
    }
    let spots = Spots {
        memory: memory.map(|field| field.edit_target()),
        cpu: cpu.map(|field| field.edit_target()),
        cpu_now: [counts[0].get(), counts[1].get()],
    };
    let ([size_limit, size_request], [cpu_limit, cpu_request]) = (sizes, counts);
    Ok(Resources {
        memory: first_set(size_limit, size_request),
        cpu: first_set(cpu_request, cpu_limit),
        gpus: Some(0),
        writer: Writer::Eks(Box::new(spots)),
        faults,
    })
}

/// A placeholder in either stands for both, since they are edited together.
fn first_set<T: Clone>(first: Setting<T>, second: Setting<T>) -> Setting<T> {
    if second.is_placeholder() || (first.get().is_none() && !first.is_placeholder()) {
        second
    } else {
        first
    }
}

impl Spots {
    pub(super) fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let Some(text) = memory.map(|size| format!("{}Mi", size.whole_mib())) {
            let [limit, request] = &self.memory;
            edits.extend((limit.now.is_some() || request.now.is_none()).then(|| limit.text(&text)));
            edits.extend(request.now.is_some().then(|| request.text(&text)));
        }
        if let Some(cpu) = cpu {
            let (text, [limit, request]) = (f64::from(cpu).to_string(), self.cpu_now);
            // A limit above the request is room to burst, and stays while it is.
            let limit_moves = request.is_none()
                || limit.is_some_and(|limit| limit < cpu || Some(limit) == request);
            edits.extend(limit_moves.then(|| self.cpu[0].text(&text)));
            edits.extend(request.map(|_| self.cpu[1].text(&text)));
        }
        edits
    }
}
