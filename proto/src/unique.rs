//! Generation of identifiers that are unique across processes and machines.

use std::{
    array,
    hash::{BuildHasher, RandomState},
};

use jiff::Timestamp;
use uuid::{Builder, Uuid};

/// Returns a new version 7 UUID. Such UUIDs sort by their time of creation.
///
/// This function avoids `Uuid::now_v7`, which in a statically linked program waits for
/// `/dev/random`, and on a fresh VM that wait may never end. The standard library's hash seed is
/// random too, and never blocks.
pub fn fresh_uuid() -> Uuid {
    let seed = RandomState::new();
    let random = array::from_fn(|index| seed.hash_one(index) as u8);
    let millis = Timestamp::now().as_millisecond().unsigned_abs();
    Builder::from_unix_timestamp_millis(millis, &random).into_uuid()
}
