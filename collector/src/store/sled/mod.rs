//! The store on sled, an embedded database in a local folder that one process opens at a time.

mod batch;
mod blocks;
mod error;
mod folder;
mod format;
mod maintenance;
mod owner;
mod packing;
mod reader;
mod record_files;
mod store;
#[cfg(test)]
mod tests;

pub(super) use self::error::SledError;
pub use self::store::SledStore;
