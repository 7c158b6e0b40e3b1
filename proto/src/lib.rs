//! What snugfit's three programs share: the [`Profile`], the [`Store`] that keeps profiles, and
//! the gRPC API that makes a collector such a store.

mod client;
mod cluster;
mod connection;
mod files;
mod home;
mod identity;
mod json;
mod merge;
mod profile;
mod store;
#[doc(hidden)]
pub mod text;
mod unique;
mod units;
mod wire;

pub use client::Client;
pub use cluster::{ClusterTask, Scheduler, grid_engine_seconds, grid_engine_size};
pub use connection::Connection;
pub use files::{create_durable_folder, open_own_stream};
pub use home::Home;
pub use identity::{Name, ProfileId, ScheduledTask, ShortName, Workload};
pub use json::JsonError;
pub use profile::{
    Allowance, Booked, CpuLevel, CpuUse, Machine, MemoryUse, Method, Outcome, PeakBasis, Profile,
    Source, Timeline,
};
pub use store::{
    Cursor, MAX_BATCH, MAX_SENT_PROFILE, MachineSummary, Page, Receipt, Selector, Store,
    StoreError, Timelines, Upkeep, Verification, WorkloadSummary, read_all,
};
pub use unique::fresh_uuid;
pub use units::{Bytes, MilliCpu, Millis};

/// The messages and the service, as generated from the .proto files.
pub mod v1 {
    tonic::include_proto!("snugfit.v1");

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
}

/// The same service, as the collector implements it.
pub mod served {
    include!(concat!(env!("OUT_DIR"), "/served/snugfit.v1.rs"));

    /// A `ReportRequest` whose profiles are yet to be decoded, so that a bad one spoils no other.
    #[derive(Clone, PartialEq, prost::Message)]
    pub struct EncodedReport {
        #[prost(bytes = "bytes", repeated, tag = "1")]
        pub profiles: Vec<prost::bytes::Bytes>,
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Why a profile cannot be stored.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

#[cfg(test)]
mod tests;
