//! These tests cover the measuring of GPUs, through a stand-in for `nvidia-smi`, and the advice on them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    CommandExt, Sandbox, in_repository,
    jobs::{assert_finding, definition, environment, gcp_job, gpu_runs},
};

/// Measures a script while `tool` stands in for `nvidia-smi`.
fn measure(tool: &str, script: &str) -> Value {
    let sandbox = Sandbox::new()
        .with("gpus", "")
        .with_command("nvidia-smi", tool);
    let mut agent = sandbox.agent("run --json profile.json -- sh -c");
    agent
        .env("SNUGFIT_NVIDIA_SMI", sandbox.path("bin/nvidia-smi"))
        .env("GPU_PROCESSES", sandbox.path("gpus"));
    let ran = agent.arg(script).ran().exits(0);
    assert_eq!(ran.stderr, "");
    sandbox.json("profile.json")
}

fn stand_in() -> String {
    format!(
        "exec {} \"$@\"",
        in_repository("tests/tools/fake-nvidia-smi").display()
    )
}

#[test]
fn a_tasks_gpu_memory_is_that_of_its_own_processes() {
    let script =
        r#"sleep 3 & printf '0 %s 4096 MiB\n0 %s 2048 MiB\n1 1 30000 MiB\n' $$ $! >gpus; wait"#;
    let run = measure(&stand_in(), script);
    let fields = [
        "peak_gpu_memory_bytes",
        "gpu_memory_total_bytes",
        "gpus_used",
        "gpu_includes_others",
    ];
    assert_eq!(
        json!(fields.map(|key| &run[key])),
        json!([6144_u64 << 20, 40_960_u64 << 20, 1, null])
    );
    assert!(
        run["gpu_busy_percent"]
            .as_array()
            .unwrap()
            .contains(&json!(80))
    );
}

#[test]
fn the_whole_gpu_counts_if_the_driver_withholds_a_processs_memory() {
    let run = measure(
        &stand_in(),
        r#"printf '0 %s N/A\n0 1 900 MiB\n' $$ >gpus; sleep 3"#,
    );
    assert_eq!(
        json!([run["peak_gpu_memory_bytes"], run["gpu_includes_others"]]),
        json!([901 << 20, true])
    );
}

#[test]
fn a_tool_that_hangs_fails_or_babbles_leaves_the_task_and_its_profile_alone() {
    for tool in [
        "exec sleep 1000",
        "echo 'NVIDIA-SMI has failed'; exit 9",
        "exec cat /dev/urandom",
        "exec cat /dev/zero",
    ] {
        let run = measure(tool, "sleep 0.6");
        assert!(
            run["outcome"] == "succeeded" && run["peak_gpu_memory_bytes"].is_null(),
            "{run}"
        );
        assert!(run["cpu_cores_mean"].as_f64().unwrap() < 0.2, "{run}");
    }
}

fn on_a100(policy: &str) -> Sandbox {
    let job = gcp_job(
        "cpuMilli: 8000, memoryMib: 60000",
        "",
        &format!("machineType: a2-highgpu-1g, {policy}"),
    );
    Sandbox::new()
        .with("job.yaml", job)
        .with_runs(gpu_runs(6144, 1))
}

fn hardware(result: &Value) -> Value {
    let plan = &result["recommended"];
    json!([plan["gpus"], plan["gpu_model"], plan["cpu_milli"]])
}

#[test]
fn a_cheaper_gpu_is_offered_and_is_written_only_on_request() {
    for policy in ["", "accelerators: [{type: nvidia-tesla-a100, count: 1}]"] {
        let sandbox = on_a100(policy);
        let offered = sandbox.advise("job.yaml --workload w");
        assert_eq!(hardware(&offered), json!([1, "nvidia-tesla-a100", 8000]));
        assert_finding(
            &offered,
            "cheaper-gpu",
            "run time there cannot be predicted",
        );
        let moved = sandbox.advise("job.yaml --workload w --resources memory,cpu,gpu");
        assert!(
            moved["recommended"]["gpu_memory_mib"].as_u64() < Some(30_000),
            "{moved}"
        );
        let now = sandbox
            .recommend("check job.yaml --format json")
            .exits(0)
            .result();
        assert_eq!(now["current"], moved["recommended"]);
    }
}

#[test]
fn a_stated_gpu_memory_may_call_for_a_larger_model_or_for_one_that_does_not_exist() {
    let larger = on_a100("").advise("job.yaml --gpu-memory 60GiB");
    assert!(
        larger["recommended"]["gpu_memory_mib"].as_u64() > Some(60 << 10),
        "{larger}"
    );
    assert_eq!(
        on_a100("").advise("job.yaml --gpu-memory 900GiB")["status"],
        "no_advice"
    );
}

#[test]
fn rays_nodes_keep_their_resources_in_step_with_the_model() {
    let cluster = |provider: &str, resources: &str, config: &str| {
        let text = format!(
            "provider: {{type: {provider}}}\nhead_node_type: h\navailable_node_types:\n  h: {{resources: {{{resources}}}, node_config: {{{config}}}}}\n"
        );
        let sandbox = Sandbox::new().with("c.yaml", text);
        (
            sandbox.advise("c.yaml --gpu-memory 10GiB --memory 12GiB --cpus 4"),
            sandbox.read("c.yaml"),
        )
    };
    let (_, text) = cluster("gcp", "CPU: 12, GPU: 1", "machineType: a2-highgpu-1g");
    assert!(
        text.contains("CPU: 4, GPU: 1") && text.contains("nvidia-tesla-t4"),
        "{text}"
    );
    let (_, text) = cluster("aws", "GPU: 1", "InstanceType: g6e.xlarge");
    assert!(text.contains("g4dn.xlarge"), "{text}");
    let (result, text) = cluster(
        "aws",
        "'accelerator_type:L40S': 1",
        "InstanceType: g6e.xlarge",
    );
    assert!(
        text.contains("g6e")
            && result
                .to_string()
                .contains("until accelerator_type:L40S is changed")
    );
}

#[test]
fn an_aws_environment_gets_the_cheaper_type_and_never_one_that_is_too_small() {
    let mut job = definition(4.0, 12_000);
    job["containerProperties"]["resourceRequirements"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "GPU", "value": "1"}));
    let advise = |types: &str, flags: &str| {
        let sandbox = Sandbox::new()
            .with("job.json", &job)
            .with("env.json", environment("BEST_FIT", types));
        sandbox.advise(&format!("job.json env.json {flags}"))
    };
    let cheaper = advise("p4d", "--gpu-memory 10GiB");
    assert!(
        cheaper["recommended"]["machine"] == "g4dn.xlarge"
            && cheaper.to_string().contains("every other GPU job"),
        "{cheaper}"
    );
    assert_finding(
        &advise("g4dn", "--gpu-memory 30GiB"),
        "gpu-refused",
        "does not have",
    );
    assert_eq!(
        advise("g4dn", "--gpu-memory 30GiB --pin")["recommended"]["gpu_model"],
        "nvidia-l40s"
    );
}

#[test]
fn slurms_accounting_shows_a_gpu_that_was_never_used() {
    for (usage, peak_mib) in [
        ("gres/gpumem=0,gres/gpuutil=0", None),
        ("gres/gpumem=72532M,gres/gpuutil=200", Some(72_532)),
    ] {
        let records = format!(
            "JobID|User|State|Elapsed|AllocTRES|MaxRSS|TRESUsageInTot|JobName\n\
             7|alice|COMPLETED|01:00:00|cpu=4,gres/gpu=2,mem=8G,node=1|||w\n7.batch||COMPLETED|01:00:00||1G|{usage}|batch\n"
        );
        let sandbox = Sandbox::new().with("sacct.txt", records).with(
            "job.sh",
            "#!/bin/sh\n#SBATCH -J w --mem=8G --gres=gpu:2\nwork\n",
        );
        sandbox.recommend("import sacct.txt").exits(0);
        let result = sandbox.advise("job.sh");
        assert_eq!(
            json!([
                result["current"]["gpus"],
                result["evidence"]["peak_gpu_memory_mib"]
            ]),
            json!([2, peak_mib])
        );
        assert_eq!(
            result.to_string().contains("no run was seen to use any"),
            peak_mib.is_none()
        );
    }
}

#[test]
fn a_move_keeps_the_cpus_of_a_busy_gpu_and_never_crowds_tasks_onto_one() {
    let moved = |group: &str| {
        let job = gcp_job(
            "cpuMilli: 2000, memoryMib: 12000",
            group,
            "machineType: a2-highgpu-1g",
        );
        let sandbox = Sandbox::new()
            .with("job.yaml", job)
            .with_runs(gpu_runs(6144, 1));
        sandbox.advise("job.yaml --workload w --resources memory,cpu,gpu")["recommended"].clone()
    };
    let shared = moved("taskCount: 8, taskCountPerNode: 6");
    assert!(
        shared["gpu_model"] == "nvidia-tesla-a100" || shared["tasks_per_machine"] == 1,
        "{shared}"
    );
    let alone = moved("taskCount: 1");
    let vcpus: u32 = alone["machine"]
        .as_str()
        .unwrap()
        .rsplit('-')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(vcpus >= 12, "{alone}");
}

#[test]
fn an_old_reading_moves_no_job_whose_newer_runs_have_none() {
    let mut newer = gpu_runs(0, 0).remove(0);
    newer.gpu = Default::default();
    newer.started_at += Duration::from_hours(9);
    let result = on_a100("")
        .with_runs(vec![newer])
        .advise("job.yaml --workload w --resources gpu");
    assert_eq!(result["recommended"]["gpu_model"], "nvidia-tesla-a100");
}

#[test]
fn no_peak_is_recorded_if_the_tool_falls_silent_or_another_process_may_be_the_tasks() {
    let falls_silent = format!(
        "timeout 1 {}; exec sleep 1000",
        &stand_in()["exec ".len()..]
    );
    assert!(
        measure(&falls_silent, r#"echo "0 $$ 2000 MiB" >gpus; sleep 8"#)["peak_gpu_memory_bytes"]
            .is_null()
    );
    assert_ne!(
        measure(&stand_in(), "echo '0 1 2000 MiB' >gpus; sleep 2")["gpus_used"],
        0
    );
}
