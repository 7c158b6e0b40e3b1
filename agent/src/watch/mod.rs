//! `snugfit-agent watch`: one thread finds and samples every task, and never waits for a disk or a
//! network.

mod ray;
mod step;
mod tasks;
mod watched;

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
use snugfit_proto::{Client, Home, Machine, Profile};

use self::{ray::RayWatch, tasks::Tasks, watched::Watched};
use crate::{
    CommonOptions,
    cloud::{Cloud, News},
    courier::{Courier, Failures},
    discover::{
        Cgroups, Containers, Exits, JobStart, Newcomers, Process, RayFlags, RayNode, Script,
    },
    measure, say, warn,
};

/// How often new processes are looked for.
const SCAN: Duration = Duration::from_millis(250);
/// With the last samples, this keeps a stop within 5 s.
const FLUSH_PATIENCE: Duration = Duration::from_secs(4);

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
    ray: RayFlags,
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

/// Puts every task's ticks at the same moments, so that one waking serves them all.
#[derive(Clone, Copy)]
struct Grid(Instant);

impl Grid {
    fn next(self, now: Instant, tick: Duration) -> Instant {
        let into_tick = now.saturating_duration_since(self.0).as_nanos() % tick.as_nanos();
        now + tick - Duration::from_nanos(into_tick as u64)
    }
}

struct Reporter {
    courier: Courier,
    machine: Machine,
    news: Arc<News>,
}

impl Reporter {
    fn report(&mut self, watched: &mut Watched) {
        self.report_with(watched, |_| ());
    }

    fn report_with(&mut self, watched: &mut Watched, amend: impl FnOnce(&mut Profile)) {
        self.machine.machine_type = self.news.machine_type();
        let Some(mut profile) = watched.profile(&self.machine, self.news.is_preempted()) else {
            return;
        };
        amend(&mut profile);
        if watched.has_ended() {
            self.courier
                .post_final(profile.as_read_at(crate::run::now()));
        } else {
            self.courier.post_checkpoint(profile);
        }
    }
}

struct Watcher<'a> {
    args: &'a WatchArgs,
    scope: Option<&'a str>,
    grid: Grid,
    stop: SignalFd,
    cgroups: Option<Cgroups>,
    containers: Containers,
    exits: Option<Exits>,
    newcomers: Newcomers,
    next_scan: Instant,
    tasks: Tasks,
    ray: Option<RayWatch<'a>>,
    reporter: Reporter,
}

/// Returns on SIGTERM or SIGINT.
pub(crate) fn run(args: &WatchArgs, common: &CommonOptions) -> anyhow::Result<()> {
    let home = Home::from_env()?;
    common.connection().map(Client::to).transpose()?;
    let mut watcher = Watcher::new(args, common)?;
    say(format_args!(
        "watching; profiles go to {}",
        common
            .collector()
            .map_or(home.spool().display().to_string(), String::from)
    ));
    let mut knows_of_preemption = false;
    while watcher.wait_and_work()? {
        if watcher.reporter.news.is_preempted()
            && !std::mem::replace(&mut knows_of_preemption, true)
        {
            watcher
                .ray
                .iter_mut()
                .for_each(|ray| ray.report(&mut watcher.reporter, false));
            watcher.flush(Duration::ZERO);
        }
    }
    watcher
        .ray
        .iter_mut()
        .for_each(|ray| ray.stop(&mut watcher.reporter));
    watcher.flush(FLUSH_PATIENCE);
    Ok(())
}

impl<'a> Watcher<'a> {
    fn new(args: &'a WatchArgs, common: &'a CommonOptions) -> anyhow::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block()?;
        // Each container takes several descriptors.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let mut courier = Courier::new(common.connection(), Failures::Told);
        courier.start();
        let exits = Exits::listen().inspect_err(|error| {
            warn(format_args!(
                "cannot follow exits ({error}), so before Linux 6.15 only Docker's containers have an outcome"
            ));
        });
        let cgroups = Cgroups::watch()
            .inspect_err(|error| warn(format_args!("{error:#}, so no containers will be found")));
        Ok(Self {
            args,
            scope: common.scope(),
            grid: Grid(Instant::now()),
            stop: SignalFd::new(&signals)?,
            cgroups: cgroups.ok(),
            containers: Containers::new(&args.docker_root, common.scope()),
            exits: exits.ok(),
            newcomers: Newcomers::new(),
            next_scan: Instant::now(),
            tasks: Tasks::default(),
            ray: None,
            reporter: Reporter {
                courier,
                machine: measure::machine(),
                news: args.cloud().map(Cloud::follow).unwrap_or_default(),
            },
        })
    }

    /// False if we were told to stop.
    fn wait_and_work(&mut self) -> anyhow::Result<bool> {
        let (is_stopped, ended) = self.wait()?;
        let now = Instant::now();
        ended
            .into_iter()
            .for_each(|pid| self.tasks.note_exit(pid, None, now));
        for (pid, code) in self.exits.iter().flat_map(Exits::take) {
            self.tasks.note_exit(pid, Some(code), now);
        }
        // First, since an ended container's cgroup is about to be removed.
        self.tasks.sample(now, self.grid, &mut self.reporter);
        self.discover(now);
        self.ray
            .take_if(|ray| ray.next_look <= now && !ray.look(now, self.grid, &mut self.reporter));
        Ok(!is_stopped)
    }

    /// Gives whether we were told to stop, and the main processes that have ended.
    fn wait(&self) -> anyhow::Result<(bool, Vec<Pid>)> {
        let deadlines = [
            self.tasks.next_sample(),
            self.containers.next_look(),
            self.ray.as_ref().map(|ray| ray.next_look),
        ];
        let deadline = deadlines
            .into_iter()
            .flatten()
            .fold(self.next_scan, Instant::min);
        let (pids, alarms): (Vec<_>, Vec<_>) = self.tasks.alarms().unzip();
        let sources = [self.stop.as_fd()]
            .into_iter()
            .chain(alarms)
            .chain(self.cgroups.as_ref().map(Cgroups::descriptor));
        let mut sources: Vec<_> = sources
            .map(|source| PollFd::new(source, PollFlags::POLLIN))
            .collect();
        match ppoll(
            &mut sources,
            Some(deadline.saturating_duration_since(Instant::now()).into()),
            None,
        ) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let is_ready = |source: &PollFd<'_>| source.any().unwrap_or(true);
        let ended = pids
            .into_iter()
            .zip(&sources[1..])
            .filter(|(_, alarm)| is_ready(alarm));
        Ok((is_ready(&sources[0]), ended.map(|(pid, _)| pid).collect()))
    }

    fn discover(&mut self, now: Instant) {
        self.cgroups
            .iter_mut()
            .for_each(|cgroups| self.containers.notice(cgroups, now));
        self.containers
            .take_started(now)
            .into_iter()
            .for_each(|found| self.tasks.add_container(found));
        if now < self.next_scan {
            return;
        }
        self.next_scan = self.grid.next(now, SCAN);
        let with_variables = |process: Process| (process.variables().unwrap_or_default(), process);
        let newcomers: Vec<_> = self
            .newcomers
            .take()
            .into_iter()
            .map(with_variables)
            .collect();
        // Jobs first, since a process that has left one may have a lower id.
        for (variables, process) in &newcomers {
            if let Some(start) = JobStart::recognise(process, variables, self.scope) {
                self.tasks.add_job(start, process);
            }
        }
        for (variables, process) in newcomers {
            self.tasks.adopt_into_job(process.pid, &variables);
            Script::recognise(&process, &variables, self.scope)
                .into_iter()
                .for_each(|found| self.tasks.add_script(found));
            match (RayNode::recognise(&process), &mut self.ray) {
                (Some(found), Some(ray)) => ray.add(found, &mut self.reporter),
                (Some(found), None) => {
                    self.ray = Some(RayWatch::new(found, &self.args.ray, self.scope))
                }
                (None, _) => {}
            }
        }
    }

    fn flush(&mut self, patience: Duration) {
        self.tasks.report_all(self.grid, &mut self.reporter);
        self.reporter.courier.flush(patience);
    }
}
