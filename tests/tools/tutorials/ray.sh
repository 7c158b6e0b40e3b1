# shellcheck shell=bash
# This stand-in for Ray's launcher runs the cluster file's commands on this machine, with the real
# Ray. The head gets namespaces of its own, which end with it, and the file's instance type as its
# firmware's.
# shellcheck source=/dev/null
. "$TOP/tools/sudo.sh"
PATH=$CHECKOUT/target/ray/bin:$PATH
export HOME=$TOP/head RAY_TMPDIR=$TOP RAY_NODE_TYPE_NAME=head RAY_OVERRIDE_RESOURCES='{"CPU": 2}'
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
mkdir -p "$HOME" "$TOP/dmi"
echo '{"cluster_name": "demo"}' >"$HOME/ray_bootstrap_config.yaml"
echo 'Amazon EC2' >"$TOP/dmi/sys_vendor"
install -D <(echo test-token) "$HOME/.ray/auth_token"
install /dev/stdin "$TOP/bin/systemd-run" <<'END'
#!/bin/sh
shift
env "$@" >agent.log 2>&1 &
END

read_cluster_file() { python -c "import yaml; file = yaml.safe_load(open('cluster.yaml')); print($1)"; }

start_head() {
  read_cluster_file 'file["available_node_types"]["head"]["node_config"]["InstanceType"]' >"$TOP/dmi/product_name"
  read_cluster_file '"\n".join(file["head_start_ray_commands"])' >"$TOP/start"
  cp snugfit-agent "$HOME"
  rm -f "$TOP/started"
  env --chdir "$HOME" unshare --pid --fork --mount-proc --kill-child \
    bash -ec ". '$TOP/start'; touch '$TOP/started'; exec sleep infinity" &
  head=$!
  until [[ -e $TOP/started ]]; do kill -0 $head; sleep 0.5; done
}

ray() {
  case $1 in
    up) start_head ;;
    submit) nsenter --target "$(tr -d ' ' <"/proc/$head/task/$head/children")" --pid --mount python "$PWD/$3" ;;
    rsync-down) cp -rT "${3/#\~/$HOME}" "$4" ;;
    down) clean_up ;;
    *) return 1 ;;
  esac
}

# unshare ignores SIGTERM while it waits.
clean_up() {
  kill -KILL "$head"
  wait "$head" 2>/dev/null || :
}
