//! These tests cover the import of Snakemake's benchmarks, and the profile that is made from them.

use serde_json::json;

use crate::support::{Sandbox, mib};

const EXTENDED_JSON: &str = include_str!("../fixtures/engines/extended.jsonl");
const EXTENDED_TABLE: &str = include_str!("../fixtures/engines/extended.tsv");
const PLAIN_JSON: &str = include_str!("../fixtures/engines/plain.jsonl");
const PLAIN_TABLE: &str = include_str!("../fixtures/engines/plain.tsv");

/// Returns a workflow whose rule `align` has run on five inputs, and has needed `peak_for` each.
fn workflow(command: &str, peak_for: fn(u64) -> u64) -> Sandbox {
    let sandbox = Sandbox::new().with(
        "Snakefile",
        format!("rule align:\n    shell: '{command}'\n"),
    );
    sandbox.shell("mkdir bench").exits(0);
    for input in [100, 300, 500, 700, 900] {
        let record = json!({
            "h:m:s": "0:10:00", "s": 600, "max_rss": peak_for(input), "mean_load": 98.0,
            "rule_name": "align", "threads": 8, "wildcards": {"n": input.to_string()},
            "resources": {"mem_mb": 16_000, "runtime": 600}, "input_size_mb": {"in": input},
        });
        sandbox.write(&format!("bench/{input}.jsonl"), format!("{record}\n"));
    }
    sandbox
}

#[test]
fn every_form_of_benchmark_is_read_once() {
    let snakefile =
        "include: 'more.smk'\nrule sort:\n    benchmark: 'b/{sample}.one.txt'\n    shell: ''\n";
    let more = "rule index:\n    benchmark:\n        repeat(OUT + \"/{sample}.two.jsonl\", 3)\n";
    let sandbox = Sandbox::new()
        .with("Snakefile", snakefile)
        .with("more.smk", more);
    sandbox.shell("mkdir b").exits(0);
    sandbox.write("b/a.tsv", EXTENDED_TABLE);
    sandbox.write("b/a.jsonl", EXTENDED_JSON);
    sandbox.write(
        "b/s1.one.txt",
        format!("\u{feff}{}", PLAIN_TABLE.replace('\n', "\r\n")),
    );
    sandbox.write("b/s1.two.jsonl", PLAIN_JSON);
    sandbox.write("b/notes.txt", "not a benchmark");
    sandbox.shell("cp -r b copy").exits(0);
    sandbox.recommend("import b").exits(0);
    sandbox.recommend("import b copy/a.tsv").exits(0);

    let mut runs = sandbox.export("");
    runs.sort_by_key(|run| run["workload"].to_string());
    let figures = |run: &serde_json::Value| {
        let peak = mib(&run["peak_memory_bytes"]).round();
        json!([
            run["workload"],
            peak,
            run["peak_is_lower_bound"],
            run["task_id"],
            run["input_bytes"]
        ])
    };
    assert_eq!(
        json!(runs.iter().map(figures).collect::<Vec<_>>()),
        json!([
            ["hold", 208.0, false, "{n=20}", 20 << 20],
            ["index", 208.0, false, null, null],
            ["make", 3.0, true, "{n=20}", null],
            ["sort", 5.0, true, null, null],
        ])
    );
    assert_eq!(runs[2]["requested_memory_bytes"], 300_000_000);
    assert_eq!(runs[2]["requested_time_s"], 7200.0);

    sandbox.write("b/unknown.tsv", PLAIN_TABLE);
    let refused = sandbox.recommend("import b/unknown.tsv");
    refused.exits(2).says("--benchmark-extended");
}

#[test]
fn the_advice_joins_a_profile_and_then_settles() {
    let profile = "# ours\nretries: 9\nset-resources:\n  align:\n    mem_mb: 16000  # a guess\n    \
        tmpdir: /scratch\n  other:\n    mem_mb: 1\njobs: 4\n";
    let sandbox = workflow("bwa", |_| 2000).with("config.yaml", profile);
    let first = sandbox.recommend("snakemake bench --output config.yaml");
    assert!(first.exits(0).stdout.contains("% less"));
    let merged = sandbox.read("config.yaml");
    let changed = Vec::from_iter(merged.lines().filter(|line| !profile.contains(line)));
    assert_eq!(changed[1..], ["set-threads:", "  align: 1"], "{merged}");
    assert!(
        changed[0].contains(", 16001, ") && changed[0].ends_with("- 1]\"  # a guess"),
        "{merged}"
    );
    let again = sandbox.recommend("snakemake bench --output config.yaml");
    assert!(again.exits(0).stdout.contains("has these settings already"));
}

#[test]
fn each_form_of_profile_keeps_its_form() {
    for (before, after) in [
        (
            "set-resources:\n  - align:mem_mb=9\n  - b:mem_mb=1\n",
            "\"align:mem_mb=[",
        ),
        ("set-resources: {align: {mem: 9GB}}\n", "mem: \"str(["),
        ("# nothing yet\n", "# nothing yet\nretries: "),
        ("executor: googlebatch\n", "googlebatch_machine_type: "),
    ] {
        let sandbox = workflow("bwa", |_| 2000).with("config.yaml", before);
        sandbox
            .recommend("snakemake bench --output config.yaml")
            .exits(0);
        let merged = sandbox.read("config.yaml");
        assert!(
            merged.contains(after) && merged.contains("mem_mb: ") == before.starts_with('#'),
            "{merged}"
        );
    }
    let broken = workflow("bwa", |_| 2000).with("config.yaml", "a: [\n");
    let refused = broken.recommend("snakemake bench --output config.yaml");
    refused.exits(2).says("config.yaml:");
    assert_eq!(broken.read("config.yaml"), "a: [\n");
}

#[test]
fn peaks_that_follow_the_input_get_a_formula_and_time_is_written_on_request() {
    let sandbox = workflow("bwa", |input| 500 + 3 * input);
    let profile = sandbox.recommend("snakemake bench").exits(0).stdout;
    assert!(
        profile.contains("* input.size_mb) * attempt), 16000 if attempt > 1"),
        "{profile}"
    );
    assert!(!profile.contains("runtime"));
    let with_time = |flags| {
        sandbox
            .recommend(&format!(
                "snakemake bench --resources memory,cpu,time {flags}"
            ))
            .stdout
    };
    assert!(with_time("--executor slurm").contains("runtime: "));
    assert!(!with_time("--executor aws-batch").contains("runtime"));
}

#[test]
fn a_rule_that_reads_its_memory_is_left_alone() {
    let sandbox = workflow("java -Xmx{resources.mem_mb}m", |_| 2000);
    let refused = sandbox.recommend("snakemake bench --output new/config.yaml");
    refused.exits(1).says("its command reads its memory");
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_profile_that_would_replace_the_advice_is_named() {
    let sandbox = workflow("bwa", |_| 2000);
    let default = sandbox.recommend("snakemake bench --output profiles/default/config.yaml");
    assert!(!default.exits(0).stderr.contains("also reads"));
    let other = sandbox.recommend("snakemake bench --output other.yaml");
    other.exits(0).says("profiles/default/config.yaml");
}

#[test]
fn indirect_uses_of_the_request_are_seen() {
    let with_function = "def heap(wildcards, resources):\n    return resources.mem_mb - 2000\n\n\
        rule align:\n    params: heap=heap\n    shell: 'work {params.heap}'\n";
    let by_function = workflow("", |_| 2000).with("Snakefile", with_function);
    for sandbox in [by_function, workflow("work {resources[mem_mb]}", |_| 2000)] {
        sandbox
            .recommend("snakemake bench")
            .exits(1)
            .says("reads its memory");
    }
    let linear = |input| 500 + 3 * input;
    let profile = |command, flags| {
        workflow(command, linear)
            .recommend(&format!("snakemake bench {flags}"))
            .exits(0)
            .stdout
    };
    assert!(profile("java -Xmx10g", "").contains("mem_mb: \"[12080, 16001, "));
    assert!(profile("bwa", "--resources cpu").contains("mem_mb: \"[16001, "));
    assert!(profile("bwa -t {threads}", "").contains("set-threads"));
    assert!(!profile("bwa -t $(({threads} - 2))", "").contains("set-threads"));
}

#[test]
fn the_rules_own_request_outlives_the_benchmarks_that_showed_it() {
    for peak_for in [|_| 2000, |input| 500 + 3 * input] {
        let sandbox = workflow("bwa", peak_for);
        sandbox
            .recommend("snakemake bench --output config.yaml")
            .exits(0);
        sandbox.shell("sed -i s/16000/5000/ bench/*").exits(0);
        sandbox
            .recommend("snakemake bench --output config.yaml")
            .exits(0);
        assert!(sandbox.read("config.yaml").contains(", 1600"));
    }
}

#[test]
fn a_snakefile_is_never_taken_for_a_profile() {
    let sandbox = workflow("bwa", |_| 2000);
    let before = sandbox.read("Snakefile");
    sandbox
        .recommend("snakemake bench --output Snakefile")
        .exits(2)
        .says("not a profile");
    assert_eq!(sandbox.read("Snakefile"), before);
}

#[test]
fn with_plain_benchmarks_a_retry_gets_the_rules_own_request_or_a_warning() {
    let advise = |request: &str| {
        let snakefile =
            format!("rule sort:\n    benchmark: 'b/{{n}}.tsv'\n    resources: mem_mb={request}\n");
        let sandbox = Sandbox::new().with("Snakefile", snakefile).with(
            "b/1.tsv",
            "s\th:m:s\tmax_rss\tmean_load\n600\t0:10:00\t300\t98\n",
        );
        sandbox.recommend("snakemake b").exits(0)
    };
    let literal = advise("8000");
    assert!(
        literal.stdout.contains(", 8001, ") && !literal.stderr.contains("own request"),
        "{literal:?}"
    );
    advise("8000 * SCALE").says("do not show its own request");
}
