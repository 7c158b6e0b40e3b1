//! These tests cover the import of trace CSV files, and `recommend forget`.

use serde_json::{Value, json};
use snugfit_proto::{Bytes, PeakBasis};

use crate::support::{
    Sandbox,
    jobs::{definition, runs, trace},
    run_of,
};

const CLEAN: &str = "workload,started_at,duration_s,peak_memory_bytes\n\
    etl,2026-03-25T14:05:00Z,1.5,1610612736\netl,2026-03-25T14:05:00Z,1.5,1610612736\n";

fn imported(text: &str) -> Vec<Value> {
    let sandbox = Sandbox::new().with("trace.csv", text);
    sandbox.recommend("import trace.csv").exits(0);
    assert!(
        sandbox
            .recommend("import trace.csv")
            .stdout
            .starts_with("Profiles imported: 0.")
    );
    sandbox.export("")
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let clean = imported(CLEAN);
    assert_eq!(
        json!([
            clean.len(),
            clean[0]["duration_s"],
            clean[0]["peak_memory_bytes"]
        ]),
        json!([2, 1.5, 1_610_612_736])
    );
    let dated = |date| CLEAN.replace("2026-03-25T14:05:00Z", date);
    let ways = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("Runs of March\n\n{}", CLEAN.replace('\n', "\n,,,\n")),
        format!(
            "sep=;\n{}",
            CLEAN
                .replace(',', ";")
                .replace("1.5", "1,5")
                .replace("1610612736", "1.610.612.736")
        ),
        CLEAN.replace(',', "\t"),
        CLEAN
            .replace(',', " , ")
            .replace("workload", "Workload")
            .replace("peak_memory_bytes", "PEAK MEMORY BYTES"),
        CLEAN
            .replace("1610612736", "\"1,610,612,736\"")
            .replace("etl", "\"etl\""),
        CLEAN.replace("1610612736", "1.610612736E+09"),
        dated("2026-03-25 14:05:00"),
        dated("2026-03-25T15:05:00+01:00"),
        dated("25.03.2026 14:05"),
        dated("3/25/2026 2:05 PM"),
        dated("25/03/2026 14:05:00"),
    ];
    for saved in ways {
        assert_eq!(imported(&saved), clean, "{saved}");
    }
}

#[test]
fn what_is_unclear_is_named_and_the_other_rows_are_kept() {
    let cases = [
        ("etl,03/04/2026 10:00,1,1", "day or the month"),
        ("etl,,1,lots", "\"lots\" as peak_memory_bytes"),
        ("etl,,-1,1", "\"-1\" as duration_s"),
        ("etl,,1", "3 cells"),
        ("\"etl,,1,1", "quote"),
    ];
    for (row, why) in cases {
        let sandbox = Sandbox::new().with(
            "trace.csv",
            CLEAN.replacen("etl", &format!("{row}\netl"), 1),
        );
        sandbox
            .recommend("import trace.csv")
            .exits(2)
            .says("trace.csv:2: ")
            .says(why);
        assert_eq!(sandbox.export("").len(), 2);
    }
    let sandbox = Sandbox::new().with("trace.csv", CLEAN.replace("duration_s", "time"));
    sandbox
        .recommend("import trace.csv")
        .exits(2)
        .says("no column duration_s");
}

#[test]
fn an_exported_csv_comes_back_with_its_names_and_its_lower_bounds() {
    let mut lower_bound = run_of("=1+1", 100, 1);
    lower_bound.memory.peak_basis = PeakBasis::LargestProcess;
    lower_bound.memory.peak_is_lower_bound = true;
    let source = Sandbox::new().with_runs(vec![lower_bound, run_of("'quoted", 5, 2)]);
    let csv = source.recommend("export --format csv").exits(0).stdout;
    let copy = Sandbox::new().with("runs.csv", &csv);
    copy.recommend("import runs.csv").exits(0);
    assert_eq!(copy.recommend("export --format csv").stdout, csv);
}

#[test]
fn forget_drops_all_of_a_workload_or_what_is_before_a_date() {
    let sandbox = Sandbox::new().with("trace.csv", trace(1200));
    let mut old = runs(90_000, 1);
    old[0].workload.name = snugfit_proto::Name::fit("other");
    sandbox.write(
        "old.jsonl",
        old.iter().map(|run| run.to_json_line()).collect::<String>(),
    );
    let collector = sandbox.collector("store");
    for flag in [String::new(), collector.flag()] {
        let run = |words: &str| sandbox.recommend(&format!("{words} {flag}"));
        run("import trace.csv old.jsonl").exits(0);
        run("forget w --before 2026-09-22").exits(2).says("no date");
        run("forget w --before 1970-01-02").exits(0);
        assert_eq!(
            run("forget w --before 2026-09-22").exits(0).stdout,
            "Forgot 587 runs of \"w\", and kept 613.\n"
        );
        run("import trace.csv --scope bob").exits(0);
        let summary = run("show w --format json").json();
        assert!(
            summary["runs"] == 613
                && summary["peak_memory_bytes"].as_u64().unwrap() < Bytes::mib(9000).0
        );
        run("forget w").exits(0);
        run("forget w").exits(1).says("no runs");
        assert_eq!(sandbox.export(&flag).len(), 1201);
    }
}

#[test]
fn a_row_that_failed_or_has_its_peak_in_another_unit_lowers_nothing() {
    for (title, cells) in [
        ("exit_code", "500000000,1"),
        ("Status", "500000000,FAILED"),
        ("note", "4096,MiB"),
    ] {
        let trace = format!("workload,duration_s,peak_memory_bytes,{title}\nw,60,{cells}\n");
        let sandbox = Sandbox::new()
            .with("trace.csv", trace)
            .with("job.json", definition(1.0, 16_000));
        sandbox.recommend("import trace.csv").exits(0);
        assert_eq!(sandbox.advise("job.json")["status"], "no_advice");
    }
}

const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";

#[test]
fn a_latin_1_row_is_reported_and_becomes_no_other_workload() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "trace.csv",
        b"workload,duration_s,peak_memory_bytes\ncaf\xe9,1,1000000\ncaf\xc3\xa9,1,2000000\n",
    );
    sandbox
        .recommend("import trace.csv")
        .exits(2)
        .says(&format!("trace.csv:2: {NOT_UTF8}"));
    assert_eq!(sandbox.export("").len(), 1);
    assert_eq!(
        sandbox.export("--workload café")[0]["peak_memory_bytes"],
        2_000_000
    );
}

#[test]
fn a_latin_1_header_is_reported_and_still_places_its_columns() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "trace.csv",
        b"workload,duration_s,peak_memory_bytes,Gr\xf6\xdfe\nw,1,2000000,x\n\
          workload,peak_memory_bytes,duration_s,Gr\xf6\xdfe\nw,2000000,2,x\n",
    );
    sandbox
        .recommend("import trace.csv")
        .exits(2)
        .says(&format!("trace.csv:1: {NOT_UTF8}"))
        .says(&format!("trace.csv:3: {NOT_UTF8}"));
    let runs = sandbox.export("");
    let peaks: Vec<_> = runs.iter().map(|run| &run["peak_memory_bytes"]).collect();
    assert_eq!(json!(peaks), json!([2_000_000, 2_000_000]));
}

#[test]
fn concatenated_traces_may_each_have_a_byte_order_mark() {
    let marked = format!("\u{feff}{CLEAN}");
    let runs = imported(&marked.repeat(2));
    assert_eq!(runs.len(), 4);
    assert_eq!(runs, imported(&CLEAN.repeat(2)));
}
