# shellcheck shell=bash
# Grid Engine, with the queue all.q of 64 slots and 64G of h_vmem, and the environment "threaded".
# GE_CONSUMABLE is YES, JOB or NO.
d=$CELL_DIR
mkdir -p "$d"/{tmp,root/default/common,spool/{qmaster,execd,spooldb}}
export SGE_ROOT=$d/root SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
share=/usr/share/gridengine lib=/usr/lib/gridengine common=$d/root/default/common
for x in bin lib util utilbin; do ln -s "/var/lib/gridengine/$x" "$SGE_ROOT/$x"; done
echo node01 >"$common/act_qmaster"
# set_keys KEY=VALUE...: edits a "key value" listing on its way from stdin to stdout.
set_keys() { local kv e=(); for kv; do e+=(-e "s|^${kv%%=*}[[:space:]].*|${kv%%=*} ${kv#*=}|"); done; sed "${e[@]}"; }
set_keys admin_user=none spooling_params="$d/spool/spooldb" qmaster_spool_dir="$d/spool/qmaster" \
  <"$share"/default-bootstrap >"$common/bootstrap"
set_keys execd_spool_dir="$d/spool/execd" mailer=/bin/true administrator_mail=none min_uid=0 min_gid=0 \
  login_shells=none load_report_time=00:00:02 loglevel=log_info \
  reporting_params='accounting=true reporting=false flush_time=00:00:01 accounting_flush_time=00:00:00 joblog=false sharelog=00:00:00' \
  <"$share"/default-configuration >"$d/global"
"$lib"/spoolinit berkeleydb libspoolb "$d/spool/spooldb" init
"$lib"/spooldefaults configuration "$d/global"
"$lib"/spooldefaults complexes "$share"/util/resources/centry
"$lib"/spooldefaults usersets "$share"/util/resources/usersets
"$lib"/spooldefaults managers root

/usr/sbin/sge_qmaster </dev/null 3>&- 4>&-
wait_for qconf -sh
qconf -as node01
qconf -ssconf | set_keys schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 \
  schedd_job_info=true job_load_adjustments=NONE >"$d/sched"
qconf -Msconf "$d/sched"
qconf -sc | awk -v c="${GE_CONSUMABLE:-YES}" '$1 == "h_vmem" { $6 = c; $7 = (c == "NO" ? 0 : "256M") } 1' >"$d/complexes"
qconf -Mc "$d/complexes"
printf '%s\n' 'hostname node01' 'load_scaling NONE' "complex_values h_vmem=64G" \
  {user_lists,xuser_lists,projects,xprojects,usage_scaling,report_variables}' NONE' >"$d/host"
qconf -Ae "$d/host"
printf '%s\n' 'pe_name threaded' 'slots 999' "allocation_rule \$pe_slots" 'urgency_slots min' \
  {user_lists,xuser_lists,start_proc_args,stop_proc_args,qsort_args}' NONE' \
  'control_slaves FALSE' 'job_is_first_task TRUE' 'accounting_summary FALSE' >"$d/pe"
qconf -Ap "$d/pe"
qconf -sq | set_keys qname=all.q hostlist=node01 pe_list=threaded slots=64 \
  tmpdir="$d/tmp" load_thresholds=NONE shell=/bin/bash shell_start_mode=unix_behavior >"$d/queue"
qconf -Aq "$d/queue"
# Jobs inherit the environment of sge_execd, so it gets a bare one.
env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin SGE_ROOT="$SGE_ROOT" SGE_CELL=default SGE_QMASTER_PORT=6444 \
  SGE_EXECD_PORT=6445 /usr/sbin/sge_execd </dev/null 3>&- 4>&-
queue_ready() { qstat -f | awk '/^all.q@/ && NF == 5 && $4 != "-NA-" { ok = 1 } END { exit !ok }'; }
wait_for queue_ready
