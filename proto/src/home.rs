//! The folder in which snugfit keeps its state on one machine.

use std::{
    env, io,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `SNUGFIT_HOME`, else `snugfit` in the user's XDG state folder.
    pub fn from_env() -> io::Result<Self> {
        let folder = |name| {
            env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        folder("SNUGFIT_HOME")
            .or_else(|| Some(folder("XDG_STATE_HOME")?.join("snugfit")))
            .or_else(|| Some(env::home_dir()?.join(".local/state/snugfit")))
            .map(Self)
            .ok_or_else(|| io::Error::other("there is no home folder; set SNUGFIT_HOME"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    /// Imported machine types and prices.
    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog.json")
    }

    pub fn jsv_snapshot(&self) -> PathBuf {
        self.0.join("jsv.jsonl")
    }

    /// The store that `recommend` opens when no collector is set.
    pub fn embedded_store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Apart from the embedded store, which a running collector would otherwise lock for good.
    pub fn collector_store(&self) -> PathBuf {
        self.0.join("collector")
    }
}
