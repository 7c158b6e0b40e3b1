//! This module presents a script, once its site is known, as a request that the engine can advise
//! on.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    placement::SchedulerRequest,
    request::{Capacity, Change, Constraints, Request},
    resource::{Resource, Resources, Setting, Value},
};
use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::{
    directives::Fault, review::Review, rewrite, script::Script, site::Resolution,
    time_limit::shorter_queues,
};
use crate::platform::{ResolvedUnit, Rewrite};

pub(super) struct ResolvedScript<'a> {
    script: &'a Script,
    resolution: Resolution,
    request: Request,
}

impl<'a> ResolvedScript<'a> {
    pub(super) fn new(script: &'a Script, resolution: Resolution) -> Self {
        let header_end = script.directives.header_end();
        let memory = total_memory(&resolution.request, header_end);
        let cpu = resolution.request.slots.count.map(MilliCpu::cpus);
        let mut assumptions = resolution.assumptions.clone();
        assumptions.extend(placeholder_name(script));
        let request = Request {
            platform: script.dialect.platform(),
            resources: Resources::default()
                .with_setting(Resource::Memory, memory)
                .with_setting(Resource::Cpu, cpu)
                .with_setting(Resource::Time, script.time_limit()),
            machine: Setting::unset(header_end),
            tasks_per_machine: Setting::unset(header_end),
            capacity: Capacity::Cluster(resolution.request.clone()),
            constraints: Constraints {
                cpu_step: Some(MilliCpu::cpus(1)),
                has_unlimited_time: script.has_unlimited_time(),
                gpus: script.dialect.gpus(&script.directives),
                inner_time_limits: script.step_time_limits(),
                ..Constraints::default()
            },
            assumptions,
        };
        Self {
            script,
            resolution,
            request,
        }
    }

    fn check_time_limit(&self, limit: Millis) -> Option<Finding> {
        let longest = self.resolution.longest_time.as_ref()?;
        let syntax = self.script.dialect.time_syntax();
        longest.check(
            limit,
            self.request.time_limit().line,
            &syntax,
            &self.resolution.queue_choices,
        )
    }

    fn review_findings(&self, change: Option<&Change>) -> Vec<Finding> {
        Review::new(self.script.dialect, &self.resolution, change).findings()
    }
}

impl ResolvedUnit for ResolvedScript<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn unsized_kind(&self) -> Option<Finding> {
        self.script.dialect.unsized_kind(&self.script.directives)
    }

    fn check(&self) -> Vec<Finding> {
        let faults = self.script.directives.faults();
        let mut findings: Vec<_> = faults.iter().map(Fault::finding).cloned().collect();
        // The totals of such a job are not known, so they cannot be held against the site.
        if self.unsized_kind().is_some() {
            return findings;
        }
        findings.extend(self.resolution.faults.iter().cloned());
        if let Some(limit) = self.request.time_limit().get() {
            findings.extend(self.check_time_limit(limit));
        }
        findings.extend(self.review_findings(None));
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        or_obstacle(
            rewrite::rewrite(self.script, &self.resolution, change),
            self.request.memory().line,
        )
    }

    fn rewrite_time_limit(&self, limit: Millis) -> Rewrite {
        // Even a doubtful limit stops the edit, because the job would wait with no sign of why.
        if let Some(finding) = self.check_time_limit(limit) {
            let obstacle = Finding {
                severity: Severity::Error,
                ..finding
            };
            return Rewrite {
                edits: Vec::new(),
                obstacle: Some(obstacle),
            };
        }
        or_obstacle(
            self.script.rewrite_time_limit(limit),
            self.request.time_limit().line,
        )
    }

    fn review_time_limit(&self, limit: Millis) -> Option<Finding> {
        let current = self.request.time_limit();
        let note = shorter_queues(&self.resolution.queue_choices, current.get()?, limit)?;
        Some(note.at(current.line))
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let mut findings = self.review_findings(Some(change));
        // Errors are left out, because they reach the user through `check`.
        findings.retain(|finding| !finding.is_error());
        for fault in self.script.directives.faults() {
            if let Fault::Misplaced(finding) = fault {
                findings.push(finding.clone());
            }
        }
        findings
    }
}

fn or_obstacle(result: Result<Rewrite, rewrite::RewriteError>, line: usize) -> Rewrite {
    result.unwrap_or_else(|error| Rewrite {
        edits: Vec::new(),
        obstacle: Some(Finding::new(Code::Uneditable, error.to_string()).at(line)),
    })
}

/// Returns the memory that the request's first field gives the whole job. The total counts as a
/// default and not as written, because the script may hold only the share of one slot or host.
fn total_memory(request: &SchedulerRequest, header_end: usize) -> Setting<Bytes> {
    let Some(field) = request.fields.first() else {
        return Setting::unset(header_end);
    };
    let value = match request.total(field) {
        Some(total) => Value::Default(total),
        None if field.value.is_placeholder() => Value::Placeholder,
        None => Value::Unset,
    };
    Setting {
        value,
        line: field.value.line,
    }
}

/// Returns a finding if the script names its job with a placeholder.
fn placeholder_name(script: &Script) -> Option<Finding> {
    let name = script.workload_name()?;
    if name.literal().is_some() {
        return None;
    }
    let message = "the job's name is a placeholder, so the file's name stands for it; --workload \
                   gives another";
    Some(Finding::new(Code::WorkloadUnnamed, message).at(name.line))
}
