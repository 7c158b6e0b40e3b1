//! Saves, writes and sends a profile after its command has ended.
//!
//! Every failure here is only a warning, and no step can use up the time of the steps after it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};
use snugfit_proto::{Client, Connection, Profile, Receipt, Store, open_own_stream};

use super::budget::TimeBudget;
use crate::{
    log,
    upload::{Destination, Spool, Uploader},
};

/// The disk gets this share of the time budget to make the profile durable.
const SYNC_SHARE: f64 = 0.2;

/// The file or stream that `--json` names.
pub(super) struct JsonOutput {
    path: PathBuf,
    /// The open stream, if the path names one of the agent's own, such as `/dev/stdout`.
    stream: Option<io::Result<File>>,
}

impl JsonOutput {
    /// Resolves `path`. This must happen before the command starts, because the agent then gives up
    /// its standard output and `/dev/stdout` no longer leads to it.
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            stream: open_own_stream(&path),
            path,
        }
    }

    fn write(self, json: &str) -> anyhow::Result<()> {
        let written = match self.stream {
            Some(Ok(mut stream)) => stream.write_all(json.as_bytes()),
            Some(Err(error)) => Err(error),
            None => fs::write(&self.path, json),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Saves the profile in the spool, writes it to `json_output`, and sends it to the collector.
pub(super) fn deliver(
    profile: &Profile,
    uploader: Uploader,
    json_output: Option<JsonOutput>,
    connection: Option<&Connection>,
    mut budget: TimeBudget,
) {
    let collector = connection.and_then(Connection::urls);
    let destination = Destination::given(collector);
    let to_save = profile.clone();
    let saved = attempt(&mut budget, 0.6, "the spool", move || {
        let spool = Spool::from_env().context("cannot save the profile")?;
        let file = spool.write(&to_save, destination)?;
        Ok((spool, file))
    });
    let (spool, file) = saved.unzip();
    if let Some(output) = json_output {
        let json = profile.to_json_line();
        attempt(&mut budget, 0.5, "the --json file", move || {
            output.write(&json)
        });
    }
    let mut is_delivered = false;
    if let (Some(collector), Some(connection)) = (collector, connection.cloned()) {
        let to_send = profile.clone();
        let consequence = match spool {
            Some(_) => "the profile waits in the spool",
            None => "the profile may be lost",
        };
        let awaited = format!("{collector}; {consequence}");
        let sent = attempt(&mut budget, 1.0 - SYNC_SHARE, &awaited, move || {
            send(to_send, spool, &connection).context(consequence)
        });
        is_delivered = sent.is_some();
    }
    if let Some(file) = file {
        // The kernel writes the file out in any case, so a slow disk is not waited for. The
        // checkpoints stay until the profile would survive a power cut, here or on the collector.
        let share = if collector.is_some() { 1.0 } else { SYNC_SHARE };
        let synced = budget.spend(share, move |_| {
            if !is_delivered {
                file.sync()?;
            }
            uploader.remove_checkpoints();
            anyhow::Ok(())
        });
        if let Some(Err(error)) = synced {
            log::warn(format_args!("{error:#}"));
        }
    }
}

/// Runs `step` within `share` of the budget, and prints a warning if it fails or times out.
/// `awaited` names what the step waits for.
fn attempt<T: Send + 'static>(
    budget: &mut TimeBudget,
    share: f64,
    awaited: &str,
    step: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Option<T> {
    match budget.spend(share, |_deadline| step()) {
        Some(Ok(value)) => return Some(value),
        Some(Err(error)) => log::warn(format_args!("{error:#}")),
        None => log::warn(format_args!("gave up waiting for {awaited}")),
    }
    None
}

/// Sends the outbound profiles in `spool`, or sends `profile` from memory if it could not be saved.
fn send(profile: Profile, spool: Option<Spool>, connection: &Connection) -> anyhow::Result<()> {
    let collector = Client::to(connection)?.hurried();
    if let Some(spool) = spool {
        for problem in spool.deliver_outbound(&collector)?.problems {
            log::warn(problem);
        }
        return Ok(());
    }
    match collector.report(vec![profile])?.pop() {
        Some(Receipt::Rejected(reason) | Receipt::Retry(reason)) => bail!(reason),
        _ => Ok(()),
    }
}
