//! These tests compare how snugfit and a real Grid Engine read the same scripts.

use serde_json::Value;

use crate::support::{cell::Cell, noise};

const SCRIPTS: u64 = 300;
/// A script takes at most one entry from each row. The last entries of a row are the invalid ones.
const CHOICES: [&[&str]; 6] = [
    &[
        "-pe threaded 2",
        "-pe threaded '3'",
        "-pe thr* 4",
        "-pe threaded 2 -pe threaded 5",
        "-pe threaded 6",
        "-pe threaded 1",
        "-pe threaded 0",
        "-pe smp 2",
    ],
    &[
        "-l h_vmem=1G",
        "-l h_vmem=1500M,arch=lx*",
        "-l 'h_vmem=3G'",
        "-soft -l arch=x -hard -l h_vmem=.5G",
        "-l h_vmem=x -l h_vmem=2G",
        "-l h_vmem=700M",
        "-l h_vmem=0x40000000",
        "-l h_vmem=30G",
        "-l h_vmem=1GB",
        "-l H_VMEM=1G",
    ],
    &[
        "-l h_rt=90",
        "-l h_rt=::70",
        "-l h_rt=0:90:00",
        "-l h_rt=5:0:0",
        "-l s_rt=600",
        "-l h_rt=INFINITY",
        "-l h_rt=1:00",
    ],
    &[
        "-q all.q",
        "-q short.q",
        "-q all.q -q short.q",
        "-q short.q@node01",
        "-q *.q",
        "-l q=short.q",
        "-soft -q short.q -hard",
        "-q no.q",
    ],
    &[
        "-N a",
        "-N 'a b'",
        "-N -cwd",
        "-t 1-5:2 -tc 2",
        "-t 3",
        "-j Y",
        "-p -5",
        "-m abe",
        "-N 1a",
        "-t 0-5",
        "-j oe",
    ],
    &[
        "-cwd -V",
        "-o -l",
        "-binding env linear:1",
        "-v A=1,B",
        "-hold_jid a,b",
        "-r n -notify",
        "-A x",
        "-S /bin/sh",
        "-cwd word",
        "--mem=1G",
        "-M a@b, c@d",
    ],
];

fn script(seed: u64) -> String {
    let mut text = String::from("#!/bin/sh\n#$ -h");
    for (row, choices) in (0..).zip(CHOICES) {
        let draw = noise(seed * 100 + row) as usize;
        if let Some(choice) = choices.get(draw % (choices.len() * 3 / 2)) {
            // Only some variants of Grid Engine read options after a quote, so `check` just warns.
            let same_line = if text.ends_with('\'') { "\n#$ " } else { " " };
            text += [same_line, "\n#$ ", " # why\ntrue\n#$"][draw / 1000 % 3];
            text += choice;
        }
    }
    text + "\ntrue\n"
}

/// Returns the slots and the MiB that a job books, from what `qstat -j` prints.
fn booked(description: &str) -> (u64, u64) {
    let after = |label: &str| {
        let (_, rest) = description.split_once(label)?;
        rest.trim_start().split([',', '\n']).next()
    };
    let slots = after("range:").map_or(1, |slots| slots.trim().parse().unwrap());
    let each = snugfit_proto::grid_engine_size(after("h_vmem=").unwrap_or("256M")).unwrap();
    (slots, each.whole_mib() * slots)
}

#[test]
#[ignore = "system test"]
fn check_accepts_what_qsub_accepts_and_books_the_same() {
    let mut cell = Cell::grid_engine("YES");
    cell.output(
        "root",
        "qconf -sq all.q | sed 's/^qname.*/qname short.q/; s/^h_rt .*/h_rt 1:0:0,[node01=2:0:0]/
            s/^h_vmem .*/h_vmem 2G/; s/^pe_list.*/pe_list NONE/' >queue; qconf -Aq queue",
    );
    let mut accepted = 0;
    let mut disagreements = Vec::new();
    for seed in 0..SCRIPTS {
        let text = script(seed);
        cell.sandbox.write("job.sh", &text);
        let qsub = cell.run(
            "alice",
            "qsub -w v job.sh; job=$(qsub -terse job.sh | tail -n 1); qstat -j ${job%%.*}; qdel ${job%%.*}",
        );
        let result = cell
            .run("alice", "recommend check job.sh --format json")
            .result();
        let is_error = |finding: &Value| finding["severity"] == "error";
        let has_error = result["findings"].as_array().unwrap().iter().any(is_error);
        if has_error == qsub.status.success() {
            disagreements.push(format!("{text}{}{}", qsub.stderr, result["findings"]));
        } else if !has_error {
            accepted += 1;
            let figure = |key: &str| result["current"][key].as_u64().expect(&text);
            assert_eq!(
                (figure("cpu_milli") / 1000, figure("memory_mib")),
                booked(&qsub.stdout),
                "{text}"
            );
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    assert!(
        (SCRIPTS / 4..SCRIPTS * 3 / 4).contains(&accepted),
        "{accepted}"
    );
}
