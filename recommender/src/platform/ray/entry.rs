//! This module gathers the parts of a cluster file that concern one node type.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::{Setting, Value};

use snugfit_proto::Bytes;

use crate::platform::field::Field;

static START_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--(num-cpus|num-gpus|memory|object-store-memory)[= ]+["']?([^\s"';]+)"#)
        .expect("the pattern is valid")
});

static SHM_SIZE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)--shm-size[= ]+["']?([0-9.]+) ?([kmgt]?)i?b?\b"#)
        .expect("the pattern is valid")
});

const DOCKER_SIZE_FLAGS: [&str; 3] = ["--memory", "--cpus", "--shm-size"];

/// The part that a node plays in its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Head,
    Worker,
}

impl Role {
    /// Returns the word that starts the keys of this role's settings.
    fn key_prefix(self) -> &'static str {
        match self {
            Self::Head => "head",
            Self::Worker => "worker",
        }
    }
}

/// The places in a cluster file that describe one node type.
pub(super) struct NodeEntry<'a> {
    pub(super) name: &'a str,
    pub(super) role: Role,
    /// The root of the file, which holds the settings that all the nodes of a role share.
    pub(super) root: Field<'a>,
    /// The mapping that defines the node type.
    pub(super) definition: Field<'a>,
    /// The description of the VM, in the form of the cloud provider's API.
    pub(super) node_config: Field<'a>,
    /// The node type's `resources`, or `None` in a file from before Ray 2.0, which cannot have any.
    pub(super) resources: Option<Field<'a>>,
}

impl<'a> NodeEntry<'a> {
    /// Returns the commands that start Ray on the node.
    pub(super) fn start_commands(&self) -> Vec<Field<'a>> {
        let key = format!("{}_start_ray_commands", self.role.key_prefix());
        self.root.peek(&key).items()
    }

    /// Returns the value of an option of `ray start`. It counts as a default, because the advice
    /// overrides it in `resources` and does not edit the command.
    pub(super) fn start_flag(&self, name: &str) -> Setting<u64> {
        for command in self.start_commands() {
            if let Some(text) = command.text()
                && let Some((_, options)) = text.split_once("ray start")
                && let Some(flag) = START_FLAG
                    .captures_iter(options)
                    .find(|flag| &flag[1] == name)
            {
                let value = match flag[2].replace('_', "").parse() {
                    Ok(number) => Value::Default(number),
                    Err(_) => Value::Placeholder,
                };
                let line = command.line;
                return Setting { value, line };
            }
        }
        Setting::unset(self.definition.line)
    }

    fn docker_options(&self) -> Vec<Field<'a>> {
        let role_key = format!("docker.{}_run_options", self.role.key_prefix());
        let option_lists = [
            self.root.peek("docker.run_options"),
            self.root.peek(&role_key),
            self.definition.peek("docker.worker_run_options"),
        ];
        option_lists.iter().flat_map(Field::items).collect()
    }

    /// Returns the line of the first Docker option that limits the node's memory or CPUs.
    pub(super) fn docker_limit_line(&self) -> Option<usize> {
        let sets_size = |text: &str| DOCKER_SIZE_FLAGS.iter().any(|flag| text.contains(flag));
        let mut options = self.docker_options().into_iter();
        Some(
            options
                .find(|option| option.text().is_some_and(sets_size))?
                .line,
        )
    }

    /// Returns the size of the container's `/dev/shm`, if an option sets it. The last one counts.
    pub(super) fn shared_memory(&self) -> Option<Bytes> {
        let options =
            Vec::from_iter(self.docker_options().iter().filter_map(Field::text)).join(" ");
        let size = SHM_SIZE.captures_iter(&options).last()?;
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|unit| size[2].eq_ignore_ascii_case(unit))?;
        Some(Bytes(1 << (10 * power)).scaled(size[1].parse().ok()?))
    }
}
