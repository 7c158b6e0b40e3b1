# shellcheck shell=bash
# This stand-in for gcloud runs a job's tasks in Docker, and a folder stands in for the bucket.
# shellcheck source=/dev/null
. "$TOP/tools/docker.sh"
export BUCKET=my-bucket
mkdir "$TOP/$BUCKET"

gcloud() {
  case "$1 $2" in
    'batch jobs') "$CHECKOUT/target/validators/bin/python" "$TOP/tools/run_batch_job.py" gcp "${*: -1}" "$4" "$TOP/$BUCKET" & ;;
    'storage rsync') cp -rT "$TOP/${4#gs://}" "$5" ;;
    *) return 1 ;;
  esac
}
wait_for_jobs() { wait; }
