//! What a change means for a job beyond its numbers.

use crate::{
    finding::Finding,
    platform::{Change, Hosting, Request},
};

pub(super) fn new_layout(request: &Request, change: &Change) -> Vec<Finding> {
    let (Some(layout), Hosting::Known(market)) = (&change.layout, &request.hosting) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    let (old_family, new_family) =
        (request.machine.get().map(|name| family(&name)), family(&layout.machine.name));
    if new_family == "e2" && old_family.as_deref() != Some("e2") {
        let message = "E2 is the slowest class of processor; for CPU-bound work, --families n2,n2d may cost less per run";
        findings.push(Finding::note("slow-processor", message));
    }
    if let Some(old_family) = old_family.filter(|old| *old != new_family) {
        let message = format!(
            "this moves the job from {old_family} to {new_family}; check your quota and any \
             reservation, and code built for one processor. --families {old_family} stays"
        );
        findings.push(Finding::note("family-changes", message));
    }
    if market.current.as_ref().is_some_and(|current| layout.tasks_per_machine > current.densest) {
        let message = format!(
            "{} tasks will share each machine's disk, ports and /tmp",
            layout.tasks_per_machine
        );
        findings.push(Finding::note("denser-packing", message));
    }
    findings
}

fn family(machine_type: &str) -> String {
    machine_type.split('-').next().filter(|&first| first != "custom").unwrap_or("n1").into()
}
