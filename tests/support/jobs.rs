//! These helpers build small job files and histories, and read the advice on them.

use std::{collections::BTreeMap, ffi::OsStr, fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use snugfit_proto::{Bytes, MilliCpu, Name, Outcome, Profile, Workload};

use super::{Sandbox, in_repository, load::full_profile, run_of};

/// Returns a GCP Batch job in YAML. The arguments are the contents of its `computeResource`, its
/// task group and its instance policy.
pub(crate) fn gcp_job(resource: &str, group: &str, policy: &str) -> String {
    format!(
        "taskGroups:\n- {{taskSpec: {{computeResource: {{{resource}}}}}, {group}}}\n\
         allocationPolicy: {{instances: [{{policy: {{{policy}}}}}]}}\n"
    )
}

/// Returns an AWS Batch job definition named `w`.
pub(crate) fn definition(vcpus: f64, mib: u64) -> Value {
    let requirements = json!([
        {"type": "VCPU", "value": vcpus.to_string()},
        {"type": "MEMORY", "value": mib.to_string()},
    ]);
    json!({
        "jobDefinitionName": "w",
        "type": "container",
        "containerProperties": {"resourceRequirements": requirements},
    })
}

/// Returns an AWS Batch compute environment named `e`. Spaces separate its instance `types`.
pub(crate) fn environment(strategy: &str, types: &str) -> Value {
    let kind = if strategy.starts_with("SPOT") {
        "SPOT"
    } else {
        "EC2"
    };
    let types: Vec<_> = types.split_whitespace().collect();
    let resources = json!({
        "type": kind,
        "allocationStrategy": strategy,
        "maxvCpus": 256,
        "instanceTypes": types,
    });
    json!({"computeEnvironmentName": "e", "type": "MANAGED", "computeResources": resources})
}

/// Returns four identical runs of the workload `w`.
pub(crate) fn runs(peak_mib: u64, cpus: u32) -> Vec<Profile> {
    (0..4).map(|_| run_of("w", peak_mib, cpus)).collect()
}

/// Returns the memory in MiB that the sizing model recommends for one task, given
/// `runs(peak_mib, _)` and no platform rule that changes the answer.
///
/// A test of a platform derives its expected values from this, so that it holds no number that
/// depends on the model's safety margin. `tests/cli/policies.rs` checks the numbers themselves.
#[track_caller]
pub(crate) fn sized_mib(peak_mib: u64) -> u64 {
    let sandbox = Sandbox::new()
        .with("job.json", definition(1.0, 16_000 + peak_mib * 4))
        .with_runs(runs(peak_mib, 1));
    let advice = sandbox.recommend("job.json --format json");
    memory_mib(&advice.exits(0).result())
}

/// Returns the peak in MiB for which the sizing model recommends about `recommended_mib`. A test
/// uses it to place the recommendation near a threshold, whatever the safety margin is.
#[track_caller]
pub(crate) fn peak_sized_at(recommended_mib: u64) -> u64 {
    let guess = recommended_mib * 4 / 5;
    guess * recommended_mib / sized_mib(guess)
}

/// Returns a run whose peak is `base_mib` plus noise. A run that reaches its request is killed for
/// lack of memory.
fn fleet_run(name: &str, job: u64, task: u64, base_mib: u64, requested_mib: u64) -> Profile {
    let noise = (task + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57;
    let requested = Bytes::mib(requested_mib);
    let peak = Bytes::mib(base_mib + base_mib * noise / 230).min(requested);
    let mut run = full_profile(name, job, task);
    run.started_at += Duration::from_hours(task * 6);
    run.memory.peak = Some(peak);
    if name == "render" {
        run.input = Some(Bytes::mib(100 + noise * 9));
    }
    if peak == requested {
        run.outcome = Outcome::OutOfMemory;
    }
    run.allowance.requested_memory = Some(requested);
    run.allowance.requested_cpus = Some(MilliCpu::cpus(2));
    let timeline = run.timeline.as_mut().unwrap();
    timeline.memory = (0..240)
        .map(|step| peak.scaled(f64::from(step % 200 + 41).min(220.0) / 220.0))
        .collect();
    timeline.cpu = (0..240)
        .map(|step| MilliCpu(if step / 30 % 3 == 0 { 600 } else { 1900 }))
        .collect();
    run
}

impl Sandbox {
    pub(crate) fn with(self, name: &str, contents: impl ToString) -> Self {
        self.write(name, contents.to_string());
        self
    }

    /// Puts a shell script on the PATH of `recommend`, in place of a scheduler's command.
    pub(crate) fn with_command(self, name: &str, script: &str) -> Self {
        self.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.shell(&format!("chmod +x bin/{name}")).exits(0);
        self
    }

    pub(crate) fn with_runs(self, runs: Vec<Profile>) -> Self {
        self.spool(runs);
        self
    }

    /// Imports made-up runs of four workloads, and adds the example `etl.yaml` as the job file of
    /// one of them.
    pub(crate) fn with_fleet(self) -> Self {
        let workloads = [
            ("etl", 120, 9000, 120_000),
            ("render", 200, 2000, 32_768),
            ("assemble", 40, 11_000, 16_384),
            ("index", 60, 700, 2048),
        ];
        let mut lines = String::new();
        for ((name, tasks, base_mib, requested_mib), job) in workloads.into_iter().zip(0..) {
            for task in 0..tasks {
                lines += &fleet_run(name, job, task, base_mib, requested_mib).to_json_line();
            }
        }
        let job = fs::read_to_string(in_repository("examples/gcp-batch/etl.yaml")).unwrap();
        let sandbox = self.with("runs.jsonl", lines);
        sandbox.recommend("import runs.jsonl").exits(0);
        sandbox.with("etl.yaml", job + "name: etl\n")
    }

    /// Copies the files of one folder of `examples/` into the sandbox.
    pub(crate) fn with_examples(self, folder: &str) -> Self {
        for entry in fs::read_dir(in_repository("examples").join(folder))
            .unwrap()
            .map(Result::unwrap)
        {
            self.write(
                entry.file_name().to_str().unwrap(),
                fs::read(entry.path()).unwrap(),
            );
        }
        self
    }

    /// Returns the contents of the JSON, YAML, shell and WDL files at the top of the sandbox.
    fn job_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path("")).unwrap() {
            let path = entry.unwrap().path();
            if let Some("json" | "yaml" | "sh" | "wdl" | "tf" | "tfvars") =
                path.extension().and_then(OsStr::to_str)
            {
                let contents = fs::read(&path).unwrap();
                files.insert(path, contents);
            }
        }
        files
    }

    /// Applies the advice, checks that a second call changes nothing, and returns the result of the
    /// first call.
    #[track_caller]
    pub(crate) fn advise(&self, words: &str) -> Value {
        let run = || self.recommend(&format!("advise {words} --write --format json"));

        let before = self.job_files();
        let first = run();
        let result = first.result();
        let is_written = result["written"] == true;
        first.exits(i32::from(!is_written && result["status"] != "keep"));
        assert_eq!(self.job_files() != before, is_written, "{result}");
        let settled = if is_written {
            &json!("keep")
        } else {
            &result["status"]
        };
        assert_eq!(&run().result()["status"], settled, "{result}");
        result
    }

    /// Runs `recommend check`, and returns its first result with the findings of all units. It also
    /// asserts that every finding has a line number and a fix.
    #[track_caller]
    pub(crate) fn check(&self, words: &str) -> Value {
        let ran = self.recommend(&format!("check {words} --format json"));
        let output = ran.json();
        let mut result = ran.result();
        let findings = output["results"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|unit| unit["findings"].as_array().unwrap());
        let findings: Vec<_> = findings.collect();
        ran.exits(i32::from(
            findings
                .iter()
                .any(|finding| finding["severity"] == "error"),
        ));
        assert!(
            findings
                .iter()
                .all(|finding| finding["line"].is_u64() && finding["fix"].is_string()),
            "{output}"
        );
        result["findings"] = json!(findings);
        result
    }
}

/// Returns the recommended memory in MiB, milli-CPUs, machine type and tasks per machine.
pub(crate) fn plan(result: &Value) -> Value {
    json!(
        ["memory_mib", "cpu_milli", "machine", "tasks_per_machine"]
            .map(|field| &result["recommended"][field])
    )
}

/// Returns the messages and fixes of all findings that have `code`. It panics if there is none.
#[track_caller]
pub(crate) fn finding(result: &Value, code: &str) -> String {
    let found = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["code"] == code);
    let words: Vec<_> = found
        .flat_map(|finding| [&finding["message"], &finding["fix"]])
        .filter_map(Value::as_str)
        .collect();
    assert!(!words.is_empty(), "no {code} in {result}");
    words.join("\n")
}

#[track_caller]
pub(crate) fn assert_finding(result: &Value, code: &str, words: &str) {
    let output = finding(result, code);
    assert!(output.contains(words), "no {words:?} in {code}: {output}");
}

/// Returns the errors and warnings, each as `severity:code`, separated by spaces.
pub(crate) fn faults(result: &Value) -> String {
    let findings = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] != "note");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    findings
        .map(|finding| format!("{}:{}", text(&finding["severity"]), text(&finding["code"])))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns five identical runs of the user alice's workload `w`, as an agent on a cluster measures
/// them.
pub(crate) fn cluster_runs(
    platform: &str,
    resident_mib: u64,
    address_space_mib: u64,
) -> Vec<Profile> {
    let run = |job: u32| {
        let mut run = run_of("w", resident_mib, 6);
        run.workload = Workload::named(Some("alice"), "w");
        run.platform = Name::fit(platform);
        run.job_id = Some(Name::fit(&job.to_string()));
        run.started_at += Duration::from_hours(job.into());
        run.memory.rss_sum = run.memory.peak;
        run.memory.address_space = Some(Bytes::mib(address_space_mib));
        run.memory.address_space_sum = run.memory.address_space;
        run.allowance.requested_memory = Some(Bytes::mib(48 * 1024));
        run.allowance.requested_cpus = Some(MilliCpu::cpus(6));
        run
    };
    (1..=5).map(run).collect()
}

pub(crate) fn cluster_sample(name: &str) -> String {
    fs::read_to_string(in_repository("tests/fixtures/cluster").join(name)).unwrap()
}

/// Returns the recommended memory in MiB.
#[track_caller]
pub(crate) fn memory_mib(result: &Value) -> u64 {
    result["recommended"]["memory_mib"]
        .as_u64()
        .unwrap_or_else(|| panic!("{result}"))
}

/// Returns a trace CSV of one workload. Its tasks overlap in time, and their peaks follow their
/// input sizes with some noise.
pub(crate) fn trace(tasks: u64) -> String {
    let row = |task: u64| {
        let noise = |salt: u64| ((task + 1) * salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
        let input = 100 + noise(3);
        let start = 1_790_000_000 + task * 60;
        let peak = (500 + 3 * input + noise(7)) << 20;
        format!(
            "w,t{task},{start},{},{},{peak},{}\n",
            30 + noise(11) / 4,
            input << 20,
            16_u64 << 30
        )
    };
    let header = "workload,task_id,started_at,duration_s,input_bytes,peak_memory_bytes,\
        requested_memory_bytes\n";
    std::iter::once(header.into())
        .chain((0..tasks).map(row))
        .collect()
}

/// Returns runs of `w` that each held this much scratch space, and moved this many MiB a second.
pub(crate) fn disk_runs(peak_gib: u64, mib_per_s: u64) -> Vec<Profile> {
    let mut runs = runs(1000, 1);
    for run in &mut runs {
        run.disk.peak = Some(Bytes::mib(peak_gib << 10));
        run.disk.per_second = Some(Bytes::mib(mib_per_s));
    }
    runs
}

/// Returns a run of `w` that failed when it had filled a disk of this size with half as much.
pub(crate) fn full_disk_run(size_gib: u64) -> Vec<Profile> {
    let mut run = disk_runs(size_gib / 2, 1).remove(0);
    (run.outcome, run.exit_code) = (Outcome::Failed, Some(1));
    run.disk.filled = Some(Bytes::mib(size_gib << 10));
    vec![run]
}

/// Returns runs of `w` that each held this much memory on this many busy A100s.
pub(crate) fn gpu_runs(peak_mib: u64, used: u32) -> Vec<Profile> {
    let mut runs = runs(8000, 1);
    for run in &mut runs {
        run.gpu.peak_memory = Some(Bytes::mib(peak_mib));
        run.gpu.memory_total = Some(Bytes::mib(40_960));
        (run.gpu.used, run.gpu.busy_percent) = (Some(used), vec![80]);
    }
    runs
}
