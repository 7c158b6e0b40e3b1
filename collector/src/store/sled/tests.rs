use std::{fs, time::Duration};

use snugfit_proto::{Profile, ProfileId, Store, Upkeep, Workload};

use super::{format, reader::Reader, store::SledStore};

const TIMEOUT: Duration = Duration::from_secs(30);

fn run() -> Profile {
    Profile {
        id: ProfileId::unscheduled(),
        workload: Workload::named(None, "w"),
        ..Profile::default()
    }
}

fn open_after_writing(key: &[u8], value: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let tree = sled::open(folder.path()).unwrap();
    tree.insert(key, value).unwrap();
    tree.flush().unwrap();
    drop(tree);
    SledStore::open(folder.path(), TIMEOUT)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn a_newer_or_foreign_store_is_refused() {
    assert!(
        open_after_writing(format::FORMAT_KEY, &[format::FORMAT + 1]).ends_with("upgrade snugfit")
    );
    assert!(open_after_writing(b"theirs", b"").ends_with("choose another folder"));
}

#[test]
fn verify_finds_a_lost_index_entry_and_compact_mends_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path(), TIMEOUT).unwrap();
    let lost = run();
    store.report(vec![run(), lost.clone()]).unwrap();
    let damage = |reader: Reader<'_>| {
        let mut batch = sled::Batch::default();
        let updates = [(format::index_keys(&lost).remove(0), None)];
        reader.tables().update(updates.into(), &mut batch)?;
        Ok(reader.tree.apply_batch(batch)?)
    };
    store.read(damage).unwrap();
    assert_eq!(store.verify().unwrap().faults.len(), 2);
    store.compact().unwrap();
    let after = store.verify().unwrap();
    assert_eq!((after.profiles, after.faults), (2, Vec::new()));
}

#[test]
fn a_compaction_that_was_cut_off_is_dropped_or_completed() {
    for (copy, moved, expected) in [
        ("compacting", None, 1),
        ("compacted", None, 2),
        ("compacted", Some("db"), 2),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        let copy = path.join(copy);
        SledStore::open(path, TIMEOUT)
            .unwrap()
            .report(vec![run()])
            .unwrap();
        SledStore::open(&copy, TIMEOUT)
            .unwrap()
            .report(vec![run(), run()])
            .unwrap();
        fs::remove_file(copy.join("lock")).unwrap();
        if let Some(file) = moved {
            for entry in fs::read_dir(path).unwrap() {
                let old_file = entry.unwrap().path();
                if old_file.to_string_lossy().contains("snap.") {
                    fs::remove_file(old_file).unwrap();
                }
            }
            fs::remove_dir_all(path.join("records")).unwrap();
            fs::rename(copy.join(file), path.join(file)).unwrap();
        }
        assert_eq!(
            SledStore::open(path, TIMEOUT)
                .unwrap()
                .verify()
                .unwrap()
                .profiles,
            expected
        );
        assert!(!copy.exists());
    }
}
