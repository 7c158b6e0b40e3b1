//! Going through the whole of a sled store.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, ensure};
use snugfit_proto::{
    Bytes, Cursor, MAX_BATCH, MachineSummary, Page, Profile, Store, StoreError, Upkeep,
    Verification, read_all,
};

use super::{
    FREE_SPACE_FLOOR, REOPEN_PATIENCE, SledStore,
    folder::{self, UNFINISHED_COPY},
    format::{self, Reader},
};
use crate::store::{
    changes::{Changes, Contents},
    record::Record,
};

impl Upkeep for SledStore {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        // Rising, so that a store which is filled from it appends.
        let after = [format::PROFILES, cursor.token(), &[0]].concat();
        self.read(|reader| {
            let values = reader
                .0
                .range(after..[format::PROFILES, &[0xff]].concat())
                .values()
                .take(cursor.size());
            let items: Vec<_> = values
                .map(|value| Profile::decode(&value?))
                .collect::<Result<_, _>>()?;
            Ok(Page::up_to(cursor, items, |last| {
                last.id.to_string().into()
            }))
        })
    }

    /// Writers are kept out for a page or a workload at a time.
    fn verify(&self) -> Result<Verification, StoreError> {
        let mut result = Verification::default();
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            next = self.alone(|_| {
                let page = self.dump(&cursor)?;
                for profile in &page.items {
                    result.profiles += 1;
                    if !self.with(|folder| is_listed(Reader(&folder.tree), profile))? {
                        result.report(format!("{} is missing from an index", profile.id));
                    }
                }
                Ok(cursor.after(&page))
            })?;
        }
        for workload in read_all(usize::MAX, |cursor| self.workloads(cursor))?
            .into_iter()
            .map(|own| own.workload)
        {
            let counts = |mut reader: Reader<'_>| {
                let listed = reader
                    .oldest_first(&workload)
                    .try_fold(0, |count, run| run.map(|_| count + 1))?;
                Ok((
                    listed,
                    reader
                        .summaries(vec![&workload])?
                        .pop()
                        .map_or(0, |own| own.runs),
                ))
            };
            let (listed, counted) =
                self.alone(|_| self.with(|folder| counts(Reader(&folder.tree))))?;
            if listed != counted {
                result.report(format!(
                    "{workload} lists {listed} runs, and counts {counted}"
                ));
            }
        }
        Ok(result)
    }

    /// Builds the store anew from its profiles. Meanwhile it can be read, and reports have to wait.
    fn compact(&self) -> Result<(), StoreError> {
        if self.is_compacting.swap(true, Relaxed) {
            return Err(StoreError("it is being compacted already".into()));
        }
        let compacted = self.alone(|written| {
            let replaced = self
                .copy()
                .and_then(|()| self.reopen(|| folder::finish_copy(&self.path)));
            *written = Bytes(0);
            folder::remove_folder(&self.path.join(UNFINISHED_COPY))?;
            replaced
        });
        self.is_compacting.store(false, Relaxed);
        compacted
    }
}

impl SledStore {
    fn copy(&self) -> anyhow::Result<()> {
        let path = self.path.join(UNFINISHED_COPY);
        let copy = Self::open(&path, REOPEN_PATIENCE)?;
        let mut next = Some(Cursor::first(MAX_BATCH as u32));
        while let Some(cursor) = next {
            let page = self.dump(&cursor)?;
            next = cursor.after(&page);
            ensure!(
                copy.with(|folder| folder.free_space())? >= FREE_SPACE_FLOOR,
                "its disk has no room for a copy"
            );
            copy.write(|store| Ok((Changes::replacing(store, Vec::new(), page.items)?, ())))?;
        }
        // They outlive the profiles that they came from.
        let machines: Vec<MachineSummary> = read_all(usize::MAX, |cursor| self.machines(cursor))?;
        copy.with(|folder| {
            folder.commit(
                format::batch(Changes {
                    machines,
                    ..Changes::default()
                })
                .0,
            )
        })?;
        // Opening it again waits until sled's threads have let go, and takes a snapshot.
        copy.reopen(|| Ok(()))?;
        drop(copy);
        std::fs::remove_file(path.join("lock")).context("cannot unlock the copy")
    }
}

fn is_listed(mut reader: Reader<'_>, profile: &Profile) -> anyhow::Result<bool> {
    let keys = format::index_keys(profile)
        .into_iter()
        .map(|key| reader.0.contains_key(key));
    let is_indexed = keys
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .all(|is_there| is_there);
    Ok(is_indexed && !reader.summaries(vec![&profile.workload])?.is_empty())
}
