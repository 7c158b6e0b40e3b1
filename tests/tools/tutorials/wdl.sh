# shellcheck shell=bash
# miniwdl is real. Its default back end needs a Docker swarm, so it gets the one for Podman, whose
# commands Docker also takes.
# shellcheck source=/dev/null
. "$TOP/tools/docker.sh"
# shellcheck source=/dev/null
. "$TOP/tools/sudo.sh"
PATH=$CHECKOUT/target/engines/bin:$PATH
export MINIWDL__SCHEDULER__CONTAINER_BACKEND=podman MINIWDL__PODMAN__EXE='["docker"]'
# That back end crashes if the tasks that run at once ask for more memory than the machine has.
export MINIWDL__SCHEDULER__TASK_CONCURRENCY=1

# This pause gives the agent the time that a reader takes to type the next command.
wait_for_jobs() { sleep 2; }
