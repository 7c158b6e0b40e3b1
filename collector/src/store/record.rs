//! A value as either store keeps it: a byte for its version, then protobuf.

use anyhow::bail;
use prost::Message;
use snugfit_proto::{Invalid, MachineSummary, Profile, WorkloadSummary, v1};

pub(super) const VERSION: u8 = 1;

pub(super) trait Record: Sized + TryFrom<Self::Message, Error = Invalid> {
    type Message: Message + Default + From<Self>;

    fn encode(self) -> Vec<u8> {
        versioned(&Self::Message::from(self))
    }

    fn decode(value: &[u8]) -> anyhow::Result<Self> {
        let [VERSION, message @ ..] = value else {
            bail!("a record has an unknown format")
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

/// A profile with no timeline, which is all that advice reads, and the timeline. The two, joined,
/// are the whole profile's record.
pub(super) fn split(profile: Profile) -> (Vec<u8>, Vec<u8>) {
    let mut message = v1::Profile::from(profile);
    let timeline = v1::Profile {
        timeline: message.timeline.take(),
        ..v1::Profile::default()
    };
    (versioned(&message), timeline.encode_to_vec())
}
