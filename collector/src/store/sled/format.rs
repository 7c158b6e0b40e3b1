//! The keys and values of a sled store in format 3. They are all in one tree, so that one atomic
//! batch can write a record together with its index entries.
//!
//! | Key                                | Value                                           |
//! |------------------------------------|-------------------------------------------------|
//! | `format`                           | one byte                                        |
//! | `c`                                | the number of commits so far                    |
//! | `p` id                             | a checkpoint's `Profile`, or a record's `Place` |
//! | `w` scope `\0` name `\0` start id  | `Profile`, without its timeline                 |
//! | `j` job id `\0` start id           | the id                                          |
//! | `s` scope `\0` name `\0`           | `WorkloadSummary`                               |
//! | `m` machine type                   | `MachineSummary`                                |
//! | `r` file number                    | the `Usage` of a record file                    |
//!
//! `start` is the start time in big-endian milliseconds, so that new keys append under their
//! prefix. Random keys would cost sled several times the memory. Names never hold `\0`, so it can
//! separate them. The entries under `p`, `w` and `j` are grouped in [blocks](super::blocks).
//!
//! Format 2 had no blocks and no record files, and held every profile under `p`. Format 1 also had
//! no key `c`, and its `w` entries held the id in place of the profile. Such entries are still
//! read, and a compaction replaces them.

use std::ops::Range;

use snugfit_proto::{Name, Profile, ProfileId, Selector, ShortName, Workload};

use super::{error::Cause, record_files::Place};

pub(super) const FORMAT: u8 = 3;
pub(super) const FORMAT_KEY: &[u8] = b"format";
pub(super) const COMMITS_KEY: &[u8] = b"c";
pub(super) const PROFILES: &[u8] = b"p";
pub(super) const WORKLOAD_SUMMARIES: &[u8] = b"s";
pub(super) const MACHINE_SUMMARIES: &[u8] = b"m";
pub(super) const RECORD_FILES: &[u8] = b"r";
/// The first byte of a place, which sets it apart from a record.
const PLACE_MARK: u8 = 2;

pub(super) fn profile_key(id: &ProfileId) -> Vec<u8> {
    [PROFILES, id.as_str().as_bytes()].concat()
}

pub(super) fn summary_prefix(scope: &Name) -> Vec<u8> {
    format!("s{scope}\0").into()
}

pub(super) fn summary_key(workload: &Workload) -> Vec<u8> {
    format!("s{}\0{}\0", workload.scope, workload.name).into()
}

pub(super) fn machine_key(machine_type: &ShortName) -> Vec<u8> {
    format!("m{machine_type}").into()
}

pub(super) fn index_prefix(selector: &Selector) -> Vec<u8> {
    match selector {
        Selector::All => "w".into(),
        Selector::Workload(workload) => format!("w{}\0{}\0", workload.scope, workload.name).into(),
        Selector::Job(id) => format!("j{id}\0").into(),
    }
}

/// Returns a profile's index keys: first the key by workload, then the key by job if it has a job.
pub(super) fn index_keys(profile: &Profile) -> Vec<Vec<u8>> {
    let start = profile.started_at.as_millisecond().to_be_bytes();
    let id = profile.id.as_str().as_bytes();
    let key = |selector| [&index_prefix(&selector), &start[..], id].concat();
    let mut keys = vec![key(Selector::Workload(profile.workload.clone()))];
    if let Some(job_id) = &profile.job_id {
        keys.push(key(Selector::Job(job_id.clone())));
    }
    keys
}

/// Returns the range of the keys that start with `prefix`. The byte 0xff sorts after all of them,
/// since neither UTF-8 nor a start time begins with it.
pub(super) fn keys_under(prefix: &[u8]) -> Range<Vec<u8>> {
    prefix.to_vec()..[prefix, &[0xff]].concat()
}

pub(super) fn file_key(file: u32) -> Vec<u8> {
    [RECORD_FILES, &file.to_be_bytes()].concat()
}

pub(super) fn file_from_key(key: &[u8]) -> Result<u32, Cause> {
    let [file] = decode_numbers(&key[RECORD_FILES.len()..]).ok_or(Cause::Damaged)?;
    Ok(file)
}

impl Place {
    pub(super) fn encode(self) -> Vec<u8> {
        let numbers = [self.file, self.offset, self.length].map(u32::to_be_bytes);
        [&[PLACE_MARK], numbers.as_flattened()].concat()
    }

    /// Returns `None` if the value is not a place, and so is the profile itself.
    pub(super) fn decode(value: &[u8]) -> Option<Self> {
        let [file, offset, length] = decode_numbers(value.strip_prefix(&[PLACE_MARK])?)?;
        Some(Self {
            file,
            offset,
            length,
        })
    }
}

/// The length of a record file, and the number of its bytes that belong to current profiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) length: u32,
    pub(super) live: u32,
}

impl Usage {
    pub(super) fn encode(self) -> Vec<u8> {
        [self.length, self.live].map(u32::to_be_bytes).concat()
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self, Cause> {
        let [length, live] = decode_numbers(value).ok_or(Cause::Damaged)?;
        Ok(Self { length, live })
    }
}

fn decode_numbers<const N: usize>(bytes: &[u8]) -> Option<[u32; N]> {
    let (numbers, []) = bytes.as_chunks() else {
        return None;
    };
    Some(<[_; N]>::try_from(numbers).ok()?.map(u32::from_be_bytes))
}
