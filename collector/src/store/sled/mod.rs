//! The store on sled, an embedded database in a local folder that one process opens at a time.

mod error;
mod folder;
mod format;
mod maintenance;
mod store;
#[cfg(test)]
mod tests;

pub(super) use self::error::SledError;
pub use self::store::SledStore;
