//! These tests measure a pipeline under a real workflow engine, correct it, and run it again under
//! limits that are enforced. The engines have no network but loopback.

use serde_json::{Value, json};

use crate::support::{
    Sandbox, cell::Cell, docker::Image, eventually, in_repository, json_lines, mib,
};

/// The rule `hold` needs 50 MiB, and twice the size of its input.
const SNAKEFILE: &str = r#"
rule all:
    input: expand("held/{n}.txt", n=str(config["sizes"]).split("-"))

rule make:
    output: "made/{n}.bin"
    benchmark: "bench/make/{n}.tsv"
    resources: mem_mb=8000
    shell: "./hold 30 1; truncate -s {wildcards.n}M {output}"

rule hold:
    input: "made/{n}.bin"
    output: "held/{n}.txt"
    benchmark: "bench/hold/{n}.jsonl"
    threads: 4
    resources: mem_mb=1500
    shell: "size=$(stat -c %s {input}); ./hold $((50 + 2 * size / 1048576)) 3; echo $size >{output}"
"#;

/// This script runs a job on Slurm under one name for all rules, as Slurm's own plugin does.
const SUBMIT: &str = r#"id=$(sbatch --parsable -J 15d3d0f1 "$@")
while squeue -h -j "$id" | grep -q .; do sleep 0.3; done
scontrol show job "$id" | grep -q JobState=COMPLETED
"#;

const PROFILE: &str = "executor: cluster-sync
cluster-sync-submit-cmd: sh submit --mem={resources.mem_mib} -c {threads}
jobs: 5
cores: 64
latency-wait: 2
benchmark-extended: true
";

fn engine(name: &str) -> String {
    let path = in_repository("target/engines/bin").join(name);
    assert!(path.exists(), "`.ci/run` installs {}", path.display());
    path.display().to_string()
}

#[test]
#[ignore = "system test"]
fn a_snakemake_pipeline_is_corrected_and_takes_a_larger_input() {
    let mut cell = Cell::slurm();
    cell.sandbox.write("Snakefile", SNAKEFILE);
    cell.sandbox.write("submit", SUBMIT);
    cell.output("root", "mkdir -p profiles/default");
    cell.sandbox.write("profiles/default/config.yaml", PROFILE);
    let snakemake = |sizes| format!("{} --config sizes={sizes} --forceall", engine("snakemake"));
    let pipeline = snakemake("20-80-140-200-260") + " && cat held/* && rm -r held made";
    cell.watch();
    let outputs = cell.output("root", &pipeline);

    cell.runs("root", "hold", 5);
    let imported = cell.output("root", "recommend import bench");
    assert!(
        imported.starts_with("Profiles imported: 0. Known already: 10."),
        "{imported}"
    );
    assert!(
        cell.runs("root", "make", 5)
            .iter()
            .all(|run| run["source"] == "watch")
    );
    let correct = "recommend snakemake --output profiles/default/config.yaml";
    let report = cell.output("root", correct);
    assert!(
        report.contains("input.size_mb") && report.contains("% less"),
        "{report}"
    );

    assert_eq!(cell.output("root", &pipeline), outputs);
    for (rule, own_request) in [("make", 8000.0), ("hold", 1430.0)] {
        for run in &cell.runs("root", rule, 10)[..5] {
            assert_eq!(run["outcome"], "succeeded", "{run}");
            assert!(mib(&run["requested_memory_bytes"]) < own_request, "{run}");
            assert_eq!(run["requested_cpus"], 1.0, "{run}");
        }
    }

    // This input needs more than the rule's own request, which Slurm shows by killing it there.
    cell.output("root", &snakemake("800"));
    let at_own_request = snakemake("800") + " --retries 0 --set-resources hold:mem_mb=1500";
    assert!(!cell.run("root", &at_own_request).status.success());
}

const WDL: &str = r#"version 1.1
workflow two {
  input { Array[Int] sizes }
  scatter (n in sizes) {
    call make { input: mib = n }
    call hold as hold_it { input: data = make.out }
  }
  output { Array[Int] bytes = hold_it.bytes }
}
task make {
  input { Int mib }
  command <<< /hold 30 0.6; truncate -s ~{mib}M out.bin >>>
  runtime {
    docker: "IMAGE"
    memory: "6 GB"
  }
  output { File out = "out.bin" }
}
task hold {
  input {
    File data
    Int memory_mib = 3000
  }
  command <<< set -e; size=$(stat -c %s ~{data}); /hold $((50 + 2 * size / 1048576)) 0.6; echo $size >>>
  runtime {
    docker: "IMAGE"
    memory: "~{memory_mib} MiB"
  }
  output { Int bytes = read_int(stdout()) }
}
"#;

/// miniwdl's back end for Podman sets each container's limit, and Docker takes the same commands.
const CONTAINER_ENGINE: &str = r#"case $1 in
    pull) ;;
    run) shift; exec docker run --network none "$@" ;;
    *) exec docker "$@" ;;
esac"#;

#[test]
#[ignore = "system test"]
fn a_wdl_pipeline_is_corrected_and_takes_a_larger_input() {
    let image = Image::build();
    let name = &image.name;
    let sandbox = Sandbox::in_folder("/var/tmp")
        .with("two.wdl", WDL.replace("IMAGE", name))
        .with("engine", CONTAINER_ENGINE);
    let hold = in_repository("tests/tools/hold.c");
    let replace_image = format!(
        "mkdir -p root/bin && cc -O2 -o root/hold {} && cp /bin/sh /bin/bash /bin/stat /bin/truncate root/bin && \
         ldd root/hold root/bin/* | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L --parents -t root && \
         docker rmi {name} && tar -C root -c . | docker import - {name}",
        hold.display()
    );
    sandbox.shell(&replace_image).exits(0);
    let miniwdl = |sizes: &[u32]| {
        sandbox.write("inputs.json", json!({"two.sizes": sizes}).to_string());
        sandbox.shell(&format!(
            r#"export MINIWDL__SCHEDULER__CONTAINER_BACKEND=podman MINIWDL__PODMAN__EXE="[\"sh\", \"$PWD/engine\"]"
            # That back end crashes if the running tasks ask for more memory than Docker reports.
            export MINIWDL__SCHEDULER__TASK_CONCURRENCY=1
            MINIWDL__TASK_RUNTIME__MEMORY_LIMIT_MULTIPLIER=1 unshare --net {} run two.wdl -i inputs.json"#,
            engine("miniwdl")
        ))
    };
    let runs_of = |workload: &str, count: usize| {
        let mut runs = Vec::new();
        eventually(&format!("{workload} has {count} runs"), || {
            runs = sandbox.runs_of(workload, "");
            runs.iter()
                .filter(|run| run["outcome"] != "running")
                .count()
                == count
        });
        runs
    };
    let _agent = sandbox.watch("");
    let sizes = [20, 60, 100, 140];
    let outputs = miniwdl(&sizes).exits(0).json()["outputs"].clone();
    let inputs = runs_of("two.hold_it", 4);
    let mut inputs = Vec::from_iter(inputs.iter().map(|run| mib(&run["input_bytes"]) as u32));
    inputs.sort();
    assert_eq!(inputs, sizes);
    runs_of("two.make", 4);

    sandbox.recommend("two.wdl --write").exits(0);
    assert_eq!(miniwdl(&sizes).exits(0).json()["outputs"], outputs);
    for (workload, own_request) in [("two.make", 5700.0), ("two.hold_it", 3000.0)] {
        for run in &runs_of(workload, 8)[..4] {
            assert!(
                mib(&run["limit_memory_bytes"]) < own_request * 0.75,
                "{run}"
            );
        }
    }

    // The corrected limit is enforced, and the formula gives a larger input what it needs.
    let corrected = sandbox.read("two.wdl");
    sandbox
        .recommend("two.wdl --unit hold --input-bytes 1200MiB --write")
        .exits(0);
    miniwdl(&[1200]).exits(0);
    sandbox.write("two.wdl", corrected);
    assert!(!miniwdl(&[1200]).status.success());
}

/// This script gives a config the few parts of Nextflow's language that it uses, and prints each
/// process's settings for some attempts and exit statuses.
const EVALUATE: &str = r#"
Integer.metaClass.getMB = { -> delegate }
Integer.metaClass.getM = { -> delegate }
class Scope {
    Map settings = [:]
    void propertyMissing(String name, value) { settings[name] = value }
}
def text = new File('snugfit.config').text.replaceAll(/withName: ('.*') \{/, 'withName($1) {')
def binding = new Binding(process: { it() })
binding.withName = { String selector, Closure body ->
    def scope = new Scope()
    body.rehydrate(scope, scope, scope).call()
    def at = { name, attempt, status ->
        def value = scope.settings[name]
        def context = [task: [attempt: attempt, exitStatus: status]]
        value instanceof Closure ? value.rehydrate(context, context, context).call() : value
    }
    println new groovy.json.JsonBuilder([
        selects: ['P:BWA', 'P:a.b', 'P:axb'].findAll { it ==~ selector },
        memory: (1..9).collect { at('memory', it, 137) },
        time: (1..2).collect { at('time', it, 140) },
        first: [1, 137].collect { at('errorStrategy', 1, it) },
        second: [1, 137, 176, 50001, Integer.MAX_VALUE].collect { at('errorStrategy', 2, it) },
        retries: at('maxRetries', 1, 0),
    ])
}
new GroovyShell(binding).evaluate(text)
"#;

#[test]
#[ignore = "system test"]
fn groovy_evaluates_the_closures_of_a_nextflow_config() {
    let trace = "name,status,exit,submit,realtime,peak_rss,memory,time
P:BWA (1),COMPLETED,0,2026-12-01,50m,6 GB,32 GB,1h
P:BWA (2),FAILED,140,2026-12-02,59m 30s,-,32 GB,1h
P:a.b (1),COMPLETED,0,2026-12-01,50m,2 GB,36 GB,8h
";
    let sandbox = Sandbox::new()
        .with("trace.txt", trace)
        .with("evaluate.groovy", EVALUATE);
    sandbox
        .recommend("nextflow trace.txt --output snugfit.config")
        .exits(0);
    let processes = json_lines(
        &sandbox
            .shell("unshare --net groovy evaluate.groovy")
            .exits(0)
            .stdout,
    );
    let [timed_out, oversized] = &processes[..] else {
        panic!("{processes:?}");
    };
    assert_eq!(timed_out["selects"], json!(["P:BWA"]));
    assert_eq!(
        timed_out["time"][1],
        2 * timed_out["time"][0].as_u64().unwrap()
    );
    assert!(timed_out["time"][0].as_u64().unwrap() >= 179);
    assert_eq!(oversized["selects"], json!(["P:a.b"]));
    assert_eq!(oversized["time"], json!([null, null]));
    let memory = Vec::from_iter(
        oversized["memory"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_u64),
    );
    assert!(
        memory.len() == 9 && memory.is_sorted() && memory[0] < 9000,
        "{memory:?}"
    );
    assert_eq!(memory[1], 36 * 1024);
    assert_eq!(
        memory[oversized["retries"].as_u64().unwrap() as usize],
        memory[8]
    );
    assert_eq!(oversized["first"], json!(["retry", "retry"]));
    assert_eq!(
        oversized["second"],
        json!(["finish", "retry", "retry", "retry", "retry"])
    );
}
