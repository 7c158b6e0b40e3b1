//! This module advises on the `memory=` option of `@ray.remote`. Ray does not enforce that option,
//! but it starts only as many tasks on a node as their options leave room for.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    resource::Resource,
    sizing::Sizing,
};

use super::resources::DeclaredResources;

/// Returns the advice for the function or actor class `name`, whose runs are sized in `sizing`.
pub(super) fn advise(
    name: &str,
    sizing: &Sizing,
    declared: &DeclaredResources,
    machine: Option<&Machine>,
) -> Option<Finding> {
    let peak = sizing.memory()?.peak;
    let estimate = sizing.estimate(Resource::Memory)?;
    let size = estimate.recommended.bytes()?;
    let mut message = format!("a worker that runs {name} peaks at {peak}");
    if estimate.lower_bound_only.is_some() {
        message +=
            " in runs that did not show all that it needs, so its `memory=` should be at least";
    } else {
        message += ", so with a margin its `memory=` in @ray.remote should be";
    }
    message += &format!(" {size}");

    let mut severity = Severity::Note;
    if let Some(machine) = machine {
        let fitting = declared.heap_memory_on(machine).0 / size.0.max(1);
        let slots = declared.slots_on(machine);
        message += &format!("; {} has room for {fitting} of them", machine.name);
        if peak * slots > declared.heap_memory_on(machine) {
            severity = Severity::Warning;
            message += &format!(", and without `memory=` Ray may start {slots}");
        }
    }
    let fix = format!(
        "write @ray.remote(memory={} * 1024 * 1024) for {name}",
        size.whole_mib()
    );
    Some(Finding::with_severity(Code::RemoteMemory, severity, message).fix(fix))
}
