//! Saves profiles to disk and delivers them to a store.

mod checkpoint;
mod error;
mod spool;
mod unsynced_file;
mod uploader;

pub use self::spool::{Delivery, Destination, Removal, Spool};
pub(crate) use self::{
    checkpoint::CheckpointSchedule,
    uploader::{Report, Uploader, UploaderRole},
};
