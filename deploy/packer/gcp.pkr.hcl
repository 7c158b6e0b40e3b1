# An image of Batch's own Debian, with the agent.

packer {
  required_plugins {
    googlecompute = {
      source  = "github.com/hashicorp/googlecompute"
      version = "~> 1"
    }
  }
}

variable "tarball" {
  type        = string
  description = "The tarball that deploy/package made"
}

variable "collector" {
  type        = string
  description = "As http://HOST:PORT"
}

variable "project" {
  type = string
}

variable "zone" {
  type    = string
  default = "us-central1-a"
}

source "googlecompute" "batch" {
  project_id              = var.project
  zone                    = var.zone
  source_image_project_id = ["batch-custom-image"]
  source_image_family     = "batch-debian-12-official"
  image_name              = "snugfit-{{timestamp}}"
  ssh_username            = "packer"
}

build {
  sources = ["source.googlecompute.batch"]

  provisioner "file" {
    source      = var.tarball
    destination = "/tmp/snugfit.tar.gz"
  }

  provisioner "shell" {
    environment_vars = ["COLLECTOR=${var.collector}"]
    inline = [
      "mkdir /tmp/snugfit && tar -xzf /tmp/snugfit.tar.gz -C /tmp/snugfit --strip-components 1",
      "sudo sh /tmp/snugfit/bake-image \"$COLLECTOR\"",
      "rm -r /tmp/snugfit /tmp/snugfit.tar.gz",
    ]
  }
}
