//! A Kubernetes container's limits and requests, under Batch's rules for them.

use snugfit_engine::{
    finding::{Code, Finding},
    resource::Setting,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::amounts::Amounts;
use crate::{
    document::{Edit, Problem},
    platform::{edit_target::EditTarget, field::Field, sizes::docker_size},
};

/// On EKS, Batch takes CPUs only in multiples of this.
pub(super) const CPU_STEP: MilliCpu = MilliCpu(250);

/// The places in a file where an EKS container's memory and CPUs are written.
#[derive(Clone)]
pub(super) struct Fields {
    memory_limit: Quantity<Bytes>,
    memory_request: Quantity<Bytes>,
    cpu_limit: Quantity<MilliCpu>,
    cpu_request: Quantity<MilliCpu>,
}

/// One limit or request, together with the place to write its new value to.
#[derive(Clone)]
struct Quantity<T> {
    setting: Setting<T>,
    target: EditTarget,
}

/// Reads what the container asks for.
pub(super) fn read(container: &Field<'_>) -> Result<(Amounts, Fields), Problem> {
    let limits = container.at("resources.limits")?;
    let requests = container.at("resources.requests")?;
    let mut faults = Vec::new();
    let fields = Fields {
        memory_limit: read_memory(&limits.entry("memory"), &mut faults)?,
        memory_request: read_memory(&requests.entry("memory"), &mut faults)?,
        cpu_limit: read_cpu(&limits.entry("cpu"))?,
        cpu_request: read_cpu(&requests.entry("cpu"))?,
    };
    faults.extend(fields.faults());
    let amounts = Amounts {
        memory: setting_in_force(fields.memory_limit.setting, fields.memory_request.setting),
        cpu: setting_in_force(fields.cpu_request.setting, fields.cpu_limit.setting),
        gpus: Some(0),
        faults,
    };
    Ok((amounts, fields))
}

/// Reads a size, and adds to `faults` if Batch would refuse its unit.
fn read_memory(field: &Field<'_>, faults: &mut Vec<Finding>) -> Result<Quantity<Bytes>, Problem> {
    let setting = field.setting(field.text().and_then(docker_size), "a size such as 2048Mi")?;
    let mib = field.text().and_then(|text| text.strip_suffix("Mi"));
    let is_whole_mib = mib.is_some_and(|number| number.parse::<u64>().is_ok());
    if let Some(size) = setting.get()
        && !is_whole_mib
    {
        faults.push(refusal(
            field.line,
            "on EKS, Batch takes memory only as a whole number of Mi",
            &format!("write {}Mi", size.whole_mib()),
        ));
    }
    Ok(Quantity {
        setting,
        target: field.edit_target(),
    })
}

/// Reads a number of CPUs, which may be written in thousandths, such as `500m`.
fn read_cpu(field: &Field<'_>) -> Result<Quantity<MilliCpu>, Problem> {
    let thousandths = field
        .text()
        .and_then(|text| text.strip_suffix('m')?.parse().ok());
    let setting = match thousandths {
        Some(count) => field.setting(Some(MilliCpu(count)), "a number of CPUs")?,
        None => field.cpus()?,
    };
    Ok(Quantity {
        setting,
        target: field.edit_target(),
    })
}

/// Returns `preferred` if it is set, and otherwise `fallback`. A placeholder in either of them
/// stands for both, because a limit and its request are edited together.
fn setting_in_force<T: Clone>(preferred: Setting<T>, fallback: Setting<T>) -> Setting<T> {
    let is_unset = preferred.get().is_none() && !preferred.is_placeholder();
    if is_unset || fallback.is_placeholder() {
        fallback
    } else {
        preferred
    }
}

fn refusal(line: usize, message: &str, fix: &str) -> Finding {
    Finding::new(Code::IllegalShape, message).at(line).fix(fix)
}

impl Fields {
    /// Returns what Batch would refuse in the values of the limits and requests.
    fn faults(&self) -> Vec<Finding> {
        let mut faults = Vec::new();
        if let Some(limit) = self.memory_limit.setting.get()
            && let Some(request) = self.memory_request.setting.get()
            && limit != request
        {
            faults.push(refusal(
                self.memory_request.setting.line,
                "on EKS, the memory request must equal the limit",
                "make them equal",
            ));
        }
        for setting in [self.cpu_limit.setting, self.cpu_request.setting] {
            if setting.get().is_some_and(|cpu| cpu.0 % CPU_STEP.0 != 0) {
                let message = "on EKS, CPUs go in steps of 0.25";
                faults.push(refusal(setting.line, message, "round it up"));
            }
        }
        if let Some(limit) = self.cpu_limit.setting.get()
            && let Some(request) = self.cpu_request.setting.get()
            && limit < request
        {
            faults.push(refusal(
                self.cpu_limit.setting.line,
                "on EKS, the CPU limit must be at least the request",
                "raise the limit",
            ));
        }
        faults
    }

    /// Returns the edits that write the new amounts. An amount of `None` is left as it is.
    pub(super) fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let Some(memory) = memory {
            let text = format!("{}Mi", memory.whole_mib());
            let has_limit = self.memory_limit.target.now.is_some();
            let has_request = self.memory_request.target.now.is_some();
            if has_limit || !has_request {
                edits.push(self.memory_limit.target.text(&text));
            }
            if has_request {
                edits.push(self.memory_request.target.text(&text));
            }
        }
        if let Some(cpu) = cpu {
            let text = f64::from(cpu).to_string();
            let request = self.cpu_request.setting.get();
            let limit_changes = match (self.cpu_limit.setting.get(), request) {
                (_, None) => true,
                (None, Some(_)) => false,
                // A limit above the request is room to burst. It stays unless the new request
                // would exceed it.
                (Some(limit), Some(request)) => limit == request || limit < cpu,
            };
            if limit_changes {
                edits.push(self.cpu_limit.target.text(&text));
            }
            if request.is_some() {
                edits.push(self.cpu_request.target.text(&text));
            }
        }
        edits
    }
}
