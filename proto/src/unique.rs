//! Names that no other process or machine makes.

use std::{
    array,
    hash::{BuildHasher, RandomState},
};

use jiff::Timestamp;
use uuid::{Builder, Uuid};

/// A version 7 UUID, so names sort by time. `Uuid::now_v7` will not do: in a static program it waits
/// for `/dev/random`, which on a fresh VM can be for ever. The standard library's seed never waits.
pub fn fresh_uuid() -> Uuid {
    let seed = RandomState::new();
    let random = array::from_fn(|index| seed.hash_one(index) as u8);
    let millis = Timestamp::now().as_millisecond().unsigned_abs();
    Builder::from_unix_timestamp_millis(millis, &random).into_uuid()
}
