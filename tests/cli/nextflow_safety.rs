//! These tests cover what a Nextflow config must leave alone, so that it cannot stop a pipeline or
//! change its results.

use crate::support::{Ran, Sandbox};

const HEADER: &str = "name,status,exit,submit,realtime,%cpu,peak_rss,cpus,memory,time,attempt\n";

/// Returns six successful tasks of a process that requests 8 CPUs and 36 GB.
fn tasks(process: &str, time: &str, peak: &str) -> String {
    let row =
        |n| format!("{process} (s{n}),COMPLETED,0,2026-12-0{n},{time},99%,{peak},8,36 GB,8h,1\n");
    (1..7).map(row).collect()
}

fn sandbox(rows: &str) -> Sandbox {
    Sandbox::new().with("trace.txt", format!("{HEADER}{rows}"))
}

fn with_pipeline(sandbox: Sandbox, script: &str, config: &str) -> Sandbox {
    sandbox.shell("mkdir -p code/templates").exits(0);
    sandbox
        .with("code/main.nf", script)
        .with("code/nextflow.config", config)
}

/// Returns the settings in the block of a process.
#[track_caller]
fn block<'a>(config: &'a Ran, process: &str) -> &'a str {
    let start = format!("withName: '{process}' {{");
    let (_, rest) = config.stdout.split_once(&start).expect(&config.stdout);
    rest.split_once("\n    }").unwrap().0
}

#[test]
fn a_process_that_reads_its_memory_is_left_alone() {
    let script = r#"
        include { BBDUK as TRIM } from './module'
        process BBDUK { script: "bbduk -Xmx${task.memory.giga}g" }
        process BY_TEMPLATE { script: template 'run.sh' }
        process BY_CONFIG { script: "tool $task.ext.args" }
        process SPARE_CPU { script: "tool -t ${task.cpus - 2}" }
        process PLAIN {
            // task.memory is not used
            script: "tool -t $task.cpus --out x"
        }"#;
    let config = r#"process { withName: '.*:BY_C.*' { ext.args = { "-m ${task.memory}" } } }"#;
    let names = ["TRIM", "BY_TEMPLATE", "BY_CONFIG", "SPARE_CPU", "PLAIN"];
    let rows = names.map(|name| tasks(&format!("P:{name}"), "3m", "610 MB"));
    let sandbox = with_pipeline(sandbox(&rows.concat()), script, config)
        .with("code/templates/run.sh", "sort -S ${task.memory.mega}");
    let config = sandbox.recommend("nextflow trace.txt --pipeline code");
    let config = config.exits(0).says("P:TRIM is left as it is");
    for name in &names[..3] {
        assert_eq!(block(&config, &format!("P:{name}")), "");
    }
    assert!(!block(&config, "P:SPARE_CPU").contains("cpus"));
    assert!(block(&config, "P:PLAIN").contains("cpus = 1"));
    assert!(!config.stderr.contains("not checked") && !config.stdout.contains("[3072.MB"));
}

#[test]
fn without_the_pipelines_code_memory_stays_above_3_gb_and_the_retry_gets_the_own_request() {
    let sandbox = sandbox(&tasks("P:BBDUK", "3m", "610 MB"));
    let config = sandbox.recommend("nextflow trace.txt").says("not checked");
    assert!(block(&config, "P:BBDUK").contains("[3072.MB, 36864.MB, "));
    assert!(
        config
            .stdout
            .contains("in place of 10.8, which is 92% less")
    );
    let asked = sandbox.recommend("nextflow trace.txt --min-memory 2GiB");
    assert!(block(&asked, "P:BBDUK").contains("[2"));
    let wrong_folder = sandbox.recommend("nextflow trace.txt --pipeline .");
    wrong_folder.exits(2).says("give the pipeline's folder");
}

#[test]
fn the_pipelines_own_error_strategy_survives() {
    let ignored = "P:A (s9),FAILED,1,2026-12-08,2s,-,-,8,36 GB,8h,1\n";
    let rows = tasks("P:A", "3m", "40 MB") + &tasks("P:B", "3m", "40 MB");
    let by_trace = sandbox(&(rows.clone() + ignored)).recommend("nextflow trace.txt");
    let script = "process A {\n label 'error_ignore'\n}\nprocess B {\n}\n";
    let config = "process {\n errorStrategy = { task.exitStatus == 104 ? 'retry' : 'finish' }\n\
        withLabel:error_ignore { errorStrategy = 'ignore' }\n}";
    let by_code = with_pipeline(sandbox(&rows), script, config);
    for config in [
        by_trace,
        by_code.recommend("nextflow trace.txt --pipeline code"),
    ] {
        assert!(!block(&config, "P:A").contains("errorStrategy"));
        assert!(!block(&config, "P:A").contains("maxRetries"));
        assert!(block(&config, "P:B").contains("(175..177)"));
    }
}

#[test]
fn an_alias_never_gets_the_block_of_its_original() {
    let big = "ALIGN_BIG (s1),COMPLETED,0,2026-12-01,2h,1500%,60 GB,-,-,-,1\n\
        ALIGN_BIG (s2),FAILED,137,2026-12-02,1h,-,-,-,-,-,1\n";
    let small = tasks("ALIGN", "5m", "500 MB");
    let config = sandbox(&(small.clone() + big)).recommend("nextflow trace.txt");
    let config = config.says("a name with no colon, such as ALIGN");
    let (_, memory) = block(&config, "ALIGN_BIG").split_once("{ ").unwrap();
    let mib: u64 = memory.split('.').next().unwrap().parse().unwrap();
    assert!(mib > 60 * 1024 && block(&config, "ALIGN_BIG").contains("cpus = 15"));

    let script = "include { ALIGN; ALIGN as ALIGN_BIG } from './a'\nprocess ALIGN {\n}\n";
    let unseen = with_pipeline(sandbox(&small), script, "");
    let config = unseen.recommend("nextflow trace.txt --pipeline code");
    config
        .exits(1)
        .says("its alias ALIGN_BIG, which has not run");
}

#[test]
fn a_task_that_was_too_brief_for_the_samples_lowers_nothing() {
    let config = sandbox(&tasks("P:SORT", "700ms", "3.1 MB")).recommend("nextflow trace.txt");
    assert!(block(&config, "P:SORT").contains("[36864.MB, "));
    assert!(config.stdout.contains("confidence low"));
}

#[test]
fn time_is_written_after_a_timeout_or_on_request() {
    let rows = tasks("P:BWA", "3h", "6 GB");
    let plain = sandbox(&rows);
    assert!(!block(&plain.recommend("nextflow trace.txt"), "P:BWA").contains("time"));
    let asked = plain.recommend("nextflow trace.txt --resources memory,cpu,time");
    assert!(block(&asked, "P:BWA").contains("time = { 428.m * task.attempt }"));

    let timeout = "P:BWA (s9),FAILED,140,2026-12-08,7h 59m 30s,-,-,8,36 GB,8h,1\n";
    let config = sandbox(&(rows + timeout)).recommend("nextflow trace.txt");
    let config = config.says("ran out of time after 7h59m");
    assert!(block(&config, "P:BWA").contains("time = { 1439.m * task.attempt }"));
    assert!(block(&config, "P:BWA").contains("[36864.MB, "));
}

#[test]
fn a_column_may_come_both_formatted_and_raw() {
    let import = |raw: u64| {
        let trace = format!(
            "name,status,realtime,peak_rss,realtime,peak_rss\nA (1),COMPLETED,1m 2s,1.5 GB,62400,{raw}\n"
        );
        let sandbox = Sandbox::new().with("trace.txt", trace);
        (sandbox.recommend("import trace.txt"), sandbox.export(""))
    };
    let (_, runs) = import(1_600_000_000);
    assert_eq!(runs[0]["peak_memory_bytes"], 1_600_000_000);
    assert_eq!(runs[0]["duration_s"], 62.4);
    let (refused, _) = import(900_000_000);
    refused.exits(2).says("columns peak_rss disagree");
}

#[test]
fn instrument_prints_the_settings_that_record_each_engine() {
    for (file, words) in [
        ("main.nf", "overwrite = true"),
        ("Snakefile", "benchmark-extended: true"),
        ("main.wdl", "monitoring_script"),
    ] {
        let sandbox = Sandbox::new().with(file, "");
        let printed = sandbox.recommend(&format!("instrument {file}")).exits(0);
        assert!(printed.stdout.contains(words), "{}", printed.stdout);
        let refused = sandbox.recommend(&format!("instrument {file} --write"));
        refused.exits(2).says("is not edited");
    }
}

#[test]
fn indirect_uses_of_the_request_are_seen() {
    let script = r#"
        process BY_HELPER { script: "java -Xms1g ${Utils.heap(task)}" }
        process FIXED_HEAP { script: "java -Xmx20g -jar a.jar" }
        process BY_VARIABLE { script: def n = task.cpus
            "tool -t ${n - 4}" }"#;
    let config = "process { errorStrategy = { task.attempt <= 5 ? 'retry' : 'finish' } }";
    let rows = ["BY_HELPER", "FIXED_HEAP", "BY_VARIABLE"]
        .map(|it| tasks(&format!("P:{it}"), "3m", "1 GB"));
    let sandbox = with_pipeline(sandbox(&rows.concat()), script, config);
    let config = sandbox.recommend("nextflow trace.txt --pipeline code");
    assert_eq!(block(&config, "P:BY_HELPER"), "");
    assert!(block(&config, "P:FIXED_HEAP").contains("[22784.MB"));
    assert!(!block(&config, "P:BY_VARIABLE").contains("cpus"));
    assert!(!config.stdout.contains("errorStrategy ="));
}

#[test]
fn a_config_is_renewed_without_losing_the_pipelines_own_request_or_files() {
    let rows = tasks("P:A", "3m", "1 GB");
    let sandbox = with_pipeline(sandbox(&rows), "process A {\n}\n", "params.a = 1\n");
    let write = |file: &str| {
        sandbox.recommend(&format!(
            "nextflow trace.txt --pipeline code --output code/{file}"
        ))
    };
    write("snugfit.config").exits(0);
    let first = sandbox.read("code/snugfit.config");
    write("snugfit.config").exits(0);
    assert_eq!(sandbox.read("code/snugfit.config"), first);

    sandbox.write(
        "trace.txt",
        HEADER.to_owned() + &rows.replace("36 GB", "2 GB"),
    );
    write("snugfit.config").exits(0);
    assert!(
        sandbox
            .read("code/snugfit.config")
            .contains(".MB, 36864.MB, ")
    );
    for own in ["main.nf", "nextflow.config"] {
        write(own).exits(2).says("give a new file");
    }
}
