# shellcheck shell=bash
# Nextflow cannot be installed here. This stand-in runs the script of the pipeline's only process
# three times, and writes a trace in Nextflow's format with the peaks that GNU time has measured.
nextflow() {
  local script cpus memory task
  script=$(sed -n '/"""/,/"""/p' main.nf | grep -v '"""')
  cpus=$(sed -n 's/^ *cpus //p' main.nf)
  memory=$(sed -n "s/^ *memory '\(.*\)'/\1/p" main.nf)
  if [[ ${3-} == -c ]]; then
    cpus=$(sed -n 's/^ *cpus = //p' "$4")
    memory=$(sed -n 's/^ *memory = { \[\([0-9]*\)\.MB.*/\1 MB/p' "$4")
  fi
  printf 'task_id\thash\tname\tstatus\texit\tsubmit\trealtime\t%%cpu\tpeak_rss\tmemory\tcpus\n' >trace.txt
  for task in 1 2 3; do
    /usr/bin/time --append --output trace.txt --format \
      "$task\t$task$RANDOM/$RANDOM\tHOLD ($task)\tCOMPLETED\t%x\t$(date '+%F %T.%3N')\t%es\t%P\t%M KB\t$memory\t$cpus" \
      bash -c "$script" &
  done
  wait
}
