//! The flags of `snugfit-agent watch`, and the loop that waits for events and uploads the reports.

use std::{
    os::fd::AsFd,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
        signalfd::SignalFd,
    },
    unistd::Pid,
};
use snugfit_proto::{Client, Home};

use super::{
    cloud::{Cloud, InstanceMetadata},
    end_poller::EndPoller,
    reporter::Reporter,
    selection::Selection,
    watcher::Watcher,
};
use crate::{
    kernel::{Kernel, cgroup::CgroupMonitor, exits::ExitListener, machine},
    log,
    options::CommonOptions,
    platform::{PlatformFlags, Platforms},
    upload::{Uploader, UploaderRole},
};

/// Together with the last samples, this timeout lets the agent stop within 5 s.
pub(super) const FLUSH_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub(crate) struct WatchArgs {
    /// Docker's data-root, which holds each container's labels
    #[arg(
        long,
        value_name = "DIR",
        env = "SNUGFIT_DOCKER_ROOT",
        default_value = "/var/lib/docker"
    )]
    pub(crate) docker_root: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    platforms: PlatformFlags,
    /// The firmware's description of the machine, which tells the cloud
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/sys/class/dmi/id",
        hide_short_help = true
    )]
    dmi: PathBuf,
    /// The cloud's metadata server, asked only on AWS and GCP
    #[arg(
        long,
        value_name = "URL",
        default_value = "http://169.254.169.254",
        hide_short_help = true
    )]
    metadata: String,
}

impl WatchArgs {
    pub(crate) fn cloud(&self) -> Option<Cloud> {
        Cloud::detect(&self.dmi, &self.metadata)
    }
}

/// Watches the machine until SIGTERM or SIGINT arrives.
pub(crate) fn run(kernel: &Kernel, args: &WatchArgs, common: &CommonOptions) -> anyhow::Result<()> {
    let home = Home::from_env()?;
    if let Some(connection) = common.connection() {
        // Invalid settings are reported here, because the uploader's thread would ignore them.
        Client::to(connection)?;
    }
    let event_loop = EventLoop::new(kernel, args, common)?;
    let destination = match common.collector() {
        Some(collector) => collector.into(),
        None => home.spool().display().to_string(),
    };
    log::print(format_args!("watching; profiles go to {destination}"));
    Ok(event_loop.run()?)
}

struct EventLoop {
    watcher: Watcher,
    uploader: Uploader,
    stop_signals: SignalFd,
    ends: EndPoller,
    exits: Option<ExitListener>,
    metadata: Arc<InstanceMetadata>,
}

/// What happened during one wait.
struct Events {
    is_stop_requested: bool,
    ended_processes: Vec<Pid>,
}

impl EventLoop {
    fn new(kernel: &Kernel, args: &WatchArgs, common: &CommonOptions) -> nix::Result<Self> {
        let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        stop_signals.thread_block()?;
        // The limit on open files is raised because each container takes several descriptors.
        if let Ok((_soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        let mut uploader = Uploader::new(kernel, common.connection(), UploaderRole::Watch);
        uploader.start();
        let exits = ExitListener::new();
        if let Err(error) = &exits {
            log::warn(format_args!(
                "cannot follow exits ({error}), so before Linux 6.15 only Docker's containers \
                 have an outcome"
            ));
        }
        let cgroups = CgroupMonitor::new(kernel);
        if let Err(error) = &cgroups {
            log::warn(format_args!("{error}, so no containers will be found"));
        }
        let metadata = match args.cloud() {
            Some(cloud) => cloud.poll_in_background(),
            None => Arc::default(),
        };
        let platforms = Platforms::new(kernel, common.scope(), &args.platforms);
        let reporter = Reporter::new(machine::describe(), metadata.clone());
        Ok(Self {
            watcher: Watcher::new(
                kernel,
                platforms,
                args.selection.clone(),
                cgroups.ok(),
                &args.docker_root,
                reporter,
            ),
            uploader,
            stop_signals: SignalFd::new(&stop_signals)?,
            ends: EndPoller::new()?,
            exits: exits.ok(),
            metadata,
        })
    }

    fn run(mut self) -> nix::Result<()> {
        let mut has_reported_preemption = false;
        loop {
            let events = self.wait()?;
            self.handle(&events);
            if events.is_stop_requested {
                self.watcher.report_all_and_stop();
                self.flush(FLUSH_TIMEOUT);
                return Ok(());
            }
            if self.metadata.is_preempted() && !has_reported_preemption {
                has_reported_preemption = true;
                self.watcher.report_all();
                self.flush(Duration::ZERO);
            }
        }
    }

    /// Waits until a sample is due, a main process ends, a cgroup appears or a stop signal comes.
    fn wait(&mut self) -> nix::Result<Events> {
        let readable = |descriptor| PollFd::new(descriptor, PollFlags::POLLIN);
        self.ends.follow(self.watcher.running_pidfds());
        let mut sources = vec![
            readable(self.stop_signals.as_fd()),
            readable(self.ends.descriptor()),
        ];
        if let Some(descriptor) = self.watcher.cgroup_events() {
            sources.push(readable(descriptor));
        }
        let timeout = self
            .watcher
            .next_deadline()
            .saturating_duration_since(Instant::now());
        match ppoll(&mut sources, Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error),
        }
        let is_ready = |source: &PollFd<'_>| source.any().unwrap_or(true);
        let ended_processes = if is_ready(&sources[1]) {
            self.ends.take_ended()
        } else {
            Vec::new()
        };
        Ok(Events {
            is_stop_requested: is_ready(&sources[0]),
            ended_processes,
        })
    }

    fn handle(&mut self, events: &Events) {
        let now = Instant::now();
        for &pid in &events.ended_processes {
            self.watcher.note_ended(pid, now);
        }
        if let Some(exits) = &self.exits {
            while let Some((pid, exit_code)) = exits.next_exit() {
                self.watcher.note_exit_code(pid, exit_code, now);
            }
        }
        self.watcher.work(now);
        self.submit_reports();
    }

    fn submit_reports(&mut self) {
        self.uploader.submit(self.watcher.take_reports());
    }

    fn flush(&mut self, timeout: Duration) {
        self.submit_reports();
        self.uploader.flush(timeout);
    }
}
