# shellcheck shell=bash
# This stand-in for aws runs a job in Docker, and a folder stands in for the EFS file system.
# shellcheck source=/dev/null
. "$TOP/tools/docker.sh"
export EFS_ID=fs-0123456789abcdef0 EFS=$TOP/efs QUEUE=my-queue ENVIRONMENT=assembly
mkdir "$EFS"

aws() {
  case $2 in
    describe-compute-environments)
      printf '{"computeEnvironments": [%s]}\n' "$(<"$CHECKOUT/examples/aws-batch/compute-environment.json")" ;;
    register-job-definition) cp "${4#file://}" "$TOP/definition.json" ;;
    submit-job) "$CHECKOUT/target/validators/bin/python" "$TOP/tools/run_batch_job.py" aws "$TOP/definition.json" "$(</proc/sys/kernel/random/uuid)" "$EFS" & ;;
    *) return 1 ;;
  esac
}
wait_for_jobs() { wait; }
