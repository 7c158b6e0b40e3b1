//! This module reads the settings that decide which VMs a job runs on.

use std::rc::Rc;

use super::{
    context_files::ContextFiles, fields::JobFields, locations::Locations, reservation::Reservation,
    runnables, schedule::Schedule, status::JobStatus, task_request::TaskRequest,
};
use crate::{
    document::Problem,
    platform::compute_engine::{FixedTypeReason, Vm},
};

/// What decides a job's VM.
pub(super) enum VmSource {
    /// The job, or an instance template that was given with it, describes the VM.
    Described(Box<VmRequest>),
    /// The job names an instance template that was not given.
    MissingTemplate { name: String, line: usize },
    /// An `instanceFlexibilityPolicy` lets Batch choose among several machine types.
    FlexibilityPolicy { line: usize },
}

/// A job's VM, and the other settings that decide how many such VMs it gets and where.
pub(super) struct VmRequest {
    pub(super) vm: Vm,
    /// The name of the instance template that describes the VM, if the job uses one.
    pub(super) template: Option<String>,
    pub(super) locations: Locations,
    pub(super) schedule: Schedule,

    /// Whether the job asks for its VMs to be placed close together.
    pub(super) is_collocated: bool,
    pub(super) status: JobStatus,
    /// All the reservations that were given with the job.
    pub(super) reservations: Rc<[Reservation]>,
    /// The line on which the job names its reservation, or would name one.
    pub(super) reservation_line: usize,
}

impl VmSource {
    /// Reads the VM's settings. If the files leave the machine open, the settings that would only
    /// help to place tasks on it are not read, so a mistake in them does not make the job
    /// unreadable.
    pub(super) fn parse(
        fields: &JobFields<'_>,
        task: &TaskRequest,
        context_files: &ContextFiles,
    ) -> Result<Self, Problem> {
        let JobFields { job, policy, .. } = fields;
        let locations = Locations::parse(fields)?;
        let flexibility = job.at("allocationPolicy.instanceFlexibilityPolicy")?;
        if flexibility.is_set() {
            let line = flexibility.line;
            return Ok(Self::FlexibilityPolicy { line });
        }

        let template_field = fields.instance.at("instanceTemplate")?;
        let (mut vm, template) = if template_field.is_set() {
            let name = String::from(template_field.last_segment().unwrap_or_default());
            let line = template_field.line;
            let Some(vm) = context_files.template(&name) else {
                return Ok(Self::MissingTemplate { name, line });
            };
            (vm.clone().at_line(line), Some(name))
        } else {
            (Vm::from_batch_policy(policy)?, None)
        };
        if task.is_coupled {
            vm.keep_machine_type(FixedTypeReason::CoupledTasks);
        } else if job.at("allocationPolicy.placement")?.is_set() {
            vm.keep_machine_type(FixedTypeReason::PlacementPolicy);
        }
        vm.zones.clone_from(&locations.zones);
        vm.min_vcpus = runnables::min_vcpus(&fields.task_spec);

        let schedule = Schedule::parse(&fields.group)?;
        let status = JobStatus::parse(job);
        // The size of the disk is read elsewhere, and only a malformed one is refused here.
        fields.compute_resource.at("bootDiskMib")?.count()?;
        let collocation = job.peek("allocationPolicy.placement.collocation");
        Ok(Self::Described(Box::new(VmRequest {
            vm,
            template,
            locations,
            schedule,

            is_collocated: collocation.text() == Some("COLLOCATED"),
            status,
            reservations: Rc::clone(&context_files.reservations),
            reservation_line: policy.peek("reservation").line,
        })))
    }

    /// Returns the name of the instance template that decides the VM, whether or not it was given.
    pub(super) fn template_name(&self) -> Option<&str> {
        match self {
            Self::Described(request) => request.template.as_deref(),
            Self::MissingTemplate { name, .. } => Some(name),
            Self::FlexibilityPolicy { .. } => None,
        }
    }

    /// Returns the machine type in the job's instance template, if that template was given.
    pub(super) fn template_machine_type(&self) -> Option<String> {
        match self {
            Self::Described(request) if request.template.is_some() => request.vm.machine_type.get(),
            _ => None,
        }
    }
}
