//! This module finds the main sections of a job file, and rejects settings in the wrong section.

use crate::{document::Problem, platform::field::Field};

/// The sections of a job under which its settings are found.
pub(super) struct JobFields<'a> {
    /// The root of the file.
    pub(super) job: Field<'a>,
    /// The only item of `taskGroups`.
    pub(super) group: Field<'a>,
    pub(super) task_spec: Field<'a>,
    pub(super) compute_resource: Field<'a>,
    /// The first item of `allocationPolicy.instances`, which is the only one that Batch uses.
    pub(super) instance: Field<'a>,
    /// The `policy` of that instance, which describes the VM.
    pub(super) policy: Field<'a>,
}

impl<'a> JobFields<'a> {
    pub(super) fn new(job: Field<'a>) -> Result<Self, Problem> {
        let groups = job.at("taskGroups")?;
        if let Some(second) = groups.items().get(1) {
            let message = "Batch takes one task group; split the job in two";
            return Err(Problem::at(second.line, message));
        }
        let group = groups.first();
        let task_spec = group.at("taskSpec")?;
        if !task_spec.is_set() {
            let message = "taskGroups needs a task group with a taskSpec";
            return Err(Problem::at(group.line, message));
        }
        let allocation = job.at("allocationPolicy")?;
        let instance = allocation.at("instances")?.first();

        reject_misplaced("computeResource", "taskSpec", [&group, &job])?;
        reject_misplaced("memoryMib", "computeResource", [&task_spec, &group])?;
        reject_misplaced("cpuMilli", "computeResource", [&task_spec, &group])?;
        reject_misplaced("taskCountPerNode", "the task group", [&task_spec, &job])?;
        reject_misplaced(
            "machineType",
            "instances[0].policy",
            [&instance, &allocation],
        )?;

        Ok(Self {
            compute_resource: task_spec.at("computeResource")?,
            policy: instance.at("policy")?,
            job,
            group,
            task_spec,
            instance,
        })
    }
}

/// Returns a problem if `key` is set in one of the sections where it is often put by mistake.
fn reject_misplaced(
    key: &str,
    right_section: &str,
    wrong_sections: [&Field<'_>; 2],
) -> Result<(), Problem> {
    for section in wrong_sections {
        let field = section.at(key)?;
        if field.is_set() {
            let message = format!("{key} belongs in {right_section}; move it there");
            return Err(Problem::at(field.line, message));
        }
    }
    Ok(())
}
