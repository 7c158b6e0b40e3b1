//! The collector: a durable store of profiles, and the gRPC service in front of it.

mod cli;
mod serve;
mod service;
mod store;
mod writer;

pub use cli::main;
pub use store::SledStore;
