//! These cases cover the findings about a GCP Batch job, its machine and its reservations.

use serde_json::{Value, json};

use super::job::{Job, gcp};
use crate::support::jobs::gcp_job;

const N2: &str = "machineType: n2-standard-4";
const N2_RESERVED: &str = "machineType: n2-standard-4, reservation: r";
/// A request that nearly fills an `n2-standard-4`.
const FULL: &str = "cpuMilli: 4000, memoryMib: 14000";

/// Returns a reservation named `r`, with one free VM.
fn reservation(machine_type: &str, must_be_named: bool) -> Value {
    json!({
        "name": "r",
        "status": "READY",
        "zone": "zones/us-central1-a",
        "specificReservationRequired": must_be_named,
        "specificReservation": {"count": 1, "instanceProperties": {"machineType": machine_type}},
    })
}

/// Returns a job on an `n2-standard-4` that has one more top-level key.
fn with_key(line: &str) -> Job {
    Job::new("job.yaml", gcp_job(FULL, "", N2) + line)
}

/// Returns a job in `us-central1-a` that has the label which goes with a reservation.
fn in_reserved_zone() -> Job {
    let location = "allocationPolicy: {location: {allowedLocations: [zones/us-central1-a]}, ";
    let job = gcp_job(FULL, "", N2).replace("allocationPolicy: {", location);
    Job::new(
        "job.yaml",
        job + "labels: {goog-batch-skip-quota-check: 'true'}",
    )
}

/// Returns a job whose machine is decided by the instance template `t`.
fn with_template() -> Job {
    let job = gcp_job(FULL, "", "").replace("policy: {}", "instanceTemplate: t");
    Job::new("job.yaml", job)
}

fn with_container_options(options: &str) -> Job {
    let spec = format!("taskSpec: {{runnables: [{{container: {{options: {options}}}}}], ");
    Job::new(
        "job.yaml",
        gcp_job(FULL, "", N2).replace("taskSpec: {", &spec),
    )
}

cases! {
    never_scheduled: error, "n2-standard-4 has 16384 MiB",
        gcp("memoryMib: 20000", "", N2).check("");
    illegal_shape: error, "the C and T families have no custom types",
        gcp("", "", "machineType: c2-custom-4-16384").check("");
    tight_fit: warning, "a task asks for 16384 MiB, but can count on only",
        gcp("cpuMilli: 4000, memoryMib: 16384", "", N2).check("");
    overpacked: warning, "4 tasks of 8000 MiB",
        gcp("cpuMilli: 1000, memoryMib: 8000", "taskCount: 4", N2).check("");
    strands_cpu: warning, "ask for 1 of its 4",
        gcp("cpuMilli: 1000, memoryMib: 14000", "", N2).check("");
    strands_memory: warning, "ask for 1000 of its",
        gcp("cpuMilli: 4000, memoryMib: 1000", "", N2).check("");
    unit_mistake: warning, "16 looks like GiB",
        gcp("memoryMib: 16", "", "").check("");
    container_limit: warning, "--memory holds this container to 1024 MiB",
        with_container_options("--memory=1g").check("");
    job_failed: warning, "no event says why",
        with_key("status: {state: FAILED}").check("");
    machine_unknown: warning, "an instance template decides the machine",
        with_template().check("");
    request_unknown: warning, "this is a placeholder, so the fit is not checked",
        gcp("memoryMib: '${MEMORY}'", "", N2).check("");
    region_differs: warning, "runs in us-central1, but --region says europe-west4",
        in_reserved_zone().check("--region europe-west4");
    region_assumed: note, "no region is named",
        gcp("", "", "").check("");
    task_count_assumed: note, "the number of tasks is a placeholder",
        gcp("", "taskCount: '${SHARDS}'", "").check("");
    per_task_total: note, "with 3 tasks at once",
        gcp(FULL, "taskCount: 3", N2).check("");

    reservation_mismatch: error, "its machine type is n2-standard-8",
        gcp(FULL, "", N2_RESERVED)
            .with_context("r.json", reservation("n2-standard-8", true))
            .check("");
    reservation_unknown: note, "reservation r is not among those given",
        gcp(FULL, "", N2_RESERVED).check("");
    reservation_unused: note, "reservation r is not used: the job's region is not known",
        gcp(FULL, "", N2).with_context("r.json", reservation("n2-standard-8", false)).check("");
    reservation_left: note, "remove the label goog-batch-skip-quota-check",
        in_reserved_zone()
            .with_context("r.json", reservation("n2-standard-4", false))
            .advise("--memory 30G --cpus 8");

    no_machine_fits: error, "--machine allows no other",
        gcp("", "", "").advise("--memory 20G --cpus 2 --machine n2-standard-4");
    template_needed: warning, "a copy of t with machineType n2-standard-8",
        with_template()
            .with_context("t.yaml", "{name: t, properties: {machineType: n2-standard-4}}")
            .advise("--memory 30G --cpus 8 --machine n2-standard-8");
    request_exceeds_machine: warning, "does not fit n2-standard-4",
        gcp("memoryMib: 20000", "", N2).advise("--memory 8G --cpus 2");
    architecture_changes: warning, "t2a has another architecture than n2",
        gcp(FULL, "", N2).advise("--memory 8G --cpus 4 --machine t2a-standard-4");
    family_changes: note, "from n2 to n2d",
        gcp(FULL, "", N2).advise("--memory 8G --cpus 4 --families n2d");
    slow_processor: note, "E2 is the slowest class of processor",
        gcp(FULL, "", N2).advise("--memory 8G --cpus 4 --families e2");
    denser_packing: note, "2 tasks will share each machine",
        gcp(FULL, "taskCount: 2", N2).advise("--memory 4G --cpus 2 --machine n2-standard-4");
    extended_memory: note, "not known to take extended memory",
        gcp("", "", "").advise("--memory 20G --cpus 2 --machine n2-custom-2-32768-ext");
    machine_kept: note, "because the job names a reservation",
        gcp(FULL, "", N2_RESERVED).advise("--memory 8G --cpus 2");
    cheaper_elsewhere: note, "with --families any",
        gcp(FULL, "", N2).advise("--memory 8G --cpus 4 --families n2");
    room_kept: note, "nothing shows that it needs less; --memory overrides that",
        gcp("cpuMilli: 4000", "", N2).advise("--cpus 2");
    memory_unmeasured: warning, "memory was neither measured nor stated",
        gcp("cpuMilli: 4000, memoryMib: 1000", "", N2).advise("--cpus 2");
    cpu_unmeasured: warning, "CPU use was neither measured nor stated",
        gcp("cpuMilli: 1000", "", N2).advise("--memory 2G");
    workload_unnamed: warning, "the workload's name is a placeholder",
        with_key("name: ${NAME}").advise("--memory 8G --cpus 2");
}
