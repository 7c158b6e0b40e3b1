terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

provider "aws" {
  region = "us-east-1"
}

resource "aws_batch_compute_environment" "main" {
  name = "${var.stage}-main"
  type = "MANAGED"

  compute_resources {
    type                = "EC2"
    allocation_strategy = "BEST_FIT_PROGRESSIVE"
    instance_type       = ["m6i"]
    instance_role       = "arn:aws:iam::123456789012:instance-profile/batch"
    max_vcpus           = 256
    subnets             = ["subnet-0123456789abcdef0"]
  }
}

resource "aws_batch_job_queue" "main" {
  name     = "${var.stage}-main"
  state    = "ENABLED"
  priority = 1

  compute_environment_order {
    order               = 1
    compute_environment = aws_batch_compute_environment.main.arn
  }
}
