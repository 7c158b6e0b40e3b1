//! These cases cover the findings about reading, editing and instrumenting a job file.

use super::job::{Job, aws, gcp, slurm};
use crate::support::jobs::definition;

/// Returns a job definition with a command, which the agent can wrap.
fn with_command() -> Job {
    let mut job = definition(2.0, 4000);
    job["containerProperties"]["command"] = serde_json::json!(["work"]);
    Job::new("job.json", job)
}

cases! {
    unreadable: error, "not valid YAML or JSON",
        Job::new("job.yaml", "taskGroups: [").check("");
    uneditable: error, "By hand",
        gcp("memoryMib: &shared 4000", "", "").advise("--memory 2G --cpus 2");
    placeholder: warning, "this is a placeholder, so nothing is edited",
        gcp("memoryMib: '${MEMORY}'", "", "").advise("--memory 2G --cpus 2");
    write_failed: error, "cannot write missing/job.sh",
        slurm("--mem=8G", "work").advise("--memory 2G --cpus 1 --output missing/job.sh");
    stale_comment: note, "the comment on this line may no longer be true",
        slurm("--mem=8G # measured in May", "work").advise("--memory 2G --cpus 1");

    cannot_instrument: error, "the script has its own --export",
        slurm("--export=NONE", "work").instrument("--workload w");
    cannot_wrap: error, "only its image knows its command",
        aws(2, 4000).instrument("--wrap");
    agent_needed: warning, "the image must hold the agent at /opt/agent",
        with_command().instrument("--wrap --agent /opt/agent");
    profiles_vanish: warning, "no writable bucket or share was found",
        with_command().instrument("--wrap");
}
