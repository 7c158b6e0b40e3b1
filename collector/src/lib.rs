//! The collector: a durable store of profiles, and the gRPC service in front of it.

mod backup;
mod cli;
mod server;
mod store;

pub use cli::{command, main};
pub use store::SledStore;
