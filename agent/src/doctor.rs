//! `snugfit-agent doctor`: tries each thing that `watch` and `run` depend on.

use std::{
    fs,
    io::{self, Write},
};

use anyhow::{Context, ensure};
use nix::unistd::Pid;
use snugfit_proto::{Client, Home, Store, create_durable_folder};

use crate::{
    CommonOptions,
    discover::{Cgroups, Exits, Process},
    measure::{Location, Surroundings, Version, own_children},
    watch::WatchArgs,
};

/// Prints a line for each. False if profiles would have nowhere to go.
pub(crate) fn is_healthy(args: &WatchArgs, common: &CommonOptions) -> bool {
    let abilities = [
        ("Containers", containers(), "watch finds none"),
        (
            "Docker labels",
            docker(args),
            "containers are named by their variables alone",
        ),
        (
            "Scripts and Ray",
            others_processes(),
            "watch finds only this user's",
        ),
        (
            "Exit codes",
            Exits::listen()
                .map(|_| "from the kernel's events".into())
                .map_err(Into::into),
            "only Docker's containers have an outcome",
        ),
        (
            "run",
            run_method(),
            "it measures the process tree, which can miss brief peaks",
        ),
        ("Machine type", machine_type(args), "profiles name none"),
    ];
    let essentials = [("Spool", spool()), ("Collector", collector(common))];
    let print = |topic: &str, verdict: String| drop(writeln!(io::stdout(), "{topic:17}{verdict}"));
    for (topic, outcome, loss) in abilities {
        print(
            topic,
            outcome.map_or_else(
                |error| format!("limited: {error:#}, so {loss}"),
                |how| format!("ok: {how}"),
            ),
        );
    }
    for (topic, outcome) in &essentials {
        print(
            topic,
            outcome.as_ref().map_or_else(
                |error| format!("FAILED: {error:#}"),
                |how| format!("ok: {how}"),
            ),
        );
    }
    essentials.iter().all(|(_, outcome)| outcome.is_ok())
}

fn containers() -> anyhow::Result<String> {
    Cgroups::watch()?;
    let [memory] = Location::of("/proc/self", ["memory"]);
    let Location { version, mount, .. } = memory.context("no memory cgroup is mounted")?;
    Ok(format!(
        "cgroup {} in {}",
        if version == Version::V1 { "v1" } else { "v2" },
        mount.display()
    ))
}

fn docker(args: &WatchArgs) -> anyhow::Result<String> {
    let folder = args.docker_root.join("containers");
    fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(format!("in {}", folder.display()))
}

fn others_processes() -> anyhow::Result<String> {
    ensure!(own_children().is_some(), "/proc lists no children");
    Process::of(Pid::from_raw(1)).context("/proc hides others' processes")?;
    ensure!(nix::unistd::geteuid().is_root(), "this is not root");
    Ok("every user's processes can be read".into())
}

fn run_method() -> anyhow::Result<String> {
    Surroundings::observe()
        .cgroup_for_task()
        .map(|_| "measures with a cgroup".into())
}

fn machine_type(args: &WatchArgs) -> anyhow::Result<String> {
    let cloud = args
        .cloud()
        .context("the firmware is neither AWS's nor GCP's")?;
    Ok(format!(
        "{} on {}",
        cloud
            .machine_type()
            .context("the metadata server does not answer")?,
        cloud.name()
    ))
}

fn spool() -> anyhow::Result<String> {
    let folder = Home::from_env()?.spool();
    let trial = folder.join(format!("doctor-{}", Pid::this()));
    let written = create_durable_folder(&folder).and_then(|()| fs::write(&trial, "trial"));
    written
        .and(fs::remove_file(&trial))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(folder.display().to_string())
}

fn collector(common: &CommonOptions) -> anyhow::Result<String> {
    let Some((url, connection)) = common.collector().zip(common.connection()) else {
        return Ok("none is set, so profiles stay in the spool".into());
    };
    Client::to(connection)?.report(Vec::new())?;
    Ok(format!("{url} takes reports"))
}
