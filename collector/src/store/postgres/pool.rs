//! A pool of connections to PostgreSQL, which tolerates a restart of the database at any time.

use std::{
    env,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use percent_encoding::percent_decode_str;
use postgres::{
    Client, Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{error::Cause, tls};

const MAX_IDLE_CONNECTIONS: usize = 12;
/// The settings of each connection. The timeouts stop a collector that freezes during a write from
/// blocking the others for ever, and a synchronous commit makes an acknowledged write durable.
const SESSION_SETTINGS: &str = "SET lock_timeout = '20s'; \
    SET idle_in_transaction_session_timeout = '15s'; \
    SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Client>>,
}

impl Pool {
    /// Creates a pool without connecting. No error quotes the URL, which may hold a password.
    pub(super) fn new(url: &str) -> Result<Self, Cause> {
        // The TLS parameters are handled here, because the `postgres` crate rejects `sslrootcert`
        // and the `verify-*` modes.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut ssl_mode = None;
        let mut root_path = None;
        let mut other_parameters = Vec::new();
        for pair in query.split('&') {
            if let Some(mode) = pair.strip_prefix("sslmode=") {
                ssl_mode.get_or_insert(mode);
            } else if let Some(path) = pair.strip_prefix("sslrootcert=") {
                root_path.get_or_insert(percent_decode_str(path).decode_utf8_lossy());
            } else {
                other_parameters.push(pair);
            }
        }
        let plain_url = format!("{base}?{}", other_parameters.join("&"));
        let mut config: Config = plain_url.parse().map_err(Cause::InvalidUrl)?;
        let ssl_mode = match ssl_mode {
            Some("disable") => SslMode::Disable,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            None | Some("prefer" | "allow") if root_path.is_none() && is_local(&config) => {
                SslMode::Disable
            }
            None | Some("prefer" | "allow") => SslMode::Require,
            Some(_) => return Err(Cause::InvalidSslMode),
        };
        config
            .ssl_mode(ssl_mode)
            .application_name("snugfit-collector")
            .connect_timeout(Duration::from_secs(5))
            .tcp_user_timeout(Duration::from_secs(20))
            .keepalives_idle(Duration::from_secs(10));
        if config.get_password().is_none()
            && let Ok(password) = env::var("PGPASSWORD")
        {
            config.password(password);
        }
        let tls = match root_path.as_deref() {
            Some("system") => tls::connector(None)?,
            path => tls::connector(path)?,
        };
        Ok(Self {
            config,
            tls,
            idle: Mutex::default(),
        })
    }

    /// Runs `work` on a connection. An idle connection may turn out to be dead, in which case
    /// `work` runs again on a new one, so it has to be safe to repeat.
    pub(super) fn with_client<T>(
        &self,
        mut work: impl FnMut(&mut Client) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        let lock_idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let reused = lock_idle().pop();
            let is_new = reused.is_none();
            let mut client = match reused {
                Some(client) => client,
                None => self.connect()?,
            };
            match work(&mut client) {
                Ok(result) => {
                    let mut idle = lock_idle();
                    if idle.len() < MAX_IDLE_CONNECTIONS {
                        idle.push(client);
                    }
                    return Ok(result);
                }
                Err(error) if is_new => return Err(error),
                // If the database has restarted, the other idle connections are dead too.
                Err(_) => lock_idle().clear(),
            }
        }
    }

    fn connect(&self) -> Result<Client, Cause> {
        let mut client = tls::connect(&self.config, &self.tls)?;
        client.batch_execute(SESSION_SETTINGS)?;
        Ok(client)
    }
}

/// Returns whether every host that a configuration names is this machine.
fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local_host)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}
