//! Ordered tables whose neighbouring entries share one value in sled.
//!
//! Writing a key to sled takes about as long whatever its value is, and reports mostly add keys
//! side by side. Neighbours are therefore stored as one *block*, under the key of the first. A block
//! of one entry is just that entry, so the tables of earlier formats consist of such blocks. The first
//! byte of a key names its table, and no block spans two tables.

use std::{collections::BTreeMap, mem, ops::Range};

use prost::{Message, bytes::Bytes as Buffer};
use sled::IVec;

use super::error::Cause;
use crate::store::record::RecordError;

/// The first byte of a block of several entries. No entry's value starts with it.
const BLOCK_MARK: u8 = 3;
/// A block of several entries stays under this size, for the same reason as a profile does.
const MAX_BLOCK_BYTES: usize = 4000;
/// A block of this size is not written again merely to add entries at its end or in its middle. sled
/// logs every version of a value in full, so growing a large block would fill the disk with old ones.
const SETTLED_BLOCK_BYTES: usize = 800;
/// The framing of an entry in a block takes at most this many bytes.
const ENTRY_OVERHEAD_BYTES: usize = 12;

pub(super) type Entry = (Vec<u8>, Buffer);
/// The new value of each key that a write changes, which is `None` if the key is removed.
pub(super) type Updates = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

#[derive(Message)]
struct PackedBlock {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<PackedEntry>,
}

#[derive(Message)]
struct PackedEntry {
    /// The number of bytes at the start of the key that are those of the key before it.
    #[prost(uint32, tag = "1")]
    shared: u32,
    #[prost(bytes = "bytes", tag = "2")]
    suffix: Buffer,
    #[prost(bytes = "bytes", tag = "3")]
    value: Buffer,
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Returns the size of an entry in a block, after an entry with the key `previous`.
fn entry_size(previous: &[u8], (key, value): &Entry) -> usize {
    key.len() - shared_length(previous, key) + value.len() + ENTRY_OVERHEAD_BYTES
}

fn packed_size<'a>(entries: impl Iterator<Item = &'a Entry>) -> usize {
    let mut previous = &[][..];
    let size = |entry: &'a Entry| entry_size(mem::replace(&mut previous, &entry.0), entry);
    entries.map(size).sum()
}

fn unpack(first_key: &[u8], block: IVec) -> Result<Vec<Entry>, Cause> {
    let block = Buffer::from_owner(block);
    if !block.starts_with(&[BLOCK_MARK]) {
        return Ok(vec![(first_key.into(), block)]);
    }
    let packed = PackedBlock::decode(block.slice(1..)).map_err(RecordError::from)?;
    let mut entries = Vec::<Entry>::with_capacity(packed.entries.len());
    for entry in packed.entries {
        let previous = entries.last().map_or(first_key, |(key, _)| key);
        let shared = previous
            .get(..entry.shared as usize)
            .ok_or(Cause::Damaged)?;
        entries.push(([shared, &entry.suffix].concat(), entry.value));
    }
    Ok(entries)
}

/// Adds `entries` to a batch, in blocks that are as full as possible.
fn pack(entries: Vec<Entry>, batch: &mut sled::Batch) {
    let mut entries = entries.into_iter().peekable();
    while let Some((first_key, value)) = entries.next() {
        let mut size = value.len() + ENTRY_OVERHEAD_BYTES;
        let mut packed = vec![PackedEntry {
            shared: first_key.len() as u32,
            suffix: Buffer::new(),
            value,
        }];
        let mut previous = first_key.clone();
        while let Some((key, value)) = entries.next_if(|entry| {
            size += entry_size(&previous, entry);
            size < MAX_BLOCK_BYTES
        }) {
            let shared = shared_length(&previous, &key);
            packed.push(PackedEntry {
                shared: shared as u32,
                suffix: Buffer::copy_from_slice(&key[shared..]),
                value,
            });
            previous = key;
        }
        if let [only] = &packed[..] {
            batch.insert(first_key, &only.value[..]);
        } else {
            let message = PackedBlock { entries: packed }.encode_to_vec();
            batch.insert(first_key, [&[BLOCK_MARK], &message[..]].concat());
        }
    }
}

/// The tables in a tree. The tree must not change during a call, or while an iterator lives.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a>(pub(super) &'a sled::Tree);

impl Tables<'_> {
    /// Returns the block that would hold `key`, unless the key lies before all blocks of its table.
    fn block_at(self, key: &[u8]) -> Result<Option<(IVec, IVec)>, Cause> {
        Ok(self.0.range(&key[..1]..=key).next_back().transpose()?)
    }

    fn entries_at(self, key: &[u8]) -> Result<Vec<Entry>, Cause> {
        match self.block_at(key)? {
            Some((first_key, block)) => unpack(&first_key, block),
            None => Ok(Vec::new()),
        }
    }

    /// Returns the lowest key above `key` that belongs to another block.
    fn end_of_block(self, key: &[u8]) -> Result<Vec<u8>, Cause> {
        let end_of_table = vec![key[0] + 1];
        Ok(match self.0.get_gt(key)? {
            Some((next, _)) => next.to_vec().min(end_of_table),
            None => end_of_table,
        })
    }

    pub(super) fn get(self, key: &[u8]) -> Result<Option<Buffer>, Cause> {
        let mut entries = self.entries_at(key)?.into_iter();
        Ok(entries.find_map(|(found, value)| (found == key).then_some(value)))
    }

    /// Returns the entries with the given keys, and reads each block only once.
    pub(super) fn get_all(self, mut keys: Vec<Vec<u8>>) -> Result<Vec<Entry>, Cause> {
        keys.sort();
        let mut found = Vec::new();
        let mut rest = &keys[..];
        while let [first, others @ ..] = rest {
            let mut count = 1;
            if !others.is_empty() {
                let end = self.end_of_block(first)?;
                count = rest.partition_point(|key| *key < end);
            }
            let wanted = &rest[..count];
            let entries = self.entries_at(first)?.into_iter();
            found.extend(entries.filter(|(key, _)| wanted.binary_search(key).is_ok()));
            rest = &rest[count..];
        }
        Ok(found)
    }

    /// Iterates over the entries in a range of one table.
    pub(super) fn range(
        self,
        keys: Range<Vec<u8>>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<Entry, Cause>> + use<>, Cause> {
        let start = match self.block_at(&keys.start)? {
            Some((first_key, _)) => first_key.to_vec(),
            None => keys.start.clone(),
        };
        let blocks = self.0.range(start..keys.end.clone());
        Ok(blocks.flat_map(move |block| {
            let block = block.map_err(Cause::from);
            match block.and_then(|(first_key, block)| unpack(&first_key, block)) {
                Ok(mut entries) => {
                    entries.retain(|(key, _)| keys.contains(key));
                    entries.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            }
        }))
    }

    /// Adds to a batch the blocks that result from `updates`.
    pub(super) fn update(self, updates: Updates, batch: &mut sled::Batch) -> Result<(), Cause> {
        let mut updates = updates.into_iter().peekable();
        while let Some((first, _)) = updates.peek() {
            let end = self.end_of_block(first)?;
            let mut old = self.entries_at(first)?;
            let is_appending = old.last().is_none_or(|(last, _)| last < first);
            if is_appending && packed_size(old.iter()) >= SETTLED_BLOCK_BYTES {
                old.clear();
            }
            if let Some((first_key, _)) = old.first() {
                batch.remove(&first_key[..]);
            }
            let mut old = old.into_iter().peekable();
            let mut entries = Vec::new();
            while let Some((key, value)) = updates.next_if(|(key, _)| *key < end) {
                while let Some(entry) = old.next_if(|(old_key, _)| *old_key <= key) {
                    if entry.0 != key {
                        entries.push(entry);
                    }
                }
                entries.extend(value.map(|value| (key, value.into())));
            }
            // The next keys are likely to follow the last new one. If the block has to be split, it
            // is split there, so that they do not push the rest out of it again and again.
            let rest = Vec::from_iter(old);
            if rest.is_empty() || packed_size(entries.iter().chain(&rest)) < SETTLED_BLOCK_BYTES {
                entries.extend(rest);
            } else {
                pack(rest, batch);
            }
            pack(entries, batch);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn key() -> impl Strategy<Value = Vec<u8>> + Clone {
        (b'a'..b'c', prop::collection::vec(0..4_u8, 0..5))
            .prop_map(|(table, rest)| [vec![table], rest].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_tables_behave_like_a_sorted_map(
            writes in prop::collection::vec(
                prop::collection::btree_map(key(), prop::option::weighted(0.7, 0..12_u32), 1..60),
                1..12,
            ),
            probes in prop::collection::btree_set(key(), 1..40),
        ) {
            let tree = sled::Config::new().temporary(true).open().unwrap();
            let tables = Tables(&tree);
            let mut model = BTreeMap::new();
            for (number, write) in (4..).zip(writes) {
                let mut updates = Updates::new();
                for (key, size) in write {
                    let value = size.map(|size| vec![number; 1 << size]);
                    match &value {
                        Some(value) => model.insert(key.clone(), Buffer::from(value.clone())),
                        None => model.remove(&key),
                    };
                    updates.insert(key, value);
                }
                let mut batch = sled::Batch::default();
                tables.update(updates, &mut batch).unwrap();
                tree.apply_batch(batch).unwrap();
            }
            prop_assert!(tree.iter().values().all(|block| block.unwrap().len() < MAX_BLOCK_BYTES));
            let mut expected = Vec::new();
            for probe in &probes {
                let value = model.get(probe).cloned();
                prop_assert_eq!(&tables.get(probe).unwrap(), &value);
                expected.extend(value.map(|value| (probe.clone(), value)));
                for range in [vec![probe[0]]..probe.clone(), probe.clone()..vec![probe[0], 9]] {
                    let found = tables.range(range.clone()).unwrap().rev().map(Result::unwrap);
                    let listed = model.range(range).rev().map(|(key, value)| (key.clone(), value.clone()));
                    prop_assert!(found.eq(listed));
                }
            }
            prop_assert_eq!(tables.get_all(Vec::from_iter(probes)).unwrap(), expected);
        }
    }
}
