# shellcheck shell=bash
# Slurm, with accounting and a node of 64 CPUs and 64000 MiB. It polls memory, and kills over the limit.
d=$CELL_DIR
mkdir -p "$d"/{state,spool,db}
# Slurm cannot resolve any name while 127.0.0.1 is the only IPv4 address.
ip address add 127.0.0.2/8 dev lo

# Private /run (own munge socket, no D-Bus) and an empty folder in place of the cgroup tree.
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o ro none /sys/fs/cgroup
mkdir /run/munge /run/mysqld
export SLURM_CONF=$d/etc/slurm.conf
start() { "$@" </dev/null >>"$d/log/$1.out" 2>&1 3>&- 4>&- & }

(umask 077; head -c 1024 /dev/urandom >"$d/etc/munge.key")
start munged --foreground --key-file="$d/etc/munge.key" --seed-file="$d/state/munge.seed"
wait_for munge -n

db=(--no-defaults --datadir="$d/db" --user=root --innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=0)
mariadb-install-db "${db[@]}" --skip-test-db
start mariadbd "${db[@]}" --bind-address=127.0.0.1 --socket=/run/mysqld/mysqld.sock
wait_for mariadb --no-defaults -e 'select 1'
(umask 077; printf '%s\n' DbdHost=node01 SlurmUser=root PidFile=/run/slurmdbd.pid \
  StorageType=accounting_storage/mysql StorageHost=localhost StorageUser=root >"$d/etc/slurmdbd.conf")

# slurmd 22.05 loads a cgroup back end even when no plugin uses one. Naming v1 skips its probing;
# with the plugins chosen below it stays idle.
echo CgroupPlugin=cgroup/v1 >"$d/etc/cgroup.conf"
cat >"$SLURM_CONF" <<END
ClusterName=demo
SlurmctldHost=node01(127.0.0.1)
SlurmUser=root
StateSaveLocation=$d/state
SlurmdSpoolDir=$d/spool
SlurmdLogFile=$d/log/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=node01
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
DefMemPerCPU=256
ReturnToService=2
KillWait=2
NodeName=node01 NodeAddr=127.0.0.1 CPUs=64 RealMemory=64000
PartitionName=batch Nodes=node01 Default=YES MaxTime=1-00:00:00 State=UP
END
start slurmdbd -D
wait_for sacctmgr -n list cluster
start slurmctld -D
start slurmd -D
node_ready() { [ "$(sinfo -ho %t)" = idle ]; }
wait_for node_ready
