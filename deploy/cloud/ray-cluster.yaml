# Add these to a cluster file. They run on the host, also when Ray runs in Docker.
initialization_commands:
  - >-
    systemctl is-active --quiet snugfit-agent || {
    folder=$(mktemp -d) &&
    curl --fail --silent --show-error --location https://files.example.com/snugfit.tar.gz |
    tar -xz -C "$folder" --strip-components 1 &&
    sudo sh "$folder/bake-image" --now http://10.0.0.5:7733; } || true
