//! Prints what a command requested and used, by handing its profile to `recommend job`.

use std::{
    env,
    io::{self, Write},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use snugfit_proto::Profile;

use crate::{log, options::CommonOptions};

/// The summary may delay the end of a task by this long at most.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Prints the summary to stderr. A failure is only a warning.
pub(super) fn print(profile: &Profile, common: &CommonOptions) {
    if let Err(error) = run_recommend(profile, common) {
        log::warn(format_args!(
            "there is no summary, since `recommend` beside the agent failed: {error}"
        ));
    }
}

fn run_recommend(profile: &Profile, common: &CommonOptions) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?.with_file_name("recommend"));
    // An empty collector keeps a `snugfit.toml` in the task's folder from naming one.
    command.args([
        "job",
        "-",
        "--collector",
        common.collector().unwrap_or_default(),
    ]);
    command.args(common.scope().map(|scope| format!("--scope={scope}")));
    let mut child = command.stdin(Stdio::piped()).stdout(io::stderr()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        let json = profile.to_json_line();
        // A write to a program that has stopped reading must not hold up the agent.
        thread::Builder::new().spawn(move || stdin.write_all(json.as_bytes()))?;
    }
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > TIMEOUT {
            child.kill()?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
