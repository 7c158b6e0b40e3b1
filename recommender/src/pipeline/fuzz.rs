//! Real files, mutated at random, through the readers and editors. `PROPTEST_CASES` sets how many,
//! and `PROPTEST_RNG_SEED` which.

use std::{env, fs, path::Path};

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::Config,
};
use snugfit_engine::{
    advice::Overrides,
    resource::{Allocation, Measure, Resource, Resources},
    sizing::{Goal, Policy, Sizing},
};
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{
    check::findings_of,
    inputs::{Input, Inputs},
    load_history::UnitHistory,
    proposal::propose,
    staged_edits::StagedEdits,
};
use crate::{
    import::{Defaults, Row, Source},
    platform::{self, Consumable, Context, PlacementOptions, SiteCommands},
    prices::Catalog,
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
    "workload,started_at,duration_s,input_bytes,peak_memory_bytes\nw,2026-01-01 \
     10:00,5,100,900000\nw,25.03.2026,7.5,300,2900000\n",
    "name\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\nA \
     (1)\tCOMPLETED\t0\t1774447500000\t1h 2m\t931ms\t22.0%\t1.5 GB\n",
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

/// Returns the start of each file in the given folders.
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

/// Checks a job, advises on it and edits it. Whatever is edited has to be readable again.
fn check_and_edit(name: &str, text: String) {
    thread_local!(static CATALOG: Catalog = Catalog::default());
    // The folder does not exist, so that no other file is taken for a part of a Terraform module.
    let path = Path::new("/nonexistent").join(name);
    let inputs = Inputs::new(vec![Input::from_text(&path, Ok(text))], &[]);
    let options = PlacementOptions {
        consumable: Some(Consumable::Yes),
        ..PlacementOptions::default()
    };
    let allocation = Allocation {
        memory: Bytes::mib(7000),
        cpu: MilliCpu::cpus(2),
    };
    let overrides = Overrides {
        resources: Resources::default().with_allocation(allocation),
        ..Overrides::default()
    };
    let site = SiteCommands::disabled();
    for found in inputs.parse(&options).units {
        let unit =
            CATALOG.with(|catalog| found.unit.resolve(Context::new(&options, catalog, &site)));
        findings_of(&*unit);
        let history = UnitHistory {
            workload: Workload::default(),
            sizing: Sizing::default(),
            warnings: Vec::new(),
            functions: Vec::new(),
        };
        let proposal = propose(&found, &*unit, &inputs, overrides, &history, &[]);
        let staged = StagedEdits::new(&inputs, &[proposal]);
        let edited = staged.edited.document(found.file).text();
        assert!(
            Input::from_text(&path, Ok(edited.into())).document.is_ok(),
            "{edited}"
        );
    }
}

fn cloud_job() -> impl Strategy<Value = String> {
    mutated(samples(&[
        "examples/gcp-batch",
        "examples/aws-batch",
        "examples/ray",
        "tests/fixtures/jobs",
    ]))
}

fn history() -> impl Strategy<Value = String> {
    prop_oneof![
        mutated(samples(&["tests/fixtures/cluster"])),
        mutated(TRACES.map(String::from).into()),
    ]
}

/// Imports a history and sizes it. The last attempt has to cover every peak.
fn import_and_size(text: &str) {
    let Some(source) = Source::open(text.as_bytes(), &platform::history_formats()).unwrap() else {
        return;
    };
    let mut runs = Vec::new();
    for row in source.rows(Defaults::default()) {
        if let Row::Run { profile, .. } = row {
            runs.push(*profile);
        }
    }
    for policy in [Policy::Safe, Policy::Thrifty] {
        let sizing = Sizing::from_runs(
            &runs,
            &[Measure::Need],
            Goal {
                policy,
                ..Goal::default()
            },
        );
        if let Some(memory) = sizing.resources.get(Resource::Memory) {
            let last_attempt = memory
                .retries
                .last()
                .unwrap_or(&memory.estimate.recommended);
            assert!(last_attempt.bytes().unwrap() >= sizing.memory().unwrap().peak);
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn cloud_jobs(text in cloud_job()) {
        check_and_edit("job", text);
    }

    #[test]
    fn scripts(text in mutated(samples(&["examples/grid-engine", "examples/slurm"]))) {
        check_and_edit("job", text);
    }

    #[test]
    fn terraform(text in mutated(samples(&["examples/terraform/aws", "examples/terraform/gcp", "tests/fixtures/terraform"]))) {
        check_and_edit("main.tf", text);
    }

    #[test]
    fn histories(text in history()) {
        import_and_size(&text);
    }
}
