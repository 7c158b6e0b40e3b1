//! The two stores, on sled and on PostgreSQL. The module `changes` works out what a write changes,
//! so that each store only has to fetch and save records.

mod backend;
mod changes;
mod location;
mod namesakes;
mod postgres;
mod record;
mod sled;

pub use self::sled::SledStore;
pub(crate) use self::{backend::Backend, location::Location};
