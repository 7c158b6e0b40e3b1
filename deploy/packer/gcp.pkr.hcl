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
  description = "The collector, as https://HOST:PORT"
}

variable "token_file" {
  type        = string
  description = "A file with a token of the role write. Whoever can start the image can read it"
}

variable "ca_file" {
  type        = string
  description = "The certificate of the authority that signed the collector's"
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

  provisioner "file" {
    source      = var.token_file
    destination = "/tmp/snugfit.token"
  }

  provisioner "file" {
    source      = var.ca_file
    destination = "/tmp/snugfit.pem"
  }

  provisioner "shell" {
    environment_vars = ["COLLECTOR=${var.collector}"]
    inline = [
      "mkdir /tmp/snugfit && tar -xzf /tmp/snugfit.tar.gz -C /tmp/snugfit --strip-components 1",
      "sudo sh /tmp/snugfit/bake-image --token-file /tmp/snugfit.token --ca /tmp/snugfit.pem \"$COLLECTOR\"",
      "rm -r /tmp/snugfit /tmp/snugfit.*",
    ]
  }
}
