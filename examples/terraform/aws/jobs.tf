resource "aws_batch_job_definition" "align" {
  name = "${var.stage}-align"
  type = "container"

  container_properties = jsonencode({
    image   = "example.com/align:1"
    command = ["align.sh"]
    resourceRequirements = [
      { type = "VCPU", value = "8" },
      { type = "MEMORY", value = tostring(var.align_memory) },
    ]
  })

  timeout {
    attempt_duration_seconds = 7200
  }
}

resource "aws_batch_job_definition" "sort" {
  name = "${var.stage}-sort"
  type = "container"

  container_properties = <<-EOT
    {
      "image": "example.com/sort:1",
      "command": ["sort.sh"],
      "resourceRequirements": [
        {"type": "VCPU", "value": "4"},
        {"type": "MEMORY", "value": "15000"}
      ]
    }
  EOT
}

resource "aws_batch_job_definition" "call" {
  name = "${var.stage}-call"
  type = "container"

  container_properties = templatefile("${path.module}/call.json.tftpl", { memory = 12000 })
}

resource "aws_batch_job_definition" "small" {
  for_each = toset(["index", "stats"])
  name     = "${var.stage}-${each.key}"
  type     = "container"

  container_properties = jsonencode({
    image   = "example.com/${each.key}:1"
    command = ["${each.key}.sh"]
    resourceRequirements = [
      { type = "VCPU", value = "1" },
      { type = "MEMORY", value = tostring(var.small_job_memory) },
    ]
  })
}
