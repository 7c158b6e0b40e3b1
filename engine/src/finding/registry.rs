//! The registry of finding codes. Adding a row here gives a code its severity, its effect on
//! writes, its row in the manual and its place among the values of `--allow`.

use super::{Definition, ReportedBy, Severity};

/// Declares [`Code`] with one [`Definition`] for each variant.
macro_rules! codes {
    ($(
        $variant:ident = $name:literal, $reported_by:ident, $($severity:ident)|+,
        $(blocks_write = $blocks_write:literal,)?
        $(is_minor = $is_minor:literal,)?
        $meaning:literal;
    )*) => {
        /// The kind of a finding. Programs match on its name, so a name never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// Every code, in the order of the manual.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn definition(self) -> Definition {
                match self {
                    $(Self::$variant => Definition {
                        name: $name,
                        severities: &[$(Severity::$severity),+],
                        reported_by: ReportedBy::$reported_by,
                        blocks_write: false $(|| $blocks_write)?,
                        is_minor: false $(|| $is_minor)?,
                        meaning: $meaning,
                    },)*
                }
            }
        }
    };
}

codes! {
    Unreadable = "unreadable", Check, Error,
        "The file cannot be read, holds no job that snugfit can size, or holds several of which \
         `--unit` has to name one. The exit status is 2.";
    NeverScheduled = "never-scheduled", Check, Error | Warning, blocks_write = true,
        "No machine that the job may use holds one task, the task exceeds its environment's \
         limit on CPUs, or a node's object store is larger than the node.";
    IllegalShape = "illegal-shape", Check, Error | Warning, blocks_write = true,
        "The platform refuses a setting, such as a custom machine type, a pair of memory and \
         CPUs, a GPU, a disk or a number of tasks.";
    ReservationMismatch = "reservation-mismatch", Check, Error | Warning,
        "The job differs in some property from the reservation that it needs, or the \
         reservation has too few free machines.";
    NoHostFits = "no-host-fits", Check, Error | Warning,
        "No host of the cluster has the memory or the CPUs that the script requests.";
    BadDirective = "bad-directive", Check, Error | Warning,
        "The scheduler refuses a directive of the script.";
    NoShebang = "no-shebang", Check, Error | Warning,
        "The script does not start with the `#!` line that the scheduler requires.";
    LineEnds = "line-ends", Check, Error | Warning,
        "The script has Windows line ends, which the scheduler or the shell refuses.";
    TightFit = "tight-fit", Check, Warning, blocks_write = true,
        "The platform admits the request, but it is more than the memory that tasks can use on \
         the machine.";
    Overpacked = "overpacked", Check, Warning,
        "The platform may put more tasks on one machine than fit there.";
    SpillsToLarger = "spills-to-larger", Check, Warning,
        "The request just misses a cheaper machine type.";
    StrandsCpu = "strands-cpu", Check, Warning | Note, is_minor = true,
        "The tasks leave 40% or more of the machine's CPUs unrequested. This is a note if no \
         other type saves 5%.";
    StrandsMemory = "strands-memory", Check, Warning | Note, is_minor = true,
        "The tasks leave 40% or more of the machine's memory unrequested. This is a note if no \
         other type saves 5%.";
    UnitMistake = "unit-mistake", Check, Warning | Note,
        "A number seems to be in the wrong unit, such as GiB in place of MiB, or is read as \
         octal or decimal by mistake.";
    OverrideIgnored = "override-ignored", Check, Warning,
        "A submission overrides a value in the legacy form, which loses to the definition's \
         `resourceRequirements`.";
    FirstPage = "first-page", Check, Warning,
        "The file is one page of a longer listing, so it may lack the newest revision.";
    ResourcesMismatch = "resources-mismatch", Check, Warning,
        "A node type declares more resources than it has, or declares them where Ray ignores them.";
    HeadTooSmall = "head-too-small", Check, Warning,
        "The head node of a cluster of ten or more workers has less than 16 GiB.";
    ContainerLimit = "container-limit", Check, Warning,
        "A container option sets a limit that is out of step with the request or with the \
         machine.";
    JobFailed = "job-failed", Check, Warning,
        "The file describes a job that has failed, and the message says why it failed.";
    DirectiveIgnored = "directive-ignored", Check, Warning,
        "The scheduler does not read a line that looks like a directive.";
    DirectiveBelow = "directive-below", Check, Warning,
        "A directive stands among the script's commands, and the scheduler still obeys it.";
    BlocksHost = "blocks-host", Check, Warning,
        "The job takes so much of a host's memory that some of the host's CPUs stay idle.";
    CpusRaised = "cpus-raised", Check, Warning,
        "The request exceeds the site's memory for each CPU, so the scheduler may add CPUs to \
         cover it.";
    TimeLimit = "time-limit", Check, Warning | Error,
        "The time limit is outside what the platform accepts, or is so short that its unit may be wrong.";
    SlotRange = "slot-range", Check, Warning,
        "The script requests a range of slots, so its total memory depends on how many are \
         granted.";
    SiteUnknown = "site-unknown", Check, Error | Warning,
        "The answer depends on a setting of the cluster that was not given.";
    MemoryFloor = "memory-floor", Check, Warning | Error | Note,
        "A setting inside the job, such as `-Xmx`, counts on more memory than was measured, \
         stated or requested.";
    ThreadFloor = "thread-floor", Check, Warning,
        "A command in the script starts more threads than the job has CPUs, or would have.";
    MachineUnknown = "machine-unknown", Check, Warning | Error,
        "The machine is decided outside the given files or is not in the catalog, so the fit is \
         not checked.";
    RequestUnknown = "request-unknown", Check, Error | Warning,
        "The request is a placeholder or is missing, and nothing else gives its value.";
    RegionDiffers = "region-differs", Check, Warning,
        "`--region` names another region than the file does.";
    PerTaskTotal = "per-task-total", Check, Note,
        "The message shows what the job's tasks or slots add up to, or what a node leaves for \
         each task.";
    ConsumableJob = "consumable-job", Check, Note, is_minor = true,
        "The message tells the administrator how to stop the scheduler from multiplying memory \
         by the slots.";
    NotReserved = "not-reserved", Check, Note,
        "The scheduler does not set the requested memory aside, so jobs can overfill a host.";
    OneHostAssumed = "one-host-assumed", Check, Note,
        "snugfit assumes that all of the job's slots are on one host.";
    ReservationUnused = "reservation-unused", Check, Note,
        "The job does not use a given reservation, and the message says why.";
    ReservationUnknown = "reservation-unknown", Check, Note,
        "The job names a reservation that was not given, so snugfit cannot check it.";
    ReservationZone = "reservation-zone", Check, Note,
        "The job uses a reservation only if it runs in the reservation's zone.";
    RegionAssumed = "region-assumed", Check, Note,
        "The prices may not be those of the job's region, because no region is named or the \
         catalog has none for it.";
    TaskCountAssumed = "task-count-assumed", Check, Note, is_minor = true,
        "The number of tasks is a placeholder, so the price rests on an assumed number.";
    EnvironmentAssumed = "environment-assumed", Check, Note | Warning,
        "The result rests on an assumption about the compute environment, such as when none or \
         several were given. This is a warning if only the wrong kind was given.";
    Uneditable = "uneditable", Advice, Error,
        "A value cannot be changed without the risk of changing something else.";
    WriteFailed = "write-failed", Advice, Error,
        "The file could not be written, and it is unchanged.";
    NoHistory = "no-history", Advice, Error,
        "The workload has no recorded runs, and no size was stated.";
    OnlyLowerBounds = "only-lower-bounds", Advice, Error,
        "No run shows all that a task needs, and no run calls for a raise.";
    NoMachineFits = "no-machine-fits", Advice, Error,
        "No machine that the job may use holds a task of the new size, or its reservation has \
         too few machines.";
    MachineRefused = "machine-refused", Advice, Error,
        "`--machine`, `--fill` or `--pin` cannot be followed for this job.";
    LandsElsewhere = "lands-elsewhere", Advice, Error,
        "The compute environment would put the job on another type than the one that \
         `--machine` names.";
    BreaksJob = "breaks-job", Advice, Error,
        "The edits would stop this job or another given job from running, so they are withheld.";
    Overridden = "overridden", Advice, Error | Warning,
        "A given submission overrides the job definition, or the runs had other numbers than it \
         has. The runs therefore do not resize it.";
    CannotInstrument = "cannot-instrument", Advice, Error,
        "`recommend instrument` cannot make the requested edit in this job.";
    CannotWrap = "cannot-wrap", Advice, Error,
        "`recommend instrument --wrap` cannot put this job's command under the agent.";
    Placeholder = "placeholder", Advice, Warning,
        "A value that has to change is a placeholder or a parameter that cannot be edited, so \
         nothing is written.";
    DiskFull = "disk-full", Advice, Warning,
        "A run filled its disk, so the disk is raised and the true need is not known.";
    DiskTight = "disk-tight", Advice, Warning,
        "The tasks of one machine may fill its disk.";
    DiskGenerous = "disk-generous", Advice, Note,
        "A much smaller disk would do. It is written only if `--resources` names the disk.";
    DiskThroughput = "disk-throughput", Advice, Note,
        "The disk is larger than its files need, because a smaller one would be slower.";
    DiskUncertain = "disk-uncertain", Advice, Note, is_minor = true,
        "The measured scratch space may be too high or too low, and the message says which.";
    DiskElsewhere = "disk-elsewhere", Advice, Warning | Error,
        "The job's files do not size its disk. It is an error if `--disk` cannot apply at all.";
    ImageSizeAssumed = "image-size-assumed", Advice, Warning,
        "No run shows how much of the disk the job's image or its inputs take.";
    GpuUnused = "gpu-unused", Advice, Warning,
        "The job has GPUs that no run has used.";
    GpuMemoryReserved = "gpu-memory-reserved", Advice, Note,
        "The peak of GPU memory may be more than a task needs, because a framework has reserved it \
         or because it includes other work.";
    CheaperGpu = "cheaper-gpu", Advice, Note,
        "A cheaper model of GPU holds the task. It is written only if `--resources` names the GPU.";
    GpuChanges = "gpu-changes", Advice, Warning,
        "The job moves to another model of GPU, on which its run time cannot be predicted.";
    GpuRefused = "gpu-refused", Advice, Error | Warning,
        "The job does not have, or cannot be given, a GPU with the memory that it needs.";
    CpusFeedGpu = "cpus-feed-gpu", Advice, Note,
        "The CPUs are not lowered, because they feed a busy GPU.";
    Generated = "generated", Advice, Warning,
        "The CDK has written the file, so the values have to be changed in the CDK's source.";
    Terraform = "terraform", Advice, Warning | Error,
        "A value in Terraform is shared, computed or not known, or only the state was given, so it \
         has to be changed by hand.";
    TemplateNeeded = "template-needed", Advice, Warning,
        "The job needs a copy of its instance template with another machine type.";
    EnvironmentNeeded = "environment-needed", Advice, Warning,
        "The compute environment has to be given or changed by hand before the edit is safe.";
    EnvironmentReplaced = "environment-replaced", Advice, Warning,
        "The edited compute environment cannot be updated in place, so it has to be replaced.";
    EnvironmentChanges = "environment-changes", Advice, Warning,
        "The compute environment has to be updated before the job is submitted.";
    NodesReplaced = "nodes-replaced", Advice, Warning | Note,
        "Applying the edit replaces running nodes. This is a warning if one of them is the head \
         node.";
    WeakerMachine = "weaker-machine", Advice, Warning | Note,
        "The new machine would have a slower processor, another GPU or less local disk. This is \
         a note if the request is kept for that reason.";
    ArchitectureChanges = "architecture-changes", Advice, Warning,
        "The new machine has another processor architecture, so the image has to be built for \
         it.";
    MoreTasksAtOnce = "more-tasks-at-once", Advice, Warning | Note,
        "A node will run more tasks at once than before. This is a note if its memory is scaled \
         up to match.";
    FewerTasksAtOnce = "fewer-tasks-at-once", Advice, Note, is_minor = true,
        "A node will run fewer tasks at once than before.";
    ResourcesKept = "resources-kept", Advice, Note, is_minor = true,
        "A node keeps its declared number of CPUs on a machine of another size.";
    RemoteMemory = "remote-memory", Advice, Note | Warning,
        "The message gives the `memory=` option for one of Ray's remote functions or actor classes. \
         This is a warning if the node could otherwise start more of them than it has room for.";
    AgentNeeded = "agent-needed", Advice, Warning,
        "The wrapped job needs the agent in its image.";
    ProfilesVanish = "profiles-vanish", Advice, Warning,
        "The wrapped job has no collector and no shared folder, so its profiles would be lost.";
    FailedUnderLimit = "failed-under-limit", Advice, Warning,
        "A run failed under a limit on address space, so nothing is lowered until a later job \
         succeeds.";
    AccountingOnly = "accounting-only", Advice, Warning,
        "The request limits address space, which the scheduler's accounting does not measure.";
    RunUnfinished = "run-unfinished", Advice, Warning,
        "The newest run of a cluster job has not reported its end.";
    GrantedDiffers = "granted-differs", Advice, Warning,
        "The newest run was granted other numbers than the script requests.";
    SlotsSpread = "slots-spread", Advice, Warning,
        "The job may be spread over several hosts or steps, each of which gets only a part of \
         its memory.";
    UsesMoreCpus = "uses-more-cpus", Advice, Warning,
        "The job uses more CPUs than it requests, and snugfit cannot safely add them.";
    SlotsKept = "slots-kept", Advice, Note,
        "Fewer slots would do, but their number is part of the job's shape, is a range, or has \
         an unknown effect on its memory.";
    IdleCpus = "idle-cpus", Advice, Note,
        "The mean use of CPUs in the accounting is far below the request.";
    MoreHostsFit = "more-hosts-fit", Advice, Note,
        "The new request fits more of the cluster's hosts than the old one does.";
    ShorterQueueFits = "shorter-queue-fits", Advice, Note,
        "With the time limit that the runs call for, a partition or queue for shorter jobs would \
         take the job.";
    EnforcedMeasure = "enforced-measure", Advice, Note,
        "The scheduler counts more memory than the job really needs, so the request covers the \
         larger figure.";
    OutOfMemory = "out-of-memory", Advice, Warning,
        "A run was killed for memory, and no later run got further.";
    HarmedByCut = "harmed-by-cut", Advice, Warning,
        "A run was killed, thrashed or filled its heap after its memory was cut, or several runs \
         failed. The way back is the last size that worked.";
    FailedAfterCut = "failed-after-cut", Advice, Warning,
        "One run failed under a lower memory limit than any successful run had. Memory is not \
         lowered until a run succeeds at that size, and a second failure restores the old size.";
    Thrashed = "thrashed", Advice, Warning,
        "A run kept reading the same file data from disk because its cache did not fit, so its \
         peak is only a lower bound.";
    HeapFull = "heap-full", Advice, Warning,
        "The garbage-collected heap of a run was full, which makes a program slow down or fail.";
    WarmCache = "warm-cache", Advice, Warning,
        "A run found its files already in the cache, which hides how much cache it needs, so \
         memory is lowered less.";
    PeakIncludesCache = "peak-includes-cache", Advice, Warning,
        "The recorded peaks include the page cache, so they are upper bounds and do not raise a \
         request that has been enough.";
    HostOverloaded = "host-overloaded", Advice, Warning,
        "A run waited for CPUs that other work on its host was using. Waiting never raises a \
         request.";
    HeapFollowsLimit = "heap-follows-limit", Advice, Note,
        "The job's runtime takes a share of the memory limit as its heap, so the request has to be \
         larger than the peak. The message gives the setting that would allow a smaller one.";
    NeedsRetries = "needs-retries", Advice, Warning,
        "The `thrifty` policy counts on retries with more memory, and a job file holds only the \
         first attempt.";
    InputUnknown = "input-unknown", Advice, Warning,
        "No run has an input size, so `--input-bytes` has no effect.";
    InputNovel = "input-novel", Advice, Warning,
        "`--input-bytes` is more than twice the largest input of any run.";
    NearTimeLimit = "near-time-limit", Advice, Warning,
        "On fewer CPUs, the slowest task would come near the job's time limit.";
    BriefRuns = "brief-runs", Advice, Warning,
        "No run lasted a second, so the command may not have done its real work.";
    Confirmed = "confirmed", Advice, Note,
        "`--confirm` ran the command under the advised memory and CPUs, and it came to no harm.";
    NotConfirmed = "not-confirmed", Advice, Warning,
        "`--confirm` could not try the advice, for example because no limit can be set, this \
         machine is too small, or the first run failed.";
    TrialHarmed = "trial-harmed", Advice, Warning,
        "Under a size that `--confirm` tried, the command failed, was killed, thrashed, filled its \
         heap or was clearly slower. That size is not advised.";
    NoSizePassed = "no-size-passed", Advice, Error,
        "`--confirm` has no size to advise under which the command came to no harm, so nothing is \
         changed.";
    NoHeadroom = "no-headroom", Advice, Warning,
        "`--memory` is taken as it is, with no safety margin.";
    BelowMeasuredPeak = "below-measured-peak", Advice, Warning,
        "`--memory` is less than a run has used.";
    MemoryUnmeasured = "memory-unmeasured", Advice, Warning,
        "A task gets less of the machine's memory than before, though its use was neither \
         measured nor stated.";
    CpuUnmeasured = "cpu-unmeasured", Advice, Warning,
        "A task gets fewer of the machine's CPUs than before, though its use was neither \
         measured nor stated.";
    RequestExceedsMachine = "request-exceeds-machine", Advice, Warning,
        "The file's present request does not fit its machine.";
    WorkloadUnnamed = "workload-unnamed", Advice, Warning,
        "The workload's name is a placeholder in the file, or the job's parts give several \
         names.";
    WorkloadChanged = "workload-changed", Advice, Note,
        "The peaks have moved to another level, so older runs no longer count.";
    FewRuns = "few-runs", Advice, Note, is_minor = true,
        "The advice rests on fewer than three successful runs.";
    NoCgroup = "no-cgroup", Advice, Note, is_minor = true,
        "Some runs were measured without a cgroup, which can miss short-lived processes.";
    PeakMayBeMissed = "peak-may-be-missed", Advice, Note, is_minor = true,
        "Sampling may have missed a brief peak, so the safety margin is wider.";
    CallsUnknown = "calls-unknown", Advice, Warning,
        "Some calls of a workflow's task have no runs, or the given files do not show its calls.";
    MemoryLowerBound = "memory-lower-bound", Advice, Note,
        "Runs that were cut short may have needed more memory, so memory is not lowered.";
    CpuAtLimit = "cpu-at-limit", Advice, Note,
        "A run used all of its CPUs, so CPUs are not lowered.";
    RoomKept = "room-kept", Advice, Note,
        "Each task keeps its present part of the machine, because nothing shows that it needs \
         less.";
    MachineKept = "machine-kept", Advice, Note,
        "The job stays on its machine type, and the message says why.";
    CheaperElsewhere = "cheaper-elsewhere", Advice, Note, is_minor = true,
        "A cheaper machine would be open to the job after the step that the message names.";
    LeftoverMemory = "leftover-memory", Advice, Note, is_minor = true,
        "The tasks take all of the machine's CPUs, so they also get its leftover memory.";
    CpuRounded = "cpu-rounded", Advice, Note, is_minor = true,
        "`--cpus` is rounded up to a number that the platform accepts.";
    CpuOutOfReach = "cpu-out-of-reach", Advice, Note,
        "The task could use more CPUs than any machine that is open to the job has.";
    SlowProcessor = "slow-processor", Advice, Note,
        "The new machine has the slowest class of processor.";
    FamilyChanges = "family-changes", Advice, Note, is_minor = true,
        "The job moves to another machine family.";
    DenserPacking = "denser-packing", Advice, Note, is_minor = true,
        "More tasks than before will share each machine's disk and ports.";
    ExtendedMemory = "extended-memory", Advice, Note,
        "The new machine type has extended memory, which the platform is not known to accept.";
    ReservationLeft = "reservation-left", Advice, Note,
        "The job no longer uses its reservation, so a label should be removed.";
    TimedOut = "timed-out", Advice, Warning,
        "A run was ended by its time limit, and no later run has taken longer.";
    TimeLimitTight = "time-limit-tight", Advice, Warning,
        "The time limit leaves too little room above the longest run.";
    TimeLimitGenerous = "time-limit-generous", Advice, Note,
        "The time limit is far above what the runs call for, and is kept.";
    ReportedMemory = "reported-memory", Advice, Note,
        "An agent has reported less memory on a machine type than snugfit expects, and the \
         message says whether that figure is used.";
    StaleComment = "stale-comment", Advice, Note,
        "The comment on an edited line may no longer be true.";
    ParameterDefault = "parameter-default", Advice, Note,
        "The edit changes a parameter's default, which an existing stack does not pick up.";
    ReadOnlyKeys = "read-only-keys", Advice, Note,
        "The file has read-only keys, which have to be removed before it is registered.";
    SlowerAfterChange = "slower-after-change", Advice, Warning,
        "Tasks take longer since the workload's memory, CPUs or machine type changed, by more \
         than noise and input size explain.";
    MoreFailures = "more-failures", Advice, Warning,
        "A larger share of the runs goes wrong since the workload's memory, CPUs or machine type \
         changed.";
    PastTimeLimit = "past-time-limit", Advice, Warning,
        "Recorded runs took longer than the job file's time limit.";
}
