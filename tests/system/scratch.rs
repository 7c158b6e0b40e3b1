//! These tests measure scratch space on real file systems, inside containers and outside them.

use serde_json::Value;

use crate::support::{
    Sandbox,
    docker::Image,
    in_repository,
    jobs::{assert_finding, gcp_job},
    mib,
};

/// Each shape is a script for the working folder, and the MiB that it holds at its peak. `w NAME MIB`
/// writes a file.
const SHAPES: [(&str, &str, f64); 8] = [
    ("kept", "w a 300", 300.0),
    ("removed", "w a 300; sleep 1.2; /rm a", 300.0),
    (
        "deleted_while_open",
        "exec 3>a; /rm a; /dd if=/dev/zero bs=1M count=300 status=none >&3; sleep 1.2",
        300.0,
    ),
    (
        "rewritten",
        "for i in 1 2 3; do w a 200; sleep 1.2; /rm a; done",
        200.0,
    ),
    (
        "sparse",
        "/dd if=/dev/zero of=a bs=1M seek=900 count=20 status=none; sleep 1.2",
        20.0,
    ),
    (
        "preallocated",
        "sleep 0.5; /fallocate -l 400M a; sleep 1.2",
        400.0,
    ),
    (
        "many_files",
        "i=0; while [ $i -lt 20000 ]; do echo >f$i; i=$((i+1)); done",
        78.0,
    ),
    (
        "in_memory",
        "w /dev/shm/$$ 200; sleep 1.2; /rm /dev/shm/$$",
        0.0,
    ),
];

fn in_container(shape: &str) -> String {
    format!(
        "w() {{ /dd if=/dev/zero of=$1 bs=1M count=$2 status=none; }}; {}",
        shape.replace("sleep", "/sleep")
    )
}

fn on_host(shape: &str) -> String {
    let tools = ["dd", "rm", "sleep", "fallocate"];
    tools.iter().fold(in_container(shape), |script, tool| {
        script.replace(&format!("/{tool} "), &format!("{tool} "))
    })
}

fn assert_measured(name: &str, run: &Value, need: f64) {
    let peak = mib(&run["peak_disk_bytes"]);

    assert!((peak - need).abs() <= need * 0.05 + 16.0, "{name}: {run}");
}

#[test]
#[ignore = "system test"]
fn every_shape_of_scratch_space_is_measured_by_run_and_by_watch() {
    let image = Image::build();
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    for (name, shape, need) in SHAPES {
        for method in ["cgroup", "proc"] {
            let folder = Sandbox::new();
            assert_measured(
                &format!("{name}, run, {method}"),
                &folder.measure(&format!("--method {method}"), &on_host(shape)),
                need,
            );
        }
        image.rig.sandbox.write("shape", in_container(shape));
        image
            .run(
                "",
                "/usr/local/bin/snugfit-agent run --json /disk/profile.json -- /sh /disk/shape",
            )
            .exits(0);
        assert_measured(
            &format!("{name}, run in a container"),
            &image.rig.sandbox.json("profile.json"),
            need,
        );
        image
            .run(&format!("-e SNUGFIT_WORKLOAD={name}"), "/sh /disk/shape")
            .exits(0);
        assert_measured(&format!("{name}, watch"), &sandbox.finished(name, ""), need);
    }
}

#[test]
#[ignore = "system test"]
fn a_neighbours_files_are_left_out_or_reported_as_a_doubt() {
    let sandbox = Sandbox::new();
    let beside = |neighbour: &str, task: &str| {
        sandbox.write("neighbour", on_host(neighbour));
        sandbox.write("task", on_host(task));
        sandbox.shell("(sleep 0.3; sh neighbour) & $AGENT run --json profile.json -- sh task; wait; rm -f a b").exits(0);
        sandbox.json("profile.json")
    };
    assert_measured(
        "beside a writer",
        &beside("w b 500", "w a 100; sleep 2"),
        100.0,
    );
    sandbox.shell(&on_host("w b 500")).exits(0);
    let masked = beside("/rm b", "sleep 1; w a 300; sleep 1");
    assert!(mib(&masked["peak_disk_at_most_bytes"]) >= 300.0, "{masked}");
}

#[test]
#[ignore = "system test"]
fn a_containers_disk_is_lowered_with_the_saving_shown() {
    let image = Image::build();
    let job = gcp_job(
        "cpuMilli: 1000, memoryMib: 2000, bootDiskMib: 500000",
        "",
        "machineType: n2-standard-2",
    );
    let sandbox = Sandbox::new().with("job.yaml", job);
    let _agent = sandbox.watch("");
    image
        .rig
        .sandbox
        .write("shape", in_container("w a 1000; sleep 1"));
    image
        .run("-e SNUGFIT_WORKLOAD=w", "/sh /disk/shape")
        .exits(0);
    assert_measured("the container", &sandbox.finished("w", ""), 1000.0);
    let text = sandbox
        .recommend("job.yaml --workload w --resources disk --write")
        .exits(0)
        .stdout;
    assert!(text.contains("saves 3"), "{text}");
    let disk = sandbox.check("job.yaml")["current"]["disk_mib"]
        .as_u64()
        .unwrap();
    assert!((2000..30_000).contains(&disk), "{text}");
}

#[test]
#[ignore = "system test"]
fn a_run_that_fills_its_disk_is_named_even_if_it_cleans_up() {
    let sandbox = Sandbox::new().with(
        "job.yaml",
        gcp_job("cpuMilli: 1000, memoryMib: 2000", "", ""),
    );
    let script = r#"truncate -s 600M image; mkfs.ext4 -q image; mkdir disk; mount -o loop image disk
        $AGENT run --workload w --json full.json -- sh -c 'dd if=/dev/zero of=disk/a bs=1M || { rm disk/a; exit 1; }' || true
        $AGENT run --json failed.json -- sh -c 'dd if=/dev/zero of=disk/a bs=1M count=300; exit 1' || true"#;
    sandbox.write("script", script);
    sandbox.shell("unshare --mount sh -e script").exits(0);
    assert!((500.0..600.0).contains(&mib(&sandbox.json("full.json")["full_disk_bytes"])));
    assert!(sandbox.json("failed.json")["full_disk_bytes"].is_null());
    assert_finding(
        &sandbox.advise("job.yaml --workload w"),
        "disk-full",
        "filled a disk",
    );
}

#[test]
#[ignore = "system test"]
fn watch_gives_a_containers_gpu_memory_to_that_container() {
    let image = Image::build();
    let sandbox = Sandbox::new().with("gpus", "");
    let _agent = sandbox.watch_with(
        "",
        &[
            (
                "SNUGFIT_NVIDIA_SMI",
                in_repository("tests/tools/fake-nvidia-smi"),
            ),
            ("GPU_PROCESSES", sandbox.path("gpus")),
        ],
    );
    for (workload, memory) in [("idle", None), ("busy", Some("6144 MiB"))] {
        let id = image
            .run(&format!("-d -e SNUGFIT_WORKLOAD={workload}"), "/sleep 6")
            .exits(0)
            .stdout;
        let pid = sandbox
            .shell(&format!("docker inspect -f '{{{{.State.Pid}}}}' {id}"))
            .stdout;
        sandbox.write(
            "gpus",
            memory
                .map(|memory| format!("1 {} {memory}\n", pid.trim()))
                .unwrap_or_default(),
        );
    }
    assert_eq!(
        mib(&sandbox.finished("busy", "")["peak_gpu_memory_bytes"]),
        6144.0
    );
    let idle = sandbox.finished("idle", "");
    assert!(idle["peak_gpu_memory_bytes"].is_null(), "{idle}");
}
