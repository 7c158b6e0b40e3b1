//! These cases cover the findings about disks and GPUs.

use snugfit_proto::Bytes;

use super::job::{Job, aws, gcp};
use crate::support::jobs::{disk_runs, full_disk_run, gpu_runs};

fn with_disk(mib: u64) -> Job {
    gcp(
        &format!("cpuMilli: 1000, memoryMib: 4000, bootDiskMib: {mib}"),
        "",
        "machineType: n2-standard-2",
    )
}

fn on_a100(count: u32) -> Job {
    gcp(
        "cpuMilli: 4000, memoryMib: 15000",
        "",
        &format!("machineType: a2-highgpu-{count}g"),
    )
}

fn with_uncertain_peak() -> Job {
    let mut runs = disk_runs(10, 1);
    runs[0].disk.at_most = Some(Bytes::mib(20 << 10));
    with_disk(500_000).with_runs(runs)
}

cases! {
    disk_full: warning, "a run filled a disk of 30720 MiB",
        with_disk(1000).with_runs(full_disk_run(30)).advise("");
    disk_tight: warning, "its tasks may fill that",
        with_disk(1000).with_runs(disk_runs(25, 1)).advise("");
    disk_generous: note, "disk of 499 GiB",
        with_disk(500_000).with_runs(disk_runs(10, 1)).advise("");
    disk_throughput: note, "a smaller pd-balanced would be slower than the 170 MiB a second",
        with_disk(500_000).with_runs(disk_runs(10, 170)).advise("--resources disk");
    disk_uncertain: note, "may be too low",
        with_uncertain_peak().advise("");
    disk_elsewhere: warning, "the volume in the launch template",
        aws(2, 4000).with_runs(disk_runs(100, 1)).advise("");
    image_size_assumed: warning, "so 20 GiB is allowed for them",
        with_disk(500_000).with_runs(disk_runs(10, 1)).advise("--resources disk");
    gpu_unused: warning, "the job has 4 GPUs, and no run used more than 1",
        on_a100(4).with_runs(gpu_runs(6144, 1)).advise("");
    gpu_memory_reserved: note, "the peak is 76% of the GPU's memory",
        on_a100(1).with_runs(gpu_runs(31_000, 1)).advise("");
    cheaper_gpu: note, "the move stops paying if it takes",
        on_a100(1).with_runs(gpu_runs(6144, 1)).advise("");
    gpu_changes: warning, "nvidia-l4 on g2-standard-4 has enough memory",
        on_a100(1).advise("--gpu-memory 20GiB --memory 10GiB");
    gpu_refused: error, "--gpu-memory does not apply",
        with_disk(1000).advise("--gpu-memory 20GiB");
    cpus_feed_gpu: note, "they feed a busy GPU",
        on_a100(1).with_runs(gpu_runs(6144, 1)).advise("");
}
