//! `snugfit-agent doctor`, which tries each thing that `watch` and `run` depend on.

mod service;

use std::{
    fmt::Display,
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use nix::unistd::{Pid, geteuid};
use snugfit_proto::{Client, Home, Store, create_durable_folder};

use self::service::ServiceSettings;
use crate::{
    kernel::{
        Kernel,
        cgroup::{CgroupError, CgroupMonitor, Membership, Version},
        exits::ExitListener,
    },
    measure::{CgroupSampler, InheritedLimits},
    options::CommonOptions,
    platform::{PlatformFlags, Platforms},
    watch::WatchArgs,
};

/// The result of one check. On success it describes how the feature works on this machine.
type Check = anyhow::Result<String>;

/// clap exits with this code if it refuses a flag.
const EXIT_USAGE: i32 = 2;
const SERVICE_SETTINGS: &str = "/etc/snugfit/agent.env";

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct DoctorArgs {
    #[command(flatten)]
    watch: WatchArgs,
    /// The service's settings, which are checked unless a collector is given
    /// [default: /etc/snugfit/agent.env, if it exists]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// The service's settings are already in the environment
    #[arg(long, hide = true)]
    as_service: bool,
}

/// Prints a line for each check, and returns false if profiles could not be saved or delivered.
pub(crate) fn run(kernel: &Kernel, args: &DoctorArgs, common: &CommonOptions) -> bool {
    const TOPIC: &str = "Settings";
    if args.as_service {
        return run_checks(kernel, &args.watch, common);
    }
    let path = args
        .settings
        .as_deref()
        .unwrap_or(Path::new(SERVICE_SETTINGS));
    let file = path.display();
    let consequence = "these checks are of this command's settings, and not the service's";
    match ServiceSettings::read(path) {
        Err(error) if args.settings.is_some() => {
            return print_required(TOPIC, Err(anyhow!("cannot read {file}: {error}")));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => {
            let check = Err(error).with_context(|| format!("cannot read {file}"));
            print_optional(TOPIC, check, consequence);
        }
        Ok(_) if common.collector().is_some() => {
            print_optional(TOPIC, Err(anyhow!("a collector was given")), consequence);
        }
        Ok(settings) => {
            print_line(
                TOPIC,
                format_args!("those of the service, from {file}, and any flags given here"),
            );
            for line in &settings.ignored_lines {
                let check = Err(anyhow!(
                    "line {line} does not set a variable that the agent knows"
                ));
                print_optional(TOPIC, check, "it has no effect on snugfit");
            }
            let error = match settings.run_doctor() {
                Ok(status) if status.code() != Some(EXIT_USAGE) => return status.success(),
                Ok(_) => anyhow!("the service would not start; correct {file}"),
                Err(error) => error.into(),
            };
            return print_required(TOPIC, Err(error));
        }
    }
    run_checks(kernel, &args.watch, common)
}

fn run_checks(kernel: &Kernel, args: &WatchArgs, common: &CommonOptions) -> bool {
    print_optional("Containers", check_containers(kernel), "watch finds none");
    print_optional(
        "Docker labels",
        check_docker(args),
        "containers are named by their variables alone",
    );
    print_optional(
        "Scripts and Ray",
        check_other_users(kernel),
        "watch finds only this user's",
    );
    print_schedulers(kernel);
    print_optional(
        "Exit codes",
        check_exit_events(),
        "only Docker's containers have an outcome",
    );
    print_optional(
        "run",
        check_cgroup_for_run(kernel),
        "it measures the process tree, which can miss brief peaks",
    );
    print_optional(
        "Machine type",
        check_machine_type(args),
        "profiles name none",
    );
    let can_save = print_required("Spool", check_spool());
    let can_deliver = print_required("Collector", check_collector(common));
    can_save && can_deliver
}

/// Prints whether each cluster scheduler runs jobs on this host.
fn print_schedulers(kernel: &Kernel) {
    let running: Vec<String> = kernel.processes().map(|process| process.name).collect();
    for daemon in Platforms::new(kernel, None, &PlatformFlags::default()).daemons() {
        let program = daemon.program;
        if running.iter().any(|name| name == program) {
            let check = check_other_users(kernel)
                .map(|_| format!("{program} runs here, and watch finds its jobs"));
            print_optional(daemon.title, check, "watch misses other users' jobs");
        } else {
            print_line(
                daemon.title,
                format_args!("not found: no {program} runs here"),
            );
        }
    }
}

/// Prints a check whose failure only limits the agent, in the way that `consequence` describes.
fn print_optional(topic: &str, check: Check, consequence: &str) {
    match check {
        Ok(how) => print_line(topic, format_args!("ok: {how}")),
        Err(error) => print_line(topic, format_args!("limited: {error:#}, so {consequence}")),
    }
}

/// Prints a check that the agent cannot work without, and returns whether it passed.
fn print_required(topic: &str, check: Check) -> bool {
    match &check {
        Ok(how) => print_line(topic, format_args!("ok: {how}")),
        Err(error) => print_line(topic, format_args!("FAILED: {error:#}")),
    }
    check.is_ok()
}

fn print_line(topic: &str, verdict: impl Display) {
    let _ = writeln!(io::stdout(), "{topic:17}{verdict}");
}

fn check_containers(kernel: &Kernel) -> Check {
    CgroupMonitor::new(kernel)?;
    let memory = Membership::for_agent(kernel).locate("memory");
    let memory = memory.ok_or(CgroupError::NotMounted)?;
    let version = match memory.version {
        Version::V1 => "v1",
        Version::V2 => "v2",
    };
    Ok(format!("cgroup {version} in {}", memory.mount.display()))
}

fn check_docker(args: &WatchArgs) -> Check {
    let folder = args.docker_root.join("containers");
    fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(format!("in {}", folder.display()))
}

fn check_other_users(kernel: &Kernel) -> Check {
    ensure!(kernel.own_children().is_some(), "/proc lists no children");
    let init = kernel.process(Pid::from_raw(1)).identity();
    ensure!(init.is_some(), "/proc hides others' processes");
    ensure!(geteuid().is_root(), "this is not root");
    Ok("every user's processes can be read".into())
}

fn check_exit_events() -> Check {
    ExitListener::new()?;
    Ok("from the kernel's events".into())
}

fn check_cgroup_for_run(kernel: &Kernel) -> Check {
    CgroupSampler::for_child(&InheritedLimits::for_child(kernel))?;
    Ok("measures with a cgroup".into())
}

fn check_machine_type(args: &WatchArgs) -> Check {
    let cloud = args
        .cloud()
        .context("the firmware is neither AWS's nor GCP's")?;
    let machine_type = cloud
        .machine_type()
        .context("the metadata server does not answer")?;
    Ok(format!("{machine_type} on {}", cloud.name()))
}

fn check_spool() -> Check {
    let folder = Home::from_env()?.spool();
    let trial = folder.join(format!("doctor-{}", Pid::this()));
    let written = create_durable_folder(&folder).and_then(|()| fs::write(&trial, "trial"));
    // A failed write may still have created the file, so it is removed in either case.
    let removed = fs::remove_file(&trial);
    written
        .and(removed)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(folder.display().to_string())
}

fn check_collector(common: &CommonOptions) -> Check {
    let (Some(url), Some(connection)) = (common.collector(), common.connection()) else {
        return Ok("none is set, so profiles stay in the spool".into());
    };
    Client::to(connection)?.report(Vec::new())?;
    Ok(format!("{url} takes reports"))
}
