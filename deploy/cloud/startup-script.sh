#!/bin/sh
# Installs the agent on a running VM that has systemd and curl, and starts it. Use it as a startup
# script, or as the first runnable of a GCP Batch task. Set these two first.
tarball=${SNUGFIT_TARBALL:-https://files.example.com/snugfit.tar.gz}
collector=${SNUGFIT_COLLECTOR:-http://10.0.0.5:7733}

install_agent() {
  folder=$(mktemp -d) &&
    curl --fail --silent --show-error --location --retry 3 --max-time 60 "$tarball" |
    tar -xz -C "$folder" --strip-components 1 &&
    sh "$folder/bake-image" --now "$collector"
}

# Several tasks may start on one VM at once.
exec 9>/run/snugfit-install.lock
flock 9
# A job must not fail for want of measuring.
systemctl is-active --quiet snugfit-agent || install_agent || echo "snugfit: the agent was not installed" >&2
