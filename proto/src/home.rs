//! The folder in which snugfit keeps its state on one machine.

use std::{
    env, io,
    path::{Path, PathBuf},
};

/// The path of snugfit's state folder, which may not exist yet.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Returns the folder that `SNUGFIT_HOME` names, or else `snugfit` in the user's XDG state
    /// folder.
    pub fn from_env() -> io::Result<Self> {
        if let Some(folder) = path_from_env("SNUGFIT_HOME") {
            Ok(Self(folder))
        } else if let Some(state) = path_from_env("XDG_STATE_HOME") {
            Ok(Self(state.join("snugfit")))
        } else if let Some(home) = env::home_dir() {
            Ok(Self(home.join(".local/state/snugfit")))
        } else {
            Err(io::Error::other(
                "there is no home folder; set SNUGFIT_HOME",
            ))
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the folder in which profiles wait until they are delivered to a store.
    pub fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    /// Returns the file that holds imported machine types and prices.
    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog.json")
    }

    /// Returns the file that holds the snapshot for Grid Engine's job submission verifier (JSV).
    pub fn jsv_snapshot(&self) -> PathBuf {
        self.0.join("jsv.jsonl")
    }

    /// Returns the folder that records how far each scheduler's accounting has been imported.
    pub fn import_bookmarks(&self) -> PathBuf {
        self.path().join("imported")
    }

    /// Returns the folder of the store that `recommend` opens when no collector is set.
    pub fn embedded_store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Returns the default folder of a collector's store. It differs from the embedded store,
    /// because a running collector holds its store's lock and would keep `recommend` out.
    pub fn collector_store(&self) -> PathBuf {
        self.0.join("collector")
    }
}

/// Returns the path in an environment variable, treating an empty value as unset.
fn path_from_env(variable: &str) -> Option<PathBuf> {
    match env::var_os(variable) {
        Some(path) if !path.is_empty() => Some(path.into()),
        _ => None,
    }
}
