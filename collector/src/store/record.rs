//! The encoding of a value in either store, which is one version byte followed by a protobuf
//! message.

use prost::Message;
use snugfit_proto::{Invalid, MachineSummary, Profile, WorkloadSummary, v1};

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
        let [VERSION, message @ ..] = value else {
            return Err(RecordError::UnknownVersion);
        };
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

fn versioned(message: &impl Message) -> Vec<u8> {
    [vec![VERSION], message.encode_to_vec()].concat()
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
