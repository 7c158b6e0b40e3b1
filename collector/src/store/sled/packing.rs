//! The compact form in which a record file holds a profile.
//!
//! A timeline is most of a profile. Its sizes are multiples of the page size, and neighbours are
//! close to each other, so their differences in that unit need about half of the bytes.

use prost::Message;
use snugfit_proto::{Bytes, MilliCpu, Millis, Profile, Timeline};

use crate::store::record::{Record, RecordError};

#[derive(Message)]
struct PackedProfile {
    /// The profile's record without its timeline.
    #[prost(bytes = "vec", tag = "1")]
    brief: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    timeline: Option<PackedTimeline>,
}

#[derive(Message)]
struct PackedTimeline {
    #[prost(uint64, tag = "1")]
    step_ms: u64,
    /// The unit of the memory differences is 2 to the power of this many bytes.
    #[prost(uint32, tag = "2")]
    memory_shift: u32,
    #[prost(sint64, repeated, tag = "3")]
    memory_differences: Vec<i64>,
    #[prost(sint64, repeated, tag = "4")]
    cpu_differences: Vec<i64>,
}

pub(super) fn pack(brief: Vec<u8>, timeline: Option<&Timeline>) -> Vec<u8> {
    let timeline = timeline.map(|timeline| {
        let all_bits = timeline.memory.iter().fold(0, |bits, size| bits | size.0);
        let memory_shift = all_bits.trailing_zeros() % u64::BITS;
        PackedTimeline {
            step_ms: timeline.step.0,
            memory_shift,
            memory_differences: differences(
                timeline.memory.iter().map(|size| size.0 >> memory_shift),
            ),
            cpu_differences: differences(timeline.cpu.iter().map(|cpu| cpu.0.into())),
        }
    });
    PackedProfile { brief, timeline }.encode_to_vec()
}

pub(super) fn unpack(bytes: &[u8]) -> Result<Profile, RecordError> {
    let PackedProfile { brief, timeline } = PackedProfile::decode(bytes)?;
    let mut profile = Profile::decode(&brief)?;
    profile.timeline = timeline.map(|packed| Timeline {
        step: Millis(packed.step_ms),
        memory: running_sums(packed.memory_differences)
            .map(|units| Bytes(units.wrapping_shl(packed.memory_shift)))
            .collect(),
        cpu: running_sums(packed.cpu_differences)
            .map(|milli| MilliCpu(milli as u32))
            .collect(),
    });
    Ok(profile)
}

fn differences(values: impl Iterator<Item = u64>) -> Vec<i64> {
    let mut previous = 0;
    let difference = |value: u64| {
        let difference = value.wrapping_sub(previous).cast_signed();
        previous = value;
        difference
    };
    values.map(difference).collect()
}

fn running_sums(differences: Vec<i64>) -> impl Iterator<Item = u64> {
    let mut sum = 0_u64;
    differences.into_iter().map(move |difference| {
        sum = sum.wrapping_add_signed(difference);
        sum
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use snugfit_proto::{ProfileId, Workload};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_timeline_is_unpacked_as_it_was(
            steps in prop::collection::vec(any::<(u64, u32)>(), 0..20),
            zero_bits in 0..=64_u32,
        ) {
            let brief = Profile {
                id: ProfileId::fit("task"),
                workload: Workload::named(None, "etl"),
                ..Profile::default()
            };
            let sized = |&(size, cpu): &(u64, u32)| (Bytes(size.unbounded_shl(zero_bits)), MilliCpu(cpu));
            let (memory, cpu) = steps.iter().map(sized).unzip();
            let timeline = Some(Timeline { step: Millis(250), memory, cpu });
            let packed = pack(brief.clone().encode(), timeline.as_ref());
            prop_assert_eq!(unpack(&packed).unwrap(), Profile { timeline, ..brief });
        }
    }
}
