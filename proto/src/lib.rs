//! This crate holds what snugfit's three programs share: the [`Profile`] of a task, the [`Store`]
//! trait for whatever keeps profiles, and the gRPC API through which a collector acts as a store.

mod client;
mod cluster;
mod connection;
mod devices;
mod error;
mod files;
mod home;
mod identity;
mod json;
mod merge;
mod profile;
mod sample;
mod store;
mod summary;
#[doc(hidden)]
pub mod text;
mod token;
mod unique;
mod units;
mod wire;

pub use client::Client;
pub use cluster::{
    ClusterTask, Scheduler, grid_engine_account, grid_engine_seconds, grid_engine_size,
};
pub use connection::Connection;
pub use devices::{DiskUse, GpuUse};
pub use error::Invalid;
pub use files::{create_durable_folder, open_own_stream};
pub use home::Home;
pub use identity::{MAX_CLOCK_GAP, Name, ProfileId, ScheduledTask, ShortName, Workload};
pub use json::JsonError;
pub use profile::{
    Allowance, Booked, CpuLevel, CpuUse, Heap, Machine, MemoryUse, Method, Outcome, PeakBasis,
    Profile, Runtime, Source, Timeline, Writer,
};
pub use sample::{Omitted, Outline, RUNS_CONSIDERED, Sample, Sampler};
pub use store::{
    Cursor, MAX_BATCH, MAX_SENT_PROFILE, MachineSummary, Page, Receipt, Removed, Selector, Store,
    StoreError, Timelines, Upkeep, Verification, read_all,
};
pub use summary::{RequestTotals, WorkloadSummary};
pub use unique::fresh_uuid;
pub use units::{Bytes, MilliCpu, Millis};

/// The protobuf messages and the gRPC service, generated from the .proto files.
pub mod v1 {
    tonic::include_proto!("snugfit.v1");

    /// The encoded descriptors of the .proto files, which the collector serves for gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
}

/// The server side of the gRPC service, which differs from [`v1`] only in the request type of the
/// `Report` and `Import` calls.
pub mod served {
    include!(concat!(env!("OUT_DIR"), "/served/snugfit.v1.rs"));

    /// A `ReportRequest` whose profiles are still encoded. The collector decodes them one by one,
    /// so that a malformed profile does not fail the others in its request.
    #[derive(Clone, PartialEq, prost::Message)]
    pub struct EncodedReport {
        #[prost(bytes = "bytes", repeated, tag = "1")]
        pub profiles: Vec<prost::bytes::Bytes>,
    }
}

#[cfg(test)]
mod tests;
pub mod workflow_engine;
