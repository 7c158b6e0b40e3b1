//! This part prints each tool's peak in MiB for each shape, from one run. A peak is bold if it
//! misses the true need by more than 3% plus 2 MiB.

use std::env;

use serde_json::Value;

use crate::{
    poller, print_header, print_row,
    support::{
        CommandExt, mib,
        shapes::{Rig, Shape},
    },
};

/// This script prints the peak proportional set size in KiB, at prmon's shortest interval. prmon
/// records nothing for a command that ends before its first sample.
const PRMON: &str = r#"prmon --interval 1 -- "$@" >/dev/null 2>&1
    python3 -c 'import json; print(json.load(open("prmon.json")).get("Max", {}).get("pss", 0))'"#;

pub(crate) fn print() {
    let rig = Rig::build();
    let peaks = |profiles: Vec<Value>| {
        profiles
            .iter()
            .map(|p| mib(&p["peak_memory_bytes"]))
            .collect()
    };
    let by_tool = |tool: &[&str]| {
        let peak = |shape: &Shape| {
            let ran = rig
                .sandbox
                .command(tool[0])
                .args(&tool[1..])
                .args(["./shapes", &shape.name])
                .ran()
                .exits(0);
            (ran.stdout + &ran.stderr)
                .lines()
                .last()
                .unwrap()
                .parse::<f64>()
                .unwrap()
                / 1024.0
        };
        rig.shapes.iter().map(peak).collect()
    };
    let columns: [(&str, Vec<f64>); 7] = [
        ("cgroup v1", peaks(rig.with_cgroup())),
        ("v2, Linux 6.12", peaks(rig.with_cgroup_v2("6.12"))),
        ("v2, Linux 6.1", peaks(rig.with_cgroup_v2("6.1"))),
        ("no privileges", peaks(rig.without_privileges())),
        ("GNU time", by_tool(&["/usr/bin/time", "-f", "%M"])),
        ("prmon", by_tool(&["sh", "-c", PRMON, "sh"])),
        (
            "1 s poller",
            by_tool(&[env::current_exe().unwrap().to_str().unwrap(), poller::MODE]),
        ),
    ];

    print_header(
        &["shape", "true need"]
            .into_iter()
            .chain(columns.iter().map(|column| column.0))
            .collect::<Vec<_>>(),
    );
    for (index, shape) in rig.shapes.iter().enumerate() {
        let cell = |peak: f64| {
            if shape.is_matched_by(peak) {
                format!("{peak:.1}")
            } else {
                format!("**{peak:.1}**")
            }
        };
        let cells = columns.iter().map(|(_, peaks)| cell(peaks[index]));
        print_row(
            [shape.name.clone(), shape.need_mib.to_string()]
                .into_iter()
                .chain(cells),
        );
    }
    let matched = |peaks: &[f64]| {
        rig.shapes
            .iter()
            .zip(peaks)
            .filter(|(s, peak)| s.is_matched_by(**peak))
            .count()
    };
    let totals = columns.iter().map(|(_, peaks)| matched(peaks).to_string());
    print_row(
        ["within 3% + 2 MiB".into(), String::new()]
            .into_iter()
            .chain(totals),
    );
}
