# Add these to a cluster file. They run on the host, also when Ray runs in Docker. The nodes' service
# account has to be allowed to read the collector's token from Secret Manager. On AWS, replace the
# gcloud command with the aws command in aws-user-data.txt.
initialization_commands:
  - >-
    systemctl is-active --quiet snugfit-agent || {
    folder=$(mktemp -d) &&
    curl --fail --silent --show-error --location https://files.example.com/snugfit.tar.gz |
    tar -xz -C "$folder" --strip-components 1 &&
    curl --fail --silent --show-error --location https://files.example.com/ca.pem >"$folder/ca.pem" &&
    gcloud secrets versions access latest --secret snugfit-token >"$folder/token" &&
    sudo sh "$folder/bake-image" --now --token-file "$folder/token" --ca "$folder/ca.pem"
    https://collector.example.com:7733;
    rm -r "$folder"; } || true
