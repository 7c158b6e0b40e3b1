//! Conversions between the arguments and results of a store and their protobuf messages.

use super::fields::{name, timestamp};
use crate::{
    error::Invalid,
    identity::Workload,
    profile::Profile,
    sample::{Omitted, RUNS_CONSIDERED, Sample},
    store::{Cursor, MachineSummary, Receipt, Selector},
    summary::{RequestTotals, WorkloadSummary},
    units::{Bytes, MilliCpu, Millis},
    v1::{self, Verdict, list_profiles_request::Selector as SelectorMessage},
};

impl From<Receipt> for v1::Receipt {
    fn from(receipt: Receipt) -> Self {
        let merged = receipt == Receipt::Merged;
        let (verdict, reason) = match receipt {
            Receipt::Stored | Receipt::Merged => (Verdict::Stored, String::new()),
            Receipt::Duplicate => (Verdict::Duplicate, String::new()),
            Receipt::Rejected(reason) => (Verdict::Rejected, reason),
            Receipt::Retry(reason) => (Verdict::Retry, reason),
        };
        Self {
            verdict: verdict.into(),
            reason,
            merged,
        }
    }
}

impl From<v1::Receipt> for Receipt {
    fn from(message: v1::Receipt) -> Self {
        match message.verdict() {
            Verdict::Stored if message.merged => Self::Merged,
            Verdict::Stored => Self::Stored,
            Verdict::Duplicate => Self::Duplicate,
            Verdict::Rejected => Self::Rejected(message.reason),
            Verdict::Retry | Verdict::Unspecified => Self::Retry(message.reason),
        }
    }
}

impl From<Cursor> for v1::PageRequest {
    fn from(Cursor { size, token }: Cursor) -> Self {
        Self { size, token }
    }
}

impl From<v1::PageRequest> for Cursor {
    fn from(v1::PageRequest { size, token }: v1::PageRequest) -> Self {
        Self { size, token }
    }
}

impl From<Workload> for v1::Workload {
    fn from(workload: Workload) -> Self {
        Self {
            scope: workload.scope.into(),
            name: workload.name.into(),
        }
    }
}

impl TryFrom<v1::Workload> for Workload {
    type Error = Invalid;

    fn try_from(message: v1::Workload) -> Result<Self, Invalid> {
        Ok(Self {
            scope: name("scope", message.scope)?,
            name: name("name", message.name)?,
        })
    }
}

impl From<Selector> for Option<SelectorMessage> {
    fn from(selector: Selector) -> Self {
        match selector {
            Selector::All => None,
            Selector::Workload(workload) => Some(SelectorMessage::Workload(workload.into())),
            Selector::Job(id) => Some(SelectorMessage::JobId(id.into())),
        }
    }
}

impl TryFrom<Option<SelectorMessage>> for Selector {
    type Error = Invalid;

    fn try_from(message: Option<SelectorMessage>) -> Result<Self, Invalid> {
        Ok(match message {
            None => Self::All,
            Some(SelectorMessage::Workload(workload)) => Self::Workload(workload.try_into()?),
            Some(SelectorMessage::JobId(id)) => Self::Job(name("job_id", id)?),
        })
    }
}

impl From<Sample> for v1::GetSampleResponse {
    fn from(Sample { runs, omitted }: Sample) -> Self {
        Self {
            profiles: runs.into_iter().map(Into::into).collect(),
            omitted_successes: omitted.successes as u64,
            omitted_out_of_memory: omitted.out_of_memory as u64,
            omitted_others: omitted.others as u64,
            omitted_running: omitted.running as u64,
        }
    }
}

impl TryFrom<v1::GetSampleResponse> for Sample {
    type Error = Invalid;

    fn try_from(message: v1::GetSampleResponse) -> Result<Self, Invalid> {
        let mut runs = Vec::with_capacity(message.profiles.len());
        for profile in message.profiles {
            runs.push(Profile::try_from(profile)?);
        }
        let count = |number: u64| number.min(RUNS_CONSIDERED as u64) as usize;
        let omitted = Omitted {
            successes: count(message.omitted_successes),
            out_of_memory: count(message.omitted_out_of_memory),
            others: count(message.omitted_others),
            running: count(message.omitted_running),
        };
        Ok(Self { runs, omitted })
    }
}

impl From<WorkloadSummary> for v1::WorkloadSummary {
    fn from(summary: WorkloadSummary) -> Self {
        Self {
            workload: Some(summary.workload.into()),
            runs: summary.runs,
            out_of_memory_runs: summary.out_of_memory_runs,
            peak_memory_bytes: summary.peak_memory.map(|size| size.0),
            last_started_at_ms: summary.last_started_at.as_millisecond(),
            duration_ms: summary.duration.0,
            cpu_time_ms: summary.cpu_time.0,
            unused_mib_seconds: summary.unused_mib_seconds,
            requests: Some(v1::RequestTotals {
                runs: summary.requests.runs,
                mib_seconds: summary.requests.mib_seconds,
                cpu_time_ms: summary.requests.cpu_time.0,
                unused_cpu_time_ms: summary.requests.unused_cpu_time.0,
            }),
            last_requested_memory_bytes: summary.last_requested_memory.map(|size| size.0),
            last_requested_cpu_milli: summary.last_requested_cpus.map(|cpus| cpus.0),
        }
    }
}

impl TryFrom<v1::WorkloadSummary> for WorkloadSummary {
    type Error = Invalid;

    fn try_from(message: v1::WorkloadSummary) -> Result<Self, Invalid> {
        let requests = message.requests.unwrap_or_default();
        Ok(Self {
            workload: message.workload.unwrap_or_default().try_into()?,
            runs: message.runs,
            out_of_memory_runs: message.out_of_memory_runs,
            peak_memory: message.peak_memory_bytes.map(Bytes),
            last_started_at: timestamp("last_started_at_ms", message.last_started_at_ms)?,
            duration: Millis(message.duration_ms),
            cpu_time: Millis(message.cpu_time_ms),
            unused_mib_seconds: message.unused_mib_seconds,
            requests: RequestTotals {
                runs: requests.runs,
                mib_seconds: requests.mib_seconds,
                cpu_time: Millis(requests.cpu_time_ms),
                unused_cpu_time: Millis(requests.unused_cpu_time_ms),
            },
            last_requested_memory: message.last_requested_memory_bytes.map(Bytes),
            last_requested_cpus: message.last_requested_cpu_milli.map(MilliCpu),
        })
    }
}

impl From<MachineSummary> for v1::MachineSummary {
    fn from(summary: MachineSummary) -> Self {
        Self {
            machine_type: summary.machine_type.into(),
            lowest_memory_total_bytes: summary.lowest_memory_total.0,
        }
    }
}

impl TryFrom<v1::MachineSummary> for MachineSummary {
    type Error = Invalid;

    fn try_from(message: v1::MachineSummary) -> Result<Self, Invalid> {
        Ok(Self {
            machine_type: name("machine_type", message.machine_type)?,
            lowest_memory_total: Bytes(message.lowest_memory_total_bytes),
        })
    }
}
