#!/bin/sh
# This script installs the agent on a running GCP VM that has systemd, curl and gcloud, and starts it.
# Use it as a startup script, or as the first runnable of a GCP Batch task. Set these four first. The
# VM's service account has to be allowed to read the secret, which holds the collector's token.
tarball=${SNUGFIT_TARBALL:-https://files.example.com/snugfit.tar.gz}
ca=https://files.example.com/ca.pem
secret=snugfit-token
collector=${SNUGFIT_COLLECTOR:-https://collector.example.com:7733}

fetch() { curl --fail --silent --show-error --location --retry 3 --max-time 60 "$1"; }

install_agent() (
  folder=$(mktemp -d) || exit
  trap 'rm -r "$folder"' EXIT
  fetch "$tarball" | tar -xz -C "$folder" --strip-components 1 &&
    fetch "$ca" >"$folder/ca.pem" &&
    gcloud secrets versions access latest --secret "$secret" >"$folder/token" &&
    sh "$folder/bake-image" --now --token-file "$folder/token" --ca "$folder/ca.pem" "$collector"
)

# Several tasks may start on one VM at once.
exec 9>/run/snugfit-install.lock
flock 9
# A job must not fail for want of measuring.
systemctl is-active --quiet snugfit-agent || install_agent || echo "snugfit: the agent was not installed" >&2
