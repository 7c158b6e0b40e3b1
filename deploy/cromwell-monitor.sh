#!/bin/sh
# This is a monitoring script for Cromwell, which records the profile of each task.
# Name it in the workflow's options, as "monitoring_script". The task's image needs the agent.
# To report to a collector as well, export SNUGFIT_COLLECTOR and SNUGFIT_TOKEN here.

# The agent's own files must not pass for outputs of the task.
export SNUGFIT_HOME="${SNUGFIT_HOME:-/tmp/snugfit}"
# Cromwell keeps this output as monitoring.log, which `recommend import` reads.
exec "${SNUGFIT_AGENT:-snugfit-agent}" monitor 2>/dev/null
