//! Real files, mutated at random, through the readers and editors. `PROPTEST_CASES` sets how many,
//! and `PROPTEST_RNG_SEED` which.

use std::{env, fs, path::Path};

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::Config,
};
use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    advice::{self, Decision, Stated},
    catalog::Catalog,
    check,
    import::{Defaults, Row, Source},
    platform::{self, Consumable, File, FileId, Situation, Wishes},
    sizing::{Goal, Measure, Policy, Sizing},
};

const PIECES: [&str; 34] = [
    "",
    "0",
    "-1",
    "4294967295",
    "18446744073709551615",
    "99999999999999999999G",
    "1e308",
    "NaN",
    "0.0001",
    "é",
    "\u{feff}",
    "\n",
    "\r\n",
    "\t",
    " ",
    ":",
    "|",
    ",",
    "=",
    "-",
    "#",
    "'",
    "\"",
    "{",
    "}",
    "[",
    "]",
    "${X}",
    "{{ x }}",
    "&a ",
    "*a",
    "!Ref ",
    "null",
    "\\",
];
const TRACES: [&str; 2] = [
    "workload,started_at,duration_s,input_bytes,peak_memory_bytes\nw,2026-01-01 10:00,5,100,900000\nw,25.03.2026,7.5,300,2900000\n",
    "name\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\nA (1)\tCOMPLETED\t0\t1774447500000\t1h 2m\t931ms\t22.0%\t1.5 GB\n",
];

fn config() -> Config {
    if env::var_os("PROPTEST_CASES").is_some() {
        Config {
            failure_persistence: None,
            ..Config::default()
        }
    } else {
        crate::seeded(200)
    }
}

/// The start of each file in those folders.
fn samples(folders: &[&str]) -> Vec<String> {
    let entries = folders.iter().flat_map(|folder| {
        fs::read_dir(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("..")
                .join(folder),
        )
        .unwrap()
    });
    let mut texts: Vec<_> = entries
        .filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok())
        .collect();
    texts
        .iter_mut()
        .for_each(|text| text.truncate(text.floor_char_boundary(4000)));
    texts.sort();
    texts
}

/// Each mutation replaces a word or a mark.
fn mutated(samples: Vec<String>) -> impl Strategy<Value = String> {
    (
        select(samples),
        prop::collection::vec((any::<Index>(), select(&PIECES[..])), 1..4),
    )
        .prop_map(|(text, mutations)| {
            let mut parts: Vec<_> = text
                .as_bytes()
                .chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
                .collect();
            for (place, piece) in mutations {
                *place.get_mut(&mut parts) = piece.as_bytes();
            }
            String::from_utf8_lossy(&parts.concat()).into()
        })
}

/// Whatever is edited can be read again.
fn check_and_edit(text: String) {
    thread_local!(static CATALOG: Catalog = Catalog::default());
    let Ok(document) = platform::parse(text) else {
        return;
    };
    let files = [File {
        id: FileId(0),
        name: "job".into(),
        document,
        is_context: false,
    }];
    let wishes = Wishes {
        consumable: Some(Consumable::Yes),
        ..Wishes::default()
    };
    let units = CATALOG.with(|catalog| {
        platform::read(
            &files,
            Situation {
                wishes: &wishes,
                catalog,
            },
        )
    });
    for (platform, unit) in units.into_iter().flatten().flatten() {
        check::findings(unit.as_ref());
        let stated = Stated {
            memory: Some(Bytes::mib(7000)),
            cpu: Some(MilliCpu::cpus(2)),
            ..Stated::default()
        };
        if let Decision::Change(change) =
            advice::advise(platform, unit.request(), stated, &Sizing::default()).decision
        {
            let rewrite = unit.rewrite(&change);
            let edits: Vec<_> = rewrite
                .edits
                .iter()
                .flat_map(|(_, edit)| files[0].document.resolve(edit))
                .collect();
            if let Some(Ok(edited)) = rewrite
                .obstacle
                .is_none()
                .then(|| files[0].document.edited(&edits))
            {
                assert!(
                    platform::parse(edited.text().into()).is_ok(),
                    "{}",
                    edited.text()
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn cloud_jobs(text in mutated(samples(&["examples/gcp-batch", "examples/aws-batch", "examples/ray", "tests/fixtures/jobs"]))) {
        check_and_edit(text);
    }

    #[test]
    fn scripts(text in mutated(samples(&["examples/grid-engine", "examples/slurm"]))) {
        check_and_edit(text);
    }

    #[test]
    fn histories(text in prop_oneof![mutated(samples(&["tests/fixtures/cluster"])), mutated(TRACES.map(String::from).into())]) {
        let rows = Source::open(text.as_bytes()).unwrap().into_iter().flat_map(|source| source.rows(Defaults::default()));
        let runs: Vec<_> = rows.filter_map(|row| if let Row::Run { profile, .. } = row { Some(*profile) } else { None }).collect();
        for policy in [Policy::Safe, Policy::Thrifty] {
            let sizing = Sizing::of(&runs, &[Measure::Need], Goal { policy, ..Goal::default() });
            prop_assert!(sizing.memory.is_none_or(|memory| memory.attempts.last() >= Some(&memory.peak)));
        }
    }
}
