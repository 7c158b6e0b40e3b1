//! These tests cover the reading, checking and editing of WDL files, and Cromwell's metadata.

use serde_json::json;

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, memory_mib},
    run_of,
};

fn file(declarations: &str, runtime: &str, call: &str) -> String {
    format!(
        "version 1.0\nworkflow w {{\n  call t as big {call}\n}}\ntask t {{\n  input {{\n    \
         {declarations}\n  }}\n  command <<< work -t ~{{threads}} -m ~{{heap}} >>>\n  runtime {{\n    \
         {runtime}\n  }}\n}}\n"
    )
}

fn measured(sandbox: Sandbox, workload: &str, peak_mib: u64) -> Sandbox {
    sandbox.with_runs((0..12).map(|_| run_of(workload, peak_mib, 1)).collect())
}

#[test]
fn the_literal_that_decides_the_request_is_edited() {
    for (declarations, runtime, old, new) in [
        ("", r#"memory: "30 GB" cpu: 2"#, "30 GB", "5 GiB"),
        (
            "",
            "memory: 30000000000 cpu: 2",
            "30000000000",
            "5368709120",
        ),
        ("String m = '30G'", "memory: m cpu: 2", "30G", "5 GiB"),
        ("Int m = 30", r#"memory: "~{m} GiB" cpu: 2"#, "30", "5"),
        ("Int m = 30", r#"memory: m + " GB" cpu: 2"#, "30", "6"),
        (
            "Int? m",
            r#"memory: "${select_first([m, 30000])} MiB" cpu: 2"#,
            "30000",
            "5120",
        ),
        (
            "Int memory = 30",
            r#"memory: "~{memory}G" cpu: 2"#,
            "30",
            "6",
        ),
        (
            "Int threads = 16",
            r#"memory: "5 GiB" cpu: threads"#,
            "16",
            "2",
        ),
        ("", "cpu: 2", "cpu: 2", "memory: \"5 GiB\"\n    cpu: 2"),
    ] {
        let before = file(declarations, runtime, "");
        for newline in ["\n", "\r\n"] {
            let sandbox = Sandbox::new().with("a.wdl", before.replace('\n', newline));
            sandbox.advise("a.wdl --memory 5GiB --cpus 2");
            assert_eq!(
                sandbox.read("a.wdl"),
                before.replace(old, new).replace('\n', newline)
            );
        }
    }
}

#[test]
fn any_other_request_is_printed_and_not_edited() {
    for (declarations, runtime, call, reason) in [
        (
            "File f",
            r#"memory: ceil(size(f, "GiB")) + 2 + " GB""#,
            "",
            "memory is computed",
        ),
        (
            "Int m = 30",
            r#"memory: "~{m} GB""#,
            "{ input: a = 1, m = 64 }",
            "the call w.big sets m",
        ),
        (
            "Int heap = 30",
            r#"memory: "~{heap} GB""#,
            "",
            "heap also decides",
        ),
        (
            "Int m = 30",
            r#"memory: "~{m} GB" disks: "local-disk ~{m} SSD""#,
            "",
            "m also decides",
        ),
    ] {
        let sandbox = measured(Sandbox::new(), "w.big", 1000)
            .with("a.wdl", file(declarations, runtime, call));
        let result = sandbox.advise("a.wdl");
        assert_finding(&result, "placeholder", reason);
        assert_finding(&result, "placeholder", "set memory to \"");
        assert_eq!(result["written"], false);
    }
}

#[test]
fn each_task_is_sized_from_all_of_its_calls_and_leaves_room_for_a_whole_machines_system() {
    let task =
        |name| format!("task {name} {{\n  requirements {{\n    memory: \"64 GiB\"\n  }}\n}}\n");
    let text = format!(
        "\u{feff}version 1.2\n{}{}{}workflow my_flow {{ call a call a as a_big call b call c call c as c2 }}",
        task("a"),
        task("b"),
        task("c")
    );
    let mut sandbox = Sandbox::new().with("a.wdl", text);
    for (workload, peak) in [
        ("my_flow.a", 100),
        ("myflowabig", 9000),
        ("b", 2000),
        ("my_flow.c", 100),
    ] {
        sandbox = measured(sandbox, workload, peak);
    }
    let output = sandbox.recommend("a.wdl --write --format json").json();
    let [a, b, c] = [0, 1, 2].map(|index| &output["results"][index]);
    assert!((10_500..20_000).contains(&memory_mib(a)), "{a}");
    assert!((2900..5000).contains(&memory_mib(b)), "{b}");
    assert_finding(c, "calls-unknown", "no run of my_flow.c2");
    let edited = sandbox.recommend("a.wdl --format json").json();
    let current = [0, 1, 2].map(|index| &edited["results"][index]["current"]["memory_mib"]);
    assert_eq!(
        json!(current),
        json!([memory_mib(a), memory_mib(b), 65_536])
    );
}

#[test]
fn check_shows_the_machine_that_cromwell_makes_of_a_request() {
    for (runtime, machine, expected_faults) in [
        (
            r#"memory: "7 GB" cpu: 1"#,
            "custom-2-7168",
            "warning:spills-to-larger",
        ),
        (r#"memory: "1 GiB" cpu: 3"#, "custom-4-3840", ""),
        (r#"memory: "3000 MiB""#, "custom-1-3072", ""),
    ] {
        let result = Sandbox::new()
            .with("a.wdl", file("", runtime, ""))
            .check(".");
        assert_finding(&result, "per-task-total", machine);
        assert_eq!(faults(&result), expected_faults);
    }
    let in_bytes = Sandbox::new().with("a.wdl", file("", "memory: 4", ""));
    assert_eq!(faults(&in_bytes.check("a.wdl")), "warning:unit-mistake");
}

#[test]
fn a_broken_file_is_refused_at_its_line() {
    let sandbox = Sandbox::new().with("a.wdl", "version 1.1\ntask t {\n  command <<< echo\n}\n");
    let result = sandbox
        .recommend("check a.wdl --format json")
        .exits(2)
        .result();
    assert_eq!(result["findings"][0]["line"], 3);
}

#[test]
fn cromwells_metadata_gives_each_attempt_its_outcome_and_request() {
    let metadata = include_str!("../fixtures/engines/metadata.json");
    let compact: serde_json::Value = serde_json::from_str(metadata).unwrap();
    let sandbox = Sandbox::new()
        .with("pretty.json", metadata)
        .with("compact.json", compact)
        .with("cut.json", &metadata[..4000]);
    sandbox
        .recommend("import pretty.json compact.json")
        .exits(0);
    let runs = sandbox.export("--workload two.hold_it");
    assert_eq!(runs.len(), 2);
    let figures = ["outcome", "requested_memory_bytes", "requested_cpus"].map(|key| &runs[0][key]);
    assert_eq!(json!(figures), json!(["succeeded", 3_u64 << 30, 2.0]));
    sandbox
        .recommend("import cut.json")
        .exits(2)
        .says("the whole metadata");
}

#[test]
fn a_request_that_the_command_depends_on_is_not_lowered() {
    for (declaration, command) in [
        ("Int n = 16", "work -t ~{n - 2}"),
        ("Int n = 16", "work -t $((~{n} / 4))"),
        ("Int n = 1", "work -m ${MEM_SIZE}"),
        ("Int n = 1 String options = '-Xmx30g'", "java ~{options}"),
    ] {
        let text = format!(
            "version 1.0\ntask t {{\n input {{ {declaration} }}\n command <<< {command} >>>\n \
             runtime {{ memory: '32 GiB' cpu: n }}\n}}\n"
        );
        let sandbox = measured(Sandbox::new(), "t", 1000).with("a.wdl", &text);
        sandbox.advise("a.wdl");
        assert_eq!(sandbox.read("a.wdl"), text);
    }
}
