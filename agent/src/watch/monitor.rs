//! `snugfit-agent monitor`, which measures a Cromwell task from the task's monitoring script.
//!
//! Cromwell starts that script beside the task's own, keeps its output, and may kill it as soon as
//! the task has ended. Each report is therefore also printed at once.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use nix::unistd::Pid;

use super::{grid::SampleGrid, main_process::MainProcess, reporter::Reporter, task::WatchedTask};
use crate::{
    kernel::{Kernel, machine, process::Process},
    measure::{Probe, Roots},
    options::CommonOptions,
    platform::{Invocation, PlatformFlags, Platforms},
    upload::{Uploader, UploaderRole},
};

/// Cromwell's script writes the command's exit code to the first file, and later renames it.
const EXIT_CODE_FILES: [&str; 2] = ["rc.tmp", "rc"];
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn run(kernel: &Kernel, common: &CommonOptions) -> anyhow::Result<()> {
    let (script, folder) = wait_for_script(kernel)?;
    let platforms = Platforms::new(kernel, common.scope(), &PlatformFlags::default());
    let task = platforms.monitored_task(&script);
    let mut probe = Probe::for_process(kernel, script.pid);
    probe.adopt(script.pid);
    let mut watched = WatchedTask::new(kernel, task, script.started(), &probe);
    watched.add_part(probe, Roots::Adopted, Some(MainProcess::new(&script, None)));
    // The script's processes outlive the command, and are none of its work.
    watched.has_job_script = true;

    let mut uploader = Uploader::new(kernel, common.connection(), UploaderRole::Watch);
    uploader.start();
    let mut reporter = Reporter::new(machine::describe(), Arc::default());
    let grid = SampleGrid::new(Instant::now());
    loop {
        let now = Instant::now();
        if let Some(code) = exit_code(&folder) {
            let script = &mut watched.main_processes[0];
            script.exit_code = Some(code);
            script.mark_ended(now);
            watched.next_sample = now;
        }
        if watched.next_sample <= now {
            watched.sample(now, grid);
        }
        let is_finished = watched.try_finish(now);
        if is_finished || watched.take_due_checkpoint(now) {
            reporter.report(&mut watched);
            let reports = reporter.take_reports();
            for report in &reports {
                io::stdout().write_all(report.profile().to_json_line().as_bytes())?;
            }
            uploader.submit(reports);
        }
        if is_finished {
            uploader.flush(super::subcommand::FLUSH_TIMEOUT);
            return Ok(());
        }
        thread::sleep(POLL_INTERVAL.min(watched.next_sample.saturating_duration_since(now)));
    }
}

fn exit_code(folder: &Path) -> Option<i32> {
    let read = |name: &&str| {
        fs::read_to_string(folder.join(name))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    EXIT_CODE_FILES.iter().find_map(read)
}

/// Returns the shell that runs the script in the current folder, and that folder.
fn wait_for_script(kernel: &Kernel) -> anyhow::Result<(Process, PathBuf)> {
    let here = fs::canonicalize(".").context("cannot find the current folder")?;
    let runs_script = |pid: Pid| {
        let process = kernel.process(pid);
        let folder = process.working_folder().read_link().unwrap_or_default();
        let folder = Invocation::new(process.command_line().words(), folder).cromwell_folder();
        folder.is_some_and(|folder| fs::canonicalize(folder).is_ok_and(|folder| folder == here))
    };
    let start = Instant::now();
    while start.elapsed() < START_TIMEOUT {
        // A shell's subshells have the same command as it has.
        let is_topmost =
            |process: &Process| runs_script(process.pid) && !runs_script(process.parent);
        if let Some(script) = kernel.processes().find(is_topmost) {
            return Ok((script, here));
        }
        thread::sleep(POLL_INTERVAL);
    }
    bail!(
        "no shell runs {}; start this from Cromwell's monitoring script, in the task's folder",
        here.join("script").display()
    )
}
