//! What happens to a profile once its task has ended. Every failure here is only a warning.

use std::{fs::File, io::Write, time::Duration};

use anyhow::{Context, bail};
use snugfit_proto::{Client, Home, Profile, Receipt, Store};

use crate::{Destination, Removal, Spool, deadline, warn};

/// With start-up and exit, this keeps the agent's delay to a task within 2 s.
pub(crate) const TIME_ALLOWED: Duration = Duration::from_millis(1700);

pub(crate) fn hand_over(
    profile: Profile,
    json: Option<File>,
    collector: Option<&str>,
    time_allowed: Duration,
) {
    let url = collector.map(str::to_owned);
    if deadline::within(time_allowed, move || save_and_send(profile, json, url)).is_none() {
        warn(match collector {
            Some(url) => format!("gave up waiting for {url}; what is unsent stays in the spool"),
            None => "gave up waiting for the profile to be saved".into(),
        });
    }
}

fn save_and_send(profile: Profile, json: Option<File>, url: Option<String>) {
    let spool = save(&profile, Destination::given(url.as_deref()));
    let spool = spool.inspect_err(|error| warn(format_args!("{error:#}"))).ok();
    if let Some(Err(error)) = json.map(|mut file| file.write_all(profile.to_json_line().as_bytes()))
    {
        warn(format_args!("cannot write the --json file: {error}"));
    }
    let Some(url) = url else { return };
    let sent = match spool {
        Some(spool) => send_spool(&spool, &url).context("the profile waits in the spool"),
        None => send_unspooled(profile, &url).context("the profile is lost"),
    };
    if let Err(error) = sent {
        warn(format_args!("{error:#}"));
    }
}

fn save(profile: &Profile, destination: Destination) -> anyhow::Result<Spool> {
    let spool = Spool::of(&Home::from_env().context("cannot save the profile")?);
    spool.put(profile, destination)?;
    Ok(spool)
}

fn send_spool(spool: &Spool, url: &str) -> anyhow::Result<()> {
    spool.deliver(&Client::new(url)?, Removal::All)?.problems.iter().for_each(warn);
    Ok(())
}

fn send_unspooled(profile: Profile, url: &str) -> anyhow::Result<()> {
    match Client::new(url)?.report(vec![profile])?.pop() {
        Some(Receipt::Rejected(reason) | Receipt::Retry(reason)) => bail!(reason),
        _ => Ok(()),
    }
}
