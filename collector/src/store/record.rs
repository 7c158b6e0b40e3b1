//! The encoding of a value in either store, which is one version byte followed by a protobuf
//! message.

use jiff::Timestamp;
use prost::Message;
use snugfit_proto::{
    Invalid, MachineSummary, Outline, Profile, Sample, Sampler, Workload, WorkloadSummary, v1,
};

pub(super) const VERSION: u8 = 1;

/// The reason why a stored value cannot be decoded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error("a record has an unknown format")]
    UnknownVersion,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// A type that a store keeps as an encoded value.
pub(super) trait Record: Sized + TryFrom<Self::Message, Error = Invalid> {
    type Message: Message + Default + From<Self>;

    fn encode(self) -> Vec<u8> {
        versioned(&Self::Message::from(self))
    }

    fn decode(value: &[u8]) -> Result<Self, RecordError> {
        Ok(Self::Message::decode(unversioned(value)?)?.try_into()?)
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

fn versioned(message: &impl Message) -> Vec<u8> {
    [&[VERSION], &message.encode_to_vec()[..]].concat()
}

fn unversioned(value: &[u8]) -> Result<&[u8], RecordError> {
    value
        .strip_prefix(&[VERSION])
        .ok_or(RecordError::UnknownVersion)
}

/// Takes the sample of a workload's brief records, which are ordered newest first. Only the records
/// that belong in the sample are decoded in full.
pub(super) fn sample(briefs: &[impl AsRef<[u8]>]) -> Result<Sample, RecordError> {
    let now = Timestamp::now();
    let mut sampler = Sampler::default();
    let mut outline = Outline::default();
    for brief in briefs {
        outline.clear();
        outline.merge(unversioned(brief.as_ref())?)?;
        outline.read_at(now);
        sampler.offer(&outline, brief);
    }
    let (chosen, omitted) = sampler.finish();
    let mut runs = Vec::with_capacity(chosen.len());
    for brief in chosen {
        runs.push(Profile::decode(brief.as_ref())?.as_read_at(now));
    }
    Ok(Sample { runs, omitted })
}

/// Encodes a profile in two parts: the brief record, which has no timeline and is all that advice
/// reads, and the timeline. Protobuf merges concatenated messages, so the two parts joined end to
/// end are the record of the whole profile.
pub(super) fn split(profile: Profile) -> (Vec<u8>, Vec<u8>) {
    let mut message = v1::Profile::from(profile);
    let timeline = v1::Profile {
        timeline: message.timeline.take(),
        ..v1::Profile::default()
    };
    (versioned(&message), timeline.encode_to_vec())
}

/// Returns a number that is the same for a workload in every process and in every release.
pub(crate) fn workload_hash(Workload { scope, name }: &Workload) -> u32 {
    crc32fast::hash(format!("{scope}\0{name}").as_bytes())
}
