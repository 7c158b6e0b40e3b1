//! This module takes a site's settings from the given files, and asks `qconf` for what they lack.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
};

use super::settings::{self, ParallelEnvironment, Settings};
use crate::platform::SiteCommands;

pub(super) const QCONF: &str = "qconf";

pub(super) struct GridEngineSite {
    /// The settings from the given files, or `None` if no file describes the site.
    given: Option<Settings>,
    /// The given settings, together with the hosts and the resources that `qconf` has added.
    completed: OnceCell<Settings>,
    /// What `qconf` has answered about each parallel environment that no file describes.
    queried_environments: RefCell<BTreeMap<String, Option<ParallelEnvironment>>>,
}

impl GridEngineSite {
    pub(super) fn from_texts(texts: &[&str]) -> Self {
        Self {
            given: (!texts.is_empty()).then(|| Settings::parse(texts)),
            completed: OnceCell::new(),
            queried_environments: RefCell::default(),
        }
    }

    /// Returns the site's settings. `qconf` is asked for the hosts and the queues only if no
    /// file describes the site, and for the resources if no file lists any.
    pub(super) fn settings(&self, commands: &SiteCommands) -> &Settings {
        self.completed.get_or_init(|| {
            let mut completed = match &self.given {
                Some(given) => given.clone(),
                None => Settings {
                    has_all_queues: true,
                    ..Settings::parse(&[
                        &show_all(commands, "-sel", "-se"),
                        &show_all(commands, "-sql", "-sq"),
                    ])
                },
            };
            if completed.complexes.is_empty() {
                let output = qconf(commands, &["-sc"]);
                completed.complexes = settings::parse_complexes(&output).collect();
                completed.resource_names = settings::parse_resource_names(&output);
            }
            completed
        })
    }

    /// Returns the parallel environment with this name. A name with a wildcard may match several
    /// environments, so it gives `None`.
    pub(super) fn environment(
        &self,
        name: &str,
        commands: &SiteCommands,
    ) -> Option<ParallelEnvironment> {
        if let Some(&environment) = self.settings(commands).environments.get(name) {
            return Some(environment);
        }
        // Any other name is a placeholder or a pattern, or `qconf` could take it for an option.
        if !name.starts_with(char::is_alphanumeric) {
            return None;
        }
        let mut queried = self.queried_environments.borrow_mut();
        *queried.entry(name.into()).or_insert_with(|| {
            let output = qconf(commands, &["-sp", name]);
            let (_, environment) = settings::parse_environments(&output).pop()?;
            Some(environment)
        })
    }

    /// Returns whether the site runs the variant Son of Grid Engine. The given parallel
    /// environments tell that. If there are none, the version of `qconf` does.
    pub(super) fn is_son_of_grid_engine(&self, commands: &SiteCommands) -> bool {
        let environments = &self.settings(commands).environments;
        if environments.is_empty() {
            return qconf(commands, &["-help"]).starts_with("SGE 8.1.");
        }
        environments
            .values()
            .any(|environment| environment.is_son_of_grid_engine)
    }
}

/// Returns what `qconf` prints about the resources and about every parallel environment.
pub(crate) fn all_settings(commands: &SiteCommands) -> Vec<String> {
    vec![qconf(commands, &["-sc"]), show_all(commands, "-spl", "-sp")]
}

/// Returns the names of all parallel environments. The list is empty if `qconf` does not answer.
pub(super) fn environment_names(commands: &SiteCommands) -> Vec<String> {
    let list = qconf(commands, &["-spl"]);
    list.split_whitespace().map(String::from).collect()
}

/// Returns what `qconf` prints with `show_option` about each object that `list_option` names.
fn show_all(commands: &SiteCommands, list_option: &str, show_option: &str) -> String {
    let names = qconf(commands, &[list_option]);
    let arguments: Vec<_> = names
        .split_whitespace()
        .flat_map(|name| [show_option, name])
        .collect();
    if arguments.is_empty() {
        return String::new();
    }
    qconf(commands, &arguments)
}

/// Returns what `qconf` prints. The text is empty if the command is missing, fails or hangs.
fn qconf(commands: &SiteCommands, arguments: &[&str]) -> String {
    commands.output(QCONF, arguments).unwrap_or_default()
}
