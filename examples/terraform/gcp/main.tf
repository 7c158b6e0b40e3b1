variable "project" {
  type = string
}

locals {
  job = {
    taskGroups = [{
      taskCount = 4
      taskSpec = {
        runnables       = [{ script = { text = "python3 load.py" } }]
        computeResource = { cpuMilli = 8000, memoryMib = 30000 }
      }
    }]
    allocationPolicy = {
      instances = [{ policy = { machineType = "n2-standard-8" } }]
    }
    logsPolicy = { destination = "CLOUD_LOGGING" }
  }
}

resource "google_cloud_scheduler_job" "load" {
  name     = "nightly-load"
  schedule = "0 2 * * *"

  http_target {
    http_method = "POST"
    uri         = "https://batch.googleapis.com/v1/projects/${var.project}/locations/us-central1/jobs"
    body        = base64encode(jsonencode(local.job))
  }
}
