# shellcheck shell=bash
# Slurm is real, so this tutorial needs no stand-in.
wait_for_jobs() {
  while squeue --noheader | grep -q . || sacct --allusers --noheader | grep -qE 'PENDING|RUNNING'; do
    sleep 0.5
  done
}
