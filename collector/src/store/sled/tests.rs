use snugfit_proto::Upkeep;

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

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
    SledStore::open(folder.path(), PATIENCE)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn a_newer_or_foreign_store_is_refused() {
    assert!(open_after_writing(format::FORMAT_KEY, &[3]).ends_with("upgrade snugfit"));
    assert!(open_after_writing(b"theirs", b"").ends_with("choose another folder"));
}

#[test]
fn verify_finds_a_lost_index_entry_and_compact_mends_it() {
    let folder = tempfile::tempdir().unwrap();
    let (store, lost) = (SledStore::open(folder.path(), PATIENCE).unwrap(), run());
    store.report(vec![run(), lost.clone()]).unwrap();
    store
        .read(|reader| Ok(reader.0.remove(&format::index_keys(&lost)[0])?))
        .unwrap();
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
        let (path, copy) = (folder.path(), folder.path().join(copy));
        SledStore::open(path, PATIENCE)
            .unwrap()
            .report(vec![run()])
            .unwrap();
        SledStore::open(&copy, PATIENCE)
            .unwrap()
            .report(vec![run(), run()])
            .unwrap();
        std::fs::remove_file(copy.join("lock")).unwrap();
        if let Some(file) = moved {
            let old = std::fs::read_dir(path)
                .unwrap()
                .map(|entry| entry.unwrap().path());
            old.filter(|own| own.to_string_lossy().contains("snap."))
                .for_each(|own| std::fs::remove_file(own).unwrap());
            std::fs::rename(copy.join(file), path.join(file)).unwrap();
        }
        assert_eq!(
            SledStore::open(path, PATIENCE)
                .unwrap()
                .verify()
                .unwrap()
                .profiles,
            expected
        );
        assert!(!copy.exists());
    }
}
