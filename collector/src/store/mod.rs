//! The two stores, on sled and on PostgreSQL. The modules `reports`, `changes` and `summaries` work
//! out what a write changes, so that each store only has to fetch and save records.

mod backend;
mod changes;
mod location;
mod namesakes;
mod postgres;
mod record;
mod reports;
mod sled;
mod summaries;
mod trust;

pub use self::sled::SledStore;
pub(crate) use self::{
    backend::Backend,
    location::Location,
    record::workload_hash,
    reports::{Answer, Submission},
    trust::{Correction, Sender, Trust},
};
