# shellcheck shell=bash
# Two users have run some jobs before the administrator starts.
# shellcheck source=/dev/null
. "$TOP/tools/cluster-user.sh"
submit_as() {
  as-user "$1" sbatch --job-name "$2" --mem "$3" --cpus-per-task "$4" --output /dev/null \
    --wrap "dd if=/dev/zero bs=$5 count=1 status=none | sleep 6"
}
submit_as alice align 32G 16 400M
submit_as bob plot 500M 1 200M
wait_for_jobs
