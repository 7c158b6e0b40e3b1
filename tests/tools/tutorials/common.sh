# shellcheck shell=bash
# Every tutorial starts in an empty folder, with snugfit's programs on the PATH.
TOP=$PWD
PATH=$TOP/bin:$PATH
export TZ=UTC
mkdir work
cd work || exit

# A tutorial's own file replaces this function if the reader has to wait for jobs between steps.
wait_for_jobs() { :; }
clean_up() { :; }
trap 'set +e; jobs -p | xargs -r kill; clean_up; wait' EXIT
