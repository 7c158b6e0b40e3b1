# An image of the ECS-optimised Amazon Linux 2023, with the agent.

packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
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

variable "region" {
  type    = string
  default = "us-east-1"
}

source "amazon-ebs" "batch" {
  region        = var.region
  ami_name      = "snugfit-{{timestamp}}"
  instance_type = "m6a.large"
  ssh_username  = "ec2-user"

  source_ami_filter {
    owners      = ["amazon"]
    most_recent = true
    filters = {
      name = "al2023-ami-ecs-hvm-*-x86_64"
    }
  }
}

build {
  sources = ["source.amazon-ebs.batch"]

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
      # ECS has registered this instance, and a copy of its state would stop the next from joining.
      "sudo systemctl stop ecs && sudo rm -rf /var/lib/ecs/data/*",
    ]
  }
}
