"""Runs a job of GCP Batch or AWS Batch in Docker, with the variables and limits that it would get.

Usage: run_batch_job.py gcp|aws FILE JOB_ID FOLDER, where FOLDER stands in for the job's volume.
"""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml


def start(variables: dict[str, str], arguments: list[str]) -> subprocess.Popen[bytes]:
    options = [f"--env={name}={value}" for name, value in variables.items()]
    return subprocess.Popen(["docker", "run", "--rm", *options, *arguments])


def start_gcp(job: Any, job_id: str, folder: str) -> list[subprocess.Popen[bytes]]:
    group = job["taskGroups"][0]
    spec = group["taskSpec"]
    container = spec["runnables"][0]["container"]
    arguments = [
        f"--volume={folder}:{spec['volumes'][0]['mountPath']}",
        f"--entrypoint={container['entrypoint']}",
        *shlex.split(container["options"]),
        container["imageUri"],
        *container["commands"],
    ]
    variables = spec["environment"]["variables"] | {
        "BATCH_JOB_ID": job_id,
        "BATCH_JOB_UID": job_id,
    }
    return [
        start(variables | {"BATCH_TASK_INDEX": str(index)}, arguments)
        for index in range(group["taskCount"])
    ]


def start_aws(job: Any, job_id: str, folder: str) -> list[subprocess.Popen[bytes]]:
    container = job["containerProperties"]
    request = {it["type"]: it["value"] for it in container["resourceRequirements"]}
    variables = {it["name"]: it["value"] for it in container["environment"]}
    variables |= {"AWS_BATCH_JOB_ID": job_id, "AWS_BATCH_JOB_ATTEMPT": "1"}
    arguments = [
        f"--volume={folder}:{container['mountPoints'][0]['containerPath']}",
        f"--memory={request['MEMORY']}m",
        container["image"],
        *container["command"],
    ]
    return [start(variables, arguments)]


def main() -> None:
    cloud, path, job_id, folder = sys.argv[1:]
    job = yaml.safe_load(Path(path).read_text())
    tasks = {"gcp": start_gcp, "aws": start_aws}[cloud](job, job_id, folder)
    sys.exit(max(task.wait() for task in tasks))


if __name__ == "__main__":
    main()
