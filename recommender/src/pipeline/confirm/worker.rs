//! The worker is a second `recommend` process that measures one run with the agent.
//!
//! The agent reads limits and counters from its own cgroup, so it has to be inside the limit. The
//! main process stays outside, where the limit cannot kill it. The two exchange files in a private
//! folder, because a launcher such as `systemd-run` may expand the arguments that it passes on.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use snugfit_engine::resource::Allocation;
use snugfit_proto::{Bytes, MilliCpu, Profile, Workload};

use super::{cgroup, error::MissingLimit, interrupts};
use crate::pipeline::{error::Error, measure};

/// The main process writes the [`Request`] to this file.
pub(super) const REQUEST_FILE: &str = "request.json";
/// The worker writes the folder of its memory cgroup to this file before it starts the command.
pub(super) const CGROUP_FILE: &str = "cgroup.json";
/// The worker writes the [`Reply`] to this file.
pub(super) const REPLY_FILE: &str = "reply.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The command and its arguments. If there are none, the worker only verifies the limits.
    pub(super) command: Vec<OsString>,
    pub(super) workload: Workload,
    /// The folders of the cgroups that the worker moves itself into.
    pub(super) cgroups: Vec<PathBuf>,
    /// The bytes of memory and thousandths of a CPU that the worker has to find itself limited to.
    pub(super) limits: Option<(u64, u32)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    LimitsVerified,
    NotLimited(MissingLimit),
    /// The command could not be run, for the reason that the agent gave.
    NotRun(String),
    /// The command has ended. Its profile is absent if measuring broke down.
    Ended(Option<Box<Profile>>),
}

/// Carries out the request in `folder`, and leaves the reply there.
pub(crate) fn run_worker(folder: &Path) -> Result<(), Error> {
    interrupts::unblock_inherited();
    let request: Request = load(folder, REQUEST_FILE).map_err(Error::CannotSupervise)?;
    let reply = |reply: Reply| save(folder, REPLY_FILE, &reply).map_err(Error::CannotSupervise);
    for cgroup in &request.cgroups {
        // A refusal shows up when the limits are verified.
        let _ = fs::write(cgroup.join("cgroup.procs"), process::id().to_string());
    }
    if let Some((bytes, milli_cpus)) = request.limits {
        let size = Allocation {
            memory: Bytes(bytes),
            cpu: MilliCpu(milli_cpus),
        };
        match cgroup::verify_limits(size) {
            Ok(cgroup) => save(folder, CGROUP_FILE, &cgroup).map_err(Error::CannotSupervise)?,
            Err(missing) => return reply(Reply::NotLimited(missing)),
        }
    }
    let Some((program, arguments)) = request.command.split_first() else {
        return reply(Reply::LimitsVerified);
    };
    match measure::run(program, arguments, request.workload) {
        // `finished` keeps signals blocked until the reply is saved.
        Ok(mut finished) => {
            if request.limits.is_none() {
                measure::warn_if_incomplete(finished.status, finished.left_processes_running);
            }
            reply(Reply::Ended(finished.profile.take().map(Box::new)))
        }
        Err(error) => reply(Reply::NotRun(error.to_string())),
    }
}

pub(super) fn save(folder: &Path, name: &str, value: &impl Serialize) -> io::Result<()> {
    fs::write(folder.join(name), serde_json::to_vec(value)?)
}

pub(super) fn load<T: DeserializeOwned>(folder: &Path, name: &str) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(folder.join(name))?)?)
}
