//! What sled holds, in format 1. One tree, so that a record and its indexes share a batch.
//!
//! | Key                                | Value             |
//! |------------------------------------|-------------------|
//! | `format`                           | one byte          |
//! | `p` id                             | `Profile`         |
//! | `w` scope `\0` name `\0` start id  | the id            |
//! | `j` job id `\0` start id           | the id            |
//! | `s` scope `\0` name `\0`           | `WorkloadSummary` |
//! | `m` machine type                   | `MachineSummary`  |
//!
//! `start` is big-endian milliseconds, so new keys append under their prefix: random keys cost sled
//! several times the memory. Names never hold `\0`. A message is stored as the format byte, then
//! protobuf.

use anyhow::bail;
use prost::Message;
use snugfit_proto::{
    Invalid, MachineSummary, Profile, ProfileId, Selector, ShortName, Workload, WorkloadSummary, v1,
};

pub(super) const FORMAT: u8 = 1;
pub(super) const FORMAT_KEY: &[u8] = b"format";
pub(super) const WORKLOAD_SUMMARIES: &[u8] = b"s";
pub(super) const MACHINE_SUMMARIES: &[u8] = b"m";

pub(super) fn profile_key(id: &[u8]) -> Vec<u8> {
    [b"p", id].concat()
}

pub(super) fn id_bytes(id: &ProfileId) -> &[u8] {
    id.as_str().as_bytes()
}

pub(super) fn workload_summary_key(workload: &Workload) -> Vec<u8> {
    format!("s{}\0{}\0", workload.scope, workload.name).into()
}

pub(super) fn machine_summary_key(machine_type: &ShortName) -> Vec<u8> {
    format!("m{machine_type}").into()
}

pub(super) fn index_prefix(selector: &Selector) -> Vec<u8> {
    match selector {
        Selector::All => "w".into(),
        Selector::Workload(workload) => format!("w{}\0{}\0", workload.scope, workload.name).into(),
        Selector::Job(id) => format!("j{id}\0").into(),
    }
}

pub(super) fn index_keys(profile: &Profile) -> impl Iterator<Item = Vec<u8>> {
    let start = profile.started_at.as_millisecond().to_be_bytes();
    let selectors = [
        Some(Selector::Workload(profile.workload.clone())),
        profile.job_id.clone().map(Selector::Job),
    ];
    let key =
        move |selector| [&index_prefix(&selector), &start[..], id_bytes(&profile.id)].concat();
    selectors.into_iter().flatten().map(key)
}

/// A value that is stored as a message.
pub(super) trait Record: Sized + TryFrom<Self::Message, Error = Invalid> {
    type Message: Message + Default + From<Self>;

    fn encode(self) -> Vec<u8> {
        [vec![FORMAT], Self::Message::from(self).encode_to_vec()].concat()
    }

    fn decode(value: &[u8]) -> anyhow::Result<Self> {
        let [FORMAT, message @ ..] = value else { bail!("a record has an unknown format") };
        Ok(Self::Message::decode(message)?.try_into()?)
    }
}

impl Record for Profile {
    type Message = v1::Profile;
}

impl Record for WorkloadSummary {
    type Message = v1::WorkloadSummary;
}

impl Record for MachineSummary {
    type Message = v1::MachineSummary;
}
