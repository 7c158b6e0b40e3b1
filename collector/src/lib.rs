//! The collector keeps profiles in a durable store, and serves that store over gRPC.

mod backup;
mod cli;
mod digest;
mod error;
mod removal;
mod server;
mod store;

pub use cli::{command, main};
pub use store::SledStore;
