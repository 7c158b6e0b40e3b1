//! Conversions between a profile and its protobuf message.

use prost::Message;

use super::fields::{name, optional_name, timestamp};
use crate::{
    devices::{DiskUse, GpuUse},
    error::Invalid,
    identity::Workload,
    profile::{Allowance, CpuLevel, CpuUse, Heap, Machine, MemoryUse, Profile, Timeline, Writer},
    units::{Bytes, MilliCpu, Millis},
    v1,
};

/// The maximum encoded size of a new report, in bytes. It leaves room for a merge to add the usual
/// fields of another report and still stay under the 4 KiB that a store keeps.
const MAX_ENCODED: usize = 3500;
/// No machine has this much memory, which is 64 TiB, so a larger need is a mistake.
const MAX_NEED: Bytes = Bytes::mib(64 << 20);
/// A request may cover a thousand hosts, and a sparse address space may be larger still. Nothing
/// real reaches this size, which is 1 EiB.
const MAX_SIZE: Bytes = Bytes(1 << 60);

impl Profile {
    /// Checks the rules for a new report that the types of its fields do not enforce.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.validate_sizes()?;
        self.validate_stored(MAX_ENCODED)
    }

    /// Checks that no size is beyond any machine. One such size would end its workload's advice.
    pub fn validate_sizes(&self) -> Result<(), Invalid> {
        let (memory, allowance) = (&self.memory, &self.allowance);
        let heap = memory.heap.unwrap_or_default();
        let sizes = [
            ("peak_memory_bytes", memory.peak, MAX_NEED),
            ("working_set_bytes", memory.working_set, MAX_NEED),
            ("the heap's live_bytes", heap.live, MAX_NEED),
            ("the heap's max_bytes", heap.max, MAX_SIZE),
            ("hidden_cache_bytes", memory.hidden_cache, MAX_NEED),
            ("peak_rss_bytes", memory.rss, MAX_NEED),
            ("peak_rss_sum_bytes", memory.rss_sum, MAX_SIZE),
            ("peak_address_space_bytes", memory.address_space, MAX_SIZE),
            (
                "peak_address_space_sum_bytes",
                memory.address_space_sum,
                MAX_SIZE,
            ),
            (
                "requested_memory_bytes",
                allowance.requested_memory,
                MAX_SIZE,
            ),
            ("limit_memory_bytes", allowance.limit_memory, MAX_SIZE),
            ("peak_disk_bytes", self.disk.upper_bound(), MAX_SIZE),
            ("peak_gpu_memory_bytes", self.gpu.peak_memory, MAX_NEED),
        ];
        for (field, size, limit) in sizes {
            if let Some(Bytes(size)) = size
                && size > limit.0
            {
                return Err(Invalid(format!(
                    "{field} is {size}, which is more than any machine has; sizes are in bytes"
                )));
            }
        }
        Ok(())
    }

    /// Checks only what a store needs in order to keep a profile of up to `max_encoded` bytes. A
    /// backup has to pass this check, whatever an earlier release let into the store.
    pub fn validate_stored(&self, max_encoded: usize) -> Result<(), Invalid> {
        let message = v1::Profile::from(self.clone());
        timestamp("started_at_ms", message.started_at_ms)?;
        timestamp("updated_at_ms", message.updated_at_ms)?;
        if self.id.is_empty() {
            return Err(Invalid("id is empty".into()));
        }
        if self.workload.name.is_empty() {
            return Err(Invalid("workload is empty".into()));
        }
        if let Some(timeline) = &self.timeline
            && timeline.memory.len() != timeline.cpu.len()
        {
            return Err(Invalid("the timeline's two lists differ in length".into()));
        }
        let size = message.encoded_len();
        if size > max_encoded {
            return Err(Invalid(format!(
                "the profile takes {size} bytes; the limit is {max_encoded}"
            )));
        }
        Ok(())
    }
}

impl From<Profile> for v1::Profile {
    fn from(profile: Profile) -> Self {
        Self {
            id: profile.id.into(),
            source: profile.source.into(),
            revision: profile.revision,
            updated_at_ms: profile.updated_at.as_millisecond(),
            scope: profile.workload.scope.into(),
            workload: profile.workload.name.into(),
            platform: profile.platform.into(),
            job_id: profile.job_id.map(Into::into),
            task_id: profile.task_id.map(Into::into),
            attempt: profile.attempt,
            user: profile.user.map(Into::into),
            cluster: profile.cluster.map(Into::into),
            account: profile.account.map(Into::into),
            partition: profile.partition.map(Into::into),
            scheduler_state: profile.scheduler_state.map(Into::into),
            scheduler_outcome: profile.scheduler_outcome.into(),
            started_at_ms: profile.started_at.as_millisecond(),
            duration_ms: profile.duration.0,
            outcome: profile.outcome.into(),
            exit_code: profile.exit_code,
            oom_kills: profile.oom_kills,
            method: profile.method.into(),
            memory: Some(profile.memory.into()),
            cpu: Some(profile.cpu.into()),
            disk: (profile.disk != DiskUse::default()).then(|| profile.disk.into()),
            gpu: (profile.gpu != GpuUse::default()).then(|| profile.gpu.into()),
            allowance: Some(profile.allowance.into()),
            input_bytes: profile.input.map(|size| size.0),
            machine: Some(profile.machine.into()),
            timeline: profile.timeline.map(Into::into),
            written_by: profile.written_by.into_iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<v1::Profile> for Profile {
    type Error = Invalid;

    fn try_from(message: v1::Profile) -> Result<Self, Invalid> {
        Ok(Self {
            id: name("id", message.id)?,
            source: message.source.into(),
            revision: message.revision,
            updated_at: timestamp("updated_at_ms", message.updated_at_ms)?,
            workload: Workload {
                scope: name("scope", message.scope)?,
                name: name("workload", message.workload)?,
            },
            platform: name("platform", message.platform)?,
            job_id: optional_name("job_id", message.job_id)?,
            task_id: optional_name("task_id", message.task_id)?,
            attempt: message.attempt,
            user: optional_name("user", message.user)?,
            cluster: optional_name("cluster", message.cluster)?,
            account: optional_name("account", message.account)?,
            partition: optional_name("partition", message.partition)?,
            scheduler_state: optional_name("scheduler_state", message.scheduler_state)?,
            scheduler_outcome: message.scheduler_outcome.into(),
            started_at: timestamp("started_at_ms", message.started_at_ms)?,
            duration: Millis(message.duration_ms),
            outcome: message.outcome.into(),
            exit_code: message.exit_code,
            oom_kills: message.oom_kills,
            method: message.method.into(),
            memory: message.memory.unwrap_or_default().into(),
            cpu: message.cpu.unwrap_or_default().into(),
            disk: message.disk.unwrap_or_default().into(),
            gpu: message.gpu.unwrap_or_default().into(),
            allowance: message.allowance.unwrap_or_default().into(),
            input: message.input_bytes.map(Bytes),
            machine: message.machine.unwrap_or_default().try_into()?,
            timeline: message.timeline.map(Into::into),
            written_by: message
                .written_by
                .into_iter()
                .map(Writer::try_from)
                .collect::<Result<_, _>>()?,
        })
    }
}

impl From<Writer> for v1::Writer {
    fn from(writer: Writer) -> Self {
        Self {
            token_id: writer.token_id.into(),
            received_at_ms: writer.received_at.as_millisecond(),
        }
    }
}

impl TryFrom<v1::Writer> for Writer {
    type Error = Invalid;

    fn try_from(message: v1::Writer) -> Result<Self, Invalid> {
        Ok(Self {
            token_id: name("token_id", message.token_id)?,
            received_at: timestamp("received_at_ms", message.received_at_ms)?,
        })
    }
}

impl From<MemoryUse> for v1::MemoryUse {
    fn from(memory: MemoryUse) -> Self {
        Self {
            peak_memory_bytes: memory.peak.map(|size| size.0),
            peak_basis: memory.peak_basis.into(),
            peak_is_lower_bound: memory.peak_is_lower_bound,
            peak_may_be_missed: memory.peak_may_be_missed,
            peak_rss_sum_bytes: memory.rss_sum.map(|size| size.0),
            peak_rss_bytes: memory.rss.map(|size| size.0),
            peak_with_cache_bytes: memory.with_cache.map(|size| size.0),
            peak_address_space_bytes: memory.address_space.map(|size| size.0),
            peak_address_space_sum_bytes: memory.address_space_sum.map(|size| size.0),
            working_set_bytes: memory.working_set.map(|size| size.0),
            hidden_cache_bytes: memory.hidden_cache.map(|size| size.0),
            refault_bytes: memory.refaults.map(|size| size.0),
            heap: memory.heap.map(Into::into),
        }
    }
}

impl From<v1::MemoryUse> for MemoryUse {
    fn from(message: v1::MemoryUse) -> Self {
        Self {
            peak: message.peak_memory_bytes.map(Bytes),
            peak_basis: message.peak_basis.into(),
            peak_is_lower_bound: message.peak_is_lower_bound,
            peak_may_be_missed: message.peak_may_be_missed,
            rss_sum: message.peak_rss_sum_bytes.map(Bytes),
            rss: message.peak_rss_bytes.map(Bytes),
            with_cache: message.peak_with_cache_bytes.map(Bytes),
            address_space: message.peak_address_space_bytes.map(Bytes),
            address_space_sum: message.peak_address_space_sum_bytes.map(Bytes),
            working_set: message.working_set_bytes.map(Bytes),
            hidden_cache: message.hidden_cache_bytes.map(Bytes),
            refaults: message.refault_bytes.map(Bytes),
            heap: message.heap.map(Into::into),
        }
    }
}

impl From<Heap> for v1::Heap {
    fn from(heap: Heap) -> Self {
        Self {
            runtime: heap.runtime.into(),
            limit_percent: heap.limit_percent,
            max_bytes: heap.max.map(|size| size.0),
            live_bytes: heap.live.map(|size| size.0),
            was_full: heap.was_full,
        }
    }
}

impl From<v1::Heap> for Heap {
    fn from(message: v1::Heap) -> Self {
        Self {
            runtime: message.runtime.into(),
            limit_percent: message.limit_percent,
            max: message.max_bytes.map(Bytes),
            live: message.live_bytes.map(Bytes),
            was_full: message.was_full,
        }
    }
}

impl From<CpuUse> for v1::CpuUse {
    fn from(cpu: CpuUse) -> Self {
        let level = |level: CpuLevel| v1::CpuLevel {
            milli: level.cores.0,
            duration_ms: level.duration.0,
        };
        Self {
            mean_milli: cpu.mean.map(|mean| mean.0),
            levels: cpu.levels.into_iter().map(level).collect(),
            throttled_ms: cpu.throttled.map(|time| time.0),
            waited_ms: cpu.waited.map(|time| time.0),
        }
    }
}

impl From<v1::CpuUse> for CpuUse {
    fn from(message: v1::CpuUse) -> Self {
        let level = |level: v1::CpuLevel| CpuLevel {
            cores: MilliCpu(level.milli),
            duration: Millis(level.duration_ms),
        };
        Self {
            mean: message.mean_milli.map(MilliCpu),
            levels: message.levels.into_iter().map(level).collect(),
            throttled: message.throttled_ms.map(Millis),
            waited: message.waited_ms.map(Millis),
        }
    }
}

impl From<Allowance> for v1::Allowance {
    fn from(allowance: Allowance) -> Self {
        Self {
            requested_memory_bytes: allowance.requested_memory.map(|size| size.0),
            booked: allowance.booked.into(),
            requested_cpu_milli: allowance.requested_cpus.map(|cpu| cpu.0),
            requested_time_ms: allowance.requested_time.map(|time| time.0),
            requested_gpus: allowance.requested_gpus,
            limit_memory_bytes: allowance.limit_memory.map(|size| size.0),
            limit_address_space_bytes: allowance.limit_address_space.map(|size| size.0),
            limit_cpu_milli: allowance.limit_cpus.map(|cpu| cpu.0),
        }
    }
}

impl From<v1::Allowance> for Allowance {
    fn from(message: v1::Allowance) -> Self {
        Self {
            requested_memory: message.requested_memory_bytes.map(Bytes),
            booked: message.booked.into(),
            requested_cpus: message.requested_cpu_milli.map(MilliCpu),
            requested_time: message.requested_time_ms.map(Millis),
            requested_gpus: message.requested_gpus,
            limit_memory: message.limit_memory_bytes.map(Bytes),
            limit_address_space: message.limit_address_space_bytes.map(Bytes),
            limit_cpus: message.limit_cpu_milli.map(MilliCpu),
        }
    }
}

impl From<Machine> for v1::Machine {
    fn from(machine: Machine) -> Self {
        Self {
            machine_type: machine.machine_type.map(Into::into),
            memory_total_bytes: machine.memory_total.map(|size| size.0),
            cpus: machine.cpus,
            arch: machine.arch.map(Into::into),
            kernel: machine.kernel.map(Into::into),
        }
    }
}

impl TryFrom<v1::Machine> for Machine {
    type Error = Invalid;

    fn try_from(message: v1::Machine) -> Result<Self, Invalid> {
        Ok(Self {
            machine_type: optional_name("machine_type", message.machine_type)?,
            memory_total: message.memory_total_bytes.map(Bytes),
            cpus: message.cpus,
            arch: optional_name("arch", message.arch)?,
            kernel: optional_name("kernel", message.kernel)?,
        })
    }
}

impl From<Timeline> for v1::Timeline {
    fn from(timeline: Timeline) -> Self {
        Self {
            step_ms: timeline.step.0,
            memory_bytes: timeline.memory.into_iter().map(|size| size.0).collect(),
            cpu_milli: timeline.cpu.into_iter().map(|cpu| cpu.0).collect(),
        }
    }
}

impl From<v1::Timeline> for Timeline {
    fn from(message: v1::Timeline) -> Self {
        Self {
            step: Millis(message.step_ms),
            memory: message.memory_bytes.into_iter().map(Bytes).collect(),
            cpu: message.cpu_milli.into_iter().map(MilliCpu).collect(),
        }
    }
}
