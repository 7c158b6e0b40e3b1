//! What happens to a profile once its task has ended. Every failure here is only a warning, and no
//! step can use up the time of the next.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};
use snugfit_proto::{Client, Connection, Home, Profile, Receipt, Store, open_own_stream};

use crate::{Destination, Removal, Spool, budget::Budget, courier::Courier, warn};

/// Where `--json` points.
pub(crate) struct JsonCopy {
    path: PathBuf,
    stream: Option<io::Result<File>>,
}

impl JsonCopy {
    /// Call it before the command starts: `/dev/stdout` means something else afterwards.
    pub(crate) fn to(path: PathBuf) -> Self {
        Self {
            stream: open_own_stream(&path),
            path,
        }
    }

    fn write(self, json: &str) -> anyhow::Result<()> {
        let written = match self.stream {
            Some(stream) => stream.and_then(|mut file| file.write_all(json.as_bytes())),
            None => fs::write(&self.path, json),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub(crate) fn hand_over(
    profile: &Profile,
    courier: Courier,
    copy: Option<JsonCopy>,
    connection: Option<&Connection>,
    mut budget: Budget,
) {
    let collector = connection.and_then(Connection::urls);
    let (own, destination) = (profile.clone(), Destination::given(collector));
    let spool = attempt(&mut budget, 0.6, "the spool", move || {
        save(&own, destination).inspect(|_| courier.withdraw_checkpoints())
    });
    if let Some(copy) = copy {
        let json = profile.to_json_line();
        attempt(&mut budget, 0.5, "the --json file", move || {
            copy.write(&json)
        });
    }
    if let Some((collector, connection)) = collector.zip(connection.cloned()) {
        let own = profile.clone();
        let fate = if spool.is_some() {
            "the profile waits in the spool"
        } else {
            "the profile may be lost"
        };
        attempt(
            &mut budget,
            1.0,
            &format!("{collector}; {fate}"),
            move || send(own, spool, &connection).context(fate),
        );
    }
}

fn attempt<T: Send + 'static>(
    budget: &mut Budget,
    share: f64,
    what: &str,
    step: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Option<T> {
    let outcome = budget
        .spend(share, |_| step())
        .with_context(|| format!("gave up waiting for {what}"));
    outcome
        .flatten()
        .inspect_err(|error| warn(format_args!("{error:#}")))
        .ok()
}

fn save(profile: &Profile, destination: Destination) -> anyhow::Result<Spool> {
    let spool = Spool::of(&Home::from_env().context("cannot save the profile")?);
    spool.put(profile, destination)?;
    Ok(spool)
}

fn send(profile: Profile, spool: Option<Spool>, connection: &Connection) -> anyhow::Result<()> {
    let collector = Client::to(connection)?.hurried();
    if let Some(spool) = spool {
        spool
            .deliver(&collector, Removal::All)?
            .problems
            .iter()
            .for_each(warn);
    } else if let Some(Receipt::Rejected(why) | Receipt::Retry(why)) =
        collector.report(vec![profile])?.pop()
    {
        bail!(why);
    }
    Ok(())
}
